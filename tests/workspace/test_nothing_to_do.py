"""A run that finds nothing to do works from caches, which must never hide a change."""

import subprocess
import sys

import pytest

from tests.harness import count

pytestmark = pytest.mark.file_only


@pytest.fixture
def built(project):
    project.write("a.csv", "id\n1\n")
    project.model("s.a", "FROM read_csv('a.csv')", "audit: row_count < 3", "warning: CHECK (id > 0)")
    project.model("s.b", "FROM s.a")
    assert project.run().written() == {"s.a", "s.b"}
    return project


def test_it_imports_no_library_that_it_does_not_need(built):
    command = [sys.executable, "-X", "importtime", *built.command("run")[1:]]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "2 ok" in done.stdout and "click" in imported
    assert not imported & {"numpy", "textual", "tomlkit"}


@pytest.mark.parametrize("cache", ["parses.json", "database.seen.json"])
@pytest.mark.parametrize("damage", ["", "[1, 2", "[]", '{"0.3.0": 3}'])
def test_a_damaged_cache_changes_nothing(built, cache, damage):
    built.write(f".ondatra/{cache}", damage)
    report = built.run()
    assert (report.code, report.written(), report.checks("s.a")) == (0, set(), ["pass", "pass"])


def test_a_database_that_is_held_is_still_named(built):
    holder = [sys.executable, "-c", "import duckdb; c = duckdb.connect('ondatra.duckdb'); print(flush=True); input()"]
    with subprocess.Popen(holder, cwd=built.root, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        done = built.call("run", "--wait", "0")
        process.communicate(b"\n")
    assert done.exit_code == 2 and str(process.pid) in done.stderr


def test_a_save_that_changes_what_a_model_needs_changes_the_order(project):
    project.model("s.a", count(1))
    project.model("s.b", count(1))
    workspace = project.workspace()
    assert list(workspace.project().models) == ["s.a", "s.b"]
    project.model("s.a", count(22))
    assert "22" in workspace.project().models["s.a"].query
    project.model("s.a", "FROM s.b")
    assert list(workspace.project().models) == ["s.b", "s.a"]
    project.model("s.b", "FROM s.a")
    assert "cycle" in workspace.project().models["s.a"].problem.message
    project.model("s.b", count(333))
    assert workspace.project().models["s.a"].problem is None
