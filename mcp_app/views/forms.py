"""Watching the forms that a view makes while it serves a tool call.

A response does not say whether a form was invalid, and only the view knows a form's initial
values. Django has no signal or hook for either, and a view may make its forms anywhere. So
importing this module, as the first call of a view does, wraps four methods of Django's forms.
Outside a call the wrappers do nothing.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import HttpRequest, QueryDict

from mcp_app.exceptions import ToolError
from mcp_app.inputs.form_schemas import choices_of, choices_schema
from mcp_app.views.arguments import FieldArgument, Submission

current: ContextVar["FormWatcher | None"] = ContextVar("form_watcher", default=None)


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
        self.made: list[forms.BaseForm] = []
        self.submitted: list[forms.BaseForm] = []
        self.formsets: list[Any] = []
        self.shown: dict[str, Any] = {}
        self.echoed: dict[str, list[str]] = {}  # For a view that reads these inputs by hand.
        self.seen: set[str] = set()  # The inputs of the submitted forms.
        self.unfilled: set[str] = set()  # Fields left out, whose present value no form knows.
        self.has_completed = False  # Whether a form is valid only with our help.

    @contextmanager
    def watching(self, request: HttpRequest) -> Iterator[None]:
        self.request = request
        self.made, self.submitted, self.formsets = [], [], []
        token = current.set(self)
        try:
            yield
        finally:
            current.reset(token)

    def before_init(self, form: forms.BaseForm) -> None:
        if self.request.method == "GET":
            self.made.append(form)

    def before_clean(self, form: forms.BaseForm) -> None:
        if self.is_submitted(form):
            self.keep_omitted(form)
            self.submitted.append(form)

    def before_has_changed(self, form: forms.BaseForm) -> None:
        """A formset asks this first, and would take a blank row with a default for a filled one."""
        if self.is_submitted(form):
            self.keep_omitted(form)

    def before_formset_clean(self, formset: Any) -> None:
        if self.request.method != "GET" and isinstance(formset.data, QueryDict):
            self.formsets.append(formset)

    def remember_page(self, inputs: dict[str, list[str]]) -> dict[str, Any]:
        """Note the values that the page's forms were filled in with, and return what to send.

        Where a template wrote another value into an input than its field has, the page is right.
        """
        hidden = {}
        # A form whose __init__ raised has no fields.
        filled = [
            f for f in self.made if hasattr(f, "fields") and not isinstance(f.data, QueryDict)
        ]
        for field in (field for form in filled for field in form):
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
        # We never send an empty body, but a filter set binds its form to an empty query.
        from_request = from_request and bool(form.data or form.files)
        return (from_request or self.is_declared(form)) and form.data is not self.request.GET

    def is_declared(self, form: forms.BaseForm) -> bool:
        return self.form_class is not None and isinstance(form, self.form_class)

    def keep_omitted(self, form: forms.BaseForm) -> None:
        """Disable the fields that were left out, so that Django takes their initial values."""
        if self.request.method == "GET" and not self.is_declared(form):
            return  # A filter that is left out must not filter.
        for name, field in form.fields.items():
            html_name = form.add_prefix(name)
            self.seen.add(html_name)
            if html_name in self.given or self.is_supplied(form, html_name, field.widget):
                continue
            if isinstance(field, forms.FileField):  # Django keeps a file by itself.
                continue
            # A view would hash a password's stored hash again.
            is_password = not getattr(field.widget, "render_value", True)
            if is_password or not (name in form.initial or html_name in self.shown):
                self.unfilled.add(name)
            initial = self.shown.get(html_name, initial_of(form[name]))
            if initial is not None and not is_password:
                self.has_completed |= field.required
                field.disabled = True
                form[name].initial = initial
                if isinstance(field, forms.CharField):
                    field.strip = False

    @property
    def lone_forms(self) -> list[forms.BaseForm]:
        """The submitted forms outside formsets, which judge their rows for themselves."""
        rows = {id(form) for each in self.formsets for form in [*each, each.management_form]}
        return [form for form in self.submitted if id(form) not in rows]

    @property
    def accepted(self) -> bool:
        return any(not form.errors for form in self.lone_forms) or any(
            formset.is_valid() for formset in self.formsets
        )

    def check(self, *, redirected: bool) -> None:
        """Raise unless the view took all that was submitted."""
        invalid = [form for form in self.lone_forms if form.errors]
        formsets = [formset for formset in self.formsets if not formset.is_valid()]
        if (invalid or formsets) and redirected and self.accepted:
            # A page with several forms tries them in turn.
            invalid = [form for form in invalid if self.was_meant(form)]
            formsets = [formset for formset in formsets if not formset.management_form.errors]
        errors: dict[str, list[str]] = {}
        for formset in formsets:
            invalid += formset.forms
            for message in formset.non_form_errors():
                errors.setdefault("form", []).append(message)
        for form in invalid:
            for name in form.errors:
                key = "form" if name == NON_FIELD_ERRORS else form.add_prefix(name)
                errors.setdefault(self.given.get(key, key), []).extend(messages_for(form, name))
        if errors:
            raise ToolError("The form is not valid.", fields=errors)
        # With our help another of the view's forms may have been taken for the one submitted.
        if self.has_completed or any(map(self.is_declared, self.submitted)):
            self.check_nothing_ignored()

    def was_meant(self, form: forms.BaseForm) -> bool:
        """Whether this is the tool's form, or has a given value that no valid form took."""
        taken = {field.html_name for each in self.submitted if not each.errors for field in each}
        left = self.given.keys() - taken
        return self.is_declared(form) or any(field.html_name in left for field in form)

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


def wrap(cls: type, name: str, before: Callable[[FormWatcher, Any], None]) -> None:
    method = getattr(cls, name)

    @wraps(method)
    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if watcher := current.get():
            before(watcher, self)
        return method(self, *args, **kwargs)

    setattr(cls, name, wrapper)


wrap(forms.BaseForm, "__init__", FormWatcher.before_init)
wrap(forms.BaseForm, "full_clean", FormWatcher.before_clean)
wrap(forms.BaseForm, "has_changed", FormWatcher.before_has_changed)
wrap(forms.BaseFormSet, "full_clean", FormWatcher.before_formset_clean)
