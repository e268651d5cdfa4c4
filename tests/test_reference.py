"""The manual's tables and links, held to the code and to each other."""

import graphlib
import inspect
import re
from collections import defaultdict
from dataclasses import fields
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import pytest
from django.utils.text import slugify

from mcp_app.conf import Settings

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
UNITS = {"MiB": 1024 * 1024, "day": 24 * 3600, "days": 24 * 3600}


def rows_of(page):
    """The first two cells of each row that begins with a name."""
    return re.findall(r"^\| `([\w.]+)` \| (.+?) \|", (ROOT / "docs" / page).read_text(), re.M)


def value_of(cell):
    if cell.startswith("`"):
        return () if cell == "`[]`" else eval(cell.strip("`"))
    number, unit = cell.split()
    return int(number) * UNITS[unit]


def test_every_setting_is_listed_with_its_default():
    listed = {key: value_of(cell) for key, cell in rows_of("settings.md")}
    assert listed == {field.name: field.default for field in fields(Settings)}


def test_the_public_names_exist_and_are_all_that_the_manual_imports():
    public = defaultdict(set)
    for module, cell in rows_of("api.md"):
        public[module].update(re.findall(r"\w+", cell))
    for module, names in public.items():
        assert names <= vars(import_module(module)).keys()
    for module in ("mcp_app", "mcp_app.admin", "mcp_app.extensions"):
        assert public[module] == set(import_module(module).__all__)
    for page in PAGES:
        for module, names in re.findall(r"^from (mcp_app\S*) import (.+)", page.read_text(), re.M):
            assert set(names.split(", ")) <= public[module]


def test_the_signatures_are_the_codes():
    homes = {
        name: module for module, cell in rows_of("api.md") for name in re.findall(r"\w+", cell)
    }
    listed = re.findall(r"^([A-Z][\w.]+)(\(.*\))$", (ROOT / "docs/api.md").read_text(), re.M)
    assert len(listed) > 50
    for name, written in listed:
        signature = inspect.signature(attrgetter(name)(import_module(homes[name.split(".")[0]])))
        bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        assert str(inspect.Signature(bare["." in name :])) == written, name


@pytest.mark.services
def test_no_module_imports_itself_by_way_of_others():
    import grimp  # It comes with import-linter.

    graph = grimp.build_graph("mcp_app", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in map(slugify, re.findall(r"^#+ (.+)", target.read_text(), re.M))
