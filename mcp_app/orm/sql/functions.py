"""Writing function calls anew: plain ones, aggregates and windows."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

from sqlglot import exp

from mcp_app.exceptions import ToolError, did_you_mean, quote
from mcp_app.orm.aggregate.arithmetic import MAX_SQLITE_PLACES
from mcp_app.orm.fields.kinds import NUMBERS
from mcp_app.orm.sql import growth, vocabulary
from mcp_app.orm.sql.decimals import number_kind
from mcp_app.orm.sql.expressions import Expressions
from mcp_app.orm.sql.names import Operand, made_of
from mcp_app.orm.sql.parsing import refusal
from mcp_app.orm.sql.statement import FENCES

FRAME_WORDS = re.compile(
    "ROWS|RANGE|GROUPS|UNBOUNDED|CURRENT ROW|PRECEDING|FOLLOWING|TIES|GROUP|NO OTHERS"
)
# PostgreSQL has no limit on what an aggregate collects, and no other place to keep a count.
SPEND = {
    "postgresql": (
        "CAST(set_config('mcp_app.collected', CAST(CAST(current_setting('mcp_app.collected') AS "
        f"BIGINT) + {{}} AS TEXT), TRUE) AS BIGINT) * {2**63 // growth.MAX_COLLECTED_BYTES} > 0"
    ),
    "sqlite": "mcp_spend({})",
}
WITH_OFFSET = re.compile(r"[-0-9]{10}[T ][0-9:.]+(Z|[-+][0-9:]{5})")
EPOCH = "TIMESTAMP '1970-01-01 00:00:00'"
LENGTH = "COALESCE(LENGTH(CAST({} AS TEXT)), 0)"


@dataclass
class Invocation:
    """The parts of a call, as they are written around its arguments."""

    name: str
    arguments: list[Operand] = field(default_factory=list)
    others: list[Operand] = field(default_factory=list)  # What it is ordered and filtered by.
    before: str = ""
    after: str = ""
    within: str = ""
    filters: list[str] = field(default_factory=list)
    over: str = ""

    def write(self, texts: list[str]) -> str:
        kept = f" FILTER (WHERE {' AND '.join(self.filters)})" if self.filters else ""
        inside = f"{self.before}{', '.join(texts)}{self.after}"
        return f"{self.name}({inside}){self.within}{kept}{self.over}"

    def value(self, kind: str, is_safe: bool = False) -> Operand:
        sql = self.write([argument.sql for argument in self.arguments])
        return made_of(sql, [*self.arguments, *self.others], kind, is_safe=is_safe)


class Functions(Expressions):
    def call(self, node: Any) -> Operand:
        match node:
            case exp.Extract():
                template = f"EXTRACT({self.unit(node.this)} FROM {{}})"
                if self.is_sqlite:
                    raise refusal(node, "SQLite has no EXTRACT. Write strftime('%Y', x).")
                return self.filled(node, template, [node.expression], "float")
            case exp.Substring():
                parts = [node.this, node.args.get("start"), node.args.get("length")]
                return self.invoke(
                    node, Invocation("substring", self.values([*filter(None, parts)]))
                )
            case exp.StrPosition():
                name = "strpos" if self.vendor == "postgresql" else "instr"
                return self.invoke(
                    node, Invocation(name, self.values([node.this, node.args["substr"]]))
                )
            case exp.Trim():
                return self.trim(node)
            case exp.Anonymous() if node.name.lower() == "array" and self.vendor == "postgresql":
                return self.array(node)
        clauses = {}
        for kind in (exp.Window, exp.Filter, exp.WithinGroup):
            if isinstance(node, kind):
                clauses[kind.key], node = node, node.this
        if not isinstance(node, exp.Anonymous | exp.GroupConcat):
            raise refusal(node, "This form is not supported here. Put it another way.")
        invocation = self.read(node)
        if within := clauses.get("withingroup"):
            self.within_group(invocation, within.expression)
        if clause := clauses.get("filter"):
            self.filter(invocation, self.value(clause.expression.this))
        if window := clauses.get("window"):
            invocation.over = f" OVER {self.window(window)}"
        return self.invoke(node, invocation)

    def read(self, node: Any) -> Invocation:
        is_concat = isinstance(node, exp.GroupConcat)
        name = "group_concat" if is_concat else node.name.lower()
        known = vocabulary.FUNCTIONS[self.vendor]
        if name not in known:
            mend = did_you_mean(name, known)
            raise refusal(node, f"There is no function {quote(name)} for {self.vendor} here.{mend}")
        invocation = Invocation(name)
        nodes = [node.this] if is_concat else list(node.expressions)
        if nodes and isinstance(order := nodes[-1], exp.Order):
            nodes[-1] = order.this
            invocation.after = f" ORDER BY {self.ordering(order, invocation.others)}"
        if is_concat and (separator := node.args.get("separator")):
            text = self.statement.text(separator.name).sql.removeprefix("_utf8mb4 ")
            invocation.after += f" SEPARATOR {text}"
        if nodes and isinstance(nodes[0], exp.Distinct) and not nodes[0].args.get("on"):
            invocation.before, nodes = "DISTINCT ", [*nodes[0].expressions, *nodes[1:]]
        if name == "count" and [type(each) for each in nodes] in ([], [exp.Star]):
            invocation.before, nodes = "*", []
        if name in ("timestampdiff", "timestampadd") and nodes:
            invocation.before = f"{self.unit(nodes.pop(0))}, "
        invocation.arguments = [self.argument(name, each) for each in nodes]
        return invocation

    def argument(self, name: str, node: Any) -> Operand:
        if name == "make_interval" and isinstance(node, exp.Kwarg):
            return self.filled(node, f"{self.unit(node.this)} => {{}}", [node.expression])
        return self.value(node)

    def array(self, node: Any) -> Operand:
        if len(node.expressions) != 1:
            raise refusal(node, "Write ARRAY(SELECT ...) or ARRAY[1, 2].")
        query, value = self.subquery(node.expressions[0])
        self.statement.collects = True
        spend = SPEND[self.vendor].format(f"4 + {LENGTH.format(query.outputs[0].alias)}")
        # The fence keeps the count from being taken before the subquery has dropped its rows.
        rows = f"(SELECT * FROM {value.sql} mcp_rows {FENCES[self.vendor]})"
        sql = f"ARRAY(SELECT * FROM {rows} mcp_rows WHERE {spend})"
        return self.statement.sized(node, replace(value, sql=sql, kind="other"), growth.COLLECTED)

    def trim(self, node: Any) -> Operand:
        side = str(node.args.get("position") or "BOTH").upper()
        parts = [node.this, *filter(None, [node.expression])]
        if self.vendor == "mysql" and node.expression:
            side = side if side in ("LEADING", "TRAILING") else "BOTH"
            return self.filled(node, f"TRIM({side} {{1}} FROM {{0}})", parts, "string")
        name = {"LEADING": "ltrim", "TRAILING": "rtrim"}.get(side, "trim")
        return self.invoke(node, Invocation(name, self.values(parts)))

    def within_group(self, invocation: Invocation, order: Any) -> None:
        if self.is_sqlite and invocation.name == "percentile_cont":
            first = order.expressions[0]
            if first.args.get("desc"):
                invocation.arguments = [
                    made_of(f"1 - ({a.sql})", [a]) for a in invocation.arguments
                ]
            invocation.arguments.insert(0, self.value(first.this))
        else:
            invocation.within = (
                f" WITHIN GROUP (ORDER BY {self.ordering(order, invocation.others)})"
            )

    def filter(self, invocation: Invocation, test: Operand) -> None:
        invocation.others.append(test)
        if self.vendor != "mysql":
            invocation.filters.append(f"({test.sql})")
            return
        if invocation.within or invocation.name.startswith("json_"):  # A null would count.
            raise ToolError(f"Here {invocation.name}() takes no FILTER. Use WHERE.")
        first, *rest = invocation.arguments or [Operand("1", is_safe=True)]
        first = self.choice(lambda texts: f"IF({test.sql}, {texts[0]}, NULL)", [first], [], True)
        invocation.before, invocation.arguments = invocation.before.strip("*"), [first, *rest]

    def ordering(self, order: Any, seen: list[Operand]) -> str:
        terms = []
        for term in order.expressions:
            seen.append(value := self.statement.early(self.value(term.this)))
            terms.append(self.ordered(term, value, value.key))
        return ", ".join(terms)

    def ordered(self, term: Any, value: Operand, sql: str) -> str:
        self.require(term, value, "order")
        is_descending, nulls_first = bool(term.args.get("desc")), bool(term.args.get("nulls_first"))
        sql += " DESC" if is_descending else ""
        if nulls_first == (is_descending == (self.vendor == "postgresql")):
            return sql
        if self.vendor == "mysql":
            return f"({value.key}) IS NULL{' DESC' if nulls_first else ''}, {sql}"
        return f"{sql} NULLS {'FIRST' if nulls_first else 'LAST'}"

    def require(self, node: Any, value: Operand, use: str) -> None:
        """Refuse what a custom field's column is unfit for. Pseudonyms may be sorted as text."""
        member = value.member
        is_limited = member and (member.adapter or (member.is_masked and use == "sum"))
        if member and is_limited and (reason := member.why_not(use)):
            raise refusal(node, reason)
        if member and member.is_masked and use == "order":
            self.statement.note(f"{member.name!r} is masked, so its order means nothing.")

    def window(self, node: Any) -> str:
        base, windows = node.args.get("alias"), self.frame.windows
        if base and base.name.lower() not in windows:
            raise refusal(node, f"There is no window {quote(base.name)}.")
        clauses = [windows[base.name.lower()]] if base else []
        if partition := node.args.get("partition_by"):
            keys = list(map(self.statement.early, self.values(partition)))
            self.frame.window_keys += keys
            clauses.append(f"PARTITION BY {', '.join(value.key for value in keys)}")
        if order := node.args.get("order"):
            clauses.append(f"ORDER BY {self.ordering(order, self.frame.window_keys)}")
        if spec := node.args.get("spec"):
            start = self.frame_words(spec, "start", "start_side")
            end = self.frame_words(spec, "end", "end_side") or "CURRENT ROW"
            clauses.append(f"{self.frame_words(spec, 'kind')} BETWEEN {start} AND {end}")
            if excluded := self.frame_words(spec, "exclude"):
                clauses.append(f"EXCLUDE {excluded}")
        return f"({' '.join(clause.strip() for clause in clauses)})"

    def frame_words(self, spec: Any, *parts: str) -> str:
        words = []
        for part in filter(None, map(spec.args.get, parts)):
            word = part if isinstance(part, str) else part.name if isinstance(part, exp.Var) else ""
            is_word = FRAME_WORDS.fullmatch(word.upper())
            self.statement.needs_fences |= not is_word  # An offset is checked at the first row.
            words.append(word.upper() if is_word else self.value(part).sql)
        return " ".join(words)

    def invoke(self, node: Any, invocation: Invocation) -> Operand:
        name, arguments = invocation.name, invocation.arguments
        is_plain = self.is_sqlite and name in ("min", "max") and len(arguments) > 1
        if not (invocation.over or name in vocabulary.AGGREGATES) or is_plain:
            return self.result(node, invocation)
        for part in (*arguments, *invocation.others):
            self.statement.early(part)
        value = self.aggregate(node, invocation)
        if invocation.over:
            return value
        return replace(value, reads=frozenset(), amounts=frozenset(), is_aggregate=True)

    def aggregate(self, node: Any, invocation: Invocation) -> Operand:
        name, arguments, decimals = invocation.name, invocation.arguments, self.statement.decimals
        if name in vocabulary.COLLECTING:
            return self.collect(node, invocation)
        if name == "count" and self.vendor != "postgresql":
            invocation.arguments = [replace(value, sql=value.key) for value in arguments]
        if self.is_sqlite and name in (*vocabulary.SPREADS, "median", "percentile_cont"):
            # Python's driver cannot take an empty frame, and a moving one is sorted for each row.
            if invocation.over and (
                invocation.filters or re.search("ORDER BY|BETWEEN", invocation.over)
            ):
                raise refusal(node, f"On SQLite {name}() takes only PARTITION BY in its OVER.")
            value = self.result(node, invocation)
            return self.statement.sized(
                node, replace(value, sql=f"mcp_{value.sql}"), growth.COLLECTED
            )
        if name in ("min", "max") and arguments:
            self.require(node, arguments[0], "order")
        if name not in ("sum", "avg", "total") or len(arguments) != 1:
            return self.result(node, invocation)
        (term,) = arguments
        self.require(node, term, "sum")
        if not invocation.before:
            # A window has groups of its own.
            total = replace(term, member=None) if invocation.over else term
            self.frame.totals.append((name, replace(total, reads=term.amounts)))
        kind = term.kind if term.kind in (*NUMBERS, "duration") else ""
        kind = "integer" if term.kind == "boolean" else kind
        is_whole = name == "sum" and not (term.is_bigint and self.vendor == "postgresql")
        value = invocation.value("float" if kind == "integer" and not is_whole else kind)
        value.is_bigint = True
        value.is_safe = not self.is_sqlite and kind in ("integer", "decimal") and bool(term.member)
        if kind != "decimal" or not decimals.are_exact([term]):
            return replace(value, places=term.places if name == "sum" and kind != "float" else None)
        value = decimals.from_units(value, invocation.write([term.stored]), term.places or 0)
        return replace(value, stored="", places=None) if name == "avg" else value

    def collect(self, node: Any, invocation: Invocation) -> Operand:
        self.statement.collects = True
        if self.vendor in SPEND:
            lengths = [LENGTH.format(argument.sql) for argument in invocation.arguments]
            spend = SPEND[self.vendor].format(" + ".join(["4", *lengths]))
            tests = " AND ".join(invocation.filters) or "TRUE"
            invocation.filters = [f"CASE WHEN {tests} THEN {spend} ELSE FALSE END"]
        kind = vocabulary.FUNCTIONS[self.vendor][invocation.name]
        if self.is_sqlite and invocation.name == "string_agg":
            invocation.name = "group_concat"
        return self.statement.sized(node, invocation.value(kind), growth.COLLECTED)

    def result(self, node: Any, invocation: Invocation) -> Operand:
        name, arguments = invocation.name, invocation.arguments
        kind, is_safe = (
            vocabulary.FUNCTIONS[self.vendor][name],
            name in vocabulary.SAFE[self.vendor],
        )
        if not arguments and kind in ("choice", "number", "string"):
            raise refusal(node, f"{name}() needs an argument.")
        if kind == "choice":
            return self.choose(invocation, is_safe)
        if self.vendor != "postgresql" and (timed := self.timed(node, invocation)):
            return timed
        if name in vocabulary.SEARCHING:
            growth.check_search(node, arguments)
        if self.is_sqlite and name in ("pow", "power"):  # Python's may stand in, and has no bound.
            invocation.arguments = [replace(a, sql=f"({a.sql}) * 1.0") for a in arguments]
        if kind == "number":
            return self.numeric(invocation, is_safe)
        value = invocation.value(kind, is_safe)
        if self.is_sqlite and name == "concat":
            value.sql = "('' || {})".format(
                " || ".join(f"COALESCE({a.sql}, '')" for a in arguments)
            )
        if kind in ("string", "json", "other"):
            is_number = (name, self.vendor) == ("format", "mysql")
            size = growth.size_of(node, "" if is_number else name, [*arguments, *invocation.others])
            return self.statement.sized(node, value, size)
        value.places = 0 if kind == "integer" else None
        value.is_bigint = name in ("count", "dense_rank", "rank", "row_number")
        return value

    def choose(self, invocation: Invocation, is_safe: bool) -> Operand:
        """Return a call that gives one of its arguments."""
        arguments = invocation.arguments
        places = {"if": [1, 2], "iif": [1, 2], "lag": [0, 2], "lead": [0, 2], "nth_value": [0]}
        chosen = [p for p in places.get(invocation.name, range(len(arguments))) if arguments[p:]]

        def write(texts: list[str]) -> str:
            given = dict(zip(chosen, texts, strict=False))
            return invocation.write([given.get(p, each.sql) for p, each in enumerate(arguments)])

        results = [arguments[place] for place in chosen] or arguments
        return self.choice(write, results, [*arguments, *invocation.others], is_safe)

    def numeric(self, invocation: Invocation, is_safe: bool) -> Operand:
        name, (first, *rest), decimals = (
            invocation.name,
            invocation.arguments,
            self.statement.decimals,
        )
        value = invocation.value(number_kind([first]), is_safe)
        if name == "abs" and decimals.are_exact([first]):
            return decimals.apply("abs", value, [first])
        digits = rest[0].literal or "" if rest else "0"
        if name == "round" and re.fullmatch("[0-9]", digits) and first.kind == "decimal":
            if not self.is_sqlite:
                return replace(value, places=int(digits))
            return decimals.round(value, first, min(int(digits), MAX_SQLITE_PLACES))
        keeps_kind = ("abs", "div") + ("ceil", "ceiling", "floor", "trunc") * self.is_sqlite
        if first.kind == "integer" and name not in keeps_kind:
            value.kind = "float"
        return replace(value, places=first.places if name == "abs" else None)

    def timed(self, node: Any, invocation: Invocation) -> Operand | None:
        """Return a call that reads the clock or counts seconds, where the database has no zone."""
        name, zone = invocation.name, self.statement.zone
        if name in vocabulary.CLOCK_FUNCTIONS:
            return zone.now(vocabulary.CLOCK_FUNCTIONS[name])
        if self.is_sqlite:
            return self.sqlite_date(node, invocation) if name in vocabulary.SQLITE_DATES else None
        return self.mysql_date(node, invocation)

    def mysql_date(self, node: Any, invocation: Invocation) -> Operand | None:
        name, arguments, zone = invocation.name, invocation.arguments, self.statement.zone
        if name == "convert_tz" and arguments and arguments[0].kind == "datetime":
            raise refusal(node, f"Datetimes are in {zone.name} already. Leave out convert_tz().")
        is_stored = all(value.stored and value.kind == "datetime" for value in arguments)
        is_elapsed = name == "timestampdiff" and re.search("second|minute|hour", invocation.before)
        if is_stored and (is_elapsed or name == "timediff"):
            invocation.arguments = [replace(value, sql=value.stored) for value in arguments]
        if name in ("timediff", "sec_to_time"):
            return invocation.value("elapsed")
        if name not in ("unix_timestamp", "from_unixtime"):
            return None
        # These two would go by the server's own zone.
        first, *formats = arguments or [zone.now("datetime")]
        if name == "unix_timestamp":
            sql = (
                f"TIMESTAMPDIFF(SECOND, {EPOCH}, {zone.convert(first.sql, zone.known_name, 'UTC')})"
            )
            return made_of(sql, arguments, "integer")
        sql = zone.convert(f"{EPOCH} + INTERVAL ({first.sql}) SECOND", "UTC", zone.known_name)
        moment = made_of(sql, arguments, "datetime")
        return (
            self.result(node, Invocation("date_format", [moment, *formats])) if formats else moment
        )

    def sqlite_date(self, node: Any, invocation: Invocation) -> Operand | None:
        zone, start = self.statement.zone, int(invocation.name == "strftime")
        head, (moment, *modifiers) = (
            invocation.arguments[:start],
            invocation.arguments[start:] or [self.statement.text("now")],
        )
        words = [(modifier.literal or "").lower() for modifier in modifiers]
        if "utc" in words and zone.is_shifted:
            raise refusal(node, f"Datetimes are in {zone.name}, and 'utc' cannot change that.")
        if (moment.literal or "").lower() == "now":
            moment = zone.now("datetime")
        elif zone.is_shifted and WITH_OFFSET.fullmatch(moment.literal or ""):
            stored = f"mcp_stored({moment.sql})"
            moment = replace(moment, sql=zone.local(stored), stored=stored, kind="datetime")
        modifiers = [m for m, word in zip(modifiers, words, strict=True) if word != "localtime"]
        if words[:1] == ["unixepoch"] and zone.is_shifted:
            stored = f"datetime({moment.sql}, 'unixepoch')"
            moment = replace(moment, sql=zone.local(stored), stored=stored, kind="datetime")
            modifiers = modifiers[1:]
        invocation.arguments = [*head, moment, *modifiers]
        if not zone.is_shifted:
            return None
        stored = moment.stored if moment.kind == "datetime" and not modifiers else ""
        if invocation.name == "unixepoch" or [each.literal for each in head] == ["%s"]:
            local = ", ".join(each.sql for each in (moment, *modifiers))
            stored = stored or f"mcp_stored(datetime({local}))"
            seconds = invocation.write([*(each.sql for each in head), stored])
            return replace(invocation.value("" if head else "integer", is_safe=True), sql=seconds)
        if invocation.name == "julianday" and stored:
            days = invocation.value("julian day", is_safe=True)
            return replace(days, stored=invocation.write([stored]))
        return None
