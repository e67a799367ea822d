import shutil

import pytest

from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.fingerprint import Fingerprint
from tests.harness import count, rows

pytestmark = pytest.mark.portable


@pytest.fixture
def scanned(monkeypatch):
    """The tables that were read to learn their content."""
    take, tables = Fingerprint.of, []
    monkeypatch.setattr(Fingerprint, "of", lambda *given: tables.append(given[1]) or take(*given))
    return tables


def test_each_commit_is_one_snapshot_that_names_its_model(project):
    names = [f"mart.m{n}" for n in range(5)] + ['raw.it\'s "é" 1']
    for name in names:
        project.model(name, count(3))
    assert project.run().written() == set(names)
    assert project.run("--force").written() == set(names)
    assert sorted(project.commits()) == sorted(2 * [f"Run {name}" for name in names])


def test_the_snapshots_are_listed_before_and_after_a_run_and_not_for_each_model(project, monkeypatch):
    for n in range(4):
        project.model(f"m{n}", count(3))
    project.run()
    execute, statements = Connection.rows, []
    monkeypatch.setattr(Connection, "rows", lambda conn, sql: statements.append(sql) or execute(conn, sql))
    assert len(project.run("--force").written()) == 4
    assert sum("ducklake_snapshots(" in sql for sql in statements) == 2


def test_a_rolled_back_first_build_and_a_dry_run_leave_nothing(project, tmp_path):
    project.model("mart.bad", count(50), "audit: row_count < 5")
    assert project.run().statuses() == {"mart.bad": "failed"}
    project.model("mart.bad", count(3), "audit: row_count < 5")
    assert project.run("--dry-run").code == 0
    assert project.commits() == []
    assert not list((tmp_path / "lake").rglob("*.parquet"))


def test_a_run_with_nothing_to_do_leaves_no_snapshot_and_reads_no_table(project, scanned):
    project.model("a", count(3), "audit: id UNIQUE")
    project.model("b", "FROM a", "kind: append")
    project.run()
    scanned.clear()
    assert (project.run().code, len(project.commits()), scanned) == (0, 2, [])


@pytest.mark.parametrize("kind", ["table", "append"])
def test_the_change_patterns_fail_and_leave_no_snapshot(project, kind):
    checks = "audit: row_count_change < 20%", "audit: distribution(status) STABLE(0.1)"
    project.model("orders", "FROM 'orders.csv'", f"kind: {kind}", *checks)
    paid = "id,status\n" + "".join(f"{n},paid\n" for n in range(20))
    project.write("orders.csv", paid)
    project.run()
    project.write("orders.csv", paid + "".join(f"{n},refunded\n" for n in range(20, 40)))
    report = project.run()
    assert (report.checks("main.orders"), report.values("main.orders")) == (["fail", "fail"], [100, 0.5])
    assert (project.commits(), project.column("SELECT count(*) FROM orders")) == (["Run main.orders"], [20])


def test_only_the_table_that_another_program_wrote_is_read_again(project, scanned):
    project.sql(
        "CREATE SCHEMA raw; CREATE TABLE raw.orders AS SELECT 1 AS id; CREATE TABLE raw.shops AS SELECT 1 AS id"
    )
    project.model("mart.orders", "FROM raw.orders")
    project.model("mart.stores", "FROM raw.shops")
    project.run()
    for write in ("INSERT INTO raw.orders VALUES (2)", "CREATE OR REPLACE TABLE raw.orders AS SELECT 3 AS id"):
        project.sql(write)
        scanned.clear()
        assert (project.run().written(), scanned) == ({"mart.orders"}, ['"_ondatra_db"."raw"."orders"'])


def test_a_change_behind_someone_elses_view_is_found(project):
    project.sql("CREATE TABLE source AS SELECT 1 AS id; CREATE VIEW seen AS FROM source")
    project.model("log", "FROM seen", "kind: append", "unique_key: id")
    project.run()
    project.sql("INSERT INTO source VALUES (2)")
    assert project.run()["main.log"]["rows"] == 2


def test_a_new_machine_trusts_what_was_committed_and_not_what_was_tampered_with(project, rival, scanned):
    for machine in (project, rival):
        machine.model("a", count(3))
        machine.model("b", count(3))
    project.run()
    project.sql("DELETE FROM b WHERE id = 0")
    scanned.clear()
    assert (rival.run().written(), scanned) == ({"main.b"}, ['"_ondatra_db"."main"."b"'])
    scanned.clear()
    assert (project.run().written(), scanned) == (set(), [])


def test_a_write_whose_snapshot_has_expired_is_still_found(project):
    project.model("a", count(3))
    project.run()
    project.sql("DELETE FROM a WHERE id = 0; CREATE TABLE later AS SELECT 1")
    project.sql(f"SELECT count(*) FROM ducklake_expire_snapshots('{project.lake.name}', versions => [2])")
    assert project.run().written() == {"main.a"}


def test_what_was_noted_of_another_lake_is_not_believed(project):
    project.model("a", count(3))
    project.run()
    project.lake.postgres.sql(
        "UPDATE ducklake_snapshot SET snapshot_time = now(); DELETE FROM ducklake_tag", project.lake.name
    )
    assert project.run().statuses() == {"main.a": "held"}


def test_watch_notices_another_programs_write(project):
    project.sql("CREATE TABLE source AS SELECT 1 AS id")
    project.model("a", "FROM source")
    with project.watch() as watching:
        watching.until("main.a", rows=1)
        project.sql("INSERT INTO source VALUES (2)")
        watching.until("main.a", rows=2, written=True)


def test_accumulated_rows_move_from_a_file_as_the_docs_say(project, tmp_path):
    project.model("log", "FROM 'day.csv'", "kind: append", "unique_key: id")
    project.write("day.csv", "id\n1\n")
    lake, project.database = project.database, None
    project.run()
    shutil.move(project.root / "ondatra.duckdb", tmp_path / "old.duckdb")
    project.sql(f"ATTACH '{tmp_path}/old.duckdb' AS old; COPY FROM DATABASE old TO {project.lake.name}; DETACH old")
    project.sql("COMMENT ON TABLE log IS 'Built by ondatra-tui'")
    project.database = lake
    for day in (2, 3):
        project.write("day.csv", f"id\n{day}\n")
        assert project.run()["main.log"]["rows"] == day


def test_a_newer_format_is_refused_untouched(project):
    project.model("a", rows("id", "1"))
    project.run()
    project.sql('UPDATE _ondatra."main.a" SET format = 99')
    done = project.call("run", "--force")
    assert (done.exit_code, len(project.commits())) == (2, 2)
    assert "upgrade ondatra-tui" in done.stderr
