"""Read-only queries on the tables, and helpers for accepting audits and ranking drift."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from ondatra_tui.advice.drift import Drift, ranked_drift
from ondatra_tui.checks.check import Level
from ondatra_tui.checks.clock import MICROS, wall_micros
from ondatra_tui.checks.reading import Verdict
from ondatra_tui.engine.backtest import time_column
from ondatra_tui.engine.crew import alone
from ondatra_tui.errors import Invalid, Refused
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import CheckResult, Outcome, Profile, Progress, Status, Table
from ondatra_tui.sql.references import references
from ondatra_tui.sql.tokens import code, tokenize
from ondatra_tui.sql.types import is_time
from ondatra_tui.warehouse import rows
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.workspace import WAIT_SECONDS, Workspace


def query(
    workspace: Workspace,
    project: Project,
    sql: str,
    take: Callable[[Table], None],
    listener: Listener,
    wait: float = WAIT_SECONDS,
) -> None:
    """Run a read-only query, and pass the result to `take` in batches."""
    reads = project.config.resolve(references(sql))
    with workspace.session(project, listener, wait, read_only=True) as session:

        def read(cursor: Callable[[], Cursor]) -> None:
            session.instance.make_macros(cursor(), project.macros_for(reads))
            for batch in rows.stream(cursor(), sql[: code(tokenize(sql))[-1].end]):
                take(batch)

        alone(session, read, lambda part: listener(Progress("querying", 0, 1, part)))


def preview(workspace: Workspace, project: Project, model: Model, listener: Listener, limit: int = 100) -> Table:
    """Return the first rows of a model's committed table, with long cells cut. A UserError says why there are none."""
    with workspace.session(project, listener, wait=0, read_only=True) as session:
        if session.relation(model.key) is None:
            raise Refused(f"{model.name} has no table yet")

        def read(cursor: Callable[[], Cursor]) -> Table:
            with suppress(Invalid):  # only a view needs them, and will say so
                session.instance.make_macros(cursor(), project.macros_for(model.reads))
            return rows.excerpt(cursor(), cursor().columns(model.relation), model.relation, limit)

        return alone(session, read, lambda part: listener(Progress(f"reading {model.name}", 0, 1, part)))


def time_columns(workspace: Workspace, project: Project, model: Model, listener: Listener) -> tuple[list[str], bool]:
    """Return the time columns that a backtest can use, and whether the first is the obvious choice."""
    with workspace.session(project, listener, read_only=True) as session:
        state = session.state(model.key)
    if state is None:
        raise Refused(f"{model.name} has no table yet")
    names = [name for name, type_ in state.version.columns if is_time(type_)]
    try:
        evident = time_column(model, state.version)
    except Refused:
        if not names:
            raise
        return names, False
    return [evident, *(name for name in names if name.lower() != evident.lower())], True


def acceptable(outcome: Outcome | None) -> list[CheckResult]:
    """Return the failing audits, if accepting them would make the model ok."""
    checks = outcome.checks if outcome and outcome.status is Status.FAILED else ()
    stops = [check for check in checks if check.check.gates and check.verdict in {Verdict.FAIL, Verdict.ERROR}]
    return stops if all(stop.check.level is Level.AUDIT and stop.verdict is Verdict.FAIL for stop in stops) else []


def up_to_date(periods: Sequence[Profile], outcome: Outcome | None) -> bool:
    """Return whether the period profiles are current. They show a change far sooner than whole-table profiles,
    but only a windowed check keeps adding them: those from a backtest fall behind as data arrives."""
    if len(periods) < 2 or outcome is None or outcome.version is None:
        return len(periods) > 1
    end, length = wall_micros(periods[-1].at), periods[-1].period * MICROS
    return any(abs(newest - end) < length // 2 for newest in outcome.version.newest.values())


def drifted(model: Model | None, before: Profile, after: Profile) -> list[Drift]:
    """Rank columns by drift, largest first. Keys come last, since new rows always have new keys."""
    measures = [check.rule.measure for check in model.checks if check.rule] if model else []
    unique = [measure.columns for measure in measures if measure.pattern in {"unique", "primary_key"}]
    keys = {names[0].lower() for names in [*unique, model.keys if model else ()] if len(names) == 1}
    drifts = ranked_drift(before, after)
    return [drift for drift in drifts if drift.after.name.lower() not in keys] + [
        drift._replace(distance=0.0, note="a key") for drift in drifts if drift.after.name.lower() in keys
    ]
