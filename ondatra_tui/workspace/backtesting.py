"""Backtests a model's checks and suggests new ones. Both read its committed table."""

from collections.abc import Callable, Sequence, Set
from datetime import date
from typing import TypeVar

from ondatra_tui.advice.candidates import candidates
from ondatra_tui.advice.proposals import Proposal, proposal, varied
from ondatra_tui.checks.check import Check, Level, Rule
from ondatra_tui.checks.clock import Clock
from ondatra_tui.checks.grammar import parse_rule
from ondatra_tui.checks.judge import judge
from ondatra_tui.checks.reading import Reading, Verdict
from ondatra_tui.engine.backtest import Backtester, Span, time_column
from ondatra_tui.engine.crew import alone
from ondatra_tui.engine.examiner import rules
from ondatra_tui.engine.options import Context, Options
from ondatra_tui.engine.profiling import gauge_for
from ondatra_tui.errors import Refused
from ondatra_tui.history.backtests import record_backtest
from ondatra_tui.history.incidents import incident_days
from ondatra_tui.history.profiles import read_profiles, record_profiles
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.rewrite import Edit, add_warnings
from ondatra_tui.results import Backtest, Point, Progress, Version
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.gauge import Gauge
from ondatra_tui.warehouse.profiles import profile_table
from ondatra_tui.warehouse.survey import Faults, Past, Survey
from ondatra_tui.workspace.events import Event, Listener, Waiting
from ondatra_tui.workspace.running import Run
from ondatra_tui.workspace.workspace import Workspace

__all__ = ["Proposal", "adding", "backtest", "suggest"]

T = TypeVar("T")
Report = Callable[[Progress], None]


def backtest(workspace: Workspace, project: Project, model: Model, span: Span, listener: Listener) -> Backtest:
    span.checked()

    def work(gauge: Gauge, version: Version, report: Report) -> Backtest:
        return Backtester(gauge, model, version, span).run(model.checks, report)

    result = _on_table(workspace, project, model, listener, work)
    with workspace.history.writing() as db:
        record_backtest(db, result)
        record_profiles(db, model.key, result.version.content, result.profiles)
    return result


def _on_table(
    workspace: Workspace,
    project: Project,
    model: Model,
    listener: Listener,
    work: Callable[[Gauge, Version, Report], T],
) -> T:
    """Bring the model up to date with the watcher's safeguards, and then run `work` on its table."""

    def pass_on(event: Event) -> None:
        if isinstance(event, Progress | Waiting):
            listener(event)

    options = Options(cautious=True, volatile=frozenset())
    outcome = Run(workspace, project, project.upstream([model.key]), options, pass_on).go("backtest")[model.key]
    with workspace.session(project, listener, read_only=True) as session:
        state = session.state(model.key)
        if state is None or outcome.rows is None or model.problem:
            raise Refused(f"{model.name} has no table to look at: {outcome.message}")
        context = Context(project, session, options, Clock.at(workspace.clock(), session.instance.zone))
        stage = [Progress(f"reading {model.name}", 0, 1)]

        def job(cursor: Callable[[], Cursor]) -> T:
            for reads in model.check_reads.values():
                session.instance.make_macros(cursor(), project.macros_for(reads))
            return work(gauge_for(context, model, state.version, cursor()), state.version, stage.append)

        def tick(part: float) -> None:
            # A step is several statements, each of which starts from zero. The bar must not run backwards.
            at = len(stage) - 1  # the job's thread may add a step meanwhile
            stage[at] = stage[at]._replace(part=max(part, stage[at].part))
            listener(stage[at])

        return alone(session, job, tick)


def suggest(workspace: Workspace, project: Project, model: Model, listener: Listener) -> list[Proposal]:
    def work(gauge: Gauge, version: Version, report: Report) -> list[Proposal]:
        with workspace.history.reading() as db:
            incidents = incident_days(db, model.key)
            versions = read_profiles(db, model.key, periods=False, limit=365)
        sizes = [
            Point(
                profile.at,
                Reading(profile.rows),
                rolled_back=profile.rolled_back,
                incident=profile.at.date() in incidents,
            )
            for profile in versions
        ]
        return _proposals(gauge, model, version, incidents, sizes, report)

    return _on_table(workspace, project, model, listener, work)


def adding(workspace: Workspace, model: Model, proposals: Sequence[Proposal]) -> Edit:
    return add_warnings(workspace.root, model.path, [offer.text for offer in proposals])


def _proposals(
    gauge: Gauge, model: Model, version: Version, incidents: Set[date], sizes: list[Point], report: Report
) -> list[Proposal]:
    by, taken = _usable_time_column(model, version), {check.key for check in model.checks}
    possible = candidates(profile_table(gauge, version.rows), by) if version.rows else []
    checks = {Check(Level.WARNING, idea.text, 0, parse_rule(idea.text)): idea for idea in possible}
    checks = {check: idea for check, idea in checks.items() if check.key not in taken}
    today = Survey(gauge, Faults(), Past()).take(rules(checks))

    def passes(rule: Rule | None) -> bool:
        return bool(rule and judge(rule, today[rule.measure.key].readings, gauge.clock.now).verdict is Verdict.PASS)

    hopeful = [check for check, idea in checks.items() if idea.learned or passes(check.rule)]
    pasts = {check: sizes for check in hopeful if check.key == "row_count()" and checks[check].learned}
    for run in Backtester(gauge, model, version, Span(by)).run(hopeful, report, profiles=False).checks if by else ():
        pasts[run.check] = [
            Point(r.end, r, reconstructed=True, incident=r.end.date() in incidents) for r in run.readings if r.end
        ]
    offers = [(checks[check], proposal(checks[check], pasts.get(check, []))) for check in hopeful]
    return varied([(candidate, offer) for candidate, offer in offers if offer and passes(offer.replay.rule)])


def _usable_time_column(model: Model, version: Version) -> str | None:
    try:
        by = time_column(model, version)
    except Refused:
        return None
    return by if by.lower() in version.newest else None
