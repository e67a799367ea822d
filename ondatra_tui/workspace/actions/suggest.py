"""Suggests warnings for a model from its committed table."""

from collections.abc import Sequence, Set
from datetime import date

from ondatra_tui.advice.candidates import candidates
from ondatra_tui.advice.proposals import Proposal, diversify, proposal
from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.evaluate import evaluate_one
from ondatra_tui.checks.measurement import Measurement, Verdict
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.engine.backtest import Backtester, BacktestRange, time_column
from ondatra_tui.engine.measuring import RuleMeasurer
from ondatra_tui.engine.previous import PreviousTable
from ondatra_tui.errors import RefusedError
from ondatra_tui.history.incidents import incident_days
from ondatra_tui.history.profiles import read_profiles
from ondatra_tui.project.edit import Edit
from ondatra_tui.project.model import Model
from ondatra_tui.project.native.rewrite import add_warnings
from ondatra_tui.project.project import Project
from ondatra_tui.results import HistoryPoint, TableVersion
from ondatra_tui.warehouse.measure.isolation import KnownFailures
from ondatra_tui.warehouse.measure.profiles import profile_table
from ondatra_tui.warehouse.measure.table import MeasuredTable
from ondatra_tui.workspace.actions.backtest import Report, on_committed_table
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.workspace import Workspace


def suggest(workspace: Workspace, project: Project, model: Model, listener: Listener) -> list[Proposal]:
    def work(table: MeasuredTable, version: TableVersion, report: Report) -> list[Proposal]:
        with workspace.history.reading() as db:
            incidents = incident_days(db, model.key)
            versions = read_profiles(db, model.key, periods=False, limit=365)
        sizes = [
            HistoryPoint(
                profile.at,
                Measurement(profile.rows),
                rolled_back=profile.rolled_back,
                incident=profile.at.date() in incidents,
            )
            for profile in versions
        ]
        return _proposals(table, model, version, incidents, sizes, report)

    return on_committed_table(workspace, project, model, listener, work)


def add_suggestions(workspace: Workspace, model: Model, proposals: Sequence[Proposal]) -> Edit:
    return add_warnings(workspace.root, model.path, [offer.text for offer in proposals])


def _proposals(
    table: MeasuredTable,
    model: Model,
    version: TableVersion,
    incidents: Set[date],
    sizes: list[HistoryPoint],
    report: Report,
) -> list[Proposal]:
    by, taken = _usable_time_column(model, version), {check.key for check in model.checks}
    possible = candidates(profile_table(table, version.rows), by) if version.rows else []
    checks = {Check(Level.WARNING, idea.text, 0, parse_rule(idea.text)): idea for idea in possible}
    checks = {check: idea for check, idea in checks.items() if check.key not in taken}
    rules = [check.rule for check in checks if check.rule]
    today = RuleMeasurer(table, PreviousTable(), KnownFailures(), [rule.metric for rule in rules]).measure(rules)

    def passes(rule: Rule | None) -> bool:
        return bool(
            rule
            and evaluate_one(rule, today[rule.metric].measurements[-1], table.clock.now)
            in {Verdict.PASS, Verdict.SKIPPED}
        )

    hopeful = [check for check, idea in checks.items() if idea.learned or passes(check.rule)]
    pasts = {check: sizes for check in hopeful if checks[check].learned and not by}
    for run in (
        Backtester(table, model, version, BacktestRange(by)).run(hopeful, report, profiles=False).checks if by else ()
    ):
        pasts[run.check] = [
            HistoryPoint(r.window.date, r, reconstructed=True, incident=r.window.date.date() in incidents)
            for r in run.measurements
            if r.window
        ]
    offers = [(checks[check], proposal(checks[check], pasts.get(check, []))) for check in hopeful]
    return diversify([(candidate, offer) for candidate, offer in offers if offer and passes(offer.replay.rule)])


def _usable_time_column(model: Model, version: TableVersion) -> str | None:
    try:
        by = time_column(model, version)
    except RefusedError:
        return None
    return by if by.lower() in version.newest else None
