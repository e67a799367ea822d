"""--from: a checkout works in a private copy of production's database and history."""

import shutil

import pytest

from ondatra_tui.workspace.workspace import Workspace
from tests.harness import Project
from tests.store.test_copies import holding
from tests.ui.driver import dashboard
from tests.workspace.diff.test_diff_command import commit

pytestmark = pytest.mark.file_only

RAW = "SELECT id, d, v, filename AS file FROM read_csv('in/*.csv', filename = true)"
KEYED = ("kind: merge", "unique_key: id", "warning: row_count > 1 OVER LAST 1d OF d")
MART = "SELECT sum(v) AS v FROM raw"


class Checkout(Project):
    def __init__(self, root, production):
        super().__init__(root)
        self.production = production

    def arguments(self, *args):
        return super().arguments("--from", self.production.root, *args)

    def workspace(self):
        return Workspace(self.root, production=self.production.root)

    def value(self, query):
        (row,) = self.json("sql", query)
        return next(iter(row.values()))


def deliver(project, day, v=1):
    lines = (f"{2 * day + n},{2020 + day // 28}-01-{1 + day % 28:02},{v}\n" for n in range(2))
    project.write(f"in/{day}.csv", "id,d,v\n" + "".join(lines))


def files(project):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in project.root.rglob("*") if path.is_file()}


@pytest.fixture
def checkout(project, tmp_path):
    project.model("raw", RAW, *KEYED)
    project.model("mart", MART)
    for day in range(5):
        deliver(project, day)
    project.run()
    shutil.copytree(project.root / "models", tmp_path / "checkout/models")
    return Checkout(tmp_path / "checkout", project)


def test_an_edit_is_tried_on_productions_rows_and_nothing_there_is_written(project, checkout):
    before = files(project)
    checkout.model("mart", MART.replace("sum", "2 * sum"))
    assert checkout.run().written() == {"main.mart"} and checkout.value("FROM mart") == 20
    checkout.json("backtest", "raw")
    assert files(project) == before and not (checkout.root / "ondatra.duckdb").exists()


def test_the_copy_is_made_afresh_only_when_production_has_changed(project, checkout):
    checkout.model("mart", MART.replace("sum", "2 * sum"))
    checkout.run()
    assert checkout.run().written() == set()
    deliver(project, 5)
    project.run()
    assert checkout.run().written() == {"main.mart"} and checkout.value("FROM mart") == 24


def test_an_unedited_model_is_taken_as_it_stands_and_its_checks_judge_it(project, checkout):
    deliver(project, 5)
    deliver(checkout, 6)
    checkout.model("raw", RAW, *KEYED, "audit: row_count > 10")
    report = checkout.run()
    assert (report.written(), report["main.raw"]["status"], report.values("main.raw")[1]) == (set(), "failed", 10)


def test_a_table_that_lacks_a_write_which_production_rolled_back_has_no_live_rows(project, checkout):
    for one in (project, checkout):
        one.model("valid", "FROM raw WHERE v > 0", "audit: reconcile_count(main.raw)")
    project.run()
    deliver(project, 5, v=-1)
    assert project.run()["main.valid"]["rolled_back"]
    for command in ("status", "run", "run", "status"):
        done = checkout.call(command)
        assert done.exit_code == 1 and "live" not in done.stdout
    checkout.model("mart", MART, "audit: v < 0")
    report = checkout.run()
    assert (report["main.valid"]["rolled_back"], report["main.mart"]["live"]) == (True, True)


@pytest.mark.parametrize(("v", "status"), [(-1, "failed"), ("pending", "held")])
def test_an_incident_that_stops_production_stays_open_in_the_copy(project, checkout, v, status):
    for one in (project, checkout):
        one.model("raw", RAW, *KEYED, "audit: v > 0")
    project.run()
    deliver(project, 5, v=v)
    assert project.run()["main.raw"]["status"] == status
    assert checkout.run().code == 0 and checkout.json("incidents") == project.json("incidents") != []
    for day in range(6):
        deliver(checkout, day)
    assert checkout.run("--force").code == 0 and checkout.json("incidents") == []


@pytest.mark.parametrize("source", ["'in/*.csv'", "raw", "raw WHERE d < current_date"])
def test_a_view_that_fails_in_production_fails_in_the_copy(project, checkout, source):
    for one in (project, checkout):
        one.model("shown", f"FROM {source}", "kind: view", "audit: v > 0")
    project.run()
    report = checkout.run()
    assert (report.code, report.written()) == (0, project.run().written())
    deliver(project, 5, v=-1)
    assert project.run()["main.shown"]["live"]
    assert [checkout.run()["main.shown"]["live"] for _ in range(2)] == [True, True]


def test_an_unedited_view_is_judged_by_the_checkouts_files_since_it_shows_them(project, checkout):
    for one in (project, checkout):
        one.model("shown", "FROM 'in/*.csv'", "kind: view", "audit: v > 0")
    project.run()
    deliver(checkout, 9, v=-1)
    assert (checkout.run()["main.shown"]["status"], checkout.value("SELECT max(v) FROM shown")) == ("failed", -1)
    shutil.rmtree(checkout.root / "in")
    assert checkout.run().code == 0


def test_a_rerun_that_is_asked_for_reads_productions_files_and_reaches_downstream(project, checkout):
    deliver(project, 5)
    assert checkout.run("raw+", "--force").code == 0 and checkout.value("FROM mart") == 12


def test_an_edited_model_reads_productions_files_under_their_names_unless_it_has_its_own(project, checkout):
    checkout.model("fresh", RAW)
    shutil.copytree(project.root / "in", checkout.root / "in")  # as if git had them
    checkout.model("other", "FROM 'lookup.csv'")
    project.write("lookup.csv", "n\n1\n")
    assert checkout.run().code == 0 and checkout.value("SELECT min(file) FROM fresh") == "in/0.csv"
    shutil.rmtree(checkout.root / "in")
    deliver(checkout, 9)
    project.write("lookup.csv", "n\n2\n")
    assert checkout.run().written() == {"main.fresh", "main.other"}
    assert (checkout.value("SELECT min(file) FROM fresh"), checkout.value("FROM other")) == ("in/9.csv", 2)


def test_one_folder_may_have_files_of_both_and_a_path_may_leave_the_project(project, checkout):
    checkout.write("in/codes.json", '{"n": 100}')
    project.write("../outside/a.csv", "n\n1000\n")
    parts = "SELECT v FROM 'in/*.csv' UNION ALL FROM 'in/*.json' UNION ALL FROM '../outside/*.csv'"
    checkout.model("mart", f"SELECT sum(v) FROM ({parts})")
    assert checkout.run().code == 0 and checkout.value("FROM mart") == 1110
    deliver(project, 5)
    assert checkout.run().code == 0 and checkout.value("FROM mart") == 1112


def test_a_diff_builds_both_sides_from_the_same_files(project, checkout):
    checkout.model("fresh", "FROM 'in/*.csv'")
    project.model("fresh", "FROM 'in/*.csv'")
    project.run()
    commit(checkout)
    deliver(project, 5)
    checkout.model("fresh", "FROM 'in/*.csv' WHERE id > 0")
    assert [(line["added"], line["removed"]) for line in checkout.json("diff")] == [(0, 1)]


def test_an_edit_is_held_as_in_production_and_undoing_it_brings_the_rows_back(project, checkout):
    (project.root / "in/0.csv").unlink()
    checkout.model("raw", RAW.replace(" v,", " 3 * v AS v,"), *KEYED, "quarantine: id > 2")
    assert checkout.run()["main.raw"]["status"] == "held"
    assert checkout.run("raw+", "--full-refresh").code == 0 and checkout.value("FROM mart") == 21
    record = checkout.root / ".ondatra/from/ondatra.duckdb.origin"
    made_at = record.stat().st_mtime_ns
    checkout.model("raw", RAW, *KEYED)
    report = checkout.run()
    assert (report.code, report["main.raw"]["rows"], report["main.raw"]["quarantined"]) == (0, 10, 0)
    assert checkout.value("FROM mart") == 10 and record.stat().st_mtime_ns == made_at


def test_a_watcher_brings_rows_back_also_after_production_has_moved_on(project, checkout):
    with checkout.watch() as watch:
        watch.until("main.mart", status="ok")
        checkout.model("mart", "FROM raw")
        watch.until("main.mart", rows=10)
        deliver(project, 5)
        project.run()
        checkout.model("mart", MART)
        watch.until("main.mart", rows=1)
        watch.until("main.raw", rows=12)


def test_a_warning_is_promoted_on_productions_evidence_in_the_checkouts_file(project, checkout):
    for day in range(5, 28):
        deliver(project, day)
    project.run()
    project.json("backtest", "raw")
    assert checkout.json("tune", "raw", "row_count")[0]["observations"] == 28
    checkout.json("promote", "raw", "row_count", "--force")
    assert ["@audit" in (one.root / "models/raw.sql").read_text() for one in (checkout, project)] == [True, False]


def test_productions_settings_say_where_its_database_is(project, checkout, monkeypatch):
    project.write("ondatra.toml", 'database = "shop.duckdb"\n')
    assert "shop.duckdb does not exist" in checkout.call("run").stderr
    project.run()
    monkeypatch.setenv("ONDATRA_FROM", str(project.root))
    assert Project(checkout.root).json("sql", "FROM shop.main.mart") == [{"v": 10}]


def test_what_config_attaches_is_productions_and_only_for_reading(project, checkout):
    project.sql(f"ATTACH '{project.root}/crm.duckdb'; CREATE TABLE crm.people AS SELECT 7 AS id")
    checkout.write("config/crm.sql", "ATTACH 'crm.duckdb';")
    assert "config/crm.sql:1: add (READ_ONLY)" in checkout.call("run").stderr
    checkout.write("config/crm.sql", "ATTACH 'crm.duckdb' (READ_ONLY);")
    assert checkout.value("FROM crm.people") == 7


def test_a_database_that_config_creates_is_the_checkouts(project, checkout):
    checkout.write("config/notes.sql", "ATTACH 'notes.duckdb'; CREATE TABLE IF NOT EXISTS notes.t AS SELECT 7 AS id;")
    before = files(project)
    assert checkout.value("FROM notes.t") == checkout.value("FROM notes.t") == 7
    assert files(project) == before


def test_a_glob_with_a_match_in_the_checkout_finds_no_file_of_productions(project, checkout):
    deliver(checkout, 9)
    checkout.model("one", "FROM 'in/3.csv'")
    checkout.model("all", "FROM 'in/*.csv'")
    report = checkout.run()
    assert (report["main.all"]["rows"], report["main.one"]["status"]) == (2, "error")


OUTPUTS = [
    ["sql", "FROM mart", "--output"],
    ["rows", "raw", "row_count", "--output"],
    ["report", "--output"],
    ["run", "--junit"],
    ["init"],
    ["demo"],
]


def test_no_output_is_saved_in_production(project, checkout):
    before = files(project)
    for command in OUTPUTS:
        assert "--from writes nothing" in checkout.call(*command, project.root / "in/new.csv").stderr
    Project(checkout.root).call("run", "--junit", project.root / "j.xml", "--now", "never", "--from", project.root)
    assert files(project) == before


def test_an_output_belongs_to_the_inner_of_two_nested_projects(project, checkout):
    inner = Checkout(shutil.copytree(checkout.root, project.root / "mine"), project)
    assert inner.run("--junit", inner.root / "j.xml").code == 0
    outer = Checkout(project.root.parent, project)
    assert "--from writes nothing" in outer.call("run", "--junit", project.root / "j.xml").stderr


def test_the_earlier_copy_serves_while_production_is_being_written(project, checkout, monkeypatch):
    monkeypatch.setattr("ondatra_tui.workspace.workspace.WAIT_SECONDS", 0)
    checkout.run()
    with holding(project.root / "ondatra.duckdb", "DELETE FROM mart"):
        done = checkout.call("sql", "FROM mart")
    assert "this is the earlier copy" in done.stderr and "10" in done.stdout


def test_a_lake_and_the_project_itself_are_refused(project, checkout):
    assert "this very project" in project.call("--from", project.root, "run").stderr
    assert "not a DuckLake" in checkout.call("--database", "ducklake:postgres:dbname=shop", "run").stderr


async def test_the_top_line_says_whose_copy_it_is_and_a_key_renews_it(project, checkout, monkeypatch):
    monkeypatch.setattr("ondatra_tui.ui.screens.base._COPY_AGE_SECONDS", 0.1)
    async with dashboard(checkout, size=(80, 24)) as user:
        await user.sees("copy of project, 1m old", "10 rows")
        deliver(project, 5)
        project.run()
        await user.sees("C copy afresh")
        await user.press("C")
        await user.sees("12 rows")


def test_a_repair_can_be_rehearsed(project, checkout):
    deliver(project, 1, v=5)
    assert "in your copy and not in production" in checkout.call("restate", "raw", "2020-01-02").stdout
    assert (checkout.run().code, checkout.value("FROM mart"), project.column("FROM mart")) == (0, 18, [10])
