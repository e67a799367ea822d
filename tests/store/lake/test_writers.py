import json
import subprocess
import time

import pytest

from ondatra_tui.store import session
from ondatra_tui.store.backends.lake import LakeStore
from ondatra_tui.store.errors import Conflict
from ondatra_tui.store.session import Session
from tests.harness import count

pytestmark = pytest.mark.portable


def run_elsewhere(project):
    assert subprocess.run(project.command("run"), capture_output=True).returncode == 0


def feed(project, *ids):
    project.model("raw.log", "FROM 'feed.csv'", "kind: append", "incremental: id")
    project.write("feed.csv", "id\n" + "".join(f"{each}\n" for each in ids))


def loaded(project):
    return project.column("SELECT id FROM raw.log ORDER BY id")


@pytest.mark.parametrize("first_build", [True, False])
def test_the_writer_that_commits_second_plans_again_and_loads_only_the_rest(project, rival, before_commit, first_build):
    if not first_build:
        feed(project, 1)
        project.run()
    feed(project, 1, 2, 3)
    feed(rival, 1, 2)
    before_commit(lambda: run_elsewhere(rival))
    assert project.run()["raw.log"]["rows"] == 3
    assert loaded(project) == [1, 2, 3]
    assert project.column('SELECT count(*) FROM _ondatra."raw.log"') == [1]
    assert len(project.commits()) == 3 - first_build


def test_a_plan_that_is_outdated_before_its_transaction_is_made_again(project, rival, monkeypatch):
    feed(project, 1, 2)
    feed(rival, 3)
    transaction, due = Session.transaction, [rival]

    def late(self, cursor, model):
        if due:
            run_elsewhere(due.pop())
        return transaction(self, cursor, model)

    monkeypatch.setattr(Session, "transaction", late)
    assert project.run().code == 0
    assert loaded(project) == [1, 2, 3]


@pytest.mark.parametrize("kind", ["table", "view"])
def test_the_loser_does_not_repeat_the_winners_work(project, rival, before_commit, kind):
    for version in (1, 2):
        for machine in (project, rival):
            machine.model("a", count(version), f"kind: {kind}")
        before_commit(lambda: run_elsewhere(rival))
        report = project.run()
        assert (report.code, report.written(), report["main.a"]["rows"]) == (0, set(), version)
    assert project.commits() == ["Run main.a"] * 2


def test_a_commit_of_another_model_costs_no_second_try(project, rival, before_commit, monkeypatch):
    project.model("a", count(1))
    project.run()
    project.model("a", count(2))
    rival.model("b", count(1))
    before_commit(lambda: run_elsewhere(rival))
    monkeypatch.setattr(session, "MOST_PLANS", 1)
    assert project.run().written() == {"main.a"}


def test_our_commit_does_not_hide_a_write_made_just_before_it(project, before_commit):
    project.sql("CREATE TABLE source AS SELECT 1 AS id")
    project.model("a", "FROM source")
    before_commit(lambda: project.sql("INSERT INTO source VALUES (2)"))
    assert [project.run()["main.a"]["rows"] for _ in range(2)] == [1, 2]


def test_a_row_that_another_program_inserts_during_a_rewrite_is_not_lost(project, before_commit):
    feed(project, 1)
    project.run()
    feed(project, 1, 2.5)  # a wider type
    before_commit(lambda: project.sql("INSERT INTO raw.log VALUES (0)"))
    assert project.run().code == 0
    assert loaded(project) == [0, 1, 2.5]


def test_a_writer_that_always_loses_gives_up_and_says_why(project, monkeypatch):
    def lose(self, cursor, model):
        raise Conflict

    monkeypatch.setattr(LakeStore, "commit", lose)
    monkeypatch.setattr(session, "MOST_PLANS", 3)
    project.model("a", count(1))
    report = project.run()
    assert (report.code, project.commits()) == (1, [])
    assert "another writer came first 3 times" in report["main.a"]["message"]


def test_two_processes_that_race_load_each_row_once(project, rival):
    project.sql("CREATE TABLE source (id BIGINT)")
    kinds = {"a": ["kind: append", "incremental: id"], "b": ["kind: merge", "unique_key: id"], "c": []}
    for machine in (project, rival):
        for name, directives in kinds.items():
            machine.model(f"raw.{name}", "FROM source", *directives)
    for day in range(3):
        project.sql(f"INSERT INTO source FROM range({day * 100}, {day * 100 + 100})")
        racers = [subprocess.Popen(each.command("run", "--json"), stdout=subprocess.PIPE) for each in (project, rival)]
        lines = [json.loads(line) for racer in racers for line in racer.communicate()[0].splitlines()]
        assert [racer.returncode for racer in racers] == [0, 0]
        assert sorted(line["model"] for line in lines if line["written"]) == ["raw.a", "raw.b", "raw.c"]
    for name in kinds:
        assert project.column(f"SELECT id FROM raw.{name} ORDER BY id") == list(range(300))


def test_a_watcher_does_not_answer_another_copy_of_its_project(project, rival):
    project.model("a", count(1))
    rival.model("a", count(2))
    with project.watch() as watching:
        watching.until("main.a", written=True)
        run_elsewhere(rival)
        time.sleep(4.5)
    assert len(project.commits()) == 2
