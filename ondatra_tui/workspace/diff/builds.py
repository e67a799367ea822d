"""Builds two revisions of a project on the same sources, without committing, and compares their tables."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from threading import Lock
from typing import NamedTuple, TypeVar

from ondatra_tui.compare.table_diff import table_diff
from ondatra_tui.diff_results import TableDiff
from ondatra_tui.engine.options import RunContext, RunOptions
from ondatra_tui.engine.scheduler import Scheduler, SchedulerListener, Trial
from ondatra_tui.measure.isolation import KnownFailures
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.revisions import ModelPair
from ondatra_tui.results import Progress, TableVersion
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import RetryTransaction
from ondatra_tui.store.revisions import earlier_config, keep_rows
from ondatra_tui.store.session import Session
from ondatra_tui.write.column_types import Side, common_type

T = TypeVar("T")


class Built(NamedTuple):
    """A model's rows in one revision."""

    model: Model
    relation: str
    version: TableVersion


class Builds(NamedTuple):
    """Both builds, while their transaction is open. The mappings are by the key of a pair."""

    trial: Trial  # of the later revision
    before: Mapping[str, Built]
    after: Mapping[str, Built]
    earlier_errors: Mapping[str, str | None]  # why the earlier revision built no table
    failures: defaultdict[str, KnownFailures]  # for steps that may abort the transaction


class RevisionBuilder:
    """Builds the earlier revision, keeps its rows, and builds the later one over it.

    A stored table that is up to date for a revision is not built again. An incremental model whose logic differs is
    rebuilt from its sources both times, since its stored rows came from only one of the revisions.
    """

    def __init__(
        self,
        context: RunContext,
        before: Project,
        pairs: Mapping[str, ModelPair],
        keys: Iterable[str],
        listener: SchedulerListener,
    ) -> None:
        """`context` has the later revision. `pairs` are all the affected models, and `keys` those to compare."""
        self.context = context
        self.before = before
        self.pairs = pairs
        self.compared = {key: pairs[key] for key in keys}
        self.listener = listener
        earlier = before.upstream(pair.before.key for pair in self.compared.values() if pair.before)
        later = context.project.upstream(key for key, pair in self.compared.items() if pair.after)
        self.schedulers = Scheduler(earlier, {}, listener), Scheduler(later, {}, listener)
        self._failures: defaultdict[str, KnownFailures] = defaultdict(KnownFailures)
        self._conn: Connection | None = None
        self._interrupting = Lock()  # a late interrupt must not hit the connection's next user

    def interrupt(self) -> None:
        """Stop the running query at once, from any thread. The listener has to raise Cancelled from then on."""
        with self._interrupting:
            if self._conn:
                self._conn.cancel()

    def build(self, read: Callable[[Builds], T]) -> T:
        """Build both, and return what `read` makes of them. An error that aborts the transaction starts it over."""
        while True:
            with self.context.session.start_dry_run() as session:
                self._conn = session.dry_run
                try:
                    return read(self._build(session))
                except RetryTransaction:
                    continue
                finally:
                    with self._interrupting:
                        self._conn = None

    def _build(self, session: Session) -> Builds:
        assert session.dry_run
        first, second = self.schedulers
        with earlier_config(session.pool, session.dry_run, self.context.project.config, self.before.config):
            earlier = self._trial(first, session, self.before, self.context.options)
            before = self._tables(earlier, {key: pair.before for key, pair in self.compared.items()}, "before")
        # A model with unknown inputs runs once, so that both revisions read the same rows from it.
        options = replace(self.context.options, volatile=second.keys - first.keys)
        later = self._trial(second, session, self.context.project, options)
        after = self._tables(later, {key: pair.after for key, pair in self.compared.items()}, "after")
        errors = {key: earlier.results[pair.before.key].message for key, pair in self.compared.items() if pair.before}
        return Builds(later, before, after, errors, self._failures)

    def _trial(self, scheduler: Scheduler, session: Session, project: Project, options: RunOptions) -> Trial:
        differing = (model for pair in self.pairs.values() if not pair.same_logic for model in pair[:2] if model)
        rebuilt = {model.key for model in differing if _accumulates(self.context, model)}
        # Production's table may be older than its files, from which the other side is built.
        forced = {key for key, pair in self.pairs.items() if not pair.same_logic and self.context.from_production}
        options = replace(options, dry_run=True, trial=True, full_refresh=rebuilt, force=forced)
        context = replace(self.context, project=project, options=options, session=session)
        scheduler.run_models(context, self.listener)
        self.listener(Progress("comparing", 0, 1))  # it raises Cancelled if an interrupt left models without a result
        return Trial(context, scheduler.outcomes, self.listener)

    def _tables(self, trial: Trial, models: Mapping[str, Model | None], side: str) -> dict[str, Built]:
        """Give each built model a relation that will not change. Those that cannot be read are left out."""

        def keep(key: str, model: Model, version: TableVersion, conn: Connection) -> str | None:
            def relation() -> str:
                if model.kind.is_view:
                    trial.context.make_macros(conn, model.reads)
                replaced = side == "before" and not (self.pairs[key].same_logic or model.kind.is_external)
                return keep_rows(trial.context.session, model, version.rows) if replaced else model.relation

            return self._failures[key].attempt(conn, side, relation)

        tables: dict[str, Built] = {}
        for key, model in models.items():
            if not model or not trial.built(model.key):
                continue
            if version := trial.results[model.key].version:
                relation = trial.run(partial(keep, key, model, version), f"reading {model.name}")
                tables |= {key: Built(model, relation, version)} if relation else {}
        return tables


def _accumulates(context: RunContext, model: Model) -> bool:
    """Whether the model is incremental in this revision, or was when it was stored."""
    state = context.contents.state(model.key)
    return model.kind.is_incremental or (state is not None and state.kind.is_incremental)


def compare_tables(conn: Connection, pair: ModelPair, before: Built | None, after: Built | None) -> TableDiff:
    """A new model has no `before`, and a deleted one no `after`. Each is compared with an empty table."""
    either = after or before
    assert either
    empty = f"(FROM {either.relation} LIMIT 0)"
    old, new = (side.relation if side else empty for side in (before, after))
    was, now = (Columns(side.version.columns if side else ()) for side in (before, after))
    shared = [name for name in now if name in was]
    known = now if not before else was if not after else Columns((name, now[name]) for name in shared)
    keys = (columns for columns in pair.declared_keys if columns and all(name in known for name in columns))
    key = tuple(map(known.resolve, next(keys, ())))
    if before and after and pair.same_logic:
        return TableDiff(after.version.rows, after.version.rows, key=key)
    if before and after and after.model.kind.stores_rows and before.version.fingerprint == after.version.fingerprint:
        return TableDiff(before.version.rows, after.version.rows, key=key)
    if after and not after.model.kind.stores_rows:  # the diff reads it several times
        new, _ = conn.stage(f"FROM {new}")
    return replace(
        _diff_by(conn, old, new, was, now, key),
        schema=_schema_changes(was, now),
        reordered=[fold(name) for name in was if name in now] != list(map(fold, shared)),
    )


def compare_rows(conn: Connection, model: Model, old: str, new: str) -> TableDiff:
    """Compares two sets of one model's rows."""
    was, now = conn.columns(old), conn.columns(new)
    declared = ModelPair(model, model, edited=False, same_logic=True).declared_keys
    key = next((key for key in declared if key and all(name in was and name in now for name in key)), ())
    return _diff_by(conn, old, new, was, now, tuple(map(now.resolve, key)))


def _diff_by(conn: Connection, old: str, new: str, was: Columns, now: Columns, key: tuple[str, ...]) -> TableDiff:
    """Where no type holds both sides' values of a column, they are compared as text."""
    shared = (name for name in now if name in was)
    types = {name: common_type(conn, name, Side(old, was[name]), Side(new, now[name])) or "VARCHAR" for name in shared}
    return table_diff(conn, old, new, types, key)


def _schema_changes(was: Columns, now: Columns) -> tuple[tuple[str, str | None, str | None], ...]:
    """A name that changed only its case counts too, since programs that read the table may mind."""
    old, new = dict(was), dict(now)
    return tuple((name, old.get(name), new.get(name)) for name in new | old if old.get(name) != new.get(name))
