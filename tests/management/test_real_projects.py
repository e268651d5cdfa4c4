"""What ``mcp init`` writes for other people's apps passes ``check`` and ``doctor``."""

import re

import django
import pytest

from tests.environments import ROOT, environment
from tests.management.sites import Site

pytestmark = [pytest.mark.services, pytest.mark.timeout(600)]

OSCAR = """
import oscar
from oscar.defaults import *
INSTALLED_APPS += [app for app in oscar.INSTALLED_APPS if app not in INSTALLED_APPS]
INSTALLED_APPS += ["sorl.thumbnail"]
HAYSTACK_CONNECTIONS = {"default": {"ENGINE": "haystack.backends.simple_backend.SimpleEngine"}}
"""
HELPDESK = """
INSTALLED_APPS += ["django.contrib.sites", "django.contrib.humanize", "rest_framework", "helpdesk"]
HELPDESK_TEAMS_MODE_ENABLED = False
"""
WAGTAIL = """
parts = "contrib.redirects contrib.forms sites users snippets documents images search admin"
INSTALLED_APPS += [f"wagtail.{part}" for part in parts.split()] + ["wagtail", "taggit"]
WAGTAIL_SITE_NAME, WAGTAILADMIN_BASE_URL = "Site", "http://localhost"
"""
WIKI = """
INSTALLED_APPS += ["django.contrib.sites", "django.contrib.humanize", "django_nyt", "mptt"]
INSTALLED_APPS += ["sekizai", "sorl.thumbnail", "wiki", "wiki.plugins.attachments"]
TEMPLATES[0]["OPTIONS"]["context_processors"] += ["sekizai.context_processors.sekizai"]
"""
PROJECTS = {
    "django-oscar[sorl-thumbnail]==4.2": (
        OSCAR,
        "django.apps.apps.get_app_config('oscar').urls[0]",
        "address analytics basket catalogue communication customer offer order partner payment "
        "reviews shipping voucher wishlists",
        "own = rows.filter(order__user=request.user)",
    ),
    "django-helpdesk==2.6.1": (HELPDESK, "'helpdesk.urls'", "helpdesk", 'scoped_by = "ticket"'),
    "wagtail<8": (
        WAGTAIL,
        "'wagtail.urls'",
        "wagtailcore wagtaildocs wagtailimages wagtailforms wagtailredirects taggit",
        'scoped_by = "page"',
    ),
    "wiki<1": (WIKI, "'wiki.urls'", "wiki wiki_attachments django_nyt", 'scoped_by = "article"'),
}


def set_up(requirement, folder):
    settings, urls, *_ = PROJECTS[requirement]
    name = f"init-{list(PROJECTS).index(requirement)}"
    python = environment(name, requirement, f"django=={django.__version__}")
    (packages,) = python.parent.parent.glob("lib/*/site-packages")
    site = Site(
        folder,
        f"SITE_ID = 1\n{settings}",
        urls=f"import django.apps\nurlpatterns += [path('', include({urls}))]",
        packages=packages,
    )
    site.manage("migrate")
    site.manage("createsuperuser", "--noinput", "--username=root", "--email=root@example.com")
    return site


@pytest.mark.parametrize("requirement", PROJECTS)
def test_the_draft_passes(requirement, tmp_path):
    site, (*_, labels, line) = set_up(requirement, tmp_path), PROJECTS[requirement]

    site.manage("mcp", "init", *labels.split())

    text = (tmp_path / "config/mcp.py").read_text()
    assert line in text
    assert "mcp_app." not in site.run("check", "--tag", "mcp").stderr
    assert f"Models: Read {text.count('@mcp.model(')} of " in site.manage("mcp", "doctor")


EDIT = """
import json
from django.contrib.auth.models import User
from django.test import Client as Browser
from wagtail.models import Page
from mcp_app.testing import Client

root, home = User.objects.get(), Page.objects.get(depth=2)
home.add_child(instance=Page(title="Unfinished", live=False))
client, seen = Client(root), []

def look():
    rows = client.call("query_records", model="wagtailcore.page", filter={"id__gt": 1}).data["rows"]
    seen.append([row["title"][:7] for row in rows])

draft = client.call("draft_title", page=home.pk, title="Fresh").data
held = client.call("publish", page=home.pk, **draft).data
look()
browser = Browser(headers={"host": "localhost"})
browser.force_login(root)
browser.post(held["approval_url"], {"approve": "", "round": "0"})
look()
print(json.dumps(seen))
"""


def test_the_guide_to_a_cms_works_on_wagtail(tmp_path):
    site = set_up("wagtail<8", tmp_path)
    site.append("config/urls.py", 'urlpatterns.insert(0, path("", include("mcp_app.urls")))')
    guide = (ROOT / "docs/cms.md").read_text()
    site.append("config/mcp.py", re.search(r"```python\n(.*?)```", guide, re.S)[1])

    assert site.evaluate(EDIT) == [["Welcome"], ["Fresh"]]
