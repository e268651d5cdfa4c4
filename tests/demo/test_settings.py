import json
import os
import stat

import environ
import pytest

from project import envfile
from tests.demo.users import Terminal
from tests.environments import ROOT

SHOW = """
import json, project.settings as s
print(json.dumps({name: getattr(s, name) for name in dir(s) if name.isupper()}, default=str))
"""


def settings(folder, **variables):
    terminal = Terminal(ROOT, ENV_FILE=str(folder / ".env"), **variables)
    return json.loads(terminal.run(terminal.python, "-c", SHOW))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_env_file_saved_on_windows_is_read(tmp_path, encoding):
    lines = ["DEBUG = True ", "# Café", "SECRET_KEY=", 'PUBLIC_URL="https://shop.example"']
    (tmp_path / ".env").write_bytes("\r\n".join(lines).encode(encoding))

    first = settings(tmp_path)

    assert first["DEBUG"] is True
    assert first["MCP"]["PUBLIC_URL"] == "https://shop.example"
    assert "shop.example" in first["ALLOWED_HOSTS"]
    assert len(first["SECRET_KEY"]) == 64
    assert settings(tmp_path) == first
    assert stat.S_IMODE((tmp_path / ".env.generated").stat().st_mode) == 0o600


def test_env_file_in_a_legacy_encoding_is_refused_with_the_mend(tmp_path):
    (tmp_path / ".env").write_bytes("SECRET_KEY=café!".encode("cp1252"))

    with pytest.raises(AssertionError, match="Save it as UTF-8"):
        settings(tmp_path)


def test_example_file_changes_nothing_and_loses_no_secret(tmp_path):
    first = settings(tmp_path)
    (tmp_path / ".env").write_text((ROOT / ".env.example").read_text())
    second = settings(tmp_path)

    assert first == second
    assert first["DEBUG"] is False
    (other := tmp_path / "other").mkdir()
    assert settings(other)["SECRET_KEY"] != first["SECRET_KEY"]


def test_services_come_from_the_environment(tmp_path):
    redis = "redis://127.0.0.1:6390/2"
    found = settings(
        tmp_path, SECRET_KEY="given", REDIS_URL=redis, DATABASE_URL="postgres://shop@127.0.0.1/shop"
    )

    assert found["DATABASES"]["default"]["ENGINE"] == "django.db.backends.postgresql"
    assert found["CHANNEL_LAYERS"]["default"]["CONFIG"]["hosts"] == [redis]
    assert found["CELERY_BROKER_URL"] == redis
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("written", "meant"),
    [("a  # b", "a"), ("a#b", "a#b"), ('"a # b"', "a # b"), ("'a' # b", "a"), (" # b", None)],
)
def test_a_comment_is_no_part_of_a_value(tmp_path, monkeypatch, written, meant):
    monkeypatch.setattr(os, "environ", variables := {})
    monkeypatch.setattr(environ.Env, "ENVIRON", variables)
    (tmp_path / ".env").write_text(f"NAME={written}")
    envfile.load(tmp_path / ".env")
    assert variables.get("NAME") == meant
