from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from mcp_app.core.switches import set_switches
from mcp_app.exceptions import did_you_mean
from mcp_app.jobs.withdrawals import switching_off
from mcp_app.management.base import Action
from mcp_app.management.records import record_command
from mcp_app.models import Switch
from mcp_app.orm.policy.switches import switchable_fields


class Command(Action):
    help = "Switch components and fields on."
    despite_errors = True
    name = "enable"
    values = {"enabled": True}
    state = "on"

    def add_arguments(self, parser: ArgumentParser) -> None:
        examples = "Such as shop.order, shop.customer.email or tool:search"
        parser.add_argument("names", nargs="+", help=f"{examples}; {Switch.WRITES} is all writes.")

    def handle(self, **options: Any) -> None:
        keys = [self.find_key(name.strip()) for name in options["names"]]
        is_off = self.values.get("enabled") is False
        with switching_off([(self.server.name, key) for key in keys if is_off]):
            set_switches(self.server.name, keys, **self.values)
            for key in keys:
                record_command(self.server, self.name, key, self.values)
        for key in keys:
            self.stdout.write(f"{key} is {self.state}.")

    def fields(self) -> dict[str, bool]:
        """Return the fields' keys, each with whether it can be masked."""
        return {
            f"{Switch.FIELD}{model.name}.{name}": can_mask
            for model in self.server.index.by_kind["model"].values()
            for name, can_mask in switchable_fields(model).items()
        }

    def find_key(self, name: str) -> str:
        names = {Switch.WRITES: Switch.WRITES}
        for each in self.server.index:
            # A model's resource shares its name, and follows its switch.
            is_namesake = each.parent and each.parent.name == each.name
            names[each.key] = each.key if is_namesake else each.name
        names |= {key: key.removeprefix(Switch.FIELD) for key in self.fields()}
        found = [key for key in names if name in (key, names[key])] or [
            key for key in names if name.casefold() in (key.casefold(), names[key].casefold())
        ]
        if not found:
            hint = did_you_mean(name, names.values()) or " See `mcp list`."
            raise CommandError(f"No component or field is named {name!r}.{hint}")
        if len(found) > 1:
            raise CommandError(f"{name!r} is ambiguous. Say {' or '.join(found)}.")
        return found[0]
