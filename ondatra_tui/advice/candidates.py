"""Lists candidate warnings from a table's columns. They are tested against the data later."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ondatra_tui.results import ColumnProfile, Profile
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.text import printable

_FEW_CATEGORIES = 12
_PER_CATEGORY = 6
_KEY_NAME = re.compile(r"(?i:(^|_| )(id|key|uuid))$|[a-z]Id$")
_CALENDAR_NAME = re.compile(r"(?i)^(year|month|day|hour|minute|week|weekday|quarter)$")
_AMOUNT_NAME = re.compile(r"(?i)amount|price|total|revenue|cost|quantity|distance|duration")
_PATTERN_WORDS = {"row_count", "row_count_change", "check", "allow", "over", "last", "of", "versus", "where", "not"}


class Candidate(NamedTuple):
    """A warning that might be worth suggesting."""

    category: str  # the kind of check; only a few of each are taken, so that suggestions vary
    text: str
    why: str
    learned: bool = False  # whether its thresholds are placeholders, to be learned from history


def _name(column: str) -> str:
    plain = re.fullmatch(r"[^\W\d]\w*", column) and column.lower() not in _PATTERN_WORDS
    return column if plain else identifier(column)


def _fits_a_line(text: str) -> bool:
    return printable(text) == text and "\n" not in text


def candidates(profile: Profile, time_column: str | None) -> list[Candidate]:
    """List candidate warnings, the most useful first."""
    columns = [column for column in profile.columns if _fits_a_line(column.name)]
    columns.sort(key=lambda column: not _AMOUNT_NAME.search(column.name))
    daily = f" OVER LAST 1d OF {_name(time_column)}" if time_column else ""
    ideas = [*(_daily(columns, daily) if daily else ()), *_timeless(columns, profile.rows, time_column)]
    sorts = dict.fromkeys(idea.category for idea in ideas)
    return [best for sort in sorts for best in [idea for idea in ideas if idea.category == sort][:_PER_CATEGORY]]


def _is_measure(column: ColumnProfile) -> bool:
    varies = len(set(column.quantiles)) > 1
    return varies and not _KEY_NAME.search(column.name) and not _CALENDAR_NAME.search(column.name)


def _is_category(column: ColumnProfile) -> bool:
    return 1 < len(column.categories) <= _FEW_CATEGORIES


def _daily(columns: list[ColumnProfile], daily: str) -> Iterator[Candidate]:
    yield Candidate("volume", f"row_count BETWEEN 0 AND 1{daily}", "a day that is half loaded, or loaded twice", True)
    for column in columns:
        name = _name(column.name)
        if column.nulls:
            yield Candidate("gaps", f"{name} NULL_PERCENT < 1{daily}", f"a day when {column.name} goes missing", True)
        if _is_measure(column):
            why = f"a change of unit or scale in {column.name}"
            yield Candidate("level", f"mean({name}) BETWEEN 0 AND 1{daily}", why, True)
        if _is_category(column):
            why = f"a sudden shift in the mix of {column.name}"
            yield Candidate("mix", f"distribution({name}) STABLE(0.1){daily}", why, True)


def _timeless(columns: list[ColumnProfile], rows: int, time_column: str | None) -> Iterator[Candidate]:
    for column in columns:
        name = _name(column.name)
        if _KEY_NAME.search(column.name) and rows > 1:
            yield Candidate("key", f"{name} PRIMARY KEY", "a join that multiplies rows")
        values = [value for value, _ in column.categories]
        plain = all(_fits_a_line(value) and len(value) < 60 for value in values)
        if _is_category(column) and column.type == "VARCHAR" and plain and rows >= 3 * len(values):
            listed = ", ".join(map(literal, sorted(values)))
            yield Candidate("values", f"{name} IN ({listed})", "a new or misspelt value")
        if _is_measure(column) and column.quantiles[0] >= 0:
            yield Candidate("sign", f"{name} >= 0", "a flipped sign")
    for column in sorted(columns, key=lambda column: column.name != time_column):
        if not column.nulls and not _CALENDAR_NAME.search(column.name):
            yield Candidate("filled", f"{_name(column.name)} NOT NULL", f"rows that lack {column.name}")
    if not time_column:
        yield Candidate("volume", "row_count BETWEEN 0 AND 1", "a table that is half loaded, or loaded twice", True)
    yield Candidate("empty", "row_count > 0", "an empty result")
