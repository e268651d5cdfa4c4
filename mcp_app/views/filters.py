"""The query parameters of a django-filter ``FilterSet``."""

from collections.abc import Iterator
from typing import Any

from django import forms

from mcp_app.form_schemas import choices_of, no_queries
from mcp_app.views.arguments import Argument, field_arguments


def filter_arguments(view: Any, model: Any) -> Iterator[Argument]:
    """Describe a view's ``filterset_class`` or ``filterset_fields``."""
    # Optional, and already loaded by a project whose views have these attributes.
    from django_filters.filterset import filterset_factory

    filterset = getattr(view, "filterset_class", None)
    if filterset is None and model is not None:
        filterset = filterset_factory(model, fields=view.filterset_fields)
    for name, each in getattr(filterset, "base_filters", {}).items():
        yield from field_arguments(inputs_of(name, each), "query")


def inputs_of(name: str, model_filter: Any) -> dict[str, forms.Field]:
    from django_filters.fields import BaseCSVField

    try:
        with no_queries():
            field = model_filter.field
    except Exception:  # Its choices are rows, or depend on the request.
        return {name: forms.CharField(required=False)}
    if isinstance(field, BaseCSVField):
        values = ", ".join(str(value) for value, _ in choices_of(field))
        hint = f"Values separated by commas{f', from: {values}' if values else ''}."
        return {name: forms.CharField(required=field.required, help_text=hint)}
    if hasattr(field.widget, "suffixes"):  # A range, as price_min and price_max.
        parts = zip(field.widget.suffixes, field.fields, strict=False)
        return {field.widget.suffixed(name, suffix): part for suffix, part in parts}
    return {name: field}
