"""The highest-scoring categories that a text was not labelled with."""

import math

from tweetcat.labeling import ActiveModels
from tweetcat.models.base import Model
from tweetcat.records import Label, LabeledPost, Post
from tweetcat_dashboard.history.search import to_search_texts

#: A frequent category has a positive score even for an empty text. A related text exceeds that score by this much.
_MIN_GAIN = 0.02


def find_nearest_categories(models: ActiveModels, post: LabeledPost, limit: int) -> list[Label]:
    """Return up to `limit` categories. Those whose name occurs in the text come first, regardless of score."""
    named_names = models.named.reserved_names if models.named else frozenset()
    related = (
        [
            candidate
            for candidate in _find_related_categories(models.main.model, post)
            if candidate[2] not in named_names
        ]
        if models.main
        else []
    )
    related += _find_related_categories(models.named.stored.model, post) if models.named else []
    best = sorted(related, reverse=True)[:limit]
    # Rounding up could reach the cut-off.
    return [Label(name, math.floor(score * 1e4) / 1e4, "text", named=name in named_names) for _, score, name in best]


def _find_related_categories(model: Model, post: LabeledPost) -> list[tuple[bool, float, str]]:
    """Return `(name occurs in the text, score, name)` for each related category that `post` is not labelled with."""
    scores, baselines = model.predict_probabilities([post, Post(id="", text="")]).tolist()
    assigned_labels = {label.label for label in post.labels}
    words, *name_words = to_search_texts([post.text, *model.categories])
    related = []
    for name, phrase, score, baseline in zip(model.categories, name_words, scores, baselines, strict=True):
        is_in_text = phrase.strip() != b"" and phrase in words
        is_rejected = name not in assigned_labels and (model.always_label or score < model.cutoff)
        if is_rejected and (is_in_text or score >= baseline + _MIN_GAIN):
            related.append((is_in_text, score, name))
    return related
