"""What the project's code or its database raises for bad input, as an error for the caller."""

import logging
import re
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import IntegrityError, OperationalError, transaction
from django.db.models import Model
from django.utils.translation import gettext

from mcp_app.exceptions import WRONG_CHARSET, Forbidden, ToolError, message_of
from mcp_app.orm.write import validation
from mcp_app.orm.write.edits import at
from mcp_app.runtime.failures import log_failure

logger = logging.getLogger("mcp_app.orm")

PLACEHOLDER = re.compile(r"%(?:\(\w+\))?[\d.]*[a-z]|\{[^{}]*\}")
BY_THE_DATABASE = (
    "The database refused this: a required value is missing or out of range, a unique one is "
    "taken, or other records depend on this one. Nothing was changed."
)
DURABLE = (
    "The project's code for it uses atomic(durable=True), which cannot be part of a write that is "
    "saved all or nothing. Its developer can offer a view for this, or a tool with atomic=False."
)


class RowRefused(IntegrityError):
    """The database refused a row. It can be asked why only once the transaction is undone."""

    def __init__(self, row: Model, known: Collection[str], place: str):
        self.row, self.known, self.place = row, known, place

    def explain(self) -> NoReturn:
        with at(self.place), reporting(type(self.row), self.known):
            validation.explain_refusal(self.row, self.known)
            raise ToolError(BY_THE_DATABASE)


@contextmanager
def reporting(model: type[Model], known: Collection[str], verb: str = "saved") -> Iterator[None]:
    failure = f"The {model._meta.label_lower} was not {verb}."
    try:
        yield
    except ValidationError as error:
        fields = validation.by_field(error, known)
        summary = " ".join([failure, *fields.pop(NON_FIELD_ERRORS, [])])
        raise ToolError(summary, fields=fields) from None
    except PermissionDenied as error:  # Django shows its message on the 403 page.
        raise Forbidden(f"{failure} Permission denied. {message_of(error)}".strip()) from None
    except Exception as error:
        if is_nested_durable(error):
            reference = log_failure(logger, f"Writing {model._meta.label}", error)
            raise ToolError(f"{failure} {DURABLE} (Reference {reference}.)") from None
        if isinstance(error, OperationalError) and error.args[:1] == (WRONG_CHARSET,):
            raise ToolError(
                f"{failure} The database cannot store some of its characters."
            ) from None
        if words := own_words(model, error):
            raise ToolError(f"{failure} {words}") from None
        if type(error) is ValueError or not is_models_own(model, error):
            raise
        reference = log_failure(logger, f"Writing {model._meta.label}", error)
        name = type(error).__name__
        raise ToolError(f"{failure} It refused with {name} (reference {reference}).") from None


def not_new(model: type[Model]) -> ToolError:
    return ToolError(
        f"The {model._meta.label_lower} was not saved: the project's code takes it for one that "
        "already exists. Update that one, or give values that tell the two apart."
    )


def is_nested_durable(error: Exception) -> bool:
    is_atomics = last_frame(error).f_code is transaction.Atomic.__enter__.__code__
    return is_atomics and type(error) is RuntimeError


def is_models_own(model: type[Model], error: Exception) -> bool:
    """Whether a package that the model is made of has raised an exception for bad input."""
    parts = [*model.__mro__, *map(type, model._meta.fields)]
    packages = {part.__module__.partition(".")[0] for part in parts} - {"builtins", "django"}
    if last_frame(error).f_globals.get("__name__", "").partition(".")[0] not in packages:
        return False
    if type(error) is ValueError or isinstance(error, IntegrityError):
        return True
    bases = {
        c.__module__.partition(".")[0] for c in type(error).__mro__ if c not in ValueError.__mro__
    }
    return bool(bases) and bases <= packages


def own_words(model: type[Model], error: Exception) -> str:
    """Return a refusal as far as it stands in the source. What was filled in could be anything."""
    if not is_models_own(model, error):
        return ""
    message = str(error.args[0] if isinstance(error, IntegrityError) and error.args else error)
    texts = [text for text in last_frame(error).f_code.co_consts if text and isinstance(text, str)]
    texts += map(gettext, list(texts))
    if message in texts:
        return message
    phrases = {p for text in texts for p in PLACEHOLDER.split(text) if " " in p and p.strip()}
    pattern = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True)))
    parts = re.split(f"({pattern})", message) if phrases else []
    if 3 * sum(map(len, parts[1::2])) < len(message):
        return ""
    kept = "".join(part if place % 2 else part and "…" for place, part in enumerate(parts))
    return re.sub(r"\S*[…@/=_\d]\S*", "…", kept)  # Only words: no address or key beside a value.


def last_frame(error: Exception) -> Any:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame
