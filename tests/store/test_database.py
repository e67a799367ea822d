import subprocess
import sys
from contextlib import closing

import pytest

from ondatra_tui.store import database
from ondatra_tui.workspace.task import Task
from tests.harness import count

pytestmark = pytest.mark.file_only


def test_a_database_of_a_newer_format_is_refused_untouched(project):
    project.model("a", count(1))
    project.run()
    project.sql("UPDATE _ondatra.models SET format = 99; ALTER TABLE _ondatra.models DROP COLUMN state")
    before = (project.root / "ondatra.duckdb").read_bytes()
    done = project.call("run", "--force")
    assert done.exit_code == 2
    assert "the database has format 99, and this release reads 3; upgrade ondatra-tui" in done.stderr
    assert (project.root / "ondatra.duckdb").read_bytes() == before


def test_a_run_on_a_file_does_not_import_the_lake(project):
    project.model("a", count(1))
    done = subprocess.run(
        [sys.executable, "-v", *project.command("run")[1:]], capture_output=True, text=True, check=True
    )
    imported = {line.split("'")[1] for line in done.stderr.splitlines() if line.startswith("import '")}
    assert "ondatra_tui.store.database" in imported
    assert "ondatra_tui.store.backends.lake" not in imported


def test_a_watcher_keeps_its_settings_and_macros_when_duckdb_is_renewed(project, monkeypatch):
    monkeypatch.setattr(database, "_ATTACHMENTS", 2)
    project.write("config/a.sql", "SET TimeZone = 'Asia/Tokyo'; CREATE MACRO twice(x) AS 2 * x;")
    query = "SELECT twice({}) + hour(TIMESTAMPTZ '2026-01-01 00:00:00Z') AS x"
    project.model("s.a", query.format(0), "warning: max(x) > 0")
    instances = []
    with project.watch() as watching:
        for number in range(5):
            assert watching.until("s.a", written=True).checks[0].value == 2 * number + 9
            instances.append(watching.watcher.workspace.database._pool)
            project.model("s.a", query.format(number + 1), "warning: max(x) > 0")
    assert instances[0] is not instances[-1]


def test_what_config_has_read_stays_as_it_was_while_a_watcher_runs(project, monkeypatch):
    monkeypatch.setattr(database, "_ATTACHMENTS", 1)
    rate = project.write("rate.csv", "rate\n7\n")
    project.write("config/a.sql", "CREATE TABLE rates AS FROM 'rate.csv';")
    project.model("s.a", "FROM memory.main.rates", "warning: max(rate) > 0")
    with project.watch() as watching:
        watching.until("s.a", written=True)
        rate.write_text("rate\n8\n")
        project.model("s.a", "SELECT 2 * rate AS rate FROM memory.main.rates", "warning: sum(rate) > 0")
        watching.event(lambda event: [each.value for each in getattr(event, "checks", ())] == [14])


def test_what_a_trial_does_to_the_file_is_not_taken_for_an_outside_write(project):
    project.model("a", "SELECT hash(i) AS id FROM range(500000) t(i)")
    with closing(project.workspace()) as workspace:
        with Task(workspace, workspace.project()).trial({"main.a"}):
            assert workspace.database.peek_version() is None
        assert workspace.database.peek_version() == workspace.database.last_version
