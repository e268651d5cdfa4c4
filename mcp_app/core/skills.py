"""Folders of instructions for the model, served as ``skill://`` resources."""

import hashlib
import mimetypes
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

from django.apps import apps
from django.core import checks

from mcp_app.core.components import Component, Resource
from mcp_app.core.content import Result, resource_contents
from mcp_app.core.context import Call
from mcp_app.inputs import codec

ENTRY = "SKILL.md"
NAME = re.compile(r"(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*")
FRONTMATTER = re.compile(r"---[ \t]*\n(.*?)\n---[ \t]*$", re.S | re.M)
# What every client must accept of one skill.
MAX_FILES, MAX_BYTES = 512, 16 * 1024 * 1024


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SkillFile(Resource):
    path: Path

    @cached_property
    def data(self) -> bytes:
        """Read once, so that what is served is what the digest was made of."""
        return self.path.read_bytes()

    @cached_property
    def manifest(self) -> dict[str, Any]:
        digest = hashlib.sha256(self.data).hexdigest()
        return {"uri": self.uri, "digest": f"sha256:{digest}", "size": len(self.data)}

    def run(self, call: Call) -> Result:
        try:
            contents: str | bytes = self.data.decode()
        except UnicodeDecodeError:
            contents = self.data
        return Result([resource_contents(self.uri, contents, str(self.mime_type))])


class Skill(SkillFile):
    """A skill's ``SKILL.md``. The folder's other files are its children."""

    @cached_property
    def frontmatter(self) -> dict[str, Any]:
        import yaml

        text = self.path.read_text("utf-8-sig", "replace")
        try:
            found = yaml.safe_load(match[1]) if (match := FRONTMATTER.match(text)) else None
            return dict(codec.decode(codec.encode(found))) if isinstance(found, dict) else {}
        except (yaml.YAMLError, ValueError, TypeError):  # Such as 2026-13-01, or the key "on".
            return {}

    @property
    def is_valid(self) -> bool:
        is_named = self.frontmatter.get("name") == self.name and NAME.fullmatch(self.name)
        return bool(is_named and isinstance(self.frontmatter.get("description"), str))

    def get_description(self) -> str:
        return str(self.frontmatter.get("description", ""))

    def is_available(self, request: Any) -> bool:
        return self.is_valid

    def check(self) -> Iterable[checks.CheckMessage]:
        if self.builtin:
            return
        if not self.is_valid:
            yield checks.Warning(
                f"{self.path} is not served, since it does not begin with a name and description.",
                hint=f"Begin it with the lines '---', 'name: {self.name}', 'description: ...' and "
                "'---'. The name is the folder's, in lower-case letters, digits and hyphens.",
                obj=self,
                id="mcp_app.W020",
            )
        sizes = [path.stat().st_size for path in files_in(self.path.parent)]
        if len(sizes) > MAX_FILES or sum(sizes) > MAX_BYTES:
            yield checks.Warning(
                f"Clients may refuse a skill of more than {MAX_FILES} files or 16 MiB.",
                hint=f"Move files out of {self.path.parent}.",
                obj=self,
                id="mcp_app.W021",
            )


def files_in(folder: Path) -> Iterator[Path]:
    """Leave out hidden files, such as ``.env``, and links that lead out of the folder."""
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith((".", "__")) for part in path.relative_to(folder).parts)
        if path.is_file() and not is_hidden and path.resolve().is_relative_to(folder.resolve()):
            yield path


def skills_in(folder: Path, **options: Any) -> Iterator[Component]:
    """Yield the components of each subfolder that has a ``SKILL.md``."""
    for entry in sorted(folder.glob(f"*/{ENTRY}")):
        home = entry.parent
        root = f"skill://{quote(home.name)}"
        uri, markdown = f"{root}/{ENTRY}", "text/markdown"
        yield (skill := Skill(name=home.name, uri=uri, path=entry, mime_type=markdown, **options))
        for path in files_in(home):
            if path != entry:
                name = path.relative_to(home).as_posix()
                yield SkillFile(
                    name=f"{home.name}/{name}",
                    uri=f"{root}/{quote(name)}",
                    path=path,
                    mime_type=mimetypes.guess_type(name)[0] or "application/octet-stream",
                    parent=skill,
                    builtin=skill.builtin,
                )


def is_installed_package(folder: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(folder.parts)


def app_skills() -> Iterator[Component]:
    """The skills of a package from elsewhere were not written for this project, and start off."""
    for app in apps.get_app_configs():
        folder = Path(app.path, "skills")
        yield from skills_in(folder, enabled=not is_installed_package(folder))
