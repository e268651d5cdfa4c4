"""Clients that nobody set up: those that register, and those named by a metadata document.

Their rows share a table with the host's own clients, and must open nothing at the host's own
endpoints. So each is stored sealed: with a grant type that the toolkit does not know, redirect URIs
that it never matches, and a secret that it requires and cannot verify.
"""

import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth.hashers import check_password, identify_hasher
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import constant_time_compare
from django.utils.translation import gettext as _
from oauth2_provider import cimd
from oauth2_provider.models import get_application_model
from oauth2_provider.settings import oauth2_settings
from oauthlib.common import Request
from oauthlib.uri_validate import is_absolute_uri

from mcp_app.auth.limits import Limiter, too_many
from mcp_app.auth.oauth import short_id, toolkit_headers
from mcp_app.conf import conf
from mcp_app.core.addresses import is_loopback
from mcp_app.exceptions import quote
from mcp_app.models.base import primary
from mcp_app.models.tokens import hash_secret
from mcp_app.runtime import internals
from mcp_app.runtime.transactions import bookkeeping

internals.verify("oauth2_provider")

Application = get_application_model()

GRANT_TYPE = "mcp"
URI_SEAL = "#mcp"
SECRET_PREFIX = "mcp$"
NO_SECRET_PREFIX = "none$"
AUTH_METHODS = ("none", "client_secret_basic", "client_secret_post")
MAX_REDIRECT_URIS = 20
MAX_URI = 2000
MAX_NAME = 100
# Schemes that a browser handles itself, as opposed to handing them to an installed program.
BROWSER_SCHEMES = re.compile(
    r"about|blob|chrome.*|data|file(system)?|ftps?|intent|javascript|vbscript|view-source|wss?"
)

registrations = Limiter("registrations")


class InvalidClient(Exception):
    """Its message is written for the client's developer."""

    def __init__(self, message: str, code: str = "invalid_client_metadata"):
        super().__init__(message)
        self.code = code


def count_registration(key: str) -> None:
    if rate := conf.REGISTRATION_RATE_LIMIT:
        excess, wait = registrations.hit(key, rate)
        if excess:
            raise too_many("registrations", rate, wait)


def is_safe_redirect(uri: str) -> bool:
    """HTTPS, plain HTTP to the user's own computer, or the scheme of a program installed there."""
    if len(uri) > MAX_URI or not re.fullmatch(r"[!-~]+", uri) or not is_absolute_uri(uri):
        return False
    try:
        parts = urlsplit(uri)
        if "@" in parts.netloc or parts.port == 0:
            return False
    except ValueError:
        return False
    if parts.scheme == "http":
        return is_loopback(parts.hostname)
    if parts.scheme == "https":
        return bool(parts.hostname)
    return not BROWSER_SCHEMES.fullmatch(parts.scheme)


def without_local_port(uri: str) -> str:
    """A local program listens on whichever port is free (RFC 8252, section 7.3)."""
    return re.sub(r"^(http://(?:[^/:?\[]+|\[[^]]+\])):\d+(?=[/?]|$)", r"\1", uri)


def read_metadata(metadata: Any) -> dict[str, Any]:
    """Return an application's fields from a client's description of itself (RFC 7591)."""
    if not isinstance(metadata, Mapping):
        raise InvalidClient("The client's metadata must be a JSON object.")
    # Clients list grants that they might use elsewhere. They are given only the code grant.
    grants = metadata.get("grant_types") or ["authorization_code"]
    if not isinstance(grants, list) or "authorization_code" not in grants:
        raise InvalidClient("grant_types must be a list that includes 'authorization_code'.")
    uris = metadata.get("redirect_uris")
    if not isinstance(uris, list) or not 0 < len(uris) <= MAX_REDIRECT_URIS:
        message = f"redirect_uris must be a list of 1 to {MAX_REDIRECT_URIS} URIs."
        raise InvalidClient(message, "invalid_redirect_uri")
    for uri in uris:
        if not isinstance(uri, str) or not is_safe_redirect(uri):
            raise InvalidClient(
                f"The redirect URI {quote(uri)} is not allowed. Use https, http to localhost or "
                "an application's own scheme, with no user name or fragment.",
                "invalid_redirect_uri",
            )
    name = metadata.get("client_name") or ""
    if not isinstance(name, str):
        raise InvalidClient("client_name must be a string.")
    return {
        # Without control characters, which could reverse the text around it on the consent page.
        "name": "".join(filter(str.isprintable, " ".join(name.split())))[:MAX_NAME],
        "redirect_uris": " ".join(uri + URI_SEAL for uri in uris),
        "authorization_grant_type": GRANT_TYPE,
        "client_type": Application.CLIENT_CONFIDENTIAL,
        "client_secret": NO_SECRET_PREFIX + secrets.token_urlsafe(32),
        "hash_client_secret": False,
    }


def seal(secret: str, salt: str) -> str:
    return f"{SECRET_PREFIX}{salt}${hash_secret(salt + secret)}"


def has_secret(client: Any, secret: str | None) -> bool:
    stored, secret = client.client_secret, secret or ""
    if stored.startswith(SECRET_PREFIX):
        return constant_time_compare(seal(secret, stored.split("$")[1]), stored)
    try:  # The host's own client, whose secret the toolkit may have hashed.
        identify_hasher(stored)
    except ValueError:
        return constant_time_compare(secret, stored)
    return check_password(secret, stored)


def load(client_id: str, request: Request) -> Any:
    """Return a usable client as what it registered as, or None. It must not be saved."""
    if "\0" in client_id:
        return None
    # These two fetch nothing unless the host has turned the toolkit's documents on.
    if client := primary(Application).filter(client_id=client_id).first():
        client = cimd.refresh_if_stale(client, request)
    else:
        client = cimd.resolve_cimd_application(client_id, request)
    if client is None or not client.is_usable(request):
        return None
    if client.authorization_grant_type == GRANT_TYPE:
        client.authorization_grant_type = client.GRANT_AUTHORIZATION_CODE
        client.redirect_uris = client.redirect_uris.replace(URI_SEAL, "")
        if client.client_secret.startswith(NO_SECRET_PREFIX):
            client.client_type = client.CLIENT_PUBLIC
    return client


@dataclass(frozen=True, kw_only=True)
class Identity:
    """What a person can know a client by. Any client can take any name."""

    key: str
    name: str
    short_id: str
    registered_at: datetime
    destinations: list[str]
    publisher: str | None
    is_unverified: bool


def identify(client: Any) -> Identity:
    source, sources = client.registration_source, client.RegistrationSource
    return Identity(
        key=str(client.pk),
        name=client.name or _("An unnamed application"),
        short_id=short_id(client),
        registered_at=client.created,
        destinations=sorted(set(map(destination, client.redirect_uris.split()))),
        publisher=urlsplit(client.client_id).hostname if source == sources.CIMD else None,
        is_unverified=source == sources.DCR,
    )


def destination(uri: str) -> str:
    """The host of a web address. In any other, the host is decoration and the scheme decides."""
    parts = urlsplit(uri)
    return str(parts.hostname) if parts.scheme in ("http", "https") else f"{parts.scheme}://"


def register(metadata: Any) -> dict[str, Any]:
    """Store a client, and return what it is told. It gets no token to manage itself with."""
    fields = read_metadata(metadata)
    method = metadata.get("token_endpoint_auth_method") or "client_secret_basic"
    if method not in AUTH_METHODS:
        raise InvalidClient(f"token_endpoint_auth_method must be one of {', '.join(AUTH_METHODS)}.")
    client = Application(registration_source=Application.RegistrationSource.DCR, **fields)
    credentials: dict[str, Any] = {"client_id": client.client_id}
    if method != "none":
        secret = secrets.token_urlsafe(32)
        client.client_secret = seal(secret, secrets.token_hex(16))
        credentials |= {"client_secret": secret, "client_secret_expires_at": 0}
    with bookkeeping(Application):
        client.save()
    return credentials | {
        "client_id_issued_at": int(client.created.timestamp()),
        "client_name": client.name,
        "redirect_uris": metadata["redirect_uris"],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
    }


def learn(client_id: str, request: HttpRequest) -> None:
    """Read the metadata document that ``client_id`` names, if it does and ours is stale.

    Only the consent page asks, so no stranger can make us fetch anything.
    """
    # A host that has turned documents on has the toolkit keep these rows, by the host's rules.
    if oauth2_settings.CIMD_ENABLED or not cimd.is_cimd_client_id(client_id):
        return
    if len(client_id) > Application._meta.get_field("client_id").max_length:
        raise InvalidClient("The client's ID is too long.")
    clients = primary(Application)
    known = clients.filter(client_id=client_id).first()
    if known and not (known.cimd_expires_at and known.cimd_expires_at <= timezone.now()):
        return
    count_registration(f"user {request.user.pk}")
    fields = fetch(client_id, request)
    with bookkeeping(Application):
        clients.update_or_create(client_id=client_id, defaults=fields)


def fetch(client_id: str, request: HttpRequest) -> dict[str, Any]:
    asking = Request("/", headers=toolkit_headers(request))
    policies = [policy() for policy in oauth2_settings.CIMD_REGISTRATION_PERMISSION_CLASSES]
    try:
        if not policies or not all(p.has_permission(asking, client_id) for p in policies):
            raise InvalidClient("This site does not accept clients from that address.")
        # The toolkit's fetcher refuses private addresses and redirects, and bounds size and time.
        metadata, lifetime = oauth2_settings.CIMD_METADATA_FETCHER().fetch(client_id)
    except (cimd.CIMDError, OSError, ValueError, RecursionError):
        raise InvalidClient("The client's metadata document could not be read.") from None
    fields = read_metadata(metadata)
    if metadata.get("client_id") != client_id:
        raise InvalidClient("The client_id in the metadata document is not the document's URL.")
    if not fields["name"]:
        raise InvalidClient("The metadata document must have a client_name.")
    others = metadata.get("token_endpoint_auth_methods_supported")
    methods = [metadata.get("token_endpoint_auth_method", "none")]
    if "none" not in methods + (others if isinstance(others, list) else []):
        raise InvalidClient("The document must allow the token_endpoint_auth_method 'none'.")
    if "client_secret" in metadata:
        raise InvalidClient("A metadata document is public, and must hold no client_secret.")
    return fields | {
        "registration_source": Application.RegistrationSource.CIMD,
        "cimd_expires_at": timezone.now() + timedelta(seconds=lifetime),
    }
