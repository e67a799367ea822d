"""What commits, what is rolled back, and what is blocked."""

import pytest

from tests.harness import count, rows

pytestmark = pytest.mark.portable

THROWS = "CHECK (v::INT > 0)"
TEXTS = rows("v", "'1'", "'x'")


def test_a_failed_audit_rolls_back_rows_and_schema_and_blocks_only_downstream(project):
    project.model("s.a", count(3))
    project.model("s.b", "FROM s.a")
    project.model("s.c", "FROM s.b")
    project.run()
    project.model("s.a", "SELECT 'x' AS other", "audit: row_count > 1", "warning: other = 'y'")
    project.model("s.free", count(1))
    report = project.run()
    assert report.statuses() == {"s.a": "failed", "s.b": "blocked", "s.c": "blocked", "s.free": "ok"}
    assert (report.code, report.checks("s.a"), report["s.a"]["rows"]) == (1, ["fail", "fail"], 3)
    assert "s.a" in report["s.c"]["message"]
    assert project.column("SELECT id FROM s.a ORDER BY id") == [0, 1, 2]


def test_a_failed_first_build_leaves_nothing_and_reports_every_failure_with_its_rows(project):
    project.model(
        "s.a", rows("id, v", "6, 'a'", "7, NULL"), "constraint: v NOT NULL", f"audit: {THROWS}", "audit: id > 6"
    )
    report = project.run()
    assert (report["s.a"]["status"], report.checks("s.a")) == ("failed", ["fail", "error", "fail"])
    assert report["s.a"]["checks"][0]["sample"] == [{"id": 7, "v": None}]
    assert project.sql("FROM duckdb_tables() WHERE schema_name = 's'") == []


@pytest.mark.parametrize("kind", ["table", "view", "append"])
def test_an_audit_that_cannot_be_measured_and_an_error_in_a_late_row_commit_nothing(project, kind):
    project.model("s.a", TEXTS, f"kind: {kind}", f"audit: {THROWS}")
    project.model("s.b", "SELECT if(i < 9999, i, error('late')) AS i FROM range(10000) t(i)", f"kind: {kind}")
    assert [(line["status"], line["rows"]) for _, line in project.run().items()] == [("error", None)] * 2


def test_no_warning_changes_whether_a_write_commits(project):
    warnings = {
        THROWS: "error",
        "row_count > 5": "fail",
        "nonsense(": "error",
        "nowhere NOT NULL": "error",
        "golden('missing.csv')": "error",
        "reconcile_count(s.missing)": "error",
        "reconcile_count(s.failed)": "error",
        "reconcile_count(s.later)": "pass",
        "row_count_change < 1% WHERE v::INT > 0": "error",
    }
    project.model("s.failed", count(1), "audit: row_count = 0")
    project.model("s.later", "FROM s.a")
    for query in (TEXTS, f"{TEXTS} UNION ALL SELECT 'y'"):
        project.model("s.a", query, *(f"warning: {each}" for each in warnings), "audit: row_count > 1")
        report = project.run()
        assert report.written() == {"s.a", "s.later"}
        assert report.checks("s.a") == [*warnings.values(), "pass"]
    assert (project.run("s.later").code, project.run("s.later", "--strict").code) == (0, 1)


def test_a_warning_over_a_source_that_starts_to_throw_does_not_spoil_a_rewrite(project):
    project.sql("CREATE TABLE texts AS SELECT '1' AS v; CREATE VIEW numbers AS SELECT v::INT AS n FROM texts")
    project.model("s.a", count(2), "warning: row_count_change < 5% WHERE id IN (FROM numbers)")
    project.run()
    project.sql("UPDATE texts SET v = 'x'")
    report = project.run("--force")
    assert (report.written(), report.checks("s.a")) == ({"s.a"}, ["error"])


def test_a_table_that_an_audit_names_is_built_first_and_blocks(project):
    project.model("s.a", count(2), "audit: reconcile_count(s.z)")
    project.model("s.z", count(2))
    assert project.run("s.a").statuses() == {"s.z": "ok", "s.a": "ok"}
    project.model("s.z", count(2), "audit: row_count = 0")
    assert project.run()["s.a"]["status"] == "blocked"


def test_a_rolled_back_run_is_no_baseline_and_acceptance_lasts_until_the_table_changes(project):
    def run(size, *args):
        project.model("s.a", count(size), "audit: row_count_change < 20%")
        report = project.run("s.a", *args)
        return *report.checks("s.a"), *report.values("s.a"), report["s.a"]["rows"]

    assert run(100) == ("skipped", None, 100)
    assert run(10) == run(10) == ("fail", 90, 100)
    assert run(10, "--accept", "row_count_change") == run(10) == run(10, "--force") == ("accepted", 90, 10)
    assert run(1) == ("fail", 90, 10)


def test_accepting_one_audit_accepts_no_other(project):
    project.model("s.a", count(3), "audit: row_count > 5", "audit: max(id) < 1")
    report = project.run("s.a", "--accept", "1")
    assert (report["s.a"]["status"], report.written()) == ("failed", set())
    assert project.run("s.a", "--accept", "1", "--accept", "max").written() == {"s.a"}


def test_distribution_counts_null_new_and_vanished_categories_against_the_last_commit(project):
    def drift(**counts):
        parts = (f"SELECT nullif('{name}', 'none') AS s FROM range({n})" for name, n in counts.items())
        project.model("s.a", " UNION ALL ".join(parts), "audit: distribution(s) STABLE(0.1)")
        report = project.run()
        return *report.checks("s.a"), *report.values("s.a")

    assert drift(a=90, b=90, c=20) == ("skipped", None)
    assert drift(a=20, b=25, c=5, none=50) == ("fail", pytest.approx(0.5))
    assert drift(z=9) == ("fail", 1)
    assert drift(a=50, b=50) == ("pass", pytest.approx(0.1))


def test_a_change_pattern_added_with_an_edit_compares_with_the_stored_table(project):
    project.model("s.a", "SELECT i / 7 AS x FROM range(1000) t(i)")
    project.run()
    project.model("s.a", "SELECT i / 7 AS x FROM range(300, 1300) t(i)", "audit: distribution(x) STABLE(0.1)")
    assert project.run().values("s.a") == [pytest.approx(0.3, abs=0.011)]


def test_a_views_baseline_is_its_previous_measurement(project):
    project.model(
        "s.v", "FROM 'e.csv'", "kind: view", "warning: row_count_change < 9%", "warning: distribution(v) STABLE"
    )
    project.write("e.csv", "v\na\nb\n")
    project.run()
    project.write("e.csv", "v\na\nb\nb\nb\n")
    assert project.run().values("s.v") == [100, 0.25]


def test_a_dry_run_judges_each_model_on_the_new_rows_upstream_and_commits_nothing(project):
    project.model("s.a", count(1), "kind: append")
    project.run()
    project.model("s.a", count(2), "kind: append", "warning: CHECK (('x' || id)::INT > 0)")
    project.model("new.b", "FROM s.a", "audit: row_count = 2")
    project.model("new.c", "SELECT ('x' || id)::INT FROM s.a")
    report = project.run("--dry-run")
    assert (report.statuses(), report.written()) == ({"s.a": "ok", "new.b": "ok", "new.c": "error"}, set())
    assert (report["s.a"]["rows"], project.column("FROM s.a")) == (1, [0])
    assert project.run().written() == {"s.a", "new.b"}
