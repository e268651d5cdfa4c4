"""The gate as it stands for whoever has every right. What it hides, nobody gets."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from django.contrib.auth import get_user_model
from django.http import HttpRequest
from django.utils.functional import cached_property
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.identities import request_like, run_as
from mcp_app.core.components import Component
from mcp_app.core.gate import NOTHING, UNAVAILABLE, Gate
from mcp_app.core.index import Index
from mcp_app.core.registry import Registry
from mcp_app.core.skills import Skill
from mcp_app.core.switches import Setting, switchboard
from mcp_app.exceptions import Refusal
from mcp_app.models import Switch
from mcp_app.orm.sql.saved import SavedTool
from mcp_app.runtime import tenants
from mcp_app.runtime.request import Caller

MISDECLARED = _("Its declaration has a mistake, which manage.py check names.")


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ModelField(Component):
    """Stands for a field's switch, so that it is set and logged like any other."""

    kind = "field"

    can_mask: bool
    is_masked: bool  # By the code.

    @property
    def short_name(self) -> str:
        return self.name.rpartition(".")[2]


class WidestGate(Gate):
    """Providers give it what they give to the operator."""

    def __init__(self, page: HttpRequest, server: Registry):
        request = request_like(page, server)
        request.caller, request.gate = Caller(user=page.user), self
        super().__init__(server, request, switchboard.read())
        self.page = page

    @cached_property
    def lent(self) -> dict[str, Index]:
        if self.server.provided_kinds():
            with suppress(Refusal):
                self.provided = run_as(self.page, self.server, self.page.user, None, provided)
        return self.provided

    @cached_property
    def group_names(self) -> dict[str, str]:
        """The groups that users can be in, by key. A custom user model may have none."""
        relation = getattr(get_user_model(), "groups", None)
        groups = relation.field.related_model._default_manager.all() if relation else ()
        return {str(group.pk): str(group) for group in groups}

    @cached_property
    def outer(self) -> dict[str, Setting]:
        """By key, what is set outside any tenant and holds in this one."""
        if not tenants.current().label:
            return {}
        rows = Switch.everyones.filter(tenant="", server=self.server.name)
        return {key: Setting(*rest) for key, *rest in rows.values_list("key", *Setting._fields)}

    @cached_property
    def history_suffix(self) -> str:
        """The admin's log lies with the users, so tenants that share those share it too."""
        tenant = tenants.current()
        return "" if tenant.users == tenant.name else f"@{tenant.name}"

    def provide(self, kind: str) -> Index:
        return self.lent.get(kind, NOTHING)

    def homes(self, component: Component) -> list[tuple[str, str]]:
        """A field is also governed by its namesakes in the models that its own inherits from."""
        if not isinstance(component, ModelField):
            return super().homes(component)
        model: Any = component.parent
        opts = model.resource.model._meta
        labels = [each._meta.label_lower for each in opts.all_parents]
        keys = [f"{Switch.FIELD}{label}.{component.short_name}" for label in labels]
        return [
            (server, k) for server, _key in super().homes(model) for k in (component.key, *keys)
        ]

    def get_groups(self) -> set[str]:
        return set(self.group_names)

    def ask_conditions(self, real: Component) -> Any:
        if real.is_misdeclared:
            return MISDECLARED
        # These ask only whether there is something to serve, and not who is asking.
        if isinstance(real, SavedTool | Skill):
            return None if real.is_available(self.request) else UNAVAILABLE
        return super().ask_conditions(real) if real.builtin else None


def provided(gate: Gate) -> dict[str, Index]:
    return {kind: gate.provide(kind) for kind in gate.server.provided_kinds()}
