from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcp_app.core.switches import set_switches
from mcp_app.exceptions import did_you_mean
from mcp_app.management.base import Action
from mcp_app.models import Switch


class Command(Action):
    help = "Switch components on."
    enabled = True

    def add_arguments(self, parser: ArgumentParser) -> None:
        examples = f"Such as shop.order or tool:search; {Switch.WRITES} is all that may write."
        parser.add_argument("names", nargs="+", help=examples)

    def handle(self, **options: Any) -> None:
        keys = [self.find_key(name.strip()) for name in options["names"]]
        set_switches(self.server.name, keys, enabled=self.enabled)
        for key in keys:
            self.stdout.write(f"{key} is {'on' if self.enabled else 'off'}.")

    def find_key(self, name: str) -> str:
        if name.casefold() == Switch.WRITES:
            return Switch.WRITES
        components = list(self.server.index)
        found = [c for c in components if name in (c.key, c.name)] or [
            c for c in components if name.casefold() in (c.key.casefold(), c.name.casefold())
        ]
        # A model's resource may share its name, and follows its switch.
        found = [component for component in found if component.parent not in found]
        if not found:
            hint = did_you_mean(name, (c.name for c in components)) or " See `mcp list`."
            raise CommandError(f"No component is named {name!r}.{hint}")
        if len(found) > 1:
            raise CommandError(f"{name!r} is ambiguous. Say {' or '.join(c.key for c in found)}.")
        return found[0].key
