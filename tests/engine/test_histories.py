"""Random histories of edits, deliveries, failures and restarts, against a plain-Python oracle for every kind.

The oracle knows nothing of skipping, so each run also shows that a skipped model equals a forced one.
For a longer search: ONDATRA_TEST_HISTORIES=100 pytest tests/engine/test_histories.py
"""

import itertools
import shutil
from collections import Counter
from contextlib import suppress
from unittest.mock import patch

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule

from ondatra_tui.engine.options import RunOptions
from ondatra_tui.results import NoteKind
from ondatra_tui.store.session import Transaction
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task
from tests.engine.oracle import KINDS, WITH_KEY, Expected, Upstream
from tests.engine.stateful import try_histories

pytestmark = pytest.mark.seeded

kinds = st.sampled_from(list(KINDS))


class Crash(BaseException):
    pass


class Histories(RuleBasedStateMachine):
    schemas = (f"h{number}" for number in itertools.count())

    def __init__(self, project):
        super().__init__()
        self.project, self.schema = project, next(self.schemas)
        self.workspace = project.workspace()
        self.models = {kind: Expected(kind) for kind in KINDS}
        self.ids, self.sent = itertools.count(1), []
        self.upstream = Upstream()
        self.change_upstream()
        for model in self.models.values():
            self.save(model)

    def teardown(self):
        self.workspace.close()
        shutil.rmtree(self.project.root / "models" / self.schema)

    def change_upstream(self, **changes):
        source, wide, factor, zone = self.upstream = self.upstream._replace(**changes)
        self.sent.append(source)
        lines = [("id", "ts", "v", "x"), *((id_, ts, v, ts % 2) for id_, ts, v in source)]
        self.project.write("e.csv", "".join(",".join(map(str, line[: 4 if wide else 3])) + "\n" for line in lines))
        self.project.write("config/zone.sql", f"SET TimeZone = '{'Etc/GMT-1' if zone else 'UTC'}'")
        v = f"v::INT * {factor} + hour(TIMESTAMPTZ '2026-01-01 00:00:00Z')"
        file = "read_csv('e.csv', header = true, all_varchar = true)"
        self.project.model(
            f"{self.schema}.raw", f"SELECT * REPLACE ({v} AS v) FROM (SELECT COLUMNS(*)::INT FROM {file})"
        )

    def save(self, model, remark=""):
        checks = f"audit: v < {model.limit}", "warning: metric(coalesce(sum(v), 0)) > 5"
        self.project.model(
            f"{self.schema}.{model.kind}", model.query(self.schema) + remark, *KINDS[model.kind], *checks
        )

    def sweep(self, **options):
        project = self.workspace.project()
        return Run(Task(self.workspace, project, options=RunOptions(**options)), project.models.keys()).execute("run")

    def run_and_compare(self, way=None, kind=None):
        named = {f"{self.schema}.{each}" for each in ([kind] if kind else KINDS)}
        outcomes = self.sweep(**({way: named} if way else {}))
        with self.project.connect() as connection:
            for model in self.models.values():
                name = f"{self.schema}.{model.kind}"
                outcome = outcomes[name]
                assert outcome.status == model.run(self.upstream, way if name in named else None), outcome
                if model.kind == "view" and outcome.status != "ok":
                    continue
                assert outcome.rows == (None if model.rows is None else model.rows.total())
                if model.rows is not None:
                    cells = "*" if model.wide else "*, NULL"
                    stored = connection.execute(f'SELECT {cells} FROM {self.schema}."{model.kind}"').fetchall()
                    assert Counter(stored) == model.rows
                if outcome.status == "ok":
                    assert outcome.checks[1].value == sum(row[2] for row in model.rows.elements())
                if outcome.status == "ok" and (outcome.written or way == "force"):
                    of_delivery = (note for note in outcome.notes if "full refresh discards" not in note.text)
                    noted = sum(note.rows for note in of_delivery if note.kind is NoteKind.ROWS)
                    left_out = model.left_out(self.upstream)
                    assert noted == left_out if model.kind in WITH_KEY else noted >= left_out, outcome

    @rule(
        new=st.lists(st.tuples(st.integers(0, 5), st.sampled_from([0, 1, 1, 2, 3, 60])), max_size=3),
        keep=st.integers(0, 9),
        run=st.booleans(),
    )
    def deliver(self, new, keep, run):
        kept = self.upstream.source[::-1][:keep][::-1]
        self.change_upstream(source=(*kept, *((next(self.ids), ts, v) for ts, v in new)))
        if run:
            self.run_and_compare()

    @rule(v=st.integers(0, 4), shift=st.sampled_from([0, 0, -1, 1]))
    def correct(self, v, shift):
        source = self.upstream.source
        self.change_upstream(source=(*((id_, ts + shift, v) for id_, ts, _ in source[:1]), *source[1:]))

    @rule()
    def send_twice(self):
        self.change_upstream(source=self.upstream.source[:5] * 2)
        self.run_and_compare()

    @rule(back=st.integers(1, 6))
    def send_an_old_file_late(self, back):
        self.change_upstream(source=self.sent[-back:][0])
        self.run_and_compare()

    @rule()
    def send_other_columns(self):
        self.change_upstream(wide=not self.upstream.wide)
        self.run_and_compare()

    @rule(setting=st.booleans(), run=st.booleans())
    def edit_upstream_or_a_setting(self, setting, run):
        self.change_upstream(**{"zone": 1 - self.upstream.zone} if setting else {"factor": 3 - self.upstream.factor})
        if run:
            self.run_and_compare()

    @rule(
        kind=kinds,
        change=st.sampled_from([{"factor": 1}, {"factor": 2}, {"limit": 3}, {"limit": 100}, {"broken": True}, {}]),
    )
    def edit(self, kind, change):
        vars(self.models[kind]).update({"broken": False, **change})
        self.save(self.models[kind], remark=f" -- {change}")

    @rule(way=st.sampled_from([None, None, "force"]))
    def run(self, way):
        self.run_and_compare(way)

    @rule(way=st.sampled_from(["full_refresh", "forward_only"]), kind=kinds)
    def run_with_a_remedy(self, way, kind):
        self.run_and_compare(way, kind)

    @rule()
    def rehearse(self):
        self.sweep(dry_run=True)

    @rule(kind=kinds, committed=st.booleans(), forget=st.booleans())
    def crash_and_restart(self, kind, committed, forget):
        commit = Transaction.commit

        def crashing(transaction, *state):
            if committed or transaction.model.table != kind:
                commit(transaction, *state)
            if transaction.model.table == kind:
                raise Crash

        with patch.object(Transaction, "commit", crashing), suppress(Crash):
            self.sweep()
        self.workspace.close()
        if forget:
            shutil.rmtree(self.project.root / ".ondatra")
        self.workspace = self.project.workspace()
        self.run_and_compare()


def test_no_row_is_lost_or_doubled_and_no_failing_audit_commits(project):
    try_histories(lambda: Histories(project), steps=15)
