"""Decides how one call reads its files: which of them, with which options, and as which types."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from ondatra_tui.errors import InputError
from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sources.csv import dates, values
from ondatra_tui.sources.csv.advice import confirmation
from ondatra_tui.sources.csv.cache import Cache
from ondatra_tui.sources.csv.calls import Options, path_list, read_csv, struct
from ondatra_tui.sources.csv.files import Group, explained
from ondatra_tui.sources.csv.forms import NUMBERS, fitting_type
from ondatra_tui.sources.csv.layout import TEXT, CsvLayout
from ondatra_tui.sources.csv.notes import column_advice, file_notes, form_advice, mixed_types, mixed_zones
from ondatra_tui.sources.csv.relation import Part
from ondatra_tui.sources.csv.samples import Sample, sample
from ondatra_tui.sql.quoting import literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.model_state import CsvRead

T = TypeVar("T")
_PLAIN_OPTIONS = {"delim", "quote", "escape", "comment", "skip", "header", "filename", "hive_partitioning"}


class Reading:
    """One examination of a call's files. `stored_type` gives the type that earlier deliveries gave a column."""

    def __init__(
        self,
        conn: Connection,
        cache: Cache,
        stamps: Mapping[str, str],
        given: Options,
        earlier: CsvRead | None,
        stored_type: Callable[[str], str | None],
        *,
        rebuilding: bool,
    ) -> None:
        self.conn = conn
        self.cache = cache
        self.stamps = stamps
        self.given = given
        self.earlier_types = earlier.columns if earlier else {}
        self.date_order = earlier.date_order if earlier else None
        self.stored_type = stored_type
        self.rebuilding = rebuilding
        self.columns: dict[str, str] = {}
        self.notes: list[Note] = []
        self._declared: dict[str, str] = {}
        self._texts: list[str] = []  # the columns that some part reads as text
        self._noted: set[str] = set()

    def parts(self, groups: list[Group]) -> list[Part]:
        """Split the files into parts that can be read together. Raise if a file cannot be read correctly."""
        if "types" in self.given:
            types = self.conn.value(f"SELECT {self.given['types']}")
            self._declared = (
                types if isinstance(types, dict) else dict(zip(groups[0].layout.columns, types, strict=False))
            )
        scans = {path: scan for group in groups for path, scan in self._scan(group).items()}
        groups = [group for group in groups if any(scans[path].rows for path in group.paths)] or groups[:1]
        self._check_columns(groups)
        together: dict[str, list[Group]] = {}
        for group in sorted(groups, key=lambda group: not group.layout.formats):
            dialect = repr(group.layout.dialect)
            undated = not group.layout.formats and not group.sample.short_dates
            joined = next((key for key in together if undated and key.startswith(dialect)), None)
            together.setdefault(joined or dialect + dates.spelling(group.layout), []).append(group)
        parts = [self._part(members, scans) for members in together.values()]
        for name, path, text in mixed_types(groups, scans, self._texts):
            if self.rebuilding or self.stored_type(name) != TEXT:
                self._note(name, path, text)
        for name, path, text in mixed_zones(scans, self._texts, self.earlier_types):
            self._note(name, path, text)
        return parts

    def _scan(self, group: Group) -> dict[str, values.Scan]:
        # A column with no value in this group's sample may be guessed to hold integers from another file.
        types = {
            name: "BIGINT" if type_ == TEXT and name not in group.sample.filled and len(self.stamps) > 1 else type_
            for name, type_ in group.layout.columns.items()
            if self._is_open(name)
        }
        key = repr((group.layout.dialect, group.layout.formats, types))
        known = {path: self.cache.get("scan", key, self.stamps[path]) for path in group.paths}
        if new := [path for path, scan in known.items() if scan is None]:
            with explained(new):
                for path, scan in values.scan(self.conn, new, group.layout, self.given, types).items():
                    self.cache.put(scan, "scan", key, self.stamps[path])
                    known[path] = scan
        return {path: values.Scan(*scan) for path, scan in known.items()}

    def _check_columns(self, groups: list[Group]) -> None:
        for group in [] if "union_by_name" in self.given else groups:
            present = set(map(str.lower, [*group.layout.columns, *groups[0].layout.trailing_columns]))
            if lacking := [name for name in groups[0].layout.columns if name.lower() not in present]:
                raise InputError(
                    f"{group.paths[0]} lacks the column {lacking[0]}, which {groups[0].paths[0]} has. "
                    "Pass union_by_name = true to read_csv to read it as NULL"
                )

    def _part(self, groups: list[Group], all_scans: Mapping[str, values.Scan]) -> Part:
        scans = {path: all_scans[path] for group in groups for path in group.paths}
        paths = [path for path in self.stamps if path in scans and scans[path].rows] or groups[0].paths[:1]
        options = {**groups[0].layout.dialect, **self.given}
        if "columns" in self.given and "header" not in self.given:
            del options["header"]  # the declared columns tell DuckDB more than the guess knew
        # DuckDB merges its guesses by position, so another order of the same columns needs this too.
        if len({tuple(group.layout.columns) for group in groups}) > 1:
            options.setdefault("union_by_name", "true")
        formats, date_types = self._settle_dates(groups)
        guessed = self._guess(groups, paths, options | formats)
        found: dict[str, dict[str, str]] = {name: {} for name in guessed}  # each finding, with its first file
        for path, scan in all_scans.items():
            for name, finding in scan.findings:
                # The parts' numbers end up in one type, which has to keep them all.
                if path in scans or guessed.get(name) in NUMBERS:
                    found.setdefault(name, {}).setdefault(finding, path)
        types = guessed | {
            name: self._safe_type(groups, name, date_types.get(name, type_), found[name])
            for name, type_ in guessed.items()
            if self._is_open(name)
        }
        filled = {name for group in groups for name in group.sample.filled}
        for name, type_ in types.items():
            self.columns[name] = type_ if name in filled or type_ != TEXT else self.columns.get(name, "")
        self._texts += [name for name in types if self.columns[name] == TEXT]
        for name, path, text in column_advice(groups, scans, types, self._advice):
            self._note(name, path, text)
        self.notes += file_notes(groups, scans, self.given)
        changed = {name: type_ for name, type_ in types.items() if type_ != guessed[name] or name in date_types}
        if changed := {name: type_ for name, type_ in changed.items() if self._is_open(name)}:
            options["types"] = struct(self._declared | changed)
        plain = options.keys() <= _PLAIN_OPTIONS and all(_is_plain(group, types) for group in groups)
        shortcut = {"columns": struct(types), "auto_detect": "false"} if plain else {}
        trailing = {name for group in groups for name in group.layout.trailing_columns}
        spare = [name for name in types if name in trailing and values.FILLED not in found[name]]
        empty_row = list(types) if any(scan.empty_rows for scan in scans.values()) else []
        return Part(paths, options | formats, shortcut, spare, empty_row)

    def _advice(self, path: str, layout: CsvLayout) -> dict[str, str]:
        with explained([path]):
            read = partial(sample, self.conn, path, layout, self.given)
            return Sample(*self.cache.compute(read, "sample", layout, self.stamps[path])).advice

    def _note(self, name: str, path: str, text: str) -> None:
        """A column gets one note at most, and none if the query gives its type."""
        if name not in self._noted and self._is_open(name):
            self._noted.add(name)
            self.notes.append(Note(NoteKind.FILE, f"{path}: {text}"))

    def _is_open(self, name: str) -> bool:
        """Whether the query leaves this column's type to DuckDB."""
        if "columns" in self.given or self.given.get("all_varchar", "").lower() == "true":
            return False
        return name.lower() not in map(str.lower, self._declared)

    def _guess(self, groups: list[Group], paths: list[str], options: Options) -> dict[str, str]:
        """The types that DuckDB gives these files together."""
        columns = groups[0].layout.columns
        # A column of dates that was left as text may fit the formats that are now settled.
        if len(self.stamps) == 1 and all(columns[name] != TEXT for name in groups[0].sample.short_dates):
            return columns
        names = {name for group in groups for name in group.layout.columns}
        with explained(paths):
            source = read_csv(path_list(paths), options)
            columns = self._once(lambda: dict(self.conn.columns(source)), "guess", source)
        return {name: type_ for name, type_ in columns.items() if name in names}

    def _safe_type(self, groups: list[Group], name: str, guessed: str, found: Mapping[str, str]) -> str:
        """The guessed type, or a wider one if that would change a value. `found` has a file for each finding."""
        holding = [group for group in groups if name in group.layout.columns]
        # DuckDB guesses from the first files of a glob, and another may have text.
        if guessed == TEXT or any(_has_text(group, name, guessed) for group in holding):
            return TEXT
        stored = self.stored_type(name)
        type_, form = fitting_type(guessed, found.keys(), stored, self.given)
        if type_ != TEXT and self._stays_text(holding, name, guessed, stored):
            return TEXT
        if form and (self.rebuilding or not type_ == stored == TEXT):
            self._note(name, found[form], form_advice(name, guessed, form))
        return type_

    def _stays_text(self, groups: list[Group], name: str, type_: str, stored: str | None) -> bool:
        """Whether the guessed type would change text: in a column that was text so far, or one that may be codes."""
        sources = {group.paths[0]: group.layout.as_text(group.paths, self.given) for group in groups}
        if stored is None and type_ == "BOOLEAN":
            return all(
                self._once(partial(values.is_one_code, self.conn, source, name), "code", source, name)
                for source in sources.values()
            )
        for path, source in sources.items() if stored == TEXT else []:
            if self._once(partial(values.is_respelled, self.conn, source, name, type_), "text", source, name, type_):
                if self.rebuilding and type_ != "BOOLEAN":
                    text = f"{name} stays text, as it was so far. Pass read_csv {confirmation(name, type_)}"
                    self._note(name, path, f"{text} to convert it, or VARCHAR to confirm it")
                return True
        return False

    def _settle_dates(self, groups: list[Group]) -> tuple[dict[str, str], dict[str, str]]:
        """Decide the date format options, and the types of the columns that they apply to."""
        guessed = {option: format_ for group in groups for option, format_ in dates.open_formats(group.layout).items()}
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
            orders = self._once(partial(dates.possible_orders, self.conn, reads), "orders", reads)
            if len(orders) == 1:
                self.date_order = order = orders[0]
            else:
                choose = partial(dates.choose_order, self.conn, reads, orders, self.date_order)
                order = self._once(choose, "order", reads, self.date_order)
        return {option: literal(dates.reordered(format_, order)) for option, format_ in guessed.items()}, types

    def _once(self, function: Callable[[], T], *key: object) -> T:
        """Computes something about the files as a whole, unless none has changed since."""
        value: T = self.cache.compute(function, *key, *self.stamps.values())
        return value


def _has_text(group: Group, name: str, guessed: str) -> bool:
    """Whether these files have text in a column. Dates that were left as text may fit the order that is settled."""
    as_text = group.layout.columns[name] == TEXT and name in group.sample.filled
    return as_text and (guessed in NUMBERS or name not in group.sample.short_dates)


def _is_plain(group: Group, types: Mapping[str, str]) -> bool:
    """Whether the files have just these columns in this order, and only ISO dates."""
    iso = all(format_ == "%Y-%m-%d" for format_ in group.layout.formats.values()) and not group.sample.short_dates
    return iso and list(group.layout.columns) == list(types)
