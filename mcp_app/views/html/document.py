"""Parsing a page, and finding the part that its reader came for."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from mcp_app.exceptions import ToolError

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

MAX_DEPTH = 2000
UNSEEN = """
    script, style, title, template, noscript, datalist, dialog, svg, canvas, iframe, object,
    [hidden], [aria-hidden=true], input[type=hidden i]
"""
HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
NAVIGATION = """
    nav, [role=navigation], .navbar, .navbar-nav, .breadcrumb, .breadcrumbs, .dropdown-menu
"""
# Links to further pages of a list are not navigation: they say that there is more.
PAGINATION = """
    [class*=paginat i], [class*=pager i], [aria-label*=paginat i], [aria-label*=pager i],
    a[href^="?"][href*="page="]
"""
MAIN = ["main, [role=main]", "div#main", "div#main-content", "div#content"]
# Inside an article a header is content.
FRAME = ":is(header, footer, aside, [role=banner], [role=contentinfo]):not(article *, section *)"
NESTING = re.compile(
    r"<(/?)(?:(td|li)|b|blockquote|div|dl|em|font|form|i|main|nav|ol|section|span|strong|ul)[\s>]",
    re.IGNORECASE,
)
TABLE_PART = re.compile(r"(\s|<!--.*?-->)*+<(thead|tbody|tr|th|td)\b", re.IGNORECASE | re.DOTALL)


def main_content(html: str) -> LexborNode | None:
    """Return the page's main element, or else its body without the frame, less all unseen."""
    # A view may answer a script with bare rows, whose tags a parser would drop.
    body = parse(f"<table>{html}" if TABLE_PART.match(html) else html).body
    if body is None:
        return None
    remove(body.css(UNSEEN))
    remove([node for node in body.css("[style]") if HIDING_STYLE.search(node.attrs["style"] or "")])
    for selector in MAIN:
        if main := next((node for node in body.css(selector) if node.text(strip=True)), None):
            break
    else:
        main = body
        remove(body.css(FRAME))
    remove([node for node in main.css(NAVIGATION) if not node.css_matches(PAGINATION)])
    return main


def parse(html: str) -> LexborHTMLParser:
    from selectolax.lexbor import LexborHTMLParser  # Too heavy for a project's start-up.

    # HTML's parsing rules search all the open elements at each tag, which is quadratic.
    depth, before = 0, dict[str, int]()
    for is_end, item in NESTING.findall(html) if html.count("<") > MAX_DEPTH else ():
        if not item:
            depth += -1 if is_end else 1
        elif not is_end:
            before[item] = depth
        else:  # The end of a cell or an item closes all that is open in it.
            depth = min(depth, before.get(item, depth))
        if depth > MAX_DEPTH:
            raise ToolError(f"The page nests over {MAX_DEPTH} elements. Ask for less at once.")
    return LexborHTMLParser(html)


def attribute(node: LexborNode, name: str) -> str:
    return node.attrs.get(name) or ""


def remove(nodes: list[LexborNode]) -> None:
    for node in nodes:
        if node.tag in ("td", "th"):  # The row's other cells must keep their columns.
            node.inner_html = ""
        elif node.tag != "body":  # Pages hide it until their scripts have run.
            node.decompose(recursive=False)
