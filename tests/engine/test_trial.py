"""A trial builds the models whatever their checks say, and commits nothing."""

from contextlib import closing

import pytest

from ondatra_tui.workspace.task import Task
from tests.harness import count, rows

pytestmark = pytest.mark.portable


def in_trial(project, key, query):
    with (
        closing(project.workspace()) as workspace,
        Task(workspace, workspace.project()).trial({key}) as trial,
    ):
        statuses = {key: (result.status, trial.built(key)) for key, result in trial.results.items()}
        return statuses, trial.run(lambda conn: conn.rows(query), "reading")


def test_a_rejected_write_reaches_the_unedited_models_downstream(project):
    project.model("s.a", count(3), "audit: row_count < 5")
    project.model("s.b", "SELECT count(*) AS n FROM s.a")
    project.run()
    project.model("s.a", count(9), "audit: row_count < 5")
    assert in_trial(project, "s.b", "FROM s.b") == ({"s.a": ("failed", True), "s.b": ("ok", True)}, [(9,)])
    assert project.column("FROM s.b") == [3]
    assert project.run().statuses() == {"s.a": "failed", "s.b": "blocked"}


def test_a_check_that_throws_does_not_stop_a_trial(project):
    project.model("s.a", rows("x", "'a'"), "constraint: CHECK (x::INT > 0)")
    project.model("s.b", "FROM s.a")
    assert in_trial(project, "s.b", "FROM s.b") == ({"s.a": ("error", True), "s.b": ("ok", True)}, [("a",)])


def test_a_model_with_an_error_stays_as_stored_and_blocks_the_rest(project):
    project.model("s.a", count(3))
    project.model("s.b", "FROM s.a")
    project.run()
    project.model("s.a", "SELECT 'x'::INT AS id")
    statuses = {"s.a": ("error", False), "s.b": ("blocked", False)}
    assert in_trial(project, "s.b", "SELECT count(*) FROM s.a") == (statuses, [(3,)])


def test_a_first_load_with_a_bad_key_leaves_no_table(project):
    project.model("s.a", rows("id, v", "1, 1", "1, 2"), "kind: merge", "unique_key: id")
    assert in_trial(project, "s.a", "FROM duckdb_tables() WHERE table_name = 'a'") == ({"s.a": ("error", False)}, [])
