"""Names the segment, a value of a column with few values, that explains most of a failure."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from ondatra_tui.checks.measurement import Cause
from ondatra_tui.text import Unit, format_value, one_line, pluralize

ALL_MOVED = Cause(None, None, "no segment stands out: all moved")
_LEAST_EXPLAINED = 0.6
_LEAST_LEAD = 0.25  # by how much a segment's part in the failure has to exceed its part of the rows
_LARGEST = 0.9  # a segment with more of the rows is as good as the whole
_LEAST_OFFENDERS = 3
_LISTED = 3


class Tally(NamedTuple):
    """A number of rows, and the total of some quantity over them."""

    rows: float = 0
    total: float = 0

    @property
    def mean(self) -> float | None:
        return self.total / self.rows if self.rows else None


class Segment(NamedTuple):
    """A segment in the rows that failed, and in a usual window."""

    now: Tally = Tally()
    usual: Tally = Tally()


Segments = Mapping[str, Mapping[Any, Segment]]
"""By column and value."""


def by_offenders(segments: Segments) -> tuple[Cause, ...]:
    """The segments that hold most of the offending rows, which each tally's total counts."""
    if not any(_whole(values.values()).now.total >= _LEAST_OFFENDERS for values in segments.values()):
        return ()
    return _leading(segments, lambda part, _: part.now.total, _offending, "")


def by_unlisted_value(column: str, offenders: Mapping[Any, int], total: int) -> tuple[Cause, ...]:
    """The values that a check's list lacks, such as a new spelling, given how many rows hold each."""
    whole = Segment(Tally(total=total))
    return tuple(cause(column, value, _offending(Segment(Tally(total=n)), whole)) for value, n in offenders.items())


def _offending(part: Segment, whole: Segment) -> str:
    return f"{part.now.total:,.0f} of the {pluralize(round(whole.now.total), 'offending row')}"


def by_total(segments: Segments, name: str) -> tuple[Cause, ...]:
    """The segments behind a change in a row count or a sum."""

    def text(part: Segment, _: Segment) -> str:
        before = round(part.usual.total) if name == "rows" else part.usual.total
        return f"{name} {format_value(before)} → {format_value(part.now.total)}"

    return _leading(segments, lambda part, _: part.now.total - part.usual.total, text)


def by_mean(segments: Segments, name: str, unit: Unit) -> tuple[Cause, ...]:
    """The segments behind a change in a mean, whether their own mean moved or their share of the rows."""

    def change(part: Segment, whole: Segment) -> float:
        level = whole.usual.mean or 0
        now, usual = (
            (ours.total - level * ours.rows) / (all_.rows or 1) for ours, all_ in zip(part, whole, strict=True)
        )
        return now - usual

    def text(part: Segment, _: Segment) -> str:
        usual, now = ("no values" if tally.mean is None else format_value(tally.mean, unit) for tally in reversed(part))
        return f"{name} {usual} → {now}"

    return _leading(segments, change, text)


def by_share(segments: Segments) -> tuple[Cause, ...]:
    """The value whose share of the rows changed most, for a check on a column's own values."""
    causes = []
    for column, values in segments.items():
        whole = _whole(values.values())
        shares = {
            value: [100 * ours.rows / (all_.rows or 1) for ours, all_ in zip(part, whole, strict=True)]
            for value, part in values.items()
        }
        value = max(shares, key=lambda value: (round(abs(shares[value][0] - shares[value][1]), 6), shares[value][0]))
        now, usual = (format_value(share, Unit.PERCENT) for share in shares[value])
        causes.append(cause(column, value, f"{usual} → {now} of the rows"))
    return tuple(causes)


def cause(column: str, value: Any, text: str) -> Cause:
    return Cause(column, value, f"{segment_name(column, value)}: {text}")


def segment_name(column: str, value: Any) -> str:
    """Names the rows with one value of a column, as in "store = mall"."""
    if value is None or isinstance(value, bool):
        return f"{column} = {'NULL' if value is None else str(value).lower()}"
    return f"{column} = {one_line(str(value), 60).strip() or repr(value)}"


def usual_tally(segments: Segments) -> Tally:
    """The tally of all segments together in a usual window."""
    return _whole(next(iter(segments.values()), {}).values()).usual


def _whole(parts: Iterable[Segment]) -> Segment:
    return Segment(*(Tally(*map(sum, zip(*tallies, strict=True))) for tallies in zip(*parts, strict=True)))


def _leading(
    segments: Segments,
    change: Callable[[Segment, Segment], float],
    text: Callable[[Segment, Segment], str],
    ending: str = ", and the others are as usual",
) -> tuple[Cause, ...]:
    """Each column's segment that accounts for most of the change, and for more than its size would, likeliest first."""
    ranked = []
    for column, values in segments.items():
        whole = _whole(values.values())
        changes = {value: change(part, whole) for value, part in values.items()}
        if not (overall := sum(changes.values())):
            continue
        # A value that all the failing rows have, such as their file's name, narrows nothing down.
        narrower = [value for value, part in values.items() if not 0 < part.now.rows == whole.now.rows]
        value = max(narrower or changes, key=lambda value: changes[value] / overall)
        part, explained = values[value], 1 - abs(1 - changes[value] / overall)
        size = part.usual.rows / whole.usual.rows if whole.usual.rows else part.now.rows / (whole.now.rows or 1)
        if (
            explained >= _LEAST_EXPLAINED
            and explained - size >= min(_LEAST_LEAD, _LEAST_EXPLAINED * (1 - size))
            and size < _LARGEST
        ):
            described = text(part, whole) + (ending if explained > 0.85 else "")
            ranked.append((2 * explained - size, cause(column, value, described)))
    ranked.sort(key=lambda pair: -pair[0])
    return tuple(named for _, named in ranked[:_LISTED]) or ((ALL_MOVED,) if segments else ())
