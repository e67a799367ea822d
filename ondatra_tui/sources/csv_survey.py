"""Examines CSV files of one layout: finds the forms of all their values, and the rows that are no data."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ondatra_tui.sources import advice, forms
from ondatra_tui.sources.csv_layout import CsvLayout, as_text
from ondatra_tui.sources.findings import Batch, Shape
from ondatra_tui.sources.forms import DateForm, Form, possible_orders
from ondatra_tui.sources.reading import FILE, ROWS
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import TEXT, fold, is_number, is_time

if TYPE_CHECKING:
    from ondatra_tui.sources.csv import CsvReading

BLANK, TOTAL, SUBTOTAL, LAYOUT = "blank", "total", "subtotal", "layout"  # the subjects of remarks on files
_SAMPLE_ROWS = 200
_TOTAL_LABEL = literal(r"(?i) *((grand )?totals?|sum):? *")
_VERSION_NAME = re.compile(r"(?i)(^|[\W_])(version|release)$")
_DATE_OR_VERSION, _NUMBER_OR_VERSION = r"\d\d?\.\d\.\d\d|\d\.\d\d?\.\d\d", r"\d+\.\d+0"

_PATTERNS = {
    **{form: f" *({pattern}) *" for form, pattern in (forms.NUMBERS | forms.DECIMAL_COMMAS).items()},
    **{form: f" *({pattern})" for form, pattern in (forms.moments(forms.ANY_DAY) | forms.TIMES).items()},
    Form.DAY: f" *({forms.ANY_DAY}) *",
    Form.ZONE: forms.ZONE,
    **forms.BOOLEANS,
}
classify = forms.classifier(_PATTERNS)
_PATTERNS[Form.POINT] = f"{_PATTERNS[Form.DECIMAL]}|{_PATTERNS[Form.DOT_THREE]}"
_WITHOUT_COMMAS = dict.fromkeys(forms.DECIMAL_COMMAS, Form.TEXT) | {
    Form.DECIMAL: Form.POINT,
    Form.DOT_THREE: Form.POINT,
}
# Tests that are cheaper than the patterns, and that most values of the form pass.
_SHORTCUTS = {
    Form.POINT: "strlen({0}) <= 15 AND contains({0}, '.') AND ({0} >= '1' OR starts_with({0}, '0.')) "
    "AND NOT contains({0}, '_') AND NOT contains({0}, 'e') AND NOT contains({0}, 'E') "
    "AND TRY_CAST({0} AS DOUBLE) IS NOT NULL",
    Form.WHOLE: "strlen({0}) <= 15 AND TRY_CAST({0} AS BIGINT)::VARCHAR = {0}",
    Form.DAY: "{0} LIKE '____-__-__' AND {0} >= '1' AND TRY_CAST({0} AS DATE) IS NOT NULL",
    Form.CLOCK: "{0} LIKE '____-__-_____:__:__' AND {0} >= '1' AND TRY_CAST({0} AS TIMESTAMP) IS NOT NULL",
}


def type_of(found: Mapping[str, str], stored: str | None = None, mark: str = ".") -> str:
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


class Survey:
    """One pass over files of one layout."""

    def __init__(self, reading: "CsvReading", layout: CsvLayout, paths: list[str]) -> None:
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
        remarks = {LAYOUT: dict.fromkeys(self.paths, self.layout.remark)} if self.layout.remark else {}
        if self.root.forms.pop(BLANK, None) and len(self.layout.columns) > 1:
            blank = f"{self.source} WHERE coalesce({', '.join(map(identifier, self.layout.columns))}) IS NULL"
            remarks[BLANK] = dict(self.conn.rows(f"SELECT {FILE}, count(*)::{TEXT} FROM {blank} GROUP BY 1"))
        types = {name: type_of(shape.forms) for name, shape in self.root.fields.items()}
        if self.root.forms.pop(TOTAL, None) and any(map(is_number, [*types.values(), *self.layout.columns.values()])):
            for path, label, name, is_last in self._totals():
                remarks.setdefault(TOTAL if is_last else SUBTOTAL, {})[path] = f"{label}\n{name}"
        for name, values in self.samples.items():
            shape = self.root.fields[name]
            second_meaning = Form.DOUBTFUL in shape.forms or shape.forms.keys() <= {Form.MINUTES, *forms.BOOLEANS}
            if values and not second_meaning:
                shape.advice = advice.advise(self.conn, name, types[name], self.layout.columns[name], values)
        return Batch(self.paths, self.root, self.layout.dialect, remarks)

    def _query(self) -> str | None:
        self.asked = [name for name in self.cells if Form.TEXT not in self.root.fields[name].forms]
        is_total = f"strlen({self.label}) < 16 AND regexp_full_match({self.label}, {_TOTAL_LABEL})"
        marks = {
            BLANK: f"{self.label} IS NULL",
            TOTAL: f"coalesce({self.label} NOT BETWEEN '0' AND ':' AND {is_total}, false)",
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
        blank, total, *columns = zip(*rows, strict=True)
        marks = {ROWS: True, BLANK: any(blank), TOTAL: any(total)}
        self.root.forms = {mark: path for mark, is_found in marks.items() if is_found} | self.root.forms
        for name, values in zip(self.asked, columns, strict=True):
            shape, sample = self.root.fields[name], self.samples[name]
            sample += [value for value in values if value][: _SAMPLE_ROWS - len(sample)]
            for value in dict.fromkeys(values):
                for form in self._forms(name, value) if value is not None and Form.TEXT not in shape.forms else ():
                    sample += [value] * (form not in shape.forms and value not in sample)
                    self.reading.found(shape, name, form, path, value)

    def _forms(self, name: str, value: str) -> Iterator[str]:
        form = classify(value)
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
