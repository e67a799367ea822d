"""Classifies DuckDB's type names, and looks up a table's columns."""

from collections.abc import ItemsView, Iterable, Iterator, Mapping

from ondatra_tui.errors import InputError
from ondatra_tui.text import did_you_mean

NULL_TYPE = '"NULL"'
TEXT = "VARCHAR"
ZONED = "TIMESTAMP WITH TIME ZONE"
_ASCII_LOWER = {code: chr(code).lower() for code in range(128)}


def fold(name: str) -> str:
    """A name as DuckDB compares it. It ignores the case of ASCII letters only, so Δ and δ are two names."""
    return name.lower() if name.isascii() else name.translate(_ASCII_LOWER)


def is_integer(type_: str) -> bool:
    return type_.removeprefix("U") in {"TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"}


def is_decimal(type_: str) -> bool:
    return type_.startswith("DECIMAL(") and type_.endswith(")")


def scale(type_: str) -> int:
    return int(type_[:-1].partition(",")[2]) if is_decimal(type_) else 0


def is_float(type_: str) -> bool:
    return type_ in {"FLOAT", "DOUBLE"}


def is_number(type_: str) -> bool:
    return is_integer(type_) or is_float(type_) or is_decimal(type_)


def is_time(type_: str) -> bool:
    return type_ in {"DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS"} or is_zoned(type_)


def is_zoned(type_: str) -> bool:
    return type_ in {ZONED, "TIMESTAMPTZ_NS"}


def is_nested(type_: str) -> bool:
    return type_.endswith("]") or type_.startswith(("STRUCT(", "MAP(", "UNION("))


def exact_text(value: str, type_: str) -> str:
    """SQL under which text is compared by code point, and not by a collation or an enum's order."""
    is_text = type_.startswith(("VARCHAR", "ENUM")) and not is_nested(type_)
    return f"({value}::VARCHAR COLLATE C)" if is_text else value


def cast(value: str, old: str, new: str) -> str:
    """SQL that converts a value to a type that holds it. An empty JSON object becomes a struct only by way of JSON."""
    return f"TRY_CAST({value}::JSON AS {new})" if "JSON" in old and is_nested(new) else f"{value}::{new}"


class Columns(Mapping[str, str]):
    """A table's column names and types, in order. Lookups ignore case as far as DuckDB does."""

    def __init__(self, columns: Iterable[tuple[str, str]] = ()) -> None:
        self._columns = {fold(name): (name, type_) for name, type_ in columns}
        self._types = dict(self._columns.values())

    def __getitem__(self, name: str) -> str:
        return self._columns[fold(name)][1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._types)

    def items(self) -> ItemsView[str, str]:
        return self._types.items()

    def __len__(self) -> int:
        return len(self._columns)

    def resolve(self, name: str) -> str:
        """Resolve a name to the table's own case. If none matches by DuckDB's rules, any difference of case will do."""
        if column := self._columns.get(fold(name)):
            return column[0]
        for spelling in self:
            if spelling.lower() == name.lower():
                return spelling
        raise InputError(f"there is no column {name}{did_you_mean(name, self)}")
