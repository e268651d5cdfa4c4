"""A page's main content as compact Markdown."""

import copy
import itertools
import re
from collections import deque
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

BaseConverter: Any = MarkdownConverter  # Its stubs lack the methods to override.

MAX_OPTIONS = 50
CELLS = ("td", "th")
MAIN_IDS = ("main", "main-content", "content")
UNSEEN_TAGS = {"head", "title", "script", "style", "template", "noscript", "datalist", "dialog"}
UNSEEN_TAGS |= {"svg", "canvas", "iframe", "object"}
FRAME_ROLES = ("banner", "contentinfo")
NAVIGATION_CLASSES = frozenset(
    ["navbar", "navbar-nav", "breadcrumb", "breadcrumbs", "dropdown-menu"]
)
HIDDEN_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
PAGINATION = re.compile("paginat|pager", re.IGNORECASE)
MARKUP = re.compile(r"(?<=\])\(|<(?=[A-Za-z/!])|(?m:^)#(?=#* )")
DEAD_LINK = re.compile(r"\s*(#|javascript:|data:)|.*csrfmiddlewaretoken=", re.IGNORECASE)


# Start tags that end an open element: which elements, and within which containers.
IMPLIED_ENDS = {
    tag: (ends.split(), containers.split())
    for tags, ends, containers in [
        ("li", "li", "ul ol menu"),
        ("dt dd", "dt dd", "dl"),
        ("td th", "td th", "tr table"),
        ("tr", "tr", "table"),
        ("tbody tfoot", "thead tbody", "table"),
        ("option", "option", "select"),
        ("p", "p", "td th li div"),
        ("body", "head", "html"),
    ]
    for tag in tags.split()
}


class Page(BeautifulSoup):
    """Supplies the end tags that HTML lets authors omit, which Python's parser does not."""

    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Tag | None:
        if name in IMPLIED_ENDS:
            ends, containers = IMPLIED_ENDS[name]
            stops = (tag.name for tag in reversed(self.tagStack) if tag.name in ends + containers)
            if (nearest := next(stops, "")) in ends:
                self.handle_endtag(nearest)
        return super().handle_starttag(name, *args, **kwargs)


def to_markdown(html: str) -> str:
    page = Page(html, "html.parser")
    main = find_main(page)
    prune(main or page, keep_frame=main is not None)
    if "rowspan" in html:
        for section in (main or page).find_all(["table", "thead", "tbody"]):
            repeat_spanning_cells(section)
    for numbered in (main or page).find_all("ol"):
        # Numbered here, since markdownify counts each item's elder siblings, which is quadratic.
        numbered.name, numbered["data-first"] = "ul", str(number(numbered, "start"))
    converter = Converter(heading_style="atx", bullets="-")
    try:
        text: str = converter.convert_soup(main or page)
    except RecursionError:  # A template's loop opens a tag and never closes it.
        text = (main or page).get_text("\n", strip=True)
    return re.sub(r"\n{3,}", "\n\n", re.sub(r"(?m)(?<![ \t])[ \t]+$", "", text)).strip()


def find_main(page: BeautifulSoup) -> Tag | None:
    tags = page.find_all(True)
    marked = [tag for tag in tags if tag.name == "main" or tag.get("role") == "main"]
    marked += [
        tag for name in MAIN_IDS for tag in tags if tag.name == "div" and tag.get("id") == name
    ]
    return next((tag for tag in marked if not is_hidden(tag) and tag.get_text(strip=True)), None)


def prune(root: Tag, *, keep_frame: bool) -> None:
    """Empty what a reader would not see or would skip. Inside an article a header is content."""
    pending = [(root, keep_frame)]
    while pending:
        parent, keep_frame = pending.pop()
        for tag in parent.children:
            if not isinstance(tag, Tag):
                continue
            if is_hidden(tag) or is_navigation(tag) or (not keep_frame and is_frame(tag)):
                # Taking a tag out would search its siblings, which is quadratic in a long table.
                tag.clear()
                tag.name = tag.name if tag.name in CELLS else "span"
            else:
                pending.append((tag, keep_frame or tag.name in ("article", "section")))


def is_hidden(tag: Tag) -> bool:
    return (
        tag.name in UNSEEN_TAGS
        or tag.has_attr("hidden")
        or tag.get("aria-hidden") == "true"
        or (tag.name == "input" and str(tag.get("type")).lower() == "hidden")
        or HIDDEN_STYLE.search(str(tag.get("style", ""))) is not None
    )


def is_navigation(tag: Tag) -> bool:
    """Links to further pages of a list are not navigation: they say that there is more."""
    classes = tag.get_attribute_list("class")
    if (
        tag.name != "nav"
        and tag.get("role") != "navigation"
        and NAVIGATION_CLASSES.isdisjoint(classes)
    ):
        return False
    labels = f"{classes} {tag.get('aria-label')}"
    has_pages = tag.find(class_=PAGINATION) or tag.find("a", href=re.compile(r"^\?.*page="))
    return not (has_pages or PAGINATION.search(labels))


def is_frame(tag: Tag) -> bool:
    return tag.name in ("header", "footer", "aside") or tag.get("role") in FRAME_ROLES


def repeat_spanning_cells(section: Tag) -> None:
    """Markdown has no rowspan, and without the cell the rest of a row would shift left."""
    above: dict[int, Tag] = {}
    for row in section.find_all("tr", recursive=False):
        cells, column = deque(row.find_all(CELLS, recursive=False)), 0
        while cells or column in above:
            if column in above:
                cell = above.pop(column)
                row.insert(row.index(cells[0]) if cells else len(row), cell)
            else:
                cell = cells.popleft()
            if number(cell, "rowspan") > 1:
                above[column] = copy.copy(cell)
                above[column]["rowspan"] = str(number(cell, "rowspan") - 1)
            column += number(cell, "colspan")


def number(tag: Tag, name: str) -> int:
    value = str(tag.get(name))
    return max(1, int(value[:9])) if value.isdecimal() else 1


class Converter(BaseConverter):  # type: ignore[misc]
    """Adds form controls, as ``[name: value]``, and keeps users' text from acting as markup."""

    def escape(self, text: str, parent_tags: set[str]) -> str:
        """Escape only what would pose as a link, a tag or a heading. More would cost tokens."""
        return MARKUP.sub(r"\\\g<0>", text)

    def convert_a(self, el: Tag, text: str, parent_tags: set[str]) -> Any:
        if DEAD_LINK.match(str(el.get("href", ""))):
            return text
        el.attrs.pop("title", None)
        return super().convert_a(el, re.sub(r"\s+", " ", text), parent_tags)

    def convert_img(self, el: Tag, text: str, parent_tags: set[str]) -> Any:
        if not el.get("alt") or DEAD_LINK.match(str(el.get("src", ""))):
            return el.get("alt", "")
        return super().convert_img(el, text, parent_tags)

    def convert_ul(self, el: Tag, text: str, parent_tags: set[str]) -> Any:
        if el.has_attr("data-first"):
            numbers = itertools.count(number(el, "data-first"))
            text = re.sub(r"(?m)^- ", lambda bullet: f"{next(numbers)}. ", text)
        return super().convert_ul(el, text, parent_tags)

    def convert_table(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        """Make one table, where markdownify would start a new one at each section."""
        lines = text.strip().splitlines()
        caption = [line for line in lines if not line.startswith("|")]
        rows = [line for line in lines if line.startswith("|")]
        first = el.find("tr")
        if first and rows:
            width = rows[0].count("|") - rows[0].count(r"\|") - 1
            has_head = first.parent is el.find("thead", recursive=False) or not first.find("td")
            head = rows.pop(0) if has_head else "|" + " |" * width
            rows[:0] = [head, "|" + " --- |" * width]
        return "\n".join(["\n", *caption, *rows, "\n"])

    def convert_tr(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f"|{text}\n"

    def convert_td(self, el: Tag, text: str, parent_tags: set[str]) -> Any:
        return super().convert_td(el, " ".join(text.replace("|", r"\|").split()), parent_tags)

    convert_th = convert_td

    def convert_input(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        kind, value = str(el.get("type", "")).lower(), str(el.get("value", ""))
        if kind in ("submit", "button", "reset", "image"):
            return ""
        if kind in ("checkbox", "radio"):
            value = f"{value} {'(on)' if el.has_attr('checked') else '(off)'}"
        return control(el, "" if kind == "password" else value)

    def convert_textarea(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return control(el, text)

    def convert_select(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        options = [option for option in el.find_all("option") if option.get("value") != ""]
        shown = [
            describe_option(option)
            for index, option in enumerate(options)
            if index < MAX_OPTIONS or option.has_attr("selected")
        ]
        if len(options) > len(shown):
            shown.append(f"and {len(options) - len(shown)} more")
        return control(el, ", ".join(shown))

    def convert_button(self, el: Tag, text: str, parent_tags: set[str]) -> str:
        return f" {text.strip()} "


def control(el: Tag, value: str) -> str:
    name, value = el.get("name") or "", value.strip()
    return f" [{': '.join(filter(None, [str(name), value]))}] " if name or value else ""


def describe_option(option: Tag) -> str:
    label = option.get_text(strip=True)
    value = option.get("value", label)
    text = label if value == label else f"{value} = {label}"
    return f"{text} (selected)" if option.has_attr("selected") else text
