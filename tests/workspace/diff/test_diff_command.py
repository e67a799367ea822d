"""`diff` compares the working files with a git ref, and commits nothing."""

import json
import subprocess

import pytest

from ondatra_tui.store import revisions
from ondatra_tui.store.state.contents import ContentsCache
from tests.harness import Project, count

ORDERS = "SELECT i AS id, i % 3 AS customer, {} AS amount FROM range({}) t(i)"
DAYS = "SELECT DATE '2024-01-01' + d::INT AS day FROM range(40) t(d), range(120) u(n) WHERE n < 100 + d % 20"


def git(folder, *arguments):
    identity = "-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false"
    return subprocess.run(["git", *identity, *arguments], cwd=folder, check=True, capture_output=True).stdout


def commit(project, top=None):
    project.write(".gitignore", "*.duckdb*\nsecret.sql\n")
    git(top or project.root, "init", "-q")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "models")


def diff(project, *arguments, code=0):
    done = project.call("diff", "--json", *arguments)
    assert done.exit_code == code, done.output
    return {line["model"]: line for line in map(json.loads, done.stdout.splitlines())}


def counts(lines):
    return {name: (line["added"], line["removed"], line["changed"]) for name, line in lines.items()}


@pytest.mark.parametrize("kind", ["table", "view"])
@pytest.mark.parametrize("moved_rows", [1, 1000])
def test_an_edit_is_followed_downstream_whatever_has_been_written(project, monkeypatch, kind, moved_rows):
    monkeypatch.setattr(revisions, "MOVED_ROWS", moved_rows)
    project.model("s.orders", ORDERS.format(10, 30), "constraint: id PRIMARY KEY")
    project.model("s.totals", "SELECT customer, sum(amount) AS total FROM s.orders GROUP BY ALL", f"kind: {kind}")
    project.model("s.other", count(1))
    project.run()
    commit(project)
    project.model("s.orders", ORDERS.format("if(i = 3, 99, 10)", 29), "constraint: id PRIMARY KEY")
    for stored in (10, 99):
        lines = diff(project)
        assert counts(lines) == {"s.orders": (0, 1, 1), "s.totals": (2, 2, 0)}
        assert (lines["s.orders"]["key"], lines["s.orders"]["columns"]) == (["id"], {"amount": 1})
        assert lines["s.orders"]["examples"]["after"] == [{"id": 3, "customer": 0, "amount": 99}]
        assert project.column("SELECT max(amount) FROM s.orders") == [stored]
        project.run()


def test_new_renamed_and_deleted_models_are_told_apart(project):
    project.model("s.old", count(3))
    project.model("s.gone", count(4))
    project.run()
    commit(project)
    (project.root / "models/s/old.sql").rename(project.root / "models/s/moved.sql")
    (project.root / "models/s/gone.sql").unlink()
    project.model("s.fresh", count(5))
    lines = diff(project)
    assert counts(lines) == {"s.fresh": (5, 0, 0), "s.moved": (0, 0, 0), "s.gone": (0, 4, 0)}
    assert [line["change"] for line in lines.values()] == ["new", "renamed", "deleted"]
    assert list(diff(project, "s.gone")) == ["s.gone"]


def test_a_project_in_a_subfolder_leaves_the_checkout_alone(tmp_path):
    project = Project(tmp_path / "top" / "my dätä")
    project.model("s.t", count(3))
    commit(project, tmp_path / "top")
    project.model("s.t", count(5))
    before = git(project.root, "status", "--porcelain"), (tmp_path / "top/.git/index").read_bytes()
    assert counts(diff(project)) == {"s.t": (2, 0, 0)}
    assert (tmp_path / "top/.git/index").read_bytes() == before[1]
    assert git(project.root, "status", "--porcelain") == before[0]


def test_before_the_first_commit_every_model_is_new(project):
    project.model("s.t", count(3))
    assert "not a git repository" in project.call("diff").stderr
    git(project.root, "init", "-q")
    assert counts(diff(project)) == {"s.t": (3, 0, 0)}
    for ref in ("nowhere", "--output=x"):
        done = project.call("diff", f"--against={ref}")
        assert done.exit_code == 2 and f"git knows no commit, branch or tag {ref}" in done.stderr


def test_columns_that_are_added_dropped_or_retyped_are_listed(project):
    project.model("s.t", "SELECT 1 AS id, 2 AS n, 'x' AS gone, [1] AS odd", "warning: id UNIQUE")
    commit(project)
    project.model("s.t", "SELECT 1 AS id, 2.0::DOUBLE AS n, true AS fresh, DATE '2024-01-01' AS odd")
    line = diff(project)["s.t"]
    assert [change["column"] for change in line["schema"]] == ["n", "fresh", "odd", "gone"]
    assert (line["columns"], line["removed_checks"]) == ({"odd": 1}, [{"level": "warning", "text": "id UNIQUE"}])


def test_each_side_has_its_own_macros_and_settings_and_both_have_ignored_files(project):
    project.write("config/secret.sql", "CREATE MACRO base() AS 1;")
    project.write("config/a.sql", "CREATE MACRO net(x) AS x * 2 * base();")
    project.model("s.net", "SELECT net(2) AS n")
    project.model("s.hour", "SELECT hour(TIMESTAMPTZ '2024-01-01 00:00:00+00') AS h")
    commit(project)
    project.write("config/a.sql", "CREATE MACRO net(x) AS x * 3 * base();")
    assert counts(diff(project)) == {"s.net": (1, 1, 0)}
    project.write("config/b.sql", "SET TimeZone = 'Asia/Tokyo';")
    examples = diff(project)["s.hour"]["examples"]
    assert (examples["removed"], examples["added"]) == ([{"h": 0}], [{"h": 9}])


def test_a_source_that_changes_by_itself_is_read_once(project):
    project.model("s.noise", "SELECT random() AS x FROM range(5)")
    project.model("s.t", "FROM s.noise")
    commit(project)
    project.model("s.t", "SELECT x FROM s.noise")
    assert counts(diff(project)) == {"s.t": (0, 0, 0)}


def test_a_failing_model_is_still_compared_and_so_is_what_it_would_block(project):
    project.model("s.t", count(3), "constraint: id UNIQUE")
    project.model("s.n", "SELECT count(*) AS n FROM s.t")
    commit(project)
    project.model("s.t", f"SELECT id FROM ({count(3)}), range(2)", "constraint: id UNIQUE")
    lines = diff(project, code=1)
    assert counts(lines) == {"s.t": (3, 0, 0), "s.n": (1, 1, 0)}
    assert [line["status"] for line in lines.values()] == ["failed", "blocked"]


def test_a_query_that_throws_gives_no_counts_and_markdown_quotes_no_value(project):
    project.model("s.t", "SELECT 'private' || 1 AS x")
    project.model("s.u", "SELECT 'private' AS x")
    commit(project)
    project.model("s.t", "SELECT ('private' || i)::INT AS x FROM range(1) t(i)")
    project.model("s.u", "SELECT 'private!' AS x")
    assert counts(diff(project, code=1)) == {"s.t": (None, None, None), "s.u": (1, 1, 0)}
    assert "private" in project.call("diff").stdout
    markdown = project.call("diff", "--markdown").stdout
    assert "would have an error" in markdown and "private" not in markdown
    commit(project)
    project.model("s.t", count(1))
    assert "the earlier files build no table" in diff(project)["s.t"]["notes"][0]


def test_an_incremental_model_is_compared_on_its_sources_and_a_hold_is_reported(project):
    project.model("s.t", ORDERS.format(10, 5), "kind: merge", "unique_key: id")
    commit(project)
    project.model("s.t", ORDERS.format(11, 5), "kind: merge", "unique_key: id")
    assert counts(diff(project)) == {"s.t": (0, 0, 5)}
    project.run()
    assert counts(diff(project)) == {"s.t": (0, 0, 5)}
    project.model("s.t", ORDERS.format(12, 4), "kind: merge", "unique_key: id")
    lines = diff(project, code=1)
    assert (counts(lines), lines["s.t"]["status"]) == ({"s.t": (0, 1, 4)}, "held")
    assert project.column("SELECT amount FROM s.t") == [11] * 5


@pytest.mark.parametrize(
    ("before", "after", "fired", "code"),
    [
        ("audit: row_count > 50", "audit: row_count > 104", 10, 1),
        ("audit: row_count > 109", "audit: row_count > 104", 10, 0),
        ("warning: row_count > 104", "audit: row_count > 104", 10, 1),
        ("audit: row_count > 50", "warning: row_count > 104", 10, 0),
        ("warning: day NOT NULL", "audit: row_count > 50", 0, 0),
    ],
)
def test_an_edited_check_is_replayed_and_fails_the_diff_only_if_it_would_block_more(
    project, before, after, fired, code
):
    project.model("s.t", DAYS, f"{before} OVER LAST 1d OF day")
    project.run()
    commit(project)
    project.model("s.t", DAYS, f"{after} OVER LAST 1d OF day")
    done = project.call("diff", "--markdown")
    assert done.exit_code == code and f"would have fired on {fired} of 40" in done.stdout


def test_the_windows_that_an_edit_takes_beyond_a_limit_are_listed(project):
    audit = "audit: row_count > 100 OVER LAST 1d OF day"
    project.model("s.t", DAYS, audit)
    commit(project)
    project.model("s.t", f"{DAYS} AND NOT (d = 9 AND n > 5)", audit)
    assert diff(project)["s.t"]["windows"][0]["windows"] == ["2024-01-10T00:00:00Z"]


def test_it_says_that_it_is_not_for_external_models(project):
    project.sql("CREATE SCHEMA s; CREATE TABLE s.theirs AS SELECT 1 AS id")
    project.model("s.theirs", "", "kind: external")
    commit(project)
    done = project.call("diff")
    assert done.exit_code == 1 and "not for external models" in done.stderr
    project.model("s.theirs", "", "kind: external", "warning: id UNIQUE")
    project.model("s.ours", count(1))
    lines = {line["model"]: line for line in map(json.loads, project.call("diff", "--json").stdout.splitlines())}
    assert counts(lines) == {"s.theirs": (None, None, None), "s.ours": (1, 0, 0)}
    assert "not for external models" in lines["s.theirs"]["notes"][0]


def test_a_check_by_group_counts_each_window_once(project):
    query = f"SELECT day, store FROM ({DAYS}), range(3) s(store)"
    project.model("s.t", query)
    commit(project)
    project.model("s.t", query, "warning: row_count > 104 OVER LAST 1d OF day BY store")
    [replay] = diff(project)["s.t"]["checks"]
    assert (replay["fired"], replay["observations"]) == (10, 40)


@pytest.mark.file_only
def test_a_large_diff_is_not_taken_for_another_programs_write(project):
    project.model("s.t", ORDERS.format("hash(i)", 300_000))
    project.run()
    commit(project)
    project.model("s.t", ORDERS.format("hash(i)", 300_001))
    assert counts(diff(project)) == {"s.t": (1, 0, 0)}
    cached = ContentsCache(project.root / ".ondatra/database").read()
    assert cached.version == project.workspace().database.peek_version()


def test_a_new_audit_of_an_external_model_is_replayed(project):
    project.sql(f"CREATE SCHEMA raw; CREATE TABLE raw.t AS {DAYS}")
    project.model("raw.t", "", "kind: external")
    project.model("s.copy", "FROM raw.t")
    commit(project)
    project.model("raw.t", "", "kind: external", "audit: row_count > 109 OVER LAST 1d OF day")
    line = diff(project, code=1)["raw.t"]
    assert (line["status"], line["added"]) == ("ok", None)
    assert [(check["fired"], check["too_noisy"]) for check in line["checks"]] == [(20, True)]


def test_a_quarantine_is_not_replayed_on_the_rows_that_it_let_through(project):
    query = f"SELECT *, row_number() OVER (ORDER BY day) AS id FROM ({DAYS})"
    project.model("s.t", query)
    commit(project)
    project.model("s.t", query, "quarantine: id > 3")
    line = diff(project)["s.t"]
    assert line["removed"] == 3
    assert "sets aside are not in the table" in line["checks"][0]["why_not"]


def test_a_tightened_quarantine_is_judged_on_the_rows_that_a_run_would_load(project):
    def deliver(rows):
        project.sql(f"COPY ({ORDERS.format(10, rows)}) TO '{project.root}/orders.csv'")

    deliver(30)
    project.model("s.t", "FROM 'orders.csv'", "kind: merge", "unique_key: id", "quarantine: amount > 0")
    project.model("s.copy", "FROM s.t")
    project.run()
    commit(project)
    project.model("s.t", "FROM 'orders.csv'", "kind: merge", "unique_key: id", "quarantine: amount > 20")
    for _ in ("before the run", "after it"):
        assert [line["status"] for line in diff(project).values()] == ["ok", "ok"]
        assert project.run()["s.t"]["status"] == "ok"
    deliver(60)
    assert [line["status"] for line in diff(project, code=1).values()] == ["failed", "blocked"]
    assert project.run()["s.t"]["status"] == "failed"


def test_an_incident_does_not_make_a_backtested_check_noisy(project):
    query = f"{DAYS} AND NOT (d = 9 AND n > 5)"
    project.model("s.t", query, "warning: day NOT NULL")
    project.json("backtest", "s.t")
    commit(project)
    project.model("s.t", query, "audit: row_count > 50 OVER LAST 1d OF day")
    assert diff(project, code=1)["s.t"]["checks"][0]["too_noisy"]
    project.json("incident", "s.t", "2024-01-10")
    [replay] = diff(project)["s.t"]["checks"]
    assert (replay["fired"], replay["too_noisy"]) == (1, False)


def test_an_edit_is_seen_through_links_and_in_a_submodule(project, tmp_path):
    library = Project(tmp_path / "library")
    library.model("t", count(1))
    commit(library)
    project.write("shared/t.sql", count(1))
    commit(project)
    git(project.root, "-c", "protocol.file.allow=always", "submodule", "-q", "add", library.root, "vendor")
    for name, target in {"near": "../shared", "lib": "../vendor/models", "loop": ".", "one.sql": "near/t.sql"}.items():
        (project.root / "models" / name).symlink_to(target)
    commit(project)
    assert diff(project) == {}
    project.write("shared/t.sql", count(2))
    project.write("vendor/models/t.sql", count(3))
    git(project.root / "vendor", "commit", "-qam", "more")
    assert counts(diff(project)) == {"near.t": (1, 0, 0), "main.one": (1, 0, 0), "lib.t": (2, 0, 0)}


def test_a_link_out_of_the_repository_gets_a_warning(project, tmp_path):
    (tmp_path / "t.sql").write_text(count(1))
    (project.root / "models/t.sql").symlink_to(tmp_path / "t.sql")
    commit(project)
    assert "an edit to models/t.sql is not shown" in project.call("diff").stderr


def test_the_variables_that_git_sets_for_a_hook_change_nothing(project, tmp_path, monkeypatch):
    project.model("t", count(1))
    commit(project, tmp_path)
    project.model("t", count(2))
    monkeypatch.setenv("GIT_DIR", str(tmp_path / ".git"))
    assert counts(diff(project)) == {"main.t": (1, 0, 0)}


def test_a_file_that_git_stores_through_a_filter_is_read_as_it_is_checked_out(project):
    project.write(".gitattributes", "config/* filter=hex\n")
    project.write("config/m.sql", "CREATE MACRO n() AS 1;\n")
    project.model("t", "FROM range(n())")
    git(project.root, "init", "-q")
    git(project.root, "config", "filter.hex.clean", "base64")
    git(project.root, "config", "filter.hex.smudge", "base64 -d")
    commit(project)
    project.write("config/m.sql", "CREATE MACRO n() AS 3;\n")
    assert counts(diff(project)) == {"main.t": (2, 0, 0)}


def test_a_large_merge_that_computes_with_its_cursor_is_counted(project, monkeypatch):
    monkeypatch.setattr(revisions, "MOVED_ROWS", 1)
    query = "SELECT 1 AS id, DATE '2026-01-01' AS d, {} AS x WHERE d >= getvariable('incr_last_value') - INTERVAL 1 DAY"
    directives = "kind: merge", "unique_key: id", "incremental: d"
    project.model("t", query.format(1), *directives)
    commit(project)
    project.model("t", query.format(2), *directives)
    assert counts(diff(project)) == {"main.t": (0, 0, 1)}


def test_markdown_fits_in_a_comment_on_github(project):
    project.model("t", count(1))
    commit(project)
    project.model("t", "SELECT 0 AS id, " + ", ".join(f"1 AS {'c' * 190}{n}" for n in range(400)))
    report = project.call("diff", "--markdown").stdout
    assert 60_000 < len(report) < 65_536 and "more lines did not fit" in report
