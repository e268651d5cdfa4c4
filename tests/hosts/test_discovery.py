import sys

from django.apps import apps


def test_declarations_beside_the_urlconf_are_found(settings, tmp_path, monkeypatch):
    (tmp_path / "appless").mkdir()
    (tmp_path / "appless" / "mcp.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    settings.ROOT_URLCONF = "appless.urls"
    apps.get_app_config("mcp_app").ready()
    assert "appless.mcp" in sys.modules
