"""Projects that differ from the stock one, each in a process of its own."""

import subprocess
import sys

from tests.live import ROOT

SET_UP = """
import sys
import django
from django.conf import settings
from django.core.management import call_command
from tests import settings as usual

options = {name: value for name, value in vars(usual).items() if name.isupper()}
options["DATABASES"] = {
    "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:", "ATOMIC_REQUESTS": True}
}
apps = [app for app in usual.INSTALLED_APPS if not app.startswith("tests.")]
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", SET_UP + code], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_project_without_the_admin():
    run("""
apps.remove("django.contrib.admin")
settings.configure(**options | {"INSTALLED_APPS": apps, "ROOT_URLCONF": "mcp_app.urls"})
django.setup()
from django.contrib.auth.models import User
from mcp_app import mcp
from mcp_app.testing import Client

mcp.tool(name="ping")(lambda: "pong")
call_command("migrate", skip_checks=False)
client = Client(User.objects.create_user("clerk"))
assert client.call("ping").text == "pong"
call_command("mcp", "disable", "ping")
assert not client.tools()
assert "mcp_app.admin" not in sys.modules
""")


def test_custom_user_model_in_another_language():
    run("""
options |= {"AUTH_USER_MODEL": "members.Member", "USE_THOUSAND_SEPARATOR": True}
options |= {"LANGUAGE_CODE": "de", "ALLOWED_HOSTS": ["testserver"]}
options |= {"INSTALLED_APPS": [*apps, "tests.admin.members"]}
apps = options["INSTALLED_APPS"]
settings.configure(**options, MIGRATION_MODULES={app.split(".")[-1]: None for app in apps})
django.setup()
heavy = {"celery", "mcp_types", "pydantic.main", "mcp_app.protocol", "mcp_app.checks.health"}
assert not heavy & set(sys.modules), heavy & set(sys.modules)

from django.db import transaction
from django.test import Client
from mcp_app import mcp
from mcp_app.models import Token
from tests.admin.members.models import Member
from tests.admin.pages import ROOT, at, parse, text

mcp.tool(name="ping")(lambda: "pong")
call_command("migrate", run_syncdb=True, verbosity=0, skip_checks=False)
with transaction.atomic():  # As in a test, so that no thread looks for this database.
    client = Client()
    client.force_login(Member.objects.create(email="it@example.com"))
    rep = Member.objects.create(email="sales@example.com")
    Token.objects.issue(rep, pk=1234)
    assert text(client.post(f"{ROOT}token/add/", {"owner": "Sales@example.com"}), "#secret")
    assert rep.mcp_tokens.count() == 2
    assert "pong" in text(client.post(at("tool:ping", "try", "default"), {"run": 1}), "#trial")
    client.post(at("tool:ping", "switch", "default"), {"enabled": 0})
    links = parse(client.get(f"{ROOT}token/1234/change/")).select(".object-tools a[href*='?']")
    calls, view_as = (link["href"] for link in links)
    assert "token:1234" in calls
    assert "switched off" in text(client.get(view_as))
    for page in ("token/?q=sales", "auditentry/", "switch/default:tool:ping/history/"):
        assert "@example.com" in text(client.get(ROOT + page))
    chart = parse(client.get(f"{ROOT}overview/")).select_one("figure svg")
    assert chart["viewbox"] == "0 0 240 100"
""")
