"""What really happened is what is checked and reported."""

import pytest
from django import forms
from django.contrib.auth.backends import ModelBackend
from django.contrib.contenttypes.models import ContentType
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.db.models import Model, QuerySet
from django.test.utils import CaptureQueriesContext

from mcp_app.orm.write import cascades, finding
from tests.orm.trade import models as m
from tests.orm.write import models as s
from tests.orm.write.conftest import ALL, Author, create, declare, delete, dump, update


@pytest.fixture
def folders(db):
    paths = {101: "a", 102: "a/shown", 103: "a/hidden", 104: "b", 105: "b/x", 106: "b/y"}
    s.Folder.objects.bulk_create(
        s.Folder(pk, path, is_private="hidden" in path) for pk, path in paths.items()
    )


def test_a_delete_that_takes_a_hidden_descendant_is_refused(studio, folders):
    assert "would also delete other records" in studio.refusal(delete("folder", 101))


def test_a_descendant_that_the_default_manager_hides_is_not_taken(
    server, author, folders, monkeypatch
):
    public = QuerySet(s.Folder).filter(is_private=False)
    monkeypatch.setattr(s.Folder._default_manager, "get_queryset", public.all)
    monkeypatch.setattr(s.Folder, "delete", lambda folder: QuerySet(s.Folder).delete())
    server.model(s.Folder, fields="__all__", operations=["delete"])
    assert "would also delete other records" in author.refusal(delete("folder", 101))


def test_a_delete_that_goes_further_than_foreseen_is_confirmed_as_it_turned_out(studio, folders):
    before, first = dump(), studio.send(delete("folder", 104))
    assert (first.data["deleted"], dump()) == ({"studio.folder": 3}, before)
    s.Folder.objects.bulk_create([s.Folder(107, "b/z")])
    second = studio.send(delete("folder", 104), confirm=first.data["confirm"])
    assert (second.data["deleted"], s.Folder.objects.count()) == ({"studio.folder": 4}, 7)
    third = studio.send(delete("folder", 104), confirm=second.data["confirm"])
    assert (third.data["deleted"], s.Folder.objects.count()) == ({"studio.folder": 4}, 3)


@pytest.mark.parametrize("answer", [True, False])
def test_the_user_is_asked_again_about_what_was_not_foreseen(studio, folders, user, server, answer):
    client = Author(user, server=server, answers=[True, answer])
    assert client.send(delete("folder", 104)).is_error != answer
    assert "and with it 2 of studio.folder?" in client.questions[1]["params"]["message"]
    assert s.Folder.objects.filter(pk=105).exists() != answer


def test_a_save_that_changes_other_rows_is_held_to_the_scope(studio, folders):
    s.Folder.objects.filter(pk=103).update(is_default=True)
    assert "also change other records" in studio.refusal(update("folder", 101, is_default=True))
    s.Folder.objects.update(is_default=False)
    s.Folder.objects.filter(pk=102).update(is_default=True)
    assert "confirm" in studio.send(update("folder", 101, is_default=True)).data
    other = studio.change(update("folder", 101, is_default=True))["rows"][1]
    assert (other["pk"], other["before"]) == (102, {"is_default": True})


def test_a_trees_numbering_may_change_on_hidden_rows(studio, folders):
    data = studio.send(create("folder", path="c")).data
    assert (data["updated"], data["hidden"]) == ({"studio.folder": 5}, {"updated": 1})


def test_what_a_save_keeps_up_to_date_needs_no_permission_and_is_reported(studio, gig, deny):
    deny("change_gig")
    data = studio.send(create("ticket", gig=101, holder="Cy")).data
    assert (data["rows"][1]["before"], data["rows"][1]["after"]) == ({"seats": 2}, {"seats": 3})
    assert data["hidden"] == {"created": 1}


def test_rows_of_an_undeclared_model_are_counted_and_need_djangos_permission(studio, gig, deny):
    preview = studio.send(delete("gig", 101))
    assert preview.data["hidden"] == {"deleted": 2}
    assert "receipt" not in preview.text
    deny("delete_receipt")
    assert "also delete other records" in studio.refusal(delete("gig", 101))


def test_a_soft_delete_reports_only_what_is_gone(studio):
    album = s.Album.objects.create(title="live")
    s.Track.objects.create(album=album)
    s.Track.objects.create(album=album).delete()
    assert studio.change(delete("album", album.pk))["deleted"] == {"studio.album": 1}
    classic = s.Album.objects.create(title="classic")
    assert "was not deleted" in studio.refusal(delete("album", classic.pk))


def test_a_soft_delete_is_not_blocked_by_rows_that_it_leaves_alone(studio):
    protected, other = (s.Album.objects.create(title="live") for _ in range(2))
    s.Booking.objects.create(album=protected)
    s.Track.objects.create(album=other, is_private=True)
    for album in protected, other:
        assert studio.change(delete("album", album.pk))["deleted"] == {"studio.album": 1}


def test_a_row_that_was_soft_deleted_does_not_keep_its_parent(server, author, deny, monkeypatch):
    monkeypatch.setattr(s.Album, "delete", Model.delete)
    server.model(s.Album, fields=["id"], operations=["delete"])
    server.model(s.Track, fields=["id"])
    for pk in 101, 102:
        s.Track.objects.create(album=s.Album.objects.create(pk=pk)).delete()
    assert author.send(delete("album", 101)).data["hidden"] == {"deleted": 1}
    assert author.change(delete("album", 101))["hidden"] == {"deleted": 1}
    deny("delete_track")
    assert "also delete other records" in author.refusal(delete("album", 102))


def test_text_that_is_passed_by_is_an_error_however_alike(studio, gig, monkeypatch):
    monkeypatch.setattr(s.Gig, "save", lambda gig: None)
    assert "stores 'Jam' in its place" in studio.refusal(update("gig", 101, name="JAM"))


def test_a_hard_delete_that_would_be_refused_is_not_begun(studio, gig, deny, mailoutbox):
    deny("delete_receipt")
    studio.refusal(delete("gig", 101))
    assert not mailoutbox


def test_a_new_record_never_takes_the_place_of_one_that_exists(server, author):
    public = s.Genre.objects.filter(is_private=False)
    options = {"writable_fields": ["name"], "get_queryset": lambda request: public.all()}
    server.model(s.Genre, fields="__all__", operations=ALL, **options)
    s.Genre(name="Jazz", is_private=True).save()
    s.Genre(name="Folk").save()
    for changes in (
        [create("genre", name="Jazz")],
        [create("genre", name="Folk")],
        [update("genre", "folk", name="Jazz")],
        [create("genre", name="Soul"), create("genre", name="SOUL")],
    ):
        assert "one that already exists" in author.refusal(*changes)
    data = author.change(delete("genre", "folk"), create("genre", name="Folk"))
    assert data["deleted"] == data["created"] == {"studio.genre": 1}


def test_a_generic_key_is_held_to_the_scope(server, seller, grant, user):
    server.model(ContentType, fields=["id"])
    grant(user, "contenttypes.view_contenttype")
    options = {"operations": ALL, "writable_fields": ["content_type", "object_id"]}
    server.model(m.Remark, fields="__all__", scoped_by=None, **options)
    kind = ContentType.objects.get_for_model(m.Product).pk
    pk = seller.change(create("remark", content_type=kind, object_id=101))["rows"][0]["pk"]
    hidden, missing = (seller.refusal(update("remark", pk, object_id=key)) for key in (103, 999))
    assert "no trade.product" in hidden
    assert hidden.replace("103", "999") == missing


def test_a_record_of_an_undeclared_subclass_is_reported_once(seller):
    book = m.Book.objects.create(name="Atlas", price=1, pages=9)
    data = seller.change(delete("product", book.pk))
    assert (data["deleted"], data["hidden"]) == ({"trade.product": 1}, {"deleted": 1})


@pytest.fixture
def cables(server, author):
    if connection.vendor == "mysql":
        pytest.skip("Creating a table would commit.")
    connection.cursor().execute(
        "CREATE TABLE studio_cable (id bigint PRIMARY KEY, is_private boolean, "
        "stage_id bigint REFERENCES studio_stage (id) ON DELETE CASCADE, maker text)"
    )
    public = s.Cable.objects.filter(is_private=False)
    server.model(s.Stage, fields="__all__", operations=["delete"])
    server.model(s.Cable, fields="__all__", get_queryset=lambda request: public.all())
    for pk in 101, 102:
        stage = s.Stage.objects.create(pk=pk, code=pk)
        s.Cable.objects.create(pk=pk, stage=stage, is_private=pk == 102)


def test_a_cascade_that_only_the_schema_knows_is_observed(author, cables):
    assert "also delete other records" in author.refusal(delete("stage", 102))
    assert author.send(delete("stage", 101)).data["deleted"]["studio.cable"] == 1
    assert s.Cable.objects.count() == 2


def test_a_row_is_not_put_back_without_the_columns_that_its_model_lacks(author, cables):
    data = author.change(delete("stage", 101))
    assert "cannot be undone" in data["note"]
    assert "columns that the model lacks" in author.undo(data).text


@pytest.mark.parametrize("form", [None, forms.modelform_factory(s.Booking, fields="__all__")])
def test_the_database_fills_in_its_defaults_and_generated_fields(server, author, form):
    options = {"writable_fields": ["seat", "made_at"], "form": form, "scoped_by": None}
    server.model(s.Booking, fields="__all__", operations=ALL, **options)
    rows = author.change(create("booking"), create("booking", seat=5))["rows"]
    assert [row["after"]["place"] for row in rows] == [2, 6]


def test_a_soft_cascade_is_a_delete(studio):
    box = s.Album.objects.create(title="box")
    s.Track.objects.create(album=box)
    data = studio.change(delete("album", box.pk))
    assert (data["deleted"], data["updated"]) == ({"studio.album": 1, "studio.track": 1}, {})
    assert studio.undo(data).data["created"] == {"studio.album": 1, "studio.track": 1}
    s.Track.objects.update(is_private=True)
    assert "also delete other records" in studio.refusal(delete("album", box.pk))


def test_a_key_that_is_set_to_null_is_shown_and_held_to_the_scope(seller):
    m.Order.objects.filter(pk=101).update(referrer=103)
    row = seller.send(delete("customer", 103)).data["rows"][1]
    assert (row["pk"], row["before"], row["after"]) == (101, {"referrer": 103}, {"referrer": None})
    m.Order.objects.filter(pk=105).update(referrer=103)
    assert "also change other records" in seller.refusal(delete("customer", 103))


def test_deleting_a_parent_row_takes_the_subclass_s_permission(seller, deny):
    book = m.Book.objects.create(name="Atlas", price=1, pages=9)
    assert "confirm" in seller.send(delete("product", book.pk)).data
    deny("delete_book")
    assert "which you may not delete" in seller.refusal(delete("product", book.pk))


def test_what_the_database_itself_cascades_to_is_reported_and_undone(server, author):
    for model in s.Venue, s.Room, s.Poster:
        server.model(model, fields="__all__", operations=["delete"])
    s.Poster.objects.create(room=s.Room.objects.create(venue=s.Venue.objects.create(id=1)))
    before, data = dump(), author.change(delete("venue", 1))
    assert data["deleted"] == {"studio.venue": 1, "studio.room": 1}
    assert data["updated"] == {"studio.poster": 1}
    author.undo(data)
    assert dump() == before


def test_a_value_that_is_not_stored_is_an_error(server, author, gig):
    declare(server, writable_fields=["seats"])
    text = author.refusal(update("gig", 101, seats=900))
    assert "- seats: The project's code stores 500 in its place." in text


def test_a_write_that_changes_nothing_says_so(seller):
    data = seller.change(update("order", 101, status="paid"))
    assert (data["updated"], data["rows"]) == ({}, [])


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("loop", "was not saved. A folder cannot be inside itself."),
        ("busy", "was not saved. The store at … refuses."),
        ("far", "was not saved. Only … folders fit in …"),
        ("shut", "changes[0]: The studio.folder was not saved. Permission denied. The archive"),
        ("twice", "was not saved. It is there already."),
        ("opaque", "It refused with Loop (reference "),
        ("bug", "failed on the server"),
    ],
)
def test_a_models_own_refusal_reaches_the_caller_but_no_data_does(studio, path, message):
    text = studio.refusal(create("folder", path=path))
    assert message in text
    assert "s3cret" not in text


def test_a_forms_tidying_leaves_alone_a_field_that_was_not_sent(server, author, gig):
    class GigForm(forms.ModelForm):
        class Meta:
            model, fields = s.Gig, ["name", "notes", "details"]

        def clean_notes(self):
            return self.cleaned_data["notes"].upper()

    s.Gig.objects.update(notes=" soft\r\n", details=[])
    declare(server, form=GigForm)
    author.change(update("gig", 101, name="Session"))
    assert s.Gig.objects.values_list("notes", "details").get() == (" soft\r\n", [])


class Veto(ModelBackend):
    def has_perm(self, user_obj, perm, obj=None):
        if getattr(obj, "holder", "") == "Bob":
            raise PermissionDenied
        return super().has_perm(user_obj, perm)


def test_a_backend_can_veto_a_row(studio, gig, settings):
    settings.AUTHENTICATION_BACKENDS = [f"{__name__}.Veto"]
    studio.change(update("ticket", 101, holder="Al"))
    assert "may not change this" in studio.refusal(update("ticket", 102, holder="Al"))
    assert "also delete studio.ticket" in studio.refusal(delete("gig", 101))


def test_too_large_a_cascade_is_refused_before_its_rows_are_loaded(studio, gig, configure):
    s.Receipt.objects.bulk_create(s.Receipt(gig=gig) for _ in range(60))
    configure(MAX_CHANGED_ROWS=50)
    with CaptureQueriesContext(connection) as queries:
        text = studio.send(delete("gig", 101)).text
    assert "more than one call may: 50 rows" in text
    assert all("LIMIT" in query["sql"] for query in queries if "studio_receipt" in query["sql"])


def test_too_heavy_a_filter_is_refused_before_its_values_are_read(studio, gig, monkeypatch):
    s.Gig.objects.update(notes="x" * 1000)
    monkeypatch.setattr(finding, "MAX_BYTES", 500)
    with CaptureQueriesContext(connection) as queries:
        assert "more than one call may" in studio.send(update("gig", {"id": 101}, name="A")).text
    assert all("LENGTH" in query["sql"] for query in queries if "notes" in query["sql"])


def test_a_filter_passes_by_rows_that_the_queryset_drops_in_python(server, author, folders):
    class Public(QuerySet):
        def __iter__(self):
            return (row for row in super().__iter__() if not row.is_private)

    options = {"writable_fields": ["path"], "get_queryset": lambda request: Public(s.Folder)}
    server.model(s.Folder, fields="__all__", operations=["update"], **options)
    data = author.change(update("folder", {"path__startswith": "a/"}, path="c"))
    assert [row["pk"] for row in data["rows"]] == [102]


def test_too_heavy_a_cascade_is_refused(studio, gig, monkeypatch):
    s.Receipt.objects.update(text="x" * 1000)
    monkeypatch.setattr(cascades, "MAX_BYTES", 1500)
    assert "more than one call may" in studio.send(delete("gig", 101), preview=True).text


@pytest.mark.parametrize("tags", [[], [101, 102]])
def test_links_that_are_not_stored_are_an_error(seller, monkeypatch, tags):
    monkeypatch.setattr(type(m.Product(pk=1).tags), "set", lambda *args: None)
    assert "- tags: The project's code" in seller.refusal(update("product", 102, tags=tags))


def test_sql_that_cannot_be_checked_against_a_scope_is_refused(studio, folders, monkeypatch):
    def save(folder):
        with connection.cursor() as cursor:
            cursor.execute("UPDATE studio_folder SET path = 'x' WHERE id > 0 -- all of them")

    monkeypatch.setattr(s.Folder, "save", save)
    assert "cannot be checked" in studio.refusal(update("folder", 101, path="x"))


def test_a_new_key_need_not_be_of_the_type_that_is_read_back(studio):
    record = studio.call("create_record", model="voucher", values={"holder": "Ann"}).data["record"]
    assert record["id"] == s.Voucher.objects.get().pk


def test_a_value_that_save_changes_in_place_is_reported(studio):
    s.Voucher.objects.bulk_create([s.Voucher("a", "Ann")])
    (row,) = studio.change(update("voucher", "a", holder="Bob"))["rows"]
    assert (row["before"]["trail"], row["after"]["trail"]) == ([], ["Bob"])


def test_an_error_does_not_quote_a_stored_value_that_was_not_sent(server, author, rows):
    form = forms.modelform_factory(m.Order, fields=["priority", "status"])
    options = {"operations": ["update"], "writable_fields": ["priority"], "form": form}
    server.model(m.Order, fields=["id", "priority"], scoped_by=None, **options)
    m.Order.objects.filter(pk=101).update(status="fraud")
    text = author.refusal(update("order", 101, priority=1))
    assert "not valid" in text
    assert "fraud" not in text


def test_a_storage_that_overwrites_loses_no_file(studio, gig, settings, tmp_path):
    backend = "django.core.files.storage.FileSystemStorage"
    storage = {"BACKEND": backend, "OPTIONS": {"allow_overwrite": True}}
    settings.STORAGES = settings.STORAGES | {"default": storage}
    (tmp_path / "a.txt").write_text("Another row's")
    upload = update("gig", 101, poster={"name": "a.txt", "text": "New"})
    studio.refusal(upload, update("gig", 999, notes="x"))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Another row's"]
    studio.change(upload)
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["Another row's", "New"]


def test_links_that_a_save_changes_are_reported_as_far_as_they_are_visible(seller, monkeypatch):
    def save(product, **kwargs):
        Model.save(product, **kwargs)
        product.tags.clear()
        product.tags.add(*{"Bell": [101, 103]}.get(product.name, [102, 103]))

    monkeypatch.setattr(m.Product, "save", save)
    (row,) = seller.change(update("product", 102, price="0.30"))["rows"]
    assert row["after"] == {"price": "0.30"}
    data = seller.change(update("product", 102, name="Gong"), create("product", name="A", price=1))
    changed, new = data["rows"]
    assert (changed["before"]["tags"], changed["after"]["tags"]) == ([101], [102])
    assert new["after"]["tags"] == [102]
    assert not seller.undo(data).is_error
    assert sorted(m.Product.objects.get(pk=102).tags.values_list("pk", flat=True)) == [101, 103]


def test_a_field_that_its_descriptor_protects_is_refused_with_the_reason(studio, gig, monkeypatch):
    class Protected:
        def __get__(self, row, owner):
            return row.__dict__["holder"] if row else self

        def __set__(self, row, value):
            if "holder" in row.__dict__:
                raise AttributeError("s3cret")
            row.__dict__["holder"] = value

    monkeypatch.setattr(s.Ticket, "holder", Protected())
    for change in update("ticket", 101, holder="Cy"), create("ticket", gig=101):
        assert "holder: The model lets only its own methods" in studio.refusal(change)
