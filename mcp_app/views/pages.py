"""What a browser would submit from a page, were its form sent untouched."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.inputs.form_data import TRUTH, as_text, read_choice, read_file
from mcp_app.inputs.form_schemas import MAX_CHOICES

CONTROLS = ("input", "select", "textarea", "button")
NOT_VALUES = ("submit", "button", "image", "reset")
KEY = re.compile(r"-?\d+")


@dataclass(eq=False)
class Element:
    tag: str
    attrs: dict[str, str]
    form: "Element | None" = None
    text: str = ""
    options: list["Element"] = field(default_factory=list)

    @property
    def choice(self) -> tuple[str, str]:
        """An option's value and label."""
        label = " ".join(self.text.split())
        return self.attrs.get("value", label), label


class ControlFinder(HTMLParser):
    """Finds forms and their live controls.

    A control belongs to the form that is open in the source, even where that is misnested, as in
    a table. A parsed tree would not show it, and would change the line ends in a textarea.
    """

    def __init__(self) -> None:
        super().__init__()
        self.forms: list[Element] = []
        self.controls: list[Element] = []
        self.form: Element | None = None
        self.select: Element | None = None
        self.reading: Element | None = None  # The textarea or option that text is for.
        self.are_inert: list[bool] = []  # For each open fieldset and template.

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = Element(tag, {name: value or "" for name, value in reversed(attrs)}, self.form)
        if tag in ("fieldset", "template"):
            self.are_inert.append(tag == "template" or "disabled" in element.attrs)
        elif tag == "form" and self.form is None:
            self.form = element
            self.forms.append(element)
        elif tag == "option" and self.select:
            self.select.options.append(element)
        elif tag in CONTROLS and "disabled" not in element.attrs and not any(self.are_inert):
            self.controls += [element] if "name" in element.attrs else []
        if tag == "select":
            self.select = element
        elif tag in ("textarea", "option"):
            self.reading = element

    def handle_endtag(self, tag: str) -> None:
        if tag in ("fieldset", "template"):
            del self.are_inert[-1:]
        elif tag == "form":
            self.form = None
        elif tag == "select":
            self.select = self.reading = None
        elif tag in ("textarea", "option"):
            self.reading = None

    def handle_data(self, data: str) -> None:
        if self.reading:
            self.reading.text += data


@dataclass
class PageForm:
    """The inputs of one ``<form>``, by name."""

    visible: dict[str, list[str]] = field(default_factory=dict)
    hidden: dict[str, list[str]] = field(default_factory=dict)
    boxes: dict[str, list[str]] = field(default_factory=dict)  # What each would send if ticked.
    choices: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # Values and labels.
    files: set[str] = field(default_factory=set)
    names: set[str] = field(default_factory=set)  # Buttons too.
    unknown: set[str] = field(default_factory=set)  # Those whose value the page does not settle.

    def add(self, control: Element) -> None:
        attrs = control.attrs
        name, kind = attrs["name"], attrs.get("type", "").lower()
        self.names.add(name)
        if control.tag == "button" or kind in NOT_VALUES:
            return
        if kind == "file":
            return self.files.add(name)
        values = (self.hidden if kind == "hidden" else self.visible).setdefault(name, [])
        if control.tag == "select":
            values += selected_in(control)
            self.choices[name] = [option.choice for option in control.options]
            if not values and "multiple" not in attrs:
                self.unknown.add(name)
        elif control.tag == "textarea":
            values.append(control.text.removeprefix("\r").removeprefix("\n"))
        elif kind in ("checkbox", "radio"):
            value = attrs.get("value", "on")
            if kind == "checkbox":
                self.boxes.setdefault(name, []).append(value)
            else:
                self.choices.setdefault(name, []).append((value, value))
            if "checked" in attrs:
                values.append(value)
        else:
            values.append(attrs.get("value", ""))

    def fit(self, given: Mapping[str, Any]) -> int:
        """Count the given values that are this form's. A hidden one tells a page's forms apart."""
        return sum(
            name in self.names and self.hidden.get(name) in (None, [as_text(value)], value)
            for name, value in given.items()
        )

    def read(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a caller's values for inputs that the page shows, as the browser sends them."""
        inputs, errors = {}, {}
        for name, value in values.items():
            try:
                inputs[name] = self.spell(name, value)
            except ValueError as error:
                errors[name] = [str(error)]
        if errors:
            raise ToolError("Some inputs are not valid.", fields=errors)
        return inputs

    def spell(self, name: str, value: Any) -> Any:
        if name in self.files:
            return [
                read_file(item, name) for item in (value if isinstance(value, list) else [value])
            ]
        if name not in self.visible:
            known = [*self.visible, *sorted(self.files)][:MAX_CHOICES]
            hint = did_you_mean(name, known) or f" It has: {', '.join(known) or 'none'}."
            raise ValueError(f"The form's page has no such input.{hint}")
        truth, boxes = TRUTH.get(str(value).lower()), self.boxes.get(name, [])
        if len(boxes) == 1 and truth is not None:
            return boxes if truth else []
        if choices := [choice for choice in self.choices.get(name, ()) if choice[0]]:
            return pick(choices, value)
        return value


def pick(choices: list[tuple[str, str]], value: Any) -> Any:
    """Return the key of the option that a value names. A script may add others, with any number."""
    if isinstance(value, list):
        return [pick(choices, item) for item in value]
    keys, text = [key for key, _ in choices], as_text(value)
    if not text or KEY.fullmatch(text):
        return text
    if isinstance(value, bool):
        text = next((key for key in keys if TRUTH.get(key.lower()) is value), text)
    text = read_choice(choices, text)
    if text not in keys and all(map(KEY.fullmatch, keys)):
        shown = (
            key if key == label else f"{key} = {label}" for key, label in choices[:MAX_CHOICES]
        )
        raise ValueError(f"{quote(value)} is not one of the choices: {', '.join(shown)}.")
    return text


def selected_in(select: Element) -> list[str]:
    """A browser falls back on the first option. That is a guess, unless the option is blank."""
    chosen = [option for option in select.options if "selected" in option.attrs]
    if not chosen and "multiple" not in select.attrs:
        chosen = [option for option in select.options[:1] if option.attrs.get("value") == ""]
    return [option.choice[0] for option in chosen]


def forms_in(html: str, page_path: str, target_path: str) -> list[PageForm]:
    """Return the forms of a page that are posted to a path."""
    page = ControlFinder()
    page.feed(html)
    page.close()
    by_id = {form.attrs.get("id"): form for form in page.forms}
    forms = {
        form: PageForm()
        for form in page.forms
        if form.attrs.get("method", "").lower() == "post"
        and unquote(urlsplit(urljoin(page_path, form.attrs.get("action"))).path) == target_path
    }
    for control in page.controls:
        owner = by_id.get(control.attrs["form"]) if "form" in control.attrs else control.form
        if owner in forms:
            forms[owner].add(control)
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
        chosen.choices |= form.choices
        chosen.files |= form.files
        chosen.unknown |= form.unknown
        for name, values in form.visible.items():
            is_agreed = all(other.visible.get(name, values) == values for other in rivals)
            chosen.visible[name] = values if is_agreed else []
            if not is_agreed:
                chosen.unknown.add(name)
        for name, values in form.hidden.items():
            is_agreed = all((other.visible | other.hidden).get(name) == values for other in rivals)
            if is_agreed and (best or not given):
                chosen.hidden[name] = values
    return chosen
