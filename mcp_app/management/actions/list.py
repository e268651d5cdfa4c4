from typing import Any

from django.contrib.auth.models import AnonymousUser

from mcp_app.core.gate import Gate, lineage
from mcp_app.management.base import Action
from mcp_app.models import Switch
from mcp_app.runtime.request import Caller, MCPRequest


class Command(Action):
    help = "List the components, whether each is on, and the fields switched off or masked."

    def handle(self, **options: Any) -> None:
        request = MCPRequest.local(self.server.path or "/")
        request.caller = Caller(user=AnonymousUser())
        gate = Gate(self.server, request)
        for component in sorted(self.server.index, key=lambda component: component.key):
            may_run = component.read_only or component.forwards or gate.may_write(component)
            is_on = may_run and all(map(gate.is_on, lineage(component)))
            self.report(component.key, "on" if is_on else "off")
        for (server, key), setting in sorted(gate.switches.settings.items()):
            is_listed = server == self.server.name and key.startswith((Switch.FIELD, Switch.WRITES))
            if is_listed and (setting.enabled is False or setting.masked):
                self.report(key, "off" if setting.enabled is False else "masked")

    def report(self, key: str, state: str) -> None:
        kind, _, name = key.partition(":")
        self.stdout.write(f"{kind:<9} {state:<3} {name}")
