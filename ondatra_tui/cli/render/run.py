"""Prints a run's events as text or as JSON."""

import math
import sys
from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from textwrap import wrap

from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.cli.output import (
    PROGRESS,
    clipped,
    echo,
    echo_error,
    echo_json,
    grid,
    padded,
    screen_width,
    style,
    width_of,
)
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.text import pluralize
from ondatra_tui.workspace.events import ErrorEvent, Event, Started, Waiting

_STATUS_MARKS = {
    Status.OK: ("✓", "green"),
    Status.FAILED: ("✗", "red"),
    Status.ERROR: ("✗", "red"),
    Status.BLOCKED: ("⊘", "bright_black"),
    Status.HELD: ("‖", "magenta"),
}
_SAMPLE_COLUMNS = 8


def model_mark(outcome: ModelResult) -> str:
    return style(
        *(("!", "yellow") if outcome.status is Status.OK and outcome.warned else _STATUS_MARKS[outcome.status])
    )


def check_mark(result: CheckResult) -> str:
    if result.verdict in {Verdict.FAIL, Verdict.ERROR}:
        return style("✗", "red") if result.check.blocking else style("!", "yellow")
    return style(
        *{Verdict.PASS: ("✓", "green"), Verdict.ACCEPTED: ("◆", "cyan")}.get(result.verdict, ("–", "bright_black"))
    )


def check_record(result: CheckResult) -> dict[str, object]:
    check, value = result.check, result.value
    return {
        "level": check.level,
        "text": check.text,
        "line": check.line,
        "status": result.verdict,
        "value": None if isinstance(value, float) and not math.isfinite(value) else value,
        "message": result.message,
        "sample": result.sample,
    }


def full_message(outcome: ModelResult) -> str | None:
    """Explain why the model is not ok, and whether its bad rows are live."""
    return f"{outcome.message}\nThe bad rows are live." if outcome.live else outcome.message


def note_lines(outcome: ModelResult, indent: int) -> list[str]:
    lines = []
    for note in outcome.notes:
        text = redact(note.text)
        room = max(20, screen_width() - indent - len("note: "))
        parts = wrap(text, room, break_long_words=False, break_on_hyphens=False) if sys.stdout.isatty() else [text]
        for index, part in enumerate(parts):
            lines.append(f"{' ' * indent}{style('     ' if index else 'note:', 'cyan')} {style(part)}")
    return lines


def model_record(outcome: ModelResult) -> dict[str, object]:
    return {
        "model": outcome.model_name,
        "status": outcome.status,
        "written": outcome.written,
        "rows": outcome.rows,
        "message": full_message(outcome),
        "checks": [check_record(check) for check in outcome.checks],
        "path": outcome.path,
        "rolled_back": outcome.rolled_back,
        "live": outcome.live,
        "notes": [note.text for note in outcome.notes],
        "note_details": [{"kind": note.kind, "text": note.text, "rows": note.rows} for note in outcome.notes],
        "seconds": round(outcome.seconds, 4),
    }


def _what_happened(outcome: ModelResult) -> str:
    if outcome.status is Status.BLOCKED:
        return style(outcome.message or "", dim=True)
    if outcome.rolled_back:
        return style(
            "rolled back, table unchanged" if outcome.rows is not None else "rolled back, no table made", "red"
        )
    if outcome.live:
        return style("fails, and the bad rows are live", "red")
    if outcome.status is not Status.OK:
        return style(
            "held, nothing written" if outcome.status is Status.HELD else "error", _STATUS_MARKS[outcome.status][1]
        )
    changes = outcome.changes
    if not changes:
        return style("up to date", dim=True)
    delta = (
        f" +{changes.added:,}" + (f" −{changes.removed:,}" if changes.removed else "")
        if changes.added is not None
        else ""
    )
    return style(f"{'written' if outcome.written else 'would be written'}{delta}") + style(
        f" in {outcome.seconds * 1000:,.0f} ms", dim=True
    )


def model_lines(outcome: ModelResult, name_width: int) -> list[str]:
    rows = "" if outcome.rows is None else pluralize(outcome.rows, "row")
    name = padded(style(clipped(outcome.model_name), bold=outcome.status is not Status.OK), name_width)
    lines = [f"{model_mark(outcome)} {name}  {rows:>14}  {_what_happened(outcome)}"]
    troubled = [ran for ran in outcome.checks if ran.verdict not in {Verdict.PASS, Verdict.SKIPPED}]
    if outcome.status is Status.HELD or (
        outcome.status is Status.ERROR and not any(ran.check.blocking for ran in troubled)
    ):
        lines += _indented((outcome.message or "").splitlines(), 4)
    lines += note_lines(outcome, 4)
    for check in troubled:
        lines += check_lines(outcome, check)
    return lines


def check_lines(outcome: ModelResult, result: CheckResult) -> list[str]:
    check = result.check
    level = f"{check.level}, accepted" if result.verdict is Verdict.ACCEPTED else check.level
    place = style(f"{outcome.path}:{check.line}", dim=True)
    lines = [f"    {check_mark(result)} {place}  {level}: {style(clipped(check.text), bold=True)}"]
    lines += _indented((result.message or "").splitlines(), 6)
    if result.sample:
        named = {name.lower() for name in check.rule.metric.columns} if check.rule else set()
        shown = sorted(result.sample[0], key=lambda name: name.lower() not in named)[:_SAMPLE_COLUMNS]
        columns = [name for name in result.sample[0] if name in shown]
        lines += [
            f"      {line}" for line in grid(columns, [[row[name] for name in columns] for row in result.sample], 24)
        ]
    return lines


def _indented(lines: Iterable[str], spaces: int) -> list[str]:
    return [" " * spaces + style(line) for line in lines]


def tally(outcomes: Iterable[ModelResult]) -> str:
    outcomes = list(outcomes)
    counts = Counter(outcome.status for outcome in outcomes)
    parts = [style(f"{counts[status]:,} {status}", _STATUS_MARKS[status][1]) for status in Status if counts[status]]
    if warned := sum(outcome.warned for outcome in outcomes):
        parts.append(style(f"{warned:,} with warnings", "yellow"))
    if noted := sum(bool(outcome.notes) for outcome in outcomes):
        parts.append(style(f"{noted:,} with notes", "cyan"))
    return ", ".join(parts) or "no models yet: add a .sql file under models/"


class Reporter:
    """An event listener that prints. Progress and errors go to stderr, so that stdout holds only results."""

    def __init__(self, *, as_json: bool, timed: bool = False) -> None:
        self.as_json = as_json
        self.timed = timed
        self._name_width = 0
        self._waiting_for: str | None = None

    def __call__(self, event: Event) -> None:
        match event:
            case Started(project, _):
                self._name_width = min(40, max((width_of(model.name) for model in project.models.values()), default=0))
                self._waiting_for = None
            case ModelResult() if self.as_json:
                echo_json(model_record(event))
            case ModelResult():
                time = style(f"{datetime.now():%H:%M:%S} ", dim=True) if self.timed else ""
                echo(time + "\n".join(model_lines(event, self._name_width)))
            case Progress():
                PROGRESS.show(event.what, event.fraction)
            case Waiting(why, routine=False) if why != self._waiting_for and (self.timed or sys.stderr.isatty()):
                self._waiting_for = why
                echo_error(why, "waiting")
            case ErrorEvent(message, fatal):
                echo_error(message, "error" if fatal else "warning")
