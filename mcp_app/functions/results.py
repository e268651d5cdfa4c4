"""What functions return, as content."""

from collections.abc import Iterator, Mapping, Sequence, ValuesView
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec
from django.core.files import File as DjangoFile
from django.db.models import Manager, Model, QuerySet
from django.utils.functional import Promise

from mcp_app.core.content import Block, File, Link, Message, resource_contents, text_block
from mcp_app.inputs import codec
from mcp_app.orm import instances
from mcp_app.runtime.request import MCPRequest

if TYPE_CHECKING:
    from mcp_app.functions.signatures import Signature


def plain(request: MCPRequest, value: Any) -> Any:
    if isinstance(value, Model | QuerySet | Manager):
        return instances.serialize(request, value.all() if isinstance(value, Manager) else value)
    if serializer := getattr(value, "__pydantic_serializer__", None):
        return serializer.to_python(value, **codec.AS_JSON, fallback=partial(plain, request))
    return codec.plain(value)


def encode(request: MCPRequest, value: Any) -> bytes:
    """Encode as JSON, with rows held to the caller's data policy."""
    return msgspec.json.encode(value, enc_hook=partial(plain, request))


def conform(request: MCPRequest, signature: "Signature", value: Any) -> Any:
    """Make a result fit its annotation, which clients hold it to."""
    # pydantic would iterate a queryset past the data policy, and use up an iterator.
    value = value if is_plain(value) else settle(request, value)
    try:
        return fit(request, signature, value)
    except (ValueError, RuntimeError):  # It may hold lazy strings, or a dataclass with rows.
        return fit(request, signature, codec.decode(encode(request, value)))


def fit(request: MCPRequest, signature: "Signature", value: Any) -> Any:
    returns: Any = signature.returns
    value = returns.validator.validate_python(value)
    if not signature.shapes_result:
        return value
    return returns.serializer.to_python(
        value, mode="json", by_alias=True, warnings="error", fallback=partial(plain, request)
    )


def settle(request: MCPRequest, value: Any) -> Any:
    """Replace rows by what the caller may see of them, and iterators by lists."""
    if isinstance(value, Model | QuerySet | Manager):
        return codec.decode(encode(request, value))
    if isinstance(value, Mapping):
        return {key: settle(request, item) for key, item in value.items()}
    if isinstance(value, Sequence | Iterator | ValuesView) and not isinstance(value, str | bytes):
        return [settle(request, item) for item in value]
    return value


def as_items(value: Any) -> Sequence[Any]:
    return value if isinstance(value, (list, tuple)) else [value]


def is_plain(value: Any) -> bool:
    """Whether encoding ``value`` is sure not to touch the database."""
    try:
        msgspec.json.encode(value)
    except TypeError:
        return False
    return True


def is_content(value: Any) -> bool:
    return isinstance(value, (File, Link, bytes, DjangoFile)) or (
        type(value).__module__.startswith("mcp_types") and hasattr(value, "type")
    )


def as_file(value: Any) -> Any:
    if isinstance(value, DjangoFile):
        with value.open("rb") as opened:
            return File(opened.read(), (value.name or "file").rpartition("/")[2])
    return File(value) if isinstance(value, bytes) else value


def as_text(request: MCPRequest, value: Any) -> str:
    return (
        codec.plain(value) if isinstance(value, str | Promise) else encode(request, value).decode()
    )


def as_block(request: MCPRequest, value: Any) -> Block:
    if not is_content(value):
        return text_block(as_text(request, value))
    value = as_file(value)
    if isinstance(value, File | Link):
        return value.as_block()
    block: Block = value.model_dump(mode="json", by_alias=True, exclude_none=True)
    return block


def as_contents(request: MCPRequest, uri: str, mime_type: str | None, value: Any) -> Block:
    value = as_file(value)
    if isinstance(value, File):
        chosen = value.mime_type or mime_type or value.get_mime_type()
        return resource_contents(value.uri or uri, value.data, chosen)
    default = "text/plain" if isinstance(value, str | Promise) else "application/json"
    return resource_contents(uri, as_text(request, value), mime_type or default)


def as_message(request: MCPRequest, value: Any) -> Block:
    if isinstance(value, dict) and value.keys() == {"role", "content"}:
        if isinstance(value["content"], dict):
            return value
        value = Message(value["content"], value["role"])
    message = value if isinstance(value, Message) else Message(value)
    return {"role": message.role, "content": as_block(request, message.content)}
