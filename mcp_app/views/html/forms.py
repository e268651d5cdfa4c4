"""What a browser submits from a page: its form as it stands, and what a user can change in it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urljoin, urlsplit

from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.inputs.form_data import TRUTH, as_text, read_choice, read_file
from mcp_app.inputs.form_schemas import MAX_CHOICES
from mcp_app.inputs.schema import invalid_arguments
from mcp_app.views.html.document import attribute, parse

if TYPE_CHECKING:
    from selectolax.lexbor import LexborNode

KEY = re.compile(r"-?\d+")
ROW = re.compile(r"(?=-(\d{1,9})-)")
BLANK_ROW = "-__prefix__-"
MAX_ROWS = 1000  # Django's default for a formset.
MAX_ERRORS = 20
INERT = re.compile(r"<!--.*?-->|<(script|template)\b[^>]*>(.*?)</\1\s*>", re.IGNORECASE | re.DOTALL)
FORGOTTEN = re.compile(r"<textarea\b[^>]*>([^<]*)|</form\s*>", re.IGNORECASE)


@dataclass
class PageForm:
    """The inputs of one ``<form>``, by name."""

    query: str = ""  # Of the address that it is posted to.
    visible: dict[str, list[str]] = field(default_factory=dict)
    hidden: dict[str, list[str]] = field(default_factory=dict)
    # For each name: "file", "checkbox", "textarea" and so on, or for a list "many" or "files".
    kinds: dict[str, str] = field(default_factory=dict)
    choices: dict[str, list[tuple[str, str]]] = field(default_factory=dict)  # Values and labels.
    buttons: list[dict[str, list[str]]] = field(default_factory=list)  # What each would send.
    unknown: set[str] = field(default_factory=set)  # Those whose value the page does not settle.
    unseen_rows: set[str] = field(default_factory=set)  # Added where it shows no blank one.

    def add(self, control: LexborNode) -> None:
        name, value = attribute(control, "name"), attribute(control, "value")
        default = {"button": "submit", "input": "text"}.get(control.tag or "")
        kind = (attribute(control, "type").lower() or default) if default else str(control.tag)
        if kind in ("submit", "image"):
            is_plain = name and kind == "submit" and "formaction" not in control.attrs
            self.buttons.append({name: [value]} if is_plain else {})
        if not name or kind in ("submit", "button", "image", "reset"):
            return
        is_many = "multiple" in control.attrs or (name in self.visible and kind != "radio")
        values = (self.hidden if kind == "hidden" else self.visible).setdefault(name, [])
        if kind != "hidden":
            self.kinds[name] = ("files" if kind == "file" else "many") if is_many else kind
        if kind == "select":
            # A disabled option, such as "Choose one", can be shown but is never sent.
            options = [each for each in control.css("option") if "disabled" not in each.attrs]
            self.choices[name] = list(map(choice_of, options))
            values += [choice_of(option)[0] for option in options if "selected" in option.attrs]
            if not values and not is_many:
                # A browser falls back on the first option. That is a guess, unless it is blank.
                if not control.css_first("option[selected]"):
                    values += [key for key, _ in self.choices[name][:1]]
                self.unknown |= set() if values == [""] else {name}
        elif kind in ("checkbox", "radio"):
            value = value if "value" in control.attrs else "on"
            around = control.parent
            label = around.text(strip=True) if around and around.tag == "label" else value
            self.choices.setdefault(name, []).append((value, label))
            values += [value] * ("checked" in control.attrs)
        elif kind != "file":
            values.append(control.text() if kind == "textarea" else value)

    def fit(self, given: Mapping[str, Any]) -> int:
        """Count the given values that are this form's. A hidden one tells a page's forms apart."""
        return sum(
            name in self.visible
            or (value if isinstance(value, list) else [as_text(value)])
            in [each.get(name) for each in [self.hidden, *self.buttons]]
            or any(
                f"{name[: row.start()]}-TOTAL_FORMS" in self.hidden for row in ROW.finditer(name)
            )
            for name, value in given.items()
        )

    @property
    def untouched(self) -> dict[str, list[str]]:
        """What is sent if the user only presses the button. Of several, we press none."""
        pressed = self.buttons[0] if len(self.buttons) == 1 else {}
        names = [*self.hidden, *self.visible]
        return pressed | {n: self.hidden.get(n, []) + self.visible.get(n, []) for n in names}

    def offer_buttons(self, names: Iterable[str], given: Mapping[str, Any]) -> None:
        """Buttons that all have one of these names, such as Approve and Reject, are a choice."""
        for name in names:
            if self.buttons[1:] and all(name in each for each in self.buttons):
                values = [each[name][0] for each in self.buttons]
                self.visible[name], self.kinds[name] = [], "radio"
                self.choices[name] = list(zip(values, values, strict=True))
                if given.get(name) in (None, ""):
                    raise invalid_arguments({name: [f"Give one of: {', '.join(values)}."]})

    def add_rows(self, name: str) -> None:
        """Grow a formset until it has the row of this input, as its "Add another" link would."""
        for row in ROW.finditer(name):
            prefix, index = name[: row.start()], int(row[1])
            total = "".join(self.hidden.get(f"{prefix}-TOTAL_FORMS", [])[:1])
            is_prefix = f"{name[: row.end(1)]}-TOTAL_FORMS" in self.hidden  # As in "line_set-2".
            if is_prefix or not total.isdecimal() or index < int(total):
                continue
            limit = "".join(self.hidden.get(f"{prefix}-MAX_NUM_FORMS", [])[:1])
            if index >= (most := min(int(limit), MAX_ROWS) if limit.isdecimal() else MAX_ROWS):
                raise ValueError(f"There is room for {max(most, int(total))} rows, from number 0.")
            self.hidden[f"{prefix}-TOTAL_FORMS"] = [str(index + 1)]
            blank, numbers = prefix + BLANK_ROW, range(int(total), index + 1)
            if not any(each.startswith(blank) for each in self.visible):
                self.unseen_rows.update(f"{prefix}-{n}" for n in numbers)
            tables: list[dict[str, Any]] = [self.visible, self.hidden, self.kinds, self.choices]
            for table in tables:
                # Without its hidden initial values, an untouched row would count as filled in.
                cells = [k for k in table if k.startswith((blank, f"initial-{blank}"))]
                table |= {
                    k.replace(blank, f"{prefix}-{n}-"): table[k] for n in numbers for k in cells
                }

    def read(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a caller's values for inputs that the page shows, as the browser sends them."""
        inputs: dict[str, list[Any]] = {}
        errors: dict[str, list[str]] = {}
        # The last row first, so that a formset grows once.
        for name in sorted(values, key=lambda name: [-int(row) for row in ROW.findall(name)]):
            try:
                self.add_rows(name)
                inputs |= self.spell(name, values[name])
            except ValueError as error:
                errors[name] = [str(error)]
                if len(errors) == MAX_ERRORS:
                    break
        if errors:
            raise ToolError("Some inputs are not valid.", fields=errors)
        return {name: self.hidden.get(name, []) + items for name, items in inputs.items()}

    def spell(self, name: str, value: Any) -> dict[str, Any]:
        if BLANK_ROW in name:
            raise ValueError(f"Put the new row's number in place of __prefix__: {self.show(name)}.")
        items = value if isinstance(value, list) else [] if value in (None, "") else [value]
        if any(name[: row.end(1)] in self.unseen_rows for row in ROW.finditer(name)):
            has_files = any(isinstance(item, dict) and "filename" in item for item in items)
            return {name: [read_file(item, name) for item in items] if has_files else items or [""]}
        if name not in self.visible:
            known = [*dict.fromkeys(map(self.show, self.visible))][:MAX_CHOICES]
            hint = did_you_mean(name, known) or f" It has: {', '.join(known) or 'none'}."
            raise ValueError(f"The form's page has no such input.{hint}")
        kind, choices = self.kinds[name], [pair for pair in self.choices.get(name, ()) if pair[0]]
        if len(items) > 1 and kind not in ("many", "files", "textarea"):
            raise ValueError("Give one value, not a list.")
        if kind in ("file", "files"):
            if not items and f"{name}-clear" in self.visible:
                return {f"{name}-clear": ["on"]}
            if not items and value is None:
                raise ValueError("The page has no box that clears this file. Leave it out.")
            return {name: [read_file(item, name) for item in items]}
        if kind == "checkbox" and (truth := TRUTH.get(str(value).strip().lower())) is not None:
            return {name: [key for key, _ in choices] * truth}
        if kind == "textarea":  # It may be for JSON.
            return {name: [as_text(value)]}
        texts = [pick(choices, item, is_open=kind in ("select", "many")) for item in items]
        has_blank = kind == "radio" and choices != self.choices[name]
        return {name: texts or [""] * (has_blank or kind not in ("many", "checkbox", "radio"))}

    def show(self, name: str) -> str:
        """Return the name that an input of a formset's blank row would have in its next row."""
        total = self.hidden.get(f"{name.partition(BLANK_ROW)[0]}-TOTAL_FORMS", ["0"])
        return name.replace(BLANK_ROW, f"-{total[0]}-")


def choice_of(option: LexborNode) -> tuple[str, str]:
    label = " ".join(option.text().split())
    return attribute(option, "value") if "value" in option.attrs else label, label


def pick(choices: list[tuple[str, str]], value: Any, *, is_open: bool) -> str:
    """Return the key that a value names. A script may add options to a list, with any number."""
    keys, text = [key for key, _ in choices], as_text(value)
    if not choices or (is_open and KEY.fullmatch(text)):
        return text
    if isinstance(value, bool):
        text = next((key for key in keys if TRUTH.get(key.lower()) is value), text)
    text = str(read_choice(choices, text))
    if text not in keys and (not is_open or all(map(KEY.fullmatch, keys))):
        shown = (
            key if key == label else f"{key} = {label}" for key, label in choices[:MAX_CHOICES]
        )
        raise ValueError(f"{quote(value)} is not one of the choices: {', '.join(shown)}.")
    return text


def remember(found: re.Match[str]) -> str:
    """Keep what a parsed tree forgets: a text's line ends, and where a misnested form ended."""
    if found[1] is None:
        return f"<input type=hidden data-form-end>{found[0]}"
    text = found[1].removeprefix("\r").removeprefix("\n").replace("\r", "&#13;")
    return f"{found[0].removesuffix(found[1])}\n{text}"


def forms_in(html: str, page_path: str, target_path: str) -> list[PageForm]:
    """Return the forms of a page that are posted to a path, or else those that a script may."""
    page = parse(FORGOTTEN.sub(remember, INERT.sub(blank_row_in, html)))
    forms: dict[str, dict[int, PageForm]] = {"post": {}, "": {}}
    ids = {}
    for node in page.css("form"):
        ids[node.id] = node.mem_id
        method = "post" if "hx-post" in node.attrs else attribute(node, "method").lower()
        action = attribute(node, "hx-post") or attribute(node, "action")
        target = urlsplit(urljoin(page_path, action))
        if unquote(target.path) == target_path:
            forms.get(method, {})[node.mem_id] = PageForm(target.query)
    is_fragment = not ids and page_path == target_path
    found, current = forms["post"] or forms[""] or ({0: PageForm()} if is_fragment else {}), 0
    disabled = {node.mem_id for node in page.css("[disabled], fieldset[disabled] *")}
    for node in page.css("form, input, select, textarea, button"):
        if node.tag == "form" or "data-form-end" in node.attrs:
            current = node.mem_id
        elif node.mem_id not in disabled:
            owner = ids.get(attribute(node, "form"), 0) if "form" in node.attrs else current
            if owner in found:
                found[owner].add(node)
    return list(found.values())


def blank_row_in(found: re.Match[str]) -> str:
    """Scripts copy a formset's blank row from a ``<template>`` or a ``<script>``."""
    text = found[2] or ""
    return text if text.lstrip().startswith("<") and BLANK_ROW in text else ""


def choose(forms: list[PageForm], given: Mapping[str, Any]) -> PageForm:
    """Return the form that the given values belong to; of several, all that they do not dispute.

    A hidden input may name an action, so it is never taken from a form that might be the wrong one.
    """
    best = max((form.fit(given) for form in forms), default=0)
    rivals = [form for form in forms if form.fit(given) == best]
    if len(forms) == 1 or (best and len(rivals) == 1):
        return rivals[0]
    if len({(form.query, *(name in form.visible for name in given)) for form in rivals}) > 1:
        shown = " | ".join(", ".join(list(form.visible)[:10]) for form in rivals)
        raise ToolError(f"The page has several forms. Give values that only one has: {shown}")
    chosen = PageForm(rivals[0].query if rivals else "")
    for form in rivals:
        chosen.kinds |= form.kinds
        chosen.choices |= form.choices
        chosen.unknown |= form.unknown
        for name, values in form.visible.items():
            is_agreed = all(other.visible.get(name, values) == values for other in rivals)
            chosen.visible[name] = values if is_agreed else []
            chosen.unknown |= set() if is_agreed else {name}
        for name, values in form.hidden.items():
            if all((other.visible | other.hidden).get(name) == values for other in rivals):
                chosen.hidden[name] = values
    return chosen
