"""The icons and phrases for a result, shared by the command line and the dashboard."""

from typing import TYPE_CHECKING, NamedTuple

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.patterns import unit_of
from ondatra_tui.results import ModelResult, Status, WriteSummary
from ondatra_tui.text import and_more, format_value, one_line, pluralize

if TYPE_CHECKING:  # Rich is slow to import, and `run` does not need it
    from rich.style import Style

    from ondatra_tui.presentation.charts.palette import Palette
_LISTED_FILES = 3


class StatusIcon(NamedTuple):
    """A status icon. Each has its own glyph, so that colour is never needed."""

    glyph: str
    colour: str  # on the command line
    tone: str  # the palette's field, in the dashboard
    meaning: str

    def style(self, palette: "Palette") -> "Style":
        style: Style = getattr(palette, self.tone)
        return style

    def drawn(self, palette: "Palette") -> tuple[str, "Style"]:
        return self.glyph, self.style(palette)


FAILED = StatusIcon("✗", "red", "bad", "failed, or has an error")
HELD = StatusIcon("‖", "magenta", "incident", "held: accumulated rows are at stake")
WARNED = StatusIcon("!", "yellow", "warning", "a warning fired")
BLOCKED = StatusIcon("⊘", "bright_black", "muted", "blocked by a model upstream")
PASSED = StatusIcon("✓", "green", "good", "all well")
ACCEPTED = StatusIcon("◆", "cyan", "incident", "accepted, or marked as an incident")
UNKNOWN = StatusIcon("–", "bright_black", "muted", "skipped, or not run yet")
ICONS = (FAILED, HELD, WARNED, BLOCKED, PASSED, ACCEPTED, UNKNOWN)  # the most severe first
NOTED = StatusIcon("*", "cyan", "accent", "after a model's name: its last run left a note")


def status_icon(status: Status, warned: bool = False) -> StatusIcon:
    if status is Status.OK:
        return WARNED if warned else PASSED
    return {Status.HELD: HELD, Status.BLOCKED: BLOCKED}.get(status, FAILED)


def model_icon(result: ModelResult | None) -> StatusIcon:
    return status_icon(result.status, result.warned) if result else UNKNOWN


def check_icon(result: CheckResult) -> StatusIcon:
    if result.is_bad:
        return FAILED if result.check.blocking else WARNED
    return {Verdict.PASS: PASSED, Verdict.ACCEPTED: ACCEPTED}.get(result.verdict, UNKNOWN)


def row_change(changes: WriteSummary) -> str:
    if changes.same:
        return "same content"
    if changes.rows_before is None:
        return "first build"
    net = f"{changes.rows_after - changes.rows_before:+,}".replace("-", "−").replace("+0", "±0")
    return rows_loaded(changes) or net


def rows_loaded(changes: WriteSummary) -> str:
    """Format the rows that an incremental load added and removed. Other writes do not count them."""
    removed = f" −{changes.removed:,}" if changes.removed else ""
    return "" if changes.added is None else f"+{changes.added:,}{removed}"


def in_quarantine(result: ModelResult) -> str:
    """The words that follow a model's row count if some of its rows are set aside."""
    return f", {result.quarantined:,} quarantined" if result.quarantined else ""


def without_write(result: ModelResult) -> str:
    """What happened to a model that is ok, and whose table we did not write. dbt may have."""
    return "published" if result.written else "checked" if result.measured else "up to date"


def what_happened(result: ModelResult, error: str = "has an error") -> str:
    if result.rolled_back:
        return "rolled back, table unchanged" if result.rows is not None else "rolled back, no table made"
    if result.status is Status.OK:
        rows = pluralize(result.rows or 0, "row") + in_quarantine(result)
        wrote = result.written and result.changes
        return f"written, {rows} ({row_change(wrote)})" if wrote else f"{without_write(result)}, {rows}"
    return {
        Status.FAILED: "fails, and the bad rows are live" if result.live else "fails",
        Status.ERROR: error,
        Status.HELD: "held, nothing written",
        Status.BLOCKED: result.message or "blocked",
    }[result.status]


def where_to_look(model_result: ModelResult, result: CheckResult) -> str:
    """The likeliest cause of a failure and the new input files, or nothing."""
    parts = [cause.text for cause in result.causes[:1]]
    if result.failures and (files := model_result.new_files):
        parts.append(f"new: {', '.join(map(one_line, files[-_LISTED_FILES:]))}{and_more(len(files), _LISTED_FILES)}")
    return " · ".join(parts)


def measured(result: CheckResult) -> str:
    if result.verdict is Verdict.ERROR or result.check.rule is None:
        return "error"
    return format_value(result.value, unit_of(result.check.rule))
