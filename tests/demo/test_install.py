"""The package, installed outside the checkout, with the documented set-up lines and no more."""

import re

import pytest

from tests import environments
from tests.demo.users import OfficialClient, Terminal, browser
from tests.environments import ROOT

pytestmark = pytest.mark.services

PASSWORD = "only for this test"
ADDITIONS = {
    "mysite/settings.py": 'INSTALLED_APPS += ["notes", "mcp_app"]',
    "mysite/asgi.py": """
from mcp_app.asgi import with_mcp
application = with_mcp(get_asgi_application())
""",
    "mysite/urls.py": """
from notes.views import hello
urlpatterns += [path("hello/<name>/", hello, name="hello")]
""",
    "notes/models.py": """
class Note(models.Model):
    text = models.CharField(max_length=100)
""",
    "notes/views.py": """
from django.http import HttpResponse
def hello(request, name):
    return HttpResponse(f"<h1>Hello</h1><p>from {request.user}</p>")
""",
    "notes/mcp.py": """
from mcp_app import mcp
from notes.models import Note
mcp.model(Note, fields=["id", "text"])
mcp.view("hello")
""",
}


def wheel(folder):
    # Through the source distribution, so that a file missing from either shows.
    environments.uv("build", "--out-dir", folder / "dist")
    return next((folder / "dist").glob("*.whl"))


def repository(folder):
    return f"git+file://{ROOT}"


@pytest.fixture(params=[wheel, repository])
def project(request, tmp_path):
    python = environments.create(tmp_path / "venv", request.param(tmp_path))
    terminal = Terminal(tmp_path, python, DJANGO_SUPERUSER_PASSWORD=PASSWORD)
    terminal.run(python, "-m", "django", "startproject", "mysite", ".")
    terminal.manage("startapp", "notes")
    for name, lines in ADDITIONS.items():
        with (tmp_path / name).open("a") as file:
            print(lines, file=file)
    terminal.manage("makemigrations", "notes")
    terminal.manage("migrate")
    terminal.manage("createsuperuser", "--noinput", "--username=admin", "--email=a@example.com")
    terminal.manage("shell", "-c", "Note.objects.create(text='Buy milk')")
    return terminal


def test_new_project_serves_a_model_a_view_and_the_admin(project):
    token = project.manage("mcp", "token", "admin")

    with project.serving(), OfficialClient(project.site, token) as client:
        assert client.read("django://notes/note/1") == {"id": 1, "text": "Buy milk"}
        assert client.text("hello", name="there") == "# Hello\n\nfrom admin"

        with browser(project.site, "admin", PASSWORD) as session:
            index = session.get("/admin/mcp_app/").text
            links = set(re.findall(r'href="(/admin/mcp_app/[^"]+)"', index))
            pages = "".join(session.get(link).raise_for_status().text for link in links)
            assert "notes.note" in pages
            assets = set(re.findall(r'"(/static/[^"]+)"', pages))
            assert any("mcp_app" in asset for asset in assets)
            for asset in assets:
                session.get(asset).raise_for_status()
