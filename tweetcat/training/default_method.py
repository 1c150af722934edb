"""Which method learns labelled rows when the user names none."""

from dataclasses import dataclass, replace

from tweetcat.errors import EncoderError
from tweetcat.formatting import format_count
from tweetcat.io.language.filter import LanguageFilter
from tweetcat.models import Examples, FitOptions, Model, fit_model
from tweetcat.models.base import Progress
from tweetcat.settings.categories import MAX_CATEGORIES, check_category_count
from tweetcat.settings.languages import ALL_LANGUAGES, parse_languages
from tweetcat.settings.learning import NO_ENCODER

#: The transformer makes scoring hundreds of times slower, so it must add at least this much to the F-score.
_MIN_GAIN = 0.003
_DETECTION_SAMPLE_SIZE = 300


@dataclass(frozen=True)
class MethodChoice:
    method: str
    options: FitOptions
    #: One line for the user, unless they chose the method themselves.
    reason: str | None = None
    #: Present if choosing took a fit.
    model: Model | None = None

    def fit(self, examples: Examples, progress: Progress | None = None) -> Model:
        return fit_model(self.method, examples, self.options, progress)


def choose_method(
    examples: Examples, requested_method: str | None, options: FitOptions, progress: Progress | None
) -> MethodChoice:
    if requested_method not in (None, "semantic"):
        return MethodChoice(requested_method, options)
    if requested_method or options.distill or examples.definitions:
        check_category_count(len({*examples.list_categories(options.categories), *examples.definitions}))
    elif (category_count := len(examples.list_categories(options.categories))) > MAX_CATEGORIES:
        return MethodChoice("text", options, f"Using the text method, since there are {category_count:,} categories.")
    if not options.encoder and parse_languages(options.language) == ("en",) and not _is_mostly_english(examples):
        options = replace(options, language=ALL_LANGUAGES)  # This selects the multilingual embeddings.
    if requested_method or options.distill:
        return MethodChoice("semantic", options)
    if options.encoder == NO_ENCODER:
        return _choose_without_encoder(examples, options, "The encoder is turned off in the settings.")

    from tweetcat.models.encoders.static import load_encoders, select_encoders
    from tweetcat.models.semantic.fitting import has_few_labels, needs_teacher
    from tweetcat.models.semantic.model import SemanticModel

    static_name, transformer_name = select_encoders(options.encoder, options.language)
    has_enough_rows = not has_few_labels(examples) and not needs_teacher(examples)
    if has_enough_rows and not transformer_name and not options.encoder:
        reason = "Using the text method. The default transformer knows only English; set `encoder` to use another."
        return MethodChoice("text", options, reason)
    try:
        load_encoders(options.encoder, options.language)
    except EncoderError as error:
        if options.encoder:  # The user asked for this one.
            raise
        return _choose_without_encoder(examples, options, str(error))
    if not transformer_name:
        return MethodChoice("semantic", replace(options, distill=True), f"Using the static embeddings {static_name}.")
    if not has_enough_rows:
        rows = format_count(len(examples), "labelled row")
        cause = f"it does best with few labels ({rows})" if has_few_labels(examples) else "some categories have no rows"
        return MethodChoice("semantic", options, f"Using the semantic method, since {cause}.")
    model = SemanticModel.fit(examples, options, progress)
    assert model.held_out_scores
    text_score, semantic_score = model.held_out_scores
    figures = (
        f"on held-out rows, F{options.beta:g} is {semantic_score:.3f} with the encoder and {text_score:.3f} without"
    )
    if semantic_score - text_score >= _MIN_GAIN:
        return MethodChoice("semantic", options, f"Using the semantic method: {figures}.", model)
    return MethodChoice("text", options, f"Using the text method, which is much faster: {figures}.", model.student)


def _choose_without_encoder(examples: Examples, options: FitOptions, cause: str) -> MethodChoice:
    if examples.definitions:
        lexical_options = replace(options, encoder=NO_ENCODER, distill=True)
        return MethodChoice("semantic", lexical_options, f"Learning from words alone. {cause}")
    return MethodChoice("text", options, f"Using the text method. {cause}")


def _is_mostly_english(examples: Examples) -> bool:
    step = (len(examples) + len(examples.unlabeled)) // _DETECTION_SAMPLE_SIZE + 1
    sample = [*examples.posts[::step], *examples.unlabeled[::step]]
    decisions = LanguageFilter("en").accepts(sample, [None] * len(sample))
    return decisions.count(True) >= decisions.count(False)
