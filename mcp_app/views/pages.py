"""What a browser would submit from a page, were its form sent untouched."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from bs4 import Tag

from mcp_app.exceptions import ToolError, did_you_mean
from mcp_app.form_schemas import TRUTH, as_text
from mcp_app.views.markdown import Page

NOT_VALUES = ("submit", "button", "image", "reset", "file")


@dataclass
class PageForm:
    """The inputs of one ``<form>``, by name."""

    visible: dict[str, list[str]] = field(default_factory=dict)
    hidden: dict[str, list[str]] = field(default_factory=dict)
    boxes: dict[str, list[str]] = field(default_factory=dict)  # What each would send if ticked.
    names: set[str] = field(default_factory=set)  # Buttons too.

    def add(self, control: Tag) -> None:
        name, kind = str(control["name"]), str(control.get("type", "")).lower()
        self.names.add(name)
        if control.name == "button" or kind in NOT_VALUES:
            return
        values = (self.hidden if kind == "hidden" else self.visible).setdefault(name, [])
        if control.name == "select":
            values += selected_in(control)
        elif control.name == "textarea":
            values.append(control.get_text().removeprefix("\r").removeprefix("\n"))
        elif kind in ("checkbox", "radio"):
            value = str(control.get("value", "on"))
            if kind == "checkbox":
                self.boxes.setdefault(name, []).append(value)
            if control.has_attr("checked"):
                values.append(value)
        else:
            values.append(str(control.get("value", "")))

    def fit(self, given: Mapping[str, Any]) -> int:
        """Count the given values that are this form's. A hidden one tells a page's forms apart."""
        return sum(
            name in self.names and self.hidden.get(name) in (None, [as_text(value)], value)
            for name, value in given.items()
        )

    def read(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Return a caller's values for inputs that the page shows, as the browser sends them."""
        errors = {
            name: [f"The form's page has no such input.{did_you_mean(name, self.visible)}"]
            for name in inputs
            if name not in self.visible
        }
        if errors:
            raise ToolError("Some inputs are not valid.", fields=errors)
        values = dict(inputs)
        for name, value in inputs.items():
            truth, boxes = TRUTH.get(str(value).lower()), self.boxes.get(name, [])
            if len(boxes) == 1 and truth is not None:
                values[name] = boxes if truth else []
        return values


def selected_in(select: Tag) -> list[str]:
    """A browser falls back on the first option. That is a guess, unless the option is blank."""
    options = select.find_all("option")
    chosen = [option for option in options if option.has_attr("selected")]
    if not chosen and not select.has_attr("multiple"):
        chosen = [option for option in options[:1] if option.get("value") == ""]
    return [str(option.get("value", option.get_text().strip())) for option in chosen]


def forms_in(html: str, page_path: str, target_path: str) -> list[PageForm]:
    """Return the forms of a page that are posted to a path."""
    page = Page(html, "html.parser")
    tags = page.find_all("form")
    by_id = {tag.get("id"): tag for tag in tags}
    forms = {
        id(tag): PageForm()
        for tag in tags
        if str(tag.get("method")).lower() == "post"
        and unquote(urlsplit(urljoin(page_path, str(tag.get("action", "")))).path) == target_path
    }
    for control in page.find_all(["input", "select", "textarea", "button"], attrs={"name": True}):
        owner = (
            by_id.get(control["form"]) if "form" in control.attrs else control.find_parent("form")
        )
        is_inert = control.has_attr("disabled") or control.find_parent("template")
        if id(owner) in forms and not is_inert:
            forms[id(owner)].add(control)
    return list(forms.values())


def choose(forms: list[PageForm], given: Mapping[str, Any]) -> PageForm:
    """Return the form that the given values belong to; of several, all that they do not dispute.

    A hidden input may name an action, so it is never taken from a form that might be the wrong one.
    """
    best = max((form.fit(given) for form in forms), default=0)
    rivals = [form for form in forms if form.fit(given) == best]
    chosen = PageForm()
    for form in rivals:
        chosen.boxes |= form.boxes
        for name, values in form.visible.items():
            is_agreed = all(other.visible.get(name, values) == values for other in rivals)
            chosen.visible[name] = values if is_agreed else []
        for name, values in form.hidden.items():
            is_agreed = all((other.visible | other.hidden).get(name) == values for other in rivals)
            if is_agreed and (best or not given):
                chosen.hidden[name] = values
    return chosen
