"""The methods of learning. They take posts and arrays, and know nothing of brokers or of users' files."""

from pkgutil import resolve_name

from tweetcat.errors import SettingsError
from tweetcat.models.base import Model, OnlineModel, Predictions, Progress
from tweetcat.models.examples import Examples, FitOptions

__all__ = [
    "METHODS",
    "Examples",
    "FitOptions",
    "Model",
    "OnlineModel",
    "Predictions",
    "fit_model",
    "get_model_class",
    "is_online_method",
]

#: Each is imported only when it is used, since loading one takes a noticeable time.
METHODS = {
    "paper": "tweetcat.models.paper:PaperModel",
    "text": "tweetcat.models.linear.model:TextModel",
    "semantic": "tweetcat.models.semantic.model:SemanticModel",
    "stream": "tweetcat.models.online.model:StreamModel",
}


def get_model_class(method: str) -> type[Model]:
    return resolve_name(METHODS[method])


def fit_model(method: str, examples: Examples, options: FitOptions, progress: Progress | None = None) -> Model:
    """Fit a model by any method. `semantic` gives only its student with `options.distill`, or with no transformer."""
    if method != "semantic":
        if options.distill:
            raise SettingsError(f"Only the semantic method can be distilled. Leave out --distill or --method {method}.")
        return get_model_class(method).fit(examples, options, progress)
    from tweetcat.models.encoders.static import load_encoders, select_encoders
    from tweetcat.models.semantic.fitting import distill

    static_name, transformer_name = select_encoders(options.encoder, options.language)
    if options.distill or (static_name and not transformer_name):
        return distill(examples, options, load_encoders(options.encoder, options.language), progress)
    return get_model_class(method).fit(examples, options, progress)


def is_online_method(method: str) -> bool:
    return issubclass(get_model_class(method), OnlineModel)
