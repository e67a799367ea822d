"""Prints a diff as text, as JSON or as Markdown, and what a restatement changes."""

import re
from collections.abc import Iterator

from ondatra_tui.cli.output import clipped, echo, grid, style
from ondatra_tui.cli.render.run import full_message, model_lines, model_record, styled
from ondatra_tui.diff_results import ModelDiff, TableDiff
from ondatra_tui.presentation.diff import Finding, example_rows, findings, row_counts, row_totals, summary, why_listed
from ondatra_tui.presentation.status import FAILED, PASSED, StatusIcon, model_icon
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import pluralize, width_of
from ondatra_tui.workspace.actions.restate import Restatement
from ondatra_tui.workspace.diff.comparison import ProjectDiff

_LINE_WIDTH = 1000
_MANY_MODELS = 30
_MARKDOWN_BYTES = 65_000  # GitHub refuses a comment of over 65,536 characters


def diff_record(diff: ModelDiff) -> dict[str, object]:
    """Counts are null where the rows could not be compared."""
    table, result = diff.table, diff.result
    return {
        "model": diff.name,
        **_counts(table),
        "schema": [{"column": name, "before": was, "after": now} for name, was, now in (table.schema if table else ())],
        "reordered": bool(table and table.reordered),
        "change": diff.change,
        "renamed_from": diff.renamed_from,
        "status": result and result.status,
        "message": result and full_message(result),
        "checks": [
            {"level": replay.check.level, "text": replay.check.text, "line": replay.check.line}
            | {name: value for name, value in replay._asdict().items() if name != "check"}
            for replay in diff.replays
        ],
        "removed_checks": [{"level": check.level, "text": check.text} for check in diff.removed_checks],
        "windows": [{"text": check.text, "line": check.line, "windows": dates} for check, dates in diff.windows],
        "examples": _examples(table),
        "notes": diff.notes,
    }


def restated_record(result: ModelResult, table: TableDiff | None, *, with_examples: bool) -> dict[str, object]:
    return model_record(result) | _counts(table) | ({"examples": _examples(table)} if with_examples else {})


def _counts(table: TableDiff | None) -> dict[str, object]:
    counts = ("added", "removed", "changed", "rows_before", "rows_after")
    return {name: getattr(table, name) if table else None for name in counts} | {
        "key": table.key or None if table else None,
        "columns": table.cells if table else {},
    }


def _examples(table: TableDiff | None) -> dict[str, object]:
    examples = table.examples._asdict() if table else {}
    return {sort: [dict(zip(rows.columns, row, strict=True)) for row in rows.rows] for sort, rows in examples.items()}


def _print_examples(table: TableDiff | None) -> None:
    if table and (examples := example_rows(table)).rows:
        echo("\n".join(f"    {line}" for line in grid(*examples, 24)))


def print_restatement(done: Restatement, what: str, seconds: float) -> None:
    width = min(40, max(width_of(result.model_name) for result in done.results.values()))
    for key, result in done.results.items():
        table = done.diffs.get(key)
        counts = style(row_counts(table)) if table and result.status is Status.OK else None
        echo("\n".join(model_lines(result, width, counts)))
        if not done.committed:
            _print_examples(table)
    ending = "not restated, and no model was written" if done.stopped else "a dry run, so nothing was written"
    echo(style(f"\n{what}: {f'restated in {seconds:.2f} s' if done.committed else ending}"))


def print_text(diff: ProjectDiff, ref: str) -> None:
    for model in diff.models:
        about = style(f" · {summary(model)}", dim=True)
        echo(f"{styled(_icon(model))} {style(clipped(model.name), bold=True)}  {row_counts(model.table)}{about}")
        for label, subject, text, bad in findings(model):
            parts = style(clipped(subject), bold=True), style(clipped(text, _LINE_WIDTH), "red" if bad else None)
            echo(f"    {style(label.ljust(8), dim=True)}{'  '.join(filter(None, parts))}")
        _print_examples(model.table)
        echo()
    echo(style(_tally(diff, clipped(ref))))


def print_markdown(diff: ProjectDiff, ref: str) -> None:
    """A pull request may have more readers than the data, so this holds no rows, and no message that may quote one."""
    room, lines = _MARKDOWN_BYTES, list(_markdown(diff, ref))
    for done, line in enumerate(lines):
        if (room := room - len(line.encode(errors="replace")) - 1) < 0:
            echo(f"\n{pluralize(len(lines) - done, 'more line')} did not fit in a comment. `diff` lists them all.")
            return
        echo(line)


def _markdown(diff: ProjectDiff, ref: str) -> Iterator[str]:
    """The report's lines. If there are many models, those that are not ok come first."""
    yield f"### {_tally(diff, _code(ref))}"
    yield from (f"\nNote: {_plain(note)}." for note in diff.notes)
    models = sorted(diff.models, key=lambda model: model.ok) if len(diff.models) > _MANY_MODELS else diff.models
    if diff.models:
        yield ("\n| | Model | Change | Rows | Added | Removed | Changed |\n|---|---|---|--:|--:|--:|--:|")
    for model in models:
        table = model.table
        counts = (
            [row_totals(table), f"{table.added:,}", f"{table.removed:,}", f"{table.changed:,}"] if table else "––––"
        )
        cells = [_icon(model).glyph, _code(model.name).replace("|", r"\|"), _plain(why_listed(model)), *counts]
        yield f"| {' | '.join(cells)} |"
    for model in models:
        if bullets := [_bullet(finding) for finding in findings(model, with_data=False)]:
            yield from (f"\n#### {_code(model.name)}\n", *bullets)


def _icon(diff: ModelDiff) -> StatusIcon:
    if diff.result and (diff.ok or diff.result.status is not Status.OK):
        return model_icon(diff.result)
    return PASSED if diff.ok else FAILED


def _tally(diff: ProjectDiff, ref: str) -> str:
    if not diff.models:
        return f"No model differs from {ref}"
    troubled = sum(not model.ok for model in diff.models)
    return f"{pluralize(len(diff.models), 'model')} compared with {ref}" + (
        f", {troubled:,} not ok" if troubled else ""
    )


def _bullet(finding: Finding) -> str:
    text = _plain(finding.text)
    parts = [finding.subject and _code(finding.subject), f"**{text}**" if finding.bad else text]
    return f"- {finding.label.capitalize()}: {' '.join(filter(None, parts))}"


def _code(text: str) -> str:
    """A code span, with a fence longer than any run of backticks in the text."""
    text = clipped(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~@#$]", r"\\\g<0>", clipped(text, _LINE_WIDTH))
