"""Access tokens in JWT form from an outside identity provider."""

import logging
from datetime import UTC, datetime
from time import monotonic
from typing import Any

import jwt
from django.core.exceptions import (
    ImproperlyConfigured,
    MultipleObjectsReturned,
    ObjectDoesNotExist,
    ValidationError,
)
from django.http import HttpRequest

from mcp_app.auth.authenticators import SignInRequest
from mcp_app.auth.scopes import READ, WRITE, ScopedAuthenticator, insufficient_scope
from mcp_app.auth.tokens import bearer
from mcp_app.auth.users import all_users
from mcp_app.conf import conf
from mcp_app.core.addresses import canonical, endpoint_url
from mcp_app.exceptions import Refusal
from mcp_app.runtime.failures import log_failure
from mcp_app.runtime.request import Caller

logger = logging.getLogger("mcp_app.auth")

# None with a shared secret: the key set is public.
RSA = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512")
ALGORITHMS = (*RSA, "ES256", "ES384", "ES512", "EdDSA")
FETCH_TIMEOUT = 5
FAR_FUTURE = 2**35  # Some providers write "never" as a time that no datetime can hold.


class KeySet(jwt.PyJWKClient):
    """Requests queue for a fetch, each on a thread. After a timeout, they are not kept waiting."""

    retry_at = 0.0
    reference = ""

    def fetch_data(self) -> Any:
        if (began := monotonic()) >= self.retry_at:
            try:
                return super().fetch_data()
            except (jwt.PyJWTError, OSError, ValueError) as error:
                self.reference = log_failure(logger, "Fetching the identity provider's keys", error)
                if monotonic() - began >= self.timeout:
                    self.retry_at = monotonic() + self.cooldown_duration
        # Not a 401, which would make the client throw away a good token.
        message = f"The identity provider is not available (reference {self.reference}). Try again."
        raise Refusal(503, message, headers={"Retry-After": "5"})


class JWTAuthenticator(ScopedAuthenticator):
    """Signs in the existing user whose ``user_field`` equals the token's ``user_claim``.

    The token's audience must be the server's URL, or ``audience`` where the provider has a name
    of its own for it.
    """

    def __init__(
        self,
        *,
        issuer: str,
        jwks_url: str,
        audience: str | None = None,
        user_claim: str = "sub",
        user_field: str | None = None,
        read_scope: str = READ,
        write_scope: str = WRITE,
    ):
        self.issuer = issuer
        self.jwks_url = jwks_url
        self.audience = audience
        self.user_claim = user_claim
        self.user_field = user_field
        self.read_scope = read_scope
        self.write_scope = write_scope
        self.keys = KeySet(jwks_url, timeout=FETCH_TIMEOUT)

    def get_issuer(self, request: HttpRequest) -> str:
        return self.issuer

    def __call__(self, request: SignInRequest) -> Caller | None:
        claims = self.verify(request)
        user = claims and self.get_user(claims)
        if not claims or not user:
            return None
        granted = claims.get("scope") or claims.get("scp") or []
        caller = self.make_caller(
            granted.split() if isinstance(granted, str) else granted,
            user=user,
            credential="jwt",
            label=str(claims.get("client_id") or claims.get("azp") or ""),
            expires_at=datetime.fromtimestamp(min(int(claims["exp"]), FAR_FUTURE), UTC),
        )
        if caller is None:
            raise insufficient_scope(request.server, request, " ".join(self.scopes))
        return caller

    def verify(self, request: SignInRequest) -> dict[str, Any] | None:
        token = bearer(request)
        try:
            # Another provider's token must not cost a fetch from this one.
            if jwt.decode(token, options={"verify_signature": False}).get("iss") != self.issuer:
                return None
            return jwt.decode(
                token,
                self.keys.get_signing_key_from_jwt(token),
                algorithms=ALGORITHMS,
                audience=self.get_audiences(request),
                issuer=self.issuer,
                # A provider whose clock is ahead issues tokens in our future.
                options={"require": ["exp"], "verify_iat": False},
            )
        except (jwt.PyJWTError, UnicodeError):
            return None

    def get_audiences(self, request: SignInRequest) -> list[str]:
        if self.audience:
            return [self.audience]
        # Whoever holds another service's token could name that service in the Host header.
        if not conf.PUBLIC_URL:
            raise ImproperlyConfigured("A JWTAuthenticator needs audience= or MCP['PUBLIC_URL'].")
        url = endpoint_url(request.server)
        return [url, canonical(url), f"{canonical(url)}/"]

    def get_user(self, claims: dict[str, Any]) -> Any:
        """Return the user that verified claims name, or None. Override it to create users."""
        value = claims.get(self.user_claim)
        if not value or not isinstance(value, str | int):
            return None
        if self.user_claim == "email" and claims.get("email_verified") not in (True, "true"):
            return None  # Many providers let anyone type any address.
        users = all_users()
        field = self.user_field or users.model.USERNAME_FIELD
        try:
            user = users.get(**{field: value})
        except (ObjectDoesNotExist, MultipleObjectsReturned, ValidationError, ValueError):
            return None
        # MySQL also finds a name that differs in case or accents, which may be someone else's.
        stored = getattr(user, field, None)
        return None if isinstance(stored, str) and stored != str(value) else user
