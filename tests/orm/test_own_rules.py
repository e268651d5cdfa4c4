"""Fields, models and forms with rules of their own."""

import pytest
from django import forms

from tests.orm.trade import models as m


@pytest.fixture
def declare(server, rep):
    m.Coupon.objects.create(name="ONE", percent=1, memo="x")
    m.Coupon.objects.create(name="TWO", percent=2, code="AB-7")
    writes = {"operations": ["create", "update"], "writable_fields": ["name", "code", "percent"]}
    return lambda **options: server.model(m.Coupon, **{"fields": "__all__"} | writes | options)


def names(rep, **arguments):
    return [row["name"] for row in rep.rows("coupon", **arguments)]


def test_empty_text_that_is_stored_as_null_clashes_with_nothing(declare, rep):
    declare()
    one, two = m.Coupon.objects.order_by("name")
    rep.data("update_record", "coupon", pk=one.pk, values={"percent": 5})
    assert "exists" in rep.error("update_record", "coupon", pk=one.pk, values={"code": "AB-7"})
    rep.data("update_record", "coupon", pk=two.pk, values={"code": ""})
    assert list(m.Coupon.objects.filter(code=None).order_by("name")) == [one, two]


def test_a_value_that_is_stored_as_null_is_found_as_it_is_shown(declare, rep):
    declare()
    assert names(rep, filter={"code": ""}) == ["ONE"]
    assert names(rep, filter={"not": {"code": ""}}) == ["TWO"]


def test_a_custom_field_is_searched_if_it_stores_plain_text(declare, rep):
    declare()
    assert names(rep, search="ab-") == ["TWO"]
    assert names(rep, search="~") == []


def test_a_clash_that_save_brings_about_is_named(declare, rep):
    declare()
    error = rep.error("create_record", "coupon", values={"name": "one", "percent": 1})
    assert "- name: Coupon with this Name already exists." in error


@pytest.mark.parametrize(("exclude", "name"), [([], "percent"), (["percent"], "a field")])
def test_a_value_that_nobody_sets_is_named_if_it_is_exposed(declare, rep, exclude, name):
    declare(writable_fields=["name"], exclude=exclude)
    error = rep.error("create_record", "coupon", values={"name": "new"})
    assert f"no value for {name}. If that is not writable" in error


def test_a_field_that_is_only_read_is_not_taken_for_a_similar_one(server, rep):
    options = {"operations": ["create"], "writable_fields": ["placed_at"]}
    server.model(m.Order, fields="__all__", **options)
    error = rep.error("create_record", "order", values={"shipped_at": "2026-01-01"})
    assert "no such field to write. Writable: placed_at." in error


class CouponForm(forms.ModelForm):
    class Meta:
        model, fields = m.Coupon, ["name", "percent"]

    def __init__(self, *args, instance=None, **kwargs):
        super().__init__(*args, instance=instance, **kwargs)
        self.fields["name"].disabled = instance is not None


def test_a_form_for_a_new_row_gets_no_instance(declare, rep):
    declare(form=CouponForm)
    record = rep.data("create_record", "coupon", values={"name": "new", "percent": 3})["record"]
    assert record["name"] == "NEW"


def test_a_form_that_no_values_can_satisfy_says_so(declare, rep):
    declare(form=type("Form", (CouponForm,), {"position": forms.IntegerField()}))
    error = rep.error("create_record", "coupon", values={"name": "new"})
    assert "- percent: This field is required." in error
    assert "- position: The form requires a value that cannot be written here." in error
