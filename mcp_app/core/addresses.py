"""Where a server is reached, and the text that sets up each client for it."""

import json
import shlex
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.http import HttpRequest
from django.utils.text import slugify

from mcp_app.conf import conf
from mcp_app.core.registry import DEFAULT, Registry, served

NO_TOKEN = "YOUR_TOKEN"
CLIENTS = {
    "claude-code": "Claude Code",
    "claude-desktop": "Claude Desktop",
    "codex": "Codex",
    "cursor": "Cursor",
    "gemini-cli": "Gemini CLI",
    "vscode": "VS Code",
}


def site_url(request: HttpRequest | None = None) -> str:
    """The project's root. ``PUBLIC_URL`` may name that, or the default server's endpoint."""
    if conf.PUBLIC_URL:
        scheme, _, address = conf.PUBLIC_URL.strip().rstrip("/").partition("://")
        return f"{scheme}://{address.removesuffix('/' + conf.PATH.strip('/'))}"
    # A command or stdio has only a made-up request, which knows no port.
    if request is None or (
        getattr(request, "is_local", False) and is_loopback(request.headers["host"])
    ):
        return "http://127.0.0.1:8000" + (settings.FORCE_SCRIPT_NAME or "").rstrip("/")
    return request.build_absolute_uri(request.path.removesuffix(request.path_info) + "/")[:-1]


def endpoint_url(server: Registry, request: HttpRequest | None = None) -> str:
    return f"{site_url(request)}{server.path}"


def issuer_path() -> str:
    """Our sign-in has a path of its own, so that the host's authorization server keeps the root."""
    return f"{str(served[DEFAULT].path).rstrip('/')}/oauth"


def issuer_url(request: HttpRequest) -> str:
    return site_url(request) + issuer_path()


def account_path() -> str:
    """Each user's own page. The other pages for users are below it."""
    return f"/{conf.PATH.strip('/')}".rstrip("/") + "/account"


def account_url(request: HttpRequest | None = None) -> str:
    return f"{site_url(request)}{account_path()}/"


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ip_address(host or "").is_loopback
    except ValueError:
        return False


def canonical(url: str) -> str:
    """One spelling of an audience: case, a default port and a last slash do not tell two apart."""
    scheme, _, rest = url.strip().partition("://")
    authority, slash, path = rest.partition("/")
    scheme = scheme.lower()
    authority = authority.lower().removesuffix({"http": ":80", "https": ":443"}.get(scheme, ""))
    return f"{scheme}://{authority}{slash}{path}".rstrip("/")


def client_setup(client: str, server: Registry, url: str, token: str = NO_TOKEN) -> str:
    """With an empty ``token``, the client is left to sign in."""
    name = slugify(server.title) or "django"
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    remote = {"url": url} | ({"headers": headers} if token else {})
    add = ["mcp", "add", "--transport", "http", name, url]
    add += ["--header", f"Authorization: Bearer {token}"] if token else []
    match client:
        case "claude-code":
            return shlex.join(["claude", *add])
        case "gemini-cli":
            return shlex.join(["gemini", *add, "--scope", "user"])
        case "codex":  # Its command cannot store a token.
            lines = [f"[mcp_servers.{name}]", f"url = {json.dumps(url)}"]
            lines += [f"http_headers.{key} = {json.dumps(value)}" for key, value in headers.items()]
            return "\n".join(lines)
        case "vscode":
            return json.dumps({"servers": {name: {"type": "http", **remote}}}, indent=2)
        case "claude-desktop":
            return json.dumps({"mcpServers": {name: bridge(url, token)}}, indent=2)
    return json.dumps({"mcpServers": {name: remote}}, indent=2)


def bridge(url: str, token: str) -> dict[str, Any]:
    """Claude Desktop's file takes only commands, and mangles a space inside an argument."""
    arguments = ["-y", "mcp-remote", url]
    arguments += ["--header", "Authorization:${AUTHORIZATION}"] if token else []
    arguments += ["--allow-http"] if urlsplit(url).scheme == "http" else []
    environment = {"env": {"AUTHORIZATION": f"Bearer {token}"}} if token else {}
    return {"command": "npx", "args": arguments, **environment}
