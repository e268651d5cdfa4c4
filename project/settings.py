"""The demo's settings. .env.example lists what the environment can change."""

from pathlib import Path
from urllib.parse import urlsplit

import environ

from project import envfile

BASE_DIR = Path(__file__).resolve().parent.parent

env = environ.Env()
ENV_FILE = Path(env.str("ENV_FILE", str(BASE_DIR / ".env")))
# Apart from .env, so that replacing that file loses nothing.
GENERATED_FILE = ENV_FILE.with_name(".env.generated")
envfile.load(ENV_FILE)
envfile.load(GENERATED_FILE)

SECRET_KEY = envfile.secret(GENERATED_FILE, "SECRET_KEY", strength=32)
DEBUG = env.bool("DEBUG", False)
ALLOWED_HOSTS = env.list("ALLOWED_HOSTS", str.strip, ["localhost", "127.0.0.1", "[::1]"])

PUBLIC_URL = env.str("PUBLIC_URL", "")
if PUBLIC_URL:
    public = urlsplit(PUBLIC_URL)
    ALLOWED_HOSTS.append(public.hostname)
    CSRF_TRUSTED_ORIGINS = [f"{public.scheme}://{public.netloc}"]
    CSRF_COOKIE_SECURE = SESSION_COOKIE_SECURE = public.scheme == "https"

MCP = {
    "NAME": "Shop",
    "INSTRUCTIONS": "A wholesaler of coffee, tea and equipment. Amounts are in euros.",
    "PUBLIC_URL": PUBLIC_URL or None,
}

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_filters",
    "rest_framework",
    "mcp_app",
    "project",
    "project.shop",
]

if env.bool("OAUTH", False):
    MCP["OAUTH"] = True
    INSTALLED_APPS.append("oauth2_provider")

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

database = env.db("DATABASE_URL", f"sqlite:///{BASE_DIR / 'db.sqlite3'}")
options = database.setdefault("OPTIONS", {})
if "sqlite" in database["ENGINE"]:
    # Readers never wait, and writers queue instead of failing with "database is locked".
    options.update(init_command="PRAGMA journal_mode=WAL", transaction_mode="IMMEDIATE", timeout=20)
elif "postgresql" in database["ENGINE"]:
    options["pool"] = {"min_size": 2, "max_size": 40}
    database["CONN_HEALTH_CHECKS"] = True
DATABASES = {"default": database}

REDIS_URL = env.str("REDIS_URL", "")
if REDIS_URL:
    CACHES = {
        "default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": REDIS_URL}
    }
    CHANNEL_LAYERS = {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [REDIS_URL]},
        }
    }

# With no broker, jobs run on a worker inside the web process.
CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", "") or REDIS_URL or None

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["rest_framework.authentication.SessionAuthentication"],
    "DEFAULT_PAGINATION_CLASS": "rest_framework.pagination.PageNumberPagination",
    "PAGE_SIZE": 25,
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler", "level": "WARNING"}},
    "root": {"handlers": ["console"]},
}

ROOT_URLCONF = "project.urls"
ASGI_APPLICATION = "project.asgi.application"
WSGI_APPLICATION = "project.wsgi.application"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "shop:dashboard"
STATIC_URL = "static/"
TIME_ZONE = env.str("TIME_ZONE", "UTC")
