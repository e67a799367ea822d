"""Prints a run's events, and words a model's result."""

import sys
from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime
from textwrap import wrap

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.cli.output import PROGRESS, bold, dim, echo, echo_error, grid, indented, padded, screen_width, style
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
from ondatra_tui.text import pluralize, safe, width_of
from ondatra_tui.workspace.events import ErrorEvent, Event, Started, Waiting
from ondatra_tui.workspace.records import Json, model_record, to_json

_SAMPLE_COLUMNS = 8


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
                time = dim(f"{datetime.now():%H:%M:%S} ") if self.timed else ""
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


def echo_json(record: Json) -> None:
    PROGRESS.clear()
    print(to_json(record), flush=True)


def styled(icon: StatusIcon) -> str:
    return style(icon.glyph, icon.colour)


def model_lines(result: ModelResult, name_width: int, headline: str | None = None) -> list[str]:
    rows = "" if result.rows is None else pluralize(result.rows, "row")
    name = padded(style(safe(result.model_name), bold=result.status is not Status.OK), name_width)
    lines = [f"{styled(model_icon(result))} {name}  {rows:>14}  {headline or _headline(result)}"]
    troubled = [ran for ran in result.checks if ran.verdict not in {Verdict.PASS, Verdict.SKIPPED}]
    explained = any(ran.check.blocking for ran in troubled)
    if result.status is Status.HELD or (result.status is Status.ERROR and not explained):
        lines += indented(style(result.message_with_commands or "").splitlines(), 4)
    lines += indented(note_lines(result), 4)
    for ran in troubled:
        level = f"{ran.check.level}, accepted" if ran.verdict is Verdict.ACCEPTED else ran.check.level
        place = dim(str(place_of(ran.check, result.path)))
        lines.append(f"    {styled(check_icon(ran))} {place}  {level}: {bold(ran.check.text)}")
        lines += indented(_failure_lines(result, ran), 6)
    return lines


def _headline(result: ModelResult) -> str:
    if result.status is Status.BLOCKED:
        return dim(what_happened(result))
    if result.status is not Status.OK or result.rolled_back:
        return style(what_happened(result, "error"), "red" if result.rolled_back else model_icon(result).colour)
    if not result.changes:
        return dim(f"{without_write(result)}{in_quarantine(result)}")
    action = f"{'written' if result.written else 'would be written'} {rows_loaded(result.changes)}"
    return style(action.rstrip()) + style(f" in {result.seconds * 1000:,.0f} ms", dim=True)


def note_lines(result: ModelResult) -> Iterator[str]:
    for note in result.notes:
        text, room = redact(note.text), max(20, screen_width() - len("    note: "))
        parts = wrap(text, room, break_long_words=False, break_on_hyphens=False) if sys.stdout.isatty() else [text]
        for index, part in enumerate(parts):
            yield f"{style('     ' if index else 'note:', 'cyan')} {style(part)}"


def _failure_lines(model_result: ModelResult, result: CheckResult) -> Iterator[str]:
    check = result.check
    yield from style(result.message or "").splitlines()
    if where := where_to_look(model_result, result):
        yield style(where)
    if result.sample:
        named = {name.lower() for name in check.rule.metric.columns} if check.rule else set()
        shown = sorted(result.sample[0], key=lambda name: name.lower() not in named)[:_SAMPLE_COLUMNS]
        columns = [name for name in result.sample[0] if name in shown]
        rows = [[row[name] for name in columns] for row in result.sample]
        yield from grid(columns, rows)
    imported = check if isinstance(check, ImportedCheck) else None
    has_own_rows = imported and imported.rows_query and result.verdict is Verdict.FAIL
    if len(result.sample) == SAMPLE_ROWS or has_own_rows:
        import shlex

        selector = imported.name if imported else str(check.line)
        command = shlex.join(["ondatra-tui", "rows", model_result.model_name, selector])
        yield dim(f"`{command}` prints them all")


def tally(results: Collection[ModelResult]) -> str:
    counts = Counter(result.status for result in results)
    parts = [style(f"{counts[status]:,} {status}", status_icon(status).colour) for status in Status if counts[status]]
    if warned := sum(result.warned for result in results):
        parts.append(style(f"{warned:,} with warnings", "yellow"))
    if noted := sum(bool(result.notes) for result in results):
        parts.append(style(f"{noted:,} with notes", "cyan"))
    return ", ".join(parts) or "no models yet: add a .sql file under models/"
