"""django-wiki, with its plugins for attachments, images and notifications."""

import copy

from django.apps import apps
from django.core.files.base import ContentFile
from django.urls import include, path

from tests.settings import TEMPLATES
from tests.views.differential.browser import PICTURE

APPS = [
    *("django.contrib.sites", "django.contrib.humanize", "django_nyt", "mptt", "sekizai"),
    *("sorl.thumbnail", "wiki"),
    *(f"wiki.plugins.{name}" for name in ("attachments", "images", "notifications")),
]
SETTINGS = {"TEMPLATES": copy.deepcopy(TEMPLATES), "LOGIN_URL": "wiki:login"}
SETTINGS["TEMPLATES"][0]["OPTIONS"]["context_processors"] += ["sekizai.context_processors.sekizai"]
NEEDS_MIGRATIONS = False
URL_VALUES = {"path": "tea/", "article_id": 2, "revision_id": 2, "slug": "attachments"}
SCRIPTS = {}


def get_urls():
    return [path("notifications/", include("django_nyt.urls")), path("", include("wiki.urls"))]


def includes(name):
    return name.startswith("wiki:")


def seed(root):
    paths = apps.get_model("wiki.URLPath")
    top = paths.create_root(title="Home")
    tea = paths.create_urlpath(top, "tea", title="Tea", content="# Green\r\n\r\nSteep it.").article
    paths.create_urlpath(top, "milk", title="Milk")
    tea.add_revision(apps.get_model("wiki.ArticleRevision")(title="Teas", content="Black"))
    attachment = apps.get_model("wiki_attachments.Attachment").objects.create(article=tea)
    attachment.articles.add(tea)
    attachment.attachmentrevision_set.create(file=ContentFile(b"Hot", "brew.txt"))
    image = apps.get_model("wiki_images.Image").objects.create(article=tea)
    picture = ContentFile(PICTURE.getvalue(), "leaf.png")
    image.add_revision(apps.get_model("wiki_images.ImageRevision")(image=picture))
