"""all-MiniLM-L6-v2 in its float32 ONNX export, so that this peer needs no PyTorch."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from sklearn.linear_model import LogisticRegression
from tokenizers import Tokenizer, Truncation

_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
_MAX_TOKENS = 256


@cache
def _load_encoder() -> tuple[Tokenizer, onnxruntime.InferenceSession]:
    tokenizer = Tokenizer.from_file(hf_hub_download(_REPOSITORY, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = None, Truncation(_MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return tokenizer.compile(), onnxruntime.InferenceSession(hf_hub_download(_REPOSITORY, "onnx/model.onnx"), options)


@cache
def _embed_text(text: str) -> np.ndarray:
    tokenizer, session = _load_encoder()
    ids = np.array([tokenizer.encode(text).ids], np.int64)
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    vector = session.run(None, inputs)[0][0].mean(axis=0)
    return vector / np.linalg.norm(vector)


def _embed_texts(texts: Sequence[str]) -> np.ndarray:
    return np.array([_embed_text(text) for text in texts])


def predict_nearest_name(classes: Sequence[str], texts: Sequence[str]) -> list[str]:
    """Return the class whose name is nearest to each text. The class "" has the name "none"."""
    similarities = _embed_texts(texts) @ _embed_texts([name or "none" for name in classes]).T
    return [classes[column] for column in similarities.argmax(axis=1)]


def predict_by_regression(train_texts: Sequence[str], classes: Sequence[str], texts: Sequence[str]) -> list[str]:
    regression = LogisticRegression(C=10, class_weight="balanced", max_iter=1000)
    return regression.fit(_embed_texts(train_texts), classes).predict(_embed_texts(texts)).tolist()
