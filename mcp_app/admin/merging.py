"""Saving a form without undoing what someone changed while it was open."""

from datetime import datetime
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from mcp_app.inputs import codec

SEEN = "seen-"


def fingerprint(value: Any) -> str:
    """The same for a stored value as for what a form sends back of it."""
    if isinstance(value, list):
        value = sorted(map(str, value))
    elif isinstance(value, datetime):
        value = int(value.timestamp())
    elif isinstance(value, str):
        value = value.replace("\r\n", "\n").strip()
    return codec.digest(value or None)


class MergingForm(forms.BaseForm):
    """Its ``edits`` are only what this person changed in the page that they were shown."""

    def __init__(self, *args: Any, **kwargs: Any):
        super().__init__(*args, **kwargs)
        self.edits: dict[str, Any] = {}
        self.stored = {name: self.initial[name] for name in self.fields if name in self.initial}
        for name, value in self.stored.items():
            self.fields[SEEN + name] = forms.CharField(
                initial=fingerprint(value), required=False, widget=forms.HiddenInput
            )

    @property
    def changed_data(self) -> list[str]:
        return list(self.edits)

    def clean(self) -> dict[str, Any] | None:
        for name in [name for name in self.stored if name in self.cleaned_data]:
            now, sent = fingerprint(self.stored[name]), fingerprint(self.cleaned_data[name])
            seen = self.cleaned_data.get(SEEN + name) or now
            if sent in (seen, now):
                continue
            if seen == now:
                self.edits[name] = self.cleaned_data[name]
                continue
            message = _(
                "Someone changed this after you opened the page, so nothing was saved. "
                "Open the page anew to see their value, or save again to replace it."
            )
            self.add_error(name, message)
            self.data = self.data.copy()  # type: ignore[attr-defined]
            self.data[SEEN + name] = now
        return super().clean()
