"""The one policy: which models, fields and rows a request can reach."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from django.db import router
from django.db.models import Model

from mcp_app.conf import conf
from mcp_app.exceptions import NotFound, ToolError, did_you_mean, quote
from mcp_app.orm.policy.members import Member, key_members
from mcp_app.orm.policy.paths import Path, Steps
from mcp_app.orm.policy.scopes import ModelComponent, Scope
from mcp_app.runtime.request import MCPRequest

MAX_LISTED = 60


class Access:
    """The scopes of one read or write. ``get_queryset`` runs once for each model it touches."""

    def __init__(
        self,
        request: MCPRequest,
        using: str | None = None,
        home: Any = None,
        *,
        is_referred: bool = False,
    ):
        self.request = request
        # For the arguments and results of a tool, which a token limited to that tool may have.
        self.is_referred = is_referred
        # The database to read ``home`` from, and with it every model that is written beside it.
        self.using = using
        self.home = home
        self.scopes: dict[tuple[type[Model], bool], Scope | None] = {}

    def get(self, model: type[Model], is_gated: bool = True) -> Scope | None:
        """Return None if the model is not registered, switched on and permitted."""
        key = (model, is_gated)
        if key not in self.scopes:
            gate = self.request.gate
            find = gate.get if is_gated and not self.is_referred else gate.declared
            component = cast(ModelComponent | None, find("model", model._meta.label_lower))
            if component and is_gated and self.is_referred and not gate.referable(component):
                component = None
            self.scopes[key] = self.open(model, component) if component or not is_gated else None
        return self.scopes[key]

    def open(self, model: type[Model], component: ModelComponent | None) -> Scope:
        is_at_home = self.using and router.db_for_write(model) == router.db_for_write(self.home)
        using = self.using if is_at_home else None
        twin = self.scopes.get((model, True)) or self.scopes.get((model, False))
        return twin or Scope(self.request, model, component, using, self.behind)

    def visible(self) -> list[Scope]:
        components: Any = self.request.gate.visible("model")
        return [self.require(component.resource.model) for component in components]

    def behind(self, model: type[Model]) -> Scope:
        """Return the rows of a model that is touched but never shown, such as a through table."""
        return cast(Scope, self.get(model, is_gated=False))

    def require(self, model: type[Model]) -> Scope:
        scope = self.get(model)
        if scope is None:
            raise NotFound("The record that this needs is of a model that is not available to you.")
        return scope

    def named(self, name: Any) -> Scope:
        component = find_model(self.request, name)
        model = component.resource.model
        scope = self.scopes[model, True] = self.open(model, component)
        return scope

    def cross(self, scope: Scope, member: Member) -> Scope | None:
        target = self.get(member.target) if member.target else None
        return target if target and scope.is_beside(target) else None

    def members(self, scope: Scope) -> list[Member]:
        return [m for m in scope.members.values() if not m.is_remote or self.cross(scope, m)]

    def member(self, scope: Scope, name: str) -> Member | None:
        member = scope.members.get(name) or respelled(scope, name)
        return None if member and member.is_remote and not self.cross(scope, member) else member

    def resolve(
        self, scope: Scope, text: Any, is_suffix: Callable[[str], bool] | None = None
    ) -> Path:
        """Follow a path. ``is_suffix`` tells the words, such as lookups, that may end it."""
        if not isinstance(text, str) or len(text) > 300:
            raise ToolError(f"{quote(text)} is not a field's name, such as 'customer__name'.")
        name, *rest = text.strip().replace(".", "__").split("__")
        steps: Steps = ()
        member = self.member(scope, name)
        while member and rest and member.target:
            target = self.cross(scope, member)
            following = self.member(target, rest[0]) if target else None
            if not following and is_suffix and is_suffix(rest[0]):
                break
            if target is None:
                raise ToolError(
                    f"{member.name!r} of {scope.name} cannot be followed, since the related model "
                    f"is not available to you in this database. Use {member.name!r}, its key."
                )
            steps, scope, member, name = (*steps, member), target, following, rest.pop(0)
        if member is None:
            raise unknown_field(scope.name, name, [m.name for m in self.members(scope)])
        if len(steps) + member.is_remote > conf.MAX_RELATION_DEPTH:
            raise ToolError(
                f"{quote(text)} crosses more than {conf.MAX_RELATION_DEPTH} relations. "
                "Start from a model nearer to that field."
            )
        if rest and is_suffix is None and not member.has_keys:
            raise ToolError(f"{quote(text)} goes on after {member.name!r}, which is no relation.")
        return self.path(steps, member, tuple(rest))

    def owner(self, scope: Scope, path: Path) -> Scope:
        """Return the scope that has the path's member."""
        return self.require(path.steps[-1].target) if path.steps else scope

    def path(self, steps: Steps, member: Member, rest: tuple[str, ...] = ()) -> Path:
        hides_key = member.is_remote and not self.require(member.target).shows_key
        return Path(steps, member, rest, hides_key)


def respelled(scope: Scope, name: str) -> Member | None:
    """Find ``Status``, ``customer_id``, ``line_set`` and ``pk`` under the declared names."""
    name, keys = name.casefold(), key_members(scope.model)
    for member in scope.members.values():
        spellings = (getattr(member.field, kind, None) for kind in ("attname", "accessor_name"))
        if name in (member.name.casefold(), *spellings):
            return member
        if member.is_remote and name == member.field.name:
            return member
        if name == "pk" and len(keys) == 1 and member.field == keys[0].field:
            return member
    return None


def unknown_field(owner: str, name: str, names: Iterable[str]) -> ToolError:
    names = list(names)
    listed = ", ".join(names[:MAX_LISTED]) + ", …" * (len(names) > MAX_LISTED)
    mend = did_you_mean(name, names) or f" It has: {listed}."
    return ToolError(f"{owner} has no field {quote(name)}.{mend}")


def find_model(request: MCPRequest, name: Any) -> ModelComponent:
    """Find ``shop.order``, also as ``shop.Order`` or, if no other app has one, ``Order``."""
    name = str(name).strip().lower()
    component = request.gate.get("model", name)
    if component is None:
        visible = request.gate.visible("model")
        bare = name.rpartition(".")[2]
        alike = [other for other in visible if other.name.partition(".")[2] == bare]
        if len(alike) != 1 or "." in name:
            names = [other.name for other in alike or visible]
            short = [other.partition(".")[2] for other in names]  # An app's name can be long.
            mend = did_you_mean(name, names) or did_you_mean(bare, short)
            mend = mend or " describe_models lists the models."
            raise NotFound(f"There is no model {quote(name)}.{mend}")
        component = alike[0]
    return cast(ModelComponent, component)
