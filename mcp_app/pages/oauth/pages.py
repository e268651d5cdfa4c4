"""The pages that a user sees: approving a client, and taking that back."""

from collections import defaultdict
from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth import get_user
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_protect
from oauthlib.common import add_params_to_uri
from oauthlib.oauth2 import AccessDeniedError, FatalClientError, OAuth2Error

from mcp_app.auth.oauth import RefreshToken, live_tokens, toolkit_headers
from mcp_app.auth.scopes import READ, WRITE
from mcp_app.conf import conf
from mcp_app.core.addresses import is_loopback, issuer_url
from mcp_app.exceptions import Refusal
from mcp_app.pages.oauth import clients
from mcp_app.pages.oauth.discovery import View
from mcp_app.pages.oauth.validator import authorization_server
from mcp_app.runtime.transactions import bookkeeping

PARAMETERS = (
    *("client_id", "response_type", "redirect_uri", "scope", "state", "resource"),
    *("code_challenge", "code_challenge_method"),
)


def page(request: HttpRequest, name: str, status: int = 200, **context: Any) -> HttpResponse:
    return render(request, f"mcp_app/{name}.html", {"site": conf.NAME, **context}, status=status)


def for_users(view: View) -> View:
    """Middleware may log in whoever holds an API token, but only the user may give access."""

    def in_person(request: HttpRequest) -> HttpResponseBase:
        scheme = request.headers.get("authorization", "").lower().split()[:1]
        if scheme == ["bearer"] and get_user(request) != request.user:
            return redirect_to_login(request.get_full_path())
        return view(request)

    return never_cache(xframe_options_deny(csrf_protect(in_person)))


@for_users
def authorize(request: HttpRequest) -> HttpResponseBase:
    """Always asks, even about a client that the host trusts with its own scopes."""
    query = [(name, value) for name in PARAMETERS for value in request.GET.getlist(name) if value]
    uri = f"/?{urlencode(query)}"
    oauth, sent = authorization_server(request), toolkit_headers(request)
    try:
        if "%00" in uri:
            raise clients.InvalidClient("A parameter holds a null character.")
        clients.learn(request.GET.get("client_id", ""), request)
        scopes, asked = oauth.validate_authorization_request(uri, headers=sent)
    except Refusal as refusal:
        return page(request, "failure", refusal.status, cause=str(refusal))
    except clients.InvalidClient as invalid:
        return page(request, "failure", 400, cause=str(invalid))
    except FatalClientError as failure:  # The redirect URI is not known to be the client's.
        return page(request, "failure", 400, cause=failure.description)
    except OAuth2Error as failure:
        cause = failure.description or failure.error
        return hand_back(request, failure.in_uri(failure.redirect_uri), "failure", 400, cause=cause)
    if request.method != "POST":
        return ask(request, scopes, asked)
    choice = request.POST.get("allow")
    if not choice:
        denial = AccessDeniedError("The user declined.", request=asked["request"])
        return hand_back(request, denial.in_uri(asked["redirect_uri"]), "leaving")
    granted = [READ] if choice == "read" else scopes
    headers, _body, _status = oauth.create_authorization_response(
        uri, headers=sent, scopes=granted, credentials={"user": request.user}
    )
    return hand_back(request, headers["Location"], "leaving")


def ask(request: HttpRequest, scopes: list[str], asked: dict[str, Any]) -> HttpResponse:
    client, target = asked["request"].client, urlsplit(asked["redirect_uri"])
    sources = client.RegistrationSource
    has_document = client.registration_source == sources.CIMD
    return page(
        request,
        "consent",
        site=asked["server"].title,
        client=client.name or _("An unnamed application"),
        publisher=urlsplit(client.client_id).hostname if has_document else None,
        is_unverified=client.registration_source == sources.DCR,
        destination=destination(asked["redirect_uri"]),
        is_local=target.scheme != "https" or is_loopback(target.hostname),
        may_write=WRITE in scopes,
        username=request.user.get_username(),
        connections_url=f"{issuer_url(request)}/connections",
    )


def destination(uri: str) -> str:
    """The host of a web address. In any other, the host is decoration and the scheme decides."""
    parts = urlsplit(uri)
    return str(parts.hostname) if parts.scheme in ("http", "https") else f"{parts.scheme}://"


def hand_back(
    request: HttpRequest, url: str, name: str, status: int = 200, **context: Any
) -> HttpResponse:
    """Return the user to the client, naming ourselves (RFC 9207).

    A browser gets a page. It would not follow a redirect under ``form-action 'self'``, and
    anyone could use a faulty request to bounce it to a site of their own.
    """
    url = add_params_to_uri(url, [("iss", issuer_url(request))])
    if request.get_preferred_type(["application/json", "text/html"]) != "text/html":
        return HttpResponse(status=302, headers={"Location": url})
    return page(request, name, status, url=url, destination=destination(url), **context)


@for_users
def connections(request: HttpRequest) -> HttpResponseBase:
    """Approving a client again makes a further grant, so they are shown and ended together."""
    tokens = live_tokens().filter(user=request.user).select_related("application", "access_token")
    by_client = defaultdict(list)
    for token in tokens.order_by("created"):
        by_client[str(token.application_id)].append(token)
    if request.method == "POST":
        with bookkeeping(RefreshToken):
            for token in by_client[request.POST.get("client", "")]:
                RefreshToken.revoke_family(token.token_family)
        return redirect(f"{issuer_url(request)}/connections")
    rows = [
        {
            "key": key,
            "client": str(held[0].application),
            "servers": sorted({url for token in held for url in token.resource}),
            "may_write": any(WRITE in token.access_token.scope for token in held),
            "renewed_at": held[-1].created,
        }
        for key, held in by_client.items()
    ]
    return page(request, "connections", connections=rows)
