"""Compares a model's table in two revisions: its columns, and then its rows."""

from dataclasses import replace

from ondatra_tui.compare.table_diff import table_diff
from ondatra_tui.diff_results import TableDiff
from ondatra_tui.project.model import Model
from ondatra_tui.project.revisions import ModelPair
from ondatra_tui.sql.types import Columns, fold
from ondatra_tui.store.connection import Connection
from ondatra_tui.workspace.diff.builds import Built
from ondatra_tui.write.schema_evolution import Side, common_type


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
