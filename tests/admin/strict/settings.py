from project.settings import *  # noqa: F403
from project.settings import DATABASES, INSTALLED_APPS, MIDDLEWARE

INSTALLED_APPS = [*INSTALLED_APPS, "tests.admin.strict"]
MIDDLEWARE = [*MIDDLEWARE, f"{__name__}.policy"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def policy(get_response):
    def middleware(request):
        response = get_response(request)
        # As Django's middleware, it leaves a view's own policy.
        response.setdefault("Content-Security-Policy", "default-src 'self'; form-action 'self'")
        return response

    return middleware


if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"]["timeout"] = 3  # A test waits it out.
