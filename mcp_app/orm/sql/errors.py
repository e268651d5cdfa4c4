"""Telling a caller why the database refused their statement.

Its own words are passed on only where they speak of the statement's form. Those about a value might
quote one that a scope or an annotation read, so they are replaced.
"""

import re
from typing import Any

from django.db import DatabaseError, DataError

from mcp_app.exceptions import ToolError
from mcp_app.orm.read.execution import TOO_LARGE
from mcp_app.orm.sql.statement import Rewrite

COLLECTS_TOO_MUCH = "An aggregate collects too much. Narrow the rows that it is given."
BY_ZERO = "The statement divides by zero. Write a / nullif(b, 0)."
SEVERAL_ROWS = "A subquery that stands for one value gave several rows. Aggregate it, or use IN."
BAD_VALUE = (
    "A value does not suit the function, operator or cast that it is given to. "
    "Check the types of the literals and the casts."
)
OUT_OF_RANGE = "The result holds a date or time that is out of range. Cast it to text."
BAD_JSON = "A value is not valid JSON, or a JSON path is wrong."
NOT_ITS_SQL = "The database has no such syntax. Put it another way."

POSTGRESQL_FORM = ("0A000", "42601", "42803", "42804", "42809", "42846", "42725", "42883", "42P")
POSTGRESQL_VALUES = {
    "21000": SEVERAL_ROWS,
    "22003": TOO_LARGE,
    "22007": "A text is not a date, time or interval that can be read. Write '2026-01-31'.",
    "22008": "A date or time is out of range. Write '2026-01-31'.",
    "22012": BY_ZERO,
    "2201B": "A regular expression is not valid.",
    "22": BAD_VALUE,
    "54": "The statement is too involved, or builds too large a value.",
}
MYSQL_FORM = {1055, 1056, 1111, 1140, 1221, 1235, 1241, 1247, 1267, 1270, 1271, 1253, 1426, 1427}
MYSQL_FORM |= {1425, 1582, 1583, 4078, 4079, 4180, *range(4002, 4025)}
MYSQL_VALUES = {
    1054: "MySQL cannot see one of the columns from there. Select it, or move the condition.",
    1064: NOT_ITS_SQL
    + " MariaDB has no FULL JOIN, LATERAL or default in lag(), and its median() needs OVER ().",
    1109: "FROM is missing, or follows a #, which starts a comment.",
    1116: "The statement joins too many tables.",
    1139: "A regular expression is not valid.",
    1210: BAD_VALUE,
    1242: SEVERAL_ROWS,
    1292: BAD_VALUE,
    1406: "A recursive column outgrew its first value. Start it with CAST(x AS CHAR(1000)).",
    1525: BAD_VALUE,
    1630: "MariaDB has no ROLLUP() or CUBE(). Write GROUP BY a, b WITH ROLLUP.",
    1690: TOO_LARGE,
}
# MySQL only warns of these, and gives a result that is cut.
MYSQL_WARNINGS = {
    1260: COLLECTS_TOO_MUCH,
    1301: COLLECTS_TOO_MUCH,
    1931: "A recursive CTE took more steps than the database allows. Stop it sooner.",
}
SQLITE_FORM = re.compile(
    "misuse of|wrong number of arg|aggregate functions|sub-select returns|row value|HAVING clause"
    "|a GROUP BY|DISTINCT |FILTER |recursive |circular ref|multiple (ref|rec)|frame |RANGE with"
    "|unsupported frame|ESCAPE exp|RIGHT and FULL|ON clause|too many |at most |Expression tree"
    r"|parser stack|argument of n|second argument to|no such (function|collation|column: mcp_n)"
    r"|\w+\(\) may not|IN\(\.\.\.\)|\w+ (ORDER|GROUP) BY term|json_object\(\)"
    r"|(ORDER BY|LIMIT) clause should"
)
SQLITE_VALUES = {
    "integer overflow": TOO_LARGE,
    "JSON": BAD_JSON,
    "syntax error": NOT_ITS_SQL,
    "unrecognized token": NOT_ITS_SQL,
    "user-defined": BAD_VALUE,
    "datatype mismatch": BAD_VALUE,
    "too big": COLLECTS_TOO_MUCH,
    "too complex": BAD_VALUE,
}


def explain(error: DatabaseError, statement: Rewrite) -> ToolError | None:
    """Return None if the statement is not to blame."""
    cause: Any = error.__cause__
    words, message = "", None
    if statement.vendor == "postgresql":
        code = getattr(getattr(cause, "diag", None), "sqlstate", None) or ""
        if code.startswith(POSTGRESQL_FORM) and code != "42P01":
            words = cause.diag.message_primary
        message = POSTGRESQL_VALUES.get(code) or POSTGRESQL_VALUES.get(code[:2])
        if not code and isinstance(error, DataError):  # From the driver.
            message = OUT_OF_RANGE
        if code == "22003" and statement.collects:
            message = f"{COLLECTS_TOO_MUCH} Or else a number is too large."
    elif statement.vendor == "mysql":
        words = error.args[1] if error.args[0] in MYSQL_FORM else ""
        message = MYSQL_VALUES.get(error.args[0])
    else:
        words = str(error) if SQLITE_FORM.match(str(error)) else ""
        message = next((text for sign, text in SQLITE_VALUES.items() if sign in str(error)), None)
    if words:
        words = re.sub(r"mcp_n\d+", lambda name: statement.names.get(name[0], ""), words)
        message = f"The database refused the statement: {words.replace('mcp_', '')[:300]}."
    return ToolError(message) if message else None
