"""Sorts a table's columns into categories and measures, and finds its key."""

import re
from collections.abc import Callable, Sequence
from statistics import median

from ondatra_tui.measure.survey import ColumnSurvey, Survey
from ondatra_tui.sql.types import is_integer, is_number, is_time

RepeatedShare = Callable[[Sequence[str]], float]
"""Gives the share of a table's rows that repeat another's values in some columns."""

FEW_VALUES, _MANY_VALUES = 30, 1000
_ROWS_PER_VALUE, _ROWS_PER_WINDOW = 3, 10
_ID_NAME = re.compile(r"(?i:(^|_| )(id|key|uuid|code|no|number|zip))$|[a-z](Id|ID)$")
_CALENDAR_NAME = re.compile(r"(?i)^(year|month|day|hour|minute|week|weekday|quarter)$")
_AMOUNT_NAME = re.compile(r"(?i)amount|price|total|revenue|cost|quantity|distance|duration")
_STEPS = 12  # a number with no more values than this is a rating or a small count
_KEY_SEARCHED, _KEY_LONGEST = 8, 4
_KEY_ROWS = 20  # in fewer rows, any column may be unique by chance
_KEY_PART = 0.05  # a part of a key tells at least this share of the rows apart; one that does less is there by chance


def _is_fraction(column: ColumnSurvey) -> bool:
    return is_number(column.type) and not is_integer(column.type)


def _is_id(column: ColumnSurvey) -> bool:
    return bool(_ID_NAME.search(column.name))


def categories(survey: Survey) -> list[ColumnSurvey]:
    """The columns whose values are segments, those that split the rows most evenly first."""

    def in_sizable_segments(column: ColumnSurvey) -> int:
        return sum(value.rows for value in column.values if 0.05 <= value.rows / survey.rows <= 0.6)

    def is_wide(column: ColumnSurvey) -> bool:
        usual = median(value.rows for value in column.values)
        return FEW_VALUES < column.distinct <= _MANY_VALUES and usual >= _ROWS_PER_WINDOW * survey.windows > 0

    labels = [
        column
        for column in survey.columns
        if 2 <= len(column.values) <= survey.rows / _ROWS_PER_VALUE and not _CALENDAR_NAME.search(column.name)
        if not is_number(column.type) or _is_id(column)
    ]
    few = sorted((column for column in labels if column.distinct <= FEW_VALUES), key=in_sizable_segments, reverse=True)
    return [*few[:2], *[*filter(is_wide, labels)][:1], *few[2:]]


def measures(survey: Survey, key: Sequence[str]) -> list[ColumnSurvey]:
    """The numeric columns whose mean says something."""
    return [
        column
        for column in survey.columns
        if is_number(column.type) and column.distinct > 2 and column.name not in key
        if not _is_id(column) and not _CALENDAR_NAME.search(column.name)
    ]


def prominence(measure: ColumnSurvey) -> int:
    """How likely a measure is to be the table's main one: highest for a fraction that is named like an amount."""
    return 0 if measure.distinct <= _STEPS else _is_fraction(measure) + bool(_AMOUNT_NAME.search(measure.name))


def find_key(survey: Survey, repeated: RepeatedShare) -> list[str]:
    """The columns that identify a row, or none if no few of them do so by more than chance."""
    possible = [
        column
        for column in survey.columns
        if column.distinct > 1 and not column.nulls and not _is_fraction(column)
        if _is_id(column) or (survey.rows >= _KEY_ROWS and not _AMOUNT_NAME.search(column.name))
    ]
    possible.sort(key=lambda column: (not _is_id(column), column.name != survey.time_column, is_number(column.type)))
    for column in possible:
        # Events that never shared a moment so far may do so tomorrow.
        instant = is_time(column.type) and column.type != "DATE"
        if not instant and column.distinct > survey.rows / 2 and not repeated([column.name]):
            return [column.name]
    key = [column.name for column in possible[:_KEY_SEARCHED]]
    if len(key) < 2 or repeated(key):
        return []
    for name in reversed(key):
        if (rest := _without(key, name)) and not repeated(rest):
            key = rest
    if 1 < len(key) <= _KEY_LONGEST and all(repeated(_without(key, name)) >= _KEY_PART for name in key):
        return [column.name for column in survey.columns if column.name in key]
    return []


def _without(names: Sequence[str], dropped: str) -> list[str]:
    return [name for name in names if name != dropped]
