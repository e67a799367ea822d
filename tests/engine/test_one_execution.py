"""A run executes a model's query once, whatever its checks find or throw."""

from collections import Counter

import pytest

from ondatra_tui.store.connection import Connection
from tests.engine.shop import KINDS, NAME, Shop, at, batch


@pytest.fixture
def executions(monkeypatch):
    """Counts the statements that execute a query marked with `/* name */`."""
    counted, rows = Counter(), Connection.rows

    def counting(conn, sql):
        if "/* " in sql and sql.startswith(("CREATE", "INSERT")):
            counted[sql.split("/* ")[1].split(" */")[0]] += 1
        return rows(conn, sql)

    monkeypatch.setattr(Connection, "rows", counting)
    return counted


@pytest.mark.parametrize("options", [(), ("--dry-run",)], ids=["run", "dry run"])
@pytest.mark.parametrize("kind", ["table", "append"])
def test_a_late_row_in_a_failing_window_runs_each_query_of_a_chain_once(project, executions, kind, options):
    shop, check = Shop(project), "audit: max(amount) < 20 OVER LAST 1d OF ts"
    project.model(NAME, "FROM /* m0 */ 'in/*.csv'", *KINDS[kind], check)
    for n in range(1, 4):
        project.model(f"m{n}", f"FROM /* m{n} */ {f'm{n - 1}' if n > 1 else NAME}", *KINDS[kind], check)
    shop.deliver(batch(0, amount=100) + batch(1))
    project.run()
    shop.deliver(batch(0, 1, amount=110))
    executions.clear()
    assert project.run("--now", at(2).isoformat(), *options).code == 0
    assert executions == {"m0": 1, "m1": 1, "m2": 1, "m3": 1}


@pytest.mark.parametrize("options", [(), ("--dry-run",)], ids=["run", "dry run"])
@pytest.mark.parametrize(
    "check",
    [
        "CHECK (v::INT > 0)",
        "CHECK (as_number(v) > 0)",
        "id > v::INT",
        "v = 5",
        "v MATCHES '('",
        "row_count > 0 WHERE v::INT > 0",
        "metric(round(avg(v::INT), 2)) > 0",
        "metric(count(DISTINCT v::INT)) > 0",
        "row_count > 0 OVER LAST 1d OF v",
        "freshness(v, 1d)",
    ],
)
def test_a_warning_that_throws_does_not_run_the_query_again(project, executions, check, options):
    project.write("config/macros.sql", "CREATE MACRO as_number(x) AS x::INT;")
    query = "FROM /* a */ (VALUES (1, '5'), (2, 'oops')) t(id, v)"
    project.model("s.a", query, f"warning: {check}", "audit: row_count = 2")
    report = project.run(*options)
    assert (report.code, report.checks("s.a"), executions) == (0, ["error", "pass"], {"a": 1})
    assert any(part in report["s.a"]["checks"][0]["message"] for part in ("oops", '"5"', "missing )"))


@pytest.mark.parametrize(
    "check",
    [
        "CHECK (v::INT > 0) WHERE v <> 'oops'",
        "CHECK (CASE WHEN v <> 'oops' THEN v::INT > 0 END)",
        "row_count > 0 WHERE v <> 'oops' AND v::INT > 0",
        "CHECK (v::INT > 0) OVER LAST 1d OF day",
    ],
)
def test_a_row_that_a_check_does_not_judge_cannot_make_it_throw(project, executions, check):
    query = "FROM /* a */ (VALUES (DATE '2026-03-02', '5'), (DATE '2026-03-01', 'oops')) t(day, v)"
    project.model("s.a", query, f"audit: {check}")
    assert (project.run().checks("s.a"), executions) == (["pass"], {"a": 1})


def test_a_warning_that_throws_inside_a_subquery_still_spares_the_write(project):
    project.model("s.a", "SELECT 'oops' AS v", "warning: CHECK (v::INT > (SELECT 0))", "audit: row_count = 1")
    report = project.run()
    assert (report.checks("s.a"), report.written()) == (["error", "pass"], {"s.a"})


def test_a_warning_that_throws_on_stored_rows_spares_a_constraint_with_the_same_text(project):
    kind = ("kind: append", "unique_key: id")
    query = "FROM read_csv('a.csv', all_varchar = true)"
    project.write("a.csv", "id,v\n1,oops\n")
    project.model("s.a", query, *kind)
    project.run()
    project.write("a.csv", "id,v\n2,5\n")
    project.model("s.a", query, *kind, "constraint: CHECK (v::INT > 0)", "warning: CHECK (v::INT > 0)")
    report = project.run()
    assert (report.checks("s.a"), report["s.a"]["rows"]) == (["pass", "error"], 2)
