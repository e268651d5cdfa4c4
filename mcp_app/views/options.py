"""The keyword arguments of ``mcp.view()``, ``mcp.views()`` and ``mcp.admin_action()``."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from django.forms import BaseForm
from django.http import HttpRequest

from mcp_app.core.components import ToolOptions

Headers = Mapping[str, str] | Callable[[HttpRequest], Mapping[str, str]]


class ViewOptions(ToolOptions, total=False):
    """What to send to a view, where its code does not show that."""

    method: str
    params: Mapping[str, Any]  # Names and types.
    data: Mapping[str, Any]  # Sent with every call, such as the name of a submit button.
    headers: Headers  # Such as the credential that the view asks for.
    form: type[BaseForm]
    page: str  # The URL name of the page that shows the form, if not the view's own.
    prefix: str
    partial: bool
    json: bool
    skip_authentication: bool  # That of a REST framework view: the caller's sign-in will do.


class NamespaceOptions(ToolOptions, total=False):
    methods: Iterable[str]
    exclude: Iterable[str]
    headers: Headers
    skip_authentication: bool


class DeclarationError(Exception):
    def __init__(self, id: str, message: str, hint: str):
        super().__init__(message)
        self.id, self.hint = id, hint
