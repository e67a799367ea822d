"""Checks in real runs: a table of cases for each query, all built in one pass."""

from typing import NamedTuple
from unittest.mock import ANY

import pytest

from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.observation import passing_range
from ondatra_tui.checks.syntax.grammar import parse_rule
from tests.harness import Project, rows


class Says(NamedTuple):
    """In place of a value: part of the message."""

    text: str


HOURLY = "SELECT TIMESTAMP '2026-02-19' + to_hours(i) AS ts, IF(i < 216, 2, 22) AS x FROM range(240) t(i)"
FILES = {
    "twins.csv": "k,v\n1,a\n1,a\n2,b\n",
    "sheet.csv": "\ufeffV;K\r\nb;2\r\na;1\r\na;1\r\n\r\n",
    "other.csv": "k,v\n1,a\n2,b\n2,b\n",
    "float.csv": "x,zip\n0.3,007\n",
    "spaced.csv": "k,v\n1,a\n1,a\n2,b\u00a0\n",
    "blank.csv": "price\n",
}
CASES = {
    "SELECT i::DOUBLE AS x FROM range(1, 12) t(i)": [
        ("row_count >= 11", "pass", 11),
        ("Row_Count<11 -- remark", "fail", 11),
        ("row_count BETWEEN 11 AND 11", "pass", 11),
        ("row_count_change < 5%", "skipped", None),
        ("distribution(x) STABLE", "skipped", None),
        ("mean(X) BETWEEN 1 AND 6", "pass", 6),
        ("mean(x) <> 6", "fail", Says("6, needs <> 6")),
        ("stddev(x) < 3", "fail", 11**0.5),
        ("zscore(x) < 2", "pass", 5 / 11**0.5),
        ("percentile(x, 0.95) <= 10", "fail", 10.5),
        ("min(x) > -0.5", "pass", 1),
        ("min(x) > 'a'", "error", Says("has to be a number")),
        ("metric(max(x) - (SELECT count(*) FROM raw.orders)) = 8", "pass", 8),
        ("metric(x) > 0", "error", ANY),
        ("metric(max(x) FILTER (x < 0)) > 0", "fail", Says("NULL")),
        ("metric(max(x)::VARCHAR) > 0", "error", Says("not a number")),
        ("row_cnt > 0", "error", Says("there is no column row_cnt; did you mean row_count?")),
        ("row_count > x", "error", Says("takes a plain number")),
        ("reconcile_count(raw.orders) ALLOW 7", "fail", 8),
        ("reconcile_count(raw.orders) ALLOW 300%", "pass", 800 / 3),
        ("reconcile_count(raw.orders) WHERE x < 4", "pass", 0),
        ("reconcile_count(raw.empty) ALLOW 5%", "fail", ANY),
        ("reconcile_count(raw.gone)", "error", Says("gone")),
        ("reconcile_sum(x, raw.orders.totl)", "error", Says('"total"')),
        ("x REFERENCES raw.orders(x)", "error", Says("No matching column")),
        ('x REFERENCES raw.empty("Größe (cm)")', "fail", 11),
        ("x > 0 OVER LAST 1d OF x", "error", Says("not a date")),
    ],
    "SELECT 1::DOUBLE AS x, now() AS ts WHERE false": [
        ("row_count > 0", "fail", 0),
        ("row_count > 0 OVER LAST 1d OF ts", "fail", 0),
        ("freshness(ts, 1w)", "fail", Says("no values")),
        ("sum(x) >= 0", "fail", Says("no values")),
        ("median(x) >= 0", "fail", Says("no values")),
        ("x PRIMARY KEY", "pass", 0),
        ("x NOT NULL ALLOW 1%", "pass", 0),
        ("x AT_LEAST_ONE", "fail", 0),
        ("reconcile_sum(x, raw.orders.total)", "fail", 6.5),
        ("reconcile_sum(x, raw.empty.total)", "pass", 0),
    ],
    "FROM 'blank.csv'": [
        ("price >= 0", "pass", 0),
        ("price BETWEEN 0 AND 5", "pass", 0),
        ("price REFERENCES raw.orders(id)", "pass", 0),
        ("min(price) >= 0", "fail", Says("no values")),
    ],
    rows("x, y", "1::DOUBLE, 1::DOUBLE", "'nan', 'inf'"): [
        ("min(x) >= 0", "fail", Says("NaN")),
        ("median(y) >= 0", "fail", Says("infinity")),
        ("x >= 0", "fail", 1),
        ("y <= x", "fail", 1),
        ("y >= 0", "pass", 0),
    ],
    rows("cents, big, single, double", "0.01, 9007199254740993, 0.1::FLOAT, 0.1::DOUBLE", "0.02, 1, 16777216, 0.2"): [
        ("sum(cents) = 0.03", "pass", 0.03),
        ("median(cents) = 0.015", "pass", 0.015),
        ("max(big) <= 9007199254740992", "fail", 9007199254740993),
        ("percentile(big, 1) = 9007199254740993", "pass", ANY),
        ("big <= 9007199254740992", "fail", 1),
        ("min(single) = 0.1", "pass", 0.1),
        ("max(single) = 16777216", "pass", ANY),
        ("sum(double) = 0.3", "pass", 0.3),
        ("reconcile_sum(double, raw.orders.weight)", "pass", 0),
        ("reconcile_sum(cents, raw.orders.total) ALLOW 6.47", "pass", 6.47),
    ],
    "SELECT 7::DECIMAL(18,2) AS price, 1 AS n, 'a' AS \"Full Name\", [1.5] AS list, INTERVAL 10 DAY AS gap": [
        ("column_exists(PRICE)", "pass", 1),
        ("column_exists(cost)", "fail", 0),
        ("column_type(price, NUMERIC(18, 2))", "pass", 1),
        ("column_type(price, DECIMAL(18,3))", "fail", 0),
        ("column_type(price, decimal)", "pass", 1),
        ("column_type(list, DECIMAL)", "fail", 0),
        ("column_type(n, INT)", "pass", 1),
        ('column_type("full name", TEXT)', "pass", 1),
        ("column_type(n, INTEGR)", "error", Says("INTEGR")),
        ("max(prize) > 0", "error", Says("did you mean price?")),
        ('"Full Name" > 0', "error", Says("Full Name is VARCHAR, not a number")),
        ("max(gap) < '2 days'", "error", Says("INTERVAL")),
        ("stddev(n) < 1", "skipped", None),
        ("zscore(n) < 1", "pass", 0),
        ("n NOT_CONSTANT", "fail", 1),
        ("price MATCHES '^7[.]00$'", "pass", 0),
        ("n LENGTH = 1", "pass", 0),
        ("n < 1 << 2", "pass", 0),
    ],
    "SELECT DATE '2026-02-27' AS day, TIMESTAMP '2026-02-28 12:00' AS ts, TIME '09:00' AS t "
    "UNION ALL SELECT DATE '9999-12-31', TIMESTAMP '2026-03-02 00:00:01', NULL": [
        ("freshness(day, 1d)", "pass", 86_400),
        ("freshness(ts, 720m)", "pass", Says("ignored 1 value")),
        ("freshness(ts, 43199s)", "fail", 43_200),
        ("min(day) >= '2026-02-28'", "fail", "2026-02-27"),
        ("min(ts) > DATE '2026-02-28'", "pass", ANY),
        ("max(t) < '10:00+01:00'", "pass", ANY),
        ("min(day) >= 'soon'", "error", Says("cannot read 'soon' as a date")),
        ("row_count = 1 OVER LAST 1d OF day", "pass", 1),
        ("day SEQUENTIAL", "fail", 1),
        ("ts SEQUENTIAL(2d)", "pass", 0),
    ],
    rows("id, unit, note", "1, 'case', 'it''s -- so'", "3, 'box', 'x WHERE y'", "3, NULL, ' '", "9, 'n/a', NULL"): [
        ("unit IN (case, box, n/a)", "pass", 0),
        ("note IN ('it''s -- so', 'x WHERE y')", "fail", 1),
        ("unit NOT IN (box, NULL)", "fail", 1),
        ("note NOT EMPTY ALLOW 1", "fail", Says("2 offending rows of 4, 1 allowed")),
        ("note NOT NULL ALLOW 25%", "pass", 25),
        ("id UNIQUE WHERE unit <> 'n/a'", "pass", 0),
        ("id SEQUENTIAL(2)", "fail", Says("1 gap")),
        ("id REFERENCES raw.orders(id)", "fail", 3),
        ("id CHECK (id < length(unit))", "fail", 2),
        ("id <= (SELECT max(id) + 1 FROM raw.orders)", "fail", 1),
        ("CHECK (unit::INT > 0)", "error", Says("Conversion")),
        ("unit MATCHES '('", "error", ANY),
        ("unit NULL_PERCENT < 25", "fail", 25),
        ("id DUPLICATE_PERCENT BETWEEN 0% AND 25%", "pass", 25),
    ],
    rows('start, "end"', "0, 9", "1, 2", "3, 4", "9, 10"): [("(start, end) NO_OVERLAP", "fail", 2)],
    rows("k, v", "2, 'b'", "1, 'a'", "1, 'a'"): [
        ("golden('twins.csv')", "pass", 0),
        ('golden("sheet.csv")', "pass", 0),
        ("golden('other.csv')", "fail", Says("(1 missing, 1 extra)")),
        ("golden('spaced.csv')", "fail", Says("differ only in spaces")),
        ("golden(other.csv) ALLOW 2", "pass", 2),
        ("golden('twins.csv') WHERE k = 1", "fail", 1),
        ("golden('gone.csv')", "error", Says("gone.csv")),
    ],
    "SELECT 0.1::DOUBLE + 0.2::DOUBLE AS x, '007' AS zip": [("golden('float.csv')", "pass", 0)],
    "SELECT 0 AS x, '007' AS zip": [("golden('float.csv')", "fail", 2)],
    HOURLY: [
        ("mean(x) < 5", "pass", 4),
        ("mean(x) < 5 OVER LAST 1d OF ts", "fail", 22),
        ("mean(x) < 5 OVER LAST 1d OF ts WHERE x = 2", "fail", Says("no values")),
        ("x < 5 ALLOW 50% OVER LAST 2d OF ts", "pass", 50),
        ("row_count_change < 1% OVER LAST 1d OF ts", "pass", 0),
        ("row_count_change < 1% OVER LAST 1w OF ts", "fail", 100 * 96 / 72),
        ("distribution(x) STABLE(0.9) OVER LAST 1d OF ts VERSUS 7d AGO", "fail", 1),
        ("distribution(x) STABLE OVER LAST 1d OF ts VERSUS 30d AGO", "skipped", None),
    ],
}
FLAT = [(f"c.m{number}", line, *case) for number, cases in enumerate(CASES.values()) for line, case in enumerate(cases)]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("verdicts"))
    project.model("raw.orders", rows("id, total, weight", "1, 1.50, 0.3::DOUBLE", "2, 2.00, 0", "NULL, 3.00, 0"))
    project.model("raw.empty", 'SELECT total, id AS "größe (CM)" FROM raw.orders WHERE false')
    for name, content in FILES.items():
        project.write(name, content)
    for number, (query, cases) in enumerate(CASES.items()):
        project.model(f"c.m{number}", query, *(f"warning: {case[0]}" for case in cases))
    return project.run("--now", "2026-03-01")


@pytest.mark.parametrize(("model", "line", "text", "status", "value"), FLAT, ids=[case[2] for case in FLAT])
def test_a_check_gives_its_verdict_and_value(report, model, line, text, status, value):
    check = report[model]["checks"][line]
    assert check["status"] == status, check
    if isinstance(value, Says):
        assert value.text in check["message"]
    else:
        assert check["value"] == (pytest.approx(value) if isinstance(value, float) else value)


def test_no_warning_keeps_a_write_from_committing(report):
    assert (report.code, report.written()) == (0, set(report))


def test_only_a_failure_or_an_error_stops_the_write_of_an_audit_or_a_constraint(project):
    directives = {
        "passes": "constraint: x NOT NULL",
        "skips": "audit: stddev(x) < 1",
        "offends": "constraint: x > 1",
        "fails": "audit: row_count = 0",
        "throws": "audit: y NOT NULL",
    }
    for name, directive in directives.items():
        project.model(name, "SELECT 1 AS x", directive)
    report = project.run()
    assert report.written() == {"main.passes", "main.skips"}
    assert [report[f"main.{name}"]["status"] for name in ("offends", "fails", "throws")] == [
        "failed",
        "failed",
        "error",
    ]
    assert report["main.offends"]["checks"][0]["sample"] == [{"x": 1}]


def test_a_constraint_may_refer_to_its_own_table_on_a_first_build(project):
    project.model("s.staff", rows("id, boss", "1, NULL", "2, 1", "3, 7"), "constraint: boss REFERENCES s.staff(id)")
    assert project.run().values("s.staff") == [1]


def test_a_change_of_the_clocks_is_no_gap(project):
    project.write("config/zone.sql", "SET TimeZone = 'Europe/Stockholm';")
    steps = "TIMESTAMPTZ '2025-03-30' + to_hours(i) AS hour, TIMESTAMPTZ '2025-10-24' + to_days(i::INT) AS day"
    project.model("s.a", f"SELECT {steps} FROM range(6) t(i)", "audit: hour SEQUENTIAL(1h)", "audit: day SEQUENTIAL")
    assert project.run().values("s.a") == [0, 0]


def test_an_empty_window_since_the_last_commit_counts_only_for_row_counts(project):
    checks = [f"warning: {text} OVER LAST 1d OF day" for text in ("row_count > 0", "mean(x) > 0")]
    project.model("s.a", "FROM 'days.csv'", *checks)
    project.write("days.csv", "day,x\n2026-01-01,1\n")
    assert project.run().checks("s.a") == ["pass", "pass"]
    project.write("days.csv", "day,x\n2026-01-01,1\n2026-01-03,1\n")
    report = project.run()
    assert report.checks("s.a") == ["fail", "pass"]
    assert "2026-01-02" in report["s.a"]["checks"][0]["message"]


def test_the_earliest_new_window_that_fails_is_reported(project):
    project.model("s.a", "FROM 'days.csv'", "audit: max(x) < 5 OVER LAST 1d OF day")
    project.write("days.csv", "day,x\n2026-01-01,9\n2026-01-02,1\n")
    assert project.run().values("s.a") == [1]
    project.write("days.csv", "day,x\n2026-01-01,9\n2026-01-02,1\n2026-01-03,6\n2026-01-04,7\n2026-01-05,1\n")
    assert project.run().values("s.a") == [6]


@pytest.mark.parametrize("code", [0x09, 0x0B, 0x85, 0xA0, 0x2003, 0x200B, 0x2028, 0x3000, 0xFEFF])
def test_an_invisible_character_spoils_an_address_and_fills_no_value(project, code):
    query = rows("mail, name", f"'a@b.se' || chr({code}), chr({code})", "'åsa@bü.se', 'Åsa'")
    project.model("t", query, "warning: mail EMAIL", "warning: name NOT EMPTY")
    assert project.run().values("main.t") == [1, 1]


@pytest.mark.parametrize(
    ("text", "sure"),
    [
        ("x NOT NULL", [-1, 0]),
        ("row_count > 0", [0.1, 1, 2]),
        ("row_count = 1", [1]),
        ("mean(x) BETWEEN 0 AND 1", [0, 0.1, 1]),
        ("max(x) >= 1.00000000000000000001", [2]),
        ("max(x) <> 1", []),
        ("x NOT NULL ALLOW 5%", []),
        ("max(x) < '2026-01-01'", []),
    ],
)
def test_the_values_that_need_no_judging_pass(text, sure):
    low, high = passing_range(rule := parse_rule(text))
    assert [value for value in (-1, 0, 0.1, 1, 2) if low <= value <= high] == sure
    assert all(evaluate_one(rule, Measurement(value)) is Verdict.PASS for value in sure)
