"""Our own bearer tokens."""

from django.utils import timezone

from mcp_app.auth.standings import VerifiedCaller
from mcp_app.models import Token
from mcp_app.models.tokens import PREFIX, hash_secret
from mcp_app.runtime import scheduler
from mcp_app.runtime.request import Caller, MCPRequest
from mcp_app.runtime.transactions import bookkeeping


def bearer(request: MCPRequest) -> str:
    scheme, _, secret = request.header_map.get("authorization", "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def token_authenticator(request: MCPRequest) -> Caller | None:
    secret = bearer(request)
    if not secret.startswith(PREFIX):
        return None
    token = Token.objects.find_usable(digest=hash_secret(secret))
    if token is None:
        return None
    used.add(token.pk)
    return token_caller(token)


def token_caller(token: Token) -> Caller:
    return VerifiedCaller(
        row=token,
        user=token.user,
        credential=f"token:{token.pk}",
        label=str(token),
        read_only=token.read_only,
        components=frozenset(token.components) or None,
        expires_at=token.expires_at,
    )


def record_use(keys: list[int]) -> None:
    with bookkeeping(Token):
        Token.objects.filter(pk__in=set(keys)).update(last_used_at=timezone.now())


used = scheduler.Batch(record_use, 5)
