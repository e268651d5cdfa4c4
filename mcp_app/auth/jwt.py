"""Access tokens in JWT form from an outside identity provider."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime
from json import JSONDecodeError
from typing import Any

import jwt
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ValidationError
from django.db import router
from django.http import HttpRequest

from mcp_app.addresses import endpoint_url
from mcp_app.auth.authenticators import SignInRequest
from mcp_app.auth.scopes import READ, WRITE, ScopedAuthenticator, canonical, insufficient_scope
from mcp_app.auth.tokens import bearer
from mcp_app.exceptions import Refusal, log_failure
from mcp_app.request import Caller

logger = logging.getLogger("mcp_app.auth")

# None with a shared secret: the key set is public.
ALGORITHMS = ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256", "ES384", "EdDSA")
FETCH_TIMEOUT = 5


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
        algorithms: Sequence[str] = ALGORITHMS,
    ):
        self.issuer = issuer
        self.jwks_url = jwks_url
        self.audience = audience
        self.user_claim = user_claim
        self.user_field = user_field
        self.read_scope = read_scope
        self.write_scope = write_scope
        self.algorithms = algorithms
        self.keys = jwt.PyJWKClient(jwks_url, timeout=FETCH_TIMEOUT)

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
            expires_at=datetime.fromtimestamp(int(claims["exp"]), UTC if settings.USE_TZ else None),
        )
        if caller is None:
            raise insufficient_scope(request.server, request, " ".join(self.scopes))
        return caller

    def verify(self, request: SignInRequest) -> dict[str, Any] | None:
        token = bearer(request)
        url = endpoint_url(request.server, request)
        try:
            # Another provider's token must not cost a fetch from this one.
            if jwt.decode(token, options={"verify_signature": False}).get("iss") != self.issuer:
                return None
            return jwt.decode(
                token,
                self.keys.get_signing_key_from_jwt(token),
                algorithms=self.algorithms,
                audience=self.audience or [url, canonical(url), f"{canonical(url)}/"],
                issuer=self.issuer,
                # A provider whose clock is ahead issues tokens in our future.
                options={"require": ["exp"], "verify_iat": False},
            )
        except (jwt.PyJWKClientConnectionError, jwt.PyJWKSetError, JSONDecodeError) as error:
            # Not a 401, which would make the client throw away a good token.
            reference = log_failure(logger, "Fetching the identity provider's keys", error)
            message = f"The identity provider is not available (reference {reference}). Try again."
            raise Refusal(503, message, headers={"Retry-After": "5"}) from None
        except (jwt.PyJWTError, UnicodeError):
            return None

    def get_user(self, claims: dict[str, Any]) -> Any:
        """Return the user that verified claims name, or None. Override it to create users."""
        value = claims.get(self.user_claim)
        if not value or not isinstance(value, str | int):
            return None
        if self.user_claim == "email" and claims.get("email_verified") not in (True, "true"):
            return None  # Many providers let anyone type any address.
        model: Any = get_user_model()
        users = model._default_manager.using(router.db_for_write(model))
        try:
            return users.get(**{self.user_field or model.USERNAME_FIELD: value})
        except (model.DoesNotExist, model.MultipleObjectsReturned, ValidationError, ValueError):
            return None
