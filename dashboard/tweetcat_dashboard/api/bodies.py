"""JSON bodies. They are msgspec structs, like the records in them, and `Json[...]` lets a signature declare one."""

from collections.abc import Callable, Coroutine
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, ClassVar, NotRequired, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec
from fastapi import Body, HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import Field, GetCoreSchemaHandler, GetPydanticSchema
from pydantic_core import CoreSchema, core_schema
from starlette.requests import ClientDisconnect
from typing_extensions import TypedDict

from tweetcat.control.feedback.limits import MAX_ENTRY_BYTES
from tweetcat.records import encode
from tweetcat_dashboard.api.errors import format_body_error


def _get_core_schema(struct_type: type, handler: GetCoreSchemaHandler) -> CoreSchema:
    """Pydantic only describes the struct. msgspec validates and serialises it."""
    return core_schema.json_or_python_schema(
        json_schema=handler.generate_schema(_to_pydantic_type(struct_type)),
        python_schema=core_schema.is_instance_schema(struct_type),
        serialization=core_schema.plain_serializer_function_ser_schema(lambda struct: msgspec.to_builtins(struct)),
    )


@cache
def _to_pydantic_type(annotation: Any) -> Any:
    """Return `annotation` with every struct replaced by a `TypedDict` of its serialised names."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        constraints = {name: getattr(arguments[1], name) for name in ("ge", "le", "min_length", "max_length")}
        return Annotated[_to_pydantic_type(arguments[0]), Field(**constraints)]
    if origin in (Union, UnionType):
        return reduce(or_, (_to_pydantic_type(member) for member in arguments if member is not msgspec.UnsetType))
    if origin in (list, tuple, dict):
        return origin[tuple(map(_to_pydantic_type, arguments))]
    if not (isinstance(annotation, type) and issubclass(annotation, msgspec.Struct)):
        return annotation
    fields = {}
    for field in msgspec.structs.fields(annotation):
        field_type = _to_pydantic_type(field.type)
        fields[field.encode_name] = field_type if field.required else NotRequired[field_type]
    return TypedDict(annotation.__name__, fields)  # type: ignore[operator]


StructType = TypeVar("StructType", bound=msgspec.Struct)
#: The type of a response, and of a `body` parameter on a `JsonBodyRoute`.
Json = Annotated[StructType, GetPydanticSchema(_get_core_schema)]
JsonBody = Annotated[StructType, GetPydanticSchema(_get_core_schema), Body()]


def encode_response(body: msgspec.Struct) -> Response:
    """For a large body, which FastAPI would serialise more slowly and on the event loop. Set `response_model`."""
    return Response(encode(body), media_type="application/json")


class RequestBody(msgspec.Struct, forbid_unknown_fields=True):
    #: A valid body, which error messages quote.
    example: ClassVar[str]
    max_bytes: ClassVar[int] = MAX_ENTRY_BYTES
    too_large_message: ClassVar[str] = f"The body is over {MAX_ENTRY_BYTES >> 10} KiB."


class JsonBodyRoute(APIRoute):
    """Decodes the endpoint's `body` parameter, a `RequestBody`, within its size limit and whatever its Content-Type."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler, body_type = super().get_route_handler(), get_type_hints(self.endpoint).get("body")
        if body_type is None:
            return handler

        async def handle_request(request: Request) -> Response:
            return await handler(_JsonRequest(request, body_type))

        return handle_request


class _JsonRequest(Request):
    def __init__(self, request: Request, body_type: type[RequestBody]) -> None:
        request.scope["headers"] = [(b"content-type", b"application/json"), *request.scope["headers"]]
        super().__init__(request.scope, request.receive)
        self._body_type = body_type

    async def body(self) -> bytes:
        content = bytearray()
        try:
            async for chunk in self.stream():
                content += chunk
                if len(content) > self._body_type.max_bytes:
                    raise HTTPException(413, self._body_type.too_large_message)
        except ClientDisconnect:
            raise HTTPException(400, "The body is truncated.") from None
        hint = f"Send JSON in UTF-8, such as {self._body_type.example}."
        try:
            self._struct = msgspec.json.decode(content, type=self._body_type)
        except msgspec.ValidationError as error:
            raise HTTPException(422, f"{format_body_error(error)} {hint}") from None
        except ValueError as error:
            raise HTTPException(400, f"The body cannot be read ({error}). {hint}") from None
        return bytes(content)

    async def json(self) -> RequestBody:
        return self._struct
