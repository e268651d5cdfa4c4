"""``show_chart``: another tool's query, run under that tool's own switch and permission."""

from contextlib import suppress
from io import BytesIO
from typing import Any

from mcp_app.conf import conf
from mcp_app.core.components import Component
from mcp_app.core.content import Result
from mcp_app.core.context import Call
from mcp_app.core.downloads import Attachment, LinkOpener, offer
from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec
from mcp_app.orm.base import LIMIT, NAMES, OBJECT, TEXT, DataTool
from mcp_app.orm.charts import page
from mcp_app.orm.charts.drawing import TYPES, plan_chart
from mcp_app.orm.export.tools import QueryTool
from mcp_app.orm.fields.kinds import choices_of
from mcp_app.orm.policy.access import Access
from mcp_app.orm.read.pages import CUT_VALUES, ON_ROWS, fit_table

DESCRIPTION = """\
Run a query and show the user its chart. Give `sql`, or the arguments of aggregate_records or \
query_records. x: the column of labels; y: of numbers; series: one line or bar for each of its \
values. If the user sees no chart, give them the url."""

DRAWING = {"type": {"enum": TYPES, **TEXT}, "title": TEXT, "x": TEXT, "y": NAMES, "series": TEXT}
QUERY = {"sql": TEXT, "model": TEXT, "filter": OBJECT, "search": TEXT, "fields": NAMES}
GROUPING = {"group_by": NAMES, "metrics": OBJECT, "having": OBJECT}
MAX_LABELS = 300  # Room for the countries. More would crowd the rows out of a result.


def find_query(call: Call, arguments: dict[str, Any]) -> tuple[QueryTool, dict[str, Any]]:
    query = {name: value for name, value in arguments.items() if name not in DRAWING}
    if ("sql" in query) == ("model" in query):
        raise ToolError("Give either 'sql', or 'model' with the arguments of a query.")
    is_grouped = not query.keys().isdisjoint(GROUPING)
    name = "query_sql" if "sql" in query else "aggregate_records" if is_grouped else "query_records"
    tool = call.request.gate.declared("tool", name)
    if not (isinstance(tool, QueryTool) and call.request.gate.allows(tool)):
        raise ToolError(f"This needs the tool {name}, which is not available.")
    call.check_approval([tool])
    return tool, tool.tidy(query)


def labels_of(access: Access, model: Any, columns: dict[str, set[str]]) -> dict[str, Any]:
    """Map each column's choices to their labels, as the project's own pages show them."""
    scope, found = access.named(model), {}
    for name, values in columns.items():
        with suppress(ToolError):  # It is a period, or a part of a date.
            if (member := access.resolve(scope, name).member).field and not member.target:
                pairs = choices_of(member.output_field)
                labels = {str(key): str(label) for key, label in pairs if str(key) in values}
                if 0 < len(labels) == len(set(labels.values())) <= MAX_LABELS:
                    found[name] = labels
    return found


def chart_of(call: Call, arguments: dict[str, Any], reserved: int = 0) -> dict[str, Any]:
    tool, query = find_query(call, arguments)
    if "sql" not in query:
        # One more than can come, so that the note says if there are more.
        query = {"limit": conf.MAX_ROWS + 1, **query, "format": "table"}
    answer = codec.decode(tool.function(call, **query))
    drawing = {name: value for name, value in arguments.items() if name in DRAWING}
    groups = len(query.get("group_by", ()))
    chart = plan_chart(answer["columns"], answer["rows"], groups=groups, **drawing)
    if "model" in query:
        fields = answer["columns"][: None if query.keys().isdisjoint(GROUPING) else groups]
        columns = {
            name: {str(row[place]) for row in answer["rows"]}
            for place, name in enumerate(fields)
            if name not in chart["y"]
        }
        if labels := labels_of(Access(call.request), query["model"], columns):
            chart["labels"] = labels
    note, is_cut = ON_ROWS.subn("", answer.get("note", ""))
    reserved += len(codec.encode([chart, note])) + 100
    table, cuts = fit_table(answer["columns"], answer["rows"], reserved=reserved)
    notes = [note.strip(), *(cut for cut in cuts if cut == CUT_VALUES and cut not in note)]
    if (size := len(table["rows"])) < len(answer["rows"]) or is_cut:
        if chart["type"] == "pie":
            raise ToolError(
                f"Only {size} rows fit, so a pie's shares would be wrong. Use fewer groups."
            )
        notes.insert(0, f"Only the first {size} rows are shown. The download has them all.")
    note = " ".join(filter(None, notes))
    return table | {"chart": chart} | ({"note": note} if note else {})


def show_chart(call: Call, **arguments: Any) -> bytes:
    chart = chart_of(call, arguments, reserved=600)
    return codec.encode(chart | offer(call))


class ChartTool(DataTool):
    previews = True  # It needs approval where its query does.

    def run(self, call: Call) -> Result:
        return (
            call.peer.deliver(self, call)
            if isinstance(call.peer, LinkOpener)
            else super().run(call)
        )

    def download(self, call: Call, form: str) -> Attachment:
        arguments = self.tidy(call.arguments)
        if form:
            tool, query = find_query(call, arguments)
            return tool.export(call, query, form)
        html = page.render(chart_of(call, arguments)).encode()
        return Attachment(BytesIO(html), "chart.html", "text/html; charset=utf-8", is_page=True)


def chart_components() -> list[Component]:
    tool = ChartTool(
        name="show_chart",
        description=DESCRIPTION,
        function=show_chart,
        source=show_chart,
        properties=QUERY | GROUPING | {"order_by": NAMES, "limit": LIMIT} | DRAWING,
        read_only=True,
        meta={"ui": {"resourceUri": page.app_uri()}},
    )
    return [tool, page.chart_app(tool)]
