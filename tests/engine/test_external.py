"""External models: tables that another program builds, and that we only check."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager

import duckdb
import pytest

from ondatra_tui.errors import UnavailableError
from ondatra_tui.results import Status
from ondatra_tui.store.backends.file import ReadOnlyStore
from ondatra_tui.store.database import Database
from ondatra_tui.workspace.events import Waiting
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task

DAYS = "SELECT DATE '2026-01-01' + (i // 50)::INT AS d, i AS id FROM range(2000) t(i)"
BUILD = f"CREATE SCHEMA raw; CREATE TABLE raw.t AS {DAYS}"
REPEAT = "INSERT INTO raw.t VALUES ('2026-02-09', 1)"


def external(project, name, *directives):
    return project.model(name, "", "kind: external", *directives)


def write_to(path, statement):
    with duckdb.connect(path) as connection:
        connection.execute(statement)


@pytest.fixture
def legacy(project):
    """Another database, which config/ attaches."""
    write_to(project.root / "legacy.duckdb", BUILD)
    project.write("config/sources.sql", "ATTACH 'legacy.duckdb' AS legacy (READ_ONLY);")
    return project.root / "legacy.duckdb"


def test_a_failed_audit_blocks_the_readers_and_says_that_it_cannot_roll_back(project):
    project.sql(BUILD)
    external(project, "raw.t", "audit: id UNIQUE")
    project.model("s.total", "SELECT count(*) AS n FROM raw.t")
    assert project.run().written() == {"s.total"}
    assert project.run().written() == set()
    project.sql(REPEAT)
    assert project.run("--dry-run")["raw.t"]["rows"] == 2001
    report = project.run()
    assert report.statuses() == {"raw.t": "failed", "s.total": "blocked"}
    assert [report["raw.t"][key] for key in ("rows", "live", "rolled_back")] == [2001, True, False]
    assert "cannot roll it back" in project.call("run").stdout
    assert project.run("raw.t+", "--accept", "UNIQUE").written() == {"s.total"}
    assert project.run().code == 0


def test_a_described_table_never_becomes_ours(project):
    project.sql(f"{BUILD}; COMMENT ON TABLE raw.t IS 'theirs'")
    file = external(project, "raw.t", "audit: id UNIQUE")
    project.model("s.total", "SELECT count(*) AS n FROM raw.t")
    project.run()
    project.sql("CREATE TABLE other (a INT)")
    assert project.run().code == 0
    assert project.column("SELECT DISTINCT comment FROM duckdb_columns() WHERE schema_name = 'raw'") == [None]
    file.unlink()
    assert project.run().statuses() == {"s.total": "ok"}
    project.model("raw.t", "SELECT 1 AS id")
    assert project.run().statuses()["raw.t"] == "held"


def test_a_table_that_we_built_is_held_when_it_comes_back_from_being_external(project):
    project.model("raw.t", DAYS)
    project.run()
    external(project, "raw.t", "audit: row_count = 2000")
    assert project.run().code == 0
    project.model("raw.t", "SELECT 1 AS id")
    assert project.run().statuses() == {"raw.t": "held"}


def test_each_outside_write_is_one_observation_and_a_baseline(project):
    project.sql(BUILD)
    external(project, "raw.t", "warning: row_count > 0", "audit: row_count_change < 10%")
    for statement in ("SELECT 1", REPEAT, "CREATE TABLE other (a INT)", REPEAT):
        project.sql(statement)
        assert project.run().code == 0
    assert project.json("tune", "raw.t", "row_count > 0")[0]["observations"] == 3
    project.sql("DELETE FROM raw.t WHERE id > 100")
    assert project.run().checks("raw.t") == ["pass", "fail"]


def test_an_outside_write_to_an_old_window_is_judged(project):
    project.sql(BUILD)
    external(project, "raw.t", "audit: row_count = 50 OVER LAST 1d OF d")
    assert project.run().code == 0
    project.sql("DELETE FROM raw.t WHERE id = 500")
    assert project.run()["raw.t"]["checks"][0]["window"].startswith("2026-01-11")
    assert project.run().statuses() == {"raw.t": "failed"}


def test_a_table_that_has_always_failed_can_be_backtested(project):
    project.sql(f"{BUILD}; {REPEAT}")
    external(project, "raw.t", "audit: id UNIQUE", "warning: row_count > 40 OVER LAST 1d OF d")
    project.json("backtest", "raw.t")
    assert project.json("tune", "raw.t", "row_count")[0]["readiness"] == "ready"


def test_an_external_view_is_checked_after_the_model_that_it_reads(project):
    project.model("z.base", "SELECT 1 AS id")
    project.run()
    project.sql("CREATE VIEW v AS FROM z.base")
    external(project, "main.v", "warning: max(id) < 2")
    project.model("s.copy", "FROM v")
    assert project.run().checks("main.v") == ["pass"]
    project.model("z.base", "SELECT 2 AS id")
    assert project.run().checks("main.v") == ["fail"]
    assert project.column("FROM s.copy") == [2]


def test_readers_of_a_table_are_blocked_by_the_model_that_checks_it_under_another_name(project):
    project.sql(f"{BUILD}; {REPEAT}")
    external(project, "checks.orders", "table: raw.t", "audit: id UNIQUE")
    project.model("a.total", "SELECT count(*) AS n FROM raw.t")
    assert project.run().statuses() == {"checks.orders": "failed", "a.total": "blocked"}


def test_the_watcher_follows_writes_to_an_attached_database(project, legacy):
    external(project, "src.t", "table: legacy.raw.t", "audit: id UNIQUE")
    project.model("src.total", "SELECT count(*) AS n FROM legacy.raw.t")
    with project.watch() as watching:
        watching.until("src.total", status=Status.OK)
        with watching.watcher.workspace.database._turn:
            write_to(legacy, REPEAT)
        watching.until("src.t", status=Status.FAILED, rows=2001)
        watching.until("src.total", status=Status.BLOCKED)


@pytest.mark.parametrize(
    ("query", "directives", "message"),
    [
        ("", ["kind: external"], "raw.tt does not exist yet; did you mean raw.t?"),
        ("", ["kind: external", "table: lost.raw.t"], "there is no database lost"),
        ("", ["kind: external", "table: raw t"], "tt.sql:2: @table takes a name"),
        ("SELECT 1", ["kind: external"], "tt.sql:2: an external model has no query"),
        ("SELECT 1", ["table: raw.t"], "that goes with @kind: external"),
    ],
)
def test_a_mistake_names_its_cause(project, query, directives, message):
    project.sql(BUILD)
    project.model("raw.tt", query, *directives)
    assert message in project.run()["raw.tt"]["message"]


def test_suggest_writes_a_model_for_a_table_that_has_none(project):
    project.sql(BUILD)
    assert project.json("suggest", "raw.t")
    assert not (project.root / "models/raw").exists()
    project.json("suggest", "t", "--write")
    assert (project.root / "models/raw/t.sql").read_text().startswith("-- @kind: external\n-- @warning: ")
    assert project.run().statuses() == {"raw.t": "ok"}


def test_suggest_names_a_table_of_an_attached_database(project, legacy):
    project.json("suggest", "legacy.raw.t", "--write")
    assert "-- @table: legacy.raw.t\n" in (project.root / "models/raw/t.sql").read_text()
    assert project.call("suggest", "legacy.raw.t").exit_code == 0


def test_suggestions_go_after_a_last_line_that_has_no_line_end(project):
    project.sql(BUILD)
    file = project.write("models/raw/t.sql", "-- @kind: external")
    project.json("suggest", "raw.t", "--write")
    assert file.read_text().startswith("-- @kind: external\n-- @warning: ")


@contextmanager
def held(path):
    """Has another process hold the database, and yields its PID."""
    hold = "import duckdb, sys; c = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    with subprocess.Popen([sys.executable, "-c", hold, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        owner.stdout.readline()
        yield owner.pid


def test_the_watcher_waits_for_an_attached_database_that_is_held(project, legacy):
    external(project, "src.t", "table: legacy.raw.t")
    with ExitStack() as lock:
        pid = lock.enter_context(held(legacy))
        with project.watch() as watching:
            waiting = watching.event(lambda event: isinstance(event, Waiting))
            lock.close()
            watching.until("src.t", status=Status.OK)
    assert "config/sources.sql:1 attaches is held" in waiting.why
    assert f"PID {pid}" in waiting.why


def run_read_only(project, path):
    workspace = project.workspace()
    private = project.root / ".ondatra"
    workspace.database = Database(project.root, ReadOnlyStore(path, private / "state"), private / "theirs")
    try:
        project = workspace.project()
        return Run(Task(workspace, project, wait=0), set(project.models)).execute("run")
    finally:
        workspace.close()


def test_a_read_only_store_keeps_its_state_apart(project):
    path = project.root / "shop.duckdb"
    write_to(path, f"{BUILD}; CREATE VIEW raw.v AS FROM shop.raw.t")
    external(project, "raw.v", "table: shop.raw.v", "audit: row_count_change < 10%")
    before = path.read_bytes()
    assert run_read_only(project, path)["raw.v"].status is Status.OK
    assert path.read_bytes() == before
    write_to(path, "DELETE FROM raw.t WHERE id > 100")
    assert run_read_only(project, path)["raw.v"].status is Status.FAILED


def test_a_read_only_store_names_a_missing_file_and_the_holder_of_a_lock(project):
    path = project.root / "shop.duckdb"
    external(project, "raw.t")
    with pytest.raises(UnavailableError, match="does not exist yet"):
        run_read_only(project, path)
    assert not path.exists()
    with held(path) as pid, pytest.raises(UnavailableError, match=rf"shop.duckdb is held by .*PID {pid}"):
        run_read_only(project, path)


def test_a_run_says_whether_it_checked_the_table_afresh(project):
    project.sql(BUILD)
    external(project, "raw.t", "audit: id UNIQUE")
    assert "2,000 rows  checked" in project.call("run").output
    assert "2,000 rows  up to date" in project.call("run").output


@pytest.mark.parametrize(
    ("name", "directives"), [("t", ["table: legacy.main.t"]), ("t", ["table: LEGACY.t"]), ("legacy.t", [])]
)
def test_a_failed_table_blocks_its_readers_however_they_reach_it(project, legacy, name, directives):
    views = "CREATE VIEW v AS FROM t; CREATE VIEW raw.w AS FROM main.v; CREATE VIEW raw.other AS FROM raw.t"
    write_to(legacy, f"CREATE TABLE t AS SELECT -1 AS v; {views}")
    external(project, name, *directives, "audit: v > 0")
    external(project, "checked_view", "table: legacy.v")
    for number, table in enumerate(["legacy.t", "legacy.main.t", "legacy.raw.w"]):
        project.model(f"reader{number}", f"FROM {table}")
    project.model("unrelated", "FROM legacy.raw.other")
    assert project.run("reader2").statuses()["main.reader2"] == "blocked"
    statuses = project.run().statuses()
    assert statuses.pop("main.unrelated") == "ok"
    assert sorted(statuses.values()) == [*["blocked"] * 4, "failed"]
