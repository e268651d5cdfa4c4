from typing import Any, ClassVar, Self, TypeVar

from django.db import models

from mcp_app.runtime import tenants

M = TypeVar("M", bound=models.Model)


def primary(model: type[models.Model]) -> models.QuerySet[Any]:
    return model._base_manager.using(tenants.alias(model))


class PrimaryManager(models.Manager[M]):
    """Reads where it writes: a lagging replica would revive a revoked token or lose a session."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(self._db or tenants.alias(self.model))


class CurrentTenant(models.Expression):
    """Looked up when the query runs, since that may itself take a query."""

    output_field = models.CharField()

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (tenants.current().label,)


class TenantManager(PrimaryManager[M]):
    def get_queryset(self) -> models.QuerySet[M]:
        rows = super().get_queryset()
        return rows.filter(tenant=CurrentTenant()) if tenants.are_possible() else rows


class TenantField(models.CharField):  # type: ignore[type-arg]
    def pre_save(self, model_instance: Any, add: bool) -> Any:
        if add and not model_instance.tenant:
            model_instance.tenant = tenants.current().label
        return model_instance.tenant


class TenantModel(models.Model):
    """A row that only its own tenant sees, in a table that several may share."""

    tenant = TenantField(max_length=150, default="", db_default="", blank=True, editable=False)

    objects: ClassVar[TenantManager[Self]] = TenantManager()
    everyones: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        abstract = True
