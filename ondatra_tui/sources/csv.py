"""Reads CSV files. DuckDB finds their layout, and the types come from every row of every file."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sources import csv_layout, forms
from ondatra_tui.sources.advice import advise, confirmation, read_as_text
from ondatra_tui.sources.calls import CSV, call_sql, is_on, struct
from ondatra_tui.sources.csv_layout import CsvLayout, as_text
from ondatra_tui.sources.findings import Batch, Shape
from ondatra_tui.sources.forms import DECIMAL_COMMAS, DateForm, Form, choose_order, decimal_marks, possible_orders
from ondatra_tui.sources.reading import FILE, ROWS, Holders, Part, Reading, grouped, merged, shape_of, some_files
from ondatra_tui.sql.quoting import identifier, literal, typed_nulls
from ondatra_tui.sql.types import TEXT, ZONED, Columns, fold, is_number, is_time
from ondatra_tui.text import pluralize

_TIME_NAME = re.compile(r"(?i)^time$|hour|clock|start|begin|(^|_)end|open|clos|arriv|depart|(^|_)at$")
_GROUPED = (Form.DOT_THREE, Form.COMMA_THREE, Form.DOTS, Form.DOT_COMMA)
_BLANK, _TOTAL, _SUBTOTAL, _LAYOUT = "blank", "total", "subtotal", "layout"  # the subjects of remarks on files
_AROUND_NAMES = literal('\ufeff" ')  # a joined file may have begun with a byte order mark
_SAMPLE_ROWS = 200
_TOTAL_LABEL = literal(r"(?i) *((grand )?totals?|sum):? *")
_VERSION_NAME = re.compile(r"(?i)(^|[\W_])(version|release)$")
_DATE_OR_VERSION, _NUMBER_OR_VERSION = r"\d\d?\.\d\.\d\d|\d\.\d\d?\.\d\d", r"\d+\.\d+0"

_NUMBERS = {form: f" *({pattern}) *" for form, pattern in (forms.NUMBERS | DECIMAL_COMMAS).items()}
_PATTERNS = {
    **_NUMBERS,
    **{form: f" *({pattern})" for form, pattern in (forms.moments(forms.ANY_DAY) | forms.TIMES).items()},
    Form.DAY: f" *({forms.ANY_DAY}) *",
    Form.ZONE: forms.ZONE,
    **forms.BOOLEANS,
    Form.POINT: f"{_NUMBERS[Form.DECIMAL]}|{_NUMBERS[Form.DOT_THREE]}",  # last, so the classifier gives those two
}
_classify = forms.classifier(_PATTERNS)
_WITHOUT_COMMAS = dict.fromkeys(DECIMAL_COMMAS, Form.TEXT) | {Form.DECIMAL: Form.POINT, Form.DOT_THREE: Form.POINT}
# Tests that are cheaper than the patterns, and that most values of the form pass.
_SHORTCUTS = {
    Form.POINT: "strlen({0}) <= 15 AND contains({0}, '.') AND ({0} >= '1' OR starts_with({0}, '0.')) "
    "AND NOT contains({0}, '_') AND NOT contains({0}, 'e') AND NOT contains({0}, 'E') "
    "AND TRY_CAST({0} AS DOUBLE) IS NOT NULL",
    Form.WHOLE: "strlen({0}) <= 15 AND TRY_CAST({0} AS BIGINT)::VARCHAR = {0}",
    Form.DAY: "{0} LIKE '____-__-__' AND {0} >= '1' AND TRY_CAST({0} AS DATE) IS NOT NULL",
    Form.CLOCK: "{0} LIKE '____-__-_____:__:__' AND {0} >= '1' AND TRY_CAST({0} AS TIMESTAMP) IS NOT NULL",
}


class _Column(NamedTuple):
    """A column's type, and what it takes to convert its text."""

    type: str
    forms: Mapping[str, str] = {}
    mark: str = "."  # its decimal mark
    formats: tuple[str, ...] = ()  # of its dates that are not ISO


class CsvReading(Reading):
    """Files belong together if they begin alike. DuckDB guesses the layout of all from the largest."""

    explain = staticmethod(csv_layout.explanation)

    def examine(self, paths: list[str]) -> Iterator[Batch]:
        alike = grouped(paths, csv_layout.signature)
        if empty := alike.pop("", None):
            yield Batch(empty, Shape())
        laid_out: dict[str, tuple[CsvLayout, list[str]]] = {}
        for members in alike.values():
            shared = self._sniff(members[0])
            # Files that share a title, and not their header line, may differ below it.
            titled = shared.remark or self.given.keys() & {"skip", "comment"}
            for path in members:
                layout = self._sniff(path) if titled and path != members[0] else shared
                laid_out.setdefault(repr(layout) if titled else members[0], (layout, []))[1].append(path)
        for layout, members in laid_out.values():
            with self.explained(members):
                yield _Survey(self, layout, members).batch()

    def _sniff(self, path: str) -> CsvLayout:
        with self.explained([path]):
            return csv_layout.sniff(self.conn, path, self.given)

    def declared(self, names: list[str]) -> Columns:
        """The types that the query gives these columns."""
        option = self.given.get("columns") or self.given.get("types")
        types = self.conn.value(f"SELECT {option}") if option else {}
        if "auto_type_candidates" in self.given:  # DuckDB chooses among them
            options = {"sample_size": "-1", **self.given, "filename": "false", "hive_partitioning": "false"}
            types = dict(self.conn.columns(call_sql(CSV, self.call.source, options)).items())
        types = types if isinstance(types, dict) else dict(zip(names, types, strict=False))
        typed = typed_nulls(types)
        others = [(name, TEXT) for name in names if self.is_on("all_varchar")]
        return Columns([*others, *(self.conn.columns(f"(SELECT {typed})").items() if typed else ())])

    def has_commas(self, dialect: Mapping[str, str]) -> bool:
        """Whether a comma may be the decimal mark. Where it is, spreadsheets separate fields with semicolons."""
        if "decimal_separator" in self.given:
            return self.given["decimal_separator"] == "','"
        return "thousands" not in self.given and {**dialect, **self.given}["delim"] in ("';'", "'; '")

    def normal(self, name: str, *, dates: bool, numbers: bool) -> str:
        """Build a column's text, with what the query's formats and separators describe put in the usual way."""
        value = text = identifier(name)
        if numbers and (mark := self.given.get("thousands")):
            grouped = rf"' *-?\d{{1,3}}([' || {mark} || ']\d{{2,3}})*[' || {mark} || ']\d{{3}}([.,]\d*)? *'"
            text = f"if(regexp_full_match({value}, {grouped}), replace({value}, {mark}, ''), {value})"
        for option, cast in [("dateformat", "::DATE"), ("timestampformat", "")] if dates else []:
            if option in self.given:
                text = f"coalesce(try_strptime({value}, {self.given[option]}){cast}::{TEXT}, {text})"
        return text

    def plan(self) -> list[Part]:
        self._check_rows()
        holders = self.holders()
        declared = self.declared(list(holders))
        if unknown := set(map(fold, declared)) - set(map(fold, holders)):
            raise InputError(f"{self.batches[0].paths[0]}: types names {min(unknown)}, but the file has no such column")
        shapes = {name: shape_of(holders[name]) for name in holders}
        # The other columns of numbers and dates can settle how one is read.
        others = [form for shape in shapes.values() if _type_of(shape.forms) != TEXT for form in shape.forms]
        columns = {
            fold(name): self._spelled(name, shape, declared[name], others, confirmed=".")
            if name in declared
            else self._settle(name, shape, holders[name], others)
            for name, shape in shapes.items()
        }
        known = (name for name in holders if shapes[name].forms or name in declared or name in self.stored)
        self.remember(columns=dict.fromkeys(holders, "") | {name: columns[fold(name)].type for name in known})
        return merged(self._part(batch, columns) for batch in self.batches)

    def _check_rows(self) -> None:
        """Refuse a totals row, and note the lines that are left out."""
        remarks = {subject: sorted(self.remarks[subject].items()) for subject in (_TOTAL, _SUBTOTAL, _LAYOUT, _BLANK)}
        for path, remark in remarks[_TOTAL] + remarks[_SUBTOTAL]:
            label, _, name = remark.partition("\n")
            if label.strip().lower() not in self.strings:
                way_out = f"Leave it out with WHERE {identifier(name)}::{TEXT} IS DISTINCT FROM {literal(label)}"
                if (path, remark) in remarks[_TOTAL]:
                    raise InputError(f"{path}: it ends in a totals row, which has {label} in {name}. {way_out}")
                self.note(path, f"a row with {label} in {name} may be a totals row, and is read as data. {way_out}")
                break
        for path, text in remarks[_LAYOUT][:1]:
            self.note(path, text)
        if rows := sum(int(count) for _, count in remarks[_BLANK]):
            paths = some_files([path for path, _ in remarks[_BLANK]])
            self.note(paths, f"left out {pluralize(rows, 'row')} of separators alone", rows)

    def _settle(self, name: str, shape: Shape, holders: Holders, others: list[str]) -> _Column:
        """Choose a column's type. Raise if its values can be read in two ways, or would be rounded."""
        stored = self.stored.get(name)
        likely = stored or ("TIME" if Form.MINUTES in shape.forms and _TIME_NAME.search(name) else None)
        type_ = _type_of(shape.forms, likely)
        if stored == TEXT and (self.keeps_text or self._is_respelled(name, type_, holders)):
            return _Column(TEXT, shape.forms)
        if is_number(type_) and Form.PRECISE in shape.forms:
            options = f"{confirmation(name, 'DECIMAL(38, 18)')}, or DOUBLE to have them rounded,"
            raise self.refusal(shape, name, Form.PRECISE, "a DOUBLE would round numbers", options)
        column = self._spelled(name, shape, type_, others)
        column = column._replace(type=_type_of(shape.forms, likely, column.mark))
        for path, text in self._advice(name, column, holders):
            self.note(path, text)
            break
        return column

    def _spelled(self, name: str, shape: Shape, type_: str, others: list[str], confirmed: str = "") -> _Column:
        """Settle how the numbers or dates of a column of this type are written.
        `confirmed` is the decimal mark that a type in the query confirms, if nothing else settles it."""
        mark = self._decimal_mark(name, shape, others, confirmed) if is_number(type_) else "."
        return _Column(type_, shape.forms, mark, self._date_formats(name, shape, others) if is_time(type_) else ())

    def _is_respelled(self, name: str, type_: str, holders: Holders) -> bool:
        """Whether a value of a column that was text so far would come out of this type as other text."""
        for batch, spelling in holders if type_ != TEXT else []:
            read = as_text(batch.paths, batch.layout, batch.shape.fields, self.given)
            changed = f"TRY_CAST({identifier(spelling)} AS {type_})::{TEXT} IS DISTINCT FROM {identifier(spelling)}"
            for (path,) in self.conn.rows(f"SELECT {FILE} FROM {read} WHERE {changed} LIMIT 1"):
                if type_ != "BOOLEAN":
                    options = f"{confirmation(name, type_)} to convert it, or VARCHAR to confirm it"
                    self.note(path, f"{name} stays text, as it was so far. Pass read_csv {options}")
                return True
        return False

    def _decimal_mark(self, name: str, shape: Shape, others: list[str], confirmed: str) -> str:
        """Settle the mark by the query, the column's own numbers, the other numbers, or an earlier delivery."""
        if len(proven := decimal_marks(others)) == 1:
            self.remember(decimal_mark=proven)
        given = [Form.COMMA] if self.given.get("decimal_separator") == "','" else []
        marks = decimal_marks([*shape.forms, *given]) or proven or self.earlier.decimal_mark or ""
        marks = marks or ("" if Form.COMMA_THREE in shape.forms else confirmed)
        if len(marks) != 1 and (unclear := [form for form in _GROUPED if form in shape.forms]):
            options = "decimal_separator = ',', thousands = '.' or decimal_separator = '.', thousands = ','"
            raise self.refusal(shape, name, unclear[0], "nothing settles which mark is for thousands", options)
        return marks if len(marks) == 1 else "."

    def _date_formats(self, name: str, shape: Shape, others: list[str]) -> tuple[str, ...]:
        formats = set()
        for form in DateForm.among(shape.forms):
            own, all_ = form.like(shape.forms), form.like(others)
            if not (order := choose_order(own, all_, self.earlier.date_order)):
                odd = next((form for form in own if form.differs), own[-1])
                orders = possible_orders(own) or ["dmy", "mdy"]
                options = " or ".join(f"{odd.option} = {literal(odd.format(order))}" for order in orders)
                raise self.refusal(
                    shape, name, str(odd), "nothing settles which is the day and which the month", options
                )
            if possible_orders(all_) == [order]:
                self.remember(date_order=order)
            formats.add(form.format(order))
        return tuple(sorted(formats, reverse=True))  # %y comes first, since %Y takes 26 for the year 26

    def _advice(self, name: str, column: _Column, holders: Holders) -> Iterator[tuple[str, str]]:
        """Advise on a column, most telling first. The file that is named has the form that was found last."""
        shapes = [shape for batch, spelling in holders if (shape := batch.shape.fields[spelling]).forms]
        types = [(_type_of(shape.forms), [*shape.forms.values()][-1], shape.advice) for shape in shapes]
        yield from ((path, text) for type_, path, text in types if text and (type_ == TEXT) == (column.type == TEXT))
        likely = next((type_ for type_, _, _ in types if type_ not in (TEXT, "BOOLEAN")), None)
        if column.type == TEXT and likely and Form.DOUBTFUL not in column.forms:
            others = {type_: path for type_, path, _ in reversed(types) if type_ != likely}
            yield from ((others.get(TEXT, path), read_as_text(name, likely)) for path in others.values())
        zoneless = column.forms.get(Form.CLOCK) or column.forms.get(Form.DAY)
        if zoneless and is_time(column.type) and ZONED in (column.type, self.earlier.columns.get(name)):
            text = f"only some times in {name} have a time zone, and the others are read in the session's"
            yield zoneless, f"{text}. Pass read_csv {confirmation(name, 'TIMESTAMPTZ')} to confirm it"

    def _part(self, batch: Batch, settled: Mapping[str, _Column]) -> Part:
        columns = {name: settled[fold(name)] for name in batch.shape.fields}
        conversions = {name: self._conversion(name, column, batch) for name, column in columns.items()}
        replace = {name: sql for name, sql in conversions.items() if sql and columns[name].forms}
        types = struct({name: TEXT if name in replace else column.type for name, column in columns.items()})
        options = batch.layout | self.options_without("union_by_name", "types", "all_varchar")
        if self.lasting and "columns" not in options:  # by name, since a later file may have another order
            options["types"] = types
        else:
            options = {name: value for name, value in options.items() if name not in ("names", "normalize_names")}
            options |= {"columns": types, "auto_detect": "false"}
        spare = [name for name in csv_layout.trailing(columns) if not (columns[name].forms or name in self.names)]
        where = f"NOT ({' AND '.join(f'{identifier(name)} IS NULL' for name in columns)})"
        return Part(batch.paths, options, replace, spare, where if self.remarks[_BLANK].keys() & batch.paths else "")

    def _conversion(self, name: str, column: _Column, batch: Batch) -> str | None:
        """Build the expression that converts a column's text, unless the reader can do that itself."""
        value = self.normal(name, dates=is_time(column.type), numbers=is_number(column.type))
        if is_number(column.type) and self.has_commas(batch.layout):
            if any(form in column.forms for form in _GROUPED):
                value = f"replace({value}, {literal(',' if column.mark == '.' else '.')}, '')"
            if column.forms.keys() & DECIMAL_COMMAS.keys() or "decimal_separator" in self.given:
                value = f"replace({value}, ',', '.')"
        if column.formats:
            parsed = f"try_strptime({value}, [{', '.join(map(literal, column.formats))}])"
            return f"coalesce({parsed}::{column.type}, {value}::{column.type})"
        # DuckDB 1.5 would read a time in an unknown zone as NULL.
        is_plain = value == identifier(name) and (Form.ZONE not in column.forms or column.type == TEXT)
        return None if is_plain else f"{value}::{column.type}"


class _Survey:
    """One pass over files of one layout, which finds the forms of all their values, and the rows that are no data."""

    def __init__(self, reading: CsvReading, layout: CsvLayout, paths: list[str]) -> None:
        self.reading, self.conn, self.layout, self.paths = reading, reading.conn, layout, paths
        self.root = Shape(fields={name: Shape() for name in layout.columns})
        self.commas = reading.has_commas(layout.dialect)
        self.source = as_text(paths, layout.dialect, layout.columns, reading.given)
        self.declared = reading.declared(list(layout.columns))
        # Where the query gives the type, all that is left to find is the order of a date, or a decimal mark.
        settled = [
            name for name, type_ in self.declared.items() if not (is_time(type_) or (is_number(type_) and self.commas))
        ]
        self.cells = {
            name: self._cell(name, guess)
            for name, guess in layout.columns.items()
            if fold(name) not in map(fold, settled)
        }
        self.samples: dict[str, list[str]] = {name: [] for name in self.cells}
        self.leading = list(layout.columns)[:3]
        self.label = f"coalesce({', '.join(map(identifier, self.leading))})"
        self.asked: list[str] = []

    def _cell(self, name: str, guess: str) -> str:
        value = self.reading.normal(name, dates=is_time(guess) or guess == TEXT, numbers=not is_time(guess))
        if self.reading.is_on("ignore_errors") and is_number(guess) and not self.commas and value == identifier(name):
            return f"if(TRY_CAST({value} AS DOUBLE) IS NULL, NULL, {value})"  # the reader will drop such a row
        return value

    def batch(self) -> Batch:
        self.reading.learn(self._query, self._take, _SAMPLE_ROWS)
        remarks = self.reading.remarks
        if self.layout.remark:
            remarks[_LAYOUT] |= dict.fromkeys(self.paths, self.layout.remark)
        if self.root.forms.pop(_BLANK, None) and len(self.layout.columns) > 1:
            blank = f"{self.source} WHERE coalesce({', '.join(map(identifier, self.layout.columns))}) IS NULL"
            remarks[_BLANK].update(self.conn.rows(f"SELECT {FILE}, count(*)::{TEXT} FROM {blank} GROUP BY 1"))
        types = {name: _type_of(shape.forms) for name, shape in self.root.fields.items()}
        if self.root.forms.pop(_TOTAL, None) and any(map(is_number, [*types.values(), *self.layout.columns.values()])):
            for path, label, name, is_last in self._totals():
                remarks[_TOTAL if is_last else _SUBTOTAL][path] = f"{label}\n{name}"
        for name, values in self.samples.items():
            shape = self.root.fields[name]
            second_meaning = Form.DOUBTFUL in shape.forms or shape.forms.keys() <= {Form.MINUTES, *forms.BOOLEANS}
            if values and not second_meaning:
                shape.advice = advise(self.conn, name, types[name], self.layout.columns[name], values)
        return Batch(self.paths, self.root, self.layout.dialect)

    def _is_header(self) -> str:
        """Build the condition that a row repeats the header, if that would load. Most rows meet only its first test."""
        options, has_types = self.reading.given, {*self.layout.columns.values(), *self.declared.values()} != {TEXT}
        names = [name for name in self.layout.columns if not re.fullmatch(r"column\d+", name)]
        if not (names and is_on(options, "header", default=True)) or (has_types and is_on(options, "ignore_errors")):
            return "false"
        equal = " AND ".join(f"trim({identifier(name)}, {_AROUND_NAMES}) = {literal(name)}" for name in names)
        return f"if(contains({identifier(names[0])}, {literal(names[0])}), {equal}, false)"

    def _query(self) -> str | None:
        self.asked = [name for name in self.cells if Form.TEXT not in self.root.fields[name].forms]
        is_total = f"strlen({self.label}) < 16 AND regexp_full_match({self.label}, {_TOTAL_LABEL})"
        marks = {
            _BLANK: f"{self.label} IS NULL",
            _TOTAL: f"coalesce({self.label} NOT BETWEEN '0' AND ':' AND {is_total}, false)",
            "header": self._is_header(),
        }
        tests = [*map(self._is_new, self.asked), *(test for mark, test in marks.items() if mark not in self.root.forms)]
        cells = ", ".join([FILE, *marks.values(), *(self.cells[name] for name in self.asked)])
        where = " OR ".join(tests) if ROWS in self.root.forms else "true"
        return where and f"SELECT {cells} FROM {self.source} WHERE {where}"

    def _is_new(self, name: str) -> str:
        """Build the condition that a value may add to the findings on its column."""
        value, found = self.cells[name], self.root.fields[name].forms
        known = [test.format(value) for form, test in _SHORTCUTS.items() if form in found]
        known += [form.test(value) for form in sorted(DateForm.among(found), key=lambda form: len(form.orders))]
        if patterns := [pattern for form, pattern in _PATTERNS.items() if form in found]:
            known.append(f"regexp_full_match({value}, {literal('|'.join(patterns))})")
        if found.keys() & {Form.POINT, Form.DECIMAL}:  # a large one that DuckDB itself would write so
            known.append(f"strlen({value}) > 15 AND TRY_CAST({value} AS DOUBLE)::{TEXT} = {value}")
        if _VERSION_NAME.search(name) and Form.DOUBTFUL not in found:
            known = [f"{test} AND NOT regexp_full_match({value}, {literal(_NUMBER_OR_VERSION)})" for test in known]
        return f"CASE {' '.join(f'WHEN {test} THEN false' for test in [f'{value} IS NULL', *known])} ELSE true END"

    def _take(self, path: str, rows: list[list[Any]]) -> None:
        blank, total, header, *columns = zip(*rows, strict=True)
        if any(header):
            way_out = "Remove it, or pass read_csv header = false with names, and leave such rows out with WHERE"
            raise InputError(f"{path}: a row repeats the header, as when files are joined. {way_out}")
        marks = {ROWS: True, _BLANK: any(blank), _TOTAL: any(total)}
        self.root.forms = {mark: path for mark, is_found in marks.items() if is_found} | self.root.forms
        for name, values in zip(self.asked, columns, strict=True):
            shape, sample = self.root.fields[name], self.samples[name]
            sample += [value for value in values if value][: _SAMPLE_ROWS - len(sample)]
            for value in dict.fromkeys(values):
                for form in self._forms(name, value) if value is not None and Form.TEXT not in shape.forms else ():
                    sample += [value] * (form not in shape.forms and value not in sample)
                    self.reading.found(shape, name, form, path, value)

    def _forms(self, name: str, value: str) -> Iterator[str]:
        form = _classify(value)
        date = DateForm.of(value) if form is Form.TEXT else None
        if date and date.option not in self.reading.given:  # or else it would have had the query's format
            yield str(date)
        elif not (form is Form.TEXT and name in self.declared and self.reading.is_on("ignore_errors")):
            yield form if self.commas else _WITHOUT_COMMAS.get(form, form)
        if (date or _VERSION_NAME.search(name)) and re.fullmatch(
            _DATE_OR_VERSION if date else _NUMBER_OR_VERSION, value
        ):
            yield Form.DOUBTFUL

    def _totals(self) -> list[tuple[Any, ...]]:
        """Find the rows with a label such as Total: their file, label and column, and whether they end the file."""
        name = " ".join(f"WHEN {identifier(name)} IS NOT NULL THEN {literal(name)}" for name in self.leading)
        cells = f"{FILE}, {self.label} AS label, CASE {name} END AS name, row_number() OVER () AS place"
        return self.conn.rows(
            f"SELECT {FILE}, label, name, place = max(place) OVER (PARTITION BY {FILE}) "
            f"FROM (SELECT {cells} FROM {self.source}) WHERE label IS NOT NULL "
            f"QUALIFY regexp_full_match(label, {_TOTAL_LABEL})"
        )


def _type_of(found: Mapping[str, str], stored: str | None = None, mark: str = ".") -> str:
    """The type of a column with these forms, if it has this decimal mark."""
    dates = DateForm.among(found)
    in_one_file = len({found[str(form)] for form in dates}) == 1
    # Addresses look like 10.100.100.100, and one file cannot have two orders of day and month.
    if found.keys() == {Form.DOTS} or (in_one_file and not possible_orders(dates)):
        return TEXT
    plain: dict[str, str] = {str(form): Form.CLOCK if form.clock else Form.DAY for form in dates}
    plain |= dict.fromkeys([Form.POINT, Form.COMMA, Form.DOT_COMMA, Form.DOT_THREE, Form.COMMA_THREE], Form.DECIMAL)
    plain |= dict.fromkeys([Form.DOTS, Form.COMMA_THREE if mark == "." else Form.DOT_THREE], Form.WHOLE)
    return forms.fitting_type({plain.get(form, form) for form in found}, stored)
