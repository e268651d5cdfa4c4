"""The page on which an operator saves a query as a tool."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from mcp_app.admin.base import ModelAdmin
from mcp_app.admin.identities import run_as
from mcp_app.core.gate import Gate
from mcp_app.core.registry import served
from mcp_app.exceptions import Refusal, ToolError
from mcp_app.models.queries import SavedQuery
from mcp_app.orm.sql import saved, tools

# What a parameter is tried with.
SAMPLES = {"string": None, "boolean": True, "date": "2000-01-01", "datetime": "2000-01-01"}


class SavedQueryForm(forms.ModelForm):  # type: ignore[type-arg]
    page: HttpRequest

    class Meta:
        model = SavedQuery
        fields = ["server", "name", "description", "sql", "parameters"]
        widgets = {
            "description": forms.Textarea({"rows": 3, "class": "vLargeTextField"}),
            "parameters": forms.Textarea({"rows": 4, "class": "vLargeTextField"}),
        }

    def clean_parameters(self) -> str:
        text: str = self.cleaned_data["parameters"]
        try:
            self.parameters = saved.read_parameters(text)
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        return text

    def clean(self) -> None:
        server = served.get(self.cleaned_data.get("server", self.instance.server))
        name = self.cleaned_data.get("name", self.instance.name)
        if server is None:
            raise forms.ValidationError(_("Its server is gone."))
        others = SavedQuery.objects.filter(server=server.name, name=name)
        is_declared = name in server.index.shown["tool"] or name in server.index.by_kind["tool"]
        if is_declared or others.exclude(pk=self.instance.pk).exists():
            raise forms.ValidationError(_("There is a tool named %s already.") % name)
        if not self.errors:
            try:
                problem = run_as(self.page, server, self.page.user, None, self.try_out)
            except Refusal as refusal:
                problem = str(refusal)
            if problem:
                self.add_error("sql", problem)

    def try_out(self, gate: Gate) -> str:
        """Have the database read the statement, as the operator. Return what is wrong."""
        values = {
            name: each.read(
                None if each.default not in (None, "null") else SAMPLES.get(each.kind, 1)
            )
            for name, each in self.parameters.items()
        }
        try:
            self.instance.reads = tools.try_out(gate.request, self.cleaned_data["sql"], values)
        except ToolError as error:
            return str(error)
        return ""


class SavedQueryAdmin(ModelAdmin):
    form = SavedQueryForm
    list_display = ["name", "description", "server"]
    search_fields = ["name", "description", "sql"]
    ordering = ["name"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        """Switches and tokens know a tool by its name, so a new name would lift their limits."""
        return ["server", "name"] if obj else []

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        form.page = request
        return form

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "server":
            return forms.ChoiceField(label=_("Server"), choices=[(name, name) for name in served])
        return super().formfield_for_dbfield(db_field, request, **kwargs)
