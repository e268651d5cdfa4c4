from mcp_app.management.actions import enable


class Command(enable.Command):
    help = "Switch components off."
    enabled = False
