from typing import Any, ClassVar, Self, TypeVar

from django.db import models

from mcp_app.runtime import tenants

M = TypeVar("M", bound=models.Model)


def primary(model: type[models.Model]) -> models.QuerySet[Any]:
    """The rows of one of our models, or of one that lies with the users, never from a replica."""
    return model._base_manager.using(tenants.alias(model))


class PrimaryManager(models.Manager[M]):
    """Reads where it writes: a lagging replica would revive a revoked token or lose a session."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(self._db or tenants.alias(self.model))


class CurrentTenant(models.Expression):
    """Looked up when the query runs, since that may itself take a query."""

    output_field = models.CharField()

    def __init__(self, label: str):
        super().__init__()
        self.label = label

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (getattr(tenants.current(), self.label),)


class TenantManager(PrimaryManager[M]):
    def get_queryset(self) -> models.QuerySet[M]:
        rows = super().get_queryset()
        return rows.filter(tenant=CurrentTenant("label")) if tenants.are_possible() else rows


class CredentialManager(PrimaryManager[M]):
    """The rows that ``Tenant.admit()`` accepts, so that each can be revoked wherever it works."""

    def get_queryset(self) -> models.QuerySet[M]:
        rows = super().get_queryset()
        if not tenants.are_possible():
            return rows
        is_here = models.Q(tenant="") | models.Q(tenant=CurrentTenant("label"))
        return rows.filter(is_here, user_tenant=CurrentTenant("users_label"))


class UserTenantManager(models.Manager[M]):
    """A base manager, so that deleting a user spares the rows of others with the same key."""

    def get_queryset(self) -> models.QuerySet[M]:
        rows, here = super().get_queryset(), CurrentTenant("users_label")
        return rows.filter(user_tenant=here) if tenants.are_possible() else rows


class TenantField(models.CharField):
    """Filled in when the row is made. It is empty unless several tenants share the table."""

    def __init__(self, **options: Any):
        options.update(max_length=150, default="", db_default="", blank=True, editable=False)
        super().__init__(**options)

    def pre_save(self, model_instance: Any, add: bool) -> Any:
        if add and not getattr(model_instance, self.attname):
            setattr(model_instance, self.attname, self.get_label())
        return getattr(model_instance, self.attname)

    def get_label(self) -> str:
        return tenants.current().label


class UserTenantField(TenantField):
    """Says whose users a row's user is among, where each tenant has its own."""

    def get_label(self) -> str:
        return tenants.actual().users_label


class TenantModel(models.Model):
    """A row that only its own tenant sees, in a table that several may share."""

    tenant = TenantField()

    objects: ClassVar[PrimaryManager[Self]] = TenantManager()
    everyones: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        abstract = True
