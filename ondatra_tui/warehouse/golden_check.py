"""Compares a table with its golden file."""

from ondatra_tui.checks.reading import Reading
from ondatra_tui.sql.quoting import identifier
from ondatra_tui.sql.types import Columns
from ondatra_tui.warehouse import rows
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.difference import RELATIVE_NOISE, difference
from ondatra_tui.warehouse.golden import load_golden


def compare_with_golden(cursor: Cursor, path: str, relation: str, columns: Columns) -> Reading:
    expected = cursor.scratch_name()
    with cursor.translating() as connection:
        load_golden(connection, path, columns, expected)
    compared = cursor.columns(expected)
    # A spreadsheet cannot tell empty text from NULL.
    cells = (
        f"nullif({identifier(name)}::VARCHAR, '') AS {identifier(name)}" if type_ == "VARCHAR" else identifier(name)
        for name, type_ in compared.items()
    )
    diff = difference(cursor, f"(SELECT {', '.join(cells)} FROM {relation})", expected, compared, RELATIVE_NOISE)
    base = cursor.value(f"SELECT count(*) FROM {expected}")
    if not diff.left + diff.right:
        return Reading(0, base)
    odd = f"""SELECT 'extra' AS "(row is)", * FROM {diff.only_left}
        UNION ALL SELECT 'missing', * FROM {diff.only_right}"""
    ordered = f"({odd}) ORDER BY {', '.join(f'{identifier(name)} ASC' for name in compared)}"
    sample = rows.sample(cursor, {"(row is)": "VARCHAR", **compared}, ordered)
    note = f"{diff.right:,} missing, {diff.left:,} extra"
    if _look_alike(cursor, compared, diff.only_left, diff.only_right):
        note += "; some differ only in spaces, or in how their accents are encoded"
    return Reading(diff.left + diff.right, base, note=note, sample=sample)


def _look_alike(cursor: Cursor, columns: Columns, left: str, right: str) -> bool:
    """Whether a missing row and an extra one would look the same on a screen."""
    seen = ", ".join(
        rf"regexp_replace(nfc_normalize({identifier(name)}::VARCHAR), '[\s\pZ]', '', 'g')" for name in columns
    )
    return bool(cursor.rows(f"SELECT {seen} FROM {left} INTERSECT SELECT {seen} FROM {right} LIMIT 1"))
