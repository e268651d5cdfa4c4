"""The revisions of MCP, as data."""

from dataclasses import dataclass

# Newest first: each revision, and what it introduced.
HISTORY = {
    "2026-07-28": ["stateless"],
    "2025-11-25": ["icons", "elicitation modes", "tasks", "priming"],
    "2025-06-18": ["structured content", "titles", "meta", "resource_link", "elicitation"],
    "2025-03-26": ["annotations", "audio", "completions", "progress messages"],
    "2024-11-05": [],
}


@dataclass(frozen=True, eq=False)
class Revision:
    name: str
    features: frozenset[str]

    @property
    def has_batches(self) -> bool:
        return "structured content" not in self.features


REVISIONS = {
    name: Revision(name, frozenset(f for at, new in HISTORY.items() if at <= name for f in new))
    for name in HISTORY
}
STATELESS = REVISIONS["2026-07-28"]
# Also what a request gets that names no revision at all, as from curl.
NEWEST_WITH_SESSIONS = REVISIONS["2025-11-25"]
