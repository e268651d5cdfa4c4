"""What ``mcp init`` writes for other people's apps passes ``check`` and ``doctor``."""

import django
import pytest

from tests.environments import environment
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
        'scoped_by = "order"',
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


@pytest.mark.parametrize("requirement", PROJECTS)
def test_the_draft_passes(requirement, tmp_path):
    settings, urls, labels, line = PROJECTS[requirement]
    name = f"init-{list(PROJECTS).index(requirement)}"
    python = environment(name, requirement, f"django=={django.__version__}")
    (packages,) = python.parent.parent.glob("lib/*/site-packages")
    site = Site(
        tmp_path,
        f"SITE_ID = 1\n{settings}",
        urls=f"import django.apps\nurlpatterns += [path('', include({urls}))]",
        packages=packages,
    )
    site.manage("migrate")
    site.manage("createsuperuser", "--noinput", "--username=root", "--email=root@example.com")

    site.manage("mcp", "init", *labels.split())

    text = (tmp_path / "config/mcp.py").read_text()
    assert line in text
    assert "mcp_app." not in site.run("check", "--tag", "mcp").stderr
    assert f"Models: Read {text.count('@mcp.model(')} of " in site.manage("mcp", "doctor")
