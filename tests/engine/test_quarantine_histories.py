"""Random deliveries, corrections, edits and kills: each row offered is loaded or set aside, never both nor twice.

For a longer search: ONDATRA_TEST_HISTORIES=100 pytest tests/engine/test_quarantine_histories.py
"""

import itertools
import shutil
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from tests.engine.stateful import try_histories

pytestmark = pytest.mark.seeded

KINDS = {
    "whole": (),
    "keyless": ("kind: append", "incremental: id"),
    "keyed": ("kind: append", "unique_key: id"),
    "merged": ("kind: merge", "unique_key: id"),
    "grouped": ("kind: partition", "group_key: day"),
}
ALLOW = 2
KILLED = """
import os, signal, sys
from ondatra_tui.cli import main
from ondatra_tui.store.session import Transaction
from ondatra_tui.write.quarantine import Quarantine

table, moment, *arguments = sys.argv[1:]
owner, name = (Quarantine, "write") if moment == "set aside" else (Transaction, "commit")
step = getattr(owner, name)

def killing(self, *args):
    if moment != "written" or self.model.table != table:
        step(self, *args)
    if self.model.table == table:
        os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

setattr(owner, name, killing)
main(arguments)
"""
MOMENTS = ("set aside", "written", "committed")
values = st.sampled_from([1, 2, 3, -1, -2, -9])


class Expected:
    """What one model should hold, as sets of rows (id, day, v). No source repeats an id."""

    def __init__(self, kind):
        self.kind, self.loaded, self.aside = kind, set(), set()

    def run(self, source, floor):
        """Takes a delivery, and says whether it commits."""
        loaded, aside, offered = self.loaded, self.aside, set(source)
        if self.kind == "whole":
            loaded = aside = set()
        elif self.kind == "grouped":
            for day in {row[1] for row in source}:
                group, here = ({row for row in rows if row[1] == day} for rows in (source, loaded))
                failing = {row for row in aside if row[1] == day and row[2] <= floor}
                if group in (here, here | failing):
                    offered -= group
                    aside = {row for row in aside if row[1] != day} | (group - here)
                else:
                    loaded, aside = loaded - here, {row for row in aside if row[1] != day}
        elif self.kind == "keyless":
            offered -= aside
        else:
            ids = {row[0] for row in source}
            aside = {row for row in aside if row[0] not in ids or row in source}
            offered |= aside
        if self.kind == "keyed":
            offered = {row for row in offered if row[0] not in {stored[0] for stored in loaded}}
        offered -= loaded
        good = {row for row in offered if row[2] > floor}
        if len(offered - good - aside) > ALLOW:
            return False
        if self.kind == "merged":
            loaded = {row for row in loaded if row[0] not in {new[0] for new in good}}
        self.loaded, self.aside = loaded | good, (aside | offered) - good
        return True


class Histories(RuleBasedStateMachine):
    schemas = (f"q{number}" for number in itertools.count())

    def __init__(self, project):
        super().__init__()
        self.project, self.schema = project, next(self.schemas)
        self.models = [Expected(kind) for kind in KINDS]
        self.ids, self.source, self.sent, self.floor = itertools.count(), [], [], 0
        self.send([(next(self.ids), 0, 1), (next(self.ids), 0, -1)])
        self.save()

    def teardown(self):
        shutil.rmtree(self.project.root / "models" / self.schema)

    def send(self, source):
        self.source = source
        self.sent.append(source)
        self.project.write("e.csv", "".join(f"{id_},{day},{v}\n" for id_, day, v in [("id", "day", "v"), *source]))

    def save(self):
        checks = [f"quarantine: v > {self.floor} ALLOW {ALLOW}"] if self.floor > -9 else []
        query = "FROM read_csv('e.csv', header = true, columns = {id: 'INT', day: 'INT', v: 'INT'})"
        for kind, directives in KINDS.items():
            self.project.model(f"{self.schema}.{kind}", query, *directives, *checks)

    def run_and_compare(self, *options):
        report = self.project.run(*options)
        with self.project.connect() as connection:
            tables = {name for (name,) in connection.execute("SELECT table_name FROM duckdb_tables()").fetchall()}
            for model in self.models:
                name = f"{self.schema}.{model.kind}"
                line = report[name]
                if model.kind == "keyless" and "both lacks a stored row and has an unknown one" in str(line["message"]):
                    continue  # it cannot tell a correction from a new row, and writes nothing
                assert line["status"] == ("ok" if model.run(self.source, self.floor) else "failed"), line
                loaded = connection.execute(f"FROM {name}").fetchall() if line["rows"] is not None else []
                query = f'SELECT id, day, v FROM _ondatra."quarantine/{name}"'
                aside = connection.execute(query).fetchall() if f"quarantine/{name}" in tables else []
                assert (Counter(loaded), Counter(aside)) == (Counter(model.loaded), Counter(model.aside)), name
                assert line["quarantined"] == len(aside)
                assert not set(loaded) & set(aside)
                if line["status"] == "ok" and model.kind != "keyed":  # an append ignores a row whose key it has
                    assert set(self.source) <= {*loaded, *aside}

    @rule(new=st.lists(st.tuples(st.integers(0, 2), values), max_size=4), keep=st.integers(0, 6), run=st.booleans())
    def deliver(self, new, keep, run):
        self.send([*self.source[::-1][:keep][::-1], *((next(self.ids), day, v) for day, v in new)])
        if run:
            self.run_and_compare()

    @rule(at=st.integers(0, 5), v=values)
    def correct(self, at, v):
        wanted = at % max(1, len(self.source))
        self.send([(*row[:2], v) if index == wanted else row for index, row in enumerate(self.source)])
        self.run_and_compare()

    @rule(back=st.integers(1, 6))
    def send_an_old_file_again(self, back):
        self.send(self.sent[-back:][0])
        self.run_and_compare()

    @rule(floor=st.sampled_from([0, 0, 1, -2, -10]))
    def edit_or_remove_the_check(self, floor):
        self.floor = floor
        self.save()
        self.run_and_compare()

    @rule(rehearse=st.booleans())
    def run(self, rehearse):
        if rehearse:
            self.project.run("--dry-run")
        self.run_and_compare("--force")

    @rule(kind=st.sampled_from(list(KINDS)), moment=st.sampled_from(MOMENTS), v=values)
    def kill_a_run(self, kind, moment, v):
        self.killed_run(kind, moment, v)
        self.run_and_compare()

    def killed_run(self, kind, moment, v):
        """Delivers a bad row, and says whether the run reached the moment at which it is killed."""
        self.send([*self.source[-1:], (next(self.ids), 1, v), (next(self.ids), 2, -9)])
        command = [sys.executable, "-c", KILLED, kind, moment, *self.project.arguments("run")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert "Traceback" not in done.stderr
        return done.returncode not in {0, 1}


def test_each_row_offered_is_loaded_or_set_aside_never_both_and_never_twice(project):
    try_histories(lambda: Histories(project), steps=10)


@pytest.mark.parametrize("moment", MOMENTS)
def test_a_killed_run_commits_its_loaded_and_its_quarantined_rows_together(project, moment):
    history = Histories(project)
    history.run_and_compare()
    assert history.killed_run("merged", moment, 3)
    tables = (f"{history.schema}.merged", f'_ondatra."quarantine/{history.schema}.merged"')
    expected = 2 if moment == "committed" else 1
    assert [project.column(f"SELECT count(*) FROM {table}") for table in tables] == [[expected], [expected]]
    history.run_and_compare()
