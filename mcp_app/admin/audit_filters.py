"""The audit log's filters."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from django.apps import apps
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.auth import get_user_model
from django.db.models import Model
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.activity import PERIODS
from mcp_app.admin.base import Filter
from mcp_app.core.changes import storage
from mcp_app.exceptions import did_you_mean
from mcp_app.models import AuditEntry

RECENT = 1000
MAX_CHOICES = 12
# As in "shop.order 12", "Order #12" or "django://shop/order/12".
RECORD = re.compile(r"(?:django://)?(\w+(?:[./][^\W\d]\w*)?)[\s#:/]+(.+)")
REFERENCE = re.compile(r"token:\d+|oauth:\d+\?grant=\w+")


class PeriodFilter(Filter):
    title = _("time")
    parameter_name = "period"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [(name, period.label) for name, period in PERIODS.items()]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if self.value() is None:
            return queryset
        if (period := PERIODS.get(str(self.value()))) is None:
            raise IncorrectLookupParameters
        return queryset.filter(created_at__gte=timezone.now() - period.step * period.steps)


class OutcomeFilter(Filter):
    """Each click adds an outcome, or takes it away."""

    title = _("outcome")
    parameter_name = "outcome"
    template = "admin/mcp_app/auditentry/ticked_filter.html"

    def __init__(self, request: HttpRequest, *args: Any):
        self.chosen = set(",".join(request.GET.getlist("outcome")).lower().split(",")) - {""}
        super().__init__(request, *args)

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return list(AuditEntry.Outcome.choices)

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        return queryset.filter(outcome__in=self.chosen) if self.chosen else queryset

    def choices(self, changelist: Any) -> Iterator[Any]:
        for outcome, label in self.lookup_choices:
            toggled = ",".join(sorted(self.chosen ^ {outcome})) or None
            query = changelist.get_query_string({"outcome": toggled})
            yield {"selected": outcome in self.chosen, "query_string": query, "display": label}


class RecentFilter(Filter):
    """Offers the values that recent entries have. Any other still works in the address."""

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        column = str(self.parameter_name)
        recent = AuditEntry.objects.order_by("-created_at").values_list(column, flat=True)
        return self.offer(list(dict.fromkeys(recent[:RECENT]))[:MAX_CHOICES])


class TypedFilter(Filter):
    """Has a box, for a value that is not among its choices."""

    template = "admin/mcp_app/auditentry/typed_filter.html"
    placeholder: Any = ""
    problem = ""

    def has_output(self) -> bool:
        return True

    def value(self) -> str | None:
        return (super().value() or "").strip() or None

    def choices(self, changelist: Any) -> Iterator[Any]:
        self.others = [
            (name, value)
            for name, values in changelist.filter_params.items()
            for value in values
            if name != self.parameter_name
        ]
        return super().choices(changelist)


class UserFilter(TypedFilter, RecentFilter):
    title = _("user")
    parameter_name = "username"
    placeholder = _("Any user's name")

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if (name := self.value()) is None:
            return queryset
        # The log's index knows only the exact name, so the users are asked how it is spelled.
        model: Any = get_user_model()
        users = model._base_manager.filter(**{f"{model.USERNAME_FIELD}__iexact": name})
        names = [user.get_username() for user in users]
        return queryset.filter(username__in=[name] if name in names else [name, *names])


class RecordFilter(TypedFilter):
    title = _("changed record")
    parameter_name = "record"
    placeholder = "shop.order 12"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return self.offer(())

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if (text := self.value()) is None:
            return queryset
        if not (found := RECORD.fullmatch(text)):
            self.problem = gettext("Give a model and a key, such as “shop.order 12”.")
        elif model := self.find_model(found[1].replace("/", ".").lower()):
            changes = storage.touching(model._meta.label_lower, found[2])
            return queryset.filter(
                change__in=[str(key) for key in changes.values_list("pk", flat=True)]
            )
        return queryset.none()

    def find_model(self, name: str) -> type[Model] | None:
        models = {model._meta.label_lower: model for model in apps.get_models()}
        labels = [label for label in models if name in (label, label.partition(".")[2])]
        if len(labels) == 1:
            return models[labels[0]]
        self.problem = gettext("No one model is named “%s”.") % name
        self.problem += did_you_mean(name, labels or models)
        return None


class ComponentFilter(RecentFilter):
    title = _("component")
    parameter_name = "component"


class TokenFilter(RecentFilter):
    """Knows one of our own credentials by its reference, since its name and limits may change."""

    title = _("token")
    parameter_name = "credential"

    def value(self) -> str | None:
        return (value := super().value()) and reference(value)

    def offer(self, values: Iterable[str]) -> list[tuple[str, str]]:
        names = {reference(value): re.sub(r"\?\S*", "", value) for value in sorted(values, key=len)}
        return [(key, names.get(key, key)) for key, _key in super().offer(names)]

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        if not REFERENCE.fullmatch(key := self.value() or ""):
            return super().queryset(request, queryset)
        # The first test is for speed, and the second keeps token 12 from passing for token 1.
        whole = rf"^{re.escape(key)}([ ?&]|$)"
        return queryset.filter(credential__startswith=key).filter(credential__regex=whole)


def reference(credential: str) -> str:
    return found[0] if (found := REFERENCE.match(credential)) else credential
