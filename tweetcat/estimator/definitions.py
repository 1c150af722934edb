"""Validation of the `definitions` and `descriptions` parameters."""

from collections.abc import Mapping
from typing import Any

import msgspec

from tweetcat.errors import InputError
from tweetcat.estimator.targets import normalize_label
from tweetcat.settings.categories import Definition


def read_definitions(definitions: Any, descriptions: Any) -> dict[str | int, Definition]:
    """Merge both parameters into one definition per class. Either may be None."""
    merged = {label: _read_definition(label, value) for label, value in _list_items("definitions", definitions)}
    for label, description in _list_items("descriptions", descriptions):
        if not isinstance(description, str | None):
            raise InputError(
                f"descriptions[{label!r}] must be a string, not {type(description).__name__}. "
                "Pass keywords, hashtags, examples and exclude in definitions."
            )
        definition = merged.setdefault(label, Definition())
        if description and definition.description:
            raise InputError(f"{label!r} has a description in both definitions and descriptions. Remove one.")
        if description:
            merged[label] = msgspec.structs.replace(definition, description=description)
    if len(set(map(str, merged))) < len(merged):
        raise InputError("A class is defined twice, as a string and as an integer. Use the type of the labels in y.")
    return merged


def _list_items(parameter: str, mapping: Any) -> list[tuple[str | int, Any]]:
    if mapping is None:
        return []
    if not isinstance(mapping, Mapping):
        raise InputError(f"{parameter} must be a mapping whose keys are classes, not {type(mapping).__name__}.")
    if not all(isinstance(label, str) and label.strip() for label in mapping if isinstance(label, str | None)):
        raise InputError(f"{parameter} has a class with an empty name.")
    return [(normalize_label(label), value) for label, value in mapping.items()]


def _read_definition(label: str | int, value: Any) -> Definition:
    if isinstance(value, Definition):
        value = msgspec.structs.asdict(value)  # Its constructor does not check types.
    try:
        return msgspec.convert(value, Definition)
    except msgspec.ValidationError as error:
        raise InputError(
            f"definitions[{label!r}] is invalid: {error}. It must be a Definition, or a dict with any of "
            f"{', '.join(Definition.__struct_fields__)}."
        ) from error
