"""Determines the order of day and month in dates such as 04/01/2026."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sources.csv.layout import CsvLayout
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.store.connection import Connection

OPTIONS = {"DATE": "dateformat", "TIMESTAMP": "timestampformat"}
_DATE_PART = re.compile(r"%[dmy](.)%[dm].%([dyY])")


class Dates(NamedTuple):
    """Columns of dates whose order is ambiguous, and a read of them as text."""

    source: str
    path: str
    formats: Mapping[str, str]  # for each column, the format that DuckDB guessed


def open_formats(layout: CsvLayout) -> dict[str, str]:
    """Return the guessed formats whose order is ambiguous. After a four-digit year, the month always comes first."""
    return {option: format_ for option, format_ in layout.formats.items() if _DATE_PART.match(format_)}


def spelling(layout: CsvLayout) -> str:
    """Equal for files whose dates differ in their order at most."""
    formats = layout.formats | {option: reordered(format_, "dmy") for option, format_ in open_formats(layout).items()}
    return next((format_[: len("%d/%m/%Y")] for format_ in formats.values()), "")


def reordered(format_: str, order: str) -> str:
    """The format with its date in this order, such as `mdy`."""
    match = _DATE_PART.match(format_)
    assert match
    fields = {"d": "%d", "m": "%m", "y": "%Y" if match[2] == "Y" else "%y"}
    return match[1].join(fields[letter] for letter in order) + format_[match.end() :]


def possible_orders(conn: Connection, reads: list[Dates]) -> list[str]:
    """The orders that no value rules out. Each query stops at the first value that rules one out."""
    short_years = all("%y" in format_ for dates in reads for format_ in dates.formats.values())
    orders = ["dmy", "mdy", "ymd"] if short_years else ["dmy", "mdy"]
    for dates in reads:
        while len(orders) > 1 and (fits := _first_telling_value(conn, dates, orders)):
            orders = [order for order, fit in zip(orders, fits, strict=True) if fit]
    return orders


def _parsed(name: str, format_: str, order: str) -> str:
    return f"try_strptime({identifier(name)}, {literal(reordered(format_, order))})"


def _first_telling_value(conn: Connection, dates: Dates, orders: list[str]) -> list[bool] | None:
    """Find the first value that only some orders can parse, and return those orders."""
    fits = (
        f"[{', '.join(f'{_parsed(name, format_, order)} IS NOT NULL' for order in orders)}]"
        for name, format_ in dates.formats.items()
    )
    values = f"SELECT unnest([{', '.join(fits)}]) AS fits FROM {dates.source}"
    rows = conn.rows(f"FROM ({values}) WHERE list_contains(fits, true) AND list_contains(fits, false) LIMIT 1")
    return rows[0][0] if rows else None


def choose_order(conn: Connection, reads: list[Dates], orders: list[str], earlier: str | None) -> str:
    """Choose one of several possible orders. Raise if nothing decides it and the choice matters."""
    if earlier in orders:
        return earlier
    if "dmy" in orders and all(format_[2] == "." for dates in reads for format_ in dates.formats.values()):
        return "dmy"
    for dates in reads:
        for name, format_ in dates.formats.items():
            first, *others = (_parsed(name, format_, order) for order in orders)
            differs = " OR ".join(f"{first} <> {other}" for other in others)
            if rows := conn.rows(f"SELECT {identifier(name)} FROM {dates.source} WHERE {differs} LIMIT 1"):
                option = OPTIONS["TIMESTAMP" if ":" in format_ else "DATE"]
                choices = " or ".join(f"{option} = {literal(reordered(format_, order))}" for order in orders)
                raise InputError(
                    f"{dates.path}: nothing settles which is the day and which the month in {name}, "
                    f"as in {rows[0][0]}. Pass {choices} to read_csv"
                )
    return orders[0]
