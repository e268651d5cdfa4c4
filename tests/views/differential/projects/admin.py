"""Every add and change page of the stock admin."""

from django.apps import apps
from django.contrib import admin
from django.core.files.base import ContentFile
from django.urls import path

APPS = ["django.contrib.sites", "django.contrib.flatpages", "tests.views.differential.library"]
SETTINGS = {"TIME_ZONE": "Europe/Berlin"}
NEEDS_MIGRATIONS = False
URL_VALUES = {
    "admin:library_shelf_change": {"object_id": "top"},
    "admin:library_club_change": {"object_id": "00000000-0000-0000-0000-000000000001"},
    "admin:library_audiobook_change": {"object_id": 2},
    "admin:auth_user_change": {"object_id": 2},
    "id": 2,
}
SCRIPTS = {}


def get_urls():
    return [path("admin/", admin.site.urls)]


def includes(name):
    return name.endswith(("_add", "_change")) and "mcp_app" not in name


def seed(root):
    def make(label, **values):
        return apps.get_model(label if "." in label else f"library.{label}").objects.create(
            **values
        )

    moment = "2020-07-01T22:30:00Z"
    make("auth.Group", name="Readers").user_set.add(2)
    make("flatpages.FlatPage", url="/about/", title="About").sites.add(1)
    ada, bo = (
        make("Author", name="Ada", born="1815-12-10", is_living=False),
        make("Author", name="Bo"),
    )
    top, _ = make("Shelf", slug="top"), make("Shelf", slug="low")
    book = make(
        "Book",
        title='Notes & "sketches"',
        blurb="One\r\n\r\n<Two>",
        binding="soft",
        published=moment,
        extra={"n": [1]},
        sample=ContentFile(b"Once", "sample.txt"),
        author=ada,
    )
    book.editors.add(bo)
    book.shelves.add(top)
    make("Chapter", book=book, title="A", is_free=False, released=moment).readers.add(ada, bo)
    make("Chapter", book=book, title="B", scan=ContentFile(b"B", "b.txt"))
    make("Cover", book=book, image="cover.png")
    make("Audiobook", title="Aloud", binding="hard", author=ada, narrator=bo).editors.add(ada, bo)
    make("Membership", club=make("Club", id=1, name="Engines"), author=ada, joined="2020-01-02")
    make("Note", subject=ada, text="Prolific")
