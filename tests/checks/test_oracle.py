"""Every pattern against plain Python, on awkward values, with and without qualifiers."""

import math
import operator
import re
import statistics
from collections import Counter
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ondatra_tui.checks.check import Check, Level
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.measure.measurer import Measurer
from ondatra_tui.measure.periods import PreviousTable
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.sql.quoting import literal
from ondatra_tui.store.connection import Connection

pytestmark = pytest.mark.portable

NOW = datetime(2026, 3, 1, tzinfo=UTC)
DAY = timedelta(days=1)
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=15)
OPS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq, "!=": operator.ne}
A_UUID = "123E4567-e89b-12d3-a456-426614174000"


class Row(NamedTuple):
    x: object
    y: int | None
    at: datetime | None
    keep: bool | None


NUMBERS = {
    "BIGINT": st.integers(-3, 6) | st.sampled_from([2**53 + 1, 2**53 + 2, 2**63 - 1, -(2**63)]),
    "HUGEINT": st.integers(-3, 6) | st.integers(10**30, 10**30 + 3),
    "DECIMAL(9,2)": st.decimals(-3, 6, places=2),
    "DECIMAL(38,20)": st.decimals(-3, 6, places=20),
    "DOUBLE": st.integers(-12, 24).map(lambda n: n / 4) | st.sampled_from([-0.0, 1e100, math.nan, math.inf]),
}
TEXTS = st.sampled_from(["", " \t", "\u00a0", "a", "A", "it's", "é", "e\u0301", "😀a", "a@b.se", "a@b", "%", A_UUID])
TIMES = st.integers(-10, 3).map(lambda n: NOW.replace(tzinfo=None) + n * DAY / 2)


def tables(values):
    cells = (values, values, values, st.none())
    row = st.builds(
        Row, st.one_of(cells), st.none() | st.integers(0, 5), st.none() | TIMES, st.sampled_from([True, False, None])
    )
    return st.lists(row, max_size=3) | st.lists(row, min_size=6, max_size=14)


@pytest.fixture(scope="module")
def cursor():
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET TimeZone = 'UTC'; CREATE TABLE other AS FROM (VALUES (1), (2), (NULL)) t(id)")
        yield Connection(connection)


def measured(cursor, type_, rows, texts, past=None):
    """Each check's value, or its verdict where it has none."""
    cursor.rows(f'CREATE OR REPLACE TABLE t (x {type_}, y INTEGER, "at" TIMESTAMP, keep BOOLEAN)')
    if rows:
        spelled = (", ".join("NULL" if cell is None else literal(str(cell)) for cell in row) for row in rows)
        cursor.rows(f"INSERT INTO t VALUES ({'), ('.join(spelled)})")
    rules = {text: parse_rule(text) for text in texts}
    table = MeasuredTable(cursor, "t", "t", cursor.columns("t"), Clock(NOW), len(rows))
    measurer = Measurer(table, {rule.metric: "" for rule in rules.values()}, past)
    cached = measurer.measure(list(rules.values()))
    checks = [Check(Level.AUDIT, text, 1, rule) for text, rule in rules.items()]
    closed = {
        metric: [one._replace(open_until=None, pooled=None) for one in entry.measurements]
        for metric, entry in cached.items()
    }
    results = [evaluate(check, closed[check.rule.metric], NOW) for check in checks]
    values = {result.check.text: result.verdict.value if result.value is None else result.value for result in results}
    return values, measurer.runner.next_baselines


def plausible(rows):
    return [row.at for row in rows if row.at and row.at <= NOW.replace(tzinfo=None) + DAY]


def window(rows, back=0):
    end = max((at.date() for at in plausible(rows)), default=None)
    timed = [row for row in rows if row.at in plausible(rows)]
    return [row for row in timed if end - (back + 2) * DAY < row.at.date() <= end - back * DAY]


def kept(rows):
    return [row for row in rows if row.keep]


QUALIFIERS = {
    "": list,
    " WHERE keep": kept,
    " OVER LAST 2d OF at": window,
    " OVER LAST 2d OF at WHERE keep": lambda rows: kept(window(rows)),
}


def xs(rows):
    return [row.x for row in rows if row.x is not None]


def distinct(values):
    return len({"nan" if value != value else value for value in values})


def offend(holds):
    return lambda rows: sum(x != x or not holds(x) for x in xs(rows))


def percent(oracle):
    return lambda rows: pytest.approx(100 * oracle(rows) / len(rows) if rows else 0)


def nulls(rows):
    return len(rows) - len(xs(rows))


def repeats(rows):
    return len(xs(rows)) - distinct(xs(rows))


def pairs(rows):
    return [("nan" if row.x != row.x else row.x, row.y) for row in rows if row.x is not None and row.y is not None]


def overlaps(rows):
    spans = sorted(((row.y, row.x) for row in rows if row.y is not None), key=lambda s: (s[0], s[1] is None, s[1] or 0))
    return sum(any(end is None or start < end for _, end in spans[:i]) for i, (start, _) in enumerate(spans))


def statistic(compute):
    def oracle(rows):
        values = xs(rows)
        return compute(sorted(map(Fraction, values))) if values and all(map(math.isfinite, values)) else "fail"

    return oracle


def near(value):
    return pytest.approx(float(value), rel=1e-9, abs=1e-9)


def percentile(values, fraction):
    place = Fraction(fraction) * (len(values) - 1)
    low, high = values[math.floor(place)], values[math.ceil(place)]
    return low + (high - low) * (place % 1)


def zscore(values):
    mean = statistics.mean(values)
    return near(max(abs(x - mean) for x in values) / statistics.stdev(values)) if len(set(values)) > 1 else 0


def age(rows):
    newest = max(plausible(rows), default=None)
    return max(0, (NOW.replace(tzinfo=None) - newest).total_seconds()) if newest else "fail"


ANY_TYPE = {
    "row_count > 3": len,
    "freshness(at, 1d)": age,
    "reconcile_count(other)": lambda rows: abs(len(rows) - 3),
    "metric(count(x) - count(y)) > 0": lambda rows: len(xs(rows)) - sum(row.y is not None for row in rows),
    "x NOT NULL": nulls,
    "x NOT NULL ALLOW 10%": percent(nulls),
    "x UNIQUE": repeats,
    "x PRIMARY KEY": lambda rows: repeats(rows) + nulls(rows),
    "(x, y) UNIQUE": lambda rows: len(pairs(rows)) - len(set(pairs(rows))),
    "(x, y) PRIMARY KEY": lambda rows: len(rows) - len(set(pairs(rows))),
    "CHECK (y % 2 = 0)": lambda rows: sum(row.y % 2 for row in rows if row.y is not None),
    "y SEQUENTIAL": lambda rows: sum(b - a > 1 for a, b in pairwise(sorted({row.y for row in rows} - {None}))),
    "x NULL_PERCENT < 5": percent(nulls),
    "x DUPLICATE_PERCENT < 5": percent(repeats),
    "x DISTINCT_COUNT > 2": lambda rows: distinct(xs(rows)),
    "x NOT_CONSTANT": lambda rows: distinct(xs(rows)),
    "x AT_LEAST_ONE": lambda rows: len(xs(rows)),
}
OF_NUMBERS = {
    **{f"x {op} 2 ALLOW 99": offend(lambda x, test=test: test(x, 2)) for op, test in OPS.items()},
    "x BETWEEN -1 AND 2.5": offend(lambda x: -1 <= x <= 2.5),
    "x IN (0, 1.5, 2)": offend(lambda x: x in {0, 1.5, 2}),
    "x NOT IN (0, 1.5)": offend(lambda x: x not in {0, 1.5}),
    "x REFERENCES other(id)": offend(lambda x: x in {1, 2}),
    "min(x) > 0": statistic(min),
    "max(x) < 0": statistic(max),
    "mean(x) > 0": statistic(lambda values: near(statistics.mean(values))),
}
EXACT = {
    "sum(x) > 0": statistic(sum),
    "median(x) > 0": statistic(lambda values: percentile(values, "0.5")),
    "percentile(x, 0.95) > 0": statistic(lambda values: percentile(values, "0.95")),
    "reconcile_sum(x, other.id)": lambda rows: abs(sum(map(Fraction, xs(rows))) - 3),
    "(y, x) NO_OVERLAP": overlaps,
}
OF_FLOATS = {
    "sum(x) > 0": statistic(lambda values: near(sum(values))),
    "median(x) > 0": statistic(lambda values: near(percentile(values, "0.5"))),
}
SPREAD = {
    "stddev(x) < 1": statistic(lambda values: near(statistics.stdev(values)) if len(values) > 1 else "skipped"),
    "zscore(x) < 1": statistic(zscore),
}
OF_TEXT = {
    "x NOT EMPTY": lambda rows: sum(not (row.x or "").strip() for row in rows),
    "x IN (a, 'it''s', é)": offend(lambda x: x in {"a", "it's", "é"}),
    "x >= 'a'": offend(lambda x: x >= "a"),
    "x LIKE '_a'": offend(lambda x: len(x) == 2 and x[1] == "a"),
    "x NOT LIKE 'a%'": offend(lambda x: not x.startswith("a")),
    "x MATCHES '[ab]'": offend(lambda x: re.search("[ab]", x)),
    "x EMAIL": offend(lambda x: x == "a@b.se"),
    "x UUID": offend(lambda x: x == A_UUID),
    "x LENGTH <= 1": offend(lambda x: len(x) <= 1),
    "x LENGTH BETWEEN 2 AND 4": offend(lambda x: 2 <= len(x) <= 4),
    "max(x) < 'b'": lambda rows: max(xs(rows), default="fail"),
}
ORACLES = {
    "BIGINT": ANY_TYPE | OF_NUMBERS | EXACT,
    "HUGEINT": OF_NUMBERS | EXACT,
    "DECIMAL(9,2)": OF_NUMBERS | EXACT | SPREAD,
    "DECIMAL(38,20)": OF_NUMBERS | EXACT,
    "DOUBLE": ANY_TYPE | OF_NUMBERS | OF_FLOATS | SPREAD,
    "VARCHAR": ANY_TYPE | OF_TEXT,
}


@pytest.mark.parametrize("type_", ORACLES)
@SEEDED
@given(data=st.data())
def test_every_value_is_what_plain_python_computes(cursor, type_, data):
    rows = data.draw(tables(NUMBERS.get(type_, TEXTS)))
    qualifier = data.draw(st.sampled_from(list(QUALIFIERS)))
    values, _ = measured(cursor, type_, rows, [text + qualifier for text in ORACLES[type_]])
    for text, oracle in ORACLES[type_].items():
        expected, value = oracle(QUALIFIERS[qualifier](rows)), values[text + qualifier]
        if text.startswith("sum(") and "OVER" in qualifier and not QUALIFIERS[qualifier](rows):
            expected = 0  # the sum of an empty window
        exact = isinstance(expected, Fraction | int | str) or not isinstance(value, Decimal)
        assert (value if exact else float(value)) == expected, text


def changes(before, after):
    if not before:
        return ["skipped", "skipped"]
    was, now = (Counter(row.x for row in rows) for rows in (before, after))
    moves = (abs(was[x] / len(before) - now[x] / (len(after) or 1)) for x in was | now)
    return [near(100 * abs(len(after) - len(before)) / len(before)), near(max(moves))]


CHANGES = ["row_count_change < 5%", "distribution(x) STABLE(0.1)"]


@SEEDED
@given(before=tables(TEXTS), after=tables(TEXTS))
def test_change_patterns_compare_with_the_baseline(cursor, before, after):
    _, first = measured(cursor, "VARCHAR", before, CHANGES)
    values, _ = measured(cursor, "VARCHAR", after, CHANGES, PreviousTable(baselines=first))
    assert list(values.values()) == changes(before, after)


@SEEDED
@given(rows=tables(TEXTS), back=st.integers(1, 4))
def test_windowed_change_patterns_compare_with_an_earlier_window(cursor, rows, back):
    texts = [f"{text} OVER LAST 2d OF at VERSUS {back}d AGO" for text in CHANGES]
    assert list(measured(cursor, "VARCHAR", rows, texts)[0].values()) == changes(window(rows, back), window(rows))


@pytest.mark.parametrize("shift", [0, 7, 400, 5000])
def test_a_continuous_distribution_is_compared_to_within_a_hundredth(cursor, shift):
    before, after = ([Row((i + by) ** 2, None, None, None) for i in range(1500)] for by in (0, shift))
    _, first = measured(cursor, "BIGINT", before, CHANGES[1:])
    values, _ = measured(cursor, "BIGINT", after, CHANGES[1:], PreviousTable(baselines=first))
    assert values[CHANGES[1]] == pytest.approx(min(1, shift / 1500), abs=0.01)


def test_every_pattern_that_reads_rows_has_an_oracle():
    covered = {parse_rule(text).metric.pattern for oracles in (*ORACLES.values(), CHANGES) for text in oracles}
    assert PATTERNS.keys() - covered == {"golden", "column_exists", "column_type"}
