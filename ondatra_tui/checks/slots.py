"""The {placeholders} of a pattern's syntax: how each is parsed, and how it is shown in help."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from ondatra_tui.checks.check import Bound
from ondatra_tui.checks.scanner import Scanner
from ondatra_tui.errors import Invalid
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import Lexeme
from ondatra_tui.text import SECONDS, did_you_mean, one_line

_TYPED = {"DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ"}


def plain(number: Decimal) -> str:
    """Format a number without an exponent or trailing zeros."""
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


class Draft:
    """Collects the parts of a rule while its placeholders are parsed."""

    def __init__(self, scanner: Scanner) -> None:
        self.scanner = scanner
        self.columns: list[str] = []
        self.arguments: list[str] = []
        self.bounds: list[Bound] = []
        self.expressions: list[str] = []
        self.golden: str | None = None

    def column(self) -> None:
        self.columns.append(self.scanner.name())

    def column_set(self) -> None:
        if not self.scanner.skip("("):
            self.column()
            return
        self.column()
        while self.scanner.skip(","):
            self.column()
        self.scanner.expect(")")
        self.columns.sort(key=str.lower)

    def comparison(self, limit: Callable[[Scanner], Decimal | str], suffix: str = "") -> None:
        if not self.scanner.skip("BETWEEN"):
            self.bound(self.scanner.op(), limit, suffix)
            return
        low = self.bound(">=", limit, suffix)
        self.scanner.expect("AND")
        high = self.bound("<=", limit, suffix)
        if isinstance(low, Decimal) and isinstance(high, Decimal) and low > high:
            raise Invalid(f"nothing lies BETWEEN {low} AND {high}; put the lower limit first")

    def bound(self, op: str, read: Callable[[Scanner], Decimal | str], suffix: str = "") -> Decimal | str:
        start = self.scanner.next.start
        limit = read(self.scanner)
        self.bounds.append(Bound(op, limit, (start, self.scanner.end)))
        if suffix:
            self.scanner.skip(suffix)
        return limit

    def implied(self, limit: str) -> None:
        self.bounds.append(Bound("<=", Decimal(limit), (self.scanner.end, self.scanner.end)))

    def sql(self, expression: str) -> None:
        self.arguments.append(expression)
        self.expressions.append(expression)

    def operand(self) -> None:
        self.sql(self.scanner.operand())
        if self.arguments[-1].endswith("%"):
            hint = did_you_mean(self.columns[0], ["row_count_change"]) or "; write it as a plain number"
            raise Invalid(f"a column cannot be compared with a percentage{hint}")

    def table(self, *, with_column: bool = False) -> None:
        parts = self.scanner.dotted()
        if with_column and len(parts) < 2:
            raise self.scanner.mismatch("a table and its column, such as raw.orders.total")
        table = identifier(*(parts[:-1] if with_column else parts))
        self.arguments += [table, identifier(parts[-1])] if with_column else [table]
        self.expressions.append(f"(FROM {table})")

    def file(self) -> None:
        quoted = self.scanner.next.kind in {Lexeme.STRING, Lexeme.QUOTED}
        self.golden = self.scanner.take("a path", self.scanner.next.kind).value if quoted else self.scanner.expression()
        if not self.golden:
            raise Invalid("golden needs the path of a file")
        self.arguments.append(literal(self.golden))

    def type_name(self) -> None:
        name = self.scanner.expression(",")
        self.arguments.append(name[1:-1] if name[0] == name[-1] == "'" and ";" not in name else name)
        self.expressions.append(f"NULL::{self.arguments[-1]}")

    def items(self) -> None:
        items = {_item(self.scanner)}
        while self.scanner.skip(","):
            items.add(_item(self.scanner))
        if items == {None}:
            raise Invalid("the list holds only NULL, which equals nothing; use NOT NULL")
        self.arguments += sorted(literal(item) for item in items if item is not None)


def _item(scanner: Scanner) -> str | None:
    """Read a list item as text. DuckDB casts it to the column's type."""
    first, *rest = scanner.list_item()
    text = scanner.text[first.start : scanner.end]
    if first.word in {"SELECT", "FROM"} and rest:
        raise Invalid("IN takes a list of values; for a subquery use REFERENCES or CHECK")
    if first.word in _TYPED and len(rest) == 1 and rest[0].kind is Lexeme.STRING:
        return rest[0].value
    if rest and any(token.kind in {Lexeme.STRING, Lexeme.QUOTED} for token in (first, *rest)):
        raise Invalid(f"cannot read the list item {one_line(text, 60)}; is a comma missing?")
    if rest:
        return text
    return None if first.word == "NULL" else first.value


def _number_or_text(scanner: Scanner) -> Decimal | str:
    if scanner.next.word in _TYPED:
        scanner.position += 1
        return scanner.string()
    return scanner.string() if scanner.next.kind is Lexeme.STRING else scanner.number()


def _share(scanner: Scanner) -> Decimal:
    share = scanner.number()
    share = share / 100 if scanner.skip("%") else share
    if not 0 <= share <= 1:
        raise Invalid("STABLE takes a share from 0 to 1, such as 0.1")
    return share


def _fraction(scanner: Scanner) -> str:
    fraction = scanner.number()
    if not 0 <= fraction <= 1:
        raise Invalid("percentile takes a fraction from 0 to 1, such as 0.95")
    return plain(fraction)


def _step(scanner: Scanner) -> str:
    start = scanner.position
    step = scanner.number()
    if scanner.next.text.lower() in SECONDS:
        scanner.position = start
        return f"{scanner.period()}s"
    if step <= 0:
        raise Invalid("SEQUENTIAL takes a step above 0")
    return plain(step)


class Slot(NamedTuple):
    """A placeholder's text in help, and the function that parses it."""

    shown: str
    read: Callable[[Draft], object]


def _argument(shown: str, read: Callable[[Scanner], str]) -> Slot:
    return Slot(shown, lambda draft: draft.arguments.append(read(draft.scanner)))


SLOTS = {
    "col": Slot("col", Draft.column),
    "cols": Slot("col", Draft.column_set),
    "bound": Slot("OP N", lambda draft: draft.comparison(Scanner.number)),
    "percent": Slot("OP N%", lambda draft: draft.comparison(Scanner.number, "%")),
    "edge": Slot("OP N", lambda draft: draft.comparison(_number_or_text)),
    "age": Slot("24h", lambda draft: draft.bound("<=", Scanner.duration)),
    "share": Slot("0.1", lambda draft: draft.bound("<=", _share)),
    "tenth": Slot("", lambda draft: draft.implied("0.1")),
    "expr": Slot("expr", Draft.operand),
    "inner": Slot("expr", lambda draft: draft.sql(draft.scanner.expression(","))),
    "table": Slot("raw.orders", Draft.table),
    "table_column": Slot("raw.orders.total", lambda draft: draft.table(with_column=True)),
    "file": Slot("'tests/expected.csv'", Draft.file),
    "type": Slot("DECIMAL(18,2)", Draft.type_name),
    "list": Slot("'a', 'b'", Draft.items),
    "op": _argument("OP", Scanner.op),
    "number": _argument("N", lambda scanner: plain(scanner.number())),
    "text": _argument("'text'", lambda scanner: literal(scanner.string())),
    "key": _argument("id", lambda scanner: identifier(scanner.name())),
    "fraction": _argument("0.95", _fraction),
    "half": _argument("", lambda _: "0.5"),
    "step": _argument("step", _step),
    "one": _argument("", lambda _: "1"),
}
