"""A streaming categoriser for tweets and other very short texts."""

from importlib import import_module
from typing import Any

_LAZY = {
    "FLWCDTransformer": "tweetcat.estimator.transformer",
    "ShortTextClassifier": "tweetcat.estimator.classifier",
    "evaluate_model": "tweetcat.evaluation.api",
    "read_posts": "tweetcat.io.files.posts",
    "read_results": "tweetcat.trends.results",
}


def __getattr__(name: str) -> Any:
    # scikit-learn takes a second to import, which no command should pay for unasked.
    if name not in _LAZY:
        raise AttributeError(f"module 'tweetcat' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *_LAZY]
