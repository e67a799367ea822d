import pytest

from ondatra_tui.workspace.events import ErrorEvent
from ondatra_tui.write.writers import Writer
from tests.harness import count
from tests.lakes import PASSWORD, loading

pytestmark = pytest.mark.portable


def test_a_catalog_that_is_down_is_named_without_its_password(project, postgres):
    project.model("a", count(1))
    with postgres.stopped():
        done = project.call("run")
    assert done.exit_code == 2
    assert f"cannot open ducklake:postgres:dbname={project.lake.name}" in done.stderr
    assert "Connection refused" in done.stderr
    assert PASSWORD not in done.output


@pytest.mark.parametrize("moment", ["write", "commit"])
@pytest.mark.parametrize("comes_back", [False, True])
def test_a_catalog_that_goes_mid_run_is_no_fault_of_the_model(
    project, postgres, before_commit, monkeypatch, moment, comes_back
):
    def go_away():
        postgres.stop()
        if comes_back:
            postgres.start()

    project.model("a", count(3), "kind: append")
    with monkeypatch.context() as patch:
        if moment == "write":
            carry_out = Writer.apply
            patch.setattr(Writer, "apply", lambda *args: go_away() or carry_out(*args))
        else:
            before_commit(go_away)
        done = project.call("run", "--json")
    if not comes_back:
        postgres.start()
    assert (done.exit_code, done.stdout) == (2, "")
    assert "ducklake:postgres:dbname=" in done.stderr
    assert PASSWORD not in done.stderr
    assert (project.run()["main.a"]["rows"], project.commits()) == (3, ["Run main.a"])


def test_watch_says_that_the_catalog_is_gone_and_recovers_by_itself(project, postgres):
    project.model("a", count(1))
    with project.watch() as watching:
        watching.until("main.a", rows=1)
        with postgres.stopped():
            project.model("a", count(2))
            watching.event(lambda event: isinstance(event, ErrorEvent))
        watching.until("main.a", rows=2, written=True)
    assert PASSWORD not in repr(watching.heard)


def test_the_password_is_in_no_output_file_or_file_name(project, postgres):
    project.model("a", count(1), "warning: row_count > 5")
    project.model("b", "FROM nowhere")
    project.database = f"ducklake:postgres://otter:{PASSWORD}@127.0.0.1:{postgres.port}/{project.lake.name}"
    commands = [("run", "--junit", project.root / "junit.xml"), ("run", "--json"), ("status",), ("history", "a")]
    commands += [("sql", f"FROM {each}()") for each in ("duckdb_databases", "duckdb_secrets")]
    said = "".join(project.call(*command).output for command in commands)
    assert project.lake.name in said
    assert PASSWORD not in said
    for file in filter(lambda path: path.is_file(), project.root.rglob("*")):
        assert PASSWORD.encode() not in bytes(file) + file.read_bytes()


def test_a_wrong_password_is_not_repeated(project):
    project.database = project.database.replace(PASSWORD, "'not; the & one'")
    project.model("a", count(1))
    done = project.call("run")
    assert done.exit_code == 2
    assert "password authentication failed" in done.stderr
    assert "the & one" not in done.stderr


def test_a_catalog_without_a_lake_asks_for_a_data_path_and_a_secret_can_give_it(project, postgres, tmp_path):
    project.model("a", count(1))
    project.database = postgres.address(postgres.new_database())
    assert "DATA_PATH" in project.call("run").stderr
    catalog, project.database = project.database.removeprefix("ducklake:"), "ducklake:shop"
    secret = f"CREATE SECRET shop (TYPE ducklake, METADATA_PATH '{catalog}', DATA_PATH '{tmp_path}/shop/')"
    project.write("config/00_lake.sql", loading("ducklake", "postgres_scanner") + secret)
    assert project.run().written() == {"main.a"}
    assert list((tmp_path / "shop").rglob("*.parquet"))
    with postgres.stopped():
        done = project.call("run")
    assert done.exit_code == 2
    assert PASSWORD not in done.output
