"""Writing a query anew, with every name resolved and replaced by one of ours."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from sqlglot import exp

from mcp_app.exceptions import quote
from mcp_app.orm.fields.kinds import NUMBERS
from mcp_app.orm.sql import growth, joins, vocabulary
from mcp_app.orm.sql.expressions import COMPARISONS, QUERIES, alike
from mcp_app.orm.sql.names import Column, Frame, Operand, Output, Query, matching, use
from mcp_app.orm.sql.parsing import DIALECTS, refusal
from mcp_app.orm.sql.sources import Sources

MAX_COLUMNS = 300
GROUPINGS = {
    exp.Rollup: "ROLLUP",
    exp.Cube: "CUBE",
    exp.GroupingSets: "GROUPING SETS",
    exp.Tuple: "",
}
STEADY = 1000  # The size of a number or a date that a recursive CTE carries along.


class Select(Sources):
    """One query. ``most`` is set for the statement's own, and limits its rows."""

    most: int | None = None
    is_branch = False  # Of a set operation, all of whose branches must give values in one form.
    on_first: Callable[[Query], None] | None = None  # Told of a set operation's first branch.

    def inner(self) -> "Select":
        return Select(self.statement, self.frame.inner())

    def nested(self, node: Any, frame: Frame) -> Query:
        select, test = Select(self.statement, frame), node.find_ancestor(exp.Predicate, exp.Select)
        # A row such as (a, b) holds its values as they are shown.
        select.is_branch = isinstance(test, exp.Predicate) and isinstance(test.this, exp.Tuple)
        return select.query(node)

    def query(self, node: Any) -> Query:
        if not isinstance(node, QUERIES):
            raise refusal(node, "A SELECT is needed here.")
        prefix = self.ctes(node.args["with_"]) if node.args.get("with_") else ""
        has_clauses = any(map(node.args.get, ("order", "limit", "offset")))
        if isinstance(node, exp.Select):
            query = self.select(node)
        elif isinstance(node, exp.Subquery) and not has_clauses and not prefix:
            return self.query(node.this)
        else:
            query = self.combination(node)
            query.sql += self.order_by(node, query.outputs, is_combined=True)
        query.sql = f"{prefix}{query.sql}{self.limit(node, query)}"
        return query

    # WITH

    def ctes(self, clause: Any) -> str:
        self.frame.ctes, texts = dict(self.frame.ctes), []
        is_recursive = bool(clause.args.get("recursive"))
        for cte in clause.expressions:
            # SQLite does not need the word.
            is_new = self.is_sqlite and not self.statement.catalog.look_up(cte.alias.lower())
            texts.append(self.cte(cte, is_recursive or is_new))
        return f"WITH {'RECURSIVE ' * is_recursive}{', '.join(texts)} "

    def cte(self, node: Any, may_recur: bool) -> str:
        name, alias, inner = node.alias.lower(), self.statement.alias(node.alias), self.inner()
        own = Query(alias, [])

        def start(first: Query) -> None:
            for output in self.renamed(node, first.outputs):
                kind = output.value.kind
                size = STEADY if kind in (*NUMBERS, "date", "datetime") else growth.RECURSIVE
                own.outputs.append(replace(output, value=Operand("", kind, size)))
            self.frame.ctes[name] = inner.frame.ctes[name] = own

        if may_recur and isinstance(node.this, exp.Union):
            inner.on_first = start
        query = inner.query(node.this)
        outputs = self.renamed(node, query.outputs)
        for before, after in zip(own.outputs if own.is_used else [], outputs, strict=False):
            if after.value.size >= 1.5 * before.value.size:
                raise refusal(node, f"{quote(after.name)} could double in size at each step.")
        self.frame.ctes[name] = Query(alias, outputs, query.keys)
        self.statement.weights[alias] = self.statement.weigh(query.sql)
        hint = {True: "MATERIALIZED ", False: "NOT MATERIALIZED "}.get(
            node.args.get("materialized")
        )
        return f"{alias} AS {hint or ''}({query.sql})"

    # Set operations

    def combination(self, node: Any) -> Query:
        self.statement.needs_fences = True  # Types are converted, and recursion may never end.
        if isinstance(node, exp.Values):
            rows = [exp.Select(expressions=row.expressions or [row]) for row in node.expressions]
            branches, word = [self.branch(row) for row in rows], "UNION ALL"
            for place, output in enumerate(branches[0].outputs, 1):
                output.name = f"column{place}"
        elif isinstance(node, exp.Subquery):
            branches, word = [self.branch(node.this, is_bracketed=True)], ""
        else:
            branches = [self.branch(node.this), self.branch(node.expression)]
            word = node.key.upper() + ("" if node.args.get("distinct") else " ALL")
        if len({len(branch.outputs) for branch in branches}) > 1:
            raise refusal(node, f"Each side of {word} must have the same number of columns.")
        outputs = [
            Output(same[0].name, same[0].alias, alike(Operand(""), [each.value for each in same]))
            for same in zip(*(branch.outputs for branch in branches), strict=True)
        ]
        weights = self.statement.weights
        for place, output in enumerate(outputs):
            output.written = [form for each in branches for form in each.outputs[place].written]
            weights[output.alias] = sum(weights[each.outputs[place].alias] for each in branches)
        keys = [] if word.endswith("ALL") else [set(range(len(outputs)))]
        return Query(f" {word} ".join(branch.sql for branch in branches), outputs, keys)

    def branch(self, node: Any, is_bracketed: bool = False) -> Query:
        inner = self.inner()
        inner.is_branch, on_first, self.on_first = True, self.on_first, None
        is_chain = isinstance(node, exp.SetOperation)
        inner.on_first = on_first if is_chain else None
        query = inner.query(node)
        if on_first and not is_chain:
            on_first(query)
        if is_bracketed or isinstance(node, exp.Subquery):
            template = "({})" if self.vendor == "postgresql" else "SELECT * FROM ({}) mcp_branch"
            query.sql = template.format(query.sql)
        return query

    # SELECT

    def select(self, node: Any) -> Query:
        frame, clauses = self.frame, []
        source = node.args.get("from_")
        if source and not (self.vendor == "mysql" and source.sql().upper() == "FROM DUAL"):
            clauses.append(f"FROM {self.sources(source.this, node.args.get('joins') or [])}")
        for window in node.args.get("windows") or []:
            frame.windows[window.name.lower()] = self.window(window)[1:-1]
        outputs = [output for item in node.expressions for output in self.outputs(item)]
        if not 0 < len(outputs) <= MAX_COLUMNS:
            raise refusal(node, f"A SELECT must have from 1 to {MAX_COLUMNS} columns.")
        frame.aliases = {output.name.lower(): bracketed(output.value) for output in outputs[::-1]}
        if where := node.args.get("where"):
            condition = self.condition(where.this, frame.relations)
            clauses.append(
                f"WHERE +({condition})" if self.is_scanned(node) else f"WHERE {condition}"
            )
        groups: list[Operand] = []
        grouping = (
            self.group_by(node.args["group"], outputs, groups) if node.args.get("group") else ""
        )
        later = [output.value for output in outputs]
        having = self.having(node, outputs, groups, later) if node.args.get("having") else ""
        distinct = self.distinct(node.args.get("distinct"), outputs)
        order = self.order_by(node, outputs, seen=later)
        fixed = {value.column for value in groups if value.column}
        if grouping:
            clauses.append(f"GROUP BY {', '.join([*self.dependents(fixed, later), grouping])}")
        for note in joins.notes_on_totals(self.statement.catalog.access, frame, fixed):
            self.statement.note(note)
        is_grouped = bool(grouping) or any(value.is_aggregate for value in later)
        keys = self.keys(outputs, groups, is_grouped, distinct == "DISTINCT ")
        items = ", ".join(f"{self.item(node, output)} AS {output.alias}" for output in outputs)
        return Query(
            f"SELECT {distinct}{' '.join([items, *clauses])}{having}{order}", outputs, keys
        )

    def is_scanned(self, node: Any) -> bool:
        """SQLite compares with a subquery's first row, which an index on a fence would change."""
        tables = [relation.table for relation in self.frame.relations]
        is_compared = node.parent and isinstance(node.parent.parent, COMPARISONS)
        is_once = self.is_sqlite and is_compared and not self.frame.outer_reads
        return bool(is_once and len(tables) == 1 and tables[0] and not tables[0].is_whole)

    def outputs(self, node: Any) -> Iterator[Output]:
        if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
            yield from self.star(node)
            return
        value = self.value(inner := node.this if isinstance(node, exp.Alias) else node)
        name = node.alias if inner is not node else ""
        if not name and isinstance(inner, exp.Column):
            name = (
                value.column.name
                if value.column and value.column.name.lower() == inner.name.lower()
                else inner.name
            )
        name = name or self.caption(inner)
        written = [(node.alias.lower() if inner is not node else "", inner)]
        yield Output(name, self.statement.alias(name), value, written=written)

    def caption(self, node: Any) -> str:
        if self.vendor == "postgresql":
            while isinstance(node, exp.Cast | exp.Window | exp.Filter | exp.WithinGroup):
                node = node.this
            if isinstance(node, exp.Anonymous | exp.Column):
                return str(node.name.lower())
        return str(node.sql(DIALECTS[self.vendor], comments=False, normalize_functions=False)[:60])

    def star(self, node: Any) -> Iterator[Output]:
        columns = self.frame.columns
        if isinstance(node, exp.Column):
            if not (relation := self.frame.relation(node.table)):
                raise refusal(node, f"FROM has no table {quote(node.table)} here.")
            columns = relation.columns
        for column in columns:
            if column.refusal:
                self.statement.note(f"* leaves out {column.name}: {column.refusal}")
            elif column.in_star:
                name, value = column.name, use(column, node)
                written = [(name.lower(), exp.column(name, column.relation.name))]
                yield Output(name, self.statement.alias(name), value, written=written)

    def item(self, node: Any, output: Output) -> str:
        """Return a column in the form that its reader needs, and leave its value saying which."""
        value = self.statement.sized(node, output.value, output.value.size)
        if self.most is None:
            self.statement.early(value)
            self.statement.weights[output.alias] = self.statement.weigh(value.sql)
        elif value.sql.startswith("age("):
            self.statement.note("A duration counts a month as 30 days. Use extract() on age().")
        if value.kind == "elapsed" and (self.is_branch or self.most is not None):
            return f"CAST({value.sql} AS CHAR)"  # Django would read it as a time of day.
        is_result = self.most is not None and value.kind == "decimal" and not value.member
        if self.is_branch or not (is_result or value.kind == "datetime"):
            output.value = value = replace(value, stored="")
        return value.stored or value.sql

    def keys(
        self, outputs: list[Output], groups: list[Operand], is_grouped: bool, is_distinct: bool
    ) -> list[set[int]]:
        """Return the sets of outputs that no two rows share, and mark the values that repeat."""
        if self.most is not None:
            return []
        frame, values = self.frame, [output.value for output in outputs]
        places = {value.column or value.sql: place for place, value in enumerate(values)}
        candidates: list[Any] = [[value.column or value.sql for value in groups]]
        if not is_grouped:
            candidates = [
                key for r in frame.relations if not joins.repeater(frame, [r]) for key in r.keys
            ]
            for output in () if is_distinct else outputs:
                output.repeated_by = joins.repeater_of(frame, output.value)
        else:  # A table's key stands for all of its columns.
            for key in (key for relation in frame.relations for key in relation.keys if key):
                own = next(iter(key)).relation.columns
                if key.issubset(candidates[0]):
                    candidates.append([*key, *(each for each in candidates[0] if each not in own)])
        keys = [{places[part] for part in key} for key in candidates if places.keys() >= set(key)]
        return keys + [set(range(len(outputs)))] * is_distinct + [set()] * (not frame.relations)

    def place(self, node: Any, outputs: list[Output], *, by_name: bool) -> int | None:
        """Return which output a number or a bare name stands for, counting from 1."""
        while isinstance(node, exp.Paren):
            node = node.this
        if isinstance(node, exp.Literal) and not node.is_string and node.name.isdecimal():
            if not 0 < int(node.name[:9]) <= len(outputs):
                raise refusal(
                    node, f"There is no column number {node.name[:9]} in the SELECT list."
                )
            return int(node.name)
        if not (by_name and isinstance(node, exp.Column) and not node.table):
            return None
        name = node.name.lower()
        places = [p for p, output in enumerate(outputs, 1) if output.name.lower() == name]
        aliased = [p for p in places if outputs[p - 1].written[0][0]]
        return next(iter(aliased or places), None)

    def combined_place(self, node: Any, outputs: list[Output]) -> int:
        """Return which column of a set operation is meant, in the words of any of its branches."""
        if place := self.place(node, outputs, by_name=True):
            return place
        for with_tables in (True, False):
            wanted = spelling(node, with_tables=with_tables)
            for branch in zip(*(output.written for output in outputs), strict=True):
                for place, (alias, written) in enumerate(branch, 1):
                    if wanted in (alias, spelling(written, with_tables=with_tables)):
                        return place
        names = ", ".join(output.name for output in outputs)
        raise refusal(node, f"Order this by one of its columns: {names}.")

    def group_by(self, clause: Any, outputs: list[Output], groups: list[Operand]) -> str:
        def term(node: Any) -> str:
            if type(node) in GROUPINGS:
                return f"{GROUPINGS[type(node)]}({', '.join(map(term, node.expressions))})"
            is_alias = not matching(self.frame.columns, node.unnest().name)
            place = self.place(node, outputs, by_name=is_alias)
            value = outputs[place - 1].value if place else self.value(node)
            self.require(node, value, "group")
            groups.append(self.statement.early(value))
            return str(place) if place and not value.reads else value.key

        terms = ", ".join(map(term, clause.expressions))
        return f"{terms} WITH ROLLUP" if clause.args.get("rollup") else terms

    def dependents(self, fixed: set[Column], later: list[Operand]) -> list[str]:
        """Grouping by a table's key frees its other columns, but not once it is a subquery."""
        tables = [r for r in self.frame.relations if r.table and r.keys and r.keys[0] <= fixed]
        read = set().union(*(value.reads for value in (*later, *self.frame.window_keys))) - fixed
        columns = [column for table in tables for column in table.columns if column in read]
        return [column.value.key for column in columns] if self.vendor == "postgresql" else []

    def having(
        self, node: Any, outputs: list[Output], groups: list[Operand], later: list[Operand]
    ) -> str:
        clause, aliases = node.args["having"], self.frame.aliases
        if self.vendor == "mysql":  # Here it sees the SELECT list, and not the tables' columns.
            own = [o for o in outputs[::-1] if not (o.value.is_aggregate or o.value.stored)]
            named = {o.name.lower(): replace(o.value, sql=o.alias, literal=None) for o in own}
            self.frame.aliases = aliases | named
            grouped = {value.column.name.lower() for value in groups if value.column}
            for part in clause.walk(prune=is_closed):
                if isinstance(part, exp.Column):
                    part.meta["is_alias"] = part.name.lower() in aliases.keys() - grouped
        later.append(value := self.statement.early(self.value(clause.this)))
        self.frame.aliases = aliases
        return f" HAVING {value.sql}"

    def distinct(self, clause: Any, outputs: list[Output]) -> str:
        if not clause:
            return ""
        if not clause.args.get("on"):
            for output in outputs:
                self.statement.early(output.value)
            return "DISTINCT "
        terms = [self.sort_key(node, outputs)[1] for node in clause.args["on"].expressions]
        return f"DISTINCT ON ({', '.join(terms)}) "

    def sort_key(self, node: Any, outputs: list[Output]) -> tuple[Operand, str]:
        place = self.place(node, outputs, by_name=True)
        value = outputs[place - 1].value if place else self.value(node)
        if self.most is None or not value.is_aggregate:
            self.statement.early(value)
        return value, str(place) if place and value.kind != "elapsed" else value.key

    def order_by(
        self,
        node: Any,
        outputs: list[Output],
        seen: list[Operand] | None = None,
        is_combined: bool = False,
    ) -> str:
        terms = []
        for term in node.args["order"].expressions if node.args.get("order") else ():
            key, collation = term.this, ""
            if self.is_sqlite and isinstance(key, exp.Collate):  # It looks for an alias behind it.
                key, collation = key.this, self.collation(key)
            if is_combined:
                output = outputs[(place := self.combined_place(key, outputs)) - 1]
                value, sql = replace(output.value, sql=output.alias), str(place)
            else:
                value, sql = self.sort_key(key, outputs)
            sql += collation
            terms.append(self.ordered(term, value, sql))
            if seen is not None:
                seen.append(value)
        return f" ORDER BY {', '.join(terms)}" if terms else ""

    def limit(self, node: Any, query: Query) -> str:
        limit, offset = node.args.get("limit"), node.args.get("offset")
        size = limit.expression if limit else None
        if isinstance(limit, exp.Fetch):
            size = limit.args.get("count") or exp.Literal.number(1)
        count, start = self.count(size), self.count(offset.expression if offset else None)
        if count in (0, 1):
            query.keys = [*query.keys, set()]
        options = limit.args.get("limit_options") if limit else None
        if options and options.args.get("with_ties"):
            query.keys, self.statement.is_unlimited = [], True
            return f" OFFSET {start or 0} ROWS FETCH FIRST {count or 0} ROWS WITH TIES"
        if self.most is not None and isinstance(count, str):
            self.statement.is_unlimited = True
        elif self.most is not None:
            count = self.most if count is None else min(int(count), self.most)
        if count is None and not start:
            return ""
        return f" LIMIT {2**63 - 1 if count is None else count}" + f" OFFSET {start}" * bool(start)

    def count(self, node: Any) -> int | str | None:
        """Return a LIMIT or an OFFSET as a number, or else as SQL."""
        if node is None or isinstance(node, exp.Var | exp.Null):
            return None
        value = Select(self.statement, Frame(ctes=self.frame.ctes)).value(node)
        text = value.literal or ""
        if value.kind == "null" or (text == "-1" and self.is_sqlite):
            return None
        if text.isascii() and text.isdecimal():
            return min(int(text[:30]), 2**62)
        if text or self.vendor == "mysql":
            raise refusal(node, "LIMIT and OFFSET take a plain number. Filter by row_number().")
        self.statement.needs_fences = True
        return f"({value.sql})"


def is_closed(node: Any) -> bool:
    """Whether the names inside it are those of a table's rows, even in HAVING."""
    is_aggregate = isinstance(node, exp.Anonymous) and node.name.lower() in vocabulary.AGGREGATES
    return is_aggregate or isinstance(node, exp.Select | exp.GroupConcat | exp.Filter)


def spelling(node: Any, *, with_tables: bool) -> str:
    def bare(part: Any) -> Any:
        if not isinstance(part, exp.Column):
            return part
        return exp.column(part.name, part.table if with_tables else None, quoted=False)

    return str(node.unnest().transform(bare).sql(comments=False).lower())


def bracketed(value: Operand) -> Operand:
    return value if value.column else replace(value, sql=f"({value.sql})")
