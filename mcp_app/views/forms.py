"""Watching the forms that a view makes while it serves a tool call.

A response does not say whether a form was invalid, and only the view knows a form's initial
values. Django has no hook for either, so three methods of ``BaseForm`` are wrapped on first use.
Outside a tool call the wrappers do nothing.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import HttpRequest, QueryDict

from mcp_app.exceptions import ToolError
from mcp_app.form_schemas import choices_of, choices_schema
from mcp_app.views.arguments import FieldArgument, Submission

current: ContextVar["FormWatcher | None"] = ContextVar("form_watcher", default=None)


@cache
def install() -> None:
    original_init, original_clean = forms.BaseForm.__init__, forms.BaseForm.full_clean
    original_has_changed = forms.BaseForm.has_changed

    @wraps(original_init)
    def __init__(self: forms.BaseForm, *args: Any, **kwargs: Any) -> None:
        original_init(self, *args, **kwargs)
        if (watcher := current.get()) and not isinstance(self.data, QueryDict):
            watcher.filled.append(self)

    @wraps(original_clean)
    def full_clean(self: forms.BaseForm) -> None:
        if (watcher := current.get()) and watcher.is_submitted(self):
            watcher.keep_omitted(self)
            watcher.submitted.append(self)
        original_clean(self)

    @wraps(original_has_changed)
    def has_changed(self: forms.BaseForm) -> bool:
        # A formset asks this first, and would take a blank row with a default for a filled one.
        if (watcher := current.get()) and watcher.is_submitted(self):
            watcher.keep_omitted(self)
        return original_has_changed(self)

    forms.BaseForm.has_changed = has_changed  # type: ignore[method-assign]
    forms.BaseForm.__init__ = __init__  # type: ignore[method-assign]
    forms.BaseForm.full_clean = full_clean  # type: ignore[method-assign]


class FormWatcher:
    """The forms of one call: those that the view showed, and those that it validated."""

    def __init__(self, form_class: type[forms.BaseForm] | None, submission: Submission):
        self.form_class = form_class
        # From the name of an input to the name of the argument that fills it.
        self.given = {
            argument.html_name if isinstance(argument, FieldArgument) else argument.name: name
            for name, argument in submission.given.items()
            if argument.place in ("query", "body")
        } | {name: name for name in submission.inputs}
        self.fields = {n for n, each in submission.given.items() if isinstance(each, FieldArgument)}
        self.filled: list[forms.BaseForm] = []
        self.submitted: list[forms.BaseForm] = []
        self.shown: dict[str, Any] = {}
        self.echoed: dict[str, list[str]] = {}  # For a view that reads these inputs by hand.
        self.has_completed = False  # Whether a form is valid only with our help.

    @contextmanager
    def watching(self, request: HttpRequest) -> Iterator[None]:
        install()
        self.request = request
        self.filled, self.submitted = [], []
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    def remember_page(self, inputs: dict[str, list[str]]) -> dict[str, Any]:
        """Note the values that the page's forms were filled in with, and return what to send.

        Where a template wrote another value into an input than its field has, the page is right.
        """
        hidden = {}
        for field in (field for form in self.filled for field in form):
            name = field.html_name
            if name in inputs and not shows(field, inputs[name]):
                self.shown.setdefault(name, None)
                continue
            self.shown[name] = field.data if field.form.is_bound else initial_of(field)
            if not field.is_hidden:
                parts = input_names(name, field.field.widget)
                self.echoed |= {part: inputs[part] for part in parts if part in inputs}
            elif field.value() is not None:
                hidden[name] = field.value()
        return {name: value for name, value in (inputs | hidden).items() if name not in self.given}

    def is_supplied(self, form: forms.BaseForm, html_name: str, widget: forms.Widget) -> bool:
        """Whether the page or the view itself gave a value, other than the field's own as text."""
        data: Any = form.data
        read = getattr(data, "getlist", data.get)
        return any(
            name in form.files or (name in data and read(name) != self.echoed.get(name, ()))
            for name in input_names(html_name, widget)
        )

    def is_submitted(self, form: forms.BaseForm) -> bool:
        """Tell a form that takes the call's values from one that the view uses for other ends."""
        if not form.is_bound:
            return False
        from_request = isinstance(form.data, QueryDict)
        if self.request.method == "GET":
            is_asked = any(form.add_prefix(name) in self.given for name in form.fields)
            return self.is_declared(form) or (from_request and is_asked)
        return (from_request or self.is_declared(form)) and form.data is not self.request.GET

    def is_declared(self, form: forms.BaseForm) -> bool:
        return self.form_class is not None and isinstance(form, self.form_class)

    def keep_omitted(self, form: forms.BaseForm) -> None:
        """Disable the fields that were left out, so that Django takes their initial values."""
        for name, field in form.fields.items():
            html_name = form.add_prefix(name)
            if html_name in self.given or self.is_supplied(form, html_name, field.widget):
                continue
            # Django keeps a file by itself. A view would hash a password's stored hash again.
            is_password = not getattr(field.widget, "render_value", True)
            if is_password or isinstance(field, forms.FileField):
                continue
            initial = self.shown.get(html_name, initial_of(form[name]))
            if initial is not None:
                self.has_completed |= field.required
                field.disabled = True
                form[name].initial = initial
                if isinstance(field, forms.CharField):
                    field.strip = False

    @property
    def accepted(self) -> bool:
        return any(not form.errors for form in self.submitted)

    def check(self, *, redirected: bool) -> None:
        """Raise unless the view took all that was submitted."""
        invalid = [form for form in self.submitted if form.errors]
        if redirected and self.accepted:
            # A page with several forms tries them in turn.
            invalid = [form for form in invalid if self.is_declared(form)]
        errors: dict[str, list[str]] = {}
        for form in invalid:
            for name in form.errors:
                key = "form" if name == NON_FIELD_ERRORS else form.add_prefix(name)
                errors.setdefault(self.given.get(key, key), []).extend(messages_for(form, name))
        if errors:
            raise ToolError("The form is not valid.", fields=errors)
        # With our help another of the view's forms may have been taken for the one submitted.
        if self.has_completed or any(map(self.is_declared, self.submitted)):
            self.check_nothing_ignored()

    def check_nothing_ignored(self) -> None:
        taken = {f.html_name for form in self.submitted for f in form if not f.field.disabled}
        errors = {
            name: ["This cannot be set here. Leave it out."]
            for html_name, name in self.given.items()
            if name in self.fields and html_name not in taken
        }
        if errors:
            raise ToolError("The view's form does not take all of these fields.", fields=errors)


def initial_of(field: forms.BoundField) -> Any:
    """Return ``field.initial``, but with the microseconds that it drops for display."""
    initial = field.form.initial.get(field.name, field.field.initial)
    initial = field.initial if callable(initial) else initial
    if initial is None or not reads_only_text(field.field):
        return initial
    return field.field.widget.format_value(field.field.prepare_value(initial))


def reads_only_text(field: forms.Field) -> bool:
    """A project's own text field, such as one for tags, may not take back its Python value."""
    stock = next(base for base in type(field).__mro__ if base.__module__.startswith("django."))
    is_text = isinstance(field.widget, forms.TextInput | forms.Textarea)
    return is_text and stock is not type(field) and stock in (forms.CharField, forms.Field)


def shows(field: forms.BoundField, values: list[str]) -> bool:
    """Whether an input holds the field's value, which is then the more exact of the two."""
    widget = field.field.widget
    if isinstance(widget, forms.CheckboxInput):
        return bool(values) == bool(widget.check_test(field.value()))
    own: Any = widget.format_value(field.value())
    texts = own if isinstance(own, list) else [own]
    return {str(text) for text in texts if text not in (None, "")} == set(values) - {""}


def input_names(html_name: str, widget: forms.Widget) -> list[str]:
    return [html_name + suffix for suffix in getattr(widget, "widgets_names", [""])]


def messages_for(form: forms.BaseForm, name: str) -> list[str]:
    """Return a field's errors, with its choices, which a view may have set for this user."""
    messages = [str(message) for message in form.errors[name]]
    field = form.fields.get(name)
    if isinstance(field, forms.ChoiceField) and not isinstance(field, forms.ModelChoiceField):
        schema = choices_schema(choices_of(field))
        if "enum" in schema:
            choices = schema.get("description") or ", ".join(map(str, schema["enum"]))
            messages.append(f"Choices: {choices}.")
    return messages
