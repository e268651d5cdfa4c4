from datetime import UTC, date, datetime
from decimal import Decimal

import jsonschema
import pytest
from django import forms
from django.utils import translation
from hypothesis import given
from hypothesis import strategies as st

from mcp_app import ToolError
from mcp_app.inputs.form_data import form_data
from mcp_app.inputs.form_schemas import form_schema
from tests.views.depot.models import Carrier


class Booking(forms.Form):
    prefix = "b"

    name = forms.CharField(label="Your name", strip=False, required=False)
    seats = forms.TypedChoiceField(choices=[(1, "One"), (2, "Two")], coerce=int, initial="2")
    meals = forms.MultipleChoiceField(choices=[("Hot", [("soup", "Soup")])], required=False)
    price = forms.DecimalField(localize=True, required=False)
    day = forms.DateField(input_formats=["%d.%m.%Y"], required=False)
    at = forms.SplitDateTimeField(required=False)
    window = forms.NullBooleanField()
    agree = forms.BooleanField(required=False)
    fixed = forms.CharField(disabled=True, required=False)


def cleaned(**values):
    form = Booking(*form_data(Booking, {"seats": 1} | values))
    assert form.is_valid(), form.errors
    return form.cleaned_data


def test_schema_is_flat_and_valid():
    schema = form_schema(Booking(initial={"name": "Sales"}))
    jsonschema.Draft202012Validator.check_schema(schema)
    properties = schema["properties"]
    assert properties["name"] == {"type": "string", "default": "Sales", "description": "Your name."}
    assert properties["seats"]["default"] == 2
    assert properties["meals"] == {"type": "array", "items": {"type": "string", "enum": ["soup"]}}
    assert "fixed" not in properties


def test_choices_that_are_rows_are_not_listed(parcel):
    class Pick(forms.Form):
        model = forms.ModelChoiceField(Carrier.objects, to_field_name="name")
        lazy = forms.ChoiceField(choices=lambda: Carrier.objects.values_list("pk", "name"))

    assert form_schema(Pick)["properties"] == {
        "model": {"type": "string", "description": "The name of one carrier."},
        "lazy": {"type": "string"},
    }


def test_values_mean_the_same_whatever_the_widget_and_language(settings):
    settings.USE_THOUSAND_SEPARATOR = True
    with translation.override("de"):
        values = cleaned(price=1.234, day="2026-03-04", at="2026-03-04T10:00+02:00", window=False)
    assert (values["price"], values["day"]) == (Decimal("1.234"), date(2026, 3, 4))
    assert (values["at"], values["window"]) == (datetime(2026, 3, 4, 8, tzinfo=UTC), False)


@given(
    st.text(st.characters(codec="utf-8", exclude_characters="\0")),
    st.booleans(),
    st.dates(date(1000, 1, 1)),
)
def test_values_come_through_unchanged(name, agree, day):
    values = cleaned(name=name, agree=agree, day=day.isoformat())
    assert (values["name"], values["agree"], values["day"]) == (name, agree, day)


def test_unreadable_values_name_their_fields():
    with pytest.raises(ToolError) as caught:
        form_data(Booking, {"day": "soon", "name": {"a": 1}})
    assert set(caught.value.fields) == {"day", "name"}
