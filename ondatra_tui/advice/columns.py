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
_FLAG_VALUES = {"true", "false", "t", "f", "yes", "no", "y", "n", "1", "0"}
_STEPS = 12  # a number with no more values than this is a rating or a small count
_KEY_SEARCHED, _KEY_LONGEST = 8, 4
_KEY_ROWS = 20  # in fewer rows, any column may be unique by chance
_KEY_PART = 0.05  # a part of a key tells at least this share of the rows apart; one that does less is there by chance
_STARTS_OVER = 0.7  # a number in a key has its lowest value for this share of the other parts' values
_ESTIMATE = 1.5  # the most by which an estimate of distinct values is taken to be too high
_VARIED_SHARE, _VARIED_ROWS = 0.2, 8  # of the rows outside a category's commonest value, and in a usual window


def _is_fraction(column: ColumnSurvey) -> bool:
    return is_number(column.type) and not is_integer(column.type)


def _is_id(column: ColumnSurvey) -> bool:
    return bool(_ID_NAME.search(column.name))


def _may_measure(column: ColumnSurvey) -> bool:
    return is_number(column.type) and not _is_id(column) and not _CALENDAR_NAME.search(column.name)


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
        column for column in survey.columns if _may_measure(column) and column.distinct > 2 and column.name not in key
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
    numbers = [column for column in possible if _may_measure(column)]
    labels = [column for column in possible if column not in numbers]
    labels.sort(key=lambda column: (not _is_id(column), column.name != survey.time_column, is_number(column.type)))
    few = sorted((column for column in numbers if column.values), key=lambda column: column.distinct)
    # These come last, as a measure that rises evenly looks like a row number.
    counters = [column for column in numbers if (column.highest or 0) - (column.lowest or 0) < 2 * survey.rows]
    return (
        _single_key(survey, labels, repeated)
        or _composite_key(survey, [*labels, *few], repeated)
        or _single_key(survey, counters, repeated)
    )


def _single_key(survey: Survey, columns: Sequence[ColumnSurvey], repeated: RepeatedShare) -> list[str]:
    for column in columns:
        # Events that never shared a moment so far may do so tomorrow.
        instant = is_time(column.type) and column.type != "DATE"
        if not instant and column.distinct > survey.rows / 2 and not repeated([column.name]):
            return [column.name]
    return []


def _composite_key(survey: Survey, columns: Sequence[ColumnSurvey], repeated: RepeatedShare) -> list[str]:
    key = [column.name for column in columns[:_KEY_SEARCHED]]
    if len(key) < 2 or repeated(key):
        return []
    for name in reversed(key):
        if (rest := _without(key, name)) and not repeated(rest):
            key = rest
    parts = [column for column in survey.columns if column.name in key]
    is_key = 1 < len(key) <= _KEY_LONGEST and all(
        _is_key_part(column, repeated(_without(key, column.name)), survey.rows) for column in parts
    )
    return [column.name for column in parts] if is_key else []


def _is_key_part(column: ColumnSurvey, told_apart: float, rows: int) -> bool:
    """Whether a column that tells this share of the rows apart does so by design.

    A number has to start over for each value of the key's other parts, as a line number does and a measure does not.
    """
    starts_over = not _may_measure(column) or column.values[0].rows / rows >= _STARTS_OVER * (1 - told_apart)
    return told_apart >= _KEY_PART and starts_over


def daily_segments(survey: Survey, key: Sequence[str]) -> list[str]:
    """For a table with one row for each segment and window, the columns that name the segment."""
    parts = {column.name: column for column in survey.columns if column.name in key}
    if not (time := parts.pop(survey.time_column or "", None)) or time.distinct > _ESTIMATE * survey.windows:
        return []
    segments = survey.rows / survey.windows
    recur = all(column.distinct <= 2 * segments for column in parts.values())
    return list(parts) if recur and segments <= _MANY_VALUES else []


def always_varies(survey: Survey, category: ColumnSurvey) -> bool:
    """Whether a window with only one value would be a fault. For a flag, or beside rare values, it is a good day."""
    others = survey.rows - category.nulls - max(value.rows for value in category.values)
    is_flag = {value.text.lower() for value in category.values} <= _FLAG_VALUES
    return not is_flag and others >= max(_VARIED_SHARE * survey.rows, _VARIED_ROWS * survey.windows)


def _without(names: Sequence[str], dropped: str) -> list[str]:
    return [name for name in names if name != dropped]
