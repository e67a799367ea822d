"""Notes on CSV files that were read without loss, but perhaps not as they were meant."""

from collections.abc import Iterator, Mapping, Set

from ondatra_tui.results import Note, NoteKind
from ondatra_tui.text import pluralize
from ondatra_tui.warehouse.csv.advice import confirmation
from ondatra_tui.warehouse.csv.calls import Options
from ondatra_tui.warehouse.csv.files import Group
from ondatra_tui.warehouse.csv.layout import NAMING_OPTIONS, TEXT
from ondatra_tui.warehouse.csv.values import TOTAL, Scan


def file_notes(groups: list[Group], scans: Mapping[str, Scan], given: Options, guessed: Set[str]) -> Iterator[Note]:
    """Each subject gets one note, which names its first file. Only columns of a `guessed` type get advice."""
    advised = {
        name: f"{group.paths[0]}: {text}" for group in groups[::-1] for name, text in group.sample.advice.items()
    }
    advised |= {
        name: f"{path}: a value of {name} looks like the label of a totals row, which is read as data. "
        f"Pass read_csv {confirmation(name)}, and leave the row out with WHERE if it is one"
        for path, scan in reversed(list(scans.items()))
        for name, finding in scan.needs
        if finding == TOTAL
    }
    yield from (Note(NoteKind.FILE, text) for name, text in advised.items() if name in guessed)
    if titled := next((group for group in groups if group.layout.title_lines), None):
        lines, skip = pluralize(titled.layout.title_lines, "line"), titled.layout.dialect["skip"]
        text = f"{titled.paths[0]}: skipped {lines} above the header. Pass skip = {skip} to read_csv to confirm it"
        yield Note(NoteKind.FILE, text)
    headless = (group for group in groups if group.layout.dialect.get("header") == "false")
    doubtful = next((group for group in headless if TEXT in group.layout.columns.values()), None)
    if doubtful and not given.keys() & NAMING_OPTIONS:
        text = f"{doubtful.paths[0]}: the first line is read as a row. Pass header = true or false to read_csv"
        yield Note(NoteKind.FILE, text)
    if empty := {path: scan.empty_rows for path, scan in scans.items() if scan.empty_rows}:
        rows = sum(empty.values())
        files = next(iter(empty)) + (f" and {pluralize(len(empty) - 1, 'other file')}" if len(empty) > 1 else "")
        yield Note(NoteKind.FILE, f"{files}: left out {pluralize(rows, 'row')} of separators alone", rows)
