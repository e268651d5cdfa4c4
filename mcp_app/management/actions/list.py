from typing import Any

from mcp_app.management.base import Action
from mcp_app.switches import switchboard


class Command(Action):
    help = "List the components, and whether each is switched on."

    def handle(self, **options: Any) -> None:
        switches = switchboard.current()
        for component in sorted(self.server.index, key=lambda component: component.key):
            state = "on" if switches.is_on(self.server.name, component) else "off"
            self.stdout.write(f"{component.kind:<9} {state:<3} {component.name}")
