"""Formats values and text for people, in the same way for the dashboard and the command line."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from enum import StrEnum

from ondatra_tui.redaction import redact

SECONDS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}

# Control characters, and those that reorder or break a line.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"


class Unit(StrEnum):
    """The unit of a check's value."""

    NUMBER = "number"
    ROWS = "rows"
    PERCENT = "percent"
    SECONDS = "seconds"


def printable(text: str) -> str:
    """Escape control characters, except line breaks, so that none reaches a terminal."""
    if text.isprintable():
        return text
    return re.sub(_CONTROL, lambda match: match[0].encode("unicode_escape").decode(), text).replace("\t", "    ")


def one_line(text: str, width: int = 200) -> str:
    """Make text printable, put it on one line and cut it to `width` characters."""
    line = printable(text[: width + 1]).replace("\n", "↵")
    return line if len(line) <= width else line[: width - 1] + "…"


def sanitized(text: str) -> str:
    """Mask the credentials in users' text, and escape its control characters."""
    return printable(redact(text))


def safe(text: str, width: int = 400) -> str:
    """Sanitize text, and cut it to one line. Cutting it first could keep a password from being recognized."""
    return one_line(redact(text), width)


def width_of(text: str) -> int:
    """Count the terminal cells that text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def format_value(value: float | Decimal | str | None, unit: Unit = Unit.NUMBER) -> str:
    """Format a measured value briefly: 1,204 or 0.173 or 12.5% or 3.2h."""
    if value is None:
        return "–"
    if isinstance(value, str):
        return one_line(value, 40)
    if unit is Unit.SECONDS:
        name = next((name for name in "dhm" if math.fabs(value) >= 2 * SECONDS[name]), "s")
        return f"{round(float(value) / SECONDS[name], 1):,g}{name}"
    return _digits(value) + ("%" if unit is Unit.PERCENT else "")


def _digits(value: float | Decimal) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    number = float(value)
    if not math.isfinite(number) or not 1000 <= abs(number) < 1e15:
        return f"{number:.4g}" if abs(number) >= 1 else f"{number:.3g}"
    return f"{number:,.0f}"


def pluralize(count: int, noun: str) -> str:
    """Format a count with its noun: 1 row, 1,200 rows."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day_range(first: date, last: date) -> str:
    return str(first) if first == last else f"{first} to {last}"


def and_more(total: int, listed: int) -> str:
    """The words that end a list which was cut short, or nothing if all of it is listed."""
    return f" and {total - listed:,} more" if total > listed else ""


def name_list(names: Sequence[str], most: int = 6) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(safe(name, 60) for name in names[:most]) + and_more(len(names), most)


def did_you_mean(word: str, choices: Iterable[str], likeness: float = 0.55) -> str:
    """A clause to end an error with, or nothing when no choice is near."""
    from difflib import get_close_matches

    by_folded = {choice.lower(): choice for choice in choices}
    nearest = get_close_matches(word.lower()[:100], by_folded, n=1, cutoff=likeness)
    return f"; did you mean {by_folded[nearest[0]]}?" if nearest else ""
