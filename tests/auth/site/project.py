"""A project with OAuth sign-in, behind a strict content security policy."""

from tests.live import Project
from tests.settings import MIDDLEWARE

SETTINGS = {
    "MCP": {"NAME": "Shop", "OAUTH": True},
    "LOGIN_URL": "admin:login",
    "MIDDLEWARE": [*MIDDLEWARE, f"{__name__}.form_action_self"],
}


def form_action_self(get_response):
    def middleware(request):
        response = get_response(request)
        response["Content-Security-Policy"] = "form-action 'self'; script-src 'none'"
        return response

    return middleware


def oauth_project(folder, **options):
    apps = ["oauth2_provider", "tests.auth.site"]
    return Project(folder, apps=apps, settings=SETTINGS, **options)
