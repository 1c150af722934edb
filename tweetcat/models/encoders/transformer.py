"""A pretrained sentence encoder, run by onnxruntime."""

import hashlib
import mmap
import posixpath
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path

import msgspec
import numpy as np
import onnxruntime
from tokenizers import Tokenizer, Truncation
from tqdm import tqdm

from tweetcat.errors import EncoderError
from tweetcat.models.base import Progress
from tweetcat.models.encoders.download import DEFAULT_ENCODER, ModelSource, compute_checksum, find_encoder, resolve_name
from tweetcat.models.subwords.cleaning import clean_text
from tweetcat.models.threads import count_usable_cores

_MAX_TOKENS = 128
#: Enough for the rows of one fit, so that cross-validation and refits embed each text once.
_MAX_CACHED_TEXTS = 60_000
#: Few, since a cancelled call waits for the tasks that are running.
_TEXTS_PER_TASK = 4
_MAX_THREADS = 8
_PROBE_TEXT = "A short sentence, to test the encoder."
_POOLED_OUTPUT = "sentence_embedding"
_TOKEN_OUTPUTS = ("last_hidden_state", "token_embeddings")
_INPUTS = {"input_ids", "attention_mask", "token_type_ids"}
#: By sentence-transformers' names for them. Vectors are normalised, so dividing by the root of the length is the mean.
_POOLING_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda vectors: vectors.mean(axis=0),
    "mean_sqrt_len": lambda vectors: vectors.mean(axis=0),
    "max": lambda vectors: vectors.max(axis=0),
    "cls": lambda vectors: vectors[0],
    "lasttoken": lambda vectors: vectors[-1],
}
#: The protobuf encoding of a tensor's `external_data` entry with the key "location", up to the value's varint length.
_EXTERNAL_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


class _Module(msgspec.Struct):
    type: str
    path: str = ""


class _PromptConfig(msgspec.Struct):
    prompts: dict[str, str] = {}
    default_prompt_name: str | None = None


class Encoder:
    """Thread-safe. Get one from `load_encoder`."""

    def __init__(self, name: str) -> None:
        self.name, source, files = name, ModelSource(name), find_encoder(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        try:
            data_files = _find_external_data(source, files.network)
            self.checksum = source.verify_checksum([*files, *data_files])
            self._session = onnxruntime.InferenceSession(files.network, options, providers=["CPUExecutionProvider"])
            tokenizer = Tokenizer.from_file(files.tokenizer)
            tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
            self._tokenizer = tokenizer.compile()
            self._input_names, self._output_name = self._select_tensors()
            self._prompt, self._pooling = ("", "mean") if source.pin else _read_config(source, self._output_name)
            probe_vector = self._compute_vector(_PROBE_TEXT)
            plain_vector = _pool_tokens(self._run_network(_PROBE_TEXT, self._session.get_outputs()[0].name), "mean")
        except EncoderError:
            raise
        except Exception as error:  # Both libraries raise plain `Exception`s.
            raise source.make_invalid_error(error, "ONNX export") from error
        self.dimensions = len(probe_vector)
        # Release 0.2.0 took the mean of the first output with no prompt, and checksummed only `files`. Its models are
        # valid for an encoder on which that gives the same vectors.
        if probe_vector.shape == plain_vector.shape and np.allclose(probe_vector, plain_vector, atol=1e-3):
            self._compatible_checksums = {self.checksum, compute_checksum(files) if data_files else self.checksum}
        else:
            recipe = msgspec.json.encode([self.checksum, self._output_name, self._pooling, self._prompt])
            self.checksum = hashlib.sha256(recipe).hexdigest()
            self._compatible_checksums = {self.checksum}
        self._get_vector = lru_cache(_MAX_CACHED_TEXTS)(self._compute_vector)

    def matches_checksum(self, checksum: str) -> bool:
        """Whether a model that stores `checksum` was trained on this encoder's vectors."""
        return checksum in self._compatible_checksums

    def embed(self, texts: Sequence[str], progress: Progress | None = None) -> np.ndarray:
        """Return a unit vector for each text. `progress` is called every few texts, and may raise to cancel."""
        cleaned = list(map(clean_text, texts))
        distinct = list(dict.fromkeys(cleaned))
        tasks = [distinct[start : start + _TEXTS_PER_TASK] for start in range(0, len(distinct), _TEXTS_PER_TASK)]
        vectors: dict[str, np.ndarray] = {}
        with tqdm(desc="Embedding", total=len(distinct), unit=" texts", delay=2, disable=None, leave=False) as bar:
            executor = ThreadPoolExecutor(min(count_usable_cores(), _MAX_THREADS))
            try:
                for task_vectors in (executor.map if len(tasks) > 1 else map)(self._embed_separately, tasks):
                    vectors |= task_vectors
                    bar.update(len(task_vectors))
                    if progress:
                        progress(len(vectors) / len(distinct))
            finally:
                executor.shutdown(cancel_futures=True)
        return np.array([vectors[text] for text in cleaned], np.float32).reshape(len(texts), self.dimensions)

    def _select_tensors(self) -> tuple[set[str], str]:
        """Return the names of the network's inputs, and of the output that holds the embedding."""
        input_names = {tensor.name for tensor in self._session.get_inputs()}
        if unknown_names := sorted(input_names - _INPUTS):
            raise _make_unsupported_error(self.name, f"the input {unknown_names[0]}")
        output_names = [tensor.name for tensor in self._session.get_outputs()]
        output_name = next(
            (name for name in (_POOLED_OUTPUT, *_TOKEN_OUTPUTS) if name in output_names), output_names[0]
        )
        if output_name.endswith("logits"):
            raise _make_unsupported_error(self.name, f"the output {output_name}")
        return input_names, output_name

    def _embed_separately(self, texts: list[str]) -> dict[str, np.ndarray]:
        # An int8 network quantises by batch, which would make a text's vector depend on the other texts.
        return {text: self._get_vector(text) for text in texts}

    def _compute_vector(self, text: str) -> np.ndarray:
        return _pool_tokens(self._run_network(self._prompt + text, self._output_name), self._pooling)

    def _run_network(self, text: str, output_name: str) -> np.ndarray:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        return self._session.run([output_name], {name: inputs[name] for name in self._input_names})[0][0]


def load_encoder(name: str | None = None) -> Encoder:
    """Load an ONNX export from a directory or hub repository, or the default one. Raises `EncoderError`."""
    return _load_cached(resolve_name(name or DEFAULT_ENCODER))


_load_cached = cache(Encoder)


def _pool_tokens(output: np.ndarray, pooling: str) -> np.ndarray:
    vector = _POOLING_FUNCTIONS[pooling](output) if output.ndim == 2 else output
    return (vector / np.linalg.norm(vector)).astype(np.float16)


def _read_config(source: ModelSource, output_name: str) -> tuple[str, str]:
    """Return the prompt and the pooling mode that the model's sentence-transformers files specify."""
    prompts = source.read_json("config_sentence_transformers.json", _PromptConfig, _PromptConfig())
    if prompts.default_prompt_name and prompts.default_prompt_name not in prompts.prompts:
        raise _make_unsupported_error(source.name, f"the undefined prompt {prompts.default_prompt_name}")
    prompt = prompts.prompts[prompts.default_prompt_name] if prompts.default_prompt_name else ""
    modules = source.read_json("modules.json", list[_Module], [])
    module_paths = {module.type.rpartition(".")[2]: module.path for module in modules}
    pooling_file = posixpath.join(module_paths.get("Pooling", "1_Pooling"), "config.json")
    config = source.read_json(pooling_file, dict[str, object], {})
    if prompt and not config.get("include_prompt", True):
        raise _make_unsupported_error(source.name, "a prompt with include_prompt off")
    if output_name == _POOLED_OUTPUT:  # The network includes the pooling and any later module.
        return prompt, "mean"
    if unknown_modules := sorted(module_paths.keys() - {"Transformer", "Pooling", "Normalize"}):
        raise _make_unsupported_error(source.name, f"a {unknown_modules[0]} module outside its ONNX file")
    # Older files have a flag for each mode, and newer ones a name or a list of names.
    flags = [key.removeprefix("pooling_mode_") for key in config if key.startswith("pooling_mode_") and config[key]]
    modes = np.ravel(msgspec.convert(config.get("pooling_mode", flags), str | list[str]) or "mean")
    pooling = " + ".join(re.sub("_tokens?$", "", mode) for mode in modes)
    if pooling not in _POOLING_FUNCTIONS:
        raise _make_unsupported_error(source.name, f"{pooling} pooling")
    return prompt, pooling


def _find_external_data(source: ModelSource, network: Path) -> list[Path]:
    """Return the files that hold the network's external tensors, downloading them if necessary."""
    locations = set()
    with network.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        for match in _EXTERNAL_LOCATION.finditer(content):
            length = sum((byte & 0x7F) << 7 * index for index, byte in enumerate(match[1]))
            locations.add(content[match.end() : match.end() + length].decode())
    directory = "onnx" if network.parent.name == "onnx" and network.parent != Path(source.name) else ""
    return [source.require_file(posixpath.join(directory, location)) for location in sorted(locations)]


def _make_unsupported_error(name: str, feature: str) -> EncoderError:
    return EncoderError(f"The encoder {name} has {feature}, which is not supported. Set `encoder` to another model.")
