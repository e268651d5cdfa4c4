"""The forms that a view validates during a call: what they are told, and what they found wrong."""

import datetime
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS
from django.http import HttpRequest, QueryDict
from django.utils.datastructures import MultiValueDict

from mcp_app.exceptions import ToolError
from mcp_app.inputs.form_schemas import choices_of, choices_schema
from mcp_app.views.arguments import FieldArgument, Submission
from mcp_app.views.html.forms import PageForm


class FormWatcher:
    request: HttpRequest

    def __init__(self, form_class: type[forms.BaseForm] | None, submission: Submission):
        self.form_class, self.submission = form_class, submission
        # From the name of an input to the name of the argument that fills it.
        self.given = {
            argument.html_name: name
            for name, argument in submission.given.items()
            if argument.place in ("query", "body")
        } | {name: name for name in submission.inputs}
        self.fields = {a.html_name for a in submission.given.values() if type(a) is FieldArgument}
        self.page = PageForm()  # What was left out has been filled in from it.
        self.submitted: list[forms.BaseForm] = []
        self.formsets: list[Any] = []
        self.has_completed = False  # Whether a form is valid only with our help.
        self.refusal: ToolError | None = None

    def before_clean(self, form: Any) -> None:
        if isinstance(form, forms.BaseFormSet):
            if self.request.method != "GET" and isinstance(form.data, QueryDict):
                self.formsets.append(form)
                for row in form:
                    if row.prefix in self.page.unseen_rows:
                        self.complete_row(row)
        elif self.is_submitted(form):
            if self.is_declared(form):
                own = self.fields & set(map(form.add_prefix, [*form.base_fields, *form.fields]))
                open_fields = {each.html_name for each in form if self.can_take(each)}
                if form not in self.submitted:
                    self.refuse_ignored(own - open_fields, "It was stopped")
            # A filter that is left out must not filter.
            if self.request.method != "GET" or self.is_declared(form):
                for field in form:
                    self.keep(field)
            self.submitted.append(form)

    def can_take(self, field: forms.BoundField) -> bool:
        is_cleared = f"{field.html_name}-clear" in self.submission.body and field.initial
        is_json = "json" in str(self.request.content_type)  # The view may read it as a query.
        is_lost = is_json and self.submission.body.get(field.html_name) and not has_input(field)
        is_lost = is_lost and isinstance(field.form.data, QueryDict)
        return not (field.field.disabled or is_lost or (is_cleared and field.data is not False))

    def complete_row(self, row: forms.BaseForm) -> None:
        names = {
            field.html_name + suffix
            for field in row.visible_fields()
            for suffix in getattr(field.field.widget, "widgets_names", [""])
            if not field.field.disabled
        }
        given = {name for name in self.given if name.startswith(f"{row.prefix}-")}
        self.refuse_ignored(given - names, f"It was stopped. It takes {', '.join(sorted(names))}")
        for field in row.visible_fields():
            self.keep(field)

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

    def keep(self, field: forms.BoundField) -> None:
        """Where no input carries a field's present value, have Django take it as initial."""
        form = field.form
        if field.html_name in self.given or isinstance(field.field, forms.FileField):
            return  # Django keeps a file by itself.
        initial = form.initial.get(field.name, field.field.initial)
        if not getattr(field.field.widget, "render_value", True):
            if not field.data:  # A view would hash a password's stored hash again.
                self.submission.unsure.add(field.name)
            return
        if field.html_name in self.submission.body or has_input(field):
            if not is_blurred(field, initial):
                return
        else:
            # The page has no input for it. That loses nothing, unless the form is a saved row's.
            if self.page.visible and not (is_saved(form) or form.prefix in self.page.unseen_rows):
                return
            if field.name not in form.initial and form.prefix not in self.page.unseen_rows:
                self.submission.unsure.add(field.name)
            if initial is None:
                return
            self.has_completed |= field.field.required
        field.initial = as_cleanable(field.field, field.initial if callable(initial) else initial)
        field.field.disabled = True
        if isinstance(field.field, forms.CharField):
            field.field.strip = False

    @property
    def seen(self) -> set[str]:
        return {field.html_name for form in self.submitted for field in form}

    @property
    def lone_forms(self) -> list[forms.BaseForm]:
        """The submitted forms outside formsets, which judge their rows for themselves."""
        rows = {form for each in self.formsets for form in [*each, each.management_form]}
        return [form for form in self.submitted if form not in rows]

    @property
    def accepted(self) -> bool:
        return any(each.is_valid() for each in [*self.lone_forms, *self.formsets])

    def check(self, *, redirected: bool) -> None:
        """Raise unless the view took all that was submitted."""
        invalid = [form for form in self.lone_forms if form.errors]
        formsets = [formset for formset in self.formsets if not formset.is_valid()]
        if (invalid or formsets) and redirected and self.accepted:
            # A page with several forms tries them in turn.
            taken = {field.html_name for f in self.submitted if not f.errors for field in f}
            left = self.given.keys() - taken
            invalid = [f for f in invalid if self.is_declared(f) or left & {x.html_name for x in f}]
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
        # Another form may have been taken for the one submitted: with our help, or for this user.
        is_replaced = self.seen & getattr(self.form_class, "base_fields", {}).keys()
        if self.has_completed or is_replaced or any(map(self.is_declared, self.submitted)):
            taken = {f.html_name for form in self.submitted for f in form if not f.field.disabled}
            self.refuse_ignored(self.fields - taken, "It ran without them")

    def refuse_ignored(self, names: set[str], outcome: str) -> None:
        if names:
            errors = {self.given[name]: ["This cannot be set here."] for name in sorted(names)}
            message = f"The view's form does not take all of these fields. {outcome}."
            self.refusal = ToolError(message, fields=errors)
            raise self.refusal


def is_saved(form: forms.BaseForm) -> bool:
    return isinstance(form, forms.BaseModelForm) and not form.instance._state.adding


def has_input(field: forms.BoundField) -> bool:
    """Whether the form's data has the field, under whichever names its widget reads."""
    widget, name = field.field.widget, field.html_name
    return any(
        read(field.form.data, field.form.files, name) != read(QueryDict(), MultiValueDict(), name)
        for read in (widget.value_omitted_from_data, widget.value_from_datadict)
    )


def is_blurred(field: forms.BoundField, initial: Any) -> bool:
    """Whether an untouched input would cost its value the microseconds, or the outer spaces."""
    if isinstance(initial, datetime.datetime | datetime.time) and initial.microsecond:
        return not field.field.has_changed(field.initial, field.data)
    return type(initial) is str and initial == field.data != initial.strip()


def as_cleanable(field: forms.Field, initial: Any) -> Any:
    """A project's own text field, such as one for tags, may not take back its Python value."""
    stock = next(base for base in type(field).__mro__ if base.__module__.startswith("django."))
    is_text = isinstance(field.widget, forms.TextInput | forms.Textarea)
    if is_text and stock is not type(field) and stock in (forms.CharField, forms.Field):
        return field.widget.format_value(field.prepare_value(initial))
    return initial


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
