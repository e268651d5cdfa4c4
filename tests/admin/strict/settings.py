from project.settings import *  # noqa: F403
from project.settings import INSTALLED_APPS, MIDDLEWARE

INSTALLED_APPS = [*INSTALLED_APPS, "tests.admin.strict"]
MIDDLEWARE = [*MIDDLEWARE, f"{__name__}.policy"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]


def policy(get_response):
    def middleware(request):
        response = get_response(request)
        response["Content-Security-Policy"] = "default-src 'self'; form-action 'self'"
        return response

    return middleware


DATABASES["default"]["OPTIONS"]["timeout"] = 3  # noqa: F405 - a test waits it out.
