"""Stored answers as the input of a fit, and people's verdicts as examples in a prompt."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import msgspec

from tweetcat.control.llm.answers import AnswerSet, LlmVerdict, compute_definition_digests, compute_expansion_key
from tweetcat.models import Examples
from tweetcat.records import Post
from tweetcat.settings.categories import Definition

MAX_QUOTED_POSTS = 12


def _expand_definitions(definitions: Mapping[str, Definition], answers: AnswerSet, model: str) -> dict[str, Definition]:
    """The user's own entries come first."""
    digests, expanded = compute_definition_digests(definitions), {}
    for name, definition in definitions.items():
        addition = answers.expansions.get(compute_expansion_key(model, digests[name]), Definition())
        expanded[name] = msgspec.structs.replace(
            definition,
            description=" ".join(filter(None, dict.fromkeys([definition.description, addition.description]))),
            keywords=definition.keywords + addition.keywords,
            examples=definition.examples + addition.examples,
            exclude=definition.exclude + addition.exclude,
        )
    return expanded


def extend_examples(examples: Examples, answers: AnswerSet, model: str, verdicts: Sequence[LlmVerdict]) -> Examples:
    """Return `examples` with `verdicts`, and with what `model` added to the definitions."""
    return replace(
        examples,
        definitions=_expand_definitions(examples.definitions, answers, model),
        llm_verdicts=[(verdict.post, verdict.labels, verdict.is_random) for verdict in verdicts],
    )


def select_quoted_verdicts(
    examples: Examples, verdicts: Sequence[LlmVerdict]
) -> Sequence[tuple[Post, Mapping[str, bool]]]:
    """Return people's verdicts to quote: corrections of the LLM, then the newest others, then coded rows."""
    llm_labels = {verdict.post.text: verdict.labels for verdict in verdicts}
    corrections, others = [], []
    for post, labels in reversed(examples.verdicts):
        answer = llm_labels.get(post.text, {})
        if corrected := {name: value for name, value in labels.items() if answer.get(name, value) != value}:
            corrections.append((post, corrected))
        else:  # A coded row is a no for most categories, and those say little.
            others.append((post, {name: True for name in labels if labels[name]} or dict(list(labels.items())[:1])))
    first_rows = {labels[0]: row for row, labels in reversed(list(enumerate(examples.labels))) if labels}
    coded_rows = [(examples.posts[row], {name: True}) for name, row in sorted(first_rows.items())]
    return [*corrections, *others, *coded_rows][:MAX_QUOTED_POSTS]


def quote_verdicts(
    definitions: Mapping[str, Definition], quoted: Sequence[tuple[Post, Mapping[str, bool]]], texts: Container[str]
) -> dict[str, Definition]:
    """Return `definitions` with those of `quoted` whose text is in `texts` first in their `examples` or `exclude`."""

    def list_texts(name: str, value: bool) -> tuple[str, ...]:
        return tuple(post.text for post, labels in quoted if labels.get(name) is value and post.text in texts)

    return {
        name: msgspec.structs.replace(
            definition,
            examples=list_texts(name, True) + definition.examples,
            exclude=list_texts(name, False) + definition.exclude,
        )
        for name, definition in definitions.items()
    }
