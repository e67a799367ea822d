"""Writes the SQL that stands in for a read of CSV files."""

from collections.abc import Sequence
from typing import NamedTuple

from ondatra_tui.sources.csv.calls import Call, Options, path_list, read_csv
from ondatra_tui.sources.csv.values import all_null
from ondatra_tui.sql.quoting import identifier


class Part(NamedTuple):
    """Files that one call of read_csv can read together."""

    paths: list[str]
    options: Options
    shortcut: Options
    """Extra options that spare DuckDB a second guess. They are valid for these files only, so not for a view."""
    spare_columns: Sequence[str]  # the columns to leave out, which only separators at the ends of lines made
    empty_row: Sequence[str]  # if the files have rows of separators alone, the columns that are NULL in them


def relation(call: Call, parts: list[Part], *, whole: bool, filename: bool) -> str:
    """Build the read. If one part has the `whole` glob, the glob is kept, so that a view keeps seeing new files.
    `filename` says that the query uses that virtual column, which a subquery would hide."""
    first = parts[0]
    sources = [call.source] if whole else [path_list(part.paths) for part in parts]
    if len(parts) == 1 and not first.spare_columns and not first.empty_row:
        return read_csv(sources[0], {**call.options, **first.options}) + (" WITH ORDINALITY" if call.numbered else "")
    options = {"filename": "true", **call.options} if filename else call.options
    union = " UNION ALL BY NAME ".join(
        _select(part, read_csv(source, {**options, **part.options}))
        for part, source in zip(parts, sources, strict=True)
    )
    return f"(SELECT *, row_number() OVER () AS ordinality FROM ({union}))" if call.numbered else f"({union})"


def _select(part: Part, read: str) -> str:
    exclude = f" EXCLUDE ({', '.join(map(identifier, part.spare_columns))})" if part.spare_columns else ""
    where = f" WHERE NOT ({all_null(part.empty_row)})" if part.empty_row else ""
    return f"SELECT *{exclude} FROM {read}{where}"
