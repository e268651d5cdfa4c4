from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from django.apps import AppConfig, apps
from django.conf import settings
from django.core.management.base import CommandError
from django.db import DatabaseError, connections, router

from mcp_app.auth.checks import route_fault
from mcp_app.checks.health import examine_database
from mcp_app.core.registry import DEFAULT
from mcp_app.core.skills import is_installed_package
from mcp_app.exceptions import did_you_mean
from mcp_app.management.base import Action
from mcp_app.management.drafts.fields import can_show
from mcp_app.management.drafts.scopes import guess_scopes
from mcp_app.management.drafts.source import draft

ASGI_LINES = """\
Nothing serves the endpoint yet. In asgi.py:

    from mcp_app.asgi import with_mcp
    application = with_mcp(application)
"""
URL_LINES = """\
For runserver, gunicorn and other WSGI servers, and for OAuth, add to urls.py:

    from django.urls import include, path
    urlpatterns = [path("", include("mcp_app.urls")), *urlpatterns]
"""


def app_named(text: str) -> AppConfig:
    named = {name.lower(): app for app in apps.get_app_configs() for name in (app.name, app.label)}
    if (name := text.strip().rstrip("/\\").lower()) not in named:
        raise CommandError(f"No installed app is called {text!r}.{did_you_mean(name, named)}")
    if named[name].name == "mcp_app":
        raise CommandError("A client must not reach its own tokens and switches. Name other apps.")
    return named[name]


def is_own(app: AppConfig) -> bool:
    return app.name != "mcp_app" and not is_installed_package(Path(app.path))


def has_table(model: Any) -> bool:
    """Migrating makes no table for an unmanaged model, such as a view for another database."""
    if model._meta.proxy or model._meta.managed:
        return not model._meta.proxy
    try:
        tables = connections[router.db_for_read(model)].introspection.table_names(
            include_views=True
        )
    except DatabaseError:
        return True
    # One that is named with its schema is not listed.
    return model._meta.db_table in tables or "." in model._meta.db_table


def project_folder() -> Path | None:
    """Where an mcp.py is found, beside urls.py, for apps that came from elsewhere."""
    package = getattr(settings, "ROOT_URLCONF", "").rpartition(".")[0]
    folder = package and Path(next(iter(import_module(package).__path__)))
    return folder if folder and not is_installed_package(folder) else None


class Command(Action):
    help = "Write a first mcp.py for each of the project's apps. It overwrites nothing."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "labels", nargs="*", metavar="APP", help="By default, the project's own."
        )

    def check(self) -> None:
        """A project that is not set up yet is what this is for."""

    def handle(self, **options: Any) -> None:
        if self.server.name != DEFAULT:
            raise CommandError("It writes for the default server. Leave out --server.")
        named = list(dict.fromkeys(map(app_named, options["labels"])))
        self.write_files(named or list(filter(is_own, apps.get_app_configs())))
        others = [a.label for a in apps.get_app_configs() if not is_own(a) and [*a.get_models()]]
        if not named and (others := [label for label in others if label != "mcp_app"]):
            self.stdout.write(f"Installed packages are left out unless named: {' '.join(others)}")
        for step in self.next_steps():
            self.stdout.write(f"\n{step}")

    def write_files(self, chosen: list[AppConfig]) -> None:
        folders: dict[Path | None, list[AppConfig]] = defaultdict(list)
        for app in chosen:
            folders[Path(app.path) if is_own(app) else project_folder()].append(app)
        components: Any = self.server.index.by_kind["model"].values()
        present = {each.resource.model: each.resource for each in components}
        models = {}
        for folder, group in folders.items():
            if folder and ((folder / "mcp.py").exists() or (folder / "mcp").is_dir()):
                labels = ", ".join(app.label for app in group)
                self.stdout.write(f"Left alone, since it is there: {folder / 'mcp.py'} ({labels})")
                continue
            found = (model for app in group for model in app.get_models())
            models[folder] = [m for m in found if has_table(m) and m not in present]
        declared = {*present, *(m for group in models.values() for m in group if can_show(m))}
        restricted = [model for model, resource in present.items() if resource.restricts_rows]
        guesses = guess_scopes(declared, restricted)
        for folder, new in models.items():
            if text := draft(folders[folder], new, guesses, declared):
                self.save(folder, text)

    def save(self, folder: Path | None, text: str) -> None:
        if folder is None:
            self.stdout.write(f"Put this in the mcp.py of one of your own apps:\n\n{text}")
            return
        try:
            with (folder / "mcp.py").open("x", encoding="utf-8") as file:
                file.write(text)
        except OSError as error:
            raise CommandError(f"Cannot write {folder / 'mcp.py'}: {error.strerror}.") from None
        models, scopes = text.count("@mcp.model("), text.count("# CONFIRM")
        self.stdout.write(f"Wrote {file.name} (models: {models}; scopes to confirm: {scopes})")

    def next_steps(self) -> Iterator[str]:
        folder = project_folder()
        entries = [path.read_bytes() for path in folder.glob("[aw]sgi.py")] if folder else []
        if route_fault(str(self.server.path)):
            if not any(b"with_mcp" in entry for entry in entries):
                yield ASGI_LINES
            yield URL_LINES
        yield from (finding.mend for finding in examine_database() if not finding.ok)
        yield "Read what was written. Then: manage.py mcp doctor; manage.py mcp token USERNAME"
