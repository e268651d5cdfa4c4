"""The Django project that every measured server runs in. BENCH_* variables vary it."""

import environ

env = environ.Env()

SECRET_KEY = env.str("BENCH_SECRET_KEY")
ALLOWED_HOSTS = ["127.0.0.1"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = env.str("BENCH_URLS", "benchmarks.host.urls")
STATIC_URL = "static/"
TIME_ZONE = "UTC"

INSTALLED_APPS = [
    *(f"django.contrib.{app}" for app in ("admin", "auth", "contenttypes", "messages", "sessions")),
    *env.list("BENCH_APPS", default=[]),
    "benchmarks.host",
]

# What `startproject` writes.
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
BENCH_DEPLOYED = env.bool("BENCH_DEPLOYED", False)
if BENCH_DEPLOYED:
    MIDDLEWARE.insert(2, "django.middleware.locale.LocaleMiddleware")
    MIDDLEWARE.insert(0, "benchmarks.host.middleware.request_ids")
    MIDDLEWARE.append("benchmarks.host.middleware.tenants")
if env.bool("BENCH_NO_MIDDLEWARE", False):
    MIDDLEWARE = []

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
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

# Every thread keeps its connection, so that no server pays for connecting.
DATABASES = {"default": {**env.db("BENCH_DATABASE_URL"), "CONN_MAX_AGE": None}}
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"] = {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        "transaction_mode": "IMMEDIATE",
    }

BENCH_AUTH = env.bool("BENCH_AUTH", BENCH_DEPLOYED)
BENCH_PERMISSION = "host.view_order" if BENCH_AUTH else None
BENCH_PUBLIC_ROWS = env.bool("BENCH_PUBLIC_ROWS", False)
BENCH_STREAMS = env.bool("BENCH_STREAMS", False)
BENCH_TOOLS = env.int("BENCH_TOOLS", 50)

if BENCH_DEPLOYED:
    MCP = {}
elif BENCH_AUTH:
    MCP = {"RATE_LIMIT": "100000000/minute"}  # The limiter counts, and never refuses.
    MCP["MAX_RESULT_CHARS"] = 4_000_000  # Large answers are timed whole.
else:
    # As the peers are: no token, no audit and no limits.
    MCP = {"ALLOW_ANONYMOUS": True, "AUDIT": False, "RATE_LIMIT": None}
    MCP |= {"MAX_QUERIES_PER_USER": 1000, "MAX_RESULT_CHARS": 1_000_000}
