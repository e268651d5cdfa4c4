import pytest
from django import forms
from django.contrib.admin.models import LogEntry

from mcp_app import ModelResource
from tests.orm.conftest import Caller
from tests.orm.trade import models as m

ORDER = {"customer": 101, "status": "Paid", "total": "12.5000", "placed_at": "5 May 2026 10:00"}


def test_create_saves_answers_with_the_record_and_is_in_the_admins_history(trade, user):
    record = trade.data("create_record", "order", values=ORDER)["record"]
    assert trade.rows("order", filter={"id": record["id"]}) == [record]
    assert (record["status"], record["total"]) == ("paid", "12.50")
    entry = LogEntry.objects.get()
    assert (entry.user, entry.object_id, entry.is_addition()) == (user, str(record["id"]), True)


def test_a_new_row_starts_with_the_initial_values(trade, user):
    trade.data("create_record", "customer", values={"name": "Dune", "region_id": "EU"})
    assert m.Customer.objects.get(name="Dune", region="EU").rep == user


def test_update_changes_only_what_is_given(trade):
    before = m.Order.objects.values().get(pk=101)
    trade.data("update_record", "order", pk="101", values={"priority": None, "referrer": 104})
    assert m.Order.objects.values().get(pk=101) == before | {"priority": None}
    assert LogEntry.objects.get().get_change_message() == "Changed priority and referrer."


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"total": "1.234"}, "- total: Ensure that there are no more than 2 decimal places."),
        ({"total": 0}, "- total: A paid order needs a total."),
        ({"status": "gone"}, "- status: 'gone' is not one of the choices."),
        ({"placed_at": "03/04/2026"}, "- placed_at: '03/04/2026' is ambiguous"),
        ({"customer": None}, "- customer: This field cannot be null."),
        ({"margin": 5}, "- margin: There is no such field to write."),
        ({"id": 105}, "- id: There is no such field to write."),
        ({"customer": 104}, "- customer: There is no trade.customer with the key 104."),
        ({"customer": 999}, "- customer: There is no trade.customer with the key 999."),
        ({"priority": -1}, "outside the rows that you may see"),
    ],
)
def test_a_refused_write_names_the_field_and_leaves_nothing(trade, values, message):
    before = list(m.Order.objects.order_by("pk").values())
    assert message in trade.error("create_record", "order", values=ORDER | values)
    assert message in trade.error("update_record", "order", pk=101, values=values)
    assert list(m.Order.objects.order_by("pk").values()) == before
    assert not LogEntry.objects.exists()


def test_missing_and_duplicate_values_are_errors_of_their_fields(trade):
    text = trade.error("create_record", "order", values={})
    assert "- customer:" in text
    assert "- placed_at:" in text
    assert "- name: Tag with this Name" in trade.error(
        "create_record", "tag", values={"name": "red"}
    )


def test_a_hidden_row_is_like_a_missing_one(trade):
    for pk in (105, 999):
        expected = f"There is no trade.order with the key {pk}."
        assert trade.error("update_record", "order", pk=pk, values={"priority": 3}) == expected
        assert trade.error("delete_record", "order", pk=pk) == expected


def test_a_write_needs_its_operation_and_its_permission(trade, revoke):
    assert "cannot update" in trade.error("update_record", "line", pk=101, values={"quantity": 1})
    revoke("add_order", "change_order", "delete_order")
    assert "cannot create" in trade.error("create_record", "order", values=ORDER)
    assert "cannot update" in trade.error("update_record", "order", pk=101, values=ORDER)
    assert "cannot delete" in trade.error("delete_record", "order", pk=104)


def test_a_key_cannot_point_into_a_model_that_the_caller_may_not_view(trade, revoke):
    revoke("view_customer")
    assert "- customer: This points at" in trade.error("create_record", "order", values=ORDER)


def test_setting_links_keeps_those_that_the_caller_cannot_see(trade):
    record = trade.data("update_record", "product", pk=101, values={"tags": [102]})["record"]
    assert record["tags"] == [102]
    assert set(m.Product.objects.get(pk=101).tags.values_list("pk", flat=True)) == {102, 103}
    assert "key 103" in trade.error("update_record", "product", pk=102, values={"tags": [103]})


def test_a_key_into_a_hidden_model_is_refused_with_the_mend(server, rep, rows):
    server.model(m.Order, fields=["id"], operations=["update"], writable_fields=["customer"])
    text = rep.error("update_record", "order", pk=101, values={"customer": 102})
    assert 'mcp.model(Customer, fields=["pk"])' in text


def test_links_keep_to_limit_choices_to(trade, monkeypatch):
    monkeypatch.setattr(m.Product.tags.rel, "limit_choices_to", {"name": "red"})
    assert "- tags: " in trade.error("update_record", "product", pk=102, values={"tags": [102]})
    trade.data("update_record", "product", pk=102, values={"tags": [101]})


def test_a_form_neither_touches_hidden_links_nor_has_its_own_undone(server, rep, rows):
    @server.model(m.Product)
    class Products(ModelResource):
        fields = writable_fields = ["tags"]
        operations = ["update"]
        form = forms.modelform_factory(m.Product, fields=["tags"])

        def save_related(self, request, form, change):
            super().save_related(request, form, change)
            form.instance.tags.add(101)

    server.model(m.Tag, fields=["id"], get_queryset=lambda r: m.Tag.objects.exclude(pk=103))
    hidden = m.Product.tags.through.objects.filter(tag=103).values_list("pk", flat=True)
    before = hidden.get()
    assert rep.data("update_record", "product", pk=101, values={"tags": []})["record"] == {
        "tags": [101]
    }
    assert hidden.get() == before


def test_a_create_never_overwrites_a_row(server, rep, rows):
    m.Wallet.objects.create(customer_id=101, name="Old", balance=70)
    server.model(
        m.Wallet,
        fields="__all__",
        operations=["create"],
        writable_fields=["name"],
        form=forms.modelform_factory(m.Wallet, fields=["name"]),
        get_initial=lambda request: {"customer_id": 101},
    )
    assert "already exists" in rep.error("create_record", "wallet", values={"name": "New"})
    assert m.Wallet.objects.get().balance == 70


def test_a_row_that_cannot_be_named_is_not_made_but_can_be_deleted(trade, monkeypatch):
    """It would break each page that lists it. django-oscar's empty offer condition is one."""
    monkeypatch.setattr(m.Order, "__str__", lambda order: f"Priority {order.priority:d}")
    text = trade.error("create_record", "order", values=ORDER)
    assert "These have no value: referrer, priority." in text
    assert m.Order.objects.count() == 5
    trade.data("delete_record", "order", pk=104)
    assert LogEntry.objects.get().object_repr == "Order object (104)"


def test_composite_keys(trade):
    values = {"product": 102, "region": "EU", "units": 1}
    assert trade.data("create_record", "stock", values=values)["record"] == values
    assert "already exists" in trade.error("create_record", "stock", values=values | {"units": 9})
    trade.data("update_record", "stock", pk=[102, "EU"], values={"units": 2})
    assert "no such field" in trade.error("update_record", "stock", pk="102,EU", values=values)
    assert trade.data("delete_record", "stock", pk="101,EU")["pk"] == [101, "EU"]
    assert list(m.Stock.objects.values_list()) == [(102, "EU", 2)]


def test_delete_says_what_went_with_it(trade):
    confirm = trade.call("delete_record", model="trade.order", pk=101).data["confirm"]
    data = trade.data("delete_record", "order", pk=101, confirm=confirm)
    assert (data["model"], data["pk"]) == ("trade.order", 101)
    assert data["deleted"] == {"trade.order": 1, "trade.line": 2, "trade.payment": 2}
    assert not m.Line.objects.filter(order=101).exists()
    assert LogEntry.objects.get().is_deletion()


def test_delete_needs_permission_on_what_it_cascades_to(trade, revoke):
    revoke("delete_line")
    assert "also delete trade.line" in trade.error("delete_record", "order", pk=101)
    assert m.Order.objects.filter(pk=101).exists()


@pytest.mark.parametrize("revoked", [(), ("view_payment",)])
def test_delete_never_cascades_to_rows_outside_the_scope(trade, revoke, revoked):
    revoke(*revoked)
    assert "also delete other records" in trade.error("delete_record", "order", pk=103)


def test_a_protected_row_is_not_deleted(trade):
    assert "trade.line protect" in trade.error("delete_record", "product", pk=101)


def test_deleting_a_child_model_needs_no_permission_on_its_parent(server, rep, revoke):
    server.model(m.Book, fields=["id"], operations=["delete"])
    revoke("delete_product")
    book = m.Book.objects.create(name="Atlas", price=1, pages=9)
    assert rep.data("delete_record", "book", pk=book.pk)["deleted"] == {"trade.book": 1}


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
@pytest.mark.parametrize("answer", [True, False])
def test_delete_asks_a_client_that_can_be_asked(trade, server, user, revision, answer):
    client = Caller(user, server=server, revision=revision, answers=[answer])
    assert client.call("delete_record", model="trade.order", pk=102).is_error != answer
    assert m.Order.objects.filter(pk=102).exists() != answer
    question = client.questions[0]["params"]["message"]
    assert question == "Delete trade.order 102, and with it 1 of trade.line?"


def test_a_form_validates_and_what_is_left_out_stays(server, rep, rows):
    class ProductForm(forms.ModelForm):
        class Meta:
            model = m.Product
            fields = ["name", "price", "is_secret", "tags"]

        def clean_name(self):
            if self.cleaned_data["name"].islower():
                raise forms.ValidationError("Start with a capital.")
            return self.cleaned_data["name"]

    options = {"operations": ["update"], "writable_fields": ["name"], "form": ProductForm}
    server.model(m.Product, fields=["name", "price", "is_secret"], **options)
    assert "- name: Start" in rep.error("update_record", "product", pk=103, values={"name": "x"})
    record = rep.data("update_record", "product", pk=103, values={"name": "X"})["record"]
    assert record == {"name": "X", "price": "99.00", "is_secret": True}
    assert m.Product.objects.get(pk=103).tags.count() == 1
