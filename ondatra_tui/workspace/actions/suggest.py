"""Suggests warnings for a model from its committed table."""

from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from itertools import islice
from typing import NamedTuple

from ondatra_tui.advice.candidates import MOST_SUGGESTIONS, Suggester
from ondatra_tui.advice.columns import find_key
from ondatra_tui.advice.proposals import Proposal
from ondatra_tui.advice.replay import backtest_points
from ondatra_tui.checks.check import Check, Level, Metric
from ondatra_tui.checks.evaluate import evaluate
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.errors import RefusedError
from ondatra_tui.history.observations import record_backtest
from ondatra_tui.measure.backtest import Backtester, BacktestRange, time_column
from ondatra_tui.measure.measurer import Measurer
from ondatra_tui.measure.survey import repeated_share, survey_table
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.results import BacktestResult, CheckBacktest, HistoryPoint, Progress, TableVersion
from ondatra_tui.sql.types import is_time
from ondatra_tui.workspace.actions.backtest import Report, on_committed_table
from ondatra_tui.workspace.actions.history import profiles, real_days
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace


class Suggestions(NamedTuple):
    """The warnings suggested for a model, and the backtest of all that were tried."""

    proposals: list[Proposal]
    backtest: BacktestResult
    note: str | None = None  # why no time column was used


def suggest(task: Task, model: Model, by: str | None = None) -> Suggestions:
    """`by` names the time column, for a table that has several."""

    def work(table: MeasuredTable, version: TableVersion, report: Report) -> Suggestions:
        incidents = real_days(task.workspace, model.key)
        sizes = [
            HistoryPoint(
                one.at, Measurement(one.rows), rolled_back=one.rolled_back, incident=one.at.date() in incidents
            )
            for one in profiles(task.workspace, model.key, periods=False)
        ]
        column, note = _choose_time_column(table, model, version, by)
        span = BacktestRange(column)
        tester = _CandidateTester(table, Backtester(table, model, version, span) if column else None, incidents, sizes)
        proposals = _propose(tester, model, span, report) if version.rows else []
        return Suggestions(proposals, BacktestResult(model.key, version, tuple(tester.backtests.values()), ()), note)

    return on_committed_table(task, model, work)


def keep_backtest(workspace: Workspace, suggestions: Suggestions, chosen: Sequence[Proposal]) -> None:
    """Record the past of the chosen warnings, so that they have their readiness at once."""
    keys = {offer.replay.rule.metric.key for offer in chosen}
    checks = tuple(result for result in suggestions.backtest.checks if result.check.key in keys)
    with workspace.history.writing() as db:
        record_backtest(db, suggestions.backtest._replace(checks=checks))


@dataclass
class _CandidateTester:
    """Tries candidate checks on a table: in a backtest, or without a time column on the table as it is."""

    table: MeasuredTable
    backtester: Backtester | None
    incidents: Set[date]
    sizes: Sequence[HistoryPoint]  # the row counts of the table's earlier versions
    backtests: dict[str | None, CheckBacktest] = field(default_factory=dict)

    def pasts(self, texts: Sequence[str]) -> list[Sequence[HistoryPoint] | None]:
        checks = [Check(Level.WARNING, text, 0, parse_rule(text)) for text in texts]
        if not self.backtester:
            return [self._without_backtest(check) for check in checks]
        if untried := [check for check in checks if check.key not in self.backtests]:
            results = self.backtester.run(untried, lambda _: None, profiles=False).checks
            self.backtests |= {result.check.key: result for result in results}
        pasts = (backtest_points(self.backtests[check.key].measurements, self.incidents) for check in checks)
        return [past or self._without_backtest(check) for check, past in zip(checks, pasts, strict=True)]

    def _without_backtest(self, check: Check) -> Sequence[HistoryPoint] | None:
        assert check.rule
        metric = check.rule.metric
        if metric == Metric("row_count"):
            return self.sizes
        measured = Measurer(self.table, {metric: ""}).measure([check.rule])
        verdict = evaluate(check, measured[metric].measurements, self.table.clock.now).verdict
        return [] if verdict in {Verdict.PASS, Verdict.SKIPPED} else None


def _propose(tester: _CandidateTester, model: Model, span: BacktestRange, report: Report) -> list[Proposal]:
    table, steps = tester.table, MOST_SUGGESTIONS + 2
    report(Progress(f"surveying {model.name}", 0, steps))
    survey = survey_table(table, span.by, span.last)
    report(Progress(f"looking for the key of {model.name}", 1, steps))
    key = find_key(survey, partial(repeated_share, table))
    existing = [check.rule.metric for check in model.checks if check.rule]
    taken, proposals = {metric.key for metric in existing}, []
    # Those that the model already has count towards the limit, so that asking again does not bring 16 more.
    for done, offer in enumerate(islice(Suggester(survey, key, existing, tester.pasts).proposals(), MOST_SUGGESTIONS)):
        report(Progress(f"backtesting checks for {model.name}", done + 3, steps))
        if offer.replay.rule.metric.key not in taken:
            proposals.append(offer)
    return proposals


def _choose_time_column(
    table: MeasuredTable, model: Model, version: TableVersion, by: str | None
) -> tuple[str | None, str | None]:
    """The time column to use, or else None and the reason."""
    try:
        column = table.find(by or time_column(model, version))
    except RefusedError as refusal:
        has_times = any(is_time(type_) for _, type_ in version.columns)
        why = str(refusal) if has_times else f"{refusal}; if it keeps dates as text or numbers, cast them in its query"
    else:
        if by and not is_time(table.fields[column]):
            raise RefusedError(f"{column} is {table.fields[column]}, and --by takes a date or a timestamp column")
        if table.time_range(column).newest is not None:
            return column, None
        why = f"{column} holds no value up to now"
    return None, f"No checks by day, as {why}"
