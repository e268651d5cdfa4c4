"""change_records: many changes, nested rows, keys, expectations and files."""

import base64
import json

import pytest
from django import forms
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Group
from django.core.serializers import serialize
from django.db import transaction
from django.db.models import signals
from django.utils import timezone

from mcp_app.core.switches import set_switches
from mcp_app.models import AuditEntry, Change, Token
from tests.orm.conftest import at
from tests.orm.trade import models as m
from tests.orm.write import models as s
from tests.orm.write.conftest import ALL, Author, create, declare, delete, dump, update


def test_changes_across_models_are_saved_reported_and_in_the_history(seller, configure):
    configure(AUDIT=True)
    data = seller.change(
        create("tag", name="new"),
        update("order", 102, status="Paid", priority=None),
        update("product", 102, tags=[102]),
        delete("order", 104),
    )
    assert data["created"] == {"trade.tag": 1}
    assert data["updated"] == {"trade.order": 1, "trade.product": 1}
    assert data["deleted"] == {"trade.order": 1}
    assert data["rows"][0]["after"] == {"id": m.Tag.objects.get(name="new").pk, "name": "new"}
    assert data["rows"][1] == {
        "op": "update",
        "model": "trade.order",
        "pk": 102,
        "before": {"status": "new"},
        "after": {"status": "paid"},
    }
    assert (data["rows"][2]["before"], data["rows"][2]["after"]) == (
        {"tags": [101]},
        {"tags": [102]},
    )
    assert sorted(LogEntry.objects.values_list("action_flag", flat=True)) == [1, 2, 2, 3]
    assert AuditEntry.objects.get(wrote=True).change == data["change"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (update("order", 101, total="x"), "changes[1]: The trade.order was not saved.\n- total: "),
        (update("order", 105, total=1), "changes[1]: There is no trade.order with the key 105."),
        (update("order", {"status": "paid"}, total=0), "changes[1], trade.order 101: The trade"),
        (update("order", 101, priority=-1), "changes[1]: This would put the trade.order outside"),
        (create("tag", name="new"), "changes[1]: The trade.tag was not saved.\n- name: "),
        (update("line", 101, quantity=1), "changes[1]: You cannot update trade.line."),
        (delete("order", {}), "changes[1]: Give either 'pk', or a 'filter'"),
        (delete("order", 104) | {"filter": {"id": 1}}, "Give either"),
        (delete("order", 104) | {"values": {"id": 1}}, "'delete' does not take 'values'."),
        (create("tag") | {"value": {"name": "x"}}, "Did you mean 'values'?"),
        ({"op": "upsert", "model": "tag"}, "'op' as create, update or delete"),
        (update("order", {"margin": 0}, total=1), "changes[1]: trade.order has no field 'margin'"),
    ],
)
def test_one_bad_change_is_named_and_nothing_is_saved(seller, change, message):
    assert message in seller.refusal(create("tag", name="new"), change)
    assert not (LogEntry.objects.exists() or Change.objects.exists())


def test_changes_may_come_as_models_write_them(seller):
    change = {"Op": "UPDATE", "model": "Order", "pk": "102", "filter": None, "expect": {}}
    changes = json.dumps([change | {"values": '{"Priority": "3"}'}])
    result = seller.call("change_records", changes=changes, preview="false", key=7, confirm="")
    assert result.data["updated"] == {"trade.order": 1}


def test_a_later_change_sees_the_earlier_ones(seller):
    changes = [update("order", 102, total=5), update("order", 102, status="paid", total=6)]
    (row,) = seller.change(*changes)["rows"]
    assert row["before"] == {"status": "new", "total": "10.10"}
    assert row["after"] == {"status": "paid", "total": "6.00"}


def test_saving_one_row_does_not_undo_what_an_earlier_save_did_to_it(studio, gig):
    studio.change(create("ticket", gig=101, holder="Cy"), update("gig", 101, notes="Full"))
    assert s.Gig.objects.get().seats == 3


@pytest.mark.parametrize(
    "change",
    [
        update(
            "order", 101, referrer=None, customer=102, total="1.50", placed_at="2026-01-01 10:00"
        ),
        update("stock", [101, "EU"], units=8),
        update("score", 101, count=2, day="2026-01-02", span="P1D", data={"a": None}),
    ],
)
def test_a_stock_model_is_updated_exactly_as_save_would(server, seller, change, monkeypatch):
    def outcome():
        saved.clear()
        with transaction.atomic():
            rows, tables = seller.change(change)["rows"], dump()
            transaction.set_rollback(True)
        return rows, tables, list(saved)

    def note(sender, instance, **kwargs):
        if sender._meta.model_name == change["model"]:
            saved.append((sender, serialize("json", [instance]), kwargs))

    def demand_save(sender, **kwargs):
        demanded.append(sender._meta.model_name)

    fields = ["count", "day", "span", "data"]
    server.model(s.Score, fields="__all__", operations=ALL, writable_fields=fields)
    s.Score.objects.create(id=101)
    monkeypatch.setattr(timezone, "now", lambda: at("2030-01-01"))
    saved, demanded = [], []
    signals.post_save.connect(note)
    direct = outcome()
    signals.pre_save.connect(demand_save)
    assert outcome() == direct
    assert saved
    assert change["model"] in demanded


def test_links_can_be_expected(seller):
    change = update("product", 101, tags=[101])
    assert "It is now [101, 102], not [101]." in seller.refusal(
        change | {"expect": {"tags": [101]}}
    )
    assert seller.change(change | {"expect": {"tags": ["102", 101]}})["updated"]


def test_text_that_only_looks_like_json_is_not_stored_as_text(studio, gig):
    assert "is not JSON" in studio.refusal(update("gig", 101, details="{'loud': True}"))


def test_a_thousand_changes_fit_in_a_result_with_their_keys(seller):
    changes = [create("tag", name=f"tag {n}") for n in range(1000)]
    assert "One call takes 1000 changes" in seller.refusal(*changes, changes[0])
    result = seller.send(*changes)
    assert not result.is_error, result.text
    assert len(result.text) <= 24_000
    new = m.Tag.objects.filter(name__startswith="tag ").order_by("pk")
    assert result.data["created_keys"] == {"trade.tag": [tag.pk for tag in new]}
    assert "of 1000; query_records shows the others" in result.data["note"]


def test_a_long_value_is_cut_and_cannot_be_written_back(studio, gig):
    for tool, arguments in [
        ("update_record", {"model": "gig", "pk": 101, "values": {"notes": "é" * 90_000}}),
        ("change_records", {"changes": [update("gig", 101, notes="x" * 90_000)]}),
    ]:
        result = studio.call(tool, **arguments)
        assert len(result.text) <= 24_000
    assert "was cut" in studio.refusal(update("gig", 101, **result.data["rows"][0]["after"]))


def test_models_in_two_databases_are_not_mixed(server, author):
    server.model(m.Tag, fields=["id"], operations=["delete"])
    elsewhere = {"get_queryset": lambda request: m.Region.objects.using("other")}
    server.model(m.Region, fields=["code"], operations=["delete"], **elsewhere)
    assert "another database" in author.refusal(delete("tag", 1), delete("region", "EU"))


@pytest.mark.parametrize("form", [None, forms.modelform_factory(s.Ticket, fields="__all__")])
def test_children_nest_inside_their_parent(server, author, form):
    options = {"fields": "__all__", "operations": ALL}
    server.model(s.Gig, **options, writable_fields=["name", "tickets"])
    server.model(s.Ticket, **options, writable_fields=["holder"], form=form)
    values = {"name": "Jam", "tickets": [{"holder": "Ann"}, {"holder": "Bob"}]}
    counts = {"studio.gig": 1, "studio.ticket": 2}
    assert author.send(create("gig", **values), preview=True).data["created"] == counts
    data = author.call("create_record", model="gig", values=values).data
    assert (data["created"], data["record"]["seats"]) == (counts, 2)
    ann = s.Ticket.objects.get(holder="Ann")
    author.change(
        update("gig", ann.gig_id, tickets=[{"id": ann.pk, "holder": "Al"}, {"holder": "Cy"}])
    )
    assert sorted(ann.gig.tickets.values_list("holder", flat=True)) == ["Al", "Bob", "Cy"]


def test_a_child_is_held_to_its_own_models_rules(studio, gig, deny):
    bad = create("gig", name="New", tickets=[{"holder": "Ann"}, {"holder": "x" * 30}])
    assert "changes[0].tickets[1]: The studio.ticket was not saved.\n- holder:" in studio.refusal(
        bad
    )
    other = s.Gig.objects.create(name="Other")
    theft = update("gig", other.pk, tickets=[{"id": 101, "holder": "Eve"}])
    assert "belongs to another record" in studio.refusal(theft)
    deny("add_ticket")
    assert "changes[0].tickets[0]: You cannot create studio.ticket" in studio.refusal(bad)


def test_children_nest_only_where_the_relation_is_writable(server, author):
    declare(server, writable_fields=["name"])
    text = author.refusal(create("gig", name="New", tickets=[{"holder": "Ann"}]))
    assert "- tickets: There is no such field to write." in text


def test_what_is_described_as_writable_is_what_can_be_written(server, author, gig):
    declare(
        server, get_writable_fields=lambda request, obj: ["notes"] if obj else ["name", "notes"]
    )
    fields = author.call("describe_models", models=["gig"]).data["models"][0]["fields"]
    marks = {name: field.get("write_on") for name, field in fields.items() if "write" in field}
    assert marks == {"name": "create", "notes": None}
    assert "Writable: notes." in author.refusal(update("gig", 101, name="Session"))


def test_a_key_makes_a_retry_safe(studio, gig, server, django_user_model):
    change = create("ticket", gig=101, holder="Cy")
    first, after = studio.change(change, key="k"), dump()
    assert studio.change(change, key="k") == first
    assert dump() == after
    assert "used for other changes" in studio.refusal(delete("ticket", 101), key="k")
    other = Author(django_user_model.objects.create_superuser("other"), server=server)
    assert other.change(change, key="k")["change"] != first["change"]


def test_a_stored_result_keeps_its_counts_but_no_secret(server, author, user, grant):
    server.model(Group, fields=["id", "name"], operations=["create"], writable_fields=["name"])
    grant(user, "auth.view_group", "auth.add_group")
    for _ in range(2):
        data = author.change(create("group", name="ftp://me:s3cret@host"), key="k")
        assert data["created"] == {"auth.group": 1}
    assert "s3cret" not in Change.objects.get().result


def test_a_key_is_not_used_up_by_a_refusal_or_a_preview(studio, gig):
    studio.refusal(delete("gig", 999), key="k")
    first = studio.change(delete("gig", 101), key="k")
    assert studio.send(delete("gig", 101), key="k").data == first


def test_a_retry_does_not_show_a_field_that_is_now_off(studio, gig):
    first = studio.change(
        update("gig", 101, notes="Loud"), update("ticket", 101, holder="Al"), key=1
    )
    set_switches("test", ["field:studio.ticket.holder"], masked=True)
    again = studio.send(update("gig", 101, notes="Loud"), update("ticket", 101, holder="Al"), key=1)
    assert again.data["change"] == first["change"]
    assert "Ann" not in again.text


def test_expect_stops_a_lost_update(seller):
    change = update("order", 101, total=30) | {"expect": {"total": 20.4, "status": "Paid"}}
    seller.change(change)
    assert "- total: It is now '30.00', not 20.4." in seller.refusal(change)
    assert "no field 'margin'" in seller.refusal(change | {"expect": {"margin": 0}})


def test_an_object_sent_as_json_text_is_stored_as_the_object(studio, gig):
    studio.change(update("gig", 101, details='{"watts": 9}'))
    assert s.Gig.objects.get().details == {"watts": 9}


def test_a_field_that_is_off_cannot_be_written_or_seen(studio, gig):
    done = studio.change(update("ticket", 101, holder="Al"))
    set_switches("test", ["field:studio.ticket.holder"], enabled=False)
    assert "no such field to write. Writable: gig." in studio.refusal(
        update("ticket", 101, holder="X")
    )
    assert "no longer be written" in studio.undo(done).text
    assert "Bob" not in studio.send(delete("gig", 101), preview=True).text
    assert "holder" not in studio.call("describe_models", models=["ticket"]).text


def test_a_masked_value_is_neither_shown_nor_guessed_nor_written_back(studio, gig):
    set_switches("test", ["field:studio.ticket.holder"], masked=True)
    pseudonym = studio.call("query_records", model="ticket").data["rows"][0]["holder"]
    assert "pseudonym" in studio.refusal(update("ticket", 101, holder=pseudonym))
    for guess in "Ann", "Eve":
        (row,) = studio.send(update("ticket", 101, holder=guess), preview=True).data["rows"]
        assert (row["before"], row["after"]) == ({"holder": pseudonym}, {"holder": guess})
        assert pseudonym in studio.refusal(delete("ticket", 101) | {"expect": {"holder": guess}})
    assert "Bob" not in str(studio.change(delete("gig", 101)))


def test_a_tool_that_is_off_has_its_operation_off_in_a_batch(studio, gig):
    set_switches("test", ["tool:delete_record"], enabled=False)
    assert "You cannot delete" in studio.refusal(delete("ticket", 101))


def test_a_token_for_one_operation_can_name_a_related_row(studio, gig, user, server):
    _, secret = Token.objects.issue(user, components=["operation:studio.ticket.create"])
    client = Author(token=secret, server=server)
    assert client.change(create("ticket", gig=101, holder="Cy"))["created"] == {"studio.ticket": 1}


@pytest.mark.parametrize("form", [None, forms.modelform_factory(s.Gig, fields=["name", "poster"])])
def test_a_file_is_written_read_kept_and_cleared(server, author, gig, form):
    declare(server, form=form)
    where = {"model": "gig", "pk": 101, "field": "poster"}
    author.change(update("gig", 101, poster={"name": "../bill.txt", "text": "Café"}))
    author.change(update("gig", 101, name="Renamed"))
    assert author.call("read_file", where).data == {
        "name": "bill.txt",
        "size": 5,
        "mime_type": "text/plain",
        "text": "Café",
    }
    author.change(update("gig", 101, poster=None))
    assert "has no file" in author.call("read_file", where).text


def test_a_large_or_binary_file_comes_as_a_link_and_an_image_as_itself(studio, gig):
    def read(name, data):
        studio.change(
            update("gig", 101, poster={"name": name, "base64": base64.b64encode(data).decode()})
        )
        return studio.call("read_file", model="gig", pk=101, field="poster")

    long = read("long.txt", b"\n" * 100_000)
    assert len(long.text) <= 24_000
    assert {"text", "url", "note"} <= long.data.keys()
    assert "url" in read("data.bin", b"\0\1").data
    assert read("dot.png", b"\x89PNG").content[1]["type"] == "image"


def test_a_file_that_is_not_visible_cannot_be_read(server, author, gig):
    declare(server, exclude=["poster"])
    server.model(m.Sample, fields="__all__")
    assert "no field 'poster'" in author.call("read_file", model="gig", pk=101, field="poster").text
    assert "not a file" in author.call("read_file", model="gig", pk=101, field="name").text


def test_a_refused_batch_or_a_preview_leaves_no_file(studio, gig, tmp_path, configure):
    upload = update("gig", 101, poster={"name": "bill.txt", "text": "Tonight"})
    studio.send(upload, preview=True)
    studio.refusal(upload, update("ticket", 101, holder=""))
    assert not list(tmp_path.iterdir())
    assert "Give a file as" in studio.refusal(update("gig", 101, poster="/etc/passwd"))
    configure(MAX_FILE_BYTES=3)
    assert "A file can have 3 bytes" in studio.refusal(upload)


def test_the_write_tools_list_in_three_kilobytes(studio):
    names = {"create_record", "update_record", "delete_record", "change_records", "undo_change"}
    tools = [tool for tool in studio.request("tools/list")["tools"] if tool["name"] in names]
    assert len(tools) == 5
    assert len(json.dumps(tools, separators=(",", ":"))) < 3000
