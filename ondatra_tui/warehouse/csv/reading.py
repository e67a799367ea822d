"""Decides how one call reads its files: which of them, with which options, and as which types."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import NamedTuple, TypeVar

from ondatra_tui.errors import Invalid
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sql.quoting import literal
from ondatra_tui.text import counted
from ondatra_tui.warehouse.csv import dates, values
from ondatra_tui.warehouse.csv.cache import Cache
from ondatra_tui.warehouse.csv.calls import Options, path_list, read_csv, struct
from ondatra_tui.warehouse.csv.files import Group, explained
from ondatra_tui.warehouse.csv.layout import NAMING_OPTIONS, TEXT
from ondatra_tui.warehouse.cursor import Cursor
from ondatra_tui.warehouse.state import CsvRead

T = TypeVar("T")


class Part(NamedTuple):
    """Files that one call of read_csv can read together."""

    paths: list[str]
    options: Options


class Reading:
    """One examination of a call's files. `keeps_text` says whether a column has to stay text in spite of this guess."""

    def __init__(
        self,
        cursor: Cursor,
        cache: Cache,
        stamps: Mapping[str, str],
        given: Options,
        earlier: CsvRead | None,
        keeps_text: Callable[[str, str], bool],
    ) -> None:
        self.cursor = cursor
        self.cache = cache
        self.stamps = stamps
        self.given = given
        self.keeps_text = keeps_text
        self.date_order = earlier.date_order if earlier else None
        self.columns: dict[str, str] = {}
        self.notes: list[Note] = []
        declared = cursor.value(f"SELECT {given['types']}") if "types" in given else {}
        self.declared: dict[str, str] | list[str] = declared

    def parts(self, groups: list[Group]) -> list[Part]:
        """Raises Invalid if a file cannot be read right."""
        groups = [group for group in groups if group.sample.filled] or groups[:1]
        self._check_columns(groups)
        together: dict[str, list[Group]] = {}
        for group in sorted(groups, key=lambda group: not group.layout.formats):
            dialect, spelling = repr(group.layout.dialect), _date_spelling(group)
            undated = not group.layout.formats and not group.sample.short_dates
            key = next((key for key in together if undated and key.startswith(dialect)), dialect + spelling)
            together.setdefault(key, []).append(group)
        return [self._part(members) for members in together.values()]

    def _check_columns(self, groups: list[Group]) -> None:
        if "union_by_name" in self.given:
            return
        present = [{name.lower() for name in group.layout.columns} for group in groups]
        for group, names in zip(groups, present, strict=True):
            if lacking := [name for name in groups[0].layout.columns if name.lower() not in names]:
                raise Invalid(
                    f"{group.paths[0]} lacks the column {lacking[0]}, which {groups[0].paths[0]} has. "
                    "Pass union_by_name = true to read_csv to read it as NULL"
                )

    def _part(self, groups: list[Group]) -> Part:
        options = {**groups[0].layout.dialect, **self.given}
        if "columns" in self.given and "header" not in self.given:
            del options["header"]  # the declared columns tell DuckDB more than the guess knew
        if len({frozenset(map(str.lower, group.layout.columns)) for group in groups}) > 1:
            options.setdefault("union_by_name", "true")
        formats, types = self._settle_dates(groups)
        options |= formats
        sniffed = self._sniffed_types(groups)
        scans = {path: scan for group in groups for path, scan in self._scan(group, sniffed).items()}
        paths = [path for path in self.stamps if path in scans and scans[path].rows] or groups[0].paths[:1]
        guessed = self._guess(groups, paths, options)
        needs = {tuple(pair) for scan in scans.values() for pair in scan.needs}
        for name, type_ in guessed.items():
            if self._is_open(name) and (safe := self._safe_type(groups, name, types.get(name, type_), needs)) != type_:
                types[name] = safe
        filled = {name for group in groups for name in group.sample.filled}
        for name, type_ in (guessed | types).items():
            self.columns[name] = type_ if name in filled or type_ != TEXT else self.columns.get(name, "")
        self.notes += self._notes(groups, scans, guessed | types)
        if types := {name: type_ for name, type_ in types.items() if self._is_open(name)}:
            declared = self.declared
            by_name = dict(zip(guessed, declared, strict=False)) if isinstance(declared, list) else declared
            options["types"] = struct({**by_name, **types})
        return Part(paths, options)

    def _is_open(self, name: str) -> bool:
        """Whether the query leaves this column's type to DuckDB."""
        if "columns" in self.given or self.given.get("all_varchar", "").lower() == "true":
            return False
        if isinstance(self.declared, list):
            return name not in self._first_names[: len(self.declared)]
        return name.lower() not in map(str.lower, self.declared)

    def _sniffed_types(self, groups: list[Group]) -> dict[str, str]:
        """The types to test the values against. A column with no value in the sample may yet hold integers."""
        self._first_names = list(groups[0].layout.columns)
        types: dict[str, str] = {}
        for group in groups:
            several = len(groups) > 1 or len(group.paths) > 1
            for name, type_ in group.layout.columns.items():
                types[name] = "BIGINT" if several and type_ in {TEXT, "DOUBLE"} else types.get(name, type_)
        return {name: type_ for name, type_ in types.items() if self._is_open(name)}

    def _scan(self, group: Group, types: Mapping[str, str]) -> dict[str, values.Scan]:
        types = {name: type_ for name, type_ in types.items() if name in group.layout.columns}
        key = repr((group.layout.dialect, list(group.layout.columns), types))
        known = {path: self.cache.get("scan", key, self.stamps[path]) for path in group.paths}
        if new := [path for path, scan in known.items() if scan is None]:
            with explained(new):
                for path, scan in values.scan(self.cursor, new, group.layout, self.given, types).items():
                    self.cache.put(scan, "scan", key, self.stamps[path])
                    known[path] = scan
        return {path: values.Scan(*scan) for path, scan in known.items()}

    def _guess(self, groups: list[Group], paths: list[str], options: Options) -> dict[str, str]:
        """The types that DuckDB gives these files together."""
        if len(self.stamps) == 1:
            return groups[0].layout.columns
        names = {name for group in groups for name in group.layout.columns}
        with explained(paths):
            columns = self._once(
                lambda: dict(self.cursor.columns(read_csv(path_list(paths), options))), "guess", options
            )
        return {name: type_ for name, type_ in columns.items() if name in names}

    def _safe_type(self, groups: list[Group], name: str, type_: str, needs: set[tuple[str, ...]]) -> str:
        if type_ == TEXT:
            return type_
        holding = [group for group in groups if name in group.layout.columns]
        if self.keeps_text(name, type_):
            for group in holding:
                source = group.layout.as_text(group.paths, self.given)
                if self._once(
                    partial(values.is_respelled, self.cursor, source, name, type_), "text", source, name, type_
                ):
                    return TEXT
        if type_ == "DATE":
            return "TIMESTAMP" if (name, "TIMESTAMP") in needs else type_
        if type_ in values.INTEGERS and (name, TEXT) in needs:
            return TEXT
        if type_ == "DOUBLE" or (type_ in values.INTEGERS and (name, "DOUBLE") in needs):
            return TEXT if any(name in group.sample.long_integers for group in holding) else "DOUBLE"
        return type_

    def _settle_dates(self, groups: list[Group]) -> tuple[dict[str, str], dict[str, str]]:
        """The format options, and the types of the columns that they apply to."""
        self._first_names = list(groups[0].layout.columns)
        guessed = {option: format_ for group in groups for option, format_ in _open_formats(group).items()}
        reads = []
        types: dict[str, str] = {}
        for group in groups:
            formats = {}
            for name in group.sample.short_dates:
                type_ = group.layout.columns[name]
                # DuckDB leaves a column as text if it rules out the order that an earlier column was given.
                if format_ := guessed.get(dates.OPTIONS.get("DATE" if type_ == TEXT else type_, "")):
                    formats[name] = format_
                    types |= {} if type_ == TEXT else {name: type_}
            if formats:
                reads.append(dates.Dates(group.layout.as_text(group.paths, self.given), group.paths[0], formats))
        if not types:
            return {}, {}
        with explained([path for group in groups for path in group.paths]):
            orders = self._once(partial(dates.possible_orders, self.cursor, reads), "orders", reads)
            if len(orders) == 1:
                self.date_order = order = orders[0]
            else:
                choose = partial(dates.choose_order, self.cursor, reads, orders, self.date_order)
                order = self._once(choose, "order", reads, self.date_order)
        return {option: literal(dates.reordered(format_, order)) for option, format_ in guessed.items()}, types

    def _once(self, function: Callable[[], T], *key: object) -> T:
        """Computes something about the files as a whole, unless none has changed since."""
        value: T = self.cache.compute(function, *key, *self.stamps.values())
        return value

    def _notes(self, groups: list[Group], scans: Mapping[str, values.Scan], types: Mapping[str, str]) -> Iterator[Note]:
        advised = {name: (group.paths[0], option) for group in groups for name, option in group.sample.advice.items()}
        for name, (path, option) in advised.items():
            if types.get(name) == TEXT and self._is_open(name):
                yield Note(NoteKind.FILE, f"{path}: the numbers in {name} stay text. Pass {option} to read_csv")
        if titled := next((group for group in groups if group.layout.title_lines), None):
            lines, skip = counted(titled.layout.title_lines, "line"), titled.layout.dialect["skip"]
            text = f"{titled.paths[0]}: skipped {lines} above the header. Pass skip = {skip} to read_csv to confirm it"
            yield Note(NoteKind.FILE, text)
        headless = (group for group in groups if group.layout.dialect.get("header") == "false")
        doubtful = next((group for group in headless if TEXT in group.layout.columns.values()), None)
        if doubtful and not self.given.keys() & NAMING_OPTIONS:
            text = f"{doubtful.paths[0]}: the first line is read as a row. Pass header = true or false to read_csv"
            yield Note(NoteKind.FILE, text)
        if empty := {path: scan.empty_rows for path, scan in scans.items() if scan.empty_rows}:
            rows, others = (
                sum(empty.values()),
                f" and {counted(len(empty) - 1, 'other file')}" if len(empty) > 1 else "",
            )
            text = (
                f"{next(iter(empty))}{others}: {counted(rows, 'row')} of separators alone, read as NULL in every column"
            )
            yield Note(NoteKind.FILE, text, rows)


def _open_formats(group: Group) -> dict[str, str]:
    return {option: format_ for option, format_ in group.layout.formats.items() if dates.is_open(format_)}


def _date_spelling(group: Group) -> str:
    """Equal for files whose dates differ in their order at most."""
    formats = group.layout.formats | {
        name: dates.reordered(format_, "dmy") for name, format_ in _open_formats(group).items()
    }
    return next((format_[:8] for format_ in formats.values()), "")
