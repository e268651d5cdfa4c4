from django.core.management.base import CommandError

from mcp_app.management.actions import enable


class Command(enable.Command):
    help = "Give pseudonyms in the place of these fields' values."
    name = "mask"
    values = {"masked": True}
    state = "masked"

    def find_key(self, name: str) -> str:
        key = super().find_key(name)
        if not self.fields().get(key):
            raise CommandError(f"{key} is no field that can be masked. `mcp disable` hides it.")
        return key
