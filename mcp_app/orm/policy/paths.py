"""A caller's name for a field, once it is resolved."""

from typing import NamedTuple

from mcp_app.exceptions import ToolError
from mcp_app.orm.policy.members import Member, key_members

Steps = tuple[Member, ...]


class Path(NamedTuple):
    """A caller's ``customer__name__icontains``: relations, then a member, then the rest."""

    steps: Steps
    member: Member
    rest: tuple[str, ...] = ()
    hides_key: bool = False  # The member is a relation into a model whose ``fields`` omit its key.

    @property
    def name(self) -> str:
        return "__".join(member.name for member in (*self.steps, self.member))

    @property
    def label(self) -> str:
        """The name with what follows it, such as the keys of a JSON field."""
        return "__".join([self.name, *self.rest])

    def require(self, use: str) -> "Path":
        """Refuse a use of the column that would not mean what it says."""
        if reason := self.member.why_not(use):
            raise ToolError(reason)
        return self

    def to_column(self, *, is_counted: bool = False) -> "Path":
        """Read a relation that has no column here as the key of the related row.

        With ``is_counted``, all that is asked of the column is whether it is null.
        """
        if self.hides_key and not is_counted:
            raise ToolError(
                f"{self.name!r} leads to records whose key is not exposed. "
                f"Name one of their fields, as in '{self.name}__<field>'."
            )
        if self.member.getter:
            raise ToolError(
                f"{self.name!r} is computed outside the database, so it can be named in 'fields' "
                "only. Filter, order and aggregate by other fields."
            )
        if self.member.is_remote:
            return Path((*self.steps, self.member), key_members(self.member.target)[0], self.rest)
        return self


def to_many_prefixes(steps: Steps) -> list[Steps]:
    return [steps[: index + 1] for index, step in enumerate(steps) if step.is_many]
