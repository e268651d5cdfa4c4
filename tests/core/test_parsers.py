import datetime as dt
from pathlib import PureWindowsPath
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_app import ToolError
from mcp_app.inputs import codec
from mcp_app.inputs.dates import read_date
from mcp_app.inputs.schema import tidy_arguments, type_schema
from mcp_app.inputs.uris import URITemplate

days = st.dates(dt.date(1100, 1, 1))
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
)


@given(days, st.sampled_from(["%Y-%m-%d", "%Y/%m/%d", "%d %B %Y", "%b %d, %Y", " %A, %d %b %Y "]))
def test_a_spelled_date_is_that_date(day, spelling):
    assert read_date(day.strftime(spelling)) == day


@given(days, st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y"]))
def test_a_numeric_date_is_right_or_refused_as_ambiguous(day, spelling):
    if day.day > 12 or day.day == day.month:
        assert read_date(day.strftime(spelling)) == day
    else:
        with pytest.raises(ValueError, match="ambiguous"):
            read_date(day.strftime(spelling))


@pytest.mark.parametrize(
    "text", ["2026-03-04T10:00:00+02:00", "4 March 2026 10am UTC+2", "2026/03/04 08:00Z"]
)
def test_offsets_keep_their_sign(text):
    assert read_date(text) == dt.datetime(2026, 3, 4, 8, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2026",
        "March 2026",
        "4 March",
        "1/2/26",
        "2026-02-30",
        "2026-13-01",
        "1 May 2026 9:00 CST",
    ],
)
def test_what_is_not_one_whole_date_is_refused(text):
    with pytest.raises(ValueError, match="YYYY-MM-DD"):
        read_date(text)


@given(st.text() | st.text("0123456789-/:. TZ+"))
def test_any_text_is_a_date_or_a_value_error(text):
    try:
        assert isinstance(read_date(text), dt.date)
    except ValueError as error:
        assert "YYYY-MM-DD" in str(error)


names = st.text(min_size=1).filter(lambda text: ".." not in text and "\0" not in text)


@given(names, names)
def test_a_template_gives_back_what_was_put_in(name, path):
    uri = f"notes://{quote(name, safe='')}/files/{quote(path)}.md"
    template = URITemplate("notes://{name}/files/{+path}.md")
    is_absolute = PureWindowsPath(path).root or path.startswith(("/", "\\"))
    assert template.match(uri) in [{"name": name, "path": path}, *[None] * bool(is_absolute)]


@given(st.decimals(allow_nan=False, allow_infinity=False, places=6))
def test_no_digit_of_a_number_is_lost(number):
    assert type(number)(str(codec.decode(str(number)))) == number


@given(json_values)
def test_tidying_gives_arguments_or_a_tool_error_and_then_settles(value):
    hints = {"a": list[dt.date], "b": dict[str, int] | None, "c": str, "d": dt.datetime}
    schema = {"properties": {name: type_schema(hint) for name, hint in hints.items()}}
    for name in hints:
        try:
            once = tidy_arguments(schema, {name: value})
        except ToolError as error:
            assert name in str(error)
        else:
            assert tidy_arguments(schema, once) == once
