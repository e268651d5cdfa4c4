"""What a call answers with: content blocks, and the result that holds them."""

import base64
import mimetypes
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self
from urllib.parse import quote

import msgspec

from mcp_app.inputs import codec

Block = dict[str, Any]

APP_TYPE = "text/html;profile=mcp-app"
TEXT_TYPES = ("text/", "application/json", "application/xml", "application/yaml")


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def resource_contents(uri: str, data: str | bytes, mime_type: str) -> Block:
    if isinstance(data, str):
        return {"uri": uri, "mimeType": mime_type, "text": data}
    return {"uri": uri, "mimeType": mime_type, "blob": base64.b64encode(data).decode()}


def as_tool_block(item: Block) -> Block:
    if "uri" in item and "type" not in item:
        return (
            text_block(item["text"]) if "text" in item else {"type": "resource", "resource": item}
        )
    block: Block = item["content"] if "role" in item else item
    return block


@dataclass(frozen=True)
class File:
    """A file in a result. Images and sound are sent as such, all else as an embedded resource."""

    default_name = "file"

    data: str | bytes
    name: str = ""
    mime_type: str | None = field(default=None, kw_only=True)
    uri: str | None = field(default=None, kw_only=True)

    def get_mime_type(self) -> str:
        default = "text/plain" if isinstance(self.data, str) else "application/octet-stream"
        return self.mime_type or mimetypes.guess_type(self.name or self.default_name)[0] or default

    def as_block(self) -> Block:
        mime_type = self.get_mime_type()
        contents = resource_contents(
            self.uri or f"file:///{quote(self.name or self.default_name)}", self.data, mime_type
        )
        medium = mime_type.partition("/")[0]
        if medium in ("image", "audio") and "blob" in contents:
            return {"type": medium, "data": contents["blob"], "mimeType": mime_type}
        return {"type": "resource", "resource": contents}


class Image(File):
    default_name = "image.png"


class Audio(File):
    default_name = "audio.wav"


@dataclass(frozen=True)
class Link:
    """A pointer to a resource that the client may read later."""

    uri: str
    name: str = ""
    mime_type: str | None = field(default=None, kw_only=True)

    def as_block(self) -> Block:
        block = {"type": "resource_link", "uri": self.uri, "name": self.name or self.uri}
        return block | ({"mimeType": self.mime_type} if self.mime_type else {})


@dataclass(frozen=True)
class Message:
    """One turn of a prompt."""

    content: Any
    role: Literal["user", "assistant"] = "user"


@dataclass(slots=True)
class Result:
    """A finished call.

    ``content`` holds a tool's blocks, a resource's contents or a prompt's messages, as the
    protocol spells them. ``structured`` is a tool's JSON object, which may be already encoded.
    """

    content: list[Block] = field(default_factory=list)
    structured: Mapping[str, Any] | msgspec.Raw | None = None
    is_error: bool = False
    meta: Mapping[str, Any] | None = None

    @classmethod
    def from_text(cls, text: str, *, is_error: bool = False) -> Self:
        return cls([text_block(text)], is_error=is_error)

    @classmethod
    def from_json(cls, encoded: bytes) -> Self:
        """Answer with JSON, as text and as an object; other values go under ``"result"``."""
        structured = encoded if encoded.startswith(b"{") else b'{"result":%b}' % encoded
        return cls([{"type": "text", "text": encoded.decode()}], msgspec.Raw(structured))

    @classmethod
    def from_data(cls, value: Any) -> Self:
        return cls.from_json(codec.encode(value))

    @property
    def data(self) -> Any:
        """The structured content as Python values."""
        return codec.decode(codec.encode(self.structured))

    @property
    def text(self) -> str:
        return "\n".join(block["text"] for block in self.content if "text" in block)

    def for_tool(self) -> Self:
        """Respell a resource's contents, or a prompt's messages, as a tool's blocks."""
        return replace(self, content=list(map(as_tool_block, self.content)))

    @property
    def size(self) -> int:
        """Roughly the number of bytes of content."""
        size = 0
        for block in self.content:
            size += len(block.get("text") or codec.encode(block))
        return size
