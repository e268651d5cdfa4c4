from mcp_app.management.actions import mask


class Command(mask.Command):
    help = "Take off an operator's masks. Those in masked_fields stay."
    name = "unmask"
    values = {"masked": False}
    state = "masked only if masked_fields names it"
