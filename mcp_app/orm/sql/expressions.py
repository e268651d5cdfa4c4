"""Writing an expression anew, and finding out what it holds and whether it can fail.

Brackets are kept as they were written, so that the database groups operators in its own way.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Any
from uuid import UUID

from sqlglot import exp

from mcp_app.exceptions import ToolError, quote
from mcp_app.inputs.secrets import PSEUDONYM
from mcp_app.orm.fields.kinds import NUMBERS, choices_of
from mcp_app.orm.fields.values import check_choice
from mcp_app.orm.sql import growth, vocabulary
from mcp_app.orm.sql.decimals import number_kind
from mcp_app.orm.sql.names import SMALL, Frame, Operand, Query, made_of
from mcp_app.orm.sql.parsing import OPERATORS, refusal
from mcp_app.orm.sql.statement import Rewrite

NUMBER = re.compile(r"[0-9]{1,65}(\.[0-9]{0,65})?([eE][-+]?[0-9]{1,3})?")
FROM_NOW = re.compile(
    r"(CURRENT_DATE|CURRENT_TIMESTAMP|now\(\)) [-+] "
    r"INTERVAL '[0-9]{1,3} (hour|day|week|month|year)s?'"
)
COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In)
PATTERNS = (exp.Like, exp.ILike, exp.Glob, exp.SimilarTo, exp.RegexpLike, exp.RegexpILike)
ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod)
QUERIES = (exp.Select, exp.SetOperation, exp.Subquery, exp.Values)
# What leaves a value as it is, or sets it only against another.
HOLDING = (exp.Select, exp.Alias, exp.Paren, exp.Ordered, exp.Group, exp.Distinct, exp.Window)
PASSING = (*HOLDING, exp.Is, *EQUALITIES)
COMPUTING = (*ARITHMETIC, exp.Anonymous, exp.Cast, exp.Extract, exp.Neg, exp.Substring, exp.Trim)
PASSING_CALLS = vocabulary.words("coalesce count first_value lag last_value lead max min")
RECODED = (
    "{!r} is stored in another form than it is shown, so SQL can only select, group, order, count "
    "and join it. query_records can filter it, and aggregate_records total it."
)
CLOCKS = {
    exp.CurrentDate: ("date", "CURRENT_DATE"),
    exp.CurrentTime: ("time", "CURRENT_TIME"),
    exp.CurrentTimestamp: ("datetime", "CURRENT_TIMESTAMP"),
    exp.Localtime: ("time", "LOCALTIME"),
    exp.Localtimestamp: ("datetime", "LOCALTIMESTAMP"),
}
SPELLINGS = {
    ("sqlite", "IS NOT DISTINCT FROM"): "{} IS {}",
    ("sqlite", "IS DISTINCT FROM"): "{} IS NOT {}",
    ("mysql", "IS NOT DISTINCT FROM"): "{} <=> {}",
    ("mysql", "IS DISTINCT FROM"): "(NOT {} <=> {})",
    ("mysql", "~"): "{} REGEXP {}",
    ("mysql", "->"): "JSON_EXTRACT({}, {})",
    ("mysql", "->>"): "JSON_UNQUOTE(JSON_EXTRACT({}, {}))",
}
INTEGER_DIVISION = (
    "An integer divided by an integer loses its fraction. To keep it, write 1.0 * a / b."
)
WHOLE_DAY = (
    "A date compared with a datetime is the start of that day, so the rest of the day is left "
    "out. To take it in, write < the next day."
)


class Expressions:
    """The expressions of one SELECT. Subclasses add function calls and subqueries."""

    def __init__(self, statement: Rewrite, frame: Frame):
        self.statement = statement
        self.frame = frame
        self.vendor = statement.vendor
        self.is_sqlite = statement.vendor == "sqlite"

    def call(self, node: Any) -> Operand:
        raise NotImplementedError

    def nested(self, node: Any, frame: Frame) -> Query:
        raise NotImplementedError

    def subquery(self, node: Any) -> tuple[Query, Operand]:
        """No subquery is safe: any can be made to outlast the time limit for one chosen row."""
        query = self.nested(node, frame := self.frame.inner())
        reads = frozenset(frame.outer_reads)
        return query, Operand(f"({query.sql})", reads=reads, amounts=reads)

    def values(self, nodes: Sequence[Any]) -> list[Operand]:
        return [self.value(node) for node in nodes]

    def value(self, node: Any) -> Operand:
        value, parent = self.written(node), node.parent
        is_passed_on = isinstance(parent, exp.Anonymous) and parent.name.lower() in PASSING_CALLS
        if value.member and not (is_passed_on or isinstance(parent, PASSING)):
            if value.recoded_by:
                raise refusal(node, RECODED.format(value.member.name))
            if value.member.is_masked and isinstance(parent, COMPUTING):
                raise refusal(node, f"{value.member.name!r} is masked. Count or group by it.")
        return value

    def written(self, node: Any) -> Operand:
        if type(node) in OPERATORS:
            return self.operation(node)
        if isinstance(node, QUERIES):
            return self.scalar(node)
        if type(node) in CLOCKS:
            kind, sql = CLOCKS[type(node)]
            is_native = self.vendor == "postgresql"
            return Operand(sql, kind, is_safe=True) if is_native else self.statement.zone.now(kind)
        match node:
            case exp.Column():
                return self.column(node)
            case exp.Literal() if not node.is_string:
                return self.number(node, node.name)
            case exp.Literal() | exp.RawString():
                return self.statement.text(node.name)
            case exp.ByteString() if self.vendor == "postgresql":  # As in E'\n'.
                return self.statement.text(node.name)
            case exp.Null():
                return self.constant(node, None)
            case exp.Boolean():
                return self.constant(node, node.this)
            case exp.Placeholder() if node.name in self.statement.parameters:
                return self.constant(node, self.statement.parameters[node.name])
            case exp.Placeholder():
                raise refusal(node, f"The parameter :{node.name} has no value. Write it in.")
            case exp.Paren():
                inner = self.value(node.this)
                return replace(inner, sql=f"({inner.sql})")
            case exp.Neg() | exp.Pos():
                return self.signed(node)
            case exp.Not() if isinstance(node.this, exp.Between | exp.Glob | exp.In):
                node.this.set("negate", True)  # Brackets would change a > b NOT IN (...).
                return self.value(node.this)
            case exp.BitwiseNot():
                return self.filled(node, "~ {}", [node.this], "integer")
            case exp.Not():
                inner = self.value(node.this)
                return made_of(f"(NOT ({inner.sql}))", [inner], "boolean", is_safe=True)
            case exp.Between():
                return self.between(node)
            case exp.In():
                return self.membership(node)
            case exp.Exists():
                return replace(rows := self.subquery(node.this)[1], sql=f"EXISTS {rows.sql}")
            case exp.Any() | exp.All():
                return self.quantified(node)
            case exp.Case():
                return self.case(node)
            case exp.Cast():
                return self.cast(node)
            case exp.Interval():
                return self.interval(node)
            case exp.Collate():
                return self.filled(node, "{}" + self.collation(node), [node.this], "string")
            case exp.Escape():
                return self.filled(node, "{} ESCAPE {}", [node.this, node.expression], "boolean")
            case exp.AtTimeZone():
                parts = [node.this, node.args["zone"]]
                return self.filled(node, "({} AT TIME ZONE {})", parts, "datetime")
            case exp.Tuple():
                return self.listed(node, "({})")
            case exp.Array() if self.vendor == "postgresql":
                return self.listed(node, "ARRAY[{}]")
            case exp.Concat():
                return self.listed(node, "CONCAT({})" if self.vendor == "mysql" else "")
            case exp.Bracket() if self.vendor == "postgresql" and len(node.expressions) == 1:
                index = node.expressions[0]
                if isinstance(index, exp.Slice):
                    return self.filled(
                        node, "({})[{}:{}]", [node.this, index.this, index.expression]
                    )
                return self.filled(node, "({})[{}]", [node.this, index])
        return self.call(node)

    def filled(self, node: Any, template: str, nodes: Sequence[Any], kind: str = "") -> Operand:
        if not template or any(part is None for part in nodes):
            raise refusal(node, "This form is not supported. Put it another way.")
        parts = self.values(nodes)
        value = made_of(template.format(*(part.sql for part in parts)), parts, kind)
        return self.statement.sized(node, value, sum(part.size for part in parts))

    def collation(self, node: Any) -> str:
        name, known = node.expression.name.lower(), vocabulary.COLLATIONS[self.vendor]
        if name not in known:
            raise refusal(node, f"The collations that can be used are: {', '.join(known)}.")
        return f' COLLATE "{name.upper()}"' if self.vendor == "postgresql" else f" COLLATE {name}"

    def listed(self, node: Any, template: str) -> Operand:
        slots = ", ".join(["{}"] * len(node.expressions))
        value = self.filled(node, template.format(slots), node.expressions)
        return replace(value, size=2 * value.size)  # As text, its quotes are doubled.

    def column(self, node: Any) -> Operand:
        if isinstance(node.this, exp.Star):
            raise refusal(node, "* can stand only in the SELECT list, or in count(*).")
        if value := self.frame.find(node):
            return value
        if node.meta.get("may_be_text") and not is_meant_as_column(node):
            self.statement.note(f"No column is named {quote(node.name)}, so it was read as text.")
            return self.statement.text(node.name)
        raise self.frame.unknown(node)

    def number(self, node: Any, text: str) -> Operand:
        if not (found := NUMBER.fullmatch(text)):
            raise refusal(node, f"{quote(text)} is not a number that can be used.")
        kind = "float" if found[1] or found[2] else "integer"
        is_plain = not found[2] and len(text) < 16
        places = len((found[1] or ".")[1:]) if is_plain or kind == "integer" else None
        value = Operand(
            text, kind, max(len(text), SMALL), not found[2], literal=text, places=places
        )
        value.stored = self.statement.decimals.units(value)
        return value

    def constant(self, node: Any, given: Any) -> Operand:
        if given is None:
            return Operand("NULL", "null", is_safe=True)
        if isinstance(given, bool):
            return Operand(str(given).upper(), "boolean", is_safe=True)
        if isinstance(given, int | Decimal):
            value = self.number(node, f"{Decimal(given).copy_abs():f}")
            return negated(value) if given < 0 else value
        value = self.statement.text(str(given))
        if isinstance(given, date) and self.vendor == "postgresql":
            name = "DATE" if type(given) is date else "TIMESTAMPTZ"
            return replace(value, sql=f"{name} {value.sql}")
        return value

    def signed(self, node: Any) -> Operand:
        inner = self.value(node.this)
        if isinstance(node, exp.Pos):
            return replace(inner, sql=f"+ {inner.sql}", column=None)
        is_safe = inner.is_safe and (self.is_sqlite or inner.literal is not None)
        return replace(negated(inner), is_safe=is_safe)

    def operation(self, node: Any) -> Operand:
        operator = OPERATORS[type(node)]
        if node.args.get("negate"):
            operator = "IS NOT" if operator == "IS" else f"NOT {operator}"
        template = SPELLINGS.get((self.vendor, operator), f"{{}} {operator} {{}}")
        left, right = parts = self.values([node.this, node.expression])
        if isinstance(node, COMPARISONS):
            if isinstance(node, exp.LTE | exp.EQ):
                self.check_day(left, right)
            return self.compare(node, template, parts)
        sql = template.format(left.sql, right.sql)
        if isinstance(node, exp.And | exp.Or | exp.Is):
            return made_of(sql, parts, "boolean", is_safe=True)
        if isinstance(node, PATTERNS):
            return self.pattern(node, sql, parts)
        if isinstance(node, ARITHMETIC):
            return self.arithmetic(node, operator, sql, parts)
        kind = {"||": "string", "->>": "", "->": "json", "DIV": "integer"}.get(operator, "")
        return self.statement.sized(node, made_of(sql, parts, kind), left.size + right.size)

    def pattern(self, node: Any, sql: str, parts: list[Operand]) -> Operand:
        if self.is_sqlite and isinstance(node, exp.RegexpLike):  # Python's could not be stopped.
            raise refusal(node, "SQLite has no regular expressions. Use LIKE or GLOB.")
        self.check_masks(node, parts)
        growth.check_search(node, parts)
        text = parts[1].literal
        is_plain = text is not None and "\\" not in text and len(text) < 1000
        is_safe = is_plain and isinstance(node, exp.Like | exp.ILike | exp.Glob)
        return made_of(sql, parts, "boolean", is_safe=is_safe)

    def arithmetic(self, node: Any, operator: str, sql: str, parts: list[Operand]) -> Operand:
        left, right = parts
        kind = number_kind(parts)
        value = made_of(sql, parts, kind, is_safe=self.is_sqlite)
        value.is_safe |= bool(FROM_NOW.fullmatch(sql))
        if (
            operator == "-"
            and left.kind == right.kind == "julian day"
            and left.stored
            and right.stored
        ):
            # Time that has passed knows no summer time.
            return replace(value, sql=f"{left.stored} - {right.stored}", kind="float")
        if self.vendor == "mysql" and left.kind == "datetime" and right.sql.startswith("INTERVAL"):
            value.kind = "datetime"
        if operator == "/":
            if kind == "integer" and self.vendor == "mysql":
                value.kind = "float"
            elif kind == "integer" and not is_meant_whole(node):
                self.statement.note(INTEGER_DIVISION)
            elif self.is_sqlite and "decimal" in (left.kind, right.kind):
                value.sql = f"{left.sql} * 1.0 / {right.sql}"  # It stores 10.00 as an integer.
        elif kind and left.places is not None and right.places is not None:
            places = [left.places, right.places]
            if not (self.is_sqlite and any(places)):
                value.places = sum(places) if operator == "*" else max(places)
            elif operator != "%" and self.statement.decimals.are_exact(parts):
                return self.statement.decimals.apply(operator, value, parts)
        return value

    def compare(self, node: Any, template: str, parts: list[Operand]) -> Operand:
        """Fill a template with values in the forms in which they can be compared."""
        self.check_masks(node, parts)
        check_forms(parts)
        if isinstance(node, EQUALITIES):
            self.check_choices(parts)
        texts, kinds = [part.sql for part in parts], {part.kind for part in parts}
        if "datetime" in kinds and self.vendor != "postgresql":
            forms = list(map(self.statement.zone.comparable, parts))
            texts = forms if all(forms) else texts
        elif "uuid" in kinds and not self.statement.connection.features.has_native_uuid_field:
            for place, part in enumerate(parts):
                with suppress(ValueError):
                    texts[place] = f"'{UUID(part.literal or '').hex}'"
        # Other databases convert one type to another only as they meet each row.
        known = {"number" if p.kind in NUMBERS else p.kind for p in parts if p.literal is None}
        is_safe = self.is_sqlite or len(known - {"null"}) < 2 or known == {"date", "datetime"}
        return made_of(template.format(*texts), parts, "boolean", is_safe=is_safe)

    def check_masks(self, node: Any, parts: list[Operand]) -> None:
        masked = next((p.member for p in parts if p.member and p.member.is_masked), None)
        if masked and any(
            p.literal is not None and not PSEUDONYM.fullmatch(p.literal) for p in parts
        ):
            raise refusal(
                node, f"{masked.name!r} is masked, so it can be compared only with a pseudonym."
            )

    def check_choices(self, parts: list[Operand]) -> None:
        """Only a note, since old rows may hold a value that is no longer a choice."""
        member = next((p.member for p in parts if p.member and not p.member.is_masked), None)
        if not (member and member.output_field.choices):
            return
        keys = {str(key) for key, _ in choices_of(member.output_field)}
        texts = (part.literal for part in parts if part.kind == "string" and part.literal)
        try:
            check_choice(member.output_field, next((t for t in texts if t not in keys), None))
        except ValueError as error:
            self.statement.note(f"For {member.name!r}, {error}")

    def check_day(self, moment: Operand, day: Operand) -> None:
        if moment.kind == "datetime" and moment.member and len(day.literal or "") == 10:
            self.statement.note(WHOLE_DAY)

    def between(self, node: Any) -> Operand:
        parts = self.values([node.this, node.args["low"], node.args["high"]])
        self.check_day(parts[0], parts[2])
        word = "BETWEEN SYMMETRIC" if node.args.get("symmetric") else "BETWEEN"
        word = f"NOT {word}" if node.args.get("negate") else word
        return self.compare(node, f"{{}} {word} {{}} AND {{}}", parts)

    def membership(self, node: Any) -> Operand:
        left, word = self.value(node.this), "NOT IN" if node.args.get("negate") else "IN"
        if query := node.args.get("query"):
            return self.compare(node, f"{{}} {word} {{}}", [left, self.rows(query)])
        slots = ", ".join(["{}"] * len(node.expressions))
        return self.compare(node, f"{{}} {word} ({slots})", [left, *self.values(node.expressions)])

    def quantified(self, node: Any) -> Operand:
        word = node.key.upper()
        if not isinstance(node.this, QUERIES):
            return self.filled(node, f"{word} ({{}})", [node.this.unnest()])
        rows = self.rows(node.this)
        return replace(
            rows, sql=f"{word} {rows.sql}", stored=rows.stored and f"{word} {rows.stored}"
        )

    def rows(self, node: Any) -> Operand:
        """Return a subquery to compare with, which is not sure to give only one row."""
        query, value = self.subquery(node)
        first = query.outputs[0].value
        if first.kind == "datetime" and first.stored and len(query.outputs) == 1:
            local = self.statement.zone.local(query.outputs[0].alias)
            value = replace(
                value, sql=f"(SELECT {local} FROM {value.sql} mcp_rows)", stored=value.sql
            )
        return replace(value, kind=first.kind, member=first.member if first.recoded_by else None)

    def scalar(self, node: Any) -> Operand:
        query, value = self.subquery(node)
        first = query.outputs[0].value
        value = replace(
            value, kind=first.kind, size=first.size, member=first.member, places=first.places
        )
        if first.kind == "datetime" and first.stored:
            return replace(value, sql=self.statement.zone.local(value.sql), stored=value.sql)
        return replace(value, stored=self.statement.decimals.units(value))

    def case(self, node: Any) -> Operand:
        subject = [self.value(node.this)] if node.this else []
        tests = self.values([branch.this for branch in node.args["ifs"]])
        results = self.values([branch.args["true"] for branch in node.args["ifs"]])
        results.append(self.value(node.args.get("default") or exp.Null()))

        def write(texts: list[str]) -> str:
            branches = [f"WHEN {a.sql} THEN {b}" for a, b in zip(tests, texts[:-1], strict=True)]
            return " ".join(
                ["CASE", *(s.sql for s in subject), *branches, "ELSE", texts[-1], "END"]
            )

        return self.choice(write, results, [*subject, *tests], is_safe=self.is_sqlite)

    def choice(
        self,
        write: Callable[[list[str]], str],
        results: list[Operand],
        others: list[Operand],
        is_safe: bool,
    ) -> Operand:
        """Return a value that is one of ``results``, and so is as exact as they are."""
        sql = write([result.sql for result in results])
        value = alike(made_of(sql, [*results, *others], is_safe=is_safe), results)
        value.amounts = frozenset().union(*(result.amounts for result in results))
        value.is_bigint = any(result.is_bigint for result in results)
        present = [result for result in results if result.kind != "null"]
        if value.kind == "datetime" and all(result.stored for result in present):
            value.stored = write([result.key for result in results])
        elif self.statement.decimals.are_exact(results):
            value.stored = write(self.statement.decimals.aligned(results))
        return value

    def cast(self, node: Any) -> Operand:
        inner, to = self.value(node.this), node.args["to"]
        if to.this is exp.DType.CHARACTER_SET and (charset := to.args.get("kind")):
            if self.vendor != "mysql" or charset.name.lower() not in ("utf8", "utf8mb4"):
                raise refusal(node, "Text can be converted only to utf8mb4.")
            value = made_of(f"CONVERT({inner.sql} USING {charset.name})", [inner], "string")
            return replace(value, size=inner.size)
        is_array = to.this is exp.DType.ARRAY and self.vendor == "postgresql" and to.expressions
        to = to.expressions[0] if is_array else to
        kind, *names = vocabulary.TYPES.get(to.this, ("", "", "", ""))
        name = names[vocabulary.VENDORS.index(self.vendor)]
        limits = [limit.name for limit in to.expressions]
        if not name or not all(re.fullmatch("[0-9]{1,4}", limit) for limit in limits):
            raise refusal(node, "A value cannot be cast to that type. Use a number, text or date.")
        if to.meta.get("is_numeric") and kind in ("string", "integer", "float"):
            raise refusal(node, f"SQLite does not know that type. Write {name}.")
        name += f"({', '.join(limits)})" if limits else ""
        sql = f"CAST({inner.sql} AS {name}{'[]' if is_array else ''})"
        value = made_of(sql, [inner], "" if is_array else kind, is_safe=self.is_sqlite)
        if kind in ("date", "datetime") and self.vendor == "postgresql":
            value.is_safe = inner.kind == "string" and inner.literal is not None  # Read at once.
            value.literal = inner.literal if value.is_safe and kind == "date" else None
        value.size = max(inner.size, int(limits[0]) if limits else 0)
        value.places = 0 if value.kind == "integer" else None
        if self.is_sqlite and kind in ("date", "datetime", "time"):
            self.statement.note("SQLite casts a date to its year. Use date(x) or datetime(x).")
            value.kind = ""
        elif self.is_sqlite and kind == "decimal":
            if inner.kind not in NUMBERS:
                return replace(value, kind="")
            return replace(value, kind=inner.kind, places=inner.places, stored=inner.stored)
        elif kind == "decimal" and len(limits) == 2:
            value.places = int(limits[1])
        return value

    def interval(self, node: Any) -> Operand:
        if self.is_sqlite:
            raise refusal(node, "SQLite has no INTERVAL. Write date(x, '-30 days').")
        amount, unit = self.value(node.this), node.args.get("unit")
        unit = self.unit(unit) if unit else ""
        if self.vendor == "mysql":
            return made_of(f"INTERVAL {amount.sql} {unit}", [amount])
        if amount.literal is None:
            raise refusal(node, "INTERVAL takes a string. Write n * INTERVAL '1 day'.")
        text = self.statement.text(f"{amount.literal} {unit}".strip())
        return Operand(f"INTERVAL {text.sql}", "duration", is_safe=True)

    def unit(self, node: Any) -> str:
        name = str(node.name).lower()
        if name.removesuffix("s") not in vocabulary.UNITS:
            raise refusal(node, f"{quote(name)} is not a unit of time, such as day or month.")
        return name


def is_meant_as_column(node: Any) -> bool:
    """Whether a text would make no sense in the place of this name."""
    parent = node.parent
    if isinstance(parent, exp.Select):
        return not isinstance(parent.parent, exp.SetOperation)
    if isinstance(parent, exp.Predicate) and node.arg_key == "this":
        return all(other is node for other in parent.find_all(exp.Column))
    return isinstance(parent, exp.Group | exp.Ordered)


def is_meant_whole(division: Any) -> bool:
    """Whether its fraction is dropped on purpose, as in ``year / 10 * 10``."""
    parent = division.parent
    while isinstance(parent, exp.Paren):
        parent = parent.parent
    if isinstance(parent, exp.Mul):
        return division.expression in (parent.this, parent.expression)
    if isinstance(parent, exp.Cast):
        return parent.to.this in exp.DataType.INTEGER_TYPES
    is_floored = isinstance(parent, exp.Anonymous) and parent.name.lower() in ("floor", "trunc")
    return is_floored or isinstance(parent, exp.Mod | exp.Limit | exp.Offset)


def negated(value: Operand) -> Operand:
    is_number = value.kind in NUMBERS
    return replace(
        value,
        sql=f"- {value.sql}",
        kind=value.kind if is_number else "",
        stored=f"(- {value.stored})" if value.stored and is_number else "",
        literal=value.literal and f"-{value.literal}",
        column=None,
        member=None,
    )


def check_forms(values: Sequence[Operand]) -> None:
    forms = {value.recoded_by: value.member for value in values if value.kind != "null"}
    for form, member in forms.items():
        if form and member and len(forms) > 1:
            raise ToolError(RECODED.format(member.name))


def alike(value: Operand, options: Sequence[Operand]) -> Operand:
    """Give a value what all of the options that it may be have in common."""
    check_forms(options)
    present = [option for option in options if option.kind != "null"]
    kinds = {option.kind for option in present} or {"null"}
    value.kind = number_kind(present) or (kinds.pop() if len(kinds) == 1 else "")
    value.size = max(option.size for option in options)
    places = [option.places for option in present if option.places is not None]
    value.places = max(places) if present and len(places) == len(present) else None
    forms = {o.member and (type(o.member.output_field), o.places, o.member.mask) for o in present}
    value.member = present[0].member if len(forms) == 1 else None
    return value
