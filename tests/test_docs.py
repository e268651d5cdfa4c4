"""Runs each page's Python examples, in order, on the demo shop with an empty server."""

import inspect
import os
import re
import subprocess
import sys
import traceback
import unittest
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [
    str(page.relative_to(ROOT))
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text() and page.name != "cms.md"  # That one runs on Wagtail.
]
# These parts of a project cannot be swapped into one that is running.
FRAGMENT = re.compile(r"#.*\b(settings|asgi|wsgi|urls|celery)\.py")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    environment = os.environ | {
        "DJANGO_SETTINGS_MODULE": "project.settings",
        "ENV_FILE": str(folder / ".env"),
        "DATABASE_URL": f"sqlite:///{folder / 'db.sqlite3'}",
    }
    command = [sys.executable, "-m", "tests.test_docs", folder]
    subprocess.run(command, env=environment, cwd=ROOT, check=True)
    return {page: (folder / Path(page).name).read_text() for page in PAGES}


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_run(outcomes, page):
    assert outcomes[page] == "ran", outcomes[page]


def run_page(page):
    from django.contrib.auth.models import User
    from django.core.management import call_command

    from mcp_app import mcp
    from mcp_app.core.registry import served
    from mcp_app.testing import Client

    mcp.__dict__.clear()
    mcp.__init__("default")
    namespace = {"__name__": "project.shop.example"}
    for block in re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M):
        code = compile(block, page, "exec")
        if not FRAGMENT.match(block):
            exec(code, namespace)
    call_command("check", fail_level="WARNING", tags=["mcp"])
    admin = User.objects.get(username="admin")
    for server in served.values():
        if "tool" in server.index.kinds:
            Client(admin, server=server).tools()
    fixtures = {"admin_user": admin, "db": None, "rep": User.objects.get(username="rep")}
    for name, value in namespace.items():
        if name.startswith("test_"):
            value(*(fixtures[parameter] for parameter in inspect.signature(value).parameters))
        elif inspect.isclass(value) and issubclass(value, unittest.TestCase):
            for case in unittest.defaultTestLoader.loadTestsFromTestCase(value):
                case.debug()


def run_pages(folder):
    import django
    from django.core.management import call_command
    from django.db import connection
    from django.test import TestCase

    django.setup()
    call_command("migrate", verbosity=0)
    call_command("seed", password="only-for-tests")
    connection.close()
    for page in PAGES:
        if os.fork():
            os.wait()
            continue
        try:
            TestCase._enter_atomics()  # Never left, so the next page finds the shop as seeded.
            run_page(page)
            outcome = "ran"
        except BaseException:
            outcome = traceback.format_exc()
        (folder / Path(page).name).write_text(outcome)
        os._exit(0)


if __name__ == "__main__":
    run_pages(Path(sys.argv[1]))
