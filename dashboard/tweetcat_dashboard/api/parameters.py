"""Refuses the query parameters that FastAPI would silently ignore."""

from collections import Counter
from collections.abc import Iterator
from typing import get_args, get_origin

from fastapi import HTTPException, Request
from fastapi.dependencies.models import Dependant


async def check_query_parameters(request: Request) -> None:
    """Raise 422 for a parameter that the endpoint lacks, or that takes one value and was given several."""
    if not request.query_params:
        return
    is_repeatable = dict(_iter_query_parameters(request.scope["route"].dependant))
    for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in is_repeatable:
            known_names = ", ".join(f"`{known_name}`" for known_name in sorted(is_repeatable)) or "none"
            raise HTTPException(422, f"There is no parameter `{name[:100]}`. This endpoint takes {known_names}.")
        if count > 1 and not is_repeatable[name]:
            raise HTTPException(422, f"`{name}` takes one value, but was given {count}.")


def _iter_query_parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """Yield each parameter's name, and whether it is a list."""
    for parameter in dependant.query_params:
        annotation = parameter.field_info.annotation
        yield parameter.alias, list in map(get_origin, (annotation, *get_args(annotation)))
    for dependency in dependant.dependencies:
        yield from _iter_query_parameters(dependency)
