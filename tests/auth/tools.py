from mcp_app import Context


def whoami(ctx: Context) -> str:
    return ctx.user.get_username()


def credential(ctx: Context) -> str:
    return ctx.request.caller.credential


def change() -> str:
    return "changed"


def declare(server):
    server.tool(whoami, read_only=True)
    server.tool(credential, read_only=True)
    server.tool(change)
    server.tool(change, name="forbidden", permission="auth.delete_user")
