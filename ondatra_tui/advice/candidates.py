"""Chooses the warnings to suggest for a table, the most useful first.

What has always held becomes an exact rule, which catches a fault in a few rows. EXPECTED is for what moves.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from heapq import nlargest
from itertools import pairwise
from statistics import median

from ondatra_tui.advice.columns import FEW_VALUES, always_varies, categories, daily_segments, measures, prominence
from ondatra_tui.advice.proposals import Proposal, Width, proposal
from ondatra_tui.advice.sensitivity import sensitivity
from ondatra_tui.checks.check import Metric
from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.measure.survey import ColumnSurvey, Survey
from ondatra_tui.redaction import redact
from ondatra_tui.results import HistoryPoint
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import fold, is_integer
from ondatra_tui.text import printable

MOST_SUGGESTIONS = 16

Pasts = Callable[[Sequence[str]], list[Sequence[HistoryPoint] | None]]
"""Backtests checks in one scan. It gives None for one that cannot be measured, or that has no past and fails today."""
Proposals = Iterator[Proposal | None]

_VOLUME = Width(1.6, 3.5, 12, essential=True)
_SEGMENTS, _NULLS = Width(1.6, 4, 12), Width(1.6, 4, 20)
_MAIN_MEAN, _SECOND_MEAN, _OTHER_MEANS = Width(1.3, 3.5, 6), Width(1.6, 5, 12), Width(1.6, 8, 12)
_SEGMENT_MEANS, _SEGMENT_TOTALS = Width(1.6, 7, 12), Width(1.6, 4, math.inf, follows_tail=True)
_TRIED_MEASURES, _OTHER_MEASURES, _TRIED_CATEGORIES = 30, 12, 12
_SPARSE_VALUES, _ROWS_FOR_A_MEAN, _ROWS_FOR_A_SHARE = 10, 20, 50  # in a usual window
_UNIQUE_COLUMNS = 8
_FEWEST_GAPS = 5
_NEVER_EMPTY = 3  # where a window has had fewer rows than this, chance may give one none
_FORBID_NULL = "not_null", "not_empty", "primary_key"
_PATTERN_WORDS = {"row_count", "row_count_change", "check", "columns", "allow", "over", "last", "of", "versus"}
_PATTERN_WORDS |= {"complete", "by", "where", "not"}


class Suggester:
    """Proposes warnings one at a time, so that none past the last one wanted is backtested."""

    def __init__(self, survey: Survey, key: Sequence[str], existing: Sequence[Metric], pasts: Pasts) -> None:
        """`existing` are the model's metrics. Their columns are left out of checks of the same pattern."""
        self.survey = survey._replace(columns=tuple(column for column in survey.columns if _fits_a_line(column.name)))
        self.key = key if all(map(_fits_a_line, key)) else ()
        self.existing = existing
        self.pasts = pasts
        self.categories = categories(self.survey)[:_TRIED_CATEGORIES]
        self.measures = measures(self.survey, key)
        self.period = "month" if survey.monthly else "day"
        length = "1mo" if survey.monthly else "1d"
        self.window = f" OVER LAST {length} OF {_name(survey.time_column)}" if survey.time_column else ""

    def proposals(self) -> Iterator[Proposal]:
        if segments := daily_segments(self.survey, self.key):
            return filter(None, self._by_segment(segments))
        return filter(None, self._windowed() if self.window else self._without_window())

    def _without_window(self) -> Proposals:
        yield self._try("row_count BETWEEN 0 AND 1", "the table's rows") or self._try("row_count > 0", "an empty table")
        yield self._primary_key()
        yield self._not_null()
        yield from self._signs()
        yield from map(self._listed, self.categories)

    def _windowed(self) -> Proposals:
        yield from self._volume()
        yield self._freshness()
        yield self._primary_key() if self.key else self._repeats()
        yield self._not_null()
        yield self._null_share()
        yield from self._signs()
        yield self._not_constant()
        main, others = self._levels()
        yield self._mean(main[:1], _MAIN_MEAN)
        for category in self.categories[:2]:
            yield from self._segments(category)
        yield self._mean(main[1:], _SECOND_MEAN)
        yield self._mean(others, _OTHER_MEANS)
        for category in self.categories[2:]:
            yield from self._segments(category)
        for category in (category for category in self.categories[:2] if category.distinct <= FEW_VALUES):
            if min(value.rows for value in category.values) >= _ROWS_FOR_A_MEAN * self.survey.windows:
                yield self._mean(main[:1], _SEGMENT_MEANS, [category.name])
            yield self._null_share(category.name)

    def _by_segment(self, segments: Sequence[str]) -> Proposals:
        """For a table with one row for each segment and window, where every measure of every segment is a series."""
        present = self._try("row_count > 0", "a segment that is missing", by=segments)
        volume = [present] if present else self._volume()
        exact = [*volume, self._freshness(), self._primary_key(), self._not_null(), *self._signs(zero_is_natural=True)]
        yield from (offered := list(filter(None, exact)))

        def totals(names: Sequence[str]) -> Proposal | None:
            subject = names[0] if len(names) == 1 else "a column"
            offer = self._try(f"sum({_columns(names)}) AS EXPECTED", subject, _SEGMENT_TOTALS, segments)
            return offer if offer and not offer.replay.record.noisy else None

        tried = sorted(self.measures, key=prominence, reverse=True)[:_TRIED_MEASURES]
        offers = {column.name: offer for column in tried if (offer := totals([column.name]))}
        # Where there are too many, those with the narrowest widths lose the least by sharing one.
        room = MOST_SUGGESTIONS - len(offered)
        ranked = sorted(offers, key=lambda name: offers[name].replay.rule.thresholds[0].limit)
        shared = ranked[: 1 - room] if len(offers) > room else []
        yield from (offer for name, offer in offers.items() if name not in shared)
        yield totals(shared) if shared else None
        yield self._null_share()
        yield from map(self._listed, self.categories)

    def _try(self, pattern: str, catches: str, width: Width | None = None, by: Sequence[str] = ()) -> Proposal | None:
        """The proposal for a pattern on the table's window, or None if its backtest does not support one."""
        groups = f" BY {', '.join(map(_name, by))}" if by else ""
        return self._fit([f"{pattern}{self.window}{groups}"], catches, width)[0]

    def _fit(self, texts: Sequence[str], catches: str = "", width: Width | None = None) -> list[Proposal | None]:
        pasts = zip(texts, self.pasts(texts), strict=True)
        return [None if past is None else proposal(text, catches, past, width) for text, past in pasts]

    def _unchecked(self, columns: Iterable[ColumnSurvey], *patterns: str) -> list[str]:
        """The names of the columns that have no check yet of one of these patterns."""
        metrics = (metric for metric in self.existing if metric.pattern in patterns and not metric.where)
        checked = {fold(name) for metric in metrics for name in metric.columns}
        return [column.name for column in columns if fold(column.name) not in checked]

    def _volume(self) -> Proposals:
        yield (volume := self._try("row_count AS EXPECTED", f"a {self.period}'s rows", _VOLUME))
        if not volume or not volume.catches.startswith("a drop"):
            offer = self._try("row_count > 0", f"a {self.period} with no rows")
            counts = offer.replay.ordinary_spans[0] if offer else []
            yield None if counts and min(counts) < min(_NEVER_EMPTY, median(counts)) else offer

    def _freshness(self) -> Proposal | None:
        """For a table that is current: its longest ordinary gap, its lag today, and a day to spare."""
        column, gaps, age = self.survey.time_column, sorted(self.survey.gaps), self.survey.age
        if not column or len(gaps) < _FEWEST_GAPS or any(metric.pattern == "freshness" for metric in self.existing):
            return None
        if age > 2 * (gap := gaps[-1 - len(gaps) // 100]):
            return None
        days = gap + age + 1
        return self._fit([f"freshness({_name(column)}, {days}d)"], f"a feed that stops for {days} days")[0]

    def _primary_key(self) -> Proposal | None:
        if not self.key or self._key_is_checked():
            return None
        names = ", ".join(map(_name, self.key))
        text = f"({names}) PRIMARY KEY" if len(self.key) > 1 else f"{names} PRIMARY KEY"
        return self._fit([text], "a row that is loaded twice, or a join that multiplies rows")[0]

    def _key_is_checked(self) -> bool:
        """Whether the model has both halves of PRIMARY KEY: UNIQUE on the key, and NOT NULL on its columns."""
        key = set(map(fold, self.key))
        whole = (metric for metric in self.existing if not (metric.where or metric.window or metric.by))
        unique = (metric.columns for metric in whole if PATTERNS[metric.pattern].implies_unique)
        is_unique = any(set(map(fold, columns)) == key for columns in unique)
        columns = [column for column in self.survey.columns if column.name in self.key]
        return is_unique and not self._unchecked(columns, *_FORBID_NULL)

    def _repeats(self) -> Proposal | None:
        """For a table without a key, a check that notices a delivery that came twice."""
        survey = self.survey
        # UNIQUE passes over a row that has a NULL, so it leaves out the columns that often do.
        filled = [column for column in survey.columns if column.nulls <= survey.rows / 20]
        most_varied = nlargest(_UNIQUE_COLUMNS, filled, key=lambda column: column.distinct)
        if len(filled) > 1 and survey.rows >= _ROWS_FOR_A_SHARE * survey.windows:
            unique = f"({', '.join(_name(column.name) for column in filled if column in most_varied)}) UNIQUE ALLOW 0%"
            if offer := self._try(unique, f"a {self.period} in which repeats make up"):
                return offer
        # Equal hashes cancel out, so this is 0 exactly when every row has a twin.
        paired = f"metric(sign(bit_xor(hash({', '.join(identifier(column.name) for column in survey.columns)})))) = 1"
        return self._try(paired, f"a whole {self.period} that is loaded twice")

    def _not_null(self) -> Proposal | None:
        filled = [column for column in self.survey.columns if not column.nulls and column.name not in self.key]
        names = self._unchecked(filled, *_FORBID_NULL)
        return self._try(f"{_columns(names)} NOT NULL", f"any NULL in {_phrase(names)}") if names else None

    def _null_share(self, by: str | None = None) -> Proposal | None:
        partial = [column for column in self.survey.columns if 0 < column.nulls < self.survey.rows]
        names = [name for name in self._unchecked(partial, "null_percent") if name != by]
        pattern = f"{_columns(names)} NULL_PERCENT NOT ABOVE EXPECTED"
        return self._try(pattern, "the share of NULLs", _NULLS, [by] if by else []) if names else None

    def _signs(self, *, zero_is_natural: bool = False) -> Proposals:
        lowest = {column.name: column.lowest for column in self.measures if column.lowest is not None}
        names = [name for name in self._unchecked(self.measures, "compare", "between") if name in lowest]
        if positive := [name for name in names if lowest[name] > 0 and not zero_is_natural]:
            yield self._try(f"{_columns(positive)} > 0", f"a zero or a negative number in {_phrase(positive)}")
        elif from_zero := [name for name in names if lowest[name] >= 0]:
            yield self._try(f"{_columns(from_zero)} >= 0", f"a negative number in {_phrase(from_zero)}")

    def _not_constant(self) -> Proposal | None:
        varied = [category for category in self.categories if always_varies(self.survey, category)]
        tried = self._unchecked(varied, "not_constant")
        offers = self._fit([f"{_name(name)} NOT_CONSTANT{self.window}" for name in tried])
        names = [name for name, offer in zip(tried, offers, strict=True) if offer]
        catches = f"a {self.period} with only one value in {_phrase(names)}"
        return self._try(f"{_columns(names)} NOT_CONSTANT", catches) if names else None

    def _levels(self) -> tuple[list[str], list[str]]:
        """The measures whose mean is steady enough to check: up to two that get a check of their own, and the rest."""
        tried = self.measures[:_TRIED_MEASURES]
        texts = {column: f"mean({_name(column.name)}) AS EXPECTED{self.window}" for column in tried}
        offers = zip(tried, self._fit(list(texts.values()), width=_OTHER_MEANS), strict=True)
        # A window in which the column has no values fails at any width.
        quiet = {column: offer.replay.points for column, offer in offers if offer and not offer.replay.record.noisy}

        def as_main(column: ColumnSurvey) -> Proposal | None:
            return proposal(texts[column], "", quiet[column], _MAIN_MEAN)

        steady = [column for column in quiet if not self._is_sparse(column) or _catches_doubling(as_main(column))]
        steady.sort(key=lambda column: (-prominence(column), _noise(quiet[column])))
        main = [column.name for column in steady[:2] if as_main(column)]
        return main, [column.name for column in steady if column.name not in main][:_OTHER_MEASURES]

    def _is_sparse(self, column: ColumnSurvey) -> bool:
        return self.survey.rows - column.nulls < _SPARSE_VALUES * self.survey.windows

    def _mean(self, names: Sequence[str], width: Width, by: Sequence[str] = ()) -> Proposal | None:
        subject = f"the mean of {names[0]}" if len(names) == 1 else "a column's mean"
        return self._try(f"mean({_columns(names)}) AS EXPECTED", subject, width, by) if names else None

    def _segments(self, category: ColumnSurvey) -> Proposals:
        yield (listed := self._listed(category))
        # Small groups come in real bursts, so a rise is judged only where no list would notice a new value.
        sides = "AS" if not listed and self._unchecked([category], "in") else "NOT BELOW"
        yield self._try(f"row_count {sides} EXPECTED", "a segment's rows", _SEGMENTS, [category.name])

    def _listed(self, category: ColumnSurvey) -> Proposal | None:
        """A list of the category's values, if new ones have all but stopped coming."""
        texts = [value.text for value in category.values]
        settled = category.distinct <= FEW_VALUES and sum(value.recent for value in category.values) <= 1
        plain = all(_fits_a_line(text) and len(text) < 60 and redact(text) == text for text in texts)
        listable = category.type == "VARCHAR" or is_integer(category.type)
        if not (settled and plain and listable and self._unchecked([category], "in")):
            return None
        values = ", ".join(texts if is_integer(category.type) else map(literal, texts))
        return self._try(f"{_name(category.name)} IN ({values})", f"a new or misspelt value of {category.name}")


def _catches_doubling(offer: Proposal | None) -> bool:
    rise = sensitivity(offer.replay).rise if offer else None
    return bool(rise and rise.percent is not None and rise.percent <= 100)


def _noise(past: Sequence[HistoryPoint]) -> float:
    """The usual change from one window to the next, relative to the size of the values."""
    values = [float(point.measurement.value) for point in past if point.measurement.value is not None]
    return median(abs(a - b) / (abs(a) + abs(b) or 1) for a, b in pairwise(values))


def _name(column: str) -> str:
    plain = re.fullmatch(r"[^\W\d]\w*", column) and column.lower() not in _PATTERN_WORDS
    return column if plain else identifier(column)


def _columns(names: Sequence[str]) -> str:
    return _name(names[0]) if len(names) == 1 else f"COLUMNS([{', '.join(map(literal, names))}])"


def _phrase(names: Sequence[str]) -> str:
    return " or ".join(names) if len(names) <= 2 else f"one of {len(names)} columns"


def _fits_a_line(text: str) -> bool:
    return printable(text) == text and "\n" not in text
