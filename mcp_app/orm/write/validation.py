"""Putting values on an instance: through a ``ModelForm``, or by the model's own rules."""

from collections.abc import Callable, Collection, Mapping
from copy import copy
from typing import Any

from django import forms
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Expression, Model
from django.utils import timezone

from mcp_app.exceptions import quote
from mcp_app.orm.fields.kinds import has_descriptor

CANNOT_BE_GIVEN = (
    "The form requires a value that cannot be written here. "
    "The project must offer the form's page with mcp.view()."
)
PROTECTED = (
    "The model lets only its own methods set this. The project must offer those as tools, "
    "and take the field out of writable_fields."
)
NOT_VALID = "A stored value that was not sent is not valid, so the project's form refuses the row."


def apply_to_model(instance: Model, values: Mapping[Any, Any], writable: Mapping[str, Any]) -> None:
    """Set and validate. Fields that the caller has no say in are not held against them."""
    for field, value in values.items():
        if not field.many_to_many:
            setattr(instance, field.name, value)
    checked = writable.values() if instance._state.adding else values
    others = {field.name for field in instance._meta.fields} - {field.name for field in checked}
    errors: dict[str, Any] = {}
    for field in checked:
        if field.many_to_many and not field.blank and not values.get(field):
            errors[field.name] = [field.error_messages["blank"]]
    unset = unset_names(instance) & others
    steps: list[Callable[[], None]] = [
        lambda: instance.clean_fields(others),
        instance.clean,
        lambda: check_against_others(instance, unset),
    ]
    for step in steps:
        try:
            step()
        except ValidationError as error:
            errors = error.update_error_dict(errors)
        if errors:  # The next steps rely on values of the right types.
            raise ValidationError(errors)


def check_settable(instance: Model, values: Mapping[Any, Any], writable: Mapping[str, Any]) -> None:
    """A descriptor can make a field read-only, as that of a state machine does."""
    for field in writable.values() if instance._state.adding else values:
        if field.concrete and not field.is_relation and has_descriptor(field):
            value = values[field] if field in values else getattr(instance, field.name)
            try:
                as_held(instance, field.name, value)
            except AttributeError:
                raise ValidationError({field.name: PROTECTED}) from None


def unset_names(instance: Model) -> set[str]:
    """Return the fields whose values are yet to come, from ``save()`` or from the database."""
    required = [f for f in instance._meta.concrete_fields if not f.null and not f.generated]
    return {field.name for field in required if getattr(instance, field.attname) is None}


def as_stored(instance: Model) -> Model:
    """Return a copy with null where a field stores "" as null, which clashes with no other row."""
    nulls = {
        field.attname: None
        for field in instance._meta.concrete_fields
        if field.null
        and instance.__dict__.get(field.attname) == ""
        and field.get_prep_value("") is None
    }
    stored = copy(instance) if nulls else instance
    stored.__dict__.update(nulls)
    return stored


def check_against_others(instance: Model, unset: set[str]) -> None:
    stored = as_stored(instance)
    stored.validate_unique(unset | {f.name for f in stored._meta.concrete_fields if f.generated})
    stored.validate_constraints(unset)


def as_held(instance: Model, name: str, value: Any) -> Any:
    """A descriptor may wrap what it is given, as an amount of money is."""
    probe = copy(instance)
    setattr(probe, name, value)
    return getattr(probe, name)


def explain_refusal(instance: Model, known: Collection[str]) -> None:
    """Raise what the database may have refused in a row, as ``save()`` had left it."""
    unset = unset_names(instance)
    check_against_others(instance, unset)
    fields = [instance._meta.get_field(name) for name in sorted(unset)]
    if missing := [field.name for field in fields if not getattr(field, "primary_key", False)]:
        names = ", ".join(name for name in missing if name in known) or "a field"
        raise ValidationError(
            f"The database refused it, and it has no value for {names}. If that is not writable, "
            "the project must set it in get_initial() or save_model()."
        )


def check_limit(field: Any, keys: Collection[Any], using: str) -> None:
    if limit := field.get_limit_choices_to():
        rows = field.related_model._base_manager.using(using).complex_filter(limit)
        if refused := set(keys).difference(rows.filter(pk__in=keys).values_list("pk", flat=True)):
            raise ValueError(f"{quote(min(refused))} is not one of the choices.")


class Given(forms.Widget):
    """Hands a field its value as it is, where a browser's widget would expect text."""

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return name not in data

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return data.get(name)


def open_form(form_class: Any, instance: Model, is_empty: bool) -> Any:
    """A form may take any instance for a saved row, so one with nothing to keep is withheld."""
    if not is_empty:
        return form_class(data={}, instance=instance)
    form = form_class(data={})
    form.instance._state.db = instance._state.db
    form.initial = forms.model_to_dict(form.instance, form.fields) | form.initial
    return form


def apply_to_form(form: Any, values: Mapping[Any, Any], writable: Collection[str]) -> None:
    """Fill and validate. A field that is left out keeps its value."""
    data: dict[str, Any] = {}
    opts = form.instance._meta
    given = {field.name: value for field, value in values.items()}
    stored = [*opts.fields, *opts.many_to_many]
    if form.instance._state.adding:  # A default that is the database's is no input for a form.
        stored = [f for f in opts.fields if isinstance(form.initial.get(f.name), Expression)]
    kept = [field for field in stored if field.name in form.fields and field.name not in given]
    for name, field in form.fields.items():
        if isinstance(field, forms.MultiValueField):
            initial = form.initial.get(name, field.initial)
            form.initial[name] = form_value(field, initial() if callable(initial) else initial)
            if name in given:
                given[name] = as_held(form.instance, name, given[name])
        if name in given:
            data[name] = form_value(field, given[name])
        else:
            field.disabled, field.strip = True, False
        if name not in writable:
            field.error_messages = {**field.error_messages, "required": CANNOT_BE_GIVEN}
        field.widget = Given()
    for field in kept:
        keep(form, field)
    if ignored := [name for name in given if name not in form.fields or form.fields[name].disabled]:
        raise ValidationError(dict.fromkeys(ignored, "This field cannot be changed here."))
    form.data = data
    if not form.is_valid():
        errors = form.errors.as_data()
        for name in errors.keys() & {field.name for field in kept}:  # It may be hidden or masked.
            errors[name] = [NOT_VALID if "value" in (e.params or ()) else e for e in errors[name]]
        raise ValidationError(errors)
    form.cleaned_data = CleanedData(form.cleaned_data, [f.name for f in kept if f.many_to_many])


class CleanedData(dict[str, Any]):
    """Code that asks for links that were not sent gets them, but ``save_m2m()`` passes them by."""

    def __init__(self, data: Mapping[str, Any], kept: Collection[str]):
        super().__init__(data)
        self.kept = kept

    def __contains__(self, name: object) -> bool:
        return name not in self.kept and super().__contains__(name)


def keep(form: Any, field: Any) -> None:
    """Give the form a stored value as it is. The trip to a page and back can change one."""
    value = getattr(form.instance, field.name)
    value = value.all() if field.many_to_many else value
    form.fields[field.name].clean = lambda *args: value
    if hook := getattr(form, f"clean_{field.name}", None):

        def check_only() -> Any:
            hook()
            return value

        setattr(form, f"clean_{field.name}", check_only)


def is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value)


def form_value(field: forms.Field, value: Any) -> Any:
    if isinstance(field, forms.JSONField | forms.ModelChoiceField):
        return field.prepare_value(value)
    if isinstance(field, forms.FileField):
        return value or False  # As when the box that clears it is ticked.
    if isinstance(field, forms.SplitDateTimeField) and value is not None:
        local = timezone.localtime(value) if timezone.is_aware(value) else value
        return [local.date(), local.time()]
    if isinstance(field, forms.MultiValueField) and not isinstance(value, list):
        return [] if value is None else field.widget.decompress(value)
    return value


def by_field(error: ValidationError, known: Collection[str]) -> dict[str, list[str]]:
    """Sort messages by field. Those about a field that the caller does not know name none."""
    found = error.message_dict if hasattr(error, "error_dict") else {"": error.messages}
    messages: dict[str, list[str]] = {}
    for name, texts in found.items():
        messages.setdefault(name if name in known else NON_FIELD_ERRORS, []).extend(texts)
    return messages
