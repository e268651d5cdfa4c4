"""OAuth as a resource server sees it: scopes, and the challenges that name them."""

import copy
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import quote

from django.http import HttpRequest

from mcp_app.auth.authenticators import SignInRequest, authenticators_for
from mcp_app.auth.standings import VerifiedCaller
from mcp_app.core.addresses import site_url
from mcp_app.core.gate import Gate
from mcp_app.core.registry import Registry
from mcp_app.exceptions import Refusal
from mcp_app.runtime.request import Caller, MCPRequest

READ = "mcp:read"
WRITE = "mcp:write"
RESOURCE_METADATA = "/.well-known/oauth-protected-resource"


@dataclass(kw_only=True, eq=False)
class ScopedCaller(VerifiedCaller):
    """A caller whose client can ask the user for more."""

    full_scope: str


class ScopedAuthenticator:
    """Accepts the access tokens of an authorization server, which clients are told about."""

    read_scope = READ
    write_scope = WRITE

    @property
    def scopes(self) -> list[str]:
        return list(dict.fromkeys([self.read_scope, self.write_scope]))

    def __call__(self, request: SignInRequest) -> Caller | None:
        raise NotImplementedError

    def get_issuer(self, request: HttpRequest) -> str:
        raise NotImplementedError

    def make_caller(self, granted: list[str], **fields: Any) -> Caller | None:
        """The scope to write includes reading."""
        if set(self.scopes).isdisjoint(granted):
            return None
        read_only = self.write_scope not in granted
        return ScopedCaller(read_only=read_only, full_scope=" ".join(self.scopes), **fields)


def issuers_for(server: Registry) -> list[ScopedAuthenticator]:
    return [a for a in authenticators_for(server) if isinstance(a, ScopedAuthenticator)]


def challenge(server: Registry, request: MCPRequest, **parameters: str) -> dict[str, str]:
    """Return the ``WWW-Authenticate`` header, which says where to sign in if there is a place."""
    if issuers := issuers_for(server):
        # Under the project's own root, so that it is reached under a path prefix too.
        url = f"{site_url(request)}{RESOURCE_METADATA}{server.path or ''}".rstrip("/")
        parameters["resource_metadata"] = quote(url, safe=":/[]%")
        parameters.setdefault("scope", " ".join(issuers[0].scopes))
    listed = ", ".join(f'{name}="{value}"' for name, value in parameters.items())
    return {"WWW-Authenticate": f"Bearer {listed}".strip()}


def insufficient_scope(server: Registry, request: MCPRequest, scope: str) -> Refusal:
    message = f"The token does not allow this. Sign in again and approve the scope '{scope}'."
    headers = challenge(server, request, error="insufficient_scope", scope=scope)
    return Refusal(403, message, headers=headers)


def offer_step_up(server: Registry, request: MCPRequest, kind: str, name: str) -> None:
    """Raise ``Refusal`` if nothing but its scope keeps a component from the caller."""
    caller = request.caller
    if isinstance(caller, ScopedCaller) and caller.read_only:
        supposed = copy.copy(request)
        supposed.caller = replace(caller, read_only=False)
        supposed.gate = Gate(server, supposed)
        if supposed.gate.get(kind, name) is not None:
            raise insufficient_scope(server, request, caller.full_scope)
