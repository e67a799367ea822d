"""Compares a table with its golden file."""

from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.compare import preview
from ondatra_tui.compare.golden.loader import load_golden
from ondatra_tui.compare.row_diff import RELATIVE_NOISE, Difference, difference
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns
from ondatra_tui.store.connection import Connection


def compare_with_golden(conn: Connection, path: str, relation: str, columns: Columns) -> Measurement:
    """Count the missing and the extra rows, with a sample of them."""
    expected, compared, diff = _difference(conn, path, relation, columns)
    base = conn.value(f"SELECT count(*) FROM {expected}")
    if not diff.left + diff.right:
        return Measurement(0, base)
    sample = preview.sample(conn, {"(row is)": "VARCHAR", **compared}, _unmatched_rows(compared, diff))
    note = f"{diff.right:,} missing, {diff.left:,} extra"
    if _look_alike(conn, compared, diff.only_left, diff.only_right):
        note += "; some differ only in spaces, or in how their accents are encoded"
    return Measurement(diff.left + diff.right, base, note=note, sample=sample)


def missing_and_extra_rows(conn: Connection, path: str, relation: str, columns: Columns) -> str:
    """A query of the rows that only the table or only its golden file has."""
    _, compared, diff = _difference(conn, path, relation, columns)
    return f"FROM {_unmatched_rows(compared, diff)}"


def _difference(conn: Connection, path: str, relation: str, columns: Columns) -> tuple[str, Columns, Difference]:
    """The golden file's table, its columns, and how the relation differs from it."""
    expected = load_golden(conn, path, columns)
    compared = conn.columns(expected)
    # A spreadsheet cannot tell empty text from NULL.
    cells = (
        f"nullif({identifier(name)}::VARCHAR, '') AS {identifier(name)}" if type_ == "VARCHAR" else identifier(name)
        for name, type_ in compared.items()
    )
    diff = difference(conn, f"(SELECT {', '.join(cells)} FROM {relation})", expected, compared, RELATIVE_NOISE)
    return expected, compared, diff


def _unmatched_rows(compared: Columns, diff: Difference) -> str:
    odd = f"""SELECT 'extra' AS "(row is)", * FROM {diff.only_left}
        UNION ALL SELECT 'missing', * FROM {diff.only_right}"""
    return f"({odd}) ORDER BY {', '.join(f'{identifier(name)} ASC' for name in compared)}"


def _look_alike(conn: Connection, columns: Columns, left: str, right: str) -> bool:
    """Whether a missing row and an extra one would look the same on a screen."""
    seen = ", ".join(
        rf"regexp_replace(nfc_normalize({identifier(name)}::VARCHAR), '[\s\pZ]', '', 'g')" for name in columns
    )
    return bool(conn.rows(f"SELECT {seen} FROM {left} INTERSECT SELECT {seen} FROM {right} LIMIT 1"))
