from typing import Any

from django.contrib.auth.models import AnonymousUser

from mcp_app.core.gate import Gate, lineage
from mcp_app.management.base import Action
from mcp_app.models import Switch
from mcp_app.runtime.request import Caller, MCPRequest


class Command(Action):
    help = "List the components, and whether each is switched on."

    def handle(self, **options: Any) -> None:
        request = MCPRequest.local(self.server.path or "/")
        request.caller = Caller(user=AnonymousUser())
        gate = Gate(self.server, request)
        for component in sorted(self.server.index, key=lambda component: component.key):
            self.report(component.key, "on" if all(map(gate.is_on, lineage(component))) else "off")
        if gate.switches.get(self.server.name, Switch.WRITES).enabled is False:
            self.report(Switch.WRITES, "off")

    def report(self, key: str, state: str) -> None:
        kind, _, name = key.partition(":")
        self.stdout.write(f"{kind:<9} {state:<3} {name}")
