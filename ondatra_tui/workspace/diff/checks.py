"""Replays the checks that an edit adds or changes, and finds the windows that it takes beyond a limit."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from datetime import date

from ondatra_tui.advice.record import MIN_TO_PROMOTE
from ondatra_tui.advice.replay import Replay, backtest_points
from ondatra_tui.checks.check import Check
from ondatra_tui.diff_results import BreachedWindows, CheckReplay
from ondatra_tui.engine.options import RunContext
from ondatra_tui.errors import RefusedError
from ondatra_tui.measure.backtest import Backtester, BacktestRange
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.revisions import ModelPair
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection
from ondatra_tui.workspace.diff.builds import Built

Replays = Mapping[Check, Replay | str]
"""Each check's replay, or the reason why it has none."""


@dataclass(frozen=True)
class CheckComparer:
    """Compares one model's checks in two revisions."""

    context: RunContext
    pair: ModelPair
    before: Built | None
    after: Built

    def replays(
        self, history: Mapping[Check, Replay], incidents: Set[date], conn: Connection
    ) -> tuple[CheckReplay, ...]:
        """Replay each added or edited check on its history, or on a backtest if the history is too short to judge."""
        checks = [check for check in self.pair.edited_checks if check.rule]
        short = [check for check in checks if len(history[check].observations) < MIN_TO_PROMOTE]
        backtests = self._backtest(conn, self.after, short, incidents)
        replays = []
        for check in checks:
            replay, backtest, old = history[check], backtests.get(check), self._counterpart(check)
            earlier = history.get(old) if old else None
            if isinstance(backtest, Replay) and len(backtest.observations) > len(replay.observations):
                replay = backtest
                past = self._backtest(conn, self.before, [old]).get(old) if old else None
                earlier = past if isinstance(past, Replay) else None
            if replay.observations:
                replays.append(_judged(check, replay, old, earlier)._replace(backtested=replay is backtest))
            else:
                replays.append(CheckReplay(check, why_not=backtest if isinstance(backtest, str) else "it has no past"))
        return tuple(replays)

    def breached_windows(self, conn: Connection) -> tuple[BreachedWindows, ...]:
        """The windows that fail a check on the later rows, and do not fail the same check on the earlier ones."""
        checks = [check for check in self.after.model.checks if check.rule and check.rule.metric.window]
        later = self._backtest(conn, self.after, checks)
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
        kept = {(other.level, other.text) for other in self.after.model.checks}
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
    ) -> Replays:
        if not built or not checks:
            return {}
        model, version = built.model, built.version
        self.context.make_macros(conn, *map(self.after.model.reads_of, checks))
        columns = Columns(version.columns)
        table = MeasuredTable(conn, built.relation, model.table, columns, self.context.clock, version.rows)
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
    too_noisy = check.blocking and replay.noisy and len(replay.fired) > blocked_before
    return CheckReplay(check, len(replay.fired), len(replay.observations), fired_before, too_noisy=too_noisy)
