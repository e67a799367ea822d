"""The watcher sees files however they are laid out and replaced."""

import shutil
import time

import pytest

from ondatra_tui.workspace.events import ErrorEvent, Finished
from tests.harness import Project, count

pytestmark = pytest.mark.portable


def settled(watch):
    """Until a lookout is in place, it makes up for what it may have missed. That would hide a blind one."""
    watch.event(lambda event: isinstance(event, Finished))
    time.sleep(0.45)


@pytest.mark.parametrize("folder", ["my [old] project", ".venv/node_modules/it's"])
def test_models_data_and_golden_files_are_watched_under_any_path(tmp_path, folder):
    project = Project(tmp_path / folder)
    project.write("data/a/1.csv", "x\n1\n")
    project.write("tests/expected.csv", "x\n1\n")
    project.model("s.a", "FROM 'data/*/*.csv'", "warning: golden('tests/expected.csv')")
    with project.watch() as watch:
        settled(watch)
        project.write("data/a/2.csv", "x\n2\n")
        watch.until("s.a", rows=2, warned=True)
        project.write("tests/expected.csv", "x\n1\n2\n")
        watch.until("s.a", warned=False, written=False)
        project.model("s.a", count(3))
        watch.until("s.a", rows=3)


def test_a_data_folder_may_come_late_and_be_swapped(project):
    project.model("s.a", "FROM 'data/in/today/*.csv'")
    with project.watch() as watch:
        settled(watch)
        project.write("data/in/today/1.csv", "x\n1\n")
        settled(watch)
        project.write("data/next/today/1.csv", "x\n1\n2\n")
        (project.root / "data/in").rename(project.root / "data/old")
        (project.root / "data/next").rename(project.root / "data/in")
        watch.until("s.a", rows=2)
        settled(watch)
        project.write("data/in/today/2.csv", "x\n3\n")
        watch.until("s.a", rows=3)


def test_a_data_file_may_be_named_like_our_own(project):
    project.write("source.duckdb", "")
    project.model("s.a", "SELECT size FROM read_blob('source.duckdb')")
    with project.watch() as watch:
        settled(watch)
        (project.root / "source.duckdb").touch()
        watch.until("s.a", written=True)


def test_models_may_be_removed_and_made_again(project):
    project.model("s.a", count(1))
    with project.watch() as watch:
        settled(watch)
        shutil.rmtree(project.root / "models")
        project.model("s.a", count(2))
        watch.until("s.a", rows=2)
        settled(watch)
        project.model("s.a", count(3))
        watch.until("s.a", rows=3)


def test_linked_models_and_folders_are_followed(project, tmp_path):
    elsewhere = Project(tmp_path / "elsewhere")
    (project.root / "models/file.sql").symlink_to(elsewhere.model("file", count(1)))
    (project.root / "models/folder").symlink_to(elsewhere.model("folder.a", count(1)).parent)
    with project.watch() as watch:
        settled(watch)
        elsewhere.model("file", count(2))
        watch.until("main.file", rows=2)
        settled(watch)
        elsewhere.model("folder.a", count(2))
        watch.until("folder.a", rows=2)


@pytest.mark.parametrize("broken", ["CREATE MACRO size( AS", "SET nonsense = 1"])
def test_config_may_break_and_be_mended(project, broken):
    project.write("config/m.sql", "CREATE MACRO size() AS 1")
    project.model("s.a", "FROM range(size())")
    with project.watch() as watch:
        watch.until("s.a", rows=1)
        project.write("config/m.sql", broken)
        assert "config/m.sql:1" in watch.event(lambda event: isinstance(event, ErrorEvent)).message
        project.write("config/m.sql", "CREATE MACRO size() AS 2")
        watch.until("s.a", rows=2)


def test_a_checkout_that_changes_a_hundred_files_ends_on_the_last_of_them(project):
    def check_out(step):
        for n in range(100):
            (project.root / f"models/s/m{n}.sql").unlink(missing_ok=True)
            project.model(f"s.m{n}", f"SELECT x + {step} AS x FROM {f's.m{n - 1}' if n else '(SELECT 0 AS x)'}")
            time.sleep(0.001)

    project.model("s.done", "SELECT x FROM s.m99 WHERE x = 200")
    with project.watch() as watch:
        check_out(1)
        check_out(2)
        watch.until("s.done", rows=1, timeout=60)
