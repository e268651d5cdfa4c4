"""Numbers as people and models write them."""

import re
from decimal import Decimal, InvalidOperation

from mcp_app.exceptions import quote
from mcp_app.inputs.codec import MAX_EXPONENT

# Marks the string that stands for a Decimal in a schema.
DECIMAL_PATTERN = r"^[+-]?[0-9]*\.?[0-9]+$"
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}((,\d{3})+\.\d+|(,\d{3}){2,})")
GROUPED_BY_POINTS = re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+,\d+")
MEND = "Write it like 1234.5, with a point for decimals and nothing between thousands."


def spell_number(text: str) -> str:
    """Drop separators where they have one reading. Never guess: raise ValueError."""
    plain = text.strip()
    if GROUPED.fullmatch(plain):
        plain = plain.replace(",", "")
    elif GROUPED_BY_POINTS.fullmatch(plain):
        plain = plain.replace(".", "").replace(",", ".")
    elif re.fullmatch(r"[+-]?\d+,\d+", plain):
        raise ValueError(f"The comma in {quote(text)} is ambiguous. {MEND}")
    try:
        number = Decimal(plain)
    except InvalidOperation:
        return text  # Validation will say what it should be.
    if not number.is_finite():
        raise ValueError(f"{quote(text)} is not a finite number.")
    if abs(number.adjusted()) > MAX_EXPONENT:
        raise ValueError(f"The exponent of {quote(text)} is too large.")
    return plain
