import base64
import hashlib

import pytest
from django.apps import apps

from mcp_app import ProtocolError, Server
from mcp_app.core.skills import app_skills, skills_in
from mcp_app.models import Switch
from mcp_app.testing import Client

ENTRY = "skill://refunds/SKILL.md"
FILES = {
    # As Notepad saves it.
    "refunds/SKILL.md": "\ufeff---\r\nname: refunds\r\ndescription: Give money back\r\n"
    "metadata:\r\n  version: '2'\r\n---\r\nAsk why.\r\n".encode(),
    "refunds/forms/für {you}.md": b"Dear",
    "refunds/logo.png": b"\x89PNG\xff",
    "refunds/.env": b"KEY=1",
    "broken/SKILL.md": b"---\nname: [\n---\n",
    "broken/notes.md": b"Unfinished",
}


@pytest.fixture
def server(tmp_path):
    for name, content in FILES.items():
        (path := tmp_path / "skills" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    (tmp_path / "private.txt").write_text("Private")
    (tmp_path / "skills/refunds/link.txt").symlink_to(tmp_path / "private.txt")
    server = Server("skilled")
    server.add(*skills_in(tmp_path / "skills"))
    return server


@pytest.fixture
def client(server, admin_user):
    return Client(admin_user, server=server)


def test_the_manifest_is_of_the_bytes_that_are_served(client):
    (skill,) = client.request("skills/list")["skills"]

    assert skill == client.request("skills/get", uri=ENTRY)["skill"]
    assert skill["frontmatter"] == {
        "name": "refunds",
        "description": "Give money back",
        "metadata": {"version": "2"},
    }
    served = []
    for file in skill["resources"]:
        (item,) = client.read(file["uri"]).content
        served.append(data := base64.b64decode(item.get("blob", "")) or item["text"].encode())
        assert file["digest"] == f"sha256:{hashlib.sha256(data).hexdigest()}"
        assert file["size"] == len(data)
    assert served == list(FILES.values())[:3]


def test_folders_can_be_read(client):
    extensions = client.request("server/discover")["capabilities"]["extensions"]
    assert extensions == {"io.modelcontextprotocol/skills": {"directoryRead": True}}

    def read(uri):
        children = client.request("resources/directory/read", uri=uri)["resources"]
        return {child["name"]: child["mimeType"] for child in children}

    assert read("skill://refunds") == {
        "SKILL.md": "text/markdown",
        "forms": "inode/directory",
        "logo.png": "image/png",
    }
    assert list(read("skill://refunds/forms")) == ["für {you}.md"]
    for uri in ENTRY, "skill://", "skill://broken", "skill://refunds/..":
        with pytest.raises(ProtocolError, match="no folder"):
            read(uri)


def test_a_skill_that_is_switched_off_takes_its_files_with_it(client):
    Switch.objects.create(server="skilled", key="resource:refunds", enabled=False)

    assert client.request("skills/list")["skills"] == []
    assert client.resources() == {}
    with pytest.raises(ProtocolError, match="Unknown skill"):
        client.request("skills/get", uri=ENTRY)


def test_a_skill_without_its_heading_is_reported(server):
    (message,) = [message for component in server.index for message in component.check()]
    assert message.id == "mcp_app.W020" and "name: broken" in message.hint


@pytest.mark.parametrize("line", ["date: 2026-13-01", "on: call", "a: ["])
def test_a_heading_that_cannot_be_read_is_reported_and_breaks_nothing(tmp_path, line):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/SKILL.md").write_text(f"---\nname: a\ndescription: A.\n{line}\n---\n")
    (skill,) = skills_in(tmp_path)
    assert [message.id for message in skill.check()] == ["mcp_app.W020"]


def test_the_skills_of_installed_packages_start_off(server, tmp_path, monkeypatch):
    app = apps.get_app_config("sessions")
    for folder, enabled in (tmp_path, True), (tmp_path / "site-packages", False):
        if not enabled:
            folder.symlink_to(tmp_path)
        monkeypatch.setattr(app, "path", str(folder))
        assert [s.enabled for s in app_skills() if s.uri == ENTRY] == [enabled]
