"""Issuing, limiting and revoking tokens."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.widgets import AdminSplitDateTime, FilteredSelectMultiple
from django.db import models
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils import timezone
from django.utils.decorators import method_decorator
from django.utils.html import format_html
from django.utils.safestring import SafeString
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.debug import sensitive_post_parameters

from mcp_app.admin.base import BaseAdmin, Filter, badge, can, is_superuser, require
from mcp_app.admin.identities import UserField
from mcp_app.admin.merging import MergingForm
from mcp_app.admin.rows import Row, RowSet, all_rows
from mcp_app.auth.users import all_users, may_sign_in
from mcp_app.jobs.withdrawals import revoking
from mcp_app.models import Token
from mcp_app.models.tokens import PREFIX, hash_secret
from mcp_app.orm.sql.saved import SavedTool
from mcp_app.pages.setup import endpoints
from mcp_app.pages.tokens import AlreadyIssued, ExpiryField, TokenForm
from mcp_app.runtime.transactions import writing

MAX_USERS = 900
SECRET = re.compile(rf"{PREFIX}[\w-]{{43}}")


def as_one_write(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    def atomic_view(request: HttpRequest, **keys: Any) -> HttpResponse:
        # Revoking has a transaction of its own, which it begins after stopping the tokens' jobs.
        is_write = request.method == "POST" and request.POST.get("action") != "revoke"
        with writing(Token) if is_write else nullcontext():
            return view(request, **keys)

    return atomic_view


def is_part(row: Row) -> bool:
    """A model's resources come with it, and cannot be read without it."""
    return row.component.kind == "resource" and row.root.component.kind == "model"


def component_choices(rows: RowSet, chosen: Sequence[str]) -> list[tuple[str, str]]:
    labels = {
        row.component.key: f"{row.kind}: {row.name}"
        for row in rows
        if row.component.key in chosen or not (row.component.builtin or is_part(row))
    }
    # One that has left the code stays a choice, or saving the form could lift the limit.
    gone = {key: gettext("%s (no longer declared)") % key for key in chosen if key not in labels}
    return list((labels | gone).items())


class ComponentChooser(FilteredSelectMultiple):
    def render(self, *args: Any, **kwargs: Any) -> SafeString:
        # The admin's script puts its two boxes first in the parent: ahead of the label.
        return format_html("<div>{}</div>", super().render(*args, **kwargs))


class LimitsForm(MergingForm, TokenForm):
    rows: RowSet

    components = forms.MultipleChoiceField(
        label=_("Limited to"),
        help_text=_("With none chosen, it reaches all that its user does."),
        required=False,
        widget=ComponentChooser(_("components"), is_stacked=False),
    )

    def __init__(self, *args: Any, **kwargs: Any):
        super().__init__(*args, **kwargs)
        components: Any = self.fields["components"]
        components.choices = component_choices(self.rows, self.instance.components)

    def clean_components(self) -> list[str]:
        chosen: list[str] = self.cleaned_data["components"]
        for row in self.rows:
            reads = row.component.reads if isinstance(row.component, SavedTool) else ()
            missing = ", ".join(name for name in reads if f"model:{name}" not in chosen)
            if missing and row.component.key in chosen:
                message = gettext("%(query)s also needs the models that it reads: %(models)s.")
                raise forms.ValidationError(message % {"query": row, "models": missing})
        return chosen


class OwnerForm(LimitsForm):
    """For a superuser, who chooses whose the new token is."""

    owner = UserField(
        label=_("User"), help_text=_("The token has this user's permissions, and never more.")
    )


class StateFilter(Filter):
    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [
            ("active", _("Active")),
            ("inactive", _("User inactive")),
            ("expired", _("Expired")),
            ("revoked", _("Revoked")),
        ]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() in ("active", "inactive"):
            # A user model need not have a column for this, and backends have their say.
            usable = queryset & Token.objects.usable()
            users = {token.owner for token in usable}
            barred = {user for user in users if not (user and may_sign_in(user))}
            inactive = Q(pk__in=[token.pk for token in usable if token.owner in barred])
            return usable.filter(inactive if self.value() == "inactive" else ~inactive)
        return {
            "expired": queryset.filter(revoked_at=None, expires_at__lte=timezone.now()),
            "revoked": queryset.exclude(revoked_at=None),
        }.get(self.value() or "", queryset)


class TokenAdmin(BaseAdmin):
    list_display = ["label", "holder", "state", "reach", "last_used_at", "expires_at"]
    list_filter = [StateFilter, "read_only"]
    list_select_related = ()  # The users may be in another database.
    search_fields = ["name", "hint"]
    ordering = ["-created_at"]
    actions = ["revoke"]
    formfield_overrides = {
        models.DateTimeField: {"form_class": ExpiryField, "widget": AdminSplitDateTime}
    }

    def has_add_permission(self, request: HttpRequest) -> bool:
        return can(request, "add_token")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Widening or prolonging another's token is as good as issuing one.
        is_theirs = obj is None or obj.user_id == request.user.pk or is_superuser(request)
        return can(request, "change_token") and is_theirs and not (obj and obj.revoked_at)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        # Another model's page asks when it deletes a user, whom a token must not protect.
        page = request.resolver_match
        if obj and page and page.app_name == "admin" and "mcp_app_" not in page.view_name:
            return True
        return can(request, "delete_token")

    def has_revoke_permission(self, request: HttpRequest) -> bool:
        return can(request, "revoke_token")

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("user")

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> Any:
        # A leaked token is pasted as it was found: in a header, or a line of configuration.
        digests = [hash_secret(secret) for secret in SECRET.findall(search_term)]
        if digests:
            return queryset.filter(digest__in=digests), False
        found = super().get_search_results(request, queryset, search_term)[0]
        if name := search_term.strip():
            users = all_users()
            named = users.filter(**{f"{users.model.USERNAME_FIELD}__icontains": name})
            found |= queryset.filter(user__in=list(named.values_list("pk", flat=True)[:MAX_USERS]))
        return found, False

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        return ["user", "state", "hint", "created_at", "last_used_at"] if obj else []

    def get_fields(self, request: HttpRequest, obj: Any = None) -> list[Any]:
        owner = ["owner"] if obj is None and is_superuser(request) else []
        is_editable = obj is None or self.has_change_permission(request, obj)
        limits = ["read_only", "expires_at", "components" if is_editable else "limited_to"]
        return [*owner, "name", *self.get_readonly_fields(request, obj), *limits]

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        if obj is not None and not self.has_change_permission(request, obj):
            return super().get_form(request, obj, change, fields=[])
        base = OwnerForm if obj is None and is_superuser(request) else LimitsForm
        form: Any = super().get_form(request, obj, change, **kwargs | {"form": base})
        form.rows = all_rows(request)  # The class is new for each request.
        return form

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {}

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if change:
            obj.save(update_fields=form.edits)
        else:
            obj.secret = form.issue(request, form.cleaned_data.get("owner", request.user))[1]

    @method_decorator(sensitive_post_parameters())
    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Any = None) -> Any:
        try:
            return super().add_view(request, form_url, extra_context)
        except AlreadyIssued as repeat:
            return self.show_issued(request, repeat.token, repeat.secret)

    def response_add(
        self, request: HttpRequest, obj: Any, post_url_continue: Any = None
    ) -> HttpResponse:
        return self.show_issued(request, obj, obj.secret)

    def show_issued(self, request: HttpRequest, token: Token | None, secret: str) -> HttpResponse:
        # Not after a redirect, which would leave the secret in a cookie or the session.
        return self.render(
            request,
            "token/issued",
            title=_("Copy your new token") if secret else _("This form has already made a token"),
            original=token,
            secret=secret,
            endpoints=endpoints(request, secret),
        )

    def get_urls(self) -> list[URLPattern]:
        return [
            self.route("", as_one_write(self.changelist_view), "changelist"),
            self.route("add/", as_one_write(self.add_view), "add"),
            self.route("<object_id>/change/", as_one_write(self.change_view), "change"),
            self.route("<object_id>/delete/", as_one_write(self.delete_view), "delete"),
            self.route("<object_id>/history/", self.history_view, "history"),
            self.route("<int:pk>/revoke/", self.revoke_view, "revoke"),
        ]

    def revoke_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        require(self.has_revoke_permission(request))
        question = self.revoke(request, self.get_queryset(request).filter(pk=pk), is_action=False)
        return question or HttpResponseRedirect(self.url("token_changelist"))

    @admin.action(description=_("Revoke selected tokens"), permissions=["revoke"])
    def revoke(self, request: HttpRequest, queryset: Any, is_action: bool = True) -> Any:
        tokens = list(queryset.filter(revoked_at=None))
        # The list's own button sends an index, and the question's does not.
        if tokens and (request.method != "POST" or "index" in request.POST):
            return self.render(
                request,
                "token/revoke",
                title=_("Are you sure?"),
                tokens=tokens,
                is_action=is_action,
            )
        with revoking([token.pk for token in tokens]):
            for token in tokens:
                token.revoke()
                self.log_change(request, token, gettext("Revoked."))
        message = ngettext("Revoked %d token.", "Revoked %d tokens.", len(tokens))
        self.message_user(request, message % len(tokens), messages.SUCCESS)
        return None

    @admin.display(description=_("token"), ordering="name")
    def label(self, token: Token) -> str:
        return str(token)

    # By the key, since the user model's own ordering would take a join.
    @admin.display(description=_("user"), ordering="user_id")
    def holder(self, token: Token) -> Any:
        return token.owner

    @admin.display(description=_("state"))
    def state(self, token: Token) -> str:
        if token.revoked_at:
            return badge(_("Revoked"), "bad")
        if token.expires_at and token.expires_at <= timezone.now():
            return badge(_("Expired"))
        if token.owner is None:
            return badge(_("User deleted"))
        if not may_sign_in(token.owner):
            return badge(_("User inactive"), "warning")
        return badge(_("Active"), "good")

    @admin.display(description=_("limits"))
    def reach(self, token: Token) -> str:
        count = len(token.components)
        limits = [gettext("Read-only")] if token.read_only else []
        limits += [ngettext("%d component", "%d components", count) % count] if count else []
        return ", ".join(limits)

    @admin.display(description=_("limited to"))
    def limited_to(self, token: Token) -> str:
        return ", ".join(token.components) or gettext("All that its user reaches")
