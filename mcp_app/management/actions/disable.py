from mcp_app.management.actions import enable


class Command(enable.Command):
    help = "Switch components and fields off."
    name = "disable"
    values = {"enabled": False}
    state = "off"
