"""Compares one model in two revisions: its rows, its edited checks, and the windows that an edit makes fail."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import NamedTuple, TypeVar

from ondatra_tui.advice.replay import MIN_TO_PROMOTE, Replay, backtest_points
from ondatra_tui.checks.check import Check
from ondatra_tui.compare.table_diff import table_diff
from ondatra_tui.diff_results import BreachedWindows, Change, CheckReplay, ModelDiff, TableDiff
from ondatra_tui.engine.scheduler import Trial
from ondatra_tui.errors import RefusedError
from ondatra_tui.measure.backtest import Backtester, BacktestRange
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.project.revisions import ModelPair
from ondatra_tui.results import ModelResult, TableVersion
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.workspace.actions.history import real_days, replays
from ondatra_tui.workspace.workspace import Workspace
from ondatra_tui.write.column_types import Side, common_type

T = TypeVar("T")

EXTERNAL_NOTE = "diff is not for external models, whose tables another program builds"
_REBUILT_NOTE = "both sides were rebuilt from the sources, so rows that only the stored table holds are not compared"


class Built(NamedTuple):
    """A model's rows in one revision."""

    model: Model
    relation: str
    version: TableVersion


@dataclass(frozen=True)
class ModelComparison:
    """Compares a pair of models in the later revision's trial. A side is None if it does not exist or has no table."""

    workspace: Workspace
    trial: Trial
    pair: ModelPair
    before: Built | None
    after: Built | None
    failures: KnownFailures  # the steps that threw, by the name of what they compare

    def diff(self, result: ModelResult | None, why_no_rows: str | None) -> ModelDiff:
        pair, before, after = self.pair, self.before, self.after
        model, notes = pair.models[0], list[str]()
        old_name = pair.before.name if pair.before and pair.before.key != model.key else None
        diff = ModelDiff(model.key, model.name, _change(pair), result, None, old_name)
        if any(side.is_built_elsewhere for side in pair.models):
            notes.append(EXTERNAL_NOTE)
        elif why_no_rows:
            notes.append(f"rows are not compared, as {why_no_rows}")
        elif bool(before) == bool(pair.before) and bool(after) == bool(pair.after):
            diff = replace(diff, table=self._attempt("rows", self._compare_tables))
        if after and pair.edited_checks:
            diff = replace(diff, replays=self._attempt("checks", partial(self._replays, after)) or ())
        if before and after and (table := diff.table):
            notes += [_REBUILT_NOTE] if model.kind.is_incremental and not pair.same_logic else []
            if table.added or table.removed or table.changed:
                diff = replace(diff, windows=self._attempt("windows", partial(self._breached_windows, after)) or ())
        notes += [f"its {name} could not be compared: {why}" for name, why in self.failures.messages.items()]
        return replace(diff, removed_checks=tuple(pair.removed_checks), notes=tuple(notes))

    def _attempt(self, name: str, step: Callable[[Connection], T]) -> T | None:
        def job(conn: Connection) -> T | None:
            try:
                return self.failures.attempt(conn, name, partial(step, conn))
            except RetryTransaction:
                self.failures.messages.setdefault(name, "a check's query throws an error")
                raise

        return self.trial.run(job, f"comparing {self.pair.models[0].name}")

    def _compare_tables(self, conn: Connection) -> TableDiff:
        """A new or a deleted model is compared with an empty table."""
        before, after, either = self.before, self.after, self.after or self.before
        assert either
        old, new = (side.relation if side else f"(FROM {either.relation} LIMIT 0)" for side in (before, after))
        was, now = (Columns(side.version.columns if side else ()) for side in (before, after))
        key = _shared_key(self.pair.models, was or now, now or was)
        if before and after:
            is_same = after.model.kind.stores_rows and before.version.fingerprint == after.version.fingerprint
            if is_same or self.pair.same_logic:
                return TableDiff(before.version.rows, after.version.rows, key=key)
        if after and not after.model.kind.stores_rows:  # the diff reads it several times
            new, _ = conn.stage(f"FROM {new}")
        return replace(
            _diff_by(conn, old, new, was, now, key),
            schema=_schema_changes(was, now),
            reordered=[fold(name) for name in was if name in now] != [fold(name) for name in now if name in was],
        )

    def _replays(self, after: Built, conn: Connection) -> tuple[CheckReplay, ...]:
        """Replay each added or edited check on its history, or on a backtest if the history is too short to judge."""
        known = [(model.key, check) for model in reversed(self.pair.models) for check in model.checks]
        history = {check: replay for (_, check), replay in replays(self.workspace, known).items()}
        checks = [check for check in self.pair.edited_checks if check.rule]
        short = [check for check in checks if len(history[check].observations) < MIN_TO_PROMOTE]
        backtests = self._backtest(conn, after, short, real_days(self.workspace, after.model.key))
        judged = []
        for check in checks:
            replay, backtest, old = history[check], backtests.get(check), self._counterpart(check)
            earlier = history.get(old) if old else None
            if isinstance(backtest, Replay) and len(backtest.observations) > len(replay.observations):
                replay = backtest
                past = self._backtest(conn, self.before, [old]).get(old) if old else None
                earlier = past if isinstance(past, Replay) else None
            if replay.observations:
                judged.append(_judged(check, replay, old, earlier)._replace(backtested=replay is backtest))
            else:
                judged.append(CheckReplay(check, why_not=backtest if isinstance(backtest, str) else "it has no past"))
        return tuple(judged)

    def _breached_windows(self, after: Built, conn: Connection) -> tuple[BreachedWindows, ...]:
        """The windows that fail a check on the later rows, and do not fail the same check on the earlier ones."""
        checks = [check for check in after.model.checks if check.rule and check.rule.metric.window]
        later = self._backtest(conn, after, checks)
        failing = {
            check: replay.fired for check, replay in later.items() if isinstance(replay, Replay) and replay.fired
        }
        earlier = self._backtest(conn, self.before, list(failing))
        breached = []
        for check, fired in failing.items():
            if isinstance(past := earlier.get(check), Replay):
                dates = sorted({point.at for point in fired} - {point.at for point in past.fired})
                breached += [BreachedWindows(check, tuple(dates))] if dates else []
        return tuple(breached)

    def _counterpart(self, check: Check) -> Check | None:
        """The check as it was: the one with its metric, else with its pattern and columns. A blocking one is first."""
        assert check.rule
        old_checks = self.pair.before.checks if self.pair.before else ()
        kept = {(other.level, other.text) for other in self.pair.models[0].checks}
        subject = check.rule.metric.pattern, check.rule.metric.columns
        alike = [
            old
            for old in old_checks
            if old.rule and (old.level, old.text) not in kept
            if old.key == check.key or (old.rule.metric.pattern, old.rule.metric.columns) == subject
        ]
        return min(alike, key=lambda old: (old.key != check.key, not old.blocking), default=None)

    def _backtest(
        self, conn: Connection, built: Built | None, checks: Sequence[Check], incidents: Set[date] = frozenset()
    ) -> dict[Check, Replay | str]:
        """Return each check's replay, or the reason why it has none."""
        if not built or not checks:
            return {}
        model, version = built.model, built.version
        self.trial.context.make_macros(conn, *map(self.pair.models[0].reads_of, checks))
        columns = Columns(version.columns)
        table = MeasuredTable(conn, built.relation, model.table, columns, self.trial.context.clock, version.rows)
        try:
            result = Backtester(table, model, version, BacktestRange()).run(checks, lambda _: None, profiles=False)
        except RefusedError as error:
            return dict.fromkeys(checks, str(error).partition(";")[0])
        return {
            past.check: past.why_not or Replay(past.check.rule, backtest_points(past.measurements, incidents))
            for past in result.checks
            if past.check.rule
        }


def _judged(check: Check, replay: Replay, old: Check | None, earlier: Replay | None) -> CheckReplay:
    fired_before = len(earlier.fired) if earlier and earlier.observations else None
    blocked_before = (fired_before or 0) if old and old.blocking else 0  # a warning stopped no write
    too_noisy = check.blocking and replay.record.noisy and len(replay.fired) > blocked_before
    return CheckReplay(check, len(replay.fired), len(replay.observations), fired_before, too_noisy=too_noisy)


def _change(pair: ModelPair) -> Change:
    if not pair.before or not pair.after:
        return Change.NEW if pair.after else Change.DELETED
    if pair.before.key != pair.after.key:
        return Change.RENAMED
    return Change.EDITED if pair.edited else Change.DOWNSTREAM


def compare_rows(conn: Connection, model: Model, old: str, new: str) -> TableDiff:
    """Compare two sets of one model's rows."""
    was, now = conn.columns(old), conn.columns(new)
    return _diff_by(conn, old, new, was, now, _shared_key([model], was, now))


def _shared_key(models: Iterable[Model], was: Columns, now: Columns) -> tuple[str, ...]:
    """The first declared key whose columns both sides have."""
    keys = (key for model in models for key in model.declared_keys if all(name in was and name in now for name in key))
    return tuple(map(now.resolve, next(keys, ())))


def _diff_by(conn: Connection, old: str, new: str, was: Columns, now: Columns, key: tuple[str, ...]) -> TableDiff:
    """Where no type holds both sides' values of a column, they are compared as text."""
    shared = (name for name in now if name in was)
    types = {name: common_type(conn, name, Side(old, was[name]), Side(new, now[name])) or "VARCHAR" for name in shared}
    return table_diff(conn, old, new, types, key)


def _schema_changes(was: Columns, now: Columns) -> tuple[tuple[str, str | None, str | None], ...]:
    """A name that changed only its case counts too, since programs that read the table may mind."""
    old, new = dict(was), dict(now)
    return tuple((name, old.get(name), new.get(name)) for name in new | old if old.get(name) != new.get(name))
