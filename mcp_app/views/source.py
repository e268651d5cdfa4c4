"""What a view's own code says of its input. No other module reads source."""

import ast
import inspect
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, reduce
from typing import Any

FRAMEWORKS = ("builtins", "typing", "abc", "django", "django_filters", "rest_framework")


def package_of(code: object) -> str:
    return (getattr(code, "__module__", None) or "builtins").partition(".")[0]


def is_framework(code: object) -> bool:
    return package_of(code) in FRAMEWORKS


@lru_cache(maxsize=8)
def definitions_in(filename: str) -> dict[tuple[str, int], list[ast.AST]]:
    """Return the bodies of a file's functions, by the name and line that their code gives."""
    found: dict[tuple[str, int], list[ast.AST]] = {}
    with suppress(SyntaxError):
        for node in ast.walk(ast.parse("".join(linecache.getlines(filename)))):
            if isinstance(node, ast.Lambda):
                found["<lambda>", node.lineno] = [node.body]
            elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                found[node.name, [*node.decorator_list, node][0].lineno] = [*node.body]
    return found


def expressions_of(function: Any) -> list[Any]:
    code = function.__code__
    body = definitions_in(code.co_filename).get((code.co_name, code.co_firstlineno), [])
    nodes: Iterator[Any] = (node for each in body for node in ast.walk(each))
    placed = (node for node in nodes if hasattr(node, "lineno"))
    return sorted(placed, key=lambda node: (node.lineno, node.col_offset))


def name_of(node: ast.AST | None) -> str:
    """Return the last name in ``a.b.c``, or a keyword argument's."""
    return (
        getattr(node, "attr", None) or getattr(node, "id", None) or getattr(node, "arg", "") or ""
    )


def lookup_in(node: ast.AST) -> tuple[ast.AST, str] | None:
    """Return what is looked in, and the key, for ``a["key"]``, ``a.get("key")`` and the like."""
    match node:
        case ast.Subscript(value=owner, slice=key):
            pass
        case ast.Call(func=ast.Attribute(value=owner, attr="get" | "getlist"), args=[key, *_]):
            pass
        case _:
            return None
    match key:
        case ast.Constant(value=str(text)) | ast.Call(args=[ast.Constant(value=str(text))]):
            return owner, text  # The call is gettext's.
    return None


class Syntax:
    """The syntax of a function, or of the methods that a class does not have from a framework."""

    def __init__(self, view: Any):
        members = [getattr(view, "__func__", view)]
        if inspect.isclass(view):
            bases = [base for base in view.__mro__ if not is_framework(base)]
            members = [member for base in bases for member in vars(base).values()]
        functions = [inspect.unwrap(each) for each in members if inspect.isfunction(each)]
        self.functions = {f: expressions_of(f) for f in functions if inspect.isfunction(f)}
        self.nodes = [node for nodes in self.functions.values() for node in nodes]
        # In the order that they are written.
        self.names = [name_of(n) for n in self.nodes if isinstance(n, ast.Name | ast.Attribute)]
        self.keywords = {node.arg for node in self.nodes if isinstance(node, ast.keyword)}
        # A request is a function's first parameter, or the one after self.
        own = (f.__code__.co_varnames[: min(2, f.__code__.co_argcount)] for f in self.functions)
        self.requests = {"request", *(name for names in own for name in names)} - {"self"}
        self.called = {name_of(node.func) for node in self.nodes if isinstance(node, ast.Call)}
        self.constants = {node.value for node in self.nodes if isinstance(node, ast.Constant)}

    def is_part_of_request(self, node: ast.AST, name: str) -> bool:
        return (
            isinstance(node, ast.Attribute)
            and node.attr == name
            and name_of(node.value) in self.requests
        )

    def reads(self, part: str) -> bool:
        return any(self.is_part_of_request(node, part) for node in self.nodes)

    def is_decoded_body(self, node: ast.AST) -> bool:
        match node:
            case ast.Call(func=function, args=[first, *_]) if name_of(function) == "load":
                return name_of(first) in self.requests
            case ast.Call(func=function):
                return name_of(function) in ("loads", "QueryDict") and self.reads("body")
        return False

    def passes(self, keyword: str) -> bool:
        return keyword in self.keywords or keyword in self.constants

    def classes(self, base: Any) -> list[Any]:
        """Return the subclasses of ``base`` that are named, alone or through their modules."""
        values: Iterator[Any] = (
            reduce(member_of, ast.unparse(node).split("."), inspect.getmodule(function))
            for function, nodes in self.functions.items()
            for node in nodes
            if isinstance(node, ast.Name | ast.Attribute)
        )
        found = (each for each in values if issubclass(type(each), type) and issubclass(each, base))
        return list(dict.fromkeys(found))

    @property
    def tells_methods_apart(self) -> bool:
        """Whether a GET does other than a POST, and does not merely take its values elsewhere."""
        choices = [node for node in self.nodes if isinstance(node, ast.IfExp | ast.BoolOp)]
        if any({"GET", "POST"} <= set(map(name_of, ast.iter_child_nodes(n))) for n in choices):
            return False
        tests = [node.test for node in self.nodes if isinstance(node, ast.If | ast.IfExp)]
        tests += [node.values[0] for node in choices if isinstance(node, ast.BoolOp)]
        asks = "method" in self.names and not self.constants.isdisjoint(["GET", "POST"])
        return asks or any(name_of(test) == "POST" for test in tests)

    @property
    def reads_raw_body(self) -> bool:
        return not self.reads("POST") and any(map(self.is_decoded_body, self.nodes))

    @property
    def reads_body_as_form(self) -> bool:
        return self.reads("body") and self.called & {"QueryDict", "loads"} == {"QueryDict"}

    @cached_property
    def body_lookups(self) -> dict[ast.AST, str]:
        """The places where a key is looked up in the request's body, with the key."""

        def is_body(node: ast.AST) -> bool:
            is_data = self.is_part_of_request(node, "data")
            return name_of(node) == "POST" or is_data or self.is_decoded_body(node)

        assignments = (node for node in self.nodes if isinstance(node, ast.Assign))
        aliases = {name_of(each.targets[0]) for each in assignments if is_body(each.value)} - {""}
        return {
            node: found[1]
            for node in self.nodes
            if (found := lookup_in(node)) and (is_body(found[0]) or name_of(found[0]) in aliases)
        }

    @property
    def body_keys(self) -> dict[str, bool]:
        """The keys that are looked up in the body, and whether each is read as a list."""
        lookups = self.body_lookups.items()
        lists = {key for node, key in lookups if name_of(getattr(node, "func", None)) == "getlist"}
        return {key: key in lists for _, key in lookups if key != "csrfmiddlewaretoken"}

    @property
    def assignments(self) -> Iterator[tuple[str, str]]:
        """The key and the name in each ``row.name = POST[key]`` or ``update(name=POST[key])``."""
        for node in self.nodes:
            if isinstance(node, ast.Assign | ast.keyword):
                name = name_of(node.targets[0] if isinstance(node, ast.Assign) else node)
                keys = map(self.body_lookups.get, ast.walk(node.value))
                yield from ((key, name) for key in keys if key)

    @property
    def page_keys(self) -> list[str]:
        """The keys of page numbers that are looked up in the query string."""
        lookups = filter(None, map(lookup_in, self.nodes))
        keys = (key for owner, key in lookups if name_of(owner) == "GET")
        return [key for key in keys if f"_{key}".endswith("_page") and "per_page" not in key]


def member_of(module: Any, name: str) -> Any:
    return inspect.getattr_static(module, name, None) if type(module) is type(ast) else None
