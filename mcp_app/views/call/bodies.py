"""Values as a query string, or as the body of a request."""

import secrets
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.core.files.uploadedfile import UploadedFile

from mcp_app.inputs import codec
from mcp_app.inputs.form_data import as_text

Body = tuple[bytes, str]  # With its content type.


def pairs(values: Mapping[str, Any]) -> list[tuple[str, Any]]:
    return [
        (name, item if isinstance(item, UploadedFile) else as_text(item))
        for name, value in values.items()
        for item in (value if isinstance(value, list) else [value])
    ]


def has_files(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(has_files, value.values() if isinstance(value, dict) else value))
    return isinstance(value, UploadedFile)


def json_body(value: Any) -> Body:
    return codec.encode(value), "application/json"


def form_body(values: Mapping[str, Any], *, multipart: bool = False) -> Body:
    # Views write Form(request.POST or None), relying on a browser's POST never being empty.
    items = pairs(values) or [("csrfmiddlewaretoken", "")]
    if not multipart and not has_files(values):
        return urlencode(items).encode(), "application/x-www-form-urlencoded"
    boundary = secrets.token_hex(16)
    parts = []
    for name, item in items:
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{escape(name)}"'
        if isinstance(item, UploadedFile):
            head += f'; filename="{escape(item.name or "")}"\r\nContent-Type: {item.content_type}'
        content = item.open().read() if isinstance(item, UploadedFile) else item.encode()
        parts += [head.encode(), b"\r\n\r\n", content, b"\r\n"]
    content = b"".join([*parts, f"--{boundary}--\r\n".encode()])
    return content, f"multipart/form-data; boundary={boundary}"


def escape(name: str) -> str:
    return name.replace('"', "%22").replace("\r", "%0D").replace("\n", "%0A")
