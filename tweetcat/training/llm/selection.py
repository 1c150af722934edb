"""Which posts to ask about, and how well a student agrees with the answers. Both use a quickly fitted student."""

from collections.abc import Callable, Sequence
from hashlib import blake2b

import numpy as np

from tweetcat.control.llm.answers import LlmVerdict
from tweetcat.control.llm.status import Agreement
from tweetcat.models import Model
from tweetcat.models.f_score import compute_f_beta
from tweetcat.records import Post

#: Fits a student on these of the LLM's verdicts, and on everything else that is known. None if that is too little.
FitStudent = Callable[[Sequence[LlmVerdict]], Model | None]

#: This share of each round is drawn at random: it finds what the student is wrongly sure of, and measures agreement.
_RANDOM_SHARE = 1 / 3
_MIN_HELD_OUT, _MAX_HELD_OUT, _MAX_HELD_OUT_SHARE = 20, 300, 0.25
#: A plateau is reported if doubling the answers gained less than this, on at least this many held-out labels.
_MIN_GAIN, _MIN_PLATEAU_LABELS = 0.01, 100


def shuffle_posts(posts: Sequence[Post], seed: int) -> list[Post]:
    """Order `posts` by a seeded hash of their text, so that a resumed run continues the same sequence."""
    return sorted(posts, key=lambda post: _hash_text(post.text, f"order {seed}"))


def select_posts(shuffled: Sequence[Post], count: int, student: Model | None) -> tuple[list[Post], list[Post]]:
    """Return `count` posts in all: a random draw, and those nearest to each category's boundary in turn.

    Taking turns gives a rare category as many answers as a common one.
    """
    if not student:
        return list(shuffled[:count]), []
    random_count = round(count * _RANDOM_SHARE)
    candidates = shuffled[random_count:]
    scores = student.predict_probabilities(candidates)
    if student.always_label and scores.shape[1] > 1:
        second, best = np.sort(scores, axis=1)[:, -2:].T[:, :, None]
        margins = (scores - np.where(scores == best, second, best)) / (best + 1e-9)
    else:
        margins = scores - student.cutoff
    ranks = np.abs(margins).argsort(axis=0, kind="stable").argsort(axis=0).min(axis=1)
    indices = np.argsort(ranks, kind="stable")[: count - random_count]
    return list(shuffled[:random_count]), [candidates[index] for index in indices]


def measure_agreement(verdicts: Sequence[LlmVerdict], fit_student: FitStudent) -> Agreement | None:
    """Hold out some of the newest random draws. Return None if there are too few, or if none has a label."""
    count = min(int(_MAX_HELD_OUT_SHARE * len(verdicts)), _MAX_HELD_OUT)
    draws = [verdict for verdict in verdicts if verdict.is_random][-2 * _MAX_HELD_OUT :]
    held_out = sorted(draws, key=lambda verdict: _hash_text(verdict.post.text, "held out"))[:count]
    label_count = sum(sum(verdict.labels.values()) for verdict in held_out)
    held_out_texts = {verdict.post.text for verdict in held_out}
    learned = [verdict for verdict in verdicts if verdict.post.text not in held_out_texts]
    if len(held_out) < _MIN_HELD_OUT or not label_count or not (student := fit_student(learned)):
        return None
    score, has_plateaued = _compute_f1(student, held_out), False
    if label_count >= _MIN_PLATEAU_LABELS and (earlier_student := fit_student(learned[: len(learned) // 2])):
        has_plateaued = score - _compute_f1(earlier_student, held_out) < _MIN_GAIN
    return Agreement(round(score, 4), len(held_out), has_plateaued)


def _compute_f1(student: Model, verdicts: Sequence[LlmVerdict]) -> float:
    predictions = student.predict([verdict.post for verdict in verdicts]).to_label_lists()
    predicted, expected = np.array(
        [
            (name in names, value)
            for names, verdict in zip(predictions, verdicts, strict=True)
            for name, value in verdict.labels.items()
        ]
    ).T
    return float(compute_f_beta((predicted & expected).sum(), predicted.sum(), expected.sum(), 1))


def _hash_text(text: str, salt: str) -> bytes:
    return blake2b(text.encode(), digest_size=8, key=salt.encode()).digest()
