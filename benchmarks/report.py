"""The figures as text, as Markdown and as a chart."""

import math
import platform
import re
from html import escape
from importlib.metadata import distributions
from pathlib import Path

from benchmarks import load, servers


def conditions(options):
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    folders = list(map(str, servers.peers_python().parent.parent.glob("lib/*/site-packages")))
    installed = {package.name.lower(): package.version for package in distributions(path=folders)}
    names = ["django", "django-mcpz", "mcp", "fastmcp", "uvicorn", "granian"]
    return (
        f"{model[1] if model else platform.machine()}, {len(servers.cores())} cores; "
        f"Python {platform.python_version()}, "
        f"{', '.join(f'{name} {installed[name]}' for name in names)}. "
        f"Each server on one core and wrk on another, {load.CONNECTIONS} connections, "
        f"median of {options.rounds} runs of {options.seconds} s (up to 4 s for slow replies; "
        "one run of a peer that is far behind another). "
        f"The Django project has {'no' if options.no_middleware else 'the stock'} middleware."
    )


def as_text(outcome):
    comparison = outcome.comparison
    peer = outcome.fastest_peer.name
    lines = [f"{comparison.title} [{comparison.key}]: {outcome.ratio:.2f}x {peer}"]
    lines += [
        f"  {contestant!s:<24}{timing.rate:>8,.0f} /s   p50 {timing.p50:>7.2f} ms"
        f"   p99 {timing.p99:>7.2f} ms   CPU {timing.cpu:>7,.0f} µs a call"
        f"{'   (held back by wrk)' if timing.wrk_load > 0.9 else ''}"
        for contestant, timing in outcome.timings.items()
    ]
    return "\n".join(lines)


def table(header, rows):
    """A Markdown table that also lines up in a terminal. All but the first column are numbers."""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        f"| {' | '.join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])} |"
        for first, *rest in [header, rule, *rows]
    )


def as_markdown(outcomes):
    names = list(dict.fromkeys(who.name for outcome in outcomes for who in outcome.timings))
    rows = []
    for outcome in outcomes:
        cells = {who.name: f"{t.rate:,.0f} ({t.p99:.1f})" for who, t in outcome.timings.items()}
        figures = [cells.get(name, "") for name in names]
        rows.append([outcome.comparison.title, *figures, f"{outcome.ratio:.2f}x"])
    return table(["Requests a second (p99 in ms)", *names, "Ratio"], rows)


def as_svg(outcomes):
    """A bar for each ratio. Bars past 8x are cut short."""
    left, top, span, step = 290, 40, 400, 24
    most = min(8, math.ceil(max(outcome.ratio for outcome in outcomes)))
    bottom = top + step * len(outcomes)

    def x(ratio):
        return round(left + span * min(ratio, most) / most, 1)

    parts = [
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="16" y="24" font-size="15" font-weight="600">'
        "Requests a second, as a multiple of the fastest peer's</text>",
    ]
    for ratio in range(most + 1):
        colour = "#888" if ratio == 1 else "#e4e4e4"
        parts.append(f'<path d="M{x(ratio)} {top}V{bottom}" stroke="{colour}"/>')
        parts.append(f'<text x="{x(ratio)}" y="{bottom + 16}" text-anchor="middle">{ratio}x</text>')
    for y, outcome in zip(range(top, bottom, step), outcomes, strict=True):
        title, end = escape(outcome.comparison.title), x(outcome.ratio)
        parts += [
            f'<text x="{left - 10}" y="{y + 16}" text-anchor="end">{title}</text>',
            f'<path d="M{left} {y + 12}H{end}" stroke="#2b7a62" stroke-width="14"/>',
            f'<text x="{end + 8}" y="{y + 16}">{outcome.ratio:.2f}x</text>',
        ]
    size = f'width="{left + span + 60}" height="{bottom + 30}"'
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    )
    return "\n".join([opening, *parts, "</svg>", ""])
