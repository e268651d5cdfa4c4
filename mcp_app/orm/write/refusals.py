"""What the project's code or its database raises for bad input, as an error for the caller."""

import logging
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Model
from django.utils.translation import gettext

from mcp_app.exceptions import ToolError, log_failure
from mcp_app.orm.write import validation
from mcp_app.orm.write.edits import at

logger = logging.getLogger("mcp_app.orm")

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
    except Exception as error:
        if is_nested_durable(error):
            reference = log_failure(logger, f"Writing {model._meta.label}", error)
            raise ToolError(f"{failure} {DURABLE} (Reference {reference}.)") from None
        if not is_models_own(model, error):
            raise
        if is_literal(error):
            raise ToolError(f"{failure} {error}") from None
        if type(error) is ValueError:
            raise
        reference = log_failure(logger, f"Writing {model._meta.label}", error)
        name = type(error).__name__
        raise ToolError(f"{failure} It refused with {name} (reference {reference}).") from None


def is_nested_durable(error: Exception) -> bool:
    is_atomics = last_frame(error).f_code is transaction.Atomic.__enter__.__code__
    return is_atomics and type(error) is RuntimeError


def is_models_own(model: type[Model], error: Exception) -> bool:
    """Whether a package that the model is made of has raised an exception for bad input."""
    parts = [*model.__mro__, *map(type, model._meta.fields)]
    packages = {part.__module__.partition(".")[0] for part in parts} - {"builtins", "django"}
    raiser = last_frame(error).f_globals.get("__name__", "")
    origins = {raiser, raiser if type(error) is ValueError else type(error).__module__}
    is_plain = next(c for c in type(error).__mro__ if c.__module__ == "builtins") in (
        Exception,
        ValueError,
    )
    is_djangos = any(c.__module__.startswith(("django.", "mcp_app.")) for c in type(error).__mro__)
    return is_plain and not is_djangos and {name.partition(".")[0] for name in origins} <= packages


def is_literal(error: Exception) -> bool:
    """Whether the message stands in the source as it is, and so holds no data and no secret."""
    texts = [text for text in last_frame(error).f_code.co_consts if text and isinstance(text, str)]
    return str(error) in (*texts, *map(gettext, texts))


def last_frame(error: Exception) -> Any:
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return frame
