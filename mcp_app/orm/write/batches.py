"""A list of changes from start to end: all of it is saved, or nothing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from django.db import DataError, IntegrityError, transaction

from mcp_app.core.changes import Observation, Observer, reversal, storage
from mcp_app.core.changes.isolation import outside_snapshots
from mcp_app.core.context import Call
from mcp_app.exceptions import ToolError
from mcp_app.inputs import codec
from mcp_app.inputs.secrets import is_secret_field
from mcp_app.models import Change
from mcp_app.orm.fields.values import key_text
from mcp_app.orm.policy.access import Access
from mcp_app.orm.write import effects, refusals
from mcp_app.orm.write.consent import Consent
from mcp_app.orm.write.edits import MAX_CHANGES, EditReader, too_many
from mcp_app.orm.write.effects import RowEffect
from mcp_app.orm.write.finding import find_rows
from mcp_app.orm.write.rehearsal import Rehearsal
from mcp_app.orm.write.reports import TOTALS, Report, for_storage
from mcp_app.orm.write.saving import Saver
from mcp_app.runtime import tenants

# Makes the reply, less the change's id.
Reply = Callable[[Access, Report], dict[str, Any]]


@dataclass(kw_only=True)
class WriteOptions:
    preview: bool = False
    confirm: str = ""
    key: str = ""


class ChangeBatch:
    """``changes`` are given by the name of their place in the arguments."""

    def __init__(self, call: Call, changes: Mapping[str, Any], options: WriteOptions):
        if len(changes) > MAX_CHANGES:
            raise too_many()
        reader = EditReader(call.request)
        self.call = call
        self.options = options
        self.edits = [reader.read(given, place) for place, given in changes.items()]
        self.access = reader.access
        self.using = self.edits[0].scope.db
        self.operations = reader.operations
        self.secretly_keyed = {
            model
            for model in (scope.model for scope in reader.scopes.values())
            if any(map(is_secret_field, model._meta.pk_fields))
        }
        asked = [edit.as_asked() for top in self.edits for edit in top.walk()]
        self.consent = Consent(call, asked, chain(*self.operations.values()), options.confirm)
        self.change = new_change(call)

    def run(self, reply: Reply) -> dict[str, Any]:
        """Return the reply, or raise ``Unconfirmed`` with a preview."""
        try:
            with reversal.atomic([self.using, tenants.alias(Change)]):
                is_keyed = self.options.key and not self.options.preview
                if is_keyed and (first := self.claim_key()):
                    return replayed(self.access, first)
                find_rows(self.access, self.edits)
                data = self.save(self.get_consent(), reply)
                if is_keyed:
                    kept = only_counts(data) if self.secretly_keyed else for_storage(data)
                    kept["sight"] = sight(self.access, data)
                    self.change.result = codec.encode(kept).decode()
                    self.change.save(update_fields=["result"])
                return data
        except refusals.RowRefused as refusal:
            refusal.explain()
        except (IntegrityError, DataError):
            raise ToolError(refusals.BY_THE_DATABASE) from None

    def claim_key(self) -> Change | None:
        """Return the change that has the key. The index makes us wait for one that is under way."""
        change = self.change
        change.key = codec.digest(
            change.server, tenants.current().label, change.user_id, self.options.key
        )
        change.arguments = self.consent.token
        try:
            with transaction.atomic(tenants.alias(Change)):
                change.save(force_insert=True)
        except IntegrityError:
            keyed = Change.objects.filter(key=change.key)
            if (first := keyed.first()) is None:
                with outside_snapshots():
                    first = keyed.get()
            if first.arguments != change.arguments:
                raise ToolError(
                    "This 'key' was used for other changes, and nothing was saved now. "
                    "Give each new set of changes a new key."
                ) from None
            return first
        return None

    def get_consent(self) -> list[RowEffect]:
        """Return what was foreseen and agreed to; nothing, if nobody need agree."""
        consent, preview = self.consent, self.options.preview
        has_filter = any(edit.filter and edit.keys for edit in self.edits)
        deletes = any(edit.op == "delete" and edit.keys for edit in self.edits)
        if not (preview or has_filter or deletes or consent.needs_forecast):
            return []
        # The paused observer stands in for the call's, which need not see what is rolled back.
        with Observer() as idle, idle.paused(), reversal.atomic([self.using], rollback=True):
            foreseen = Rehearsal(self.call, self.access, self.edits).forecast()
        is_wider = has_filter or any(effect.needs_consent for effect in foreseen)
        report = self.report(foreseen)
        consent.before(report, preview=preview, is_needed=is_wider, is_offered=deletes)
        return foreseen

    def report(self, found: list[RowEffect], uncounted: Iterable[tuple[str, int]] = ()) -> Report:
        report = Report(found, uncounted)
        idle = [edit for edit in self.edits if edit.filter and not edit.keys]
        report.notes += [f"The filter of {edit.place} matches no row." for edit in idle[:5]]
        return report

    def save(self, foreseen: list[RowEffect], reply: Reply) -> dict[str, Any]:
        with Observer() as observer:
            saver = Saver(self.call, self.access, self.edits, observer)
            saver.run()
            observation = observer.finish()
            with observer.paused():
                uncounted = list(effects.unfollowed(self.access, observation))
                report = self.report(saver.outcome(observation, foreseen), uncounted)
                self.consent.after(report, foreseen)
                saver.history.save()
                named = [
                    e for e in report.effects if e.is_named and e.model not in self.secretly_keyed
                ]
                self.change.subjects = {
                    "using": self.using,
                    "operations": list(self.operations),
                    "records": [[e.op, e.model._meta.label_lower, key_text(e.pk)] for e in named],
                    "links": saver.relinked(named),
                }
                return conclude(observer, observation, self.change, reply(self.access, report))


def new_change(call: Call) -> Change:
    request = call.request
    return Change(
        server=request.gate.server.name, user_id=request.caller.id, component=call.component.key
    )


def conclude(
    observer: Observer, observation: Observation, stored: Change, data: dict[str, Any]
) -> dict[str, Any]:
    data = {"change": str(stored.pk)} | data
    storage.save(stored, observation)
    if observation:
        observer.change_id = str(stored.pk)
    if stored.irreversible:
        warning = f"This cannot be undone. {stored.irreversible}"
        data["note"] = f"{data.get('note', '')} {warning}".strip()
    return data


def replayed(access: Access, first: Change) -> dict[str, Any]:
    """Return the first reply; or only its counts, if it has values that may no longer be seen."""
    data: dict[str, Any] = codec.decode(first.result)
    return data if data.pop("sight") == sight(access, data) else only_counts(data)


def only_counts(data: Mapping[str, Any]) -> dict[str, Any]:
    return {name: data[name] for name in ("change", *TOTALS.values()) if name in data}


def sight(access: Access, data: Mapping[str, Any]) -> str:
    """Sum up which fields the caller sees of the models in a reply."""
    names = {name for total in TOTALS.values() for name in data.get(total, ())}
    scopes = [
        access.named(name) for name in sorted(names) if access.request.gate.get("model", name)
    ]
    scopes.append(access.require(access.home))
    return codec.digest([[(m.name, m.mask) for m in access.members(scope)] for scope in scopes])
