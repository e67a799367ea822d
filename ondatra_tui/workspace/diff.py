"""Compares the working files with an earlier revision, for `diff` and the Changes tab. It commits nothing."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import NamedTuple, TypeVar

from ondatra_tui.advice.replay import MIN_TO_PROMOTE, Replay, backtest_points
from ondatra_tui.checks.check import Check
from ondatra_tui.compare.table_diff import table_diff
from ondatra_tui.diff_results import BreachedWindows, Change, CheckReplay, ModelDiff, TableDiff
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.results import not_run_result
from ondatra_tui.engine.scheduler import Scheduler, Trial, trial_run
from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.measure.backtest import Backtester, BacktestRange
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.measure.table import MeasuredTable
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import ModelPair, affected_models
from ondatra_tui.results import ModelResult, Progress, Status, TableVersion
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.revisions import earlier_config, keep_rows, not_switched
from ondatra_tui.workspace.actions.history import real_days, replays
from ondatra_tui.workspace.events import Event, Waiting
from ondatra_tui.workspace.task import Task
from ondatra_tui.workspace.workspace import Workspace
from ondatra_tui.write.column_types import Side, common_type

T = TypeVar("T")

_EXTERNAL_NOTE = "diff is not for external models, whose tables another program builds"
_REBUILT_NOTE = "both sides were rebuilt from the sources, so rows that only the stored table holds are not compared"
_CONFIG_NOTE = (
    "config/ now creates other types, tables, views or macros in a named schema. "
    "Both sides were built with the present ones, so their effect is not shown"
)


class ProjectDiff(NamedTuple):
    """What an edit does to each model that it affects, in dependency order."""

    models: tuple[ModelDiff, ...] = ()
    notes: tuple[str, ...] = ()


class Built(NamedTuple):
    """A model's rows in one revision."""

    model: Model
    relation: str
    version: TableVersion


def refuse_external(models: Collection[Model]) -> None:
    """Raise if all of these models are external."""
    if models and all(model.is_built_elsewhere for model in models):
        raise RefusedError(_EXTERNAL_NOTE)


class Comparison:
    """Builds the earlier revision, keeps its rows, builds the later one over it, and compares the two.

    A stored table that is up to date for a revision is not built again. An incremental model whose logic differs is
    rebuilt from its sources both times, since its stored rows came from only one of the revisions.
    """

    def __init__(self, task: Task, before: Project, keys: Set[str] | None = None) -> None:
        """The task has the later revision. With `keys`, only those of the affected models are compared."""
        self.task = task
        self.before = replace(before, locate=task.project.locate)
        if production := task.workspace.production:
            production.files.include(before)
        self.keys = keys
        self._cancelled = False
        self._affected: Mapping[str, ModelPair] = {}
        self._earlier, self._later = Scheduler((), {}, self._on_event), Scheduler((), {}, self._on_event)
        self._failures: defaultdict[str, KnownFailures] = defaultdict(KnownFailures)

    def cancel(self) -> None:
        """Make `execute` raise Cancelled at its next event, and free the database. Safe to call from any thread."""
        self._cancelled = True

    def execute(self) -> ProjectDiff:
        task = replace(self.task, listener=self._on_event)
        notes = (_CONFIG_NOTE,) if not_switched(task.project.config, self.before.config) else ()
        if not self._pairs(task.project):
            return ProjectDiff((), notes)
        with task.session() as session:
            context = task.context(session)
            pairs = self._pairs(context.project)
            loads = self._real_loads(context, pairs)
            while True:  # an error that aborts the transaction starts it over, without the step that threw
                with session.start_dry_run() as dry_run, suppress(RetryTransaction):
                    return ProjectDiff(self._compare(replace(context, session=dry_run), pairs, loads), notes)

    def _pairs(self, after: Project) -> Mapping[str, ModelPair]:
        """The models to compare, when both revisions are linked against this one's catalog."""
        self.before = self.before.with_catalog(after.catalog)
        self._affected = affected_models(self.before, after)
        return {key: pair for key, pair in self._affected.items() if self.keys is None or key in self.keys}

    def _on_event(self, event: Event) -> None:
        if self._cancelled:
            raise Cancelled
        if isinstance(event, Progress | Waiting):
            self.task.listener(event)

    def _real_loads(self, context: RunContext, pairs: Mapping[str, ModelPair]) -> dict[str, ModelResult]:
        """The results that the comparison cannot give, since it rebuilds incremental models.

        A real run may hold one, and applies an edited quarantine only to new rows.
        """
        states = {
            key: state
            for key, pair in pairs.items()
            if pair.after and not pair.same_logic and (state := context.contents.state(key))
            if state.kind.is_incremental
        }
        edited = {key for key, state in states.items() if state.version.upstream_hash != context.project.lineages[key]}
        loaded = {key for key in states if pairs[key].only_quarantine_edited}
        if not (edited or loaded):
            return {}
        with trial_run(context, edited | loaded, self._on_event) as trial:
            return {key: one for key, one in trial.results.items() if key in loaded or one.status is Status.HELD}

    def _compare(
        self, context: RunContext, pairs: Mapping[str, ModelPair], loads: Mapping[str, ModelResult]
    ) -> tuple[ModelDiff, ...]:
        differing = {key: pair.before for key, pair in pairs.items() if pair.before and not pair.same_logic}
        earlier = self._earlier_rows(context, differing)
        later_keys = context.project.upstream(key for key, pair in pairs.items() if pair.after)
        # A model with unknown inputs runs once, so that both revisions read the same rows from it.
        options = replace(context.options, volatile=later_keys - self._earlier.keys)
        trial = self._trial(self._later, later_keys, replace(context, options=options))
        results = _as_in_a_run(trial, loads)
        diffs: list[ModelDiff] = []
        for key, pair in pairs.items():
            self._on_event(Progress(f"comparing {pair.models[0].name}", len(diffs), len(pairs)))
            after = self._rows(trial, key, pair.after, "rows", keep=False) if pair.after else None
            before = earlier.get(key)
            if pair.same_logic and pair.before and after:
                before = after._replace(model=pair.before)
            why_no_rows = None
            if isinstance(before, str):
                before, why_no_rows = None, f"the earlier files build no table: {before}"
            elif pair.after and not after and (own := trial.results[key]).message and own != results.get(key):
                why_no_rows = f"the working files build no table: {own.message}"
            comparison = _ModelComparison(self.task.workspace, trial, pair, before, after, self._failures[key])
            diffs.append(comparison.diff(results.get(key), why_no_rows))
        return tuple(diffs)

    def _earlier_rows(self, context: RunContext, models: Mapping[str, Model]) -> Mapping[str, Built | str | None]:
        """Build these earlier models, by the key of their pair. Return the rows of each, or why it has none."""
        session, keys = context.session, self.before.upstream(model.key for model in models.values())
        assert session.dry_run
        with earlier_config(session.pool, session.dry_run, context.project.config, self.before.config):
            trial = self._trial(self._earlier, keys, replace(context, project=self.before))
            return {
                key: self._rows(trial, key, model, "earlier rows", keep=not model.kind.is_external)
                if trial.built(model.key)
                else trial.results[model.key].message
                for key, model in models.items()
            }

    def _trial(self, scheduler: Scheduler, keys: set[str], context: RunContext) -> Trial:
        differing = [model for pair in self._affected.values() if not pair.same_logic for model in pair.models]
        rebuilt = {model.key for model in differing if _accumulates(context, model)}
        # Production's table may be older than its files, from which the other side is built.
        forced = {model.key for model in differing if context.from_production}
        options = replace(context.options, dry_run=True, trial=True, full_refresh=rebuilt, force=forced)
        context, scheduler.keys = replace(context, options=options), keys
        scheduler.run_models(context, self._on_event)
        return Trial(context, scheduler.outcomes, self._on_event)

    def _rows(self, trial: Trial, key: str, model: Model, what: str, *, keep: bool) -> Built | None:
        """A built model's rows, if they can be read. With `keep`, they outlast the next build."""
        if not (version := trial.results[model.key].version):
            return None

        def built(conn: Connection) -> Built:
            if model.kind.is_view:
                trial.context.make_macros(conn, model.reads)
            relation = keep_rows(trial.context.session, model, version.rows) if keep else model.relation
            return Built(model, relation, version)

        attempt = self._failures[key].attempt
        return trial.run(lambda conn: attempt(conn, what, partial(built, conn)), f"reading {model.name}")


def _accumulates(context: RunContext, model: Model) -> bool:
    """Whether the model is incremental in this revision, or was when it was stored."""
    state = context.contents.state(model.key)
    return model.kind.is_incremental or (state is not None and state.kind.is_incremental)


def _as_in_a_run(trial: Trial, loads: Mapping[str, ModelResult]) -> dict[str, ModelResult]:
    """The trial's results, with the models blocked that a run would block."""
    context = trial.context
    run = replace(context, options=replace(context.options, trial=False))
    results: dict[str, ModelResult] = {}
    for key, model in context.project.models.items():
        if (result := loads.get(key) or trial.results.get(key)) and result.status is Status.OK:
            result = not_run_result(run, model, results) or result
        results |= {key: result} if result else {}
    return results


@dataclass(frozen=True)
class _ModelComparison:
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
            notes.append(_EXTERNAL_NOTE)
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
