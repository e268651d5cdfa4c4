"""A user's own page: how to connect, what is connected as them, and what it has done."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.apps import apps
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _
from django.views.decorators.debug import sensitive_post_parameters, sensitive_variables

from mcp_app.conf import conf
from mcp_app.jobs import approvals
from mcp_app.jobs.withdrawals import revoking
from mcp_app.models import AuditEntry, Token
from mcp_app.pages.base import for_users, page
from mcp_app.pages.setup import endpoints
from mcp_app.pages.tokens import AlreadyIssued, TokenForm

RECENT_CALLS = 20


class OwnTokenForm(TokenForm):
    class Meta(TokenForm.Meta):
        widgets = {
            "expires_at": forms.SplitDateTimeWidget(
                date_format="%Y-%m-%d", date_attrs={"type": "date"}, time_attrs={"type": "time"}
            )
        }


@sensitive_post_parameters()
@for_users
def account(request: HttpRequest) -> HttpResponse:
    user: Any = request.user
    form = OwnTokenForm(request.POST if "issue" in request.POST else None, label_suffix="")
    may_issue = user.has_perm("mcp_app.add_token") if hasattr(user, "has_perm") else False
    if form.is_bound and not may_issue:
        raise PermissionDenied
    if form.is_valid():
        return issue(request, form)
    held = Token.objects.usable().filter(user=user).order_by("-created_at")
    tokens = [token for token in held if not token.is_older_than(user)]
    if request.method == "POST" and not form.is_bound:
        for token in tokens:
            if str(token.pk) == request.POST.get("token"):
                with revoking([token.pk]):
                    token.revoke()
                    note(request, token, _("Revoked."))
        if conf.OAUTH and "client" in request.POST:
            oauth_grants().disconnect(user, request.POST["client"])
        return HttpResponseRedirect(request.get_full_path())
    calls = AuditEntry.objects.filter(username=user.get_username(), user_id=str(user.pk))
    return page(
        request,
        "account",
        endpoints=endpoints(request),
        has_oauth=conf.OAUTH,
        connections=oauth_grants().connections(user) if conf.OAUTH else [],
        waiting=len(approvals.waiting_for(user)),
        tokens=tokens,
        form=form if may_issue else None,
        calls=calls.order_by("-created_at", "-pk")[:RECENT_CALLS] if conf.AUDIT else None,
    )


def oauth_grants() -> Any:
    from mcp_app.pages.oauth import grants  # It needs the toolkit, which is optional.

    return grants


@sensitive_variables()
def issue(request: HttpRequest, form: TokenForm) -> HttpResponse:
    token: Token | None
    try:
        token, secret = form.issue(request, request.user)
        note(request, token, [{"added": {}}])
    except AlreadyIssued as repeat:
        token, secret = repeat.token, repeat.secret
    # Not after a redirect, which would leave the secret in a cookie or the session.
    return page(request, "issued", token=token, secret=secret, endpoints=endpoints(request, secret))


def note(request: HttpRequest, token: Token, message: str | list[Mapping[str, Any]]) -> None:
    """Add to the token's history in the admin, where there is one."""
    if apps.is_installed("django.contrib.admin"):
        from django.contrib.admin.models import ADDITION, CHANGE, LogEntry

        flag = CHANGE if token.revoked_at else ADDITION
        LogEntry.objects.log_actions(token.user_id, [token], flag, message)
