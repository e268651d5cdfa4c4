"""Fields that a write through a form leaves out."""

from django import forms

from mcp_app.orm.write import validation
from tests.orm.conftest import at
from tests.orm.trade import models as m


class SampleForm(forms.ModelForm):
    moment = forms.SplitDateTimeField(required=False)  # As the admin has it.
    ratio = forms.CharField(required=False)  # Cleans null to "", as a nullable TextField's does.

    class Meta:
        model, fields = m.Sample, ["moment", "ratio", "slug"]


def apply_to_form(form_class, instance, values):
    form = form_class(data={}, instance=instance)
    validation.apply_to_form(form, values, form.fields)


def test_null_stays_null(db):
    sample = m.Sample.objects.create()
    apply_to_form(SampleForm, sample, {m.Sample.slug.field: "a"})
    assert (sample.slug, sample.moment, sample.ratio) == ("a", None, None)


def test_a_value_in_several_parts_is_kept_whole_or_emptied(db):
    moment = at("2026-03-01T00:30:01.000002")
    sample = m.Sample.objects.create(moment=moment)
    apply_to_form(SampleForm, sample, {m.Sample.slug.field: "a"})
    assert sample.moment == moment
    apply_to_form(SampleForm, sample, {m.Sample.moment.field: None})
    assert sample.moment is None


def test_empty_text_does_not_become_null(db):
    sample = m.Sample.objects.create(colour="")
    form = forms.modelform_factory(m.Sample, fields=["colour", "slug"])
    apply_to_form(form, sample, {m.Sample.slug.field: "a"})
    assert sample.colour == ""
