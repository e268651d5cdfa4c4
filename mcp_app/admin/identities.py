"""Acting as somebody from the admin: who they are, and the request that they would send."""

from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.core.management.base import CommandError
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from mcp_app.management.base import find_user

# These describe the browser's request itself. The others may choose a tenant or a language.
OWN_HEADERS = ("accept", "authorization", "cookie", "origin", "referer", "user-agent")
OWN_PREFIXES = ("content-", "sec-", "mcp-", "x-csrf", "x-requested-")
MAX_SUGGESTIONS = 500


def headers_like(request: HttpRequest) -> dict[str, str]:
    headers = {name.lower(): value for name, value in request.headers.items()}
    kept = {
        name: value
        for name, value in headers.items()
        if name not in OWN_HEADERS and not name.startswith(OWN_PREFIXES)
    }
    return kept | {"host": request.get_host(), "user-agent": "Django admin"}


class UsernameInput(forms.TextInput):
    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        model: Any = get_user_model()
        field = model.USERNAME_FIELD
        names = model._default_manager.order_by(field).values_list(field)[:MAX_SUGGESTIONS]
        attrs = {**(attrs or {}), "list": f"{name}-choices", "autocomplete": "off"}
        return format_html(
            '{}<datalist id="{}">{}</datalist>',
            super().render(name, value, attrs, renderer),
            attrs["list"],
            format_html_join("", '<option value="{}">', names),
        )


class UserField(forms.CharField):
    """A user by name. It needs no ``ModelAdmin`` for users, and suits any number of them."""

    widget = UsernameInput({"class": "vTextField"})

    def clean(self, value: Any) -> Any:
        name = super().clean(value)
        try:
            return find_user(name) if name else None
        except CommandError as error:
            raise forms.ValidationError(str(error)) from None
