"""The table of check patterns. The parser, the help, the docs' test and "did you mean" all read it."""

from collections.abc import Callable
from enum import Enum, auto
from functools import partial
from typing import Any, NamedTuple

from ondatra_tui.checks.analyzers import change, dataset, row
from ondatra_tui.checks.analyzers.base import AnalyzerOf
from ondatra_tui.checks.check import Rule
from ondatra_tui.checks.expected.scales import WIDTH_STEP
from ondatra_tui.checks.measurement import Measurement
from ondatra_tui.text import Unit


class Family(Enum):
    """A group of patterns that are measured in the same way."""

    ROW = auto()  # tests each row on its own
    KEY = auto()  # counts failing rows, but needs the whole table to find them
    COLUMN = auto()
    STATISTIC = auto()
    CHANGE = auto()
    FRESHNESS = auto()
    COMPARISON = auto()  # compares with another table or a file
    SCHEMA = auto()


class WhileOpen(Enum):
    """The way a pattern's value can still change while a window's rows are due, which decides the limits that wait."""

    JUDGED = auto()  # nothing waits
    ADDS_UP = auto()  # a count or a sum, whose lower limit waits
    RISES = auto()
    FALLS = auto()
    DROP_WAITS = auto()
    WAITS = auto()  # nothing is known of it, so every limit waits
    POOLED = auto()  # it is measured together with an earlier window


class Explained(Enum):
    """The figure of each segment that shows where a pattern's failure comes from."""

    ROWS = auto()
    TOTAL = auto()
    MEAN = auto()
    SPREAD = auto()  # the mean too, though the limit does not apply to that
    NULLS = auto()
    VALUES = auto()  # the shares of the column's own values


class Pattern(NamedTuple):
    """One kind of check: its name, syntax, analyzer, unit and range."""

    name: str
    family: Family
    syntax: str  # its forms, separated by bars, the usual one first; {names} are placeholders
    description: str
    analyzer: AnalyzerOf | None
    """Builds its analyzer. None for the change patterns and golden files, which share no scan."""
    unit: Unit = Unit.ROWS
    floor: float | None = 0
    ceiling: float | None = None
    fixed_minimum: int | None = None  # a fixed minimum, for a pattern that takes no threshold
    absolute: bool = False  # whether the value is an unsigned distance, which a user could mistake for a signed one
    compare: Callable[[Any, Any], Measurement] | None = None
    """For a change pattern: measures a row count or a histogram against an earlier one."""
    judges_empty_windows: bool = False  # whether a window without rows is judged, and not skipped
    column_may_be_missing: bool = False
    implies_unique: bool = False
    forbids_null_key: bool = False
    row_limit: str | None = None  # for an extreme, the comparison that every row has to meet too
    lists_values: bool = False  # whether it names the values that its column may have
    custom_sql: bool = False
    while_open: WhileOpen = WhileOpen.JUDGED
    explained_by: Explained | None = None

    @property
    def needs_all_rows(self) -> bool:
        """Whether its value says nothing about a window that lacks part of its time."""
        return self.while_open in {WhileOpen.ADDS_UP, WhileOpen.DROP_WAITS, WhileOpen.WAITS}

    @property
    def grows_with_rows(self) -> bool:
        """Whether it is a count or a sum, which rises as a window fills."""
        return self.while_open in {WhileOpen.ADDS_UP, WhileOpen.DROP_WAITS}

    @property
    def empty_is_zero(self) -> bool:
        """Whether the value of a window or a group without rows is 0."""
        return self.judges_empty_windows and not self.compare

    @property
    def counts_rows(self) -> bool:
        return self.family in {Family.ROW, Family.KEY}

    @property
    def takes_allow(self) -> bool:
        return self.counts_rows or self.family is Family.COMPARISON

    @property
    def may_constrain(self) -> bool:
        return self.counts_rows or self.family is Family.COLUMN

    @property
    def reconstructible(self) -> bool:
        return self.family not in {Family.FRESHNESS, Family.COMPARISON, Family.SCHEMA}


def _statistic(name: str, syntax: str, value: str, analyzer: AnalyzerOf, **traits: Any) -> Pattern:
    traits = {"floor": None, "while_open": WhileOpen.POOLED, "explained_by": Explained.MEAN, **traits}
    return Pattern(name, Family.STATISTIC, syntax, value, analyzer, Unit.NUMBER, **traits)


def _row(name: str, syntax: str, value: str, analyzer: AnalyzerOf, **traits: Any) -> Pattern:
    return Pattern(name, Family.ROW, syntax, value, analyzer, **traits)


# fmt: off
_TABLE = (
    Pattern("row_count", Family.STATISTIC, "row_count {bound} | row_count() {bound}", "rows", dataset.row_count,
            judges_empty_windows=True, while_open=WhileOpen.ADDS_UP, explained_by=Explained.ROWS),
    Pattern("row_count_change", Family.CHANGE, "row_count_change {percent}", "percent change in rows, up or down",
            None, Unit.PERCENT, absolute=True, compare=change.row_count_change,
            judges_empty_windows=True, while_open=WhileOpen.DROP_WAITS, explained_by=Explained.ROWS),
    Pattern("distribution", Family.CHANGE, "distribution({col}) STABLE({share}) | distribution({col}) STABLE {tenth}",
            "largest change in a category's share, or between two cumulative distributions", None, Unit.NUMBER, 0, 1,
            compare=change.distribution_change, while_open=WhileOpen.POOLED, explained_by=Explained.VALUES),
    Pattern("freshness", Family.FRESHNESS, "freshness({col}, {age})", "age of the newest value",
            dataset.freshness, Unit.SECONDS),
    _statistic("mean", "mean({col}) {bound} | avg({col}) {bound}", "the mean", dataset.mean),
    _statistic("min", "min({col}) {edge}", "the lowest number, date or text", partial(dataset.min_or_max, "min"),
               while_open=WhileOpen.FALLS, row_limit=">"),
    _statistic("max", "max({col}) {edge}", "the highest number, date or text",
               partial(dataset.min_or_max, "max"), while_open=WhileOpen.RISES, row_limit="<"),
    _statistic("sum", "sum({col}) {bound}", "the total", dataset.total, judges_empty_windows=True,
               while_open=WhileOpen.ADDS_UP, explained_by=Explained.TOTAL),
    _statistic("percentile", "percentile({col}, {fraction}) {bound} | median({col}) {half} {bound}",
               "the exact, interpolated percentile", dataset.percentile),
    _statistic("stddev", "stddev({col}) {bound}", "the sample standard deviation", dataset.stddev, floor=0,
               explained_by=Explained.SPREAD),
    _statistic("zscore", "zscore({col}) {bound}", "largest distance from the mean, in stddevs", dataset.zscore,
               floor=0, absolute=True, explained_by=Explained.SPREAD),
    _statistic("metric", "metric({inner}) {bound}", "any aggregate expression", dataset.custom_metric,
               while_open=WhileOpen.WAITS, explained_by=None, custom_sql=True),
    Pattern("reconcile_count", Family.COMPARISON, "reconcile_count({table})", "difference in rows",
            dataset.reconcile_count),
    Pattern("reconcile_sum", Family.COMPARISON, "reconcile_sum({col}, {table_column})", "difference between the sums",
            dataset.reconcile_sum, Unit.NUMBER),
    Pattern("golden", Family.COMPARISON, "golden({file})", "missing plus extra rows", None),
    Pattern("column_exists", Family.SCHEMA, "column_exists({col})", "1 or 0",
            dataset.column_exists, Unit.NUMBER, fixed_minimum=1, column_may_be_missing=True),
    Pattern("column_type", Family.SCHEMA, "column_type({col}, {type})", "1 or 0",
            dataset.column_type, Unit.NUMBER, fixed_minimum=1),

    _row("not_null", "{col} NOT NULL | {col} IS NOT NULL", "NULLs", row.not_null),
    _row("not_empty", "{col} NOT EMPTY", "NULLs and blanks", row.not_empty),
    _row("compare", "{col} {op} {expr}", "rows where it is false", row.compared),
    _row("between", "{col} BETWEEN {expr} AND {expr}", "rows outside, both ends being inside", row.between),
    _row("in", "{col} IN ({list})", "rows with another value", partial(row.in_list, "IN"), lists_values=True),
    _row("not_in", "{col} NOT IN ({list})", "rows with such a value", partial(row.in_list, "NOT IN")),
    _row("like", "{col} LIKE {text}", "rows that differ", row.predicate("{text} LIKE {0}")),
    _row("not_like", "{col} NOT LIKE {text}", "rows that match", row.predicate("{text} NOT LIKE {0}")),
    _row("matches", "{col} MATCHES {text}", "rows where the regex is not found",
         row.predicate("regexp_matches({text}, {0})")),
    _row("email", "{col} EMAIL", "rows unlike name@host.tld", row.matches_regex(row.EMAIL)),
    _row("uuid", "{col} UUID", "rows that are no UUID", row.matches_regex(row.UUID)),
    _row("length", "{col} LENGTH {op} {number}", "rows of another length", row.predicate("length({text}) {0} {1}")),
    _row("length_between", "{col} LENGTH BETWEEN {number} AND {number}", "rows of another length",
         row.predicate("length({text}) BETWEEN {0} AND {1}")),
    _row("references", "{col_list} REFERENCES {table}({keys})", "rows whose value the other table lacks",
         row.referencing),
    _row("check", "CHECK ({inner}) | {col} CHECK ({inner})", "rows where it is false", row.predicate("{0}")),
    Pattern("unique", Family.KEY, "{cols} UNIQUE", "rows beyond the first of each value", row.unique,
            implies_unique=True),
    Pattern("primary_key", Family.KEY, "{cols} PRIMARY KEY", "repeats and NULLs", row.primary_key, implies_unique=True,
            forbids_null_key=True),
    Pattern("sequential", Family.KEY, "{col} SEQUENTIAL({step}) | {col} SEQUENTIAL {one}", "gaps", row.sequential),
    Pattern("no_overlap", Family.KEY, "({col}, {col}) NO_OVERLAP", "rows that start inside an earlier one",
            row.no_overlap),

    Pattern("null_percent", Family.COLUMN, "{col} NULL_PERCENT {percent}", "percent of rows that are NULL",
            partial(row.percent_of_rows, row.not_null), Unit.PERCENT, 0, 100,
            while_open=WhileOpen.POOLED, explained_by=Explained.NULLS),
    Pattern("duplicate_percent", Family.COLUMN, "{col} DUPLICATE_PERCENT {percent}",
            "percent of rows that repeat a value", partial(row.percent_of_rows, row.unique), Unit.PERCENT, 0, 100,
            while_open=WhileOpen.POOLED),
    Pattern("distinct_count", Family.COLUMN, "{col} DISTINCT_COUNT {bound}", "distinct values", row.distinct_count,
            while_open=WhileOpen.ADDS_UP, explained_by=Explained.VALUES),
    Pattern("at_least_one", Family.COLUMN, "{col} AT_LEAST_ONE", "values; 1 passes", row.filled_count, fixed_minimum=1,
            while_open=WhileOpen.ADDS_UP),
    Pattern("not_constant", Family.COLUMN, "{col} NOT_CONSTANT", "distinct values; 2 pass",
            row.distinct_count, fixed_minimum=2, while_open=WhileOpen.ADDS_UP),
)
# fmt: on
PATTERNS = {pattern.name: pattern for pattern in _TABLE}


def why_not_quarantine(rule: Rule) -> str | None:
    """The reason why the rows that break a rule cannot be set aside, if there is one."""
    if PATTERNS[rule.metric.pattern].family is not Family.ROW:
        return f"{rule.metric.pattern} does not judge each row alone, so it cannot quarantine; make it an @audit"
    if rule.metric.window or rule.metric.by:
        return "a quarantine judges every new row alone, so it takes no window and no BY; WHERE can leave rows out"
    return None


def why_not_tunable(rule: Rule) -> str | None:
    if PATTERNS[rule.metric.pattern].fixed_minimum is not None:
        return f"{rule.metric.pattern} has no threshold"
    if rule.tolerates_a_few:
        return "without ALLOW, a quarantine's limit follows the number of new rows; write an ALLOW to tune it"
    if any(isinstance(bound.limit, str) for bound in rule.thresholds):
        return "its limit is a date or a text, and only numbers can be tuned"
    return None


def unit_of(rule: Rule) -> Unit:
    return Unit.PERCENT if rule.percent else PATTERNS[rule.metric.pattern].unit


def limit_unit(rule: Rule) -> Unit:
    """The unit of a rule's thresholds. That of EXPECTED is a width, whatever the metric's unit."""
    return Unit.NUMBER if rule.expected else unit_of(rule)


def value_range(rule: Rule) -> tuple[float | None, float | None]:
    """Return the lowest and highest value that a threshold can take, where it has such limits."""
    if rule.expected:
        return WIDTH_STEP, None
    pattern = PATTERNS[rule.metric.pattern]
    return pattern.floor, 100 if rule.percent and pattern.counts_rows else pattern.ceiling
