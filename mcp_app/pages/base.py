"""What the pages for users share: who may see them, and how they are rendered."""

from collections.abc import Callable
from functools import cache, wraps
from importlib.resources import files
from typing import Any, TypeVar

from django.conf import global_settings, settings
from django.contrib import auth
from django.contrib.auth.views import redirect_to_login
from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.template import TemplateDoesNotExist, loader
from django.template.backends.django import DjangoTemplates
from django.urls import NoReverseMatch, reverse
from django.utils.translation import gettext as _
from django.views.decorators.cache import cache_control, never_cache
from django.views.decorators.clickjacking import xframe_options_deny
from django.views.decorators.csrf import csrf_exempt, csrf_protect

from mcp_app.auth.checks import has_login_page
from mcp_app.conf import conf
from mcp_app.core.addresses import account_path, account_url
from mcp_app.runtime.host import bearer_only

STYLESHEET = files("mcp_app") / "static/mcp_app/pages.css"
# What a browser itself sends in Authorization, if anything.
BROWSER_SCHEMES = ("", "basic", "digest", "negotiate", "ntlm")

View = Callable[..., HttpResponseBase]
V = TypeVar("V", bound=View)


def outside_transactions(view: V) -> V:
    """Exempt a view from ``ATOMIC_REQUESTS``: it has its own, and a job must start outside any."""
    for alias in settings.DATABASES:
        view = transaction.non_atomic_requests(alias)(view)
    return view


@cache
def own_engine() -> DjangoTemplates:
    """For a project that is only an API, or that loads no templates from its apps."""
    return DjangoTemplates({"NAME": "mcp_app", "DIRS": [], "APP_DIRS": True, "OPTIONS": {}})


def page(request: HttpRequest, name: str, status: int = 200, **context: Any) -> HttpResponse:
    """Render ``mcp_app/NAME.html``."""
    try:
        template = loader.get_template(f"mcp_app/{name}.html")
    except TemplateDoesNotExist:
        template = own_engine().get_template(f"mcp_app/{name}.html")
    prefix = request.path.removesuffix(request.path_info)
    common = {
        "site": conf.NAME,
        "account_url": account_url(request),
        "stylesheet": f"{prefix}{account_path()}/style.css",
        "user": getattr(request, "user", None),
    }
    return HttpResponse(template.render(common | context, request), status=status)


@bearer_only
@cache_control(public=True, max_age=3600)
def stylesheet(request: HttpRequest) -> HttpResponse:
    """A project need not serve static files, and its content security policy may bar inline CSS."""
    return HttpResponse(STYLESHEET.read_bytes(), "text/css")


def ask_to_log_in(request: HttpRequest) -> HttpResponse:
    """Only ever at the project's own page, which may ask for more than a password."""
    if hasattr(request, "user"):
        if settings.LOGIN_URL != global_settings.LOGIN_URL or has_login_page():
            return redirect_to_login(request.get_full_path())
        try:
            return redirect_to_login(request.get_full_path(), reverse("admin:login"))
        except NoReverseMatch:
            pass
    text = _("Log in to this site, and then come back. If it has no login, ask for a token.")
    return page(request, "notice", 403, title=_("You are not logged in"), text=text)


def is_logged_in(request: HttpRequest) -> bool:
    """Middleware may log in whoever holds an API token, but these pages are for the person."""
    if not (hasattr(request, "user") and request.user.is_authenticated):
        return False
    scheme = request.headers.get("authorization", "").strip().partition(" ")[0]
    if scheme.lower() in BROWSER_SCHEMES:
        return True
    return hasattr(request, "session") and auth.get_user(request) == request.user


def out_of_date(request: HttpRequest) -> HttpResponse:
    text = _("Nothing was done. You are now logged in as %s.") % request.user.get_username()
    title = _("That page was out of date")
    return page(request, "notice", 403, title=title, text=text, url=request.get_full_path())


def for_users(view: View) -> View:
    """Make a view a page for whoever is logged in. Its forms include ``parts/guard.html``."""

    @wraps(view)
    def guarded(request: HttpRequest, **keys: Any) -> HttpResponseBase:
        passed = []

        @csrf_protect
        def answer(request: HttpRequest) -> HttpResponseBase:
            passed.append(True)
            if request.POST.get("shown_to", str(request.user.pk)) != str(request.user.pk):
                return out_of_date(request)
            if "log_out" in request.POST:
                auth.logout(request)
                return HttpResponseRedirect(request.get_full_path())
            return view(request, **keys)

        if not is_logged_in(request):
            return ask_to_log_in(request)
        response = answer(request)
        # Logging in again in another tab fails the CSRF check, whose own page helps nobody.
        return response if passed else out_of_date(request)

    return outside_transactions(csrf_exempt(never_cache(xframe_options_deny(guarded))))
