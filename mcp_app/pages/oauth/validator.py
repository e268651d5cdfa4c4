"""Where our rules differ from the toolkit's, as answers to oauthlib's questions."""

import re
import secrets
from datetime import timedelta
from typing import Any

from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare, salted_hmac
from oauth2_provider.oauth2_validators import AccessToken, Grant, OAuth2Validator, RefreshToken
from oauthlib.oauth2 import WebApplicationServer
from oauthlib.oauth2.rfc6749 import errors

from mcp_app.auth.oauth import ACCESS_PREFIX, OAuthAuthenticator, checksum, live_tokens
from mcp_app.auth.scopes import READ, WRITE, issuers_for
from mcp_app.auth.standings import primary
from mcp_app.auth.users import may_sign_in
from mcp_app.conf import conf
from mcp_app.core.addresses import canonical, endpoint_url, site_url
from mcp_app.core.registry import DEFAULT, Registry, served
from mcp_app.pages.oauth import clients
from mcp_app.runtime.transactions import bookkeeping

REFRESH_PREFIX = "mcprt_"
# How long a refresh token may be used again: by a second window, or after a lost reply.
GRACE = timedelta(seconds=30)
CHALLENGE = re.compile(r"[A-Za-z0-9_-]{43}")


def authorization_server(http_request: HttpRequest) -> Any:
    """oauthlib's server that has only the code and refresh grants."""
    validator = Validator(http_request)
    server = WebApplicationServer(
        validator,
        token_generator=lambda request: ACCESS_PREFIX + secrets.token_urlsafe(32),
        refresh_token_generator=lambda request: REFRESH_PREFIX + secrets.token_urlsafe(32),
        token_expires_in=max(int(conf.OAUTH_TOKEN_LIFETIME), 1),
    )
    server.auth_grant.custom_validators.post_auth.append(validator.check_authorization)
    server.auth_grant.custom_validators.pre_token.append(look_up_code_as_stored)
    return server


def stored_code(code: str) -> str:
    """With a key, since the host's token endpoint would take the stored form for a code."""
    return salted_hmac("mcp_app.oauth.validator", code, algorithm="sha256").hexdigest()


def look_up_code_as_stored(request: Any) -> None:
    request.code = request.code and stored_code(request.code)


class Validator(OAuth2Validator):  # type: ignore[misc]
    def __init__(self, http_request: HttpRequest):
        self.http_request = http_request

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

    def audience(self, server: Registry) -> list[str]:
        return [canonical(endpoint_url(server, self.http_request))]

    # Clients

    def _load_application(self, client_id: str, request: Any) -> Any:
        if client := super()._load_application(client_id, request):
            clients.unseal(client)
        return client

    def validate_response_type(self, client_id: str, response_type: str, *args: Any) -> bool:
        return response_type == "code" and super().validate_response_type(client_id, "code", *args)

    def validate_grant_type(
        self, client_id: str, grant_type: str, client: Any, request: Any
    ) -> bool:
        return grant_type != "openid" and client.allows_grant_type(client.GRANT_AUTHORIZATION_CODE)

    def _check_secret(self, provided_secret: str, stored_secret: str) -> bool:
        if not stored_secret.startswith(clients.SECRET_PREFIX):
            return bool(super()._check_secret(provided_secret, stored_secret))
        salt = stored_secret.split("$")[1]
        return constant_time_compare(clients.seal(provided_secret, salt), stored_secret)

    def validate_redirect_uri(self, client_id: str, redirect_uri: str, request: Any) -> bool:
        registered = map(clients.without_local_port, request.client.redirect_uris.split())
        is_registered = clients.without_local_port(redirect_uri) in registered
        return is_registered and clients.is_safe_redirect(redirect_uri)

    def get_default_redirect_uri(self, client_id: str, request: Any) -> str | None:
        if request.code:  # OAuth 2.1 does not have a client repeat it.
            return str(Grant.objects.get(code=request.code).redirect_uri)
        uris = request.client.redirect_uris.split()
        return uris[0] if len(uris) == 1 and clients.is_safe_redirect(uris[0]) else None

    # The authorization request

    def is_pkce_required(self, client_id: str, request: Any) -> bool:
        return True

    def get_default_scopes(self, client_id: str, request: Any) -> list[str]:
        return [READ, WRITE]

    def validate_scopes(self, client_id: str, scopes: Any, client: Any, request: Any) -> bool:
        """Clients ask for scopes of other servers, such as ``openid``. Those are left out."""
        request.scopes = [READ] if READ in scopes and WRITE not in scopes else [READ, WRITE]
        return True

    def check_authorization(self, request: Any) -> dict[str, Any]:
        method, challenge = request.code_challenge_method, request.code_challenge
        if method != "S256" or not CHALLENGE.fullmatch(challenge):
            description = "Send a code_challenge made with the code_challenge_method S256."
            raise errors.InvalidRequestError(description, request=request)
        return {"server": self.find_server(request)}

    def save_authorization_code(self, client_id: str, code: Any, request: Any) -> None:
        request.resource = self.audience(self.find_server(request))
        request.nonce = request.claims = None  # These belong to OpenID Connect.
        with bookkeeping(Grant):
            super().save_authorization_code(client_id, {"code": stored_code(code["code"])}, request)

    # The token request

    def validate_code(self, client_id: str, code: str, client: Any, request: Any) -> bool:
        return super().validate_code(client_id, code, client, request) and may_sign_in(request.user)

    def validate_refresh_token(self, refresh_token: str, client: Any, request: Any) -> bool:
        tokens = primary(RefreshToken).select_related("user", "access_token")
        token = tokens.filter(token_checksum=checksum(refresh_token), application=client).first()
        if token is None:
            return False
        current = self.current_for(token)
        if current is None:
            # Either the client or a thief has a token from before, and we cannot tell which.
            with bookkeeping(RefreshToken):
                RefreshToken.revoke_family(token.token_family)
            return False
        request.user, request.refresh_token_instance = token.user, token
        request.granted = current.access_token.scope.split()
        return may_sign_in(token.user)

    def current_for(self, token: Any) -> Any:
        """Return ``token`` if it is live, or else the one that has only just replaced it."""
        live = live_tokens().select_related("access_token")
        successor = live.filter(
            access_token__source_refresh_token=token, created__gt=timezone.now() - GRACE
        )
        return live.filter(pk=token.pk).first() or successor.first()

    def get_original_scopes(self, refresh_token: str, request: Any) -> list[str]:
        return list(request.granted)

    def is_within_original_scope(self, scopes: Any, refresh_token: str, request: Any) -> bool:
        """Clients repeat what they first asked for. They get what the user approved."""
        return True

    def save_bearer_token(self, token: dict[str, Any], request: Any) -> None:
        # With none, the toolkit takes the audience of the code or refresh token.
        request.resource = self.audience(self.find_server(request)) if request.resource else []
        with bookkeeping(AccessToken):
            if request.grant_type == "refresh_token":
                self.rotate(token, request)
            else:
                super().save_bearer_token(token, request)
                # In the same transaction, so that a code used twice at once gives one token.
                super().invalidate_authorization_code(request.client_id, request.code, request)

    def invalidate_authorization_code(self, client_id: str, code: str, request: Any) -> None:
        """``save_bearer_token()`` has done so."""

    def rotate(self, token: dict[str, Any], request: Any) -> None:
        narrowed = READ in request.scopes and WRITE not in request.scopes
        token["scope"] = READ if narrowed else " ".join(request.granted)
        locked = primary(RefreshToken).select_for_update()
        previous = locked.get(pk=request.refresh_token_instance.pk)
        if self.current_for(previous) is None:
            raise errors.InvalidGrantError(request=request)
        if previous.revoked is None:
            super().save_bearer_token(token, request)
            return
        # The toolkit would send the first reply again, but only its hashes were kept.
        self._check_and_set_request_resource(request)
        expires = timezone.now() + timedelta(seconds=token["expires_in"])
        access_token = self._create_access_token(expires, request, token)
        self._create_refresh_token(request, token["refresh_token"], access_token, previous)

    def rotate_refresh_token(self, request: Any) -> bool:
        return True

    def _set_token_value(self, token_instance: Any, raw_token: str) -> None:
        token_instance.token, token_instance.token_checksum = "", checksum(raw_token)

    def revoke_token(self, token: str, token_type_hint: str | None, request: Any) -> None:
        """Any of a grant's tokens ends all of it."""
        field = "access_token__" if token.startswith(ACCESS_PREFIX) else ""
        found = primary(RefreshToken).filter(
            application=request.client, **{f"{field}token_checksum": checksum(token)}
        )
        if row := found.first():
            with bookkeeping(RefreshToken):
                RefreshToken.revoke_family(row.token_family)
