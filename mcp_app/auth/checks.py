"""System checks of the authenticators and of OAuth sign-in."""

from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error, Warning, register
from django.shortcuts import resolve_url
from django.urls import NoReverseMatch, Resolver404, get_resolver, get_script_prefix

from mcp_app.auth.authenticators import OAUTH, entries_for, load
from mcp_app.auth.scopes import RESOURCE_METADATA, ScopedAuthenticator
from mcp_app.conf import conf
from mcp_app.core.addresses import issuer_path
from mcp_app.core.registry import Registry, served

COOKIE_CLASS = "rest_framework.authentication.SessionAuthentication"
ROUTE_MEND = (
    'Put path("", include("mcp_app.urls")) first in the root urlpatterns, outside i18n_patterns().'
)


@register("mcp")
def check_authenticators(**kwargs: Any) -> list[CheckMessage]:
    if not isinstance(conf.AUTHENTICATORS or [], list | tuple):
        return []  # The check of the settings reports that.
    if conf.OAUTH and not apps.is_installed("oauth2_provider"):
        mend = (
            "Install the 'oauth' extra, add 'oauth2_provider' to INSTALLED_APPS, "
            "and run 'manage.py migrate'."
        )
        return [Error("MCP['OAUTH'] needs django-oauth-toolkit.", mend, id="mcp_app.E080")]
    messages: list[CheckMessage] = []
    audiences: dict[Registry, set[str | None]] = {}
    for server in served.values():
        loaded = []
        for entry in entries_for(server):
            try:
                loaded.append(load(entry))
            except Exception as error:
                messages.append(cannot_load(server, entry, error))
            if entry == OAUTH and not conf.OAUTH:
                message = "It lists the OAuth authenticator, but OAuth is off."
                messages.append(Error(message, "Set MCP['OAUTH'].", server, "mcp_app.E082"))
        messages += check_cookies(server, loaded)
        if issuers := [a for a in loaded if isinstance(a, ScopedAuthenticator)]:
            messages += check_route(f"{RESOURCE_METADATA}{server.path}")
            # Only an outside provider's authenticator has an audience to be told.
            audiences[server] = {each.audience for each in issuers if hasattr(each, "audience")}
    return [*messages, *check_audiences(audiences), *(check_sign_in() if conf.OAUTH else ())]


def check_audiences(audiences: dict[Registry, set[str | None]]) -> Iterator[CheckMessage]:
    for server, named in audiences.items():
        if None in named and not conf.PUBLIC_URL:
            message = "Its JWTAuthenticator does not know which audience to accept."
            mend = "Set MCP['PUBLIC_URL'], or give the authenticator an audience=."
            yield Error(message, mend, server, "mcp_app.E085")
    counts = Counter(audience for named in audiences.values() for audience in named if audience)
    for audience in (audience for audience, count in counts.items() if count > 1):
        message = f"Several servers accept the audience {audience!r}, and so each other's tokens."
        mend = "Give each Server an authenticator with its own audience, or leave audience= out."
        yield Warning(message, mend, id="mcp_app.W081")


def cannot_load(server: Registry, entry: Any, error: Exception) -> CheckMessage:
    name = entry if isinstance(entry, str) else getattr(entry, "__name__", type(entry).__name__)
    if isinstance(error, ModuleNotFoundError) and error.name == "jwt":
        mend = "Install the 'jwt' extra."
    else:
        mend = (
            "Give a function of the request, a DRF authentication class or a JWTAuthenticator "
            "instance, or the dotted path to one."
        )
    message = f"Its authenticator {name!r} cannot be loaded ({type(error).__name__})."
    return Error(message, mend, server, "mcp_app.E081")


def check_cookies(server: Registry, authenticators: list[Any]) -> Iterator[CheckMessage]:
    for authenticator in authenticators:
        classes = type(getattr(authenticator, "authentication", None)).__mro__
        if any(f"{c.__module__}.{c.__name__}" == COOKIE_CLASS for c in classes):
            message = "SessionAuthentication lets nobody in: cookies never count at an endpoint."
            mend = "Remove it. For sign-in through the login page, set MCP['OAUTH']."
            yield Warning(message, mend, server, "mcp_app.W080")


def resolve(path: str) -> Any:
    try:
        return get_resolver().resolve(path) if getattr(settings, "ROOT_URLCONF", None) else None
    except Resolver404:
        return None


def route_fault(path: str) -> str | None:
    match = resolve(path)
    if match is None:
        return f"{path} is not in the URLconf"
    return None if "mcp_app" in match.app_names else f"{path} is answered by {match._func_path}"


def check_route(path: str) -> Iterator[CheckMessage]:
    if fault := route_fault(path):
        yield Error(f"Clients cannot sign in: {fault}.", ROUTE_MEND, id="mcp_app.E083")


def check_sign_in() -> Iterator[CheckMessage]:
    yield from check_route(f"{issuer_path()}/authorize")
    if not has_login_page():
        message = f"OAuth sign-in sends users to LOGIN_URL, {settings.LOGIN_URL!r}: no such page."
        mend = "Set LOGIN_URL to the project's login page. 'admin:login' serves staff users."
        yield Warning(message, mend, id="mcp_app.W082")


def has_login_page() -> bool:
    try:
        url = urlsplit(resolve_url(settings.LOGIN_URL))
    except (NoReverseMatch, AttributeError):
        return False
    path = "/" + url.path.removeprefix(get_script_prefix()).lstrip("/")
    # Under i18n_patterns(), the middleware adds the language.
    return bool(url.netloc or resolve(path) or resolve(f"/{settings.LANGUAGE_CODE}{path}"))
