"""The request that components see, and who made it."""

import io
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl, urlencode, urlsplit

from asgiref.sync import sync_to_async
from django.conf import settings
from django.contrib.messages.storage.base import BaseStorage
from django.http import HttpRequest, QueryDict
from django.utils.datastructures import MultiValueDict
from django.utils.functional import cached_property  # Python 3.11's takes a lock for all threads.

from mcp_app.conf import conf
from mcp_app.inputs.secrets import is_secret_name
from mcp_app.runtime import tenants
from mcp_app.runtime.guards import Writes
from mcp_app.runtime.permissions import Permissions
from mcp_app.runtime.sessions import EmptySession

if TYPE_CHECKING:
    from mcp_app.core.gate import Gate


@dataclass(kw_only=True, eq=False)
class Caller:
    """An authenticated user, and what their credential limits them to.

    It is read anew for each request, and for each step of one that waits.
    """

    user: Any
    credential: str = ""  # Such as "token:12".
    label: str = ""  # The credential's name for people.
    read_only: bool = False
    components: frozenset[str] | None = None  # Component keys; None allows all.
    expires_at: datetime | None = None
    # Set by whoever authenticates. Reads afresh whether the user and the credential still count.
    is_withdrawn: Callable[[], bool] = field(default_factory=lambda: bool, init=False, repr=False)
    tenant: tenants.Tenant = field(default_factory=tenants.current)
    id: str = field(init=False)  # The user's primary key; empty for an anonymous caller.
    username: str = field(init=False)
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __post_init__(self) -> None:
        self.id = "" if self.user.pk is None else str(self.user.pk)
        self.username = str(self.user.get_username())
        self.permissions = Permissions(self.user)

    @property
    def key(self) -> str:
        """Tells this user from those of every tenant. It is empty for an anonymous caller."""
        return f"{self.tenant.name}:{self.id}" if self.id and self.tenant.name else self.id


def without_secrets(pairs: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    return [pair for pair in pairs if not is_secret_name(pair[0])]


class Messages(BaseStorage):
    """Messages that last as long as one request."""

    def _get(self, *args: Any, **kwargs: Any) -> tuple[list[Any], bool]:
        return [], True

    def _store(self, *args: Any, **kwargs: Any) -> list[Any]:
        return []


class MCPRequest(HttpRequest):
    """An ``HttpRequest`` from any transport. Most calls read little of it, so its parts are lazy.

    ``header_map`` has lower-case names. Cookies are never read: a browser's session must not
    count for anything here.
    """

    caller: Caller
    gate: "Gate"
    # Set by host.py: authenticates, when the project's middleware first asks for the user.
    sign_in: Callable[[], None] | None = None
    authenticate: Callable[[], None]
    exception: Exception | None = None
    resolver_match = None
    content_type = "application/json"
    content_params = {}
    _read_started = False

    def __init__(
        self,
        *,
        path: str,
        header_map: Mapping[str, str],
        method: str = "POST",
        scheme: str = "http",
        script_name: str = "",
        query_string: str = "",
        remote_addr: str = "127.0.0.1",
        body: bytes = b"",
        is_local: bool = False,
    ):
        self.method = method
        self.path = script_name + path
        self.path_info = path
        self.header_map = header_map
        self.script_name = script_name
        self.query_string = query_string
        self.remote_addr = remote_addr
        self.is_local = is_local  # It did not come over HTTP, so its host is a guess.
        self.writes: list[Writes] = []  # Of the calls that succeeded in this step.
        self._scheme = scheme
        self._body = body

    def _get_scheme(self) -> str:
        return self._scheme

    def snapshot(self) -> dict[str, Any]:
        """Return JSON from which ``restore()`` rebuilds this request, without its credentials."""
        return {
            "path": self.path_info,
            "header_map": dict(without_secrets(self.header_map.items())),
            "scheme": self._scheme,
            "script_name": self.script_name,
            "query_string": urlencode(without_secrets(parse_qsl(self.query_string, True))),
            "remote_addr": self.remote_addr,
            "is_local": self.is_local,
        }

    @classmethod
    def restore(cls, snapshot: Mapping[str, Any]) -> Self:
        return cls(**snapshot)

    @classmethod
    def local(cls, path: str, *, body: bytes = b"", headers: Mapping[str, str] = {}) -> Self:
        """Return a request for work that did not come over HTTP, addressed to the public host."""
        public = urlsplit(conf.PUBLIC_URL or "")
        hosts = [host.lstrip(".") for host in settings.ALLOWED_HOSTS if host != "*"]
        header_map = {"host": public.netloc or next(iter(hosts), "localhost"), **headers}
        scheme = public.scheme or ("https" if settings.SECURE_SSL_REDIRECT else "http")
        return cls(path=path, header_map=header_map, scheme=scheme, body=body, is_local=True)

    def has_perm(self, name: str) -> bool:
        """Answer as ``user.has_perm()`` does, with fewer queries."""
        return self.permissions.has(name)

    @property
    def permissions(self) -> Permissions:
        if self.caller.permissions.user is not self.user:  # Middleware has put another there.
            self.caller.permissions = Permissions(self.user)
        return self.caller.permissions

    @cached_property
    def user(self) -> Any:  # type: ignore[override]
        sign_in, self.sign_in = self.sign_in, None
        if sign_in:
            sign_in()
        if not hasattr(self, "caller"):
            raise AttributeError("user")
        return self.caller.user

    async def auser(self) -> Any:
        return await sync_to_async(getattr)(self, "user") if self.sign_in else self.user

    @cached_property
    def META(self) -> dict[str, Any]:  # type: ignore[override]
        meta = {
            "REQUEST_METHOD": self.method,
            "SCRIPT_NAME": self.script_name,
            "PATH_INFO": self.path_info,
            "QUERY_STRING": self.query_string,
            "REMOTE_ADDR": self.remote_addr,
            "SERVER_NAME": "localhost",
            "SERVER_PORT": "443" if self._scheme == "https" else "80",
        }
        for name, value in self.header_map.items():
            # Like Django, drop names with an underscore, which could pose as a proxy's header.
            if "_" not in name and name != "cookie":
                prefix = "" if name in ("content-type", "content-length") else "HTTP_"
                meta[prefix + name.upper().replace("-", "_")] = value
        return meta

    @property
    def environ(self) -> dict[str, Any]:
        """As on a ``WSGIRequest``, which a project's middleware may take every request for."""
        return self.META

    @cached_property
    def GET(self) -> QueryDict:  # type: ignore[override]
        return QueryDict(self.query_string)

    @cached_property
    def POST(self) -> QueryDict:  # type: ignore[override]
        return QueryDict()

    @cached_property
    def FILES(self) -> MultiValueDict[str, Any]:  # type: ignore[override]
        return MultiValueDict()

    @cached_property
    def COOKIES(self) -> dict[str, str]:  # type: ignore[override]
        return {}

    @cached_property
    def session(self) -> EmptySession:  # type: ignore[override]
        return EmptySession("")  # Middleware may ask before there is a caller, so the key is new.

    @cached_property
    def _messages(self) -> Messages:
        return Messages(self)

    @cached_property
    def _stream(self) -> io.BytesIO:  # type: ignore[override]
        return io.BytesIO(self._body)
