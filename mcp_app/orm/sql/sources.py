"""Writing a FROM clause anew, and the conditions on its tables."""

import re
from dataclasses import replace
from typing import Any

from sqlglot import exp

from mcp_app.exceptions import ToolError, quote
from mcp_app.orm.sql import vocabulary
from mcp_app.orm.sql.functions import Functions
from mcp_app.orm.sql.names import Column, Operand, Output, Relation, matching, use
from mcp_app.orm.sql.parsing import refusal

# None of these holds for a null, so a row that fails one may be dropped before any join.
NARROWING = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Like)


class Sources(Functions):
    def sources(self, first: Any, later: list[Any]) -> str:
        frame = self.frame
        start = len(frame.columns)
        parts = [self.source(first) if first.args.get("joins") else self.joined(first)]
        joins, waiting = [*(first.args.get("joins") or []), *later], []
        is_right_joined = any(join.side == "RIGHT" for join in joins)
        for join in joins:
            middle, known = len(frame.columns), len(frame.relations)
            text = self.joined(join.this)
            side, kind = join.side, join.kind
            if kind not in ("", "INNER", "OUTER", "CROSS") or join.method not in ("", "NATURAL"):
                raise refusal(join, "Use an INNER, LEFT, RIGHT, FULL or CROSS JOIN.")
            # An outer join keeps the rows of its other side whatever the condition says.
            narrowed = {"": frame.relations[:], "LEFT": frame.relations[known:]}.get(side, [])
            condition, on = "1 = 1", join.args.get("on")
            if on and self.is_sqlite:  # Here it sees the tables that follow too.
                waiting.append((len(parts) + 1, on, narrowed))
            elif on:
                condition = self.condition(on, narrowed)
            elif join.method or join.args.get("using"):
                condition = self.using(join, start, middle)
            elif not side:
                # sqlglot reads a JOIN with no ON as a comma, which hides a table from a later ON.
                is_cross = kind == "CROSS" or (self.vendor == "mysql" and not is_right_joined)
                parts.append(f" CROSS JOIN {text}" if is_cross else f", {text}")
                continue
            parts += [f" {side or 'INNER'} JOIN {text} ON ", condition]
        for place, on, narrowed in waiting:
            parts[place] = self.condition(on, narrowed)
        return "".join(parts)

    def joined(self, node: Any) -> str:
        """Return a table or a subquery, with the joins that belong to it alone."""
        while isinstance(node, exp.Subquery) and not (node.alias or node.args.get("joins")):
            if not isinstance(node.this, exp.Table | exp.Subquery):
                break
            node = node.this
        return f"({self.sources(node, [])})" if node.args.get("joins") else self.source(node)

    def source(self, node: Any) -> str:
        inner = node.this
        if not isinstance(node, exp.Table | exp.Subquery | exp.Lateral | exp.Values | exp.Unnest):
            raise refusal(node, "FROM takes a table, or a SELECT in brackets.")
        if isinstance(node, exp.Unnest) or isinstance(inner, exp.Anonymous | exp.Unnest):
            sql, relation = self.row_source(node)
        elif node.args.get("ordinality"):
            raise refusal(node, "Only a function takes WITH ORDINALITY. Use row_number().")
        elif isinstance(node, exp.Table) and isinstance(inner, exp.Identifier):
            sql, relation = self.table(node)
        elif isinstance(inner, exp.Table) and not node.alias:
            return self.joined(inner)
        else:
            sql, relation = self.derived(node)
        if relation.name and self.frame.relation(relation.name) and not self.is_sqlite:
            raise refusal(node, f"{quote(relation.name)} is in FROM twice. Give one an alias.")
        self.frame.relations.append(relation)
        self.frame.columns += relation.columns
        return sql

    def derived(self, node: Any) -> tuple[str, Relation]:
        # Only a lateral subquery sees the tables beside it.
        is_lateral = isinstance(node, exp.Lateral)
        self.statement.needs_fences |= is_lateral
        frame = self.frame if is_lateral else replace(self.frame, relations=[], columns=[])
        query = self.nested(node if isinstance(node, exp.Values) else node.this, frame.inner())
        name = node.alias or (node.this.alias if is_lateral else "")
        relation = self.statement.derived(name, self.renamed(node, query.outputs), query.keys)
        return f"{'LATERAL ' * is_lateral}({query.sql}) AS {relation.alias}", relation

    def renamed(self, node: Any, outputs: list[Output]) -> list[Output]:
        names = node.alias_column_names
        if len(names) > len(outputs):
            raise refusal(node, f"{len(names)} names are given for {len(outputs)} columns.")
        named = [replace(output, name=name) for output, name in zip(outputs, names, strict=False)]
        return named + outputs[len(names) :]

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
        like = Operand("", size=sum(argument.size for argument in arguments))
        if self.is_sqlite:
            relation = self.statement.derived(name, [Output(t, t, like) for t in titles], [])
            return f"{sql} AS {relation.alias}", relation
        title = name if titles == [function] else titles[0]
        outputs = [Output(title, self.statement.alias(title), like)]
        # In a SELECT list its rows are made as they are needed, and not all at once.
        sql = f"SELECT {sql} AS {outputs[0].alias}"
        if counter := node.args.get("ordinality") or call.args.get("offset"):
            title = "ordinality" if counter is True else counter.name
            outputs.append(
                Output(title, self.statement.alias(title), Operand("", "integer", places=0))
            )
            sql = f"SELECT *, row_number() OVER () AS {outputs[1].alias} FROM ({sql}) mcp_rows"
        keys = [{0}] * (function == "generate_series") + [{1}] * bool(counter)
        relation = self.statement.derived(name, self.renamed(node, outputs), keys)
        if titles != [function] and not node.alias_column_names:
            relation.columns.append(replace(relation.columns[0], name=name, in_star=False))
        return f"LATERAL ({sql}) AS {relation.alias}", relation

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
            if column.relation in narrowed and not (outer and self.is_better_joined(node, column)):
                column.relation.conditions.append(f"({value.sql})")
                if isinstance(node.find_ancestor(exp.Where, exp.Join), exp.Where):
                    self.pass_on(column, value.sql)
        elif isinstance(node, exp.EQ) and all(s.column and s.kind == "integer" for s in sides):
            pairs = [(sides[0].column, sides[1].column), (sides[1].column, sides[0].column)]
            self.frame.links += [(a, b) for a, b in pairs if a and b and b.relation in narrowed]
        return f"({value.sql})"

    def is_better_joined(self, node: Any, column: Column) -> bool:
        """PostgreSQL can make one join of an EXISTS, unless a fence in it sees the outer row."""
        if self.vendor != "postgresql" or not isinstance(node.parent_select.parent, exp.Exists):
            return False
        field = column.value.member and column.value.member.field
        is_indexed = isinstance(node, exp.EQ) and field and (field.unique or field.db_index)
        return len(self.frame.relations) > 1 or not is_indexed

    def equate(self, sides: list[Operand]) -> None:
        for one, other in (sides, sides[::-1]):
            if one.column:
                self.frame.equalities.append((one.column, other.reads))

    def pass_on(self, column: Column, condition: str) -> None:
        """Apply a WHERE's condition on a key to the tables that are joined on that key."""
        name = re.compile(rf"{re.escape(column.value.sql)}\b")
        for one, other in self.frame.links:
            if one is column and "'" not in condition and other.relation is not one.relation:
                other.relation.conditions.append(f"({name.sub(other.value.sql, condition)})")
