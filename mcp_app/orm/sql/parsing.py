"""Reading a caller's SQL into a tree that holds nothing but the listed forms."""

import re
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from typing import Any

from sqlglot import Dialect, ParseError, TokenError, TokenType, exp

from mcp_app.exceptions import ToolError, quote

MAX_LENGTH = 20_000
MAX_DEPTH = 20
MAX_REREAD = 10_000  # Tokens. On some nested forms the parser would go back for years.
TOO_INVOLVED = "The statement is too involved. Give each JOIN its ON, and nest less."
TOO_DEEP = "The statement is nested too deeply. Split it up with WITH, or use IN for a long OR."
ONE_SELECT = "Only one SELECT can be run, and it can change and lock nothing."

DIALECTS = {"sqlite": "sqlite", "postgresql": "postgres", "mysql": "mysql"}
BRACKETS = {
    TokenType.L_PAREN: 1,
    TokenType.L_BRACKET: 1,
    TokenType.R_PAREN: -1,
    TokenType.R_BRACKET: -1,
}
OPERATORS: dict[type, str] = {
    exp.Add: "+",
    exp.And: "AND",
    exp.ArrayContainedBy: "<@",
    exp.ArrayContainsAll: "@>",
    exp.ArrayOverlaps: "&&",
    exp.BitwiseAnd: "&",
    exp.BitwiseLeftShift: "<<",
    exp.BitwiseOr: "|",
    exp.BitwiseRightShift: ">>",
    exp.Div: "/",
    exp.DPipe: "||",
    exp.EQ: "=",
    exp.Glob: "GLOB",
    exp.GT: ">",
    exp.GTE: ">=",
    exp.ILike: "ILIKE",
    exp.IntDiv: "DIV",
    exp.Is: "IS",
    exp.JSONBContainsAllTopKeys: "?&",
    exp.JSONBContainsAnyTopKeys: "?|",
    exp.JSONBContainsTopKey: "?",
    exp.JSONBExtract: "#>",
    exp.JSONBExtractScalar: "#>>",
    exp.JSONExtract: "->",
    exp.JSONExtractScalar: "->>",
    exp.Like: "LIKE",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.Mod: "%",
    exp.Mul: "*",
    exp.NEQ: "<>",
    exp.NullSafeEQ: "IS NOT DISTINCT FROM",
    exp.NullSafeNEQ: "IS DISTINCT FROM",
    exp.Or: "OR",
    exp.Overlaps: "OVERLAPS",
    exp.Pow: "^",
    exp.RegexpILike: "~*",
    exp.RegexpLike: "~",
    exp.SimilarTo: "SIMILAR TO",
    exp.Sub: "-",
    exp.Xor: "XOR",
}
CLAUSES = "with_ order limit offset"
# Each kind of node, with the parts that it may have. sqlglot's notes on a dialect are let be.
FORMS: dict[Any, str] = {
    tuple(OPERATORS): "this expression negate",
    (exp.Union, exp.Intersect, exp.Except): f"this expression distinct {CLAUSES}",
    (exp.Select,): f"expressions distinct from_ joins where group having windows {CLAUSES}",
    (exp.Subquery,): f"this alias joins {CLAUSES}",
    (exp.Table, exp.Lateral): "this alias joins ordinality",
    (exp.Values,): "expressions alias",
    (exp.Unnest,): "expressions alias offset",  # That is WITH ORDINALITY, or its column's name.
    (exp.With,): "expressions recursive",
    (exp.CTE,): "this alias materialized",
    (exp.TableAlias,): "this columns",
    (exp.Join,): "this on using side kind method",
    (exp.Group,): "expressions rollup",
    (exp.Distinct,): "expressions on",
    (exp.Limit, exp.Offset): "expression",
    (exp.Fetch,): "direction count limit_options",
    (exp.LimitOptions,): "rows with_ties",
    (exp.Ordered,): "this desc nulls_first",
    (exp.Window,): "this partition_by order spec alias over",
    (exp.WindowSpec,): "kind start start_side end end_side exclude",
    (exp.Column,): "this table",
    (exp.Identifier,): "this quoted",
    (exp.Literal,): "this is_string",
    (exp.Alias,): "this alias",
    (exp.Between,): "this low high symmetric",
    (exp.In,): "this expressions query",
    (exp.Case,): "this ifs default",
    (exp.If,): "this true",
    (exp.Cast,): "this to",
    (exp.DataType,): "this expressions nested kind",
    (exp.Interval,): "this unit",
    (exp.AtTimeZone,): "this zone",
    (exp.Trim,): "this expression position",
    (exp.Substring,): "this start length",
    (exp.StrPosition,): "this substr",
    (exp.GroupConcat,): "this separator",
    (exp.Anonymous, exp.Order, exp.Bracket): "this expressions",
    (exp.Escape, exp.Collate, exp.Filter, exp.WithinGroup, exp.Extract): "this expression",
    (exp.Slice, exp.Kwarg): "this expression",
    (exp.Tuple, exp.Array, exp.Concat, exp.Rollup, exp.Cube, exp.GroupingSets): "expressions",
    (exp.From, exp.Where, exp.Having, exp.Paren, exp.Not, exp.Neg, exp.Pos, exp.Exists): "this",
    (exp.Any, exp.All, exp.Boolean, exp.Var, exp.DataTypeParam, exp.Placeholder): "this",
    (exp.ByteString, exp.RawString, exp.BitwiseNot): "this",
    (exp.Null, exp.Star, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp): "",
    (exp.Localtime, exp.Localtimestamp): "",
}
REMARKS = "typed safe uses_session_timezone zero_based_dow source_offset"
PARTS = {kind: {*f"{parts} {REMARKS}".split()} for kinds, parts in FORMS.items() for kind in kinds}
ADVICE = {
    "db": "Name a table without a schema or database, as describe_models gives it.",
    "field": "IN takes a list or a SELECT in brackets.",
    "into": ONE_SELECT,
    "locks": ONE_SELECT,
    "qualify": "Select from a subquery, and filter that.",
}


def refusal(node: Any, message: str) -> ToolError:
    """Return an error that says where in the statement the node is."""
    while node is not None:
        for part in node.walk():
            if "line" in (meta := part.meta):
                column = max(meta["col"] - meta["end"] + meta["start"], 1)
                return ToolError(f"Line {meta['line']}, column {column}: {message}")
        node = node.parent
    return ToolError(message)


def as_written(kind: Any) -> Callable[..., Any]:
    return lambda parser, this, path: kind(this=this, expression=path)


@cache
def parser_for(vendor: str) -> Any:
    """Return a parser that leaves functions and JSON paths as they are written.

    sqlglot's own would translate them into forms that other databases share.
    """
    base: Any = Dialect.get_or_raise(DIALECTS[vendor]).parser_class
    special = ["CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM"]
    special += ["CONVERT", "GROUP_CONCAT"] if vendor == "mysql" else []
    arrows = {"sqlite": "CONCAT", "postgresql": "JSON", "mysql": "COLUMN"}[vendor] + "_OPERATORS"

    def retreat(parser: Any, index: int) -> None:
        parser.reread += parser._index - index
        if parser.reread > MAX_REREAD:
            raise ToolError(TOO_INVOLVED)
        base._retreat(parser, index)

    def parse_type(parser: Any, *args: Any, **options: Any) -> Any:
        """SQLite goes by the letters in a type's name, and takes any other for NUMERIC."""
        name = parser._curr.text if parser._curr else ""
        if (found := base._parse_types(parser, *args, **options)) is not None:
            found.meta["is_numeric"] = not re.search(
                "INT|CHAR|CLOB|TEXT|REAL|FLOA|DOUB", name, re.I
            )
        return found

    tables = {
        **({"_parse_types": parse_type} if vendor == "sqlite" else {}),
        "reread": 0,
        "_retreat": retreat,
        "_parse_term": lambda parser, **options: base._parse_term(parser),  # % is no PERCENT.
        "FUNCTIONS": {},
        "FUNCTION_PARSERS": {name: base.FUNCTION_PARSERS[name] for name in special},
        "NO_PAREN_FUNCTION_PARSERS": {
            n: base.NO_PAREN_FUNCTION_PARSERS[n] for n in ("ANY", "CASE")
        },
        "LAMBDAS": {TokenType.FARROW: base.LAMBDAS[TokenType.FARROW]},
        "VALUES_FOLLOWED_BY_PAREN": True,
        "FUNC_TOKENS": base.FUNC_TOKENS - {TokenType.VALUES},
        "ADD_JOIN_ON_TRUE": False,
        "JOINS_HAVE_EQUAL_PRECEDENCE": False,
        arrows: {
            **getattr(base, arrows),
            TokenType.ARROW: as_written(exp.JSONExtract),
            TokenType.DARROW: as_written(exp.JSONExtractScalar),
        },
    }
    return type(base.__name__, (base,), tables)


def parse(text: str, vendor: str) -> Any:
    if "\0" in text or re.search(r"[\ud800-\udfff]", text):
        raise ToolError("The statement holds a null character, or half of a surrogate pair.")
    dialect = Dialect.get_or_raise(DIALECTS[vendor])
    try:
        tokens = dialect.tokenize(text)
    except TokenError:
        raise ToolError("A quotation or a comment in the statement is not closed.") from None
    while tokens and tokens[-1].token_type is TokenType.SEMICOLON:
        tokens.pop()
    kinds = [token.token_type for token in tokens]
    starts = (TokenType.SELECT, TokenType.WITH, TokenType.L_PAREN, TokenType.VALUES)
    if not kinds or kinds[0] not in starts or TokenType.SEMICOLON in kinds:
        raise ToolError(ONE_SELECT)
    if max(accumulate(BRACKETS.get(kind, 0) for kind in kinds)) > MAX_DEPTH:
        raise ToolError(TOO_DEEP)
    if vendor == "mysql" and any(
        t.text == "!" and t.token_type is not TokenType.STRING for t in tokens
    ):
        raise ToolError(
            "Write NOT (...) in the place of '!'."
        )  # sqlglot gives both one precedence.
    comments = [comment for token in tokens for comment in token.comments]
    if vendor == "mysql" and any(comment.startswith(("!", "M!")) for comment in comments):
        raise ToolError("A comment that the database would execute is not allowed.")
    try:
        (tree,) = parser_for(vendor)(dialect=dialect).parse(tokens, text)
    except RecursionError:
        raise ToolError(TOO_DEEP) from None
    except Exception as error:  # It fails in other ways too on what is not SQL.
        raise unreadable(error, vendor) from None
    for node in tree.walk():
        check(node)
        if vendor == "sqlite" and isinstance(node, exp.Column) and not node.table:
            node.meta["may_be_text"] = text.startswith('"', node.this.meta.get("start", len(text)))
    return tree


def unreadable(error: Exception, vendor: str) -> ToolError:
    if isinstance(error, ToolError):
        return error
    found = error.errors[0] if isinstance(error, ParseError) and error.errors else {}
    if not found.get("line"):
        return ToolError(f"The statement cannot be read as {vendor} SQL.")
    near = found["highlight"]
    return ToolError(
        f"Line {found['line']}, column {max(found['col'] - len(near) + 1, 1)}: syntax error at "
        f"{quote(near)}, after {quote(found['start_context'][-30:])}. The dialect is {vendor}. "
        "A name that is also a keyword needs quotes."
    )


def check(node: Any) -> None:
    if isinstance(node, exp.DML | exp.DDL):
        raise refusal(node, ONE_SELECT)
    if type(node) not in PARTS:
        raise refusal(node, f"This form ({node.key}) is not supported. Put it another way.")
    for part, value in node.args.items():
        if value and part not in PARTS[type(node)]:
            message = f"{part.strip('_').upper()} is not supported here. Put it another way."
            raise refusal(node, ADVICE.get(part, message))
