"""The parser of metrics such as ``sum(quantity * price) / count()``. Nothing is evaluated."""

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.orm.aggregate.functions import AGGREGATES

FUNCTIONS = ("abs", "coalesce", "float", "round")
MAX_LENGTH = 500
MAX_OPERATIONS = 16
MAX_DEPTH = 6
USE_SQL = "For a median, a share of the total, CASE, a window or the like, use query_sql."

NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,8})?"
NAME = r"[^\W\d][\w.]*"
TOKEN = re.compile(rf"{NUMBER}(?![\w.])|{NAME}|[\w.]+|\S")


class Name(NamedTuple):
    text: str


class Apply(NamedTuple):
    """An operator, a function or an aggregate. ``modifier`` may be ``all``."""

    function: str
    arguments: "tuple[Node, ...]"
    modifier: str = ""


Node = Decimal | Name | Apply


class MetricParser:
    def __init__(self, text: str, declared: Mapping[str, str]):
        self.text = text
        self.declared = declared  # A project's own metrics. Inside an aggregate, a name is a field.
        self.tokens = TOKEN.findall(text)[::-1]
        self.operations = 0

    def error(self, problem: str) -> ToolError:
        return ToolError(
            f"{quote(self.text)} is not a valid metric: {problem} Write metrics like count(), "
            f"count(distinct customer), avg(total) or sum(quantity * price) / count(). {USE_SQL}"
        )

    def take(self, *options: str) -> str:
        return self.tokens.pop().lower() if self.peek().lower() in options else ""

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def unexpected(self) -> ToolError:
        return self.error(
            f"{quote(self.peek())} is out of place." if self.tokens else "it is cut off."
        )

    def close(self) -> None:
        if not self.take(")"):
            raise self.unexpected()

    def apply(self, function: str, *arguments: Node, modifier: str = "") -> Apply:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise self.error(f"it has more than {MAX_OPERATIONS} operations.")
        return Apply(function, arguments, modifier)

    def sum(self, depth: int) -> Node:
        node = self.product(depth)
        while operator := self.take("+", "-"):
            node = self.apply(operator, node, self.product(depth))
        return node

    def product(self, depth: int) -> Node:
        node = self.factor(depth)
        while operator := self.take("*", "/"):
            node = self.apply(operator, node, self.factor(depth))
        return node

    def factor(self, depth: int) -> Node:
        if depth > MAX_DEPTH:
            raise self.error(f"it is nested more than {MAX_DEPTH} deep.")
        if self.take("-"):
            return self.apply("-", Decimal(0), self.factor(depth + 1))
        if self.take("("):
            node = self.sum(depth + 1)
            self.close()
            return node
        if re.fullmatch(NUMBER, self.peek()):
            return Decimal(self.tokens.pop())
        if not re.fullmatch(NAME, self.peek()):
            raise self.unexpected()
        name = self.tokens.pop()
        if self.take("("):
            declared = self.declared
            self.declared = {} if name.lower() in AGGREGATES else declared
            node = self.call(name.lower(), depth + 1)
            self.declared = declared
            return node
        for key, text in self.declared.items():
            if key.casefold() == name.casefold():
                return parse(text, {k: other for k, other in self.declared.items() if k != key})
        return Name(name)

    def call(self, function: str, depth: int) -> Apply:
        modifier = self.take("distinct", "all") if function in AGGREGATES else ""
        if (function, modifier) == ("count", "distinct"):
            function, modifier = "count_distinct", ""
        if function not in (known := [*AGGREGATES, *FUNCTIONS]):
            mend = did_you_mean(function, known) or f" There are: {', '.join(known)}."
            raise self.error(f"there is no function {quote(function)}.{mend}")
        if function == "count" and not modifier and (self.take("*") or self.peek() == ")"):
            self.close()
            return self.apply(function)
        arguments = [self.sum(depth)]
        if function == "coalesce" and self.peek() != ",":
            raise self.error("coalesce() takes two values.")
        if function in ("coalesce", "round") and self.take(","):
            arguments.append(self.sum(depth))
        if function == "round" and arguments[1:] and arguments[1] not in range(9):
            raise self.error("round() takes 0 to 8 decimal places.")
        if modifier == "distinct":
            raise self.error("only count() takes 'distinct'.")
        self.close()
        return self.apply(function, *arguments, modifier=modifier)


def parse(text: object, declared: Mapping[str, str]) -> Node:
    """Return a tree in which every name is inside exactly one aggregate."""
    if not isinstance(text, str) or len(text) > MAX_LENGTH:
        raise ToolError(f"A metric is text of up to {MAX_LENGTH} characters, such as 'sum(total)'.")
    return parse_text(text, tuple(declared.items()))


@lru_cache(maxsize=512)
def parse_text(text: str, metrics: tuple[tuple[str, str], ...]) -> Node:
    parser = MetricParser(text, declared := dict(metrics))
    tree = parser.sum(0)
    if parser.tokens:
        raise parser.unexpected()
    outside = list(walk(tree, into_aggregates=False))
    aggregates = [node for node in outside if is_aggregate(node)]
    if not aggregates or any(isinstance(node, Name) for node in outside):
        known = f" This model's own metrics are: {', '.join(declared)}." if declared else ""
        raise parser.error(f"every field must be inside one of {', '.join(AGGREGATES)}.{known}")
    if sum(map(is_aggregate, walk(tree))) > len(aggregates):
        raise parser.error(
            "an aggregate cannot hold another. Ask for the inner one, grouped by the model's key."
        )
    return tree


def is_aggregate(node: Node) -> bool:
    return isinstance(node, Apply) and node.function in AGGREGATES


def has_default(node: Node) -> bool:
    return any(isinstance(part, Apply) and part.function == "coalesce" for part in walk(node))


def walk(node: Node, into_aggregates: bool = True) -> Iterator[Node]:
    yield node
    if isinstance(node, Apply) and (into_aggregates or not is_aggregate(node)):
        for argument in node.arguments:
            yield from walk(argument, into_aggregates)
