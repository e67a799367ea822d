"""Builds the result of a model's run."""

from typing import Any

from ondatra_tui.engine.options import Context
from ondatra_tui.engine.plan import Stored
from ondatra_tui.engine.verdicts import judged
from ondatra_tui.project.model import Model
from ondatra_tui.results import Changes, Outcome, Status, Version
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse import fingerprint
from ondatra_tui.warehouse.loading import Delta


def outcome_of(context: Context, model: Model, status: Status, **more: Any) -> Outcome:
    return Outcome(model.key, model.name, model.path, status, rows=_committed_rows(context, model.key), **more)


def unjudged(context: Context, model: Model, status: Status, message: str, **more: Any) -> Outcome:
    """For a model that never got as far as its checks."""
    why = "the model has an error" if status is Status.ERROR else f"the model is {status}"
    checks = judged(model, {}, context.clock.now, frozenset(), why)
    return outcome_of(context, model, status, message=message, checks=checks, **more)


def _committed_rows(context: Context, key: str) -> int | None:
    session = context.session
    relation, state = session.relation(key), session.state(key)
    if not (state and relation and relation.marked):
        return None
    # Another program may have added or deleted rows since our last commit.
    return fingerprint.rows_in(session.contents.fingerprints.get(key, state.version.content))


def changes(stored: Stored, new: Version, delta: Delta | None = None) -> Changes:
    old = stored.state.version if stored.state and stored.content else None
    before, after = Columns(old.columns if old else ()), Columns(new.columns)
    names = [*after, *(name for name in before if name not in after)]
    return Changes(
        old.rows if old else None,
        new.rows,
        delta.added_rows if delta else None,
        delta.removed_rows if delta else None,
        tuple((name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)),
        same=old is not None and old.content == new.content,
    )
