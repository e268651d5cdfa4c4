"""The page that draws a chart: an MCP App, or with its data inside, a page of its own."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from django.utils.html import json_script

from mcp_app.core.components import Component, Resource
from mcp_app.core.content import APP_TYPE, Result, resource_contents
from mcp_app.core.context import Call
from mcp_app.inputs import codec


@cache
def parts() -> dict[str, str]:
    paths = (Path(__file__).with_suffix(suffix) for suffix in (".html", ".css", ".js"))
    return {path.suffix[1:]: path.read_text("utf-8") for path in paths}


def render(data: Any = None) -> str:
    return Template(parts()["html"]).substitute(parts(), data=json_script(data, "data"))


def app_uri() -> str:
    """Hosts keep a page for as long as its URI stays the same."""
    return f"ui://mcp_app/chart-{codec.digest(render())[:8]}.html"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ChartApp(Resource):
    def run(self, call: Call) -> Result:
        return Result([resource_contents(self.uri, render(), APP_TYPE)])


def chart_app(tool: Component) -> ChartApp:
    return ChartApp(
        name="chart",
        description="The page that draws the results of show_chart.",
        uri=app_uri(),
        mime_type=APP_TYPE,
        meta={"ui": {"prefersBorder": True}},
        parent=tool,
        builtin=True,
    )
