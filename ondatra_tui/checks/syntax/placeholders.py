"""The {placeholders} of a pattern's syntax: how each is parsed, and how it is shown in help."""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from ondatra_tui.checks.check import Expectation, Threshold
from ondatra_tui.checks.expected.scales import DEFAULT_WIDTH
from ondatra_tui.checks.syntax.token_stream import Mismatch, TokenStream
from ondatra_tui.errors import InputError
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.tokens import TokenKind
from ondatra_tui.text import SECONDS, did_you_mean, one_line

_TYPED = {"DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ"}


def format_decimal(number: Decimal) -> str:
    """Format a number without an exponent or trailing zeros."""
    text = f"{number:f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


class RuleBuilder:
    """Collects the parts of a rule while its placeholders are parsed."""

    def __init__(self, stream: TokenStream) -> None:
        self.stream = stream
        self.columns: list[str] = []
        self.arguments: list[str] = []
        self.thresholds: list[Threshold] = []
        self.expressions: list[str] = []
        self.golden: str | None = None
        self.expected: Expectation | None = None
        self.selects_columns = False

    def column(self) -> None:
        """Read a column, a struct's field or COLUMNS(…)."""
        stream, start = self.stream, self.stream.next.start
        if stream.next.word == "COLUMNS" and stream.tokens[stream.position + 1].text == "(":
            stream.position += 2
            stream.expression()
            stream.expect(")")
            self.columns.append(stream.text[start : stream.end])
            self.selects_columns = True
        else:
            self.columns.append(stream.column())

    def column_set(self) -> None:
        self.column_list()
        self.columns.sort(key=str.lower)

    def column_list(self) -> None:
        if self.stream.skip("("):
            self.stream.several(self.column)
            self.stream.expect(")")
        else:
            self.column()

    def keys(self) -> None:
        """Read the other table's columns, one for each of this table's."""
        self.arguments += map(identifier, self.stream.several(self.stream.name))
        if self.stream.next.text == ")" and len(self.arguments) - 1 != len(self.columns):
            raise InputError("REFERENCES needs as many columns of the other table as of this one")

    def comparison(self, limit: Callable[[TokenStream], Decimal | str], suffix: str = "") -> None:
        if self.stream.next.word in {"AS", "NOT"}:
            self._expectation()
        elif self.stream.skip("BETWEEN"):
            low = self.threshold(">=", limit, suffix)
            self.stream.expect("AND")
            high = self.threshold("<=", limit, suffix)
            if isinstance(low, Decimal) and isinstance(high, Decimal) and low > high:
                raise InputError(f"nothing lies BETWEEN {low} AND {high}; put the lower limit first")
        else:
            self.threshold(self.stream.op(), limit, suffix)

    def _expectation(self) -> None:
        """Read AS EXPECTED, or one of its one-sided forms."""
        stream = self.stream
        if stream.skip("AS"):
            self.expected = Expectation.BOTH
        elif stream.skip("NOT") and stream.skip("ABOVE"):
            self.expected = Expectation.HIGH
        else:
            stream.expect("BELOW")
            self.expected = Expectation.LOW
        stream.expect("EXPECTED")
        if not stream.skip("("):
            self.implied(str(DEFAULT_WIDTH))
        elif Decimal(self.threshold("<=", TokenStream.number)) <= 0:
            raise InputError("EXPECTED takes a width above 0, such as EXPECTED(5)")
        else:
            stream.expect(")")

    def threshold(self, op: str, read: Callable[[TokenStream], Decimal | str], suffix: str = "") -> Decimal | str:
        start = self.stream.next.start
        limit = read(self.stream)
        self.thresholds.append(Threshold(op, limit, (start, self.stream.end)))
        if suffix:
            self.stream.skip(suffix)
        return limit

    def implied(self, limit: str) -> None:
        """Add a default upper limit, which the text does not spell out."""
        self.thresholds.append(Threshold("<=", Decimal(limit), (self.stream.end, self.stream.end)))

    def sql(self, expression: str) -> None:
        self.arguments.append(expression)
        self.expressions.append(expression)

    def operand(self) -> None:
        self.sql(self.stream.operand())
        if self.arguments[-1].endswith("%"):
            hint = did_you_mean(self.columns[0], ["row_count_change"]) or "; write it as a plain number"
            raise InputError(f"a column cannot be compared with a percentage{hint}")

    def table(self, *, with_column: bool = False) -> None:
        parts = self.stream.dotted()
        if with_column and len(parts) < 2:
            raise Mismatch("a table and its column, such as raw.orders.total")
        table = identifier(*(parts[:-1] if with_column else parts))
        self.arguments += [table, identifier(parts[-1])] if with_column else [table]
        self.expressions.append(f"(FROM {table})")

    def file(self) -> None:
        quoted = self.stream.next.kind in {TokenKind.STRING, TokenKind.QUOTED}
        self.golden = self.stream.take("a path", quoted).value if quoted else self.stream.expression()
        if not self.golden:
            raise InputError("golden needs the path of a file")
        self.arguments.append(literal(self.golden))

    def type_name(self) -> None:
        name = self.stream.expression(",")
        self.arguments.append(name[1:-1] if name[0] == name[-1] == "'" and ";" not in name else name)
        self.expressions.append(f"NULL::{self.arguments[-1]}")

    def items(self) -> None:
        items = set(self.stream.several(lambda: _item(self.stream)))
        if items == {None}:
            raise InputError("the list holds only NULL, which equals nothing; use NOT NULL")
        self.arguments += sorted(literal(item) for item in items if item is not None)


def _item(stream: TokenStream) -> str | None:
    """Read a list item as text, which DuckDB casts to the column's type. It is not SQL, so `case` is a plain word."""
    start = stream.position
    while (symbol := stream.next.text) not in {",", ")", ""}:
        if symbol in {"(", "'", '"'}:
            raise InputError(f"unexpected {symbol} in the list; it takes plain values, and CHECK takes SQL")
        stream.position += 1
    if stream.position == start:
        raise Mismatch("a value")
    first, *rest = stream.tokens[start : stream.position]
    text = stream.text[first.start : stream.end]
    if first.word in {"SELECT", "FROM"} and rest:
        raise InputError("IN takes a list of values; for a subquery use REFERENCES or CHECK")
    if first.word in _TYPED and len(rest) == 1 and rest[0].kind is TokenKind.STRING:
        return rest[0].value
    if rest and any(token.kind in {TokenKind.STRING, TokenKind.QUOTED} for token in (first, *rest)):
        raise InputError(f"cannot read the list item {one_line(text, 60)}; is a comma missing?")
    if rest:
        return text
    return None if first.word == "NULL" else first.value


def _number_or_text(stream: TokenStream) -> Decimal | str:
    if stream.next.word in _TYPED:
        stream.position += 1
        return stream.string()
    return stream.string() if stream.next.kind is TokenKind.STRING else stream.number()


def _share(stream: TokenStream) -> Decimal:
    share = stream.number()
    share = share / 100 if stream.skip("%") else share
    if not 0 <= share <= 1:
        raise InputError("STABLE takes a share from 0 to 1, such as 0.1")
    return share


def _fraction(stream: TokenStream) -> str:
    fraction = stream.number()
    if not 0 <= fraction <= 1:
        raise InputError("percentile takes a fraction from 0 to 1, such as 0.95")
    return format_decimal(fraction)


def _step(stream: TokenStream) -> str:
    start = stream.position
    step = stream.number()
    if stream.next.text.lower() in SECONDS:
        stream.position = start
        return f"{stream.period()}s"
    if stream.next.kind is TokenKind.WORD:
        raise InputError("SEQUENTIAL takes a number, or a duration in s, m, h, d or w")
    if step <= 0:
        raise InputError("SEQUENTIAL takes a step above 0")
    return format_decimal(step)


class Placeholder(NamedTuple):
    """A placeholder's text in help, and the function that parses it."""

    shown: str
    read: Callable[[RuleBuilder], object]


def _argument(shown: str, read: Callable[[TokenStream], str]) -> Placeholder:
    return Placeholder(shown, lambda builder: builder.arguments.append(read(builder.stream)))


PLACEHOLDERS = {
    "col": Placeholder("col", RuleBuilder.column),
    "cols": Placeholder("col", RuleBuilder.column_set),
    "bound": Placeholder("OP N", lambda builder: builder.comparison(TokenStream.number)),
    "percent": Placeholder("OP N%", lambda builder: builder.comparison(TokenStream.number, "%")),
    "edge": Placeholder("OP N", lambda builder: builder.comparison(_number_or_text)),
    "age": Placeholder("24h", lambda builder: builder.threshold("<=", TokenStream.duration)),
    "share": Placeholder("0.1", lambda builder: builder.threshold("<=", _share)),
    "tenth": Placeholder("", lambda builder: builder.implied("0.1")),
    "expr": Placeholder("expr", RuleBuilder.operand),
    "inner": Placeholder("expr", lambda builder: builder.sql(builder.stream.expression(","))),
    "table": Placeholder("raw.orders", RuleBuilder.table),
    "table_column": Placeholder("raw.orders.total", lambda builder: builder.table(with_column=True)),
    "file": Placeholder("'tests/expected.csv'", RuleBuilder.file),
    "type": Placeholder("DECIMAL(18,2)", RuleBuilder.type_name),
    "list": Placeholder("'a', 'b'", RuleBuilder.items),
    "op": _argument("OP", TokenStream.op),
    "number": _argument("N", lambda stream: format_decimal(stream.number())),
    "text": _argument("'text'", lambda stream: literal(stream.string())),
    "col_list": Placeholder("col", RuleBuilder.column_list),
    "keys": Placeholder("id", RuleBuilder.keys),
    "fraction": _argument("0.95", _fraction),
    "half": _argument("", lambda _: "0.5"),
    "step": _argument("step", _step),
    "one": _argument("", lambda _: "1"),
}
