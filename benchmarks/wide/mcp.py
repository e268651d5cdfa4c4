from benchmarks.wide.models import Invoice, Line, Tag
from mcp_app import Context, Elicit, mcp

mcp.model(Tag, fields=["id"])
mcp.model(Line, fields=["id", "invoice", "quantity", "price"])
mcp.model(
    Invoice,
    fields=["id", "note", "tags", "lines"],
    operations=["create", "update"],
    writable_fields=["note", "tags"],
)

for name in ("function", "coroutine", "download", "table", "detail", "rest", "api:operation"):
    mcp.view(name)
mcp.view("update", method="POST")
mcp.admin_action(Invoice, "check_off")


@mcp.tool
def echo(text: str) -> str:
    """Send the text back."""
    return text


mcp.add_tool(echo, name="echo_later", task=True)


@mcp.tool
def total(numbers: list[int]) -> int:
    """Add the numbers up."""
    return sum(numbers)


@mcp.tool(task=True)
def count_later(to: int, ctx: Context) -> int:
    """Count, reporting each step."""
    for step in range(1, to + 1):
        ctx.progress(step, to)
    return to


@mcp.tool
def confirm(size: int, ctx: Context) -> int:
    """Put several questions, and count the ones accepted."""
    answers = ctx.ask(**{f"q{number}": Elicit("Go on?") for number in range(size)})
    return sum(map(bool, answers.values()))


@mcp.prompt
def dialogue(size: int) -> list[str]:
    """A prompt of many messages."""
    return [f"Message {number}" for number in range(size)]


@mcp.prompt
def explain(line: Line) -> str:
    """A prompt whose argument is completed from a table."""
    return f"Explain {line}."
