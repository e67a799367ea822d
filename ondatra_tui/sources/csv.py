"""Reads CSV files. DuckDB finds their layout, and the types come from every row of every file."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sources import csv_layout
from ondatra_tui.sources.advice import confirmation, read_as_text
from ondatra_tui.sources.calls import CSV, call_sql, struct
from ondatra_tui.sources.csv_layout import CsvLayout
from ondatra_tui.sources.csv_survey import BLANK, LAYOUT, SUBTOTAL, TOTAL, Survey, type_of
from ondatra_tui.sources.findings import Batch, Shape
from ondatra_tui.sources.forms import DECIMAL_COMMAS, DateForm, Form, choose_order, decimal_marks, possible_orders
from ondatra_tui.sources.reading import FILE, Holders, Part, Reading, columns_of, grouped, merged, some_files
from ondatra_tui.sql.quoting import identifier, literal, typed_nulls
from ondatra_tui.sql.types import TEXT, ZONED, Columns, fold, is_number, is_time
from ondatra_tui.text import pluralize

_TIME_NAME = re.compile(r"(?i)^time$|hour|clock|start|begin|(^|_)end|open|clos|arriv|depart|(^|_)at$")
_GROUPED = (Form.DOT_THREE, Form.COMMA_THREE, Form.DOTS, Form.DOT_COMMA)


class _Column(NamedTuple):
    """A column's type, and what it takes to convert its text."""

    type: str
    forms: Mapping[str, str] = {}
    mark: str = "."  # its decimal mark
    formats: tuple[str, ...] = ()  # of its dates that are not ISO


class CsvReading(Reading):
    """Files belong together if they begin alike. DuckDB guesses the layout of all from the largest."""

    def explain(self, path: str, error: str) -> str:
        return csv_layout.explanation(path, error)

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
                yield Survey(self, layout, members).batch()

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

    def parts(self, batches: list[Batch]) -> list[Part]:
        self._check_rows(batches)
        holders = columns_of(batches)
        declared = self.declared(list(holders))
        if unknown := set(map(fold, declared)) - set(map(fold, holders)):
            raise InputError(f"{batches[0].paths[0]}: types names {min(unknown)}, but the file has no such column")
        shapes = {name: Shape.union(batch.shape.fields[own] for batch, own in holders[name]) for name in holders}
        # The other columns of numbers and dates can settle how one is read.
        others = [form for shape in shapes.values() if type_of(shape.forms) != TEXT for form in shape.forms]
        columns = {
            fold(name): self._spelled(name, shape, declared[name], others, confirmed=".")
            if name in declared
            else self._settle(name, shape, holders[name], others)
            for name, shape in shapes.items()
        }
        known = (name for name in holders if shapes[name].forms or name in declared or name in self.context.stored)
        self.remember(columns=dict.fromkeys(holders, "") | {name: columns[fold(name)].type for name in known})
        return merged(self._part(batch, columns) for batch in batches)

    def _check_rows(self, batches: list[Batch]) -> None:
        """Refuse a totals row, and note the lines that are left out."""
        remarks = {
            subject: sorted(item for batch in batches for item in batch.remarks.get(subject, {}).items())
            for subject in (TOTAL, SUBTOTAL, LAYOUT, BLANK)
        }
        for path, remark in remarks[TOTAL] + remarks[SUBTOTAL]:
            label, _, name = remark.partition("\n")
            if label.strip().lower() not in self.context.strings:
                way_out = f"Leave it out with WHERE {identifier(name)}::{TEXT} IS DISTINCT FROM {literal(label)}"
                if (path, remark) in remarks[TOTAL]:
                    raise InputError(f"{path}: it ends in a totals row, which has {label} in {name}. {way_out}")
                self.note(path, f"a row with {label} in {name} may be a totals row, and is read as data. {way_out}")
                break
        for path, text in remarks[LAYOUT][:1]:
            self.note(path, text)
        if rows := sum(int(count) for _, count in remarks[BLANK]):
            paths = some_files([path for path, _ in remarks[BLANK]])
            self.note(paths, f"left out {pluralize(rows, 'row')} of separators alone", rows)

    def _settle(self, name: str, shape: Shape, holders: Holders, others: list[str]) -> _Column:
        """Choose a column's type. Raise if its values can be read in two ways, or would be rounded."""
        stored = self.context.stored.get(name)
        likely = stored or ("TIME" if Form.MINUTES in shape.forms and _TIME_NAME.search(name) else None)
        type_ = type_of(shape.forms, likely)
        if stored == TEXT and (self.context.keeps_text or self._is_respelled(name, type_, holders)):
            return _Column(TEXT, shape.forms)
        if is_number(type_) and Form.PRECISE in shape.forms:
            options = f"{confirmation(name, 'DECIMAL(38, 18)')}, or DOUBLE to have them rounded,"
            raise self.refusal(shape, name, Form.PRECISE, "a DOUBLE would round numbers", options)
        column = self._spelled(name, shape, type_, others)
        column = column._replace(type=type_of(shape.forms, likely, column.mark))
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
            read = csv_layout.as_text(batch.paths, batch.layout, batch.shape.fields, self.given)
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
        marks = decimal_marks([*shape.forms, *given]) or proven or self.context.earlier.decimal_mark or ""
        marks = marks or ("" if Form.COMMA_THREE in shape.forms else confirmed)
        if len(marks) != 1 and (unclear := [form for form in _GROUPED if form in shape.forms]):
            options = "decimal_separator = ',', thousands = '.' or decimal_separator = '.', thousands = ','"
            raise self.refusal(shape, name, unclear[0], "nothing settles which mark is for thousands", options)
        return marks if len(marks) == 1 else "."

    def _date_formats(self, name: str, shape: Shape, others: list[str]) -> tuple[str, ...]:
        formats = set()
        for form in DateForm.among(shape.forms):
            own, all_ = form.like(shape.forms), form.like(others)
            if not (order := choose_order(own, all_, self.context.earlier.date_order)):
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
        types = [(type_of(shape.forms), [*shape.forms.values()][-1], shape.advice) for shape in shapes]
        yield from ((path, text) for type_, path, text in types if text and (type_ == TEXT) == (column.type == TEXT))
        likely = next((type_ for type_, _, _ in types if type_ not in (TEXT, "BOOLEAN")), None)
        if column.type == TEXT and likely and Form.DOUBTFUL not in column.forms:
            others = {type_: path for type_, path, _ in reversed(types) if type_ != likely}
            yield from ((others.get(TEXT, path), read_as_text(name, likely)) for path in others.values())
        zoneless = column.forms.get(Form.CLOCK) or column.forms.get(Form.DAY)
        if zoneless and is_time(column.type) and ZONED in (column.type, self.context.earlier.columns.get(name)):
            text = f"only some times in {name} have a time zone, and the others are read in the session's"
            yield zoneless, f"{text}. Pass read_csv {confirmation(name, 'TIMESTAMPTZ')} to confirm it"

    def _part(self, batch: Batch, settled: Mapping[str, _Column]) -> Part:
        columns = {name: settled[fold(name)] for name in batch.shape.fields}
        conversions = {name: self._conversion(name, column, batch) for name, column in columns.items()}
        replace = {name: sql for name, sql in conversions.items() if sql and columns[name].forms}
        types = struct({name: TEXT if name in replace else column.type for name, column in columns.items()})
        options = batch.layout | self.options_without("union_by_name", "types", "all_varchar")
        if self.context.lasting and "columns" not in options:  # by name, since a later file may have another order
            options["types"] = types
        else:
            options = {name: value for name, value in options.items() if name not in ("names", "normalize_names")}
            options |= {"columns": types, "auto_detect": "false"}
        spare = [
            name for name in csv_layout.trailing(columns) if not (columns[name].forms or name in self.context.names)
        ]
        where = f"NOT ({' AND '.join(f'{identifier(name)} IS NULL' for name in columns)})"
        return Part(batch.paths, options, replace, spare, where if batch.remarks.get(BLANK) else "")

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
