"""Whatever is sent, the answer is a result or a message: never a crash, never a hang."""

import os

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcp_app.orm.read import cursors, lookups
from tests.orm.trade import models as m

fuzz = settings(
    max_examples=int(os.environ.get("FUZZ_EXAMPLES", 100)), suppress_health_check=list(HealthCheck)
)
NAMES = [field.name for field in m.Sample._meta.fields]
ODD = ["", "\0", "1e999", "NaN", "9999-12-31", "0001-01-01", "2026-02-30", "[", "-0", "P9999999D"]
scalars = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(max_size=12),
    st.sampled_from([*ODD, "2026-03-01", "14:30", 2**63 - 1, 2**31, 10000]),
)
anything = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
suffixes = st.sampled_from(
    [*sorted(lookups.ALL_LOOKUPS), *lookups.TRANSFORMS["datetime"], "0", "a"]
)
keys = st.builds(
    lambda name, rest: "__".join([name, *rest]),
    st.sampled_from([*NAMES, "data", "data__a"]),
    st.lists(suffixes, max_size=2),
)
ATOMS = ["total", "priority", "lines__quantity", "payments__amount", "placed_at", "status", "lines"]
NUMBERS = ["0", "100", "0.00000001", "999999999999999"]


def arithmetic(atoms):
    forms = ["{} + {}", "({} - {})", "{} * {}", "{} / {}", "coalesce({}, {})"]
    forms += ["round({}, 2)", "round({})", "abs({})", "float({})", "-{}"]
    return st.recursive(
        atoms | st.sampled_from(NUMBERS),
        lambda inner: st.builds(str.format, st.sampled_from(forms), inner, inner),
        max_leaves=5,
    )


functions = st.sampled_from(["sum(", "avg(all ", "min(", "max(", "count(", "count(distinct "])
metrics = arithmetic(st.builds("{}{})".format, functions, arithmetic(st.sampled_from(ATOMS))))
soup = st.lists(st.sampled_from([*ATOMS, *NUMBERS, *"()+-*/,. '", "sum", "count", "all", "round"]))


def answer(client, tool, arguments):
    result = client.call(tool, arguments)
    assert "failed on the server" not in result.text
    return result


@fuzz
@given(metric=metrics | soup.map("".join) | st.text(), group=st.sampled_from(ATOMS))
def test_metrics(trade, metric, group):
    arguments = {"model": "order", "metrics": {"x": metric}, "group_by": [group], "order_by": ["x"]}
    answer(trade, "aggregate_records", arguments)


def test_the_deepest_metrics_and_filters_run(trade):
    metric = "round(" * 2 + "sum(" + "round(" * 3 + "total" + " / 3" * 10 + ", 2)" * 3 + ")))"
    filter = {"lines__product__tags__products__price__isnull": True}
    for _ in range(6):
        filter = {"not": {"lines__product__tags__products__price__isnull": True, **filter}}
    metrics = [metric, "sum(total" + " / 3" * 15 + ")", "count(payments)"]
    arguments = {"model": "order", "metrics": metrics, "filter": filter, "group_by": ["status"]}
    assert not answer(trade, "aggregate_records", arguments).is_error


@fuzz
@given(key=keys, value=anything)
def test_filters(trade, key, value):
    m.Sample.objects.get_or_create(data={"a": [1]}, text="x")
    answer(trade, "query_records", {"model": "sample", "filter": {key: value}})


@fuzz
@given(name=st.sampled_from(NAMES), value=anything)
def test_written_values(trade, name, value):
    answer(trade, "create_record", {"model": "sample", "values": {name: value}})


@fuzz
@given(data=st.data())
def test_arguments_of_any_shape(trade, data):
    name, tool = data.draw(st.sampled_from(sorted(trade.tools().items())))
    names = st.sampled_from(sorted(tool["inputSchema"]["properties"]))
    usual = {"model": "stock", "pk": [101, "EU"], "values": {"units": 1}}
    usual = {key: usual.get(key, "") for key in tool["inputSchema"].get("required", ())}
    answer(trade, name, usual | data.draw(st.dictionaries(names, anything, max_size=2)))


@fuzz
@given(place=st.integers(0, 30), text=st.text(max_size=40))
def test_a_cursor_that_was_tampered_with_is_refused(trade, place, text):
    arguments = {"model": "order", "fields": ["id"], "limit": 1}
    cursor = trade.call("query_records", arguments).data["next_cursor"]
    changed = cursor[:place] + text + cursor[place + 1 :]
    result = answer(trade, "query_records", arguments | {"cursor": changed})
    assert "does not belong" in result.text or result.data["rows"] == [{"id": 102}]


stored = [st.none(), st.integers(), st.text(), st.binary(), st.floats(allow_nan=False), st.uuids()]
stored += [st.decimals(allow_nan=False), st.dates(), st.datetimes(), st.times(), st.timedeltas()]


@fuzz
@given(st.lists(st.one_of(stored), max_size=4))
def test_a_cursor_gives_back_its_position(position):
    assert cursors.unseal(cursors.seal(position, "query"), "query") == position
