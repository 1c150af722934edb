"""Attributes a reranker score to the kinds of evidence, by ablation."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tweetcat.formatting import format_count
from tweetcat.models.online.candidates import FEATURES, CandidateTags
from tweetcat.models.online.reranker import Reranker
from tweetcat.records import Evidence
from tweetcat.text.words import extract_plain_words

Kind = Literal["word", "author", "trend", "similar", "name"]

_PREFIXES: dict[Kind, tuple[str, ...]] = {
    "word": ("margin", "word", "flwcd"),
    "author": ("history_recent", "history_all", "history_latest", "history_fresh", "history_overlap", "history_near"),
    "similar": ("near", "overlap"),
    "trend": ("burst", "short", "recent_authors"),
    "name": ("name",),
}
_KIND_MASKS = np.array([[feature.startswith(prefixes) for feature in FEATURES] for prefixes in _PREFIXES.values()])
_MIN_WEIGHT = 0.02


def find_word_in_name(text: str, tag: str) -> str | None:
    """Return the longest word of `text` that is a substring of `tag`."""
    return max(
        (word for word in extract_plain_words([text])[0].split() if len(word) > 2 and word in tag),
        key=len,
        default=None,
    )


def explain_candidate(
    reranker: Reranker, candidates: CandidateTags, index: int, words: Sequence[Evidence], name_word: str | None
) -> list[Evidence]:
    """Return the evidence for the candidate at `index` of a single post, strongest first.

    A kind's weight is the mean of the score lost by masking it and the score gained from it alone.
    """
    unrelated = ~_KIND_MASKS.any(axis=0)
    feature_masks = np.vstack([np.ones_like(unrelated), unrelated, ~_KIND_MASKS, _KIND_MASKS | unrelated])
    ablations = candidates.take_posts(np.zeros(len(feature_masks), int))
    rows = ablations.offsets[:-1] + index
    ablations.features[rows] *= feature_masks
    (full_score, baseline_score), scores_without, scores_alone = np.split(
        reranker.predict_probabilities(ablations)[rows], [2, 2 + len(_KIND_MASKS)]
    )
    weights = dict(
        zip(_PREFIXES, ((full_score - scores_without + scores_alone - baseline_score) / 2).tolist(), strict=True)
    )

    features = dict(zip(FEATURES, candidates.features[index].tolist(), strict=True))
    post_count = round(features["history_posts"])
    use_count = round(features["history_all"] * (post_count + 1))
    usage = f"{use_count} of their last {format_count(post_count, 'post')}" if use_count else "their older posts"
    captions: dict[Kind, str] = {
        "author": f"The author used this tag on {usage}.",
        "similar": f"A post with this tag shares {min(features['overlap_best'], 1):.0%} of its words with this one.",
        "trend": f"The tag is on about {format_count(max(1, round(features['short'])), 'recent post')}.",
    }
    if name_word:
        captions["name"] = f"The post contains “{name_word}”, which is in the category's name."
    evidence = [
        Evidence(kind, text, round(weights[kind], 3)) for kind, text in captions.items() if weights[kind] > _MIN_WEIGHT
    ]
    word_scale = max(weights["word"], _MIN_WEIGHT) / max(sum(word.weight for word in words), 1e-6)
    evidence += [Evidence("word", word.value, round(word.weight * word_scale, 3)) for word in words]
    return sorted(evidence, key=lambda entry: -entry.weight)
