"""A page's main content as compact Markdown. Form controls become ``[name: value]``."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import quote

from mcp_app.views.html.document import attribute, main_content

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

MAX_OPTIONS = 50
MAX_SPAN = 100
# Spaces at the ends of lines are dropped, so indentation is written with a character that no
# parsed page can hold.
INDENT = "\0"

BLOCKS = """
    address article aside caption center dd details div dl dt fieldset figcaption figure footer
    form header legend main nav p section summary
"""
SPACES = re.compile(r"[ \t\r\n\f]+")
BLANK_LINES = re.compile(r"\n{3,}")
MARKUP = re.compile(r"(?<!\\)(\\*+)(<(?=[A-Za-z/!?])|(?<=\])[(:])")
HEADING = re.compile(r"(?m)^([-+*>.)\d ]*+)(?=#+ )")
UNSAFE_IN_URL = re.compile(r"[\x00-\x20()<>\\]")
DEAD_LINK = re.compile(r"#|(javascript|vbscript|data):|.*csrfmiddlewaretoken=", re.IGNORECASE)


def to_markdown(html: str) -> str:
    if (main := main_content(html)) is None:
        return ""
    try:
        text = contents(main)
    except RecursionError:  # A template's loop opens a tag and never closes it.
        text = escape(main.text(separator="\n", strip=True))
    return "\n".join(line.replace(INDENT, " ").rstrip() for line in lines_of(text))


def contents(node: LexborNode) -> str:
    return "".join([write(child) for child in node.iter(include_text=True)])


def write(node: LexborNode) -> str:
    if (text := node.text_content) is not None:
        return escape(SPACES.sub(" ", text))
    return WRITERS.get(node.tag, contents)(node)


def escape(text: str) -> str:
    """Escape only what would pose as a link, a tag or a heading. More would cost tokens."""
    if "<" in text or "]" in text:
        text = MARKUP.sub(r"\1\1\\\2", text)
    return HEADING.sub(r"\1\\", text) if "# " in text else text


def lines_of(text: str) -> list[str]:
    text = "\n".join([line.strip(" ") for line in text.split("\n")])
    return BLANK_LINES.sub("\n\n", text).strip("\n").split("\n")


def one_line(text: str) -> str:
    if "\n\n#" in text:  # A heading's marks mean nothing in a cell or a link.
        text = re.sub(r"\n\n#+ ", " ", text)
    return " ".join(text.replace(INDENT, " ").split())


def number(text: str | None) -> int:
    return max(1, int(text[:9])) if text and text.isdecimal() else 1


def children(node: LexborNode, *tags: str) -> list[LexborNode]:
    return [child for child in node.iter() if child.tag in tags]


def block(node: LexborNode) -> str:
    return f"\n\n{contents(node)}\n\n"


def heading(level: int, node: LexborNode) -> str:
    text = one_line(contents(node))
    return text and f"\n\n{'#' * level} {text}\n\n"


def marked(start: str, end: str, node: LexborNode) -> str:
    return enclose(start, contents(node), end)


def enclose(start: str, text: str, end: str) -> str:
    """Put marks around text, and leave the space at its ends outside them."""
    if not (words := one_line(text)):
        return text
    return f"{' ' * text[0].isspace()}{start}{words}{end}{' ' * text[-1].isspace()}"


def backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(node: LexborNode) -> str:
    fence = backticks(text := node.text(), 1)
    pad = " " * ("`" in text)
    return enclose(fence + pad, text, pad + fence)


def preformatted(node: LexborNode) -> str:
    for line_break in node.css("br"):
        line_break.replace_with("\n")
    fence = backticks(text := node.text().strip("\n").replace(" ", INDENT), 3)
    return text and f"\n\n{fence}\n{text}\n{fence}\n\n"


def quotation(node: LexborNode) -> str:
    return "\n\n" + "".join(f"> {line}\n" for line in lines_of(contents(node))) + "\n"


def live_url(text: str) -> str:
    url = UNSAFE_IN_URL.sub(lambda found: quote(found[0]), text.strip())
    return "" if DEAD_LINK.match(url) else url


def link(node: LexborNode) -> str:
    text, url = contents(node), live_url(attribute(node, "href"))
    return enclose("[", text, f"]({url})") if url and url != text else text


def image(node: LexborNode) -> str:
    text, url = escape(one_line(attribute(node, "alt"))), live_url(attribute(node, "src"))
    return f"![{text}]({url})" if text and url else text


def item_list(node: LexborNode) -> str:
    lines, count = [], number(attribute(node, "start"))
    for child in node.iter(include_text=True):
        first, *rest = [line for line in lines_of(write(child)) if line] or [""]
        if first:
            marker = f"{count}. " if node.tag == "ol" else "- "
            lines += [marker + first, *(INDENT * len(marker) + line for line in rest)]
        count += child.tag == "li"
    return "\n\n" + "\n".join(lines) + "\n\n"


def table(node: LexborNode) -> str:
    for icon in node.css("img[src]"):
        del icon.attrs["src"]
    sections = children(node, "thead", "tbody", "tfoot")
    rows = [row for section in sections for row in rows_of(section)]
    caption = "".join(map(write, children(node, "caption")))
    width = max((index for row in rows for index, text in enumerate(row, 1) if text), default=0)
    if not width:
        return caption
    lines = [f"| {' | '.join(row[:width])} |" for row in rows]
    first = next((s.tag, row) for s in sections for row in children(s, "tr"))
    has_head = first[0] == "thead" or not children(first[1], "td")
    head = lines.pop(0) + " |" * (width - len(rows[0] or [""])) if has_head else "|" + " |" * width
    return "\n".join([caption, "", head, "|" + " --- |" * width, *lines, "\n"])


def rows_of(section: LexborNode) -> Iterator[list[str]]:
    """Markdown has no rowspan, so such a cell is repeated, lest the rest of a row shift left."""
    above: dict[int, tuple[list[str], int]] = {}
    for row in children(section, "tr"):
        texts: list[str] = []
        cells = children(row, "td", "th")[::-1]
        while cells or len(texts) in above:
            is_spanned = len(texts) in above
            columns, height = above.pop(len(texts)) if is_spanned else read_cell(cells.pop())
            if height > 1 and len(texts) < MAX_SPAN:
                above[len(texts)] = columns, height - 1
            texts += columns
        yield texts


def read_cell(cell: LexborNode) -> tuple[list[str], int]:
    """Return the text of each column that a cell spans, and its height in rows."""
    text, spans = one_line(contents(cell)).replace("|", r"\|"), cell.attributes
    if not spans:
        return [text], 1
    width = min(number(spans.get("colspan")), MAX_SPAN)
    return [text] + [""] * (width - 1), number(spans.get("rowspan"))


def control(node: LexborNode, value: str) -> str:
    text = ": ".join(filter(None, [attribute(node, "name"), value.strip()]))
    return text and f" [{escape(text)}] "


def input_control(node: LexborNode) -> str:
    kind, value = attribute(node, "type").lower(), attribute(node, "value")
    if kind in ("submit", "button", "reset", "image"):
        return ""
    if kind in ("checkbox", "radio"):
        value += " (on)" if "checked" in node.attrs else " (off)"
    return control(node, "" if kind == "password" else value)


def select_control(node: LexborNode) -> str:
    options = node.css('option:not([value=""])')
    shown = [
        describe_option(option)
        for index, option in enumerate(options)
        if index < MAX_OPTIONS or "selected" in option.attrs
    ]
    if len(options) > len(shown):
        shown.append(f"and {len(options) - len(shown)} more")
    return control(node, ", ".join(shown))


def describe_option(option: LexborNode) -> str:
    label = one_line(option.text())
    value = attribute(option, "value") or label
    text = label if value == label else f"{value} = {label}"
    return f"{text} (selected)" if "selected" in option.attrs else text


WRITERS: dict[str | None, Callable[[LexborNode], str]] = {
    **dict.fromkeys([*BLOCKS.split(), "li"], block),
    **{f"h{level}": partial(heading, level) for level in range(1, 7)},
    **dict.fromkeys(["b", "strong"], partial(marked, "**", "**")),
    **dict.fromkeys(["em", "i"], partial(marked, "*", "*")),
    **dict.fromkeys(["del", "s", "strike"], partial(marked, "~~", "~~")),
    **dict.fromkeys(["code", "kbd", "samp"], code),
    **dict.fromkeys(["menu", "ol", "ul"], item_list),
    "a": link,
    "blockquote": quotation,
    "br": lambda node: "\n",
    "button": lambda node: f" {one_line(contents(node))} ",
    "hr": lambda node: "\n\n---\n\n",
    "img": image,
    "input": input_control,
    "pre": preformatted,
    "q": partial(marked, '"', '"'),
    "select": select_control,
    "sup": partial(marked, "^", ""),
    "table": table,
    "textarea": lambda node: control(node, node.text()),
}
