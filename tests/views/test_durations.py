"""A duration means the same to a function, a form and a serializer, or is refused by all three."""

from datetime import timedelta

import pytest
from django import forms
from django.http import JsonResponse
from rest_framework import serializers
from rest_framework.decorators import api_view

from mcp_app.inputs.durations import read_duration


class TimeForm(forms.Form):
    spent = forms.DurationField()


class TimeSerializer(serializers.Serializer):
    spent = serializers.DurationField()


def by_signature(request, spent: timedelta):
    return JsonResponse({"seconds": spent.total_seconds()})


def by_form(request):
    form = TimeForm(request.POST)
    assert form.is_valid()
    return by_signature(request, **form.cleaned_data)


@api_view(["POST"])
def by_serializer(request):
    serializer = TimeSerializer(data=request.data)
    serializer.is_valid(raise_exception=True)
    return by_signature(request, **serializer.validated_data)


@pytest.mark.parametrize("view", [by_signature, by_form, by_serializer])
def test_unit_is_read_and_never_guessed(offer, view):
    log = offer(view, method="POST")
    for text in ["90 minutes", "1h 30m", "01h:30m", "1.5 Hours", "pt1h30m", "01:30:00"]:
        assert log(spent=text).text == '{"seconds":5400.0}', text
    assert log(spent="-P1DT1S").text == '{"seconds":-86401.0}'
    assert log(spent="2 03:00:00").text == '{"seconds":183600.0}'
    assert log(spent=0).text == '{"seconds":0.0}'
    for value in ["1:30", "90", 90, 1.5]:
        assert "is ambiguous" in log(spent=value).text, value


@pytest.mark.parametrize("text", ["", "P", "soon", "1 month", "9" * 30 + "d", "1h" * 9000, True])
def test_anything_else_is_refused(text):
    with pytest.raises(ValueError, match="is not a duration"):
        read_duration(text)
