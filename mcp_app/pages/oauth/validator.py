"""Our answers to the questions that oauthlib asks about a request.

oauthlib only judges. It logs what it handles, so it sees codes and tokens only as they are stored,
and ``grants`` makes the new ones.
"""

import re
from base64 import b64decode
from typing import Any
from urllib.parse import unquote_plus

from django.http import HttpRequest
from oauthlib.common import Request
from oauthlib.oauth2 import AuthorizationCodeGrant, RefreshTokenGrant, RequestValidator
from oauthlib.oauth2.rfc6749 import errors

from mcp_app.auth.oauth import (
    ACCESS_PREFIX,
    OAuthAuthenticator,
    RefreshToken,
    checksum,
    is_intact,
)
from mcp_app.auth.scopes import READ, WRITE, issuers_for
from mcp_app.auth.users import may_sign_in
from mcp_app.core.addresses import canonical, endpoint_url, site_url
from mcp_app.core.registry import DEFAULT, Registry, served
from mcp_app.models.base import primary
from mcp_app.pages.oauth import clients, grants

CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


def is_read_only(scopes: list[str]) -> bool:
    """Clients ask for scopes of other servers, such as ``openid``. Those count for nothing."""
    return READ in scopes and WRITE not in scopes


def basic_credentials(request: Any) -> list[str]:
    scheme, _, encoded = request.headers.get("HTTP_AUTHORIZATION", "").partition(" ")
    if scheme.lower() != "basic":
        return []
    try:
        name, _, secret = b64decode(encoded).decode().partition(":")
    except ValueError:
        name = secret = ""
    return [unquote_plus(name), unquote_plus(secret)]


class Validator(RequestValidator):  # type: ignore[misc]
    """Serves one request, and keeps the code or refresh token that it found."""

    source: Any

    def __init__(self, http_request: HttpRequest):
        self.http_request = http_request

    def check_authorization(self, request: Request) -> Registry:
        """Return the server that a client asks for, or raise ``OAuth2Error``."""
        AuthorizationCodeGrant(self).validate_authorization_request(request)
        method, challenge = request.code_challenge_method, request.code_challenge
        if method != "S256" or not CHALLENGE.fullmatch(challenge):
            description = "Send a code_challenge made with the code_challenge_method S256."
            raise errors.InvalidRequestError(description, request=request)
        return self.find_server(request)

    def exchange(self, request: Any) -> dict[str, Any]:
        """Return new tokens for a code or a refresh token, or raise ``OAuth2Error``."""
        request.code = request.code and grants.stored_code(request.code)
        request.refresh_token = request.refresh_token and checksum(request.refresh_token)
        is_renewal = request.grant_type == "refresh_token"
        grant = RefreshTokenGrant(self) if is_renewal else AuthorizationCodeGrant(self)
        grant.validate_token_request(request)
        if (
            request.resource
            and self.audience(self.find_server(request)) not in self.source.resource
        ):
            description = "The resource is not the one that the user approved."
            raise errors.CustomOAuth2Error("invalid_target", description, request=request)
        if is_renewal:
            return grants.renew(self.source, read_only=is_read_only(request.scopes))
        return grants.redeem(self.source)

    def find_server(self, request: Any) -> Registry:
        """Return the server that ``resource`` names. Older clients name none, or the site."""
        here = self.http_request
        by_url = {canonical(site_url(here)): served[DEFAULT]}
        by_url |= {canonical(endpoint_url(server, here)): server for server in served.values()}
        server = by_url.get(canonical(request.resource or site_url(here)))
        if "resource" in request.duplicate_params or not (
            server and any(isinstance(a, OAuthAuthenticator) for a in issuers_for(server))
        ):
            description = "The resource must be the URL of one MCP server of this site."
            raise errors.CustomOAuth2Error("invalid_target", description, request=request)
        return server

    def audience(self, server: Registry) -> str:
        return canonical(endpoint_url(server, self.http_request))

    # Clients

    def validate_client_id(self, client_id: str | None, request: Any) -> bool:
        request.client = clients.load(client_id or "", request)
        return request.client is not None

    def client_authentication_required(self, request: Any) -> bool:
        if basic_credentials(request) or request.client_secret:
            return True
        return not self.authenticate_client_id(request.client_id, request)

    def authenticate_client_id(self, client_id: str | None, request: Any) -> bool:
        is_known = self.validate_client_id(client_id, request)
        return is_known and request.client.client_type == request.client.CLIENT_PUBLIC

    def authenticate_client(self, request: Any) -> bool:
        name, secret = basic_credentials(request) or (request.client_id, request.client_secret)
        return self.validate_client_id(name, request) and clients.has_secret(request.client, secret)

    def validate_response_type(self, client_id: str, kind: str, client: Any, request: Any) -> bool:
        return kind == "code" and client.allows_grant_type(client.GRANT_AUTHORIZATION_CODE)

    def validate_grant_type(self, client_id: str, kind: str, client: Any, request: Any) -> bool:
        return kind != "openid" and client.allows_grant_type(client.GRANT_AUTHORIZATION_CODE)

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any) -> bool:
        registered = map(clients.without_local_port, request.client.redirect_uris.split())
        is_registered = clients.without_local_port(redirect_uri) in registered
        return is_registered and clients.is_safe_redirect(redirect_uri)

    def get_default_redirect_uri(self, client_id: str, request: Any) -> str | None:
        if request.code:  # OAuth 2.1 does not have a client repeat it.
            return str(self.source.redirect_uri)
        uris = request.client.redirect_uris.split()
        return uris[0] if len(uris) == 1 and clients.is_safe_redirect(uris[0]) else None

    # The authorization request

    def is_pkce_required(self, client_id: str, request: Any) -> bool:
        return True

    def get_default_scopes(self, client_id: str, request: Any) -> list[str]:
        return [READ, WRITE]

    def validate_scopes(self, client_id: str, scopes: Any, client: Any, request: Any) -> bool:
        return True

    # Redeeming a code

    def validate_code(self, client_id: str, code: str, client: Any, request: Any) -> bool:
        waiting = grants.codes().select_related("user", "application")
        self.source = waiting.filter(code=code, application=client).first()
        return self.source is not None and is_intact(self.source) and may_sign_in(self.source.user)

    def get_code_challenge(self, code: str, request: Any) -> str:
        return str(self.source.code_challenge)

    def get_code_challenge_method(self, code: str, request: Any) -> str:
        return str(self.source.code_challenge_method)

    def confirm_redirect_uri(self, client_id: str, code: str, uri: str, *args: Any) -> bool:
        return bool(uri == self.source.redirect_uri)

    # Renewing and revoking

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any) -> bool:
        tokens = primary(RefreshToken).select_related("user", "application")
        self.source = tokens.filter(token_checksum=refresh_token, application=client).first()
        if self.source is None or not is_intact(self.source):
            return False
        if grants.current_for(self.source) is None:
            # Either the client or a thief has a token from before, and we cannot tell which.
            with grants.locking(client):
                grants.end([self.source])
            return False
        return may_sign_in(self.source.user)

    def get_original_scopes(self, refresh_token: str, request: Any) -> list[str]:
        return []

    def is_within_original_scope(self, scopes: Any, refresh_token: str, request: Any) -> bool:
        """Clients repeat what they first asked for. They get what the user approved."""
        return True

    def revoke(self, token: str, client: Any) -> None:
        """Any of a grant's tokens ends all of it."""
        field = "access_token__" if token.startswith(ACCESS_PREFIX) else ""
        found = primary(RefreshToken).filter(
            application=client, **{f"{field}token_checksum": checksum(token)}
        )
        if row := found.first():
            with grants.locking(client):
                grants.end([row])
