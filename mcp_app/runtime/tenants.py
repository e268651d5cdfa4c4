"""Which tenant this is, and how to go back to it from another thread or process.

No package is asked. A tenant is wherever the ORM is being sent: the databases that the routers
name and the schema that the connection is in, as far as those differ from a new thread's.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import (
    AbstractContextManager,
    ExitStack,
    closing,
    contextmanager,
    nullcontext,
    suppress,
)
from contextvars import Context, ContextVar
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Any, NamedTuple, Self, TypeVar

from django.apps import apps
from django.conf import settings
from django.contrib.auth import get_user_model
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.db import DEFAULT_DB_ALIAS, connections, router, transaction
from django.db.models import Model
from django.dispatch import receiver

from mcp_app.conf import conf
from mcp_app.runtime import mode
from mcp_app.runtime.internals import unpooled

T = TypeVar("T")

PARTED = "mcp_app.E008"


@dataclass(frozen=True, kw_only=True)
class Tenant:
    """Names are empty for what a new thread reaches, and so in a project without tenants."""

    name: str = ""
    # Where our tables and the users are. Tenants that share them have the same name here.
    tables: str = ""
    users: str = ""
    # The way back: those two aliases, and the search path of each that has one.
    tables_alias: str = DEFAULT_DB_ALIAS
    users_alias: str = DEFAULT_DB_ALIAS
    paths: tuple[tuple[str, str], ...] = ()

    @property
    def label(self) -> str:
        """What marks its rows. Its own tables need no mark, so they can be renamed and copied."""
        return "" if self.tables == self.name else self.name

    @property
    def users_label(self) -> str:
        """What tells its users from those with equal keys, in a table that it shares."""
        return "" if self.tables in (self.name, self.users) else self.users

    def admit(self, label: str, users_label: str) -> "Tenant | None":
        """Return whose caller a credential with these labels makes, or None if it is no good here.

        One from outside any tenant serves all that share its user. While middleware may yet choose
        the tenant by the user, the credential's own is given, to be compared afterwards.
        """
        if users_label != self.users_label:
            return None
        if label in ("", self.label):
            return self
        return None if is_settled() else replace(self, name=label)

    def dump(self) -> dict[str, Any] | None:
        return None if self == NONE else asdict(self)

    @classmethod
    def load(cls, data: Mapping[str, Any] | None) -> Self:
        return cls(**{**data, "paths": tuple(map(tuple, data["paths"]))}) if data else cls()

    @contextmanager
    def enter(self) -> Iterator[None]:
        """Send queries to this tenant, whichever one the thread was left in.

        It works for our tables and the users', through ``alias()``. The project's own code needs
        the project's middleware.
        """
        with ExitStack() as stack:
            stack.enter_context(knowing(Knowledge(self, is_imposed=True)))
            for name, _ in self.paths if self.name or has_seen_schemas.is_set() else ():
                if in_schema not in connections[name].execute_wrappers:
                    stack.enter_context(connections[name].execute_wrapper(in_schema))
            yield


NONE = Tenant()


class Knowledge(NamedTuple):
    tenant: Tenant | None = None  # If it need not be looked up.
    is_imposed: bool = False  # It is we who send queries there.
    is_final: bool = True  # No middleware is still to run.


UNKNOWN, ALONE = Knowledge(), Knowledge(NONE)
known: ContextVar[Knowledge] = ContextVar("mcp_app.tenant", default=UNKNOWN)
has_seen_schemas = threading.Event()


class knowing:
    def __init__(self, knowledge: Knowledge):
        self.knowledge = knowledge

    def __enter__(self) -> None:
        self.token = known.set(self.knowledge)

    def __exit__(self, *exception: Any) -> None:
        known.reset(self.token)


def observing() -> AbstractContextManager[None]:
    """Leave the choice of tenant to the project's code."""
    return knowing(UNKNOWN)


def settled() -> AbstractContextManager[None]:
    """Look once, when the project's middleware has had its say."""
    if not are_possible():
        return knowing(ALONE)
    with observing():
        return knowing(Knowledge(observe()))


def remembered() -> AbstractContextManager[None]:
    """Look at most once in this block, though middleware may choose another tenant after it."""
    return nullcontext() if known.get().tenant else knowing(Knowledge(observe(), is_final=False))


def is_settled() -> bool:
    knowledge = known.get()
    return knowledge.tenant is not None and knowledge.is_final


def current() -> Tenant:
    return known.get().tenant or observe()


def actual() -> Tenant:
    """As ``current()``, but also right where a tool has moved to another tenant."""
    tenant, is_imposed, _ = known.get()
    return tenant if tenant and is_imposed else observe()


def alias(model: type[Model]) -> str:
    """The primary database of one of our models, or of one that belongs with the users."""
    tenant, imposed, _ = known.get()
    if tenant and imposed:
        return tenant.tables_alias if model._meta.app_label == "mcp_app" else tenant.users_alias
    return router.db_for_write(model)


# Looking


class Dialect(NamedTuple):
    # Gives the path, the schema, and whether the schema has each of two tables.
    ask: str
    read: str
    write: Callable[[Any, str], tuple[str, list[str] | None]]


HAS_TABLE = "to_regclass(quote_ident(current_schema()) || '.' || %s) IS NOT NULL"
DIALECTS = {
    "postgresql": Dialect(
        f"SELECT current_setting('search_path'), current_schema(), {HAS_TABLE}, {HAS_TABLE}",
        "SHOW search_path",
        lambda ops, path: ("SELECT set_config('search_path', %s, false)", [path]),
    ),
    # After USE, every table is in that schema.
    "mysql": Dialect(
        "SELECT DATABASE(), DATABASE(), %s IS NOT NULL, %s IS NOT NULL",
        "SELECT DATABASE()",
        lambda ops, path: (f"USE {ops.quote_name(path)}", None),
    ),
}


@cache
def are_possible() -> bool:
    """Only the project's own routers, middleware or database backend can choose a tenant."""
    engines = [database["ENGINE"] for database in connections.settings.values()]
    plugged_in = [*settings.MIDDLEWARE, *engines]
    return bool(router.routers) or not all(path.startswith("django.") for path in plugged_in)


@cache
def landmarks() -> tuple[type[Model], type[Model]]:
    """One of our models, and the users'."""
    return apps.get_model("mcp_app", "Token"), get_user_model()


def observe(*, schemas: bool = True) -> Tenant:
    if not are_possible():
        return NONE
    if mode.is_serving():
        refuse_if_parted()
    moved = moved_databases()
    tables_alias, users_alias = map(router.db_for_write, landmarks())
    name, tables, users = [*moved], [*moved & {tables_alias}], [*moved & {users_alias}]
    paths = []
    for each in sorted({tables_alias, users_alias, DEFAULT_DB_ALIAS}):
        connection = connections[each]
        refuse_if_redirected(connection)
        if not (schemas and connection.vendor in DIALECTS and may_have_schemas(each, tables_alias)):
            continue
        path, schema, has_ours, has_users = ask(connection)
        paths.append((each, path))
        if schema != usual_schema(each):
            has_seen_schemas.set()  # So threads may be left in one.
            name.append(schema or path)
            tables += [schema] if has_ours and each == tables_alias else []
            users += [schema] if has_users and each == users_alias else []
    return Tenant(
        name="+".join(sorted(name)),
        tables="+".join(sorted(tables)),
        users="+".join(sorted(users)),
        tables_alias=tables_alias,
        users_alias=users_alias,
        paths=tuple(paths),
    )


def may_have_schemas(name: str, tables_alias: str) -> bool:
    """Asking costs a connection, which a call may not otherwise make to another database."""
    return name == tables_alias or not connections.settings[name]["ENGINE"].startswith("django.")


def ask(connection: Any) -> Any:
    tables = [connection.ops.quote_name(model._meta.db_table) for model in landmarks()]
    with connection.cursor() as cursor:
        cursor.execute(DIALECTS[connection.vendor].ask, tables)
        return cursor.fetchone()


def refuse_if_redirected(connection: Any) -> None:
    name = connection.settings_dict["NAME"]
    if mode.is_serving() and name != mode.database_names.get(connection.alias, name):
        raise ImproperlyConfigured(
            f"The alias {connection.alias!r} has been pointed at another database, so mcp_app "
            "cannot keep tenants apart. Give each its own alias, and choose it in a router."
        )


def refuse_if_parted() -> None:
    """A server, unlike ``manage.py``, runs no system checks."""
    if (fault := parting()) and PARTED not in settings.SILENCED_SYSTEM_CHECKS:
        raise ImproperlyConfigured(f"{' '.join(fault)} ({PARTED})")


@cache
def parting() -> tuple[str, str] | None:
    """Say how the routers part the users from tables that refer to them, and how to mend it."""
    labels = ["mcp_app", "oauth2_provider"] if conf.OAUTH else ["mcp_app"]
    for label in labels if router.routers else ():
        if apart := in_new_thread(partial(databases_that_part, label)):
            return (
                f"The database {apart[0]!r} has either users or the tables that refer to them.",
                f"Have your router treat the app {label!r} as it does the user model, in "
                "db_for_write() and in allow_migrate(). With django-tenants, list both in "
                "SHARED_APPS, or in TENANT_APPS.",
            )
    return None


def databases_that_part(label: str) -> list[str | None]:
    """Deleting a user deletes their tokens, in the same database. That holds for each tenant's."""
    user = get_user_model()
    ours = [m for m in apps.get_models() if m._meta.app_label == label and not m._meta.proxy]
    home = route(user)
    if any(route(model) != home for model in ours):
        return [home]
    apart: list[str | None] = []
    for name in connections if ours else ():
        has_users = router.allow_migrate_model(name, user)
        has_ours = all(router.allow_migrate_model(name, model) for model in ours)
        if has_users != has_ours and (has_users or name == home):
            apart.append(name)
    return apart


def moved_databases() -> set[str]:
    if not router.routers or len(connections.settings) == 1:
        return set()
    usual = usual_routes(len(apps.get_models()))
    return {now for model, then in usual.items() if (now := route(model)) and now != then}


def route(model: type[Model]) -> str | None:
    try:
        return router.db_for_write(model)
    except Exception:  # Some routers refuse a tenant's model while no tenant is active.
        return None


@cache
def usual_routes(count: int) -> dict[type[Model], str | None]:
    """``count`` is in the cache's key, since a model may be defined late."""
    return in_new_thread(lambda: {model: route(model) for model in apps.get_models()})


@cache
def usual_schema(name: str) -> Any:
    def connect_and_ask() -> Any:
        # One from the pool may have been left anywhere.
        with closing(unpooled(connections[name])) as connection:
            return ask(connection)[1]

    return in_new_thread(connect_and_ask)


def in_new_thread(work: Callable[[], T]) -> T:
    """Run ``work`` where no thread-local or context variable has been set."""
    answer: Future[T] = Future()

    def run() -> None:
        try:
            answer.set_result(work())
        except Exception as error:
            answer.set_exception(error)
        finally:
            connections.close_all()

    threading.Thread(target=Context().run, args=[run], name="mcp_app.tenants").start()
    return answer.result()


def usual() -> Tenant | None:
    """What is there outside any tenant, unless our tables exist only inside them."""
    ours, user = landmarks()
    with observing():
        if not (route(ours) and route(user)):
            return None
        connection = connections[alias(ours)]
        if connection.vendor == "unknown":  # An empty DATABASES["default"].
            return None
        return observe() if ours._meta.db_table in connection.introspection.table_names() else None


@receiver(setting_changed)
def forget(*, setting: str, **kwargs: Any) -> None:
    if setting in ("MIDDLEWARE", "DATABASES", "DATABASE_ROUTERS", "MCP"):
        for cached in (are_possible, usual_routes, usual_schema, parting):
            cached.cache_clear()


# Going back


def in_schema(execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
    """Set the path for each statement, since a tenants' backend resets it for each cursor."""
    (tenant, imposed, _), connection = known.get(), context["connection"]
    path = dict(tenant.paths).get(connection.alias) if tenant and imposed else None
    if path is None or str(sql).startswith("ROLLBACK"):
        return execute(sql, params, many, context)
    dialect = DIALECTS[connection.vendor]
    # Between two transactions, a pooler such as PgBouncer may give the session to another client.
    is_bare = connection.vendor == "postgresql" and connection.get_autocommit()
    together = transaction.atomic(connection.alias) if is_bare else nullcontext()
    with together, connection.wrap_database_errors, connection.connection.cursor() as cursor:
        cursor.execute(dialect.read)
        (before,) = cursor.fetchone()
        cursor.execute(*dialect.write(connection.ops, path))
        try:
            return execute(sql, params, many, context)
        finally:
            # In a failed transaction this fails too, and the rollback restores the path.
            with suppress(connection.Database.Error):
                cursor.execute(*dialect.write(connection.ops, before))
