"""Tiny model2vec and ONNX models, and a local server that imitates the Hugging Face hub."""

import hashlib
import json
import string
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
from safetensors.numpy import save_file

WORDS = ["golf", "putt", "birdie", "rain", "storm", "team", "usa", "city", "news", "go", "query"]
CHARACTERS = string.ascii_lowercase + string.digits
VOCABULARY = ["[UNK]", *WORDS, *CHARACTERS, *(f"##{character}" for character in CHARACTERS), *",.!'\":ß猫"]
DIMENSIONS = 24
EMBEDDINGS = np.random.default_rng(0).normal(size=(len(VOCABULARY), DIMENSIONS)).astype(np.float32)
_ONNX_FLOAT, _ONNX_INT64 = 1, 7


def get_token_ids(tokens):
    return [VOCABULARY.index(token) for token in tokens.split()]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def write_tokenizer(directory):
    model = {
        "type": "WordPiece",
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    model["vocab"] = {token: index for index, token in enumerate(VOCABULARY)}
    definition = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "BertPreTokenizer"}, "model": model}
    write_json(directory / "tokenizer.json", definition)


def write_static_model(directory, tensors=None):
    write_tokenizer(directory)
    save_file(tensors or {"embeddings": EMBEDDINGS}, directory / "model.safetensors")
    return str(directory)


def write_transformer(directory, outputs=("last_hidden_state",), network="model.onnx", data_file=None, configs=None):
    """Write a network whose token vectors are `EMBEDDINGS`. Its `sentence_embedding` is their maximum."""
    write_tokenizer(directory)
    for name, content in (configs or {}).items():
        write_json(directory / name, content)
    path = directory / network
    path.parent.mkdir(exist_ok=True)
    table = _encode_message(*((1, size) for size in EMBEDDINGS.shape), (2, _ONNX_FLOAT), (8, "table"))
    if data_file:
        (path.parent / data_file).write_bytes(EMBEDDINGS.tobytes())
        table += _encode_message((13, _encode_message((1, "location"), (2, data_file))), (14, 1))
    else:
        table += _encode_message((9, EMBEDDINGS.tobytes()))
    graph = [(2, "graph"), (5, table), (11, _encode_value_info("input_ids", _ONNX_INT64))]
    graph.append((1, _encode_message((1, "table"), (1, "input_ids"), (2, "vectors"), (4, "Gather"))))
    axes, keepdims = _encode_message((1, "axes"), (8, 1), (20, 7)), _encode_message((1, "keepdims"), (3, 0), (20, 2))
    for name in outputs:
        operator = [(4, "ReduceMax"), (5, axes), (5, keepdims)] if name == "sentence_embedding" else [(4, "Identity")]
        graph += [
            (1, _encode_message((1, "vectors"), (2, name), *operator)),
            (12, _encode_value_info(name, _ONNX_FLOAT)),
        ]
    path.write_bytes(_encode_message((1, 8), (7, _encode_message(*graph)), (8, _encode_message((2, 13)))))
    return str(directory)


def _encode_value_info(name, element_type):
    return _encode_message((1, name), (2, _encode_message((1, _encode_message((1, element_type))))))


def _encode_message(*fields):
    """Encode (field number, integer or string or bytes) pairs as a protobuf message."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _encode_varint(number << 3) + _encode_varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += _encode_varint(number << 3 | 2) + _encode_varint(len(data)) + data
    return encoded


def _encode_varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _encode_varint(value >> 7)


@contextmanager
def serve_hub(root):
    """Serve each `root/OWNER/NAME` as a repository, and yield the URL. A 404 has no `X-Error-Code`, as on mirrors."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            repository, _, revision_and_file = self.path.lstrip("/").partition("/resolve/")
            path = root / repository / revision_and_file.partition("/")[2]
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            self.send_header("Content-Length", str(len(content)))
            if content:
                self.send_header("ETag", f'"{hashlib.sha256(content).hexdigest()}"')
                self.send_header("X-Repo-Commit", "1" * 40)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
