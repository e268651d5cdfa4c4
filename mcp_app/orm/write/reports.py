"""What a caller is told of a write, and what they are asked before it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from mcp_app.conf import conf
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import encrypted_names, is_secret_field, redact
from mcp_app.orm.fields.output import as_json
from mcp_app.orm.fields.values import key_text
from mcp_app.orm.write.effects import RowEffect

TOTALS = {"create": "created", "update": "updated", "delete": "deleted"}
RESERVE = 900  # Characters for the notes, and for the id or the confirmation.
MAX_ASKED = 10  # Records that a question spells out.


class Report:
    def __init__(self, effects: Iterable[RowEffect], uncounted: Iterable[tuple[str, int]] = ()):
        self.effects = list(effects)
        self.hidden: Counter[str] = Counter()
        self.notes: list[str] = []
        self.shown: list[RowEffect] = []
        for op, rows in uncounted:
            self.hidden[TOTALS[op]] += rows
        named = {(name_of(effect), effect.pk) for effect in self.effects if effect.is_named}
        for effect in self.effects:
            if effect.is_named and effect.op == "update" and not effect.changed:
                continue
            # An undeclared subclass's row is seen as its parent, which may be a named record.
            is_other = effect.scope and (name_of(effect), effect.pk) not in named
            if effect.is_named or (is_other and (effect.op != "update" or effect.before)):
                self.shown.append(effect)
            else:
                self.hidden[TOTALS[effect.op]] += 1
        self.shown.sort(key=lambda e: () if e.is_named else (name_of(e), *natural(e.pk)))

    def totals(self) -> dict[str, Any]:
        totals: dict[str, Any] = {name: Counter() for name in TOTALS.values()}
        for effect in self.shown:
            totals[TOTALS[effect.op]][name_of(effect)] += 1
        hidden = {"hidden": dict(sorted((+self.hidden).items()))} if +self.hidden else {}
        return {name: dict(counts) for name, counts in totals.items()} | hidden

    def as_data(self, *notes: str, but: RowEffect | None = None, room: int = 0) -> dict[str, Any]:
        """Rows that do not fit are left out. New ones then have at least their keys listed."""
        data, shown = self.totals(), [effect for effect in self.shown if effect is not but]
        room = (room or conf.MAX_RESULT_CHARS) - RESERVE - len(codec.encode(data))
        rows = fitting(map(as_row, shown), room)
        if len(rows) < len(shown):
            new = [e for e in shown if e.op == "create" and key_of(e) is not None]
            keys = fitting((key_of(effect) for effect in new), room * 3 // 4)
            for effect, key in zip(new, keys, strict=False):
                data.setdefault("created_keys", {}).setdefault(name_of(effect), []).append(key)
            rows = fitting(rows, room - len(codec.encode(data.get("created_keys"))))
            notes += (f"'rows' has {len(rows)} of {len(shown)}; query_records shows the others.",)
        if self.hidden:
            notes += ("'hidden' counts rows of which you cannot see the change.",)
        note = " ".join([*notes, *self.notes])
        return data | {"rows": rows} | ({"note": note} if note else {})

    def warnings(self) -> list[str]:
        """What to know before agreeing. It goes by the models, since a value may be hidden."""
        if not conf.CHANGE_DAYS:
            return ["It cannot be undone."]
        going = {effect.model for effect in self.effects if effect.op == "delete"}
        if any(is_secret_field(field) for model in going for field in model._meta.concrete_fields):
            return ["If the rows hold a secret, which is not kept, it cannot be undone."]
        return []

    def for_approver(self, *notes: str) -> dict[str, Any]:
        """A person does not know a row by its key."""
        data = self.as_data(*notes, *self.warnings())
        for row, effect in zip(data["rows"], self.shown, strict=False):
            row["label"] = effect.label
        return for_storage(data)

    def question(self) -> str:
        named = [effect for effect in self.shown if effect.is_named]
        totals = self.totals()
        is_single = len(named) == 1 and named[0].op == "delete" and not totals["created"]
        if is_single:
            totals["deleted"][name_of(named[0])] -= 1
        parts = {op: listing(totals, total) for op, total in TOTALS.items()}
        if is_single:
            others, changes = parts["delete"], parts["update"]
            text = f"Delete {title(named[0])}{others and f', and with it {others}'}"
            return f"{text}{changes and f', and change {changes}'}?"
        text = "; ".join(f"{op} {part}" for op, part in parts.items() if part)
        lines = [f"{text[:1].upper()}{text[1:]}?", *map(as_line, self.shown[:MAX_ASKED])]
        more = len(self.shown) - MAX_ASKED
        return "\n".join([*lines, f"And {more} more."] if more > 0 else lines)


def for_storage(data: dict[str, Any]) -> dict[str, Any]:
    """Take the secrets out of a reply's values. A total's label, such as "auth.group", is none."""
    names = data.keys() & {"record", "rows"}
    return data | {name: redact(data[name], encrypted_names()) for name in names}


def fingerprint(effects: Iterable[RowEffect]) -> list[str]:
    """Which records, as they were. What they become follows from the arguments."""
    return sorted(f"{e.op} {e.model._meta.label} {e.pk} {e.digest}" for e in effects)


def natural(pk: Any) -> tuple[int, str]:
    return (pk, "") if isinstance(pk, int) else (0, str(pk))


def name_of(effect: RowEffect) -> str:
    assert effect.scope is not None
    return effect.scope.name


def key_of(effect: RowEffect) -> Any:
    return as_json(effect.pk) if effect.scope and effect.scope.shows_key else None


def as_row(effect: RowEffect) -> dict[str, Any]:
    row = {"op": effect.op, "model": name_of(effect)}
    if (key := key_of(effect)) is not None:
        row["pk"] = key
    sides = {"before": effect.op != "create", "after": effect.op != "delete"}
    return row | {side: getattr(effect, side) for side in sides if sides[side]}


def fitting(items: Iterable[Any], room: int) -> Sequence[Any]:
    kept = []
    for item in items:
        room -= len(codec.encode(item).decode()) + 1
        if room < 0:
            break
        kept.append(item)
    return kept


def title(effect: RowEffect) -> str:
    key = key_of(effect)
    text = name_of(effect) if key is None else f"{name_of(effect)} {brief(key_text(key))}"
    return f"{text} {codec.encode(brief(effect.label)).decode()}" if effect.label else text


def brief(text: str) -> str:
    """A row's text must not pass for a line of the question."""
    text = " ".join(text.split())
    return text if len(text) <= 60 else f"{text[:59]}…"


def as_line(effect: RowEffect) -> str:
    def spell(value: Any) -> str:
        return brief(codec.encode(value).decode())

    olds = {name: f"{spell(value)} → " for name, value in effect.before.items()}
    changes = ", ".join(f"{n}: {olds.get(n, '')}{spell(new)}" for n, new in effect.after.items())
    return f"- {effect.op} {title(effect)}{changes and f' ({changes})'}"


def listing(totals: dict[str, Any], total: str) -> str:
    parts = [f"{count} of {name}" for name, count in totals[total].items() if count]
    if hidden := totals.get("hidden", {}).get(total):
        parts.append(f"{hidden} that you cannot see")
    return ", ".join(parts)
