"""Prints a run's events as text or as JSON."""

import sys
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.cli.output import PROGRESS, clipped, echo, echo_error, echo_json, grid, padded, screen_width, style
from ondatra_tui.cli.render.check_json import check_record
from ondatra_tui.compare.preview import SAMPLE_ROWS
from ondatra_tui.presentation.status import (
    StatusIcon,
    check_icon,
    in_quarantine,
    model_icon,
    rows_loaded,
    status_icon,
    what_happened,
    where_to_look,
    without_write,
)
from ondatra_tui.project.model import ImportedCheck, place_of
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Progress, Status
from ondatra_tui.text import pluralize, width_of
from ondatra_tui.workspace.events import ErrorEvent, Event, Started, Waiting

_SAMPLE_COLUMNS = 8


def styled(icon: StatusIcon) -> str:
    return style(icon.glyph, icon.colour)


def full_message(result: ModelResult) -> str | None:
    """Explain why the model is not ok, and whether its bad rows are live."""
    return f"{result.message}\nThe bad rows are live." if result.live else result.message_with_commands


def note_lines(result: ModelResult, indent: int) -> list[str]:
    lines = []
    for note in result.notes:
        from textwrap import wrap

        text = redact(note.text)
        room = max(20, screen_width() - indent - len("note: "))
        parts = wrap(text, room, break_long_words=False, break_on_hyphens=False) if sys.stdout.isatty() else [text]
        for index, part in enumerate(parts):
            lines.append(f"{' ' * indent}{style('     ' if index else 'note:', 'cyan')} {style(part)}")
    return lines


def model_record(result: ModelResult) -> dict[str, object]:
    return {
        "model": result.model_name,
        "status": result.status,
        "written": result.written,
        "rows": result.rows,
        "quarantined": result.quarantined,
        "message": full_message(result),
        "checks": [check_record(check) for check in result.checks],
        "path": result.path,
        "rolled_back": result.rolled_back,
        "live": result.live,
        "new_files": result.new_files,
        "notes": [note.text for note in result.notes],
        "note_details": [{"kind": note.kind, "text": note.text, "rows": note.rows} for note in result.notes],
        "seconds": round(result.seconds, 4),
    }


def _headline(result: ModelResult) -> str:
    if result.status is Status.BLOCKED:
        return style(what_happened(result), dim=True)
    if result.status is not Status.OK or result.rolled_back:
        return style(what_happened(result, "error"), "red" if result.rolled_back else model_icon(result).colour)
    if not result.changes:
        return style(f"{without_write(result)}{in_quarantine(result)}", dim=True)
    action = f"{'written' if result.written else 'would be written'} {rows_loaded(result.changes)}"
    return style(action.rstrip()) + style(f" in {result.seconds * 1000:,.0f} ms", dim=True)


def model_lines(result: ModelResult, name_width: int, headline: str | None = None) -> list[str]:
    rows = "" if result.rows is None else pluralize(result.rows, "row")
    name = padded(style(clipped(result.model_name), bold=result.status is not Status.OK), name_width)
    lines = [f"{styled(model_icon(result))} {name}  {rows:>14}  {headline or _headline(result)}"]
    troubled = [ran for ran in result.checks if ran.verdict not in {Verdict.PASS, Verdict.SKIPPED}]
    explained = any(ran.check.blocking for ran in troubled)
    if result.status is Status.HELD or (result.status is Status.ERROR and not explained):
        lines += _indented((result.message_with_commands or "").splitlines(), 4)
    lines += note_lines(result, 4)
    for check in troubled:
        lines += check_lines(result, check)
    return lines


def check_lines(model_result: ModelResult, result: CheckResult) -> list[str]:
    check = result.check
    level = f"{check.level}, accepted" if result.verdict is Verdict.ACCEPTED else check.level
    place = style(str(place_of(check, model_result.path)), dim=True)
    lines = [f"    {styled(check_icon(result))} {place}  {level}: {style(clipped(check.text), bold=True)}"]
    lines += _indented((result.message or "").splitlines(), 6)
    if where := where_to_look(model_result, result):
        lines += _indented([where], 6)
    if result.sample:
        named = {name.lower() for name in check.rule.metric.columns} if check.rule else set()
        shown = sorted(result.sample[0], key=lambda name: name.lower() not in named)[:_SAMPLE_COLUMNS]
        columns = [name for name in result.sample[0] if name in shown]
        rows = [[row[name] for name in columns] for row in result.sample]
        lines += [f"      {line}" for line in grid(columns, rows, 24)]
    imported = check if isinstance(check, ImportedCheck) else None
    has_own_rows = imported and imported.rows_query and result.verdict is Verdict.FAIL
    if len(result.sample) == SAMPLE_ROWS or has_own_rows:
        import shlex

        selector = imported.name if imported else str(check.line)
        command = shlex.join(["ondatra-tui", "rows", model_result.model_name, selector])
        lines.append(f"      {style(f'`{command}` prints them all', dim=True)}")
    return lines


def _indented(lines: Iterable[str], spaces: int) -> list[str]:
    return [" " * spaces + style(line) for line in lines]


def tally(results: Iterable[ModelResult]) -> str:
    results = list(results)
    counts = Counter(result.status for result in results)
    parts = [style(f"{counts[status]:,} {status}", status_icon(status).colour) for status in Status if counts[status]]
    if warned := sum(result.warned for result in results):
        parts.append(style(f"{warned:,} with warnings", "yellow"))
    if noted := sum(bool(result.notes) for result in results):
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
            case Waiting(why, routine=True) if not self.timed:
                PROGRESS.show(why, at_once=True)
            case ErrorEvent(message, fatal):
                echo_error(message, "error" if fatal else "warning")
