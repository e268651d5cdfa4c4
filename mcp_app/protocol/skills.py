"""The Skills extension. Its files are read as any resource is."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote

from mcp_app.core.components import Component
from mcp_app.core.skills import Skill, SkillFile
from mcp_app.exceptions import quote
from mcp_app.protocol.rpc import RPC, invalid_params, member

EXTENSION = "io.modelcontextprotocol/skills"


def extension(resources: Iterable[Component]) -> dict[str, Any]:
    has_skills = any(isinstance(resource.real, Skill) for resource in resources)
    return {EXTENSION: {"directoryRead": True}} if has_skills else {}


def files(rpc: RPC) -> list[SkillFile]:
    reals = (resource.real for resource in rpc.request.gate.visible("resource"))
    return [real for real in reals if isinstance(real, SkillFile)]


def entries(rpc: RPC) -> list[dict[str, Any]]:
    manifests = defaultdict(list)
    for file in files(rpc):
        manifests[file if isinstance(file, Skill) else file.parent].append(file.manifest)
    return [
        {"uri": skill.uri, "frontmatter": skill.frontmatter, "resources": resources}
        for skill, resources in manifests.items()
        if isinstance(skill, Skill)
    ]


def refuse_cursor(rpc: RPC) -> None:
    if member(rpc.params, "cursor", str, ""):
        raise invalid_params("This list has one page. Ask again without the cursor.")


def list_skills(rpc: RPC) -> dict[str, Any]:
    refuse_cursor(rpc)
    return {"skills": entries(rpc)}


def get(rpc: RPC) -> dict[str, Any]:
    uri = member(rpc.params, "uri", str)
    for entry in entries(rpc):
        if entry["uri"] == uri:
            return {"skill": entry}
    raise invalid_params(f"Unknown skill {quote(uri)}. Give a uri from skills/list.")


def read_directory(rpc: RPC) -> dict[str, Any]:
    refuse_cursor(rpc)
    uri = member(rpc.params, "uri", str)
    folder, children = f"{uri.rstrip('/')}/", {}
    for file in files(rpc):
        if file.uri.startswith(folder) and folder.count("/") > 2:
            name, is_folder, _ = file.uri.removeprefix(folder).partition("/")
            kind = "inode/directory" if is_folder else file.mime_type
            children[name] = {"uri": folder + name, "name": unquote(name), "mimeType": kind}
    if not children:
        raise invalid_params(f"{quote(uri)} is no folder of a skill, such as skill://NAME.")
    return {"resources": list(children.values())}
