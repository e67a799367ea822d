"""Builds the result of a model's run."""

from typing import Any

from ondatra_tui.engine.options import RunContext
from ondatra_tui.engine.plan import StoredTable
from ondatra_tui.engine.verdicts import evaluate_checks
from ondatra_tui.project.model import Model
from ondatra_tui.results import ModelResult, Status, TableVersion, WriteSummary
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse.load.incremental import Delta
from ondatra_tui.warehouse.state import fingerprint


def model_result(context: RunContext, model: Model, status: Status, **more: Any) -> ModelResult:
    return ModelResult(model.key, model.name, model.path, status, rows=_committed_rows(context, model.key), **more)


def unchecked_result(context: RunContext, model: Model, status: Status, message: str, **more: Any) -> ModelResult:
    """For a model that never got as far as its checks."""
    why = "the model has an error" if status is Status.ERROR else f"the model is {status}"
    checks = evaluate_checks(model, {}, context.clock.now, frozenset(), why)
    return model_result(context, model, status, message=message, checks=checks, **more)


def _committed_rows(context: RunContext, key: str) -> int | None:
    session = context.session
    relation, state = session.relation(key), session.state(key)
    if not (state and relation and relation.is_managed):
        return None
    # Another program may have added or deleted rows since our last commit.
    return fingerprint.rows_in(session.contents.fingerprints.get(key, state.version.fingerprint))


def changes(stored: StoredTable, new: TableVersion, delta: Delta | None = None) -> WriteSummary:
    old = stored.state.version if stored.state and stored.fingerprint else None
    before, after = Columns(old.columns if old else ()), Columns(new.columns)
    names = [*after, *(name for name in before if name not in after)]
    return WriteSummary(
        old.rows if old else None,
        new.rows,
        delta.added_rows if delta else None,
        delta.removed_rows if delta else None,
        tuple((name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)),
        same=old is not None and old.fingerprint == new.fingerprint,
    )
