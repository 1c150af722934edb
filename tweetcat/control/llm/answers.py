"""An LLM's answers about posts, and its expansions of definitions.

Both are keyed by a digest of the definition. So a rename keeps them, and an edit invalidates only that category's.
"""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import msgspec

from tweetcat.records import Post, encode
from tweetcat.settings.categories import Definition

_DEFINITION_DIGEST_BYTES, _TEXT_DIGEST_BYTES = 5, 12


class Answer(msgspec.Struct, frozen=True):
    """Everything that one model has been asked about one text."""

    post: Post
    model: str
    #: By definition digest. None means that the model declined to answer, which is unknown and not a no.
    labels: dict[str, bool | None]
    #: Whether the post was drawn at random, so that it may be held out to measure agreement.
    is_random: bool
    #: Unix seconds.
    at: float


class LlmVerdict(NamedTuple):
    """An answer under the categories' current names. A category that `labels` lacks is unknown."""

    post: Post
    labels: dict[str, bool]
    annotator: str
    at: float
    is_random: bool


@dataclass(frozen=True, eq=False)
class AnswerSet:
    """The stored answers at one moment."""

    #: By `compute_answer_key`, oldest first.
    answers: Mapping[str, Answer] = field(default_factory=dict)
    #: By `compute_expansion_key`: what the model added to a definition.
    expansions: Mapping[str, Definition] = field(default_factory=dict)

    @cached_property
    def revision(self) -> str:
        """A digest of the contents, which is empty when they are."""
        times = [(key, answer.at) for key, answer in self.answers.items()]
        return _compute_digest([times, self.expansions], _TEXT_DIGEST_BYTES) if times or self.expansions else ""

    def list_answers(self, model: str, digests: Collection[str]) -> list[Answer]:
        """Return the answers of `model` that cover at least one of `digests`, oldest first."""
        return [
            answer
            for answer in self.answers.values()
            if answer.model == model and not answer.labels.keys().isdisjoint(digests)
        ]

    def list_verdicts(self, definitions: Mapping[str, Definition], model: str | None = None) -> list[LlmVerdict]:
        """Return the answers of `model`, or of any, that apply to `definitions`, oldest first."""
        digests = compute_definition_digests(definitions)
        return [
            LlmVerdict(answer.post, labels, f"llm:{answer.model}", answer.at, answer.is_random)
            for answer in self.answers.values()
            if model in (None, answer.model) and (labels := _select_labels(answer, digests))
        ]


def compute_definition_digests(definitions: Mapping[str, Definition]) -> dict[str, str]:
    """Return each category's digest, by name."""
    return {
        name: _compute_digest(
            msgspec.structs.replace(definition, subject=definition.get_subject(name)), _DEFINITION_DIGEST_BYTES
        )
        for name, definition in definitions.items()
    }


def compute_answer_key(model: str, text: str) -> str:
    return _compute_digest([model, text], _TEXT_DIGEST_BYTES)


def compute_expansion_key(model: str, definition_digest: str) -> str:
    return _compute_digest([model, definition_digest], _TEXT_DIGEST_BYTES)


def _select_labels(answer: Answer, digests: Mapping[str, str]) -> dict[str, bool]:
    return {name: value for name, digest in digests.items() if (value := answer.labels.get(digest)) is not None}


def _compute_digest(value: object, byte_count: int) -> str:
    return hashlib.blake2b(encode(value), digest_size=byte_count).hexdigest()
