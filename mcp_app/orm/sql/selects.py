"""Writing a query anew, with every name resolved and replaced by one of ours."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from sqlglot import exp

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.fields.kinds import NUMBERS
from mcp_app.orm.sql import growth, joins, vocabulary
from mcp_app.orm.sql.expressions import QUERIES, alike
from mcp_app.orm.sql.functions import Functions
from mcp_app.orm.sql.names import Column, Frame, Output, Query, Relation, Value, matching, use
from mcp_app.orm.sql.parsing import DIALECTS, refusal

MAX_COLUMNS = 300
STEADY = 1000  # The size of a number or a date that a recursive CTE carries along.
# None of these holds for a null, so a row that fails one may be dropped before any join.
NARROWING = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Like)


class Select(Functions):
    """One query. ``most`` is set for the statement's own, and limits its rows."""

    most: int | None = None
    is_branch = False  # Of a set operation, all of whose branches must give values in one form.
    on_first: Callable[[Query], None] | None = None  # Told of a set operation's first branch.

    def inner(self, frame: Frame | None = None) -> "Select":
        return Select(self.statement, (frame or self.frame).inner())

    def subquery(self, node: Any) -> tuple[Query, Value]:
        inner = self.inner()
        query = inner.query(node)
        reads = frozenset(inner.frame.outer_reads)
        return query, Value(f"({query.sql})", is_safe=True, reads=reads)

    def query(self, node: Any) -> Query:
        prefix = self.ctes(node.args["with_"]) if node.args.get("with_") else ""
        has_clauses = any(map(node.args.get, ("order", "limit", "offset")))
        if isinstance(node, exp.Select):
            query = self.select(node)
        elif isinstance(node, exp.Subquery) and not has_clauses and not prefix:
            return self.query(node.this)
        elif isinstance(node, QUERIES):
            query = self.combination(node)
            query.sql += self.order_by(node, query.outputs, is_combined=True)
        else:
            raise refusal(node, "A SELECT is needed here.")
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
                own.outputs.append(replace(output, value=Value("", kind, size)))
            self.frame.ctes[name] = inner.frame.ctes[name] = own

        if may_recur and isinstance(node.this, exp.Union):
            inner.on_first = start
        query = inner.query(node.this)
        outputs = self.renamed(node, query.outputs)
        for before, after in zip(own.outputs if own.is_used else [], outputs, strict=False):
            if after.value.size >= 1.5 * before.value.size:
                raise refusal(node, f"{quote(after.name)} could double in size at each step.")
        self.frame.ctes[name] = Query(alias, outputs, query.keys)
        hint = {True: "MATERIALIZED ", False: "NOT MATERIALIZED "}.get(
            node.args.get("materialized")
        )
        return f"{alias} AS {hint or ''}({query.sql})"

    def renamed(self, node: Any, outputs: list[Output]) -> list[Output]:
        names = node.alias_column_names
        if len(names) > len(outputs):
            raise refusal(node, f"{len(names)} names are given for {len(outputs)} columns.")
        named = [replace(output, name=name) for output, name in zip(outputs, names, strict=False)]
        return named + outputs[len(names) :]

    # Set operations

    def combination(self, node: Any) -> Query:
        self.statement.needs_fences |= not self.is_sqlite  # The branches' types are converted.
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
            Output(same[0].name, same[0].alias, alike(Value(""), [each.value for each in same]))
            for same in zip(*(branch.outputs for branch in branches), strict=True)
        ]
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
        if source := node.args.get("from_"):
            clauses.append(f"FROM {self.sources(source.this, node.args.get('joins') or [])}")
        for window in node.args.get("windows") or []:
            frame.windows[window.name.lower()] = self.window(window)[1:-1]
        outputs = [output for item in node.expressions for output in self.outputs(item)]
        if not 0 < len(outputs) <= MAX_COLUMNS:
            raise refusal(node, f"A SELECT must have from 1 to {MAX_COLUMNS} columns.")
        frame.aliases = {output.name.lower(): bracketed(output.value) for output in outputs[::-1]}
        if where := node.args.get("where"):
            clauses.append(f"WHERE {self.condition(where.this, frame.relations)}")
        groups: list[Value] = []
        grouping = (
            self.group_by(node.args["group"], outputs, groups) if node.args.get("group") else ""
        )
        later = [output.value for output in outputs]
        having = self.having(node.args["having"], outputs, later) if node.args.get("having") else ""
        distinct = self.distinct(node.args.get("distinct"), outputs)
        order = self.order_by(node, outputs, seen=later)
        fixed = {value.column for value in groups if value.column}
        if grouping:
            clauses.append(f"GROUP BY {', '.join([*self.dependents(fixed, later), grouping])}")
        for note in joins.notes_on_totals(frame, fixed):
            self.statement.note(note)
        is_grouped = bool(grouping) or any(value.is_aggregate for value in later)
        keys = self.keys(outputs, groups, is_grouped, distinct == "DISTINCT ")
        items = ", ".join(f"{self.item(node, output)} AS {output.alias}" for output in outputs)
        return Query(
            f"SELECT {distinct}{' '.join([items, *clauses])}{having}{order}", outputs, keys
        )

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
        yield Output(name, self.statement.alias(name), value)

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
                yield Output(column.name, self.statement.alias(column.name), use(column, node))

    def item(self, node: Any, output: Output) -> str:
        """Return a column in the form that its reader needs, and leave its value saying which."""
        value = self.statement.sized(node, output.value, output.value.size)
        if self.most is None:
            self.statement.early(value)
        is_result = self.most is not None and value.kind in NUMBERS and not value.member
        if self.is_branch or not (is_result or value.kind == "datetime"):
            output.value = value = replace(value, stored="")
        return value.stored or value.sql

    def keys(
        self, outputs: list[Output], groups: list[Value], is_grouped: bool, is_distinct: bool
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
        if isinstance(node, exp.Literal) and not node.is_string and node.name.isdecimal():
            if not 0 < int(node.name[:9]) <= len(outputs):
                raise refusal(
                    node, f"There is no column number {node.name[:9]} in the SELECT list."
                )
            return int(node.name)
        if not (by_name and isinstance(node, exp.Column) and not node.table):
            return None
        names = [output.name.lower() for output in outputs]
        return names.index(node.name.lower()) + 1 if node.name.lower() in names else None

    def group_by(self, clause: Any, outputs: list[Output], groups: list[Value]) -> str:
        def term(node: Any) -> str:
            words = {exp.Rollup: "ROLLUP ", exp.Cube: "CUBE ", exp.GroupingSets: "GROUPING SETS "}
            if isinstance(node, (*words, exp.Tuple)):
                return f"{words.get(type(node), '')}({', '.join(map(term, node.expressions))})"
            is_alias = isinstance(node, exp.Column) and not matching(self.frame.columns, node.name)
            place = self.place(node, outputs, by_name=is_alias)
            value = outputs[place - 1].value if place else self.value(node)
            self.require(node, value, "group")
            groups.append(self.statement.early(value))
            return str(place) if place and not value.reads else value.key

        terms = ", ".join(map(term, clause.expressions))
        return f"{terms} WITH ROLLUP" if clause.args.get("rollup") else terms

    def dependents(self, fixed: set[Column], later: list[Value]) -> list[str]:
        """Grouping by a table's key frees its other columns, but not once it is a subquery."""
        tables = [r for r in self.frame.relations if r.table and r.keys and r.keys[0] <= fixed]
        read = set().union(*(value.reads for value in later)) - fixed
        columns = [column for table in tables for column in table.columns if column in read]
        return [column.value.key for column in columns] if self.vendor == "postgresql" else []

    def having(self, clause: Any, outputs: list[Output], later: list[Value]) -> str:
        aliases = self.frame.aliases
        if self.vendor == "mysql":  # Here it sees the SELECT list, and not the tables' columns.
            own = [o for o in outputs[::-1] if not (o.value.is_aggregate or o.value.stored)]
            named = {o.name.lower(): replace(o.value, sql=o.alias, literal=None) for o in own}
            self.frame.aliases = aliases | named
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

    def sort_key(self, node: Any, outputs: list[Output]) -> tuple[Value, str]:
        place = self.place(node, outputs, by_name=True)
        value = outputs[place - 1].value if place else self.value(node)
        if self.most is None or not value.is_aggregate:
            self.statement.early(value)
        return value, str(place or value.key)

    def order_by(
        self,
        node: Any,
        outputs: list[Output],
        seen: list[Value] | None = None,
        is_combined: bool = False,
    ) -> str:
        terms = []
        for term in node.args["order"].expressions if node.args.get("order") else ():
            if is_combined:
                key = exp.column(term.this.name) if isinstance(term.this, exp.Column) else term.this
                names = [output.name for output in outputs]
                caption = self.caption(key)
                place = self.place(key, outputs, by_name=True) or (
                    caption in names and names.index(caption) + 1
                )
                if not place:
                    raise refusal(term, f"Order this by one of its columns: {', '.join(names)}.")
                value, sql = (
                    replace(outputs[place - 1].value, sql=outputs[place - 1].alias),
                    str(place),
                )
            else:
                value, sql = self.sort_key(term.this, outputs)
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
        if count is not None and count <= 1:
            query.keys = [*query.keys, set()]
        options = limit.args.get("limit_options") if limit else None
        if options and options.args.get("with_ties"):
            query.keys = []
            return f" OFFSET {start or 0} ROWS FETCH FIRST {count} ROWS WITH TIES"
        if self.most is not None:
            count = self.most if count is None else min(count, self.most)
        if count is None and not start:
            return ""
        return f" LIMIT {2**63 - 1 if count is None else count}" + f" OFFSET {start}" * bool(start)

    def count(self, node: Any) -> int | None:
        if node is None or isinstance(node, exp.Var | exp.Null):
            return None
        value = self.value(node)
        text = value.literal or ""
        if value.kind == "null" or (text == "-1" and self.is_sqlite):
            return None
        if not (text.isascii() and text.isdecimal()):
            raise refusal(node, "LIMIT and OFFSET take a plain number. Filter by row_number().")
        return min(int(text[:30]), 2**62)

    # FROM

    def sources(self, first: Any, later: list[Any]) -> str:
        frame = self.frame
        start = len(frame.columns)
        sql = self.source(first)
        for join in [*(first.args.get("joins") or []), *later]:
            middle, known = len(frame.columns), len(frame.relations)
            text = (
                self.source(join.this)
                if not join.this.args.get("joins")
                else f"({self.sources(join.this, [])})"
            )
            side, kind = join.side, join.kind
            if kind not in ("", "INNER", "OUTER", "CROSS") or join.method not in ("", "NATURAL"):
                raise refusal(join, "Use an INNER, LEFT, RIGHT, FULL or CROSS JOIN.")
            # An outer join keeps the rows of its other side whatever the condition says.
            narrowed = {"": frame.relations, "LEFT": frame.relations[known:]}.get(side, [])
            if join.args.get("on"):
                condition = self.condition(join.args["on"], narrowed)
            elif join.method or join.args.get("using"):
                condition = self.using(join, start, middle)
            elif not side:
                sql += f" CROSS JOIN {text}" if kind == "CROSS" else f", {text}"
                continue
            else:
                condition = "1 = 1"
            sql += f" {side or 'INNER'} JOIN {text} ON {condition}"
        return sql

    def source(self, node: Any) -> str:
        inner, name = node.this, node.alias
        if isinstance(node, exp.Subquery) and not name and isinstance(inner, exp.Table):
            return f"({self.sources(inner, [])})" if inner.args.get("joins") else self.source(inner)
        if (
            isinstance(node, exp.Subquery)
            and not name
            and inner.args.get("joins")
            and not isinstance(inner, exp.Select)
        ):
            return f"({self.sources(inner, [])})"
        if isinstance(node, exp.Unnest) or isinstance(inner, exp.Anonymous | exp.Unnest):
            sql, relation = self.row_source(node)
        elif isinstance(node, exp.Table) and isinstance(inner, exp.Identifier):
            sql, relation = self.table(node)
        else:
            is_lateral = isinstance(node, exp.Lateral)
            # Only a lateral subquery sees the tables beside it.
            select = (
                self.inner()
                if is_lateral
                else Select(self.statement, replace(self.frame, relations=[], columns=[]).inner())
            )
            query = select.query(node if isinstance(node, exp.Values) else inner)
            name = name or (inner.alias if is_lateral else "")
            relation = self.statement.derived(name, self.renamed(node, query.outputs), query.keys)
            sql = f"{'LATERAL ' * is_lateral}({query.sql}) AS {relation.alias}"
        if relation.name and self.frame.relation(relation.name) and not self.is_sqlite:
            raise refusal(node, f"{quote(relation.name)} is in FROM twice. Give one an alias.")
        self.frame.relations.append(relation)
        self.frame.columns += relation.columns
        return sql

    def table(self, node: Any) -> tuple[str, Relation]:
        name, statement = node.alias or node.name, self.statement
        if cte := self.frame.ctes.get(node.name.lower()):
            cte.is_used = True
            relation = statement.derived(name, self.renamed(node, cte.outputs), cte.keys)
            return f"{cte.sql} AS {relation.alias}", relation
        if node.alias_column_names:
            raise refusal(node, "Rename a table's columns in the SELECT list.")
        try:
            return statement.stored(name, statement.catalog.find(node.name, list(self.frame.ctes)))
        except ToolError as error:
            raise refusal(node, str(error)) from None

    def row_source(self, node: Any) -> tuple[str, Relation]:
        call = node if isinstance(node, exp.Unnest) else node.this
        function = "unnest" if isinstance(call, exp.Unnest) else call.name.lower()
        is_known = function in vocabulary.FUNCTIONS[self.vendor] or (
            self.is_sqlite and function == "json_each"
        )
        if not is_known or function not in vocabulary.ROW_SOURCES:
            raise refusal(
                node, f"{quote(function)} cannot stand in FROM. WITH RECURSIVE can count."
            )
        arguments = self.values(call.expressions)
        self.statement.needs_fences = True
        sql = f"{function}({', '.join(argument.sql for argument in arguments)})"
        titles, name = vocabulary.ROW_SOURCES[function], node.alias or function
        like = Value("", size=sum(argument.size for argument in arguments))
        if self.is_sqlite:
            relation = self.statement.derived(name, [Output(t, t, like) for t in titles], [])
            return f"{sql} AS {relation.alias}", relation
        title = name if titles == [function] else titles[0]
        outputs = self.renamed(node, [Output(title, self.statement.alias(title), like)])
        relation = self.statement.derived(name, outputs, [{0}] * (function == "generate_series"))
        if titles != [function] and not node.alias_column_names:
            relation.columns.append(replace(relation.columns[0], name=name, in_star=False))
        # In a SELECT list its rows are made as they are needed, and not all at once.
        return f"LATERAL (SELECT {sql} AS {outputs[0].alias}) AS {relation.alias}", relation

    def using(self, join: Any, start: int, middle: int) -> str:
        """Return the condition for USING or NATURAL, and leave one column of each pair."""
        columns = self.frame.columns
        left, right = columns[start:middle], columns[middle:]
        names = [name.name for name in join.args.get("using") or ()]
        if join.method:
            names = [
                c.name for c in left if c.in_star and not c.refusal and matching(right, c.name)
            ]
        tests, shared = [], []
        for name in names:
            pair = [*matching(left, name), *matching(right, name)]
            if len(pair) != 2 or pair[0] not in left or pair[1] not in right:
                raise refusal(join, f"Each side of the join must have one column {quote(name)}.")
            values = [use(column, join) for column in pair]
            tests.append(self.statement.early(self.compare(join, "{} = {}", values)).sql)
            self.equate(values)
            kept = pair[join.side == "RIGHT"]
            if join.side == "FULL":
                merged = self.choice(
                    lambda texts: f"COALESCE({', '.join(texts)})", values, [], True
                )
                kept = replace(kept, value=merged)
            left[left.index(pair[0])] = kept
            right.remove(pair[1])
            shared.append(kept)
        if not self.is_sqlite:
            left = shared + [column for column in left if column not in shared]
        columns[start:] = left + right
        return " AND ".join(tests) or "1 = 1"

    # Conditions

    def condition(self, node: Any, narrowed: list[Relation]) -> str:
        """Return a WHERE or an ON, and note what each of its terms says of the tables."""
        terms = list(node.flatten()) if isinstance(node := node.unnest(), exp.And) else [node]
        return " AND ".join(self.term(term, narrowed) for term in terms)

    def term(self, node: Any, narrowed: list[Relation]) -> str:
        value = self.statement.early(self.value(node))
        # What holds a subquery is not read again, since its tables have been taken note of.
        if not isinstance(node, NARROWING) or node.find(exp.Select, exp.Values):
            return f"({value.sql})"
        sides = self.values([node.this, *([node.expression] if node.expression else [])])
        if isinstance(node, exp.EQ):
            self.equate(sides)
        own = {column for column in value.reads if column.relation in self.frame.relations}
        # In MySQL a subquery in FROM cannot see the query around it. Elsewhere what it sees must be
        # a stored value, since one that the caller has made up could fail to be converted.
        outer = value.reads - own
        is_movable = value.is_safe and all(c.value.member and self.vendor != "mysql" for c in outer)
        subjects = sides[:1] if isinstance(node, exp.Between | exp.In) else sides
        if is_movable and len(own) == 1 and any(side.column in own for side in subjects):
            (column,) = own
            if column.relation in narrowed:
                column.relation.conditions.append(f"({value.sql})")
                if isinstance(node.find_ancestor(exp.Where, exp.Join), exp.Where):
                    self.pass_on(column, value.sql)
        elif isinstance(node, exp.EQ) and all(s.column and s.kind == "integer" for s in sides):
            pairs = [(sides[0].column, sides[1].column), (sides[1].column, sides[0].column)]
            self.frame.links += [(a, b) for a, b in pairs if a and b and b.relation in narrowed]
        return f"({value.sql})"

    def equate(self, sides: list[Value]) -> None:
        for one, other in (sides, sides[::-1]):
            if one.column:
                self.frame.equalities.append((one.column, other.reads))

    def pass_on(self, column: Column, condition: str) -> None:
        """Apply a WHERE's condition on a key to the tables that are joined on that key."""
        name = re.compile(rf"{re.escape(column.value.sql)}\b")
        for one, other in self.frame.links:
            if one is column and "'" not in condition and other.relation is not one.relation:
                other.relation.conditions.append(f"({name.sub(other.value.sql, condition)})")


def bracketed(value: Value) -> Value:
    return value if value.column else replace(value, sql=f"({value.sql})")
