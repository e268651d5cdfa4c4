"""Undo, by the caller and by an operator."""

import random

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test import Client as Browser

from mcp_app.models import AuditEntry, Change, ChangedRow
from tests.orm.trade import models as m
from tests.orm.write import models as s
from tests.orm.write.conftest import ALL, Author, create, declare, delete, dump, update

WORDS = ["red", "big", "Jam", "é", "a'b", "100%", "x y"]
VALUES = {
    "customer": {"name": WORDS, "country": ["DE", "FR"], "region": ["EU", None]},
    "order": {
        "customer": [101, 102],
        "referrer": [101, 102, None],
        "placed_at": ["2026-05-05T10:00:00.000001", "1999-01-01"],
        "total": ["0.01", 12345.67],
    },
    "line": {"order": [101, 103], "product": [101, 102], "quantity": [0, 3], "unit_price": [1]},
    "product": {"name": WORDS, "price": [1, "9.99"], "tags": [[], [101], [101, 102]]},
    "book": {"name": WORDS, "price": [5], "pages": [1, 2], "tags": [[], [102]]},
    "tag": {"name": [f"{word}{n}" for word in WORDS for n in range(3)]},
    "stock": {"product": [101, 102], "region": ["EU"], "units": [1, 2]},
    "sample": {
        "blob": ["AP8=", None],
        "span": ["-P1DT1.000001S", None],
        "tiny": ["0.0000000001", None],
        "ratio": [0.1 + 0.2, 1e300],
        "data": [{"a": [1.5, None]}, [], None],
        "level": [1, 2, None],
        "address": ["::1", None],
    },
    "gig": {"name": WORDS, "tickets": [[], [{"holder": "Ann"}, {"holder": "Bob"}]]},
    "ticket": {"gig": [101], "holder": WORDS},
    "folder": {"path": ["a", "a/b", "a/b/c", "d"], "is_default": [True, False]},
    "album": {"title": ["box", "live"]},
}


def model_of(name):
    return getattr(s, name.title(), None) or getattr(m, name.title())


def random_change(chance):
    name, op = chance.choice(list(VALUES)), chance.choice(ALL)
    values = {field: chance.choice(choices) for field, choices in VALUES[name].items()}
    keys = sorted(model_of(name).objects.values_list("pk", flat=True))
    if op == "create" or not keys:
        return create(name, **values)
    which = chance.choice(keys)
    if name != "stock" and chance.random() < 0.3:
        which = {"id__in": list(map(str, chance.sample(keys, min(len(keys), 3))))}
    if op == "delete":
        return delete(name, which)
    names = (
        ["units"]
        if name == "stock"
        else chance.sample(list(values), chance.randint(1, len(values)))
    )
    return update(name, which, **{field: values[field] for field in names})


@pytest.mark.parametrize("seed", range(2))
def test_any_batch_and_then_its_undo_leave_the_tables_as_they_were(server, author, rows, gig, seed):
    initial = {"customer": {"rep": rows.rival}}
    for name, fields in VALUES.items():
        options = {"operations": ALL, "writable_fields": list(fields)}
        options["get_initial"] = lambda request, name=name: initial.get(name, {})
        server.model(model_of(name), fields="__all__", **options)
    server.model(m.Region, fields="__all__")
    m.Note.objects.create(subject=m.Product.objects.get(pk=102), text="Loud")
    s.Track.objects.create(album=s.Album.objects.create(title="box"))
    chance, saved = random.Random(seed), 0
    for _ in range(20):
        changes = [random_change(chance) for _ in range(chance.randint(1, 5))]
        before, result = dump(), author.send(*changes)
        while result.structured and "confirm" in result.data:
            assert dump() == before
            result = author.send(*changes, confirm=result.data["confirm"])
        assert "failed on the server" not in result.text, changes
        if not result.is_error:
            saved, after = saved + 1, dump()
            undone = author.undo(result.data)
            assert (undone.is_error, dump()) == (False, before), (changes, undone.text)
            if chance.random() < 0.5:  # Go on from there, by undoing the undo.
                redone = author.undo(undone.data)
                assert dump() == after, (changes, redone.text)
                continue
        assert dump() == before, changes
        connection.check_constraints(["trade_order", "trade_line", "studio_ticket"])
    assert saved > 7


def test_deleted_rows_come_back_with_their_keys_and_links(seller):
    m.Line.objects.filter(product=101).delete()
    before, done = dump(), seller.change(delete("product", 101))
    undone = seller.undo(done).data
    assert dump() == before
    assert undone["created"] == {"trade.product": 1, "trade.stock": 1}
    assert str(Change.objects.get(pk=undone["change"]).undoes) == done["change"]
    assert LogEntry.objects.latest("pk").get_change_message() == "Undid a change."
    assert "undone already" in seller.undo(done).text


@pytest.mark.parametrize(
    ("change", "meanwhile", "message"),
    [
        (
            update("order", 102, priority=3),
            lambda: m.Order.objects.filter(pk=102).update(total=1),
            "trade.order 102 has been changed.",
        ),
        (
            update("order", 104, priority=3),
            lambda: m.Order.objects.filter(pk=104).delete(),
            "trade.order 104 has been deleted.",
        ),
        (
            create("customer", name="Dune"),
            lambda: m.Order.objects.filter(pk=102).update(
                referrer=m.Customer.objects.get(name="Dune")
            ),
            "trade.order 102 now refers to a trade.customer that would go.",
        ),
        (
            create("customer", name="Dune"),
            lambda: m.Order.objects.filter(pk=105).update(
                referrer=m.Customer.objects.get(name="Dune")
            ),
            "Rows in the way: 1.",
        ),
        (
            create("product", name="Drum", price=1),
            lambda: m.Note.objects.create(pk=7, subject=m.Product.objects.get(name="Drum")),
            "trade.note 7 now refers to a trade.product",
        ),
        (
            delete("order", 104),
            lambda: m.Customer.objects.filter(pk=102).delete(),
            "trade.order 104 referred to a trade.customer that has been deleted.",
        ),
    ],
)
def test_undo_is_refused_with_the_rows_that_have_changed_since(seller, change, meanwhile, message):
    done = seller.change(change)
    meanwhile()
    before = dump()
    assert message in seller.undo(done).text
    assert dump() == before


def test_undo_is_refused_if_a_unique_value_has_been_taken(studio, gig):
    done = studio.change(update("gig", 101, name="Session"))
    s.Gig.objects.create(name="Jam")
    assert "studio.gig 101 would clash with another row" in studio.undo(done).text


def test_only_the_callers_own_change_can_be_undone(studio, gig, server, django_user_model, deny):
    done = studio.change(update("gig", 101, notes="Loud"))
    other = Author(django_user_model.objects.create_superuser("other"), server=server)
    assert "You have made no change" in other.undo(done).text
    assert "You have made no change" in studio.undo({"change": "last"}).text
    deny("change_gig")
    assert "may no longer" in studio.undo(done).text


def test_a_row_that_would_come_back_outside_the_scope_stays_gone(seller, rows):
    done = seller.change(delete("order", 104))
    m.Customer.objects.filter(pk=102).update(rep=rows.rival)
    assert "may no longer" in seller.undo(done).text
    assert not m.Order.objects.filter(pk=104).exists()


def test_with_no_old_values_kept_a_write_says_that_it_cannot_be_undone(studio, gig, configure):
    configure(CHANGE_DAYS=0)
    done = studio.change(update("gig", 101, notes="Loud"))
    assert "This cannot be undone." in done["note"]
    assert not Change.objects.get().rows.exists()
    assert "not kept" in studio.undo(done).text


def test_an_operator_can_undo_a_function_tools_change(
    server, author, gig, django_user_model, grant
):
    @server.tool
    def clear() -> None:
        s.Gig.objects.all().delete()

    declare(server)
    before = dump()
    author.call("clear")
    entry = AuditEntry.objects.get(wrote=True)
    assert "You have made no change" in author.undo({"change": entry.change}).text
    browser, url = Browser(), f"/admin/mcp_app/auditentry/{entry.pk}/undo/"
    browser.force_login(operator := django_user_model.objects.create_user("op", is_staff=True))
    grant(operator, "mcp_app.view_auditentry")
    assert browser.post(url).status_code == 403
    grant(operator, "mcp_app.undo_change")
    assert "Only database rows come back." in browser.get(url).text
    assert not s.Gig.objects.exists()
    assert browser.post(url).status_code == 302
    assert dump() == before
    own = AuditEntry.objects.get(component="admin:undo", username="op", wrote=True)
    assert Change.objects.get(pk=own.change).counts["create"]["studio.ticket"] == 2
    assert "undone already" in browser.post(url).text


def test_a_new_row_with_a_secret_can_be_undone_though_it_was_saved_twice(studio):
    done = studio.change(create("voucher", holder="Ann"))
    assert "s3cret" not in str(list(ChangedRow.objects.values()))
    assert studio.undo(done).data["deleted"] == {"studio.voucher": 1}


def test_a_delete_that_would_lose_a_secret_says_so_before_it_is_confirmed(studio, user, server):
    s.Voucher.objects.bulk_create([s.Voucher("a")])
    assert "cannot be undone" in studio.send(delete("voucher", "a"), preview=True).data["note"]
    asked = Author(user, server=server, answers=[True])
    assert "cannot be undone" in asked.send(delete("voucher", "a")).data["note"]
    assert "cannot be undone" in asked.questions[0]["params"]["message"]


def test_a_key_that_is_a_secret_is_not_kept(server, author, rows):
    server.model(m.Badge, fields=["key"], operations=["delete"], scoped_by=None)
    m.Badge.objects.create(key="s3cret", customer_id=101)
    done = author.call("delete_record", model="badge", pk="s3cret", key="k").data
    assert "secrets are not kept" in author.undo(done).text
    assert "s3cret" not in str(list(Change.objects.values()))


def test_rows_go_back_in_an_order_that_a_conditional_constraint_allows(studio):
    s.Voucher.objects.bulk_create([s.Voucher("a", "Ann", True), s.Voucher("b", "Ann")])
    before = dump()
    changes = ("a", False), ("b", True), ("a", False)
    done = studio.change(*(update("voucher", pk, is_main=value) for pk, value in changes))
    assert (studio.undo(done).is_error, dump()) == (False, before)


def test_a_refused_undo_does_not_name_a_hidden_row_that_is_gone(studio):
    s.Folder.objects.bulk_create([s.Folder(103, "hidden", is_private=True)])
    done = studio.change(create("folder", path="c"))
    s.Folder.objects.filter(pk=103).delete()
    assert studio.undo(done).text.endswith("changed since. Rows in the way: 1.")


@pytest.mark.skipif(connection.vendor == "mysql", reason="Creating a view would commit.")
def test_a_view_of_a_new_row_does_not_stand_in_the_way(server, author):
    server.model(s.Score, fields="__all__", operations=ALL, writable_fields=["count"])
    view = "CREATE VIEW studio_takings AS SELECT id AS score_id FROM studio_score GROUP BY id"
    connection.cursor().execute(view)
    assert author.undo(author.change(create("score", count=1))).data["deleted"]


def test_undo_is_refused_if_a_new_value_is_now_referred_to(server, author):
    server.model(s.Stage, fields="__all__", operations=ALL, writable_fields=["code"])
    s.Stage.objects.create(pk=101, code="old")
    done = author.change(update("stage", 101, code="new"))
    s.Light.objects.create(stage_id="new")
    assert "Rows in the way: 1." in author.undo(done).text


def test_undoing_links_is_reported_and_refused_if_they_have_changed_since(seller):
    done = seller.change(update("product", 102, tags=[]))
    (tags := m.Product.objects.get(pk=102).tags).add(102)
    assert "trade.product 102 has had its links changed." in seller.undo(done).text
    tags.remove(102)
    undone = seller.undo(done).data
    (row,) = undone["rows"]
    assert (row["before"], row["after"]) == ({"tags": []}, {"tags": [101]})
    assert seller.undo(undone).data["updated"] == {"trade.product": 1}


def test_a_scope_that_repeats_one_row_does_not_let_another_be_undone(server, author, rows):
    def tagged(request):
        return m.Product.objects.filter(tags__isnull=False)

    options = {"operations": ["update"], "writable_fields": ["name"], "get_queryset": tagged}
    server.model(m.Product, fields=["id", "name"], **options)
    first, second = (m.Product.objects.get(pk=pk).tags for pk in (101, 102))
    first.set([101, 102])
    done = author.change(update("product", 101, name="a"), update("product", 102, name="b"))
    second.clear()
    assert "may no longer" in author.undo(done).text
