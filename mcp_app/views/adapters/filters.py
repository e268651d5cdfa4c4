"""The query parameters of a django-filter ``FilterSet``."""

import copy
from collections.abc import Iterator
from typing import Any

from django import forms

from mcp_app.inputs.form_schemas import choices_of, no_queries
from mcp_app.views.arguments import Argument, field_arguments


def filter_arguments(view: Any, model: Any) -> Iterator[Argument]:
    """Describe a view's ``filterset_class`` or ``filterset_fields``."""
    filterset, names = (getattr(view, f"filterset_{name}", None) for name in ("class", "fields"))
    if not (filterset or (names and model)):
        return
    # Optional, and already loaded by a project whose views have these attributes.
    from django_filters.filterset import filterset_factory

    for name, each in (filterset or filterset_factory(model, fields=names)).base_filters.items():
        yield from field_arguments(inputs_of(name, each), "query")


def inputs_of(name: str, model_filter: Any) -> dict[str, forms.Field]:
    from django_filters.fields import BaseCSVField

    try:
        with no_queries():
            # A filter keeps its first field, and would hand ours to every later request.
            field = copy.deepcopy(model_filter).field
    except Exception:  # Its choices are rows, or depend on the request.
        return {name: forms.CharField(required=False)}
    if isinstance(field, BaseCSVField):
        values = ", ".join(str(value) for value, _ in choices_of(field))
        hint = f"Values separated by commas{f', from: {values}' if values else ''}."
        return {name: forms.CharField(required=field.required, help_text=hint)}
    if hasattr(field.widget, "suffixes"):  # A range, as price_min and price_max.
        parts = zip(field.widget.suffixes, field.fields, strict=False)
        return {field.widget.suffixed(name, suffix): part for suffix, part in parts}
    field.initial = None  # It only fills in the page's form; a filter that is left out is off.
    return {name: field}
