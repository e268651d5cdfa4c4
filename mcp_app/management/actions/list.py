from typing import Any

from mcp_app.catalog import lineage
from mcp_app.management.base import Action
from mcp_app.switches import switchboard


class Command(Action):
    help = "List the components, and whether each is switched on."

    def handle(self, **options: Any) -> None:
        switches = switchboard.current()
        for component in sorted(self.server.index, key=lambda component: component.key):
            is_on = all(switches.is_on(self.server.name, each) for each in lineage(component))
            state = "on" if is_on else "off"
            self.stdout.write(f"{component.kind:<9} {state:<3} {component.name}")
