"""What a user or a token gets, as the gate itself decides it, and why the rest is hidden."""

from functools import partial
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.base import BaseAdmin, is_superuser, require
from mcp_app.admin.identities import UserField, run_as
from mcp_app.admin.verdicts import judge_all
from mcp_app.admin.widest import WidestGate
from mcp_app.core.registry import Registry, served
from mcp_app.exceptions import Refusal
from mcp_app.models import Token


class TokenChoice(forms.ModelChoiceField):  # type: ignore[type-arg]
    def label_from_instance(self, obj: Any) -> str:
        return f"{obj.owner.get_username() if obj.owner else '-'}: {obj}"


class ViewAsForm(forms.Form):
    user = UserField(label=_("User"), required=False)
    token = TokenChoice(None, label=_("Or token"), required=False)

    def __init__(self, data: Any):
        super().__init__(data)
        token: Any = self.fields["token"]
        token.queryset = Token.objects.prefetch_related("user").order_by("-created_at")

    def clean(self) -> None:
        user, token = self.cleaned_data.get("user"), self.cleaned_data.get("token")
        if token and token.owner is None:
            raise forms.ValidationError(_("That token's user has been deleted."))
        if user and token and token.user != user:
            raise forms.ValidationError(_("That token is another user's. Give only one of them."))


class ViewAsAdmin(BaseAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.route("", self.changelist_view, "changelist")]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_superuser(request)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        require(self.has_view_permission(request))
        form = ViewAsForm(request.GET or None)
        context: dict[str, Any] = {}
        if form.is_valid():
            token = form.cleaned_data["token"]
            user = token.user if token else form.cleaned_data["user"]
            reports = [self.report(request, server, user, token) for server in served.values()]
            context = {"viewer": user, "token": token, "reports": reports}
        return self.render(request, "view_as", title=_("View as"), form=form, **context)

    def report(
        self, request: HttpRequest, server: Registry, user: Any, token: Any
    ) -> dict[str, Any]:
        judge = partial(judge_all, WidestGate(request, server))
        try:
            verdicts = run_as(request, server, user, token, judge)
        except Refusal as refusal:
            return {"server": server, "refusal": str(refusal)}
        lists = {
            _("Hidden"): [each for each in verdicts if each.reason],
            _("Available"): [each for each in verdicts if not (each.reason or each.exposure)],
        }
        return {"server": server, "models": [v for v in verdicts if v.exposure], "lists": lists}
