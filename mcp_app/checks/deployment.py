"""What ``manage.py check --deploy`` says of the endpoints. None of it connects to anything."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from django.conf import global_settings, settings
from django.core.checks import CheckMessage, Error, Warning, register
from django.db import connections, router
from django.http.request import split_domain_port, validate_host

from mcp_app.auth.checks import has_login_page
from mcp_app.conf import conf
from mcp_app.core.addresses import is_loopback
from mcp_app.core.registry import served
from mcp_app.models import Token

OTHER_THREADS = 4  # Our chores, and a page or two of the host's.


@register("mcp", deploy=True)
def check_deployment(**kwargs: Any) -> list[CheckMessage]:
    return [*check_address(), *check_login(), *check_limits(), *check_database()]


def check_address() -> Iterator[CheckMessage]:
    if not isinstance(conf.PUBLIC_URL, str) or not conf.PUBLIC_URL:
        yield Warning(
            "MCP['PUBLIC_URL'] is not set, so the endpoint's address is taken from each request.",
            "Set it to the URL that clients are given, such as 'https://example.com/mcp'. If "
            "each tenant has its own host, add 'mcp_app.W601' to SILENCED_SYSTEM_CHECKS instead.",
            id="mcp_app.W601",
        )
        return
    url = urlsplit(conf.PUBLIC_URL)
    if url.scheme == "http" and not is_loopback(url.hostname):
        message = "MCP['PUBLIC_URL'] is not HTTPS, so tokens cross the network in the clear."
        yield Warning(
            message, "Serve it over TLS, and begin it with 'https://'.", id="mcp_app.W602"
        )
    host = split_domain_port(url.netloc)[0]
    if settings.ALLOWED_HOSTS and not validate_host(host, settings.ALLOWED_HOSTS):
        message = "The host of MCP['PUBLIC_URL'] is not allowed, so every request is refused."
        yield Error(message, f"Add {host!r} to ALLOWED_HOSTS.", id="mcp_app.E602")


def check_login() -> Iterator[CheckMessage]:
    """With Django's default, our pages use the admin's login. OAuth has a check of its own."""
    if not (conf.OAUTH or settings.LOGIN_URL == global_settings.LOGIN_URL or has_login_page()):
        yield Warning(
            f"Approval and account links lead to LOGIN_URL, {settings.LOGIN_URL!r}: no such page.",
            "Set LOGIN_URL to the project's login page. 'admin:login' serves staff users.",
            id="mcp_app.W609",
        )


def check_limits() -> Iterator[CheckMessage]:
    for key in ("RATE_LIMIT", "SIGN_IN_RATE_LIMIT"):
        if getattr(conf, key) is None:
            mend = "Remove the key to get the default, or set a rate such as '600/minute'."
            yield Warning(f"MCP[{key!r}] is switched off.", mend, id="mcp_app.W603")
    for server in served.values():
        if server.allow_anonymous:
            yield Warning(
                f"Anyone may use {server.path} without signing in.",
                "If that is meant, add 'mcp_app.W604' to SILENCED_SYSTEM_CHECKS.",
                id="mcp_app.W604",
            )
    if settings.SECURE_PROXY_SSL_HEADER and not conf.TRUSTED_PROXIES:
        yield Warning(
            "Behind a proxy, all clients that have not signed in count as one address.",
            "List the proxy's address in MCP['TRUSTED_PROXIES'].",
            id="mcp_app.W605",
        )


def pool_size(pool: Any) -> int:
    sizes = pool if isinstance(pool, dict) else {}
    return int(sizes.get("max_size") or sizes.get("min_size", 4))


def check_database() -> Iterator[CheckMessage]:
    connection = connections[router.db_for_write(Token)]
    database, options = connection.settings_dict, connection.settings_dict["OPTIONS"]
    name = f"DATABASES[{connection.alias!r}]"
    if connection.vendor == "sqlite":
        if str(options.get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
            yield Warning(
                "With SQLite's defaults, two transactions that write at once fail as 'locked'.",
                f"Set {name}['OPTIONS']['transaction_mode'] to 'IMMEDIATE'.",
                id="mcp_app.W606",
            )
    elif pool := options.get("pool"):
        size = pool_size(pool)
        if isinstance(conf.THREADS, int) and size < conf.THREADS + OTHER_THREADS:
            yield Warning(
                f"The pool's {size} connections are too few for {conf.THREADS} threads, so slow "
                "calls can make all others wait.",
                f"Set {name}['OPTIONS']['pool'] to {{'max_size': {conf.THREADS + OTHER_THREADS}}}"
                ", or lower MCP['THREADS'].",
                id="mcp_app.W607",
            )
    elif connection.vendor == "postgresql" and database["CONN_MAX_AGE"] == 0:
        yield Warning(
            "Every call opens its own database connection, which takes longer than most calls.",
            f"Set {name}['OPTIONS']['pool'] to {{'max_size': 40}}.",
            id="mcp_app.W608",
        )
