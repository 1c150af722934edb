"""fastText, one-vs-all with bigrams, as in its own tutorial, with the many epochs that short texts need."""

import tempfile
from collections.abc import Sequence
from typing import Any

import fasttext

from benchmarks.peers.cleaning import normalize_text

PREFIX = "__label__"
#: fastText skips a line with no label, so "none" needs one to be learned.
NONE = f"{PREFIX}-"
_MIN_UPDATES = 250_000

load = fasttext.load_model


def train(texts: Sequence[str], labels: Sequence[Sequence[str]], epochs: int | None = None) -> Any:
    """Labels may not hold spaces."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        for text, text_labels in zip(texts, labels, strict=True):
            print(*([PREFIX + label for label in text_labels] or [NONE]), normalize_text(text), file=file)
        file.flush()
        epochs = epochs or max(100, _MIN_UPDATES // len(texts))
        # With fewer than ten threads, fastText 0.9.3 leaves part of its matrix uninitialised and may meet a NaN.
        return fasttext.train_supervised(
            file.name, loss="ova", wordNgrams=2, lr=0.5, epoch=epochs, dim=50, bucket=200_000, thread=10, verbose=0
        )


def predict(model: Any, texts: Sequence[str], cutoff: float = 0.5) -> tuple[list[list[str]], list[Any]]:
    """One call for the whole batch."""
    return model.predict([normalize_text(text) for text in texts], k=-1, threshold=cutoff)
