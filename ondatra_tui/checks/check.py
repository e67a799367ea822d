"""Data types for a check: its level, the metric that it measures and the thresholds that it sets."""

from collections import Counter
from dataclasses import dataclass, replace
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from ondatra_tui.sql.tokens import canonical

Number = int | float | Decimal
Value = Number | str


class Level(StrEnum):
    """A check's level, which decides whether its failure blocks the write."""

    CONSTRAINT = "constraint"
    QUARANTINE = "quarantine"
    AUDIT = "audit"
    WARNING = "warning"

    @property
    def with_article(self) -> str:
        return f"{'an' if self is Level.AUDIT else 'a'} {self}"


class Expectation(StrEnum):
    """The sides of the expected range that a check judges, as the words before EXPECTED."""

    BOTH = "AS"
    LOW = "NOT BELOW"
    HIGH = "NOT ABOVE"


class Window(NamedTuple):
    """A check's window: OVER LAST `seconds` OF `column`. A change pattern compares with `versus` seconds earlier."""

    column: str
    seconds: int
    versus: int
    complete_after: int | None = None  # the seconds after its end for which a window stays open, if the check says


class Threshold(NamedTuple):
    """A threshold: a value passes if `value op limit`. `span` locates the limit in the text; empty if implied."""

    op: str
    limit: Decimal | str
    span: tuple[int, int] = (0, 0)


@dataclass(frozen=True, eq=False)
class Metric:
    """The metric that a check measures. Checks with equal keys share one measurement and one history."""

    pattern: str
    columns: tuple[str, ...] = ()
    arguments: tuple[str, ...] = ()  # the pattern's other arguments, each as SQL
    window: Window | None = None
    where: str | None = None
    by: tuple[str, ...] = ()
    expected: bool = False  # whether each window comes with the range that earlier windows lead one to expect
    selects_columns: bool = False  # whether its one column is a COLUMNS(…) expression
    exact_case: bool = False
    """Whether the key includes `non_ascii`, because another metric of the model differs from this one only in that."""
    sql_casts: bool = False  # whether IN, or REFERENCES on one column, compares two types as plain SQL does
    counts_values: bool = False  # whether a failure also says how many distinct values offend, as dbt counts those

    @cached_property
    def non_ascii(self) -> str:
        """The metric's non-ASCII characters. The key ignores their case, but to DuckDB Δ and δ are two columns."""
        text = "".join(
            [*self.columns, *self.by, *self.arguments, self.window.column if self.window else "", self.where or ""]
        )
        return "" if text.isascii() else "".join(letter for letter in text if not letter.isascii())

    @cached_property
    def key(self) -> str:
        parts = [*map(canonical if self.selects_columns else str.lower, self.columns), *map(canonical, self.arguments)]
        key = f"{self.pattern}({', '.join(parts)})"
        if window := self.window:
            key += f" over {window.seconds}s of {window.column.lower()}"
            key += f" versus {window.versus}s" if window.versus != window.seconds else ""
        key += " as expected" if self.expected else ""
        key += " with SQL's casts" if self.sql_casts else ""
        key += f" by {', '.join(self.by).lower()}" if self.by else ""
        if self.where:
            key += f" where {canonical(self.where)}"
        return f"{key} spelled {self.non_ascii}" if self.exact_case else key

    @cached_property
    def identity(self) -> str:
        """The key, with the COMPLETE AFTER that a history ignores. Metrics are equal if this is."""
        wait = self.window.complete_after if self.window else None
        return self.key if wait is None else f"{self.key} complete after {wait}s"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Metric) and self.identity == other.identity

    def __hash__(self) -> int:
        return hash(self.identity)


@dataclass(frozen=True)
class Rule:
    """A parsed check: a metric and its thresholds."""

    metric: Metric
    thresholds: tuple[Threshold, ...]
    percent: bool = False  # whether ALLOW is a percentage
    qualified: bool = False
    expressions: tuple[str, ...] = ()  # the SQL fragments that could name a table, a file or a macro
    golden: str | None = None
    expected: Expectation | None = None
    """If set, its one threshold is the width of the expected range, in usual deviations."""
    tolerates_a_few: bool = False  # whether a quarantine's default allowance applies, as its text gives no ALLOW


@dataclass(frozen=True)
class Check:
    """One check directive. It has either a rule or a problem that says why it could not be parsed."""

    level: Level
    text: str
    line: int | None  # in the model's file; None for one of dbt's tests
    rule: Rule | None
    problem: str | None = None

    def __post_init__(self) -> None:
        # Set here, so that the rule follows the level wherever a check is read, retuned or promoted.
        if rule := self.rule:
            tolerates = self.level is Level.QUARANTINE and len(set(rule.thresholds[0].span)) == 1
            if tolerates != rule.tolerates_a_few:
                object.__setattr__(self, "rule", replace(rule, tolerates_a_few=tolerates))

    @property
    def blocking(self) -> bool:
        """Whether a failure stops the write."""
        return self.level is not Level.WARNING

    @property
    def key(self) -> str | None:
        return self.rule.metric.key if self.rule else None

    @cached_property
    def key_with_limits(self) -> str:
        """Identifies its metric and thresholds, to which an acceptance belongs."""
        assert self.rule
        rule = self.rule
        limits = (f"{op} {limit if isinstance(limit, str) else limit.normalize()}" for op, limit, _ in rule.thresholds)
        return f"{self.key} {' '.join(limits)}{'%' if rule.percent else ''}{rule.expected or ''}"


def with_distinct_keys(checks: list[Check]) -> list[Check]:
    """The checks, with keys of their own for those that would share one although they name Δ and δ."""
    if not any(check.rule and check.rule.metric.non_ascii for check in checks):
        return checks
    spellings = {(check.key, check.rule.metric.non_ascii) for check in checks if check.rule}
    per_key = Counter(key for key, _ in spellings)
    return [
        replace(check, rule=replace(check.rule, metric=replace(check.rule.metric, exact_case=True)))
        if check.rule and per_key[check.key] > 1
        else check
        for check in checks
    ]
