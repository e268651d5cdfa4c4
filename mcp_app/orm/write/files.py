"""The content of file fields, in and out."""

import base64
import mimetypes
import os
from contextlib import suppress
from functools import partial
from typing import Any

from django.core.exceptions import SuspiciousFileOperation, ValidationError
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import FileField, Model
from django.utils.crypto import get_random_string

from mcp_app.conf import conf
from mcp_app.core import downloads
from mcp_app.core.content import File, Result
from mcp_app.core.context import Call
from mcp_app.exceptions import NotFound, ToolError, quote
from mcp_app.orm.fields.values import read_text, refuse_stand_in
from mcp_app.orm.instances import find_instance
from mcp_app.orm.policy.access import Access
from mcp_app.orm.write.edits import read_object

SHAPE = 'Give a file as {"name": "notes.txt", "text": "..."}, or with "base64" in place of "text".'
IMAGES = ("image/gif", "image/jpeg", "image/png", "image/webp")  # Those that models can look at.
MAX_IMAGE_BYTES = 750_000
MAX_LINKED_BYTES = 10 * 1024 * 1024


def read_upload(field: Any, value: Any) -> SimpleUploadedFile | None:
    """A name alone is refused, since it could point anywhere in storage."""
    if value in (None, ""):
        return None
    try:
        parts = {name: v for name, v in read_object("", value).items() if v is not None}
    except ToolError:
        raise ValueError(SHAPE) from None
    if parts.keys() not in ({"name", "text"}, {"name", "base64"}):
        raise ValueError(SHAPE)
    name, text = read_text(parts.pop("name")), read_text(*parts.values())
    refuse_stand_in(text)
    try:
        data = (
            text.encode()
            if "text" in parts
            else base64.b64decode("".join(text.split()), validate=True)
        )
    except ValueError:
        raise ValueError(f"{quote(text)} is not base64.") from None
    if len(data) > conf.MAX_FILE_BYTES:
        raise ValueError(f"A file can have {conf.MAX_FILE_BYTES} bytes, and this has {len(data)}.")
    try:
        upload = SimpleUploadedFile(name, data, type_of(name))
        field.formfield().clean(upload)  # Only a form's field looks whether an image is one.
    except SuspiciousFileOperation:
        raise ValueError(f"{quote(name)} is not a file's name.") from None
    except ValidationError as error:
        raise ValueError(" ".join(error.messages)) from None
    return upload


def type_of(name: str) -> str:
    return mimetypes.guess_type(name)[0] or "application/octet-stream"


def make_way(row: Model, upload: Any) -> str | None:
    """Rename an upload that would replace a file, as S3 does, since no rollback brings that back.

    Return the name of the file that it replaces all the same, because ``upload_to`` insists.
    """

    def replaced() -> str | None:
        name: str = upload.field.generate_filename(row, upload.name)
        storage = upload.storage
        return name if storage.exists(name) and storage.get_available_name(name) == name else None

    with suppress(Exception):  # ``upload_to`` may need what only save() sets.
        if replaced():
            stem, extension = os.path.splitext(upload.name)
            upload.name = f"{stem}_{get_random_string(7)}{extension}"
            return replaced()
    return None


def remove_on_rollback(call: Call, stored: Any) -> None:
    call.on_rollback.append(partial(stored.storage.delete, stored.name))


def read_file(call: Call, model: Any, pk: Any, field: Any) -> Result:
    """Return a text's beginning or a small image itself, and a link to anything more."""
    access = Access(call.request)
    scope = access.named(model)
    path = access.resolve(scope, field)
    if path.steps or path.member.is_masked or not isinstance(path.member.field, FileField):
        raise ToolError(f"{quote(field)} is not a file field of {scope.name} that you can read.")
    stored = getattr(find_instance(scope, pk), path.member.field.name)
    if not stored or not stored.storage.exists(stored.name):
        raise NotFound(f"This {scope.name} has no file in {path.name!r}.")
    name, size = stored.name.rpartition("/")[2], stored.size
    facts = {"name": name, "size": size, "mime_type": type_of(name)}
    if size > MAX_LINKED_BYTES:
        raise ToolError(
            f"{name} has {size} bytes, and at most {MAX_LINKED_BYTES} can be read here."
        )
    with stored.open("rb"):
        data = stored.read()
    if type_of(name) in IMAGES and size <= MAX_IMAGE_BYTES:
        image = File(data, name).as_block()
        return Result([*Result.from_data(facts).content, image])
    text = as_text(data)
    # JSON can need six characters for one.
    while text and len(Result.from_data(text).text) > conf.MAX_RESULT_CHARS - 1000:
        text, facts["note"] = (
            text[: min(len(text) * 3 // 4, conf.MAX_RESULT_CHARS)],
            "This is the text's beginning. The link has all of it.",
        )
    if text is None or "note" in facts:
        facts |= downloads.offer_file(call, name, data, type_of(name))
    return Result.from_data(facts if text is None else facts | {"text": text})


def as_text(data: bytes) -> str | None:
    try:
        return None if b"\0" in data else data.decode("utf-8-sig")
    except UnicodeError:
        return None
