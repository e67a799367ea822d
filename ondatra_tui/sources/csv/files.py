"""Lists the files of a read, and sorts them into groups that share one layout."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.project.files import file_stamp
from ondatra_tui.sources.csv.cache import Cache
from ondatra_tui.sources.csv.calls import Options
from ondatra_tui.sources.csv.layout import CsvLayout, signature, sniff
from ondatra_tui.sources.csv.samples import Sample, sample
from ondatra_tui.sql.quoting import literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.errors import QueryFailed

_HEAD_BYTES = 1 << 20


class Group(NamedTuple):
    """A group of files that begin alike. DuckDB guesses the layout of all from the first, which is the largest."""

    paths: list[str]
    layout: CsvLayout
    sample: Sample


def stamp_paths(conn: Connection, patterns: list[str]) -> dict[str, str]:
    """Each file's stamp by its path, in DuckDB's order. It is empty if a pattern matches no file."""
    stamps: dict[str, str] = {}
    for pattern in patterns:
        paths = [(pattern,)] if os.path.isfile(pattern) else conn.rows(f"FROM glob({literal(pattern)})")
        if not paths:
            return {}
        stamps |= {path: f"{path} {file_stamp(path)}" for (path,) in sorted(paths)}
    return stamps


def group_files(conn: Connection, cache: Cache, stamps: dict[str, str], given: Options) -> list[Group]:
    """Group files by layout, leaving out the empty ones."""
    alike: dict[str, list[str]] = {}
    for path, stamp in stamps.items():
        if name := cache.compute(partial(_signature, path), "signature", stamp):
            alike.setdefault(name, []).append(path)

    def examined(path: str) -> Group:
        layout, seen = cache.compute(partial(_examine, conn, path, given), "layout", stamps[path])
        return Group([], CsvLayout(*layout), Sample(*seen))

    groups: dict[str, Group] = {}
    for paths in alike.values():
        paths.sort(key=os.path.getsize, reverse=True)
        shared = examined(paths[0])
        # Files that share a title, and not their header line, may differ below it.
        titled = shared.layout.title_lines or given.keys() & {"skip", "comment"}
        for group, members in [(examined(path), [path]) for path in paths] if titled else [(shared, paths)]:
            groups.setdefault(repr(group._replace(paths=[])), group).paths.extend(members)
    return list(groups.values())


def _signature(path: str) -> str:
    text = signature(path)
    return text and digest(text)


def _examine(conn: Connection, path: str, given: Options) -> tuple[CsvLayout, Sample]:
    with explained([path]):
        layout = sniff(conn, path, given)
        return layout, sample(conn, path, layout, given)


@contextmanager
def explained(paths: list[str]) -> Iterator[None]:
    """Turns DuckDB's failure to read one of these files into a message with the file, the cause and the option."""
    try:
        yield
    except QueryFailed as error:
        text = str(error)
        path = next((path for path in paths if f"file = {path}" in text or f'"{path}"' in text), paths[0])
        raise InputError(f"{path}: {_explanation(path, text)}") from None


def _explanation(path: str, error: str) -> str:
    lines = error.splitlines()
    line = f"line {lines[0].rpartition(' ')[2]}" if "on Line:" in lines[0] else "a line"
    if "unicode" in error.lower() or "not utf-8 encoded" in error.lower():
        return (
            "the file is not UTF-8. Save it as UTF-8, or pass encoding = 'latin-1' or encoding = 'utf-16' to read_csv"
        )
    if counts := next((text for text in lines if text.startswith("Expected Number of Columns")), None):
        expected, actual = (int(word) for word in counts.split() if word.isdigit())
        option = "null_padding = true to fill short lines" if actual < expected else "ignore_errors = true to drop it"
        amount = "fewer" if actual < expected else "more"
        return f"{line} has {amount} fields than the {expected} columns. Mend the line, or pass read_csv {option}"
    if "unterminated quote" in error:
        return f"{line} has a quote that is not closed. Mend the line, or pass quote or escape to read_csv"
    if "Error when sniffing" in error or "state machine" in error:
        if _has_mixed_line_ends(path):
            return (
                "some lines end as on Windows and others as on Unix. Save it with one kind of line end, or pass "
                "read_csv strict_mode = false, which also drops any fields that a line has too many"
            )
        return (
            "DuckDB cannot tell how the file is laid out. Look for lines with other numbers of fields, mixed line ends "
            "or an open quote, or pass read_csv delim, skip, encoding or strict_mode = false"
        )
    return error.replace("sniff_csv", "read_csv")


def _has_mixed_line_ends(path: str) -> bool:
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    return 0 < head.count(b"\r\n") < head.count(b"\n") and not path.lower().endswith((".gz", ".zst"))
