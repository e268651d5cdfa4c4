"""A browser's forms, read with another parser than the package's, and a user who fills them in."""

import base64
import io
from dataclasses import dataclass, field
from html.parser import HTMLParser

from django.core.files.uploadedfile import SimpleUploadedFile
from PIL import Image

Image.new("RGB", (2, 2)).save(PICTURE := io.BytesIO(), "PNG")
FILE = {"filename": "dot.png", "content": base64.b64encode(PICTURE.getvalue()).decode()}
CONTROLS = ("input", "select", "textarea", "button")
# By a word in an input's name, type or class. The first that fits is used.
SAMPLES = {
    "old_password": "root",
    "password": "k3ep-it-safe-9",
    "email": "ada@example.com",
    "vtimefield": "09:30",
    "datetime": "2031-03-04 09:30",
    "date": "2031-03-04",
    "postcode": "N1 9GU",
    "phone": "+442071838750",
    "slug": "fresh",
    "url": "https://example.com/",
    "rawid": "2",
    "number": "2",
    "time": "01:30:00",
    "length": "01:30:00",
    "extra": '{"a": [1, "é"]}',
    "": "Fresh é & <b>",
}


@dataclass
class Input:
    kind: str
    hint: str
    values: list = field(default_factory=list)
    options: list = field(default_factory=list)

    def sample(self):
        """Return a plausible value other than the present one."""
        if self.kind == "file":
            return FILE
        if self.kind in ("checkbox", "many"):
            return [each for each in self.options if each not in self.values][:2]
        if self.kind in ("select", "radio"):
            others = [each for each in self.options if each and each not in self.values]
            return others[:1] or self.values
        return [next(text for word, text in SAMPLES.items() if word in self.hint)]


@dataclass
class Form:
    action: str
    inputs: dict = field(default_factory=dict)
    hidden: dict = field(default_factory=dict)
    buttons: list = field(default_factory=list)

    def data(self, changes):
        """Return what is posted, after pressing "Add another" for the new rows in ``changes``."""
        data = self.hidden | {n: self.hidden.get(n, []) + i.values for n, i in self.inputs.items()}
        for name in [name for name in data if "__prefix__" in name]:
            values, prefix = data.pop(name), name.partition("-__prefix__")[0]
            index = self.hidden[f"{prefix}-TOTAL_FORMS"][0]
            if any(each.startswith(f"{prefix}-{index}-") for each in changes):
                data[name.replace("__prefix__", index)] = values
                data[f"{prefix}-TOTAL_FORMS"] = [int(index) + 1]
        return data | {name: uploaded(value) for name, value in changes.items()}

    def fillable(self):
        """Return the inputs, with each formset's blank row as its next one."""
        return {self.numbered(n): each for n, each in self.inputs.items() if self.has_room(n)}

    def has_room(self, name):
        prefix, is_blank, _ = name.partition("-__prefix__")
        total, most = (self.hidden.get(f"{prefix}-{key}_FORMS") for key in ("TOTAL", "MAX_NUM"))
        return not is_blank or int(total[0]) < int(most[0] or 1000)

    def numbered(self, name):
        total = self.hidden.get(f"{name.partition('-__prefix__')[0]}-TOTAL_FORMS", ["0"])
        return name.replace("__prefix__", total[0])


def uploaded(value):
    is_file = value == FILE
    return SimpleUploadedFile("dot.png", PICTURE.getvalue(), "image/png") if is_file else value


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.forms, self.form, self.open = [], None, None
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        attrs = {name: value or "" for name, value in attrs}
        if tag == "form" and attrs.get("method", "").lower() == "post":
            self.forms.append(form := Form(attrs.get("action", "")))
            self.form = form
        elif tag == "option" and self.open:
            self.open.options.append(attrs.get("value", ""))
            self.open.values += [attrs.get("value", "")] * ("selected" in attrs)
        elif self.form and tag in CONTROLS and "disabled" not in attrs:
            self.add(tag, attrs)

    def add(self, tag, attrs):
        name, value = attrs.get("name"), attrs.get("value", "")
        kind = attrs.get("type", {"button": "submit", "input": "text"}.get(tag, tag))
        kind = "many" if tag == "select" and "multiple" in attrs else kind
        if kind == "submit":
            self.form.buttons.append({name: value} if name else {})
        elif name and kind == "hidden":
            self.form.hidden.setdefault(name, []).append(value)
        elif name and kind not in ("button", "reset"):
            hint = f"{name} {kind} {attrs.get('class', '')}".lower()
            each = self.form.inputs.setdefault(name, Input(kind, hint))
            if kind in ("checkbox", "radio"):
                each.options.append(attrs.get("value", "on"))
                each.values += each.options[-1:] * ("checked" in attrs)
            elif tag != "input":
                self.open = each
                each.values += [""] * (tag == "textarea")
            elif kind != "file":
                each.values.append(value)

    def handle_data(self, data):
        if self.open and self.open.kind == "textarea":
            self.open.values[-1] += data if self.open.values[-1] else data.removeprefix("\n")

    def handle_endtag(self, tag):
        if tag == "select" and self.open and self.open.kind == "select":
            self.open.values = self.open.values or self.open.options[:1]
        if tag in ("select", "textarea"):
            self.open = None
        elif tag == "form":
            self.form = None
