"""The page on which a user answers a client that asks to act as them."""

from typing import Any
from urllib.parse import urlsplit

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils.http import urlencode
from django.utils.translation import gettext as _
from oauthlib.common import Request, add_params_to_uri
from oauthlib.oauth2 import AccessDeniedError, FatalClientError, InvalidClientIdError, OAuth2Error

from mcp_app.auth.oauth import toolkit_headers
from mcp_app.core.addresses import is_loopback, issuer_url
from mcp_app.core.registry import Registry
from mcp_app.exceptions import Refusal
from mcp_app.pages.base import page
from mcp_app.pages.oauth import clients, grants
from mcp_app.pages.oauth.validator import Validator, is_read_only

PARAMETERS = (
    *("client_id", "response_type", "redirect_uri", "scope", "state", "resource"),
    *("code_challenge", "code_challenge_method"),
)


def authorize(request: HttpRequest) -> HttpResponseBase:
    """Always asks, even about a client that the host trusts with its own scopes."""
    query = [(name, value) for name in PARAMETERS for value in request.GET.getlist(name) if value]
    uri, validator = f"/?{urlencode(query)}", Validator(request)
    asked: Any = Request(uri, headers=toolkit_headers(request))
    try:
        if "%00" in uri:
            raise clients.InvalidClient("A parameter holds a null character.")
        clients.learn(request.GET.get("client_id", ""), request)
        server = validator.check_authorization(asked)
    except (Refusal, clients.InvalidClient, OAuth2Error) as failure:
        return refuse(request, failure)
    if request.method != "POST":
        return ask(request, asked, server)
    choice = request.POST.get("allow")
    if not choice:
        grants.deny(request.user, asked)
        denial = AccessDeniedError("The user declined.", request=asked)
        return hand_back(request, denial.in_uri(asked.redirect_uri), "leaving", is_denied=True)
    may_write = choice != "read" and not is_read_only(asked.scopes)
    code = grants.approve(request.user, asked, validator.audience(server), may_write=may_write)
    answer = [("code", code), *([("state", asked.state)] if asked.state else [])]
    url = add_params_to_uri(asked.redirect_uri, answer)
    return hand_back(request, url, "leaving", may_write=may_write)


def ask(request: HttpRequest, asked: Any, server: Registry) -> HttpResponse:
    client, target = clients.identify(asked.client), urlsplit(asked.redirect_uri)
    return page(
        request,
        "consent",
        site=server.title,
        client=client,
        destination=clients.destination(asked.redirect_uri),
        is_local=target.scheme != "https" or is_loopback(target.hostname),
        may_write=not is_read_only(asked.scopes),
        earlier=[c for c in grants.connections(request.user) if c.client.key == client.key],
    )


def refuse(request: HttpRequest, failure: Any) -> HttpResponse:
    """Say what happened in plain words, and keep the protocol's for whoever asks for them."""
    if isinstance(failure, Refusal):
        cause = _("There have been too many attempts. Wait a while, and try again.")
    elif isinstance(failure, InvalidClientIdError | clients.InvalidClient):
        cause = _("This site does not know the application, or has forgotten it.")
    elif isinstance(failure, FatalClientError):
        cause = _("The link that you followed is incomplete, or is not the application's own.")
    elif failure.error == "invalid_target":
        cause = _("The application was set up with an address that is not this server's.")
    else:
        cause = _("The application asked in a way that this site does not support.")
    if not isinstance(failure, OAuth2Error):
        status = failure.status if isinstance(failure, Refusal) else 400
        return page(request, "failure", status, cause=cause, detail=str(failure))
    context = {"cause": cause, "detail": failure.description or failure.error}
    if isinstance(failure, FatalClientError):  # The redirect URI is not known to be the client's.
        return page(request, "failure", 400, **context)
    return hand_back(request, failure.in_uri(failure.redirect_uri), "failure", 400, **context)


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
    return page(request, name, status, url=url, destination=clients.destination(url), **context)
