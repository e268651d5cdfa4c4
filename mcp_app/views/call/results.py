"""Turning a view's response into a result that a model can use."""

import asyncio
import math
import mimetypes
from contextlib import suppress
from time import monotonic
from typing import Any

import msgspec
from asgiref.sync import async_to_sync
from django.contrib.messages import ERROR, INFO, SUCCESS, get_messages
from django.http import HttpRequest
from django.utils.html import strip_tags
from django.utils.http import parse_header_parameters

from mcp_app.conf import conf
from mcp_app.core.content import TEXT_TYPES, File, Result, text_block
from mcp_app.core.downloads import offer_file
from mcp_app.core.explanations import PARTLY_SAVED
from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec
from mcp_app.views.call.request import ViewRequest
from mcp_app.views.html.markdown import to_markdown

HTML_TYPES = ("text/html", "application/xhtml+xml")
LINKED_RESULTS = 8  # A link holds so many times MAX_RESULT_BYTES.
SENDFILE_HEADERS = ("X-Accel-Redirect", "X-Sendfile")

# Fractions pass through as they were written, digit for digit.
decode_exactly = msgspec.json.Decoder(float_hook=msgspec.Raw).decode


class Content:
    """A response's body, read no further than the limit on what a link holds."""

    def __init__(self, request: ViewRequest):
        self.response = response = request.response
        self.call = request.call
        self.mime_type: str = response.get("Content-Type", "").partition(";")[0].strip().lower()
        self.buffer = bytearray()
        if not response.streaming:
            self.add(response.content)
        elif response.is_async:
            async_to_sync(self.add_async_stream)()
        else:
            for chunk in response:
                self.add(chunk)

    def add(self, chunk: bytes) -> None:
        self.call.check_cancelled()
        if len(self.buffer) + len(chunk) > (limit := LINKED_RESULTS * conf.MAX_RESULT_BYTES):
            has_saved = self.call.guard.writes and not self.call.component.atomic
            advice = PARTLY_SAVED if has_saved else "Ask for less at once."
            raise ToolError(f"The response is larger than the limit of {limit:,} bytes. {advice}")
        self.buffer += chunk

    async def add_async_stream(self) -> None:
        remaining = self.call.deadline - monotonic()
        try:
            async with asyncio.timeout(None if math.isinf(remaining) else remaining):
                async for chunk in self.response:
                    self.add(chunk)
        except TimeoutError:
            self.call.check_cancelled()
            raise

    @property
    def is_html(self) -> bool:
        return self.mime_type in HTML_TYPES

    @property
    def is_json(self) -> bool:
        return self.mime_type.endswith(("/json", "+json"))

    @property
    def is_attachment(self) -> bool:
        return bool(self.response.get("Content-Disposition", "").lower().startswith("attachment"))

    @property
    def text(self) -> str | None:
        """The body as text; None if it is not text in the encoding that it claims."""
        if not self.mime_type.startswith(TEXT_TYPES) and not self.mime_type.endswith(
            ("+xml", "json", "jsonl", "javascript")
        ):
            return None
        try:
            return self.buffer.decode(self.response.charset).removeprefix("\ufeff")
        except (UnicodeError, LookupError):
            return None

    def as_markdown(self) -> str:
        html = self.text or self.buffer.decode(errors="replace")
        if "<" not in html and "&" not in html:
            return html.strip()
        return to_markdown(html)

    @property
    def name(self) -> str:
        _, parameters = parse_header_parameters(self.response.get("Content-Disposition", ""))
        suffix = mimetypes.guess_extension(self.mime_type) or ""
        return parameters.get("filename") or self.call.component.name + suffix


def messages_of(request: HttpRequest) -> list[dict[str, str]]:
    return [
        {"level": message.level_tag, "text": text_of(message.message)}
        for message in get_messages(request)
    ]


def has_error(request: HttpRequest) -> bool:
    return any(message.level >= ERROR for message in get_messages(request))


def has_good_news(request: HttpRequest) -> bool:
    return any(message.level in (INFO, SUCCESS) for message in get_messages(request))


def text_of(message: Any) -> str:
    return " ".join(strip_tags(message).split()) if hasattr(message, "__html__") else str(message)


def to_result(request: ViewRequest) -> Result:
    response, messages = request.response, messages_of(request)
    report: dict[str, Any] = {"messages": messages}
    if has_error(request):
        report["warning"] = "Some or all of this was not done. Read the messages."
    content = Content(request)
    if 300 <= response.status_code < 400:
        # It is not followed, since the target is a view that nobody declared.
        result = Result.from_data({"redirect": response.get("Location")} | report)
    elif not content.buffer:
        if any(header in response for header in SENDFILE_HEADERS):
            raise ToolError("This file is sent by the web server, so a tool cannot return it.")
        result = Result.from_data({"status": response.status_code} | report)
    else:
        result = content_result(content)
        unseen = [message for message in messages if message["text"] not in result.text]
        result.content += [text_block(f"{each['level']}: {each['text']}") for each in unseen]
    is_medium = result.content[0]["type"] in ("image", "audio")  # A part of one is of no use.
    if result.size <= (conf.MAX_RESULT_BYTES if is_medium else conf.MAX_RESULT_CHARS):
        return result
    return beginning_of(result, content, report if messages else {})


def content_result(content: Content) -> Result:
    if content.is_json:
        with suppress(ValueError):  # Python's encoder writes NaN, which leaves it mere text.
            return Result.from_json(codec.encode(decode_exactly(content.text or "")))
    if not content.is_attachment:
        if content.is_html:
            return Result.from_text(content.as_markdown() or "The page has no text.")
        is_plain = content.is_json or content.mime_type in ("text/plain", "text/markdown")
        if is_plain and (text := content.text):
            return Result.from_text(text)
    data = content.text or bytes(content.buffer)
    return Result([File(data, content.name, mime_type=content.mime_type or None).as_block()])


def beginning_of(result: Result, content: Content, report: dict[str, Any]) -> Result:
    """Return as much as fits, and a link to the whole: a file as it is, and a page as its text."""
    if result.content[0]["type"] != "text":
        text, name, whole = content.text or "", content.name, bytes(content.buffer)
        kind = content.response.get("Content-Type", "application/octet-stream")
    else:
        text, whole = result.text, result.text.encode()
        suffix, kind = (
            ("json", "application/json") if result.structured else ("md", "text/markdown")
        )
        name, kind = f"{content.call.component.name}.{suffix}", f"{kind}; charset=utf-8"
    link = offer_file(content.call, name, whole, kind)
    note = f"The whole has {len(whole):,} bytes. Give the user the url, or ask for less at once."
    fits = len(codec.encode(report)) < conf.MAX_RESULT_CHARS // 4
    about = {"note": note, **link} | (report if fits else {})
    room = max(conf.MAX_RESULT_CHARS - len(codec.encode(about)) - 200, 0)
    text = text[:room]
    while (size := len(codec.encode(text).decode()) - 2) > room:  # Escapes take room too.
        text = text[: len(text) * room // size]
    lines, _, rest = text.rpartition("\n")
    text = lines if len(rest) < len(lines) else text
    blocks = [text_block(each) for each in (text, codec.encode(about).decode()) if each]
    return Result(blocks, {"beginning": text} | about)
