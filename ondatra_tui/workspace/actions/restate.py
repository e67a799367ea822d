"""Restates days of an incremental model, and everything downstream, in one transaction."""

from collections.abc import Callable, Mapping, Set
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from ondatra_tui.diff_results import TableDiff
from ondatra_tui.engine.inputs import input_versions
from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.results import as_uncommitted
from ondatra_tui.engine.scheduler import Scheduler
from ondatra_tui.errors import Cancelled, InputError, RefusedError, UnavailableError
from ondatra_tui.measure.backtest import time_column
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.sources.reader import Delivery
from ondatra_tui.sql.types import Columns, is_time
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import Conflict, RetryTransaction
from ondatra_tui.store.query_pool import run_cancellable
from ondatra_tui.store.session import MOST_PLANS
from ondatra_tui.workspace.diff import compare_rows
from ondatra_tui.workspace.events import Listener
from ondatra_tui.workspace.run import Run
from ondatra_tui.workspace.task import Task
from ondatra_tui.write.cursor import stage_result
from ondatra_tui.write.plan import Days, Repair
from ondatra_tui.write.restate import DaysRestater, DownstreamRestater
from ondatra_tui.write.staging import Staged

T = TypeVar("T")

_LARGEST_VIEW = 1_000_000
"""The changed rows of a larger view are not counted, since that takes two copies of it."""


class Restatement(NamedTuple):
    """What a restatement did to each model, or would do."""

    results: Mapping[str, ModelResult]
    diffs: Mapping[str, TableDiff]
    committed: bool

    @property
    def stopped(self) -> list[ModelResult]:
        """The models that kept it from being committed, or would."""
        return [result for result in self.results.values() if not (result.is_sound or result.status is Status.BLOCKED)]


def restate(task: Task, model: Model, days: Days) -> Restatement:
    """Commits all the models or none. The listener hears of the progress, and of no result."""
    if days.last < days.first:
        raise UnavailableError(f"the last day, {days.last}, is before the first, {days.first}")
    if not model.kind.is_incremental:
        raise RefusedError(_what_to_do_instead(task.project, model))
    run = Run(task, {model.key})
    run.scheduler = scheduler = RestatingScheduler(model.key, days, task.listener)
    results = run.execute(None)
    if scheduler.committed:
        run.untried = scheduler.untried
        run.record(results, "restate")
    return Restatement(results, scheduler.diffs, scheduler.committed)


def _what_to_do_instead(project: Project, model: Model) -> str:
    if model.kind.is_external:
        return f"another program builds {model.name}. Repair it there, and `ondatra-tui run` checks it again"
    upstream = (project.models[key] for key in sorted(project.upstream([model.key])))
    sources = " or ".join(other.name for other in upstream if other.kind.is_incremental)
    way = f"Restate {sources}, which carries the change here" if sources else "Correct its source, and run it"
    return f"{model.name} is a {model.kind}, so it keeps no old days of its own. {way}"


class RestatingScheduler(Scheduler):
    """Runs the steps of a restatement as one dry run, and commits that if no model's rows are at fault."""

    def __init__(self, key: str, days: Days, listener: Listener) -> None:
        super().__init__([key], {}, listener)
        self.key = key
        self.days = days
        self.diffs: dict[str, TableDiff] = {}
        self.committed = False
        self._preparing = Scheduler((), {}, listener)
        self._unreadable: dict[str, InputError] = {}  # the models whose query fails on the rows as they are

    def run(self, context: RunContext) -> None:
        self.project, may_commit, conflicts = context.project, not context.options.dry_run, 0
        options = replace(context.options, dry_run=True, restating=True)
        while True:
            with context.session.start_dry_run() as session:
                self.context = replace(context, session=session, options=options)
                try:
                    results = self._restate()
                    if may_commit and all(result.is_sound for result in results.values()):
                        context.session.commit_together(session, [self.project.models[key] for key in results])
                        self.committed = True
                    break
                except Conflict:
                    if (conflicts := conflicts + 1) >= MOST_PLANS:
                        raise RefusedError("another writer kept coming first, so nothing was written") from None
                except RetryTransaction:
                    pass
        self.outcomes = {
            key: replace(result, written=bool(result.changes)) if self.committed else as_uncommitted(context, result)
            for key, result in results.items()
            if key in self.keys or result.changes or result.status is not Status.OK  # upstream, only what had work
        }

    def _restate(self) -> dict[str, ModelResult]:
        context = self.context
        days = self._checked_days()
        keys = self._in_reach()
        prepared = self._bring_up_to_date(keys)
        repairs = {key: self._job(key, partial(self._repair, days)) for key in keys if self._is_incremental(key)}
        self.untried = {key: (days.first, days.last) for key, repair in repairs.items() if repair.behind}
        copies = {key: self._job(key, self._copy) for key in keys - repairs.keys()}
        stale = {key for key in keys & prepared.keys() if prepared[key].status is not Status.OK}
        options = replace(context.options, repairs=repairs, force=stale)
        self.earlier = {key: result for key, result in prepared.items() if key not in keys}
        results = self._run(self, keys, replace(context, options=options))
        self.diffs = {}
        for key, result in results.items():
            if result.version and (key in repairs or copies[key]):
                self.diffs[key] = self._job(key, partial(self._diff, result, repairs.get(key), copies.get(key)))
        return {**self.earlier, **results}

    def _is_incremental(self, key: str) -> bool:
        return self.project.models[key].kind.is_incremental

    def _checked_days(self) -> Days:
        """The days with their time column. Raises RefusedError if the model has none, or no table."""
        model = self.project.models[self.key]
        if not (state := self.context.contents.state(self.key)):
            raise RefusedError(f"{model.name} has no rows yet; `ondatra-tui run {model.name}` builds it")
        columns = Columns(state.version.columns)
        by = columns.resolve(self.days.by or time_column(model, state.version))
        if not (is_time(columns[by]) or columns[by] == "VARCHAR"):
            raise RefusedError(f"{by} is a {columns[by]}, and --by needs a date or a timestamp")
        return self.days._replace(by=by)

    def _in_reach(self) -> set[str]:
        """The restated model, and those downstream that have rows to repair."""
        project, contents = self.project, self.context.contents
        keys = project.downstream([self.key])
        unbuilt = (key for key in keys if project.models[key].kind.is_external or not contents.state(key))
        keys -= project.downstream(unbuilt)
        for key in filter(self._is_incremental, sorted(keys)):
            model, state = project.models[key], contents.managed_state(key)
            if not model.problem and not (state and state.logic_hash == model.logic_hash):
                raise RefusedError(
                    f"{model.name} is held or edited. `ondatra-tui run {model.name}` applies the edit or says what "
                    "releases it, such as --forward-only. Then restate again"
                )
        for key, error in self._unreadable.items():
            if not self._job(key, self._has_yet_to_load):
                raise RefusedError(f"{project.models[key].name} cannot be repaired, since its query fails: {error}")
        return keys - project.downstream(self._unreadable)

    def _bring_up_to_date(self, keys: Set[str]) -> dict[str, ModelResult]:
        """Runs the models upstream, and those between, so that no other change passes for a part of the repair."""
        between = self.project.upstream(filter(self._is_incremental, keys)) & keys
        due = self.project.upstream([self.key]) - keys | {key for key in between if not self._is_incremental(key)}
        return self._run(self._preparing, due, replace(self.context, options=replace(self.context.options, accept={})))

    def _run(self, scheduler: Scheduler, keys: Set[str], context: RunContext) -> dict[str, ModelResult]:
        scheduler.keys = set(keys)
        scheduler.run_models(context, lambda _: None)
        if scheduler.outcomes.keys() != keys:
            raise Cancelled
        return scheduler.outcomes

    def _job(self, key: str, job: Callable[[Model, Connection], T]) -> T:
        model = self.project.models[key]
        return run_cancellable(
            self.context.session, partial(job, model), lambda part: self.listener(Progress(model.name, 0, 1, part))
        )

    def _is_behind(self, model: Model, conn: Connection) -> bool:
        """Whether rows may be waiting in its inputs. Those of the restated model that are unknown count too."""
        state, inputs = self.context.contents.state(model.key), input_versions(self.context, model, model.reads, conn)
        return state is None or inputs.differ_from(state) or (inputs.volatile and model.key == self.key)

    def _has_yet_to_load(self, model: Model, conn: Connection) -> bool:
        columns = conn.columns(model.relation)
        time = model.time_column(columns)
        return bool(
            time and self._is_behind(model, conn) and not conn.exists(model.relation, self.days.contain(time, columns))
        )

    def _repair(self, days: Days, model: Model, conn: Connection) -> Repair:
        context, behind = self.context, self._is_behind(model, conn)
        if model.key == self.key or model.problem:
            return Repair(DaysRestater, days, behind)
        try:
            context.make_macros(conn, model.reads)
            state = context.contents.state(model.key)
            with (
                Delivery(conn, self.project, model, state, adding=True).read({}) as delivery,
                context.session.transaction(conn, replace(model, query=delivery.query)) as transaction,
            ):
                return Repair(DownstreamRestater, days, behind, stage_result(transaction))
        except InputError as error:
            self._unreadable[model.key] = error
            raise RetryTransaction from None

    def _copy(self, model: Model, conn: Connection) -> Staged | None:
        """A table's or a view's rows before the repair, to count what that changes."""
        state = self.context.contents.managed_state(model.key)
        if not state or (model.kind.is_view and (state.version.rows > _LARGEST_VIEW or self._is_behind(model, conn))):
            return None
        self.context.make_macros(conn, model.reads)
        return Staged.of(conn, f"FROM {model.relation}")

    def _diff(
        self, result: ModelResult, repair: Repair | None, copy: Staged | None, model: Model, conn: Connection
    ) -> TableDiff:
        assert result.version
        sides = repair.exchanged if repair else copy and result.changes and (copy.relation, model.relation)
        diff = compare_rows(conn, model, *sides) if sides else TableDiff(0, 0)
        rows = result.version.rows
        return replace(diff, rows_before=rows - diff.added + diff.removed, rows_after=rows)
