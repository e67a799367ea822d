"""Checks the values of CSV files against the types that DuckDB guessed from a sample."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ondatra_tui.sources.csv.calls import Options, text_list
from ondatra_tui.sources.csv.forms import decoded, found_forms
from ondatra_tui.sources.csv.layout import TEXT, CsvLayout
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.connection import Connection

_FILE = "_ondatra_file"
FILLED, TOTAL = "filled", "total"  # findings that are no forms: a column has a value, or the label of a totals row
_TOTAL_LABELS = text_list(["Total", "TOTAL", "Total:", "Totals", "Grand Total", "Grand total", "Sum"])


class Scan(NamedTuple):
    """Facts about all the rows of a file."""

    rows: int
    empty_rows: int
    findings: list[list[str]]  # pairs of a column and the Form of one of its values, or FILLED or TOTAL


def scan(
    conn: Connection, paths: list[str], layout: CsvLayout, given: Options, guessed: Mapping[str, str]
) -> dict[str, Scan]:
    """Reads the files once, and only the columns whose guessed type could change a value without an error."""
    forms = {name: sql for name, type_ in guessed.items() if (sql := found_forms(name, type_, layout, given))}
    tests = [(name, FILLED, f"{identifier(name)} IS NOT NULL") for name in layout.trailing_columns]
    first = next(iter(layout.columns))
    if layout.columns[first] == TEXT and {"BIGINT", "DOUBLE"} & set(layout.columns.values()):
        tests.append((first, TOTAL, f"{identifier(first)} IN {_TOTAL_LABELS}"))
    watched = list(dict.fromkeys([*forms, *(name for name, _, _ in tests)])) or [first]
    unfilled = f"coalesce({', '.join(map(identifier, watched))}) IS NULL"  # it stops at the first value, unlike AND
    aggregates = ["count(*)", f"bool_or({unfilled})", *(f"bool_or({test})" for _, _, test in tests)]
    aggregates += forms.values()
    if len(paths) == 1:
        rows = conn.rows(f"SELECT {literal(paths[0])}, {', '.join(aggregates)} FROM {layout.as_text(paths, given)}")
    else:
        source = layout.as_text(paths, given, filename=literal(_FILE))
        rows = conn.rows(f"SELECT {_FILE}, {', '.join(aggregates)} FROM {source} GROUP BY 1")
    empty_rows = _empty_rows(conn, [path for path, _, has_nulls, *_ in rows if has_nulls], layout, given)
    scans = dict.fromkeys(paths, Scan(0, 0, []))
    for path, count, _, *hits in rows:
        findings = [[name, finding] for (name, finding, _), hit in zip(tests, hits, strict=False) if hit]
        findings += [
            [name, form] for name, bits in zip(forms, hits[len(tests) :], strict=True) for form in decoded(bits)
        ]
        scans[path] = Scan(count, empty_rows.get(path, 0), findings)
    return scans


def all_null(columns: Iterable[str]) -> str:
    return " AND ".join(f"{identifier(name)} IS NULL" for name in columns)


def _empty_rows(conn: Connection, paths: list[str], layout: CsvLayout, given: Options) -> dict[str, int]:
    """Rows of separators alone, as a spreadsheet saves an empty row."""
    if not paths or len(layout.columns) == 1:
        return {}
    source = layout.as_text(paths, given, filename=literal(_FILE))
    return dict(conn.rows(f"SELECT {_FILE}, count(*) FROM {source} WHERE {all_null(layout.columns)} GROUP BY 1"))


def files_with_null(conn: Connection, paths: list[str], layout: CsvLayout, given: Options, name: str) -> list[str]:
    """The files with a row that has no value in this column, and has one in another."""
    source = layout.as_text(paths, given, filename=literal(_FILE))
    lacks = f"{identifier(name)} IS NULL AND NOT ({all_null(layout.columns)})"
    return [path for (path,) in conn.rows(f"SELECT DISTINCT {_FILE} FROM {source} WHERE {lacks}")]


def is_one_code(conn: Connection, source: str, name: str) -> bool:
    """Whether a column of supposed booleans holds only one value that is also a usual code, as `NO` is for Norway."""
    column = identifier(name)
    first = conn.rows(f"SELECT {column} FROM {source} WHERE {column} IS NOT NULL LIMIT 1")
    if not first or first[0][0] not in {"NO", "no", "F", "f", "T", "t"}:
        return False
    return not conn.rows(f"SELECT 1 FROM {source} WHERE {column} <> {literal(first[0][0])} LIMIT 1")


def is_respelled(conn: Connection, source: str, name: str, type_: str) -> bool:
    """Whether a value would come out of this type as other text, as `NO` does out of BOOLEAN."""
    column = identifier(name)
    changed = f"TRY_CAST({column} AS {type_})::{TEXT} IS DISTINCT FROM {column}"
    return bool(conn.rows(f"SELECT 1 FROM {source} WHERE {changed} LIMIT 1"))
