"""Previews, confirmations and approvals."""

import pytest
from django.contrib.admin.models import LogEntry
from django.db import transaction
from django.db.models import signals

from mcp_app.models import AuditEntry, Change, Job
from mcp_app.orm.policy.sources import Source
from tests.jobs.test_approval import decide, logged_in
from tests.orm.trade import models as m
from tests.orm.write import models as s
from tests.orm.write.conftest import ALL, Author, create, declare, delete, dump, update

PAID = update("order", {"status": "paid"}, priority=7)


def test_a_preview_saves_nothing_and_runs_none_of_the_projects_writing(studio, gig, mailoutbox):
    def fail(sender, **kwargs):
        assert sender._meta.app_label != "studio"

    changes = [create("gig", name="New"), update("gig", 101, notes="Loud"), delete("ticket", 101)]
    changes.append(update("ticket", 102, holder="Cy"))
    before = dump()
    for signal in signals.pre_save, signals.pre_delete:
        signal.connect(fail)
    preview = studio.send(*changes, preview=True).data
    del fail
    assert (dump(), mailoutbox, LogEntry.objects.count(), Change.objects.count()) == (
        before,
        [],
        0,
        0,
    )
    assert not AuditEntry.objects.filter(wrote=True).exists()
    assert preview["note"].startswith("Nothing is saved yet.")
    assert preview["rows"][0] == {"op": "create", "model": "studio.gig", "after": {"name": "New"}}
    done = studio.send(*changes, confirm=preview["confirm"]).data
    assert done["rows"][2:] == preview["rows"][2:]


def test_a_filter_always_needs_confirming(seller):
    before, first = dump(), seller.send(PAID)
    assert (first.data["updated"], dump()) == ({"trade.order": 2}, before)
    assert seller.send(PAID, confirm=first.data["confirm"]).data["rows"] == first.data["rows"]
    assert list(m.Order.objects.filter(priority=7).order_by("pk").values_list("pk")) == [
        (101,),
        (103,),
    ]


def test_a_filter_that_matches_nothing_changes_nothing(seller):
    data = seller.send(delete("order", {"total__gt": 400})).data
    assert (data["deleted"], data["note"]) == ({}, "The filter of changes[0] matches no row.")
    preview = seller.send(delete("order", {"total__gt": 400}), preview=True).data
    assert preview["note"].endswith(data["note"])


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda: m.Order.objects.filter(pk=102).update(status="paid"),
        lambda: m.Order.objects.filter(pk=101).update(priority=5),
        lambda: m.Order.objects.filter(pk=101).update(status="new"),
        lambda: m.Line.objects.create(order_id=102, product_id=101, quantity=1, unit_price=1),
        lambda: m.Line.objects.filter(pk=103).update(quantity=9),
    ],
)
def test_a_confirmation_covers_exactly_the_rows_and_values_shown(seller, meanwhile):
    changes = [PAID, delete("order", 102)]
    confirm = seller.send(*changes).data["confirm"]
    meanwhile()
    assert "have changed since" in seller.refusal(*changes, confirm=confirm)


def test_a_confirmation_is_for_one_user_and_one_list_of_changes(seller, server, django_user_model):
    cheaper = update("product", {"price__gt": 1}, price=2)
    confirm = seller.send(cheaper).data["confirm"]
    assert "other changes" in seller.refusal(cheaper | {"values": {"price": 3}}, confirm=confirm)
    other = Author(django_user_model.objects.create_superuser("other"), server=server)
    assert "other changes" in other.refusal(cheaper, confirm=confirm)


def test_a_preview_goes_by_its_earlier_changes(seller):
    merge = [
        update("order", {"customer": 102}, customer=101, referrer=None),
        delete("customer", 102),
    ]
    preview = seller.send(*merge).data
    assert preview["deleted"] == {"trade.customer": 1}
    assert seller.send(*merge, confirm=preview["confirm"]).data["deleted"] == preview["deleted"]


def test_a_preview_lets_a_row_take_the_name_of_one_that_goes(studio, gig):
    data = studio.change(delete("gig", 101), create("gig", name="Jam"))
    assert data["created"] == {"studio.gig": 1}


def test_a_preview_lets_a_change_name_a_row_that_an_earlier_one_makes(server, author):
    server.model(m.Region, fields="__all__", operations=ALL, writable_fields=["code", "name"])
    changes = [create("region", code="EU", name="Old"), update("region", "EU", name="Europe")]
    for preview in True, False:
        (row,) = author.send(*changes, preview=preview).data["rows"]
        assert (row["op"], row["after"]) == ("create", {"code": "EU", "name": "Europe"})


def test_a_one_record_tool_does_not_report_success_for_what_waits(seller):
    waiting = seller.call("delete_record", model="order", pk=102)
    assert waiting.is_error
    asked = seller.call("delete_record", model="order", pk=102, preview=True)
    assert (asked.is_error, asked.data) == (False, waiting.data)


@pytest.mark.parametrize("revision", ["2026-07-28", "2025-11-25"])
def test_a_client_that_can_be_asked_is_asked_even_with_a_confirm(seller, user, server, revision):
    client = Author(user, server=server, revision=revision, answers=[False])
    assert "did not confirm" in client.refusal(PAID, confirm=seller.send(PAID).data["confirm"])
    assert client.questions[0]["params"]["message"] == (
        "Update 2 of trade.order?\n"
        "- update trade.order 101 (priority: 1 → 7)\n"
        "- update trade.order 103 (priority: 2 → 7)"
    )


def test_a_yes_does_not_count_for_other_rows_that_read_the_same(studio, gig, user, server):
    def answer(question):
        if is_first := len(client.questions) == 1:
            s.Receipt.objects.first().delete()
            s.Receipt.objects.create(gig=gig)
        return is_first

    client = Author(user, server=server, answers=answer)
    assert client.send(delete("gig", 101)).is_error
    assert len(client.questions) == 2
    assert s.Gig.objects.exists()


@pytest.fixture
def approve(django_user_model, grant):
    grant(boss := django_user_model.objects.create_user("boss"), "mcp_app.approve_job")

    def approve(result):
        decide(logged_in(boss), result.data["job_id"])
        return Job.objects.get(pk=result.data["job_id"])

    return approve


def test_an_operation_that_needs_approval_waits_with_its_preview(server, author, gig, approve):
    declare(server, approval=["delete"])
    before, waiting = dump(), author.send(update("ticket", 101, holder="Al"), delete("gig", 101))
    assert dump() == before
    deleted = Job.objects.get().approval["preview"]["deleted"]
    assert deleted == {"studio.gig": 1, "studio.ticket": 2}
    assert approve(waiting).state == "succeeded"
    assert not s.Gig.objects.exists()


def test_a_cascade_needs_the_approval_of_a_proxy_or_a_parent(server, author):
    server.model(m.Product, fields=["id"], operations=["delete"])
    server.model(m.Bargain, fields=["id"], operations=["delete"], approval=["delete"])
    book = m.Book.objects.create(name="Atlas", price=1, pages=9)
    assert "approval_url" in author.send(delete("product", book.pk)).data


def test_a_polymorphic_record_needs_its_own_models_approval(server, author, monkeypatch):
    book = m.Book.objects.create(name="Atlas", price=1, pages=9)
    server.model(m.Product, fields=["id"], operations=["delete"])
    server.model(m.Book, fields=["id"], operations=["delete"], approval=["delete"])
    monkeypatch.setattr(Source, "instances", lambda *args, **lookups: [book])
    assert "approval_url" in author.send(delete("product", book.pk)).data


def test_a_preview_can_change_a_new_row_by_its_composite_key(seller):
    changes = (
        create("stock", product=102, region="EU", units=1),
        update("stock", [102, "EU"], units=2),
    )
    assert seller.send(*changes, preview=True).data["rows"][0]["pk"] == [102, "EU"]


@pytest.mark.parametrize(
    ("options", "is_named"),
    [({}, True), ({"exclude": ["name"]}, False), ({"masked_fields": ["name"]}, False)],
)
def test_an_approver_is_told_a_rows_name_if_the_caller_may_see_it(
    server, author, gig, admin_client, options, is_named
):
    declare(server, approval=["update"], writable_fields=["notes"], **options)
    page = admin_client.get(author.send(update("gig", 101, notes="Loud")).data["approval_url"]).text
    assert "Update studio.gig 101" in page
    assert ("101 &quot;Jam&quot;" in page, "Jam" in page) == (is_named, is_named)


@pytest.mark.parametrize("method", ["clean", "save", "delete"])
def test_code_that_must_commit_alone_is_refused_with_the_reason(studio, gig, monkeypatch, method):
    monkeypatch.setattr(s.Gig, method, transaction.atomic(durable=True)(lambda *_, **__: None))
    change = delete("gig", 101) if method == "delete" else create("gig", name="New")
    assert "uses atomic(durable=True)" in studio.refusal(change)


def test_an_approval_does_not_cover_rows_that_came_since(server, author, gig, approve):
    declare(server, approval=["delete"])
    waiting = author.send(delete("gig", 101))
    s.Ticket.objects.create(gig=gig, holder="Cy")
    approve(waiting)
    assert s.Ticket.objects.count() == 3


def test_neither_a_cascade_nor_an_undo_gets_around_an_approval(server, author, gig, approve):
    server.model(s.Gig, fields=["id"], operations=["delete"])
    options = {"operations": ALL, "writable_fields": ["gig", "holder"], "approval": ["delete"]}
    server.model(s.Ticket, fields=["id"], **options)
    assert "job_id" in author.send(delete("gig", 101)).data
    waiting = author.undo(author.change(create("ticket", gig=101, holder="Cy")))
    assert s.Ticket.objects.count() == 3
    approve(waiting)
    assert s.Ticket.objects.count() == 2


def test_a_delete_that_goes_further_than_was_approved_waits_again(server, author, approve):
    server.model(s.Folder, fields="__all__", operations=["delete"], approval=["delete"])
    s.Folder.objects.bulk_create([s.Folder(1, "a"), s.Folder(2, "a/b")])
    job = approve(waiting := author.send(delete("folder", 1)))
    assert (job.state, job.approval["preview"]["deleted"]) == ("pending", {"studio.folder": 2})
    approve(waiting)
    assert not s.Folder.objects.exists()
