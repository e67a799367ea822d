"""The commands that show how rows would change: diff and restate."""

import re
import time
from collections.abc import Iterator

import click

from ondatra_tui.cli import options
from ondatra_tui.cli.options import Invocation, command
from ondatra_tui.cli.output import bold, dim, grid, indented, style, warn
from ondatra_tui.cli.reporter import model_lines, styled
from ondatra_tui.diff_results import ModelDiff, TableDiff
from ondatra_tui.presentation.diff import Finding, example_rows, findings, row_counts, row_totals, summary, why_listed
from ondatra_tui.presentation.status import FAILED, PASSED, StatusIcon, model_icon
from ondatra_tui.project.revisions import commit_of, revision_at, select_in_either
from ondatra_tui.results import Status
from ondatra_tui.text import pluralize, safe, width_of
from ondatra_tui.workspace.actions.restate import restate as restate_days
from ondatra_tui.workspace.diff import Comparison, ProjectDiff, refuse_external
from ondatra_tui.workspace.records import Json, declaration, full_message, model_record
from ondatra_tui.workspace.run import audits_to_accept
from ondatra_tui.write.plan import Days

_LINE_WIDTH = 1000
_MANY_MODELS = 30
_MARKDOWN_BYTES = 65_000  # GitHub refuses a comment of over 65,536 characters


@command
@options.models
@click.option("--against", "ref", metavar="REF", default="HEAD", show_default=True, help="A git commit, branch or tag.")
@click.option("--markdown", is_flag=True, help="A report for a pull request, which holds no rows.")
@options.wait
def diff(cli: Invocation, ref: str, markdown: bool) -> None:
    """Show what your edits do to the data, against a git ref.

    It compares each changed model and all downstream, and commits nothing. It exits with 1 if a model would not be
    ok, or if an added or edited audit is noisy.
    """
    if markdown and cli.as_json:
        raise click.UsageError("give --markdown or --json, not both")
    workspace, after = cli.workspace, cli.project
    refuse_external(after.models.values())
    commit = commit_of(workspace.root, ref)
    if workspace.dbt:
        from ondatra_tui.workspace.dbt.diff import diff_revision

        result = diff_revision(workspace, commit, cli.selectors, cli.reporter, cli.wait)
    else:
        before, notes = revision_at(workspace.root, commit)
        keys = select_in_either(before, after, cli.selectors, workspace.cwd) if cli.selectors else None
        refuse_external([model for key, model in after.models.items() if key in (keys or ())])
        result = Comparison(cli.task(), before, keys).execute()
        result = result._replace(notes=(*notes, *result.notes))
    cli.show(map(_diff_record, result.models), _comment(result, ref) if markdown else _diff_lines(result, ref))
    warn(() if markdown else result.notes)
    click.get_current_context().exit(0 if all(model.ok for model in result.models) else 1)


@command
@options.model
@options.day
@options.last_day
@click.option("--by", metavar="COL", help="The time column that the days are of.")
@click.option("--dry-run", is_flag=True, help="Show what would change, with examples, and write nothing.")
@click.option("--discard", is_flag=True, help="Confirm that the days lose rows which the query no longer gives.")
@click.option("--accept", metavar="CHECK", multiple=True, help="Commit despite that audit, here or downstream.")
@options.now
@options.wait
def restate(cli: Invocation, by: str | None, dry_run: bool, discard: bool, accept: tuple[str, ...]) -> None:
    """Repair days of an incremental model, and everything downstream.

    The rows of those days are replaced by what the query gives for them now. All models commit together, or none does.
    """
    started = time.perf_counter()
    model, days = cli.model, Days(*cli.days, by)
    keys = cli.project.downstream([model.key])
    audits = audits_to_accept(cli.project, keys, accept)
    done = restate_days(cli.task(discard=keys if discard else set(), accept=audits, dry_run=dry_run), model, days)
    width = min(40, max(width_of(result.model_name) for result in done.results.values()))
    for key, result in done.results.items():
        table = done.diffs.get(key)
        record = model_record(result) | _counts(table) | ({"examples": _examples(table)} if dry_run else {})
        lines = model_lines(result, width, row_counts(table) if table and result.is_sound else None)
        cli.show([record], lines if done.committed else lines + _example_lines(table))
    ending = "not restated, and no model was written" if done.stopped else "a dry run, so nothing was written"
    if done.committed:
        ending = f"restated in {time.perf_counter() - started:.2f} s{cli.workspace.copy_remark}"
    cli.say("", style(f"{days} of {model.name}: {ending}"))
    if done.stopped:
        raise click.exceptions.Exit(1)


def _diff_record(diff: ModelDiff) -> Json:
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
            declaration(replay.check) | {name: value for name, value in replay._asdict().items() if name != "check"}
            for replay in diff.replays
        ],
        "removed_checks": [{"level": check.level, "text": check.text} for check in diff.removed_checks],
        "windows": [{"text": check.text, "line": check.line, "windows": dates} for check, dates in diff.windows],
        "examples": _examples(table),
        "notes": diff.notes,
    }


def _counts(table: TableDiff | None) -> Json:
    counts = ("added", "removed", "changed", "rows_before", "rows_after")
    return {name: getattr(table, name) if table else None for name in counts} | {
        "key": table.key or None if table else None,
        "columns": table.cells if table else {},
    }


def _examples(table: TableDiff | None) -> Json:
    examples = table.examples._asdict() if table else {}
    return {sort: [dict(zip(rows.columns, row, strict=True)) for row in rows.rows] for sort, rows in examples.items()}


def _example_lines(table: TableDiff | None) -> list[str]:
    return indented(grid(*examples), 4) if table and (examples := example_rows(table)).rows else []


def _diff_lines(diff: ProjectDiff, ref: str) -> Iterator[str]:
    for model in diff.models:
        yield f"{styled(_icon(model))} {bold(model.name)}  {row_counts(model.table)}{dim(f' · {summary(model)}')}"
        for label, subject, text, bad in findings(model):
            parts = bold(subject), style(safe(text, _LINE_WIDTH), "red" if bad else None)
            yield f"    {dim(label.ljust(8))}{'  '.join(filter(None, parts))}"
        yield from _example_lines(model.table)
        yield ""
    yield _tally(diff, safe(ref))


def _comment(diff: ProjectDiff, ref: str) -> Iterator[str]:
    """A pull request may have more readers than the data, so this holds no rows, and no message that may quote one."""
    room, lines = _MARKDOWN_BYTES, list(_markdown(diff, ref))
    for done, line in enumerate(lines):
        if (room := room - len(line.encode(errors="replace")) - 1) < 0:
            yield f"\n{pluralize(len(lines) - done, 'more line')} did not fit in a comment. `diff` lists them all."
            return
        yield line


def _markdown(diff: ProjectDiff, ref: str) -> Iterator[str]:
    """The report's lines. If there are many models, those that are not ok come first."""
    yield f"### {_tally(diff, _code(ref))}"
    yield from (f"\nNote: {_plain(note)}." for note in diff.notes)
    models = sorted(diff.models, key=lambda model: model.ok) if len(diff.models) > _MANY_MODELS else diff.models
    if diff.models:
        yield "\n| | Model | Change | Rows | Added | Removed | Changed |\n|---|---|---|--:|--:|--:|--:|"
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
    ending = f", {troubled:,} not ok" if troubled else ""
    return f"{pluralize(len(diff.models), 'model')} compared with {ref}{ending}"


def _bullet(finding: Finding) -> str:
    text = _plain(finding.text)
    parts = [finding.subject and _code(finding.subject), f"**{text}**" if finding.bad else text]
    return f"- {finding.label.capitalize()}: {' '.join(filter(None, parts))}"


def _code(text: str) -> str:
    """A code span, with a fence longer than any run of backticks in the text."""
    text = safe(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _plain(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~@#$]", r"\\\g<0>", safe(text, _LINE_WIDTH))
