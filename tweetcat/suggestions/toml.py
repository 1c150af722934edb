"""Suggestions as the `[categories]` of a settings file."""

from collections.abc import Sequence

import msgspec
import tomli_w

from tweetcat.runtime.terminal import make_printable
from tweetcat.suggestions.suggesting import Suggestion


def format_toml(suggestions: Sequence[Suggestion]) -> str:
    """Return a TOML table per suggestion. With no `[categories]` header, it can be appended to a settings file."""
    return "\n".join(
        f"# At least {suggestion.share:.1%} of the sampled posts\n{_format_table(suggestion)}"
        for suggestion in suggestions
    )


def _format_table(suggestion: Suggestion) -> str:
    examples = tuple(map(make_printable, suggestion.definition.examples))
    definition = msgspec.structs.replace(suggestion.definition, examples=examples)
    return tomli_w.dumps({"categories": {suggestion.name: msgspec.to_builtins(definition)}})
