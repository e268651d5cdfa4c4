"""The undocumented names of other packages that we cannot do without.

Each is listed here, checked at start-up, and held by a test in ``tests/runtime/test_internals.py``.
"""

import inspect
import os
import pkgutil
import sys
import threading
from asyncio import AbstractEventLoop
from collections.abc import Callable
from concurrent.futures import Executor
from types import FunctionType
from typing import Any

from asgiref.sync import AsyncToSync, SyncToAsync, ThreadSensitiveContext
from django.core.exceptions import ImproperlyConfigured
from django.db import transaction

# Names by their owner: a module or a class that has them, or a function that looks for them.
PRIVATE = {
    "asgiref.sync:AsyncToSync": ["executors", "main_event_loop", "main_event_loop_pid"],
    "asgiref.sync:SyncToAsync": [
        "context_to_thread_executor",
        "thread_sensitive_context",
        "threadlocal",
    ],
    "celery._state": ["_tls", "default_app"],
    "celery.app.autoretry:add_autoretry_behaviour": ["_orig_run"],
    "celery.app.task:Task": ["pop_request", "push_request"],
    "psycopg:ServerCursor": ["_withhold"],
    "threading": ["_register_atexit"],
    # signals.py: send_robust() would log an exception with its secrets.
    "django.dispatch.dispatcher:Signal": ["_log_robust_failure"],
    # transports/outages.py: our own handler500, for our endpoints alone.
    "django.urls": ["set_urlconf"],
    # transports/daphne_server.py: daphne has no bound on a body, or on a reader that stalls.
    "twisted.web.http:HTTPChannel": ["_path", "_waitingForTransport"],
    "twisted.web.http:Request": ["gotLength"],
    # runtime/host.py: Django's handler, with some of the project's middleware left out.
    "django.core.handlers.base:BaseHandler": [
        "_exception_middleware",
        "_get_response",
        "_template_response_middleware",
        "_view_middleware",
        "adapt_method_mode",
        "resolve_request",
    ],
    # admin/: lists of rows that are no queryset, and a log that is never counted.
    "django.contrib.admin.options:ModelAdmin": ["action_checkbox", "get_preserved_filters"],
    "django.contrib.admin.templatetags.admin_urls": ["add_preserved_filters"],
    "django.contrib.admin.views.main:ChangeList": [
        *["filter_params", "get_filters", "get_filters_params", "get_query_string"],
        *["get_ordering_field_columns", "get_queryset", "get_results", "root_queryset"],
    ],
    # views/: the request that a browser would make, and what a view's framework knows of it.
    "django.http.request:HttpRequest": ["_load_post_and_files"],
    "django.http.response:HttpResponseBase": ["_resource_closers"],
    "django.middleware.csrf:CsrfViewMiddleware": ["_dont_enforce_csrf_checks"],
    "django.forms.widgets:MultiWidget": ["widgets_names"],
    "django.utils.regex_helper": ["normalize"],
    "ninja.operation:Operation": ["auth_callbacks", "models", "view_func"],
    "ninja.signature.details:ViewSignature": [
        *["__ninja_body_params__", "__ninja_param_source__", "__read_from_single_attr__"],
    ],
    "rest_framework.request:Request": ["_force_auth_user"],
    "django.utils.timezone": ["template_localtime"],
    # orm/sql/parsing.py: sqlglot has no bound on how often its parser goes back.
    "sqlglot.parser:Parser": ["_curr", "_index", "_parse_term", "_parse_types", "_retreat"],
    # pages/oauth/: clients that a metadata document describes, and ending a whole grant.
    "oauth2_provider.cimd": [
        *["CIMDError", "is_cimd_client_id", "refresh_if_stale", "resolve_cimd_application"],
    ],
    "oauth2_provider.models:AbstractRefreshToken": ["revoke_family"],
    "django.db.backends.base.base:BaseDatabaseWrapper": [
        "atomic_blocks",
        "close_at",
        "errors_occurred",
        "execute_wrappers",
        "in_atomic_block",
        "inc_thread_sharing",
        "needs_rollback",
        "run_on_commit",
        "savepoint_ids",
    ],
    # runtime/caches.py, permissions.py and tenants.py: learning who calls, in one query.
    "django.contrib.auth.backends:ModelBackend": ["_perm_cache"],
    "django.db.models.fields:Field": ["creation_counter"],
    "django.db.models.fields.related:ManyToManyField": ["m2m_field_name", "m2m_reverse_field_name"],
    # And orm/policy/: a project's queryset as a table.
    "django.db.models.query:QuerySet": ["_db", "_fetch_all", "_fields", "_iterable_class"],
    "django.db.models.sql.compiler:SQLCompiler": [
        *["apply_converters", "compile", "elide_empty", "get_converters", "get_from_clause"],
        "select",
    ],
    "django.db.models.sql.query:Query": [
        *["alias_map", "alias_refcount", "annotation_select", "chain", "clear_limits"],
        *["add_annotation", "combinator", "get_compiler", "selected", "values_select", "where"],
    ],
    # orm/read/: the project's own ordering.
    "django.db.models.expressions:BaseExpression": ["flatten", "prefix_references"],
    "django.db.models.query_utils:Q": ["referenced_base_fields"],
    "django.db.utils:ConnectionHandler": ["settings"],
    "django.db.utils:ConnectionRouter": ["allow_migrate_model", "routers"],
    "django.core.handlers.base:BaseHandler.make_view_atomic": ["_non_atomic_requests"],
    # orm/write/cascades.py: what a delete would reach, as the admin's own page finds it.
    "django.db.models.deletion:Collector": [
        "add_field_update",
        "can_fast_delete",
        "collect",
        "data",
        "related_objects",
        "sort",
    ],
    "django.forms.models:InlineForeignKeyField": ["parent_instance"],
    "django.db.transaction:Atomic": ["durable"],
    "django.utils.log:log_response": ["_has_been_logged"],
}


def verify(*packages: str) -> None:
    """Raise if a name has gone from one of these packages, or from a module that is loaded."""
    for path, names in PRIVATE.items():
        module = path.partition(":")[0]
        # A contrib app that the project does not use is not worth importing.
        is_asked_for = module.partition(".")[0] in packages and ".contrib." not in module
        if is_asked_for or module in sys.modules:
            try:
                owner = pkgutil.resolve_name(path)
            except (ImportError, AttributeError):
                owner = None
            if gone := sorted(set(names) - names_in(owner)):
                package = module.partition(".")[0]
                raise ImproperlyConfigured(
                    f"mcp_app relies on {', '.join(gone)} in {path}, which this version of "
                    f"{package} lacks. Upgrade django-mcp-app, or go back to an older {package}."
                )


def names_in(owner: Any) -> set[Any]:
    """An instance's attributes show only in the code of its class."""
    members = [member for cls in getattr(owner, "__mro__", ()) for member in cls.__dict__.values()]
    functions = [each for each in (owner, *members) if type(each) is FunctionType]
    codes = [inspect.unwrap(function).__code__ for function in functions]
    return set(dir(owner)).union(*(code.co_names + code.co_consts for code in codes))


def mark_logged(response: Any) -> None:
    """Keep Django from logging a response's status as a warning."""
    response._has_been_logged = True


# Connections


def unpooled(connection: Any) -> Any:
    """Return a new connection like this one, which takes nothing from its pool."""
    twin = connection.copy()
    twin.settings_dict["OPTIONS"].pop("pool", None)
    return twin


def commit_hooks(connection: Any) -> list[Callable[[], Any]]:
    """Return what ``on_commit()`` has been given, less what was rolled back."""
    return [hook for _, hook, _ in connection.run_on_commit]


def is_pending(connection: Any, hook: Callable[[], Any]) -> bool:
    return any(entry[1] is hook for entry in connection.run_on_commit)


def take_commit_hooks(connection: Any, start: int) -> list[Callable[[], Any]]:
    taken = [hook for _, hook, _ in connection.run_on_commit[start:]]
    del connection.run_on_commit[start:]
    return taken


def is_durable(connection: Any) -> bool:
    return any(block.durable for block in connection.atomic_blocks)


def has_one_block(connection: Any) -> bool:
    return len(connection.atomic_blocks) == 1


def make_outermost(connection: Any) -> None:
    """Let the ``atomic()`` just entered outlast those around it, which have no savepoints yet."""
    connection.savepoint_ids.insert(0, connection.savepoint_ids.pop())


def outlast_commit(cursor: Any) -> None:
    """Have a server-side cursor of psycopg's declared ``WITH HOLD``, as outside a transaction."""
    if getattr(cursor, "name", None):
        setattr(cursor, "_withhold" if hasattr(cursor, "_withhold") else "withhold", True)


class LastingAtomic:
    """An ``atomic()`` that ``close_old_connections()`` does not take for a forgotten one."""

    def __init__(self, connection: Any):
        self.connection = connection
        self.atomic = transaction.atomic(connection.alias)

    def __enter__(self) -> None:
        self.atomic.__enter__()
        connection = self.connection
        self.usual = connection.settings_dict, connection.close_at
        connection.settings_dict, connection.close_at = self.usual[0] | {"AUTOCOMMIT": False}, None

    def __exit__(self, *exception: Any) -> None:
        self.connection.settings_dict, self.connection.close_at = self.usual
        self.atomic.__exit__(*exception)


class SetUp:
    """Made by a ``connection_created`` receiver. Tells the other receivers' statements apart."""

    def __init__(self, connection: Any):
        self.connection = connection
        self.driver = connection.connection
        self.hooks = connection.run_on_commit  # Replacing it is the last step of connect().

    @property
    def is_under_way(self) -> bool:
        connection = self.connection
        return connection.run_on_commit is self.hooks or connection.connection is not self.driver


# Querysets


def pinned_database(queryset: Any) -> str | None:
    """Return what ``using()`` was given, which the routers have no say in."""
    alias: str | None = getattr(queryset, "_db", None)  # A subquery may carry it too.
    return alias


def iterable_of(queryset: Any) -> type:
    """Return the class that makes instances, dictionaries or tuples of a queryset's rows."""
    iterable: type = queryset._iterable_class
    return iterable


def gives_values(queryset: Any) -> bool:
    return queryset._fields is not None


# Threads


def return_to(loop: AbstractEventLoop) -> None:
    """Have ``async_to_sync`` on this thread run on ``loop``, as it does under ``sync_to_async``."""
    local = SyncToAsync.threadlocal
    local.main_event_loop, local.main_event_loop_pid = loop, os.getpid()


def executor_of_sync_work() -> Executor | None:
    """Return where this task's ``sync_to_async`` calls run, if that is a thread of its own."""
    context = SyncToAsync.thread_sensitive_context.get(None)
    chosen = SyncToAsync.context_to_thread_executor.get(context) if context else None
    executor: Executor | None = getattr(AsyncToSync.executors, "current", None) or chosen
    return executor


def send_sync_work_to(executor: Executor) -> None:
    """Have this task's ``sync_to_async`` calls run on ``executor``. Public from asgiref 3.14."""
    context = ThreadSensitiveContext()
    SyncToAsync.context_to_thread_executor[context] = executor
    SyncToAsync.thread_sensitive_context.set(context)


def before_threads_end(callback: Callable[[], object]) -> None:
    """As ``atexit.register()``, but while executors still take work."""
    threading._register_atexit(callback)  # type: ignore[attr-defined]


# Celery


def celery_app() -> Any:
    """Return the project's app, if any. Reading ``celery.current_app`` would make one."""
    state = sys.modules.get("celery._state")
    return state and (state.default_app or state._tls.current_app)


def copy_task(task: Any, copy: Any) -> None:
    """Give ``copy`` the attributes of ``task``, but with retries of its own."""
    from celery.app.autoretry import add_autoretry_behaviour

    tied = ("run", "_orig_run")  # To the original, by autoretry_for.
    vars(copy).update({name: value for name, value in vars(task).items() if name not in tied})
    add_autoretry_behaviour(copy)
