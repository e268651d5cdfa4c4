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


def test_a_forms_own_code_gets_the_links_that_were_not_sent(rows):
    product = m.Product.objects.get(pk=102)
    form = forms.modelform_factory(m.Product, fields=["name", "tags"])(data={}, instance=product)
    validation.apply_to_form(form, {m.Product.name.field: "Gong"}, form.fields)
    assert [tag.pk for tag in form.cleaned_data.get("tags", [])] == [101]
    product.tags.add(102)
    form.save()
    assert product.tags.count() == 2


def test_a_field_in_several_parts_is_given_the_value_as_the_model_wraps_it(db):
    class Parts(forms.MultiWidget):
        def decompress(self, value):
            return [value.amount, value.currency]

    class Price(forms.MultiValueField):
        def compress(self, parts):
            return m.Money(*parts)

    class BillForm(forms.ModelForm):
        total = Price([forms.DecimalField(), forms.CharField()], widget=Parts([]))

        class Meta:
            model, fields = m.Bill, ["total"]

    bill = m.Bill(currency="GBP")
    form = BillForm(data={}, instance=bill, initial={"total": None})
    validation.apply_to_form(form, {m.Bill._meta.get_field("total"): 7}, form.fields)
    assert form.cleaned_data["total"] == m.Money(7, "GBP")
