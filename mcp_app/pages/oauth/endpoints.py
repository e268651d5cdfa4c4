"""The OAuth endpoints that a client calls."""

import json
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils.http import urlencode
from django.views.decorators.debug import sensitive_post_parameters
from oauthlib.common import Request
from oauthlib.oauth2 import InvalidRequestError, OAuth2Error, RevocationEndpoint

from mcp_app.auth.limits import address_of
from mcp_app.auth.oauth import toolkit_headers
from mcp_app.auth.scopes import READ, WRITE
from mcp_app.core.addresses import issuer_url
from mcp_app.exceptions import Refusal
from mcp_app.pages.oauth import clients
from mcp_app.pages.oauth.discovery import error, hosts_answer
from mcp_app.pages.oauth.validator import Validator

MAX_BODY_BYTES = 64 * 1024
# oauthlib makes an attribute of any parameter, its own working state included.
TOKEN_PARAMETERS = (
    *("grant_type", "client_id", "client_secret", "code", "code_verifier", "redirect_uri"),
    *("refresh_token", "resource", "scope", "token", "token_type_hint"),
)


def server_metadata(request: HttpRequest, is_shared: bool = False) -> HttpResponseBase:
    """RFC 8414."""
    if is_shared and (answer := hosts_answer(request)):
        return answer
    issuer = issuer_url(request)
    document = {
        "issuer": issuer,
        "authorization_endpoint": f"{issuer}/authorize",
        "token_endpoint": f"{issuer}/token",
        "registration_endpoint": f"{issuer}/register",
        "revocation_endpoint": f"{issuer}/revoke",
        "scopes_supported": [READ, WRITE, "offline_access"],
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "revocation_endpoint_auth_methods_supported": clients.AUTH_METHODS,
        "authorization_response_iss_parameter_supported": True,
        "client_id_metadata_document_supported": True,
    }
    return JsonResponse(document)


def register(request: HttpRequest) -> HttpResponseBase:
    """RFC 7591."""
    try:
        clients.count_registration(address_of(request))
        return JsonResponse(clients.register(read_json(request)), status=201)
    except Refusal as refusal:
        return error("temporarily_unavailable", str(refusal), refusal.status, **refusal.headers)
    except clients.InvalidClient as invalid:
        return error(invalid.code, str(invalid))


def read_json(request: HttpRequest) -> Any:
    body = request.read(MAX_BODY_BYTES + 1)
    if len(body) > MAX_BODY_BYTES:
        raise clients.InvalidClient(f"The body is over the limit of {MAX_BODY_BYTES} bytes.")
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        raise clients.InvalidClient("The body is not valid JSON.") from None


@sensitive_post_parameters()
def token(request: HttpRequest) -> HttpResponseBase:
    try:
        return JsonResponse(Validator(request).exchange(read_form(request)))
    except OAuth2Error as failure:
        return refuse(failure)


@sensitive_post_parameters()
def revoke(request: HttpRequest) -> HttpResponseBase:
    """RFC 7009."""
    validator = Validator(request)
    try:
        RevocationEndpoint(validator).validate_revocation_request(asked := read_form(request))
    except OAuth2Error as failure:
        return refuse(failure)
    validator.revoke(asked.token, asked.client)
    return HttpResponse()


def read_form(request: HttpRequest) -> Any:
    if not request.POST:
        raise InvalidRequestError("Send the parameters as application/x-www-form-urlencoded.")
    # An empty parameter counts as absent (RFC 6749, section 3.2).
    form = [(name, v) for name in TOKEN_PARAMETERS for v in request.POST.getlist(name) if v]
    if any("\0" in value for _, value in form):
        raise InvalidRequestError("A parameter holds a null character.")
    return Request("/", "POST", urlencode(form), toolkit_headers(request))


def refuse(failure: Any) -> HttpResponse:
    status, headers = failure.status_code, failure.headers
    return HttpResponse(failure.json, "application/json", status, headers=headers)
