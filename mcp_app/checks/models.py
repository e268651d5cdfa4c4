"""Reading a row of every declared model, for ``manage.py mcp doctor``."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from mcp_app.auth.users import all_users
from mcp_app.checks.health import Finding
from mcp_app.core.gate import Gate
from mcp_app.core.registry import Registry
from mcp_app.inputs.secrets import redact_text
from mcp_app.orm import describe
from mcp_app.orm.policy.members import find_field
from mcp_app.runtime import host
from mcp_app.runtime.request import Caller, MCPRequest


def any_superuser() -> Any:
    """A new project has none, so one is made up, and not saved."""
    users = all_users()
    wanted = {name: True for name in ("is_active", "is_superuser") if find_field(users.model, name)}
    if (user := users.filter(**wanted).first()) is None:
        user = users.model(**wanted)
        user.pk, user.is_staff = user.pk or 0, True
    return user


def examine_models(server: Registry, user: Any) -> list[tuple[Finding, bool]]:
    """Return each finding, and whether its model is on. Raise ``Refusal`` if middleware does."""
    request = MCPRequest.local(server.path or "/")

    def authenticate() -> None:
        request.caller = Caller(user=user)

    return host.run(request, authenticate, partial(list, read_each(server, request)))


def read_each(server: Registry, request: MCPRequest) -> Iterator[tuple[Finding, bool]]:
    request.gate = gate = Gate(server, request)
    models, sound = server.index.by_kind["model"].values(), 0
    for model in models:
        faults = list(describe.failures(request, model))
        sound += not faults
        for field, reason in faults:
            name = f"{model.name}.{field}".rstrip(".")
            mend = "Correct it, or take it out of the declaration."
            yield Finding(name, False, redact_text(reason), mend), gate.is_on(model)
    if models:
        who = request.caller.username or "a superuser"
        detail = f"Read {sound} of {len(models)}, as far as {who} sees rows."
        yield Finding("Models", True, detail), True
