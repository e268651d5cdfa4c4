"""A Django REST framework authentication class, as an authenticator."""

from typing import Any

from django.db.models import Model
from rest_framework.exceptions import AuthenticationFailed, NotAuthenticated, PermissionDenied
from rest_framework.request import Request

from mcp_app.auth.standings import VerifiedCaller
from mcp_app.runtime.request import Caller, MCPRequest


class DRFAuthenticator:
    def __init__(self, authentication: Any):
        self.authentication = authentication

    def __call__(self, request: MCPRequest) -> Caller | None:
        try:
            found = self.authentication.authenticate(Request(request))
        except (AuthenticationFailed, NotAuthenticated, PermissionDenied):
            return None  # Several kinds of token share the Bearer scheme, so the next may know it.
        if found is None:
            return None
        user, auth = found
        return VerifiedCaller(
            user=user,
            credential=f"drf:{type(self.authentication).__name__}",
            row=auth if isinstance(auth, Model) else None,
        )
