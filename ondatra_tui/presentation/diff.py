"""The phrases of a diff, shared by the terminal, Markdown and the dashboard."""

from collections.abc import Iterator
from typing import NamedTuple

from ondatra_tui.checks.clock import format_time
from ondatra_tui.diff_results import BreachedWindows, Change, CheckReplay, ModelDiff, RowExamples, TableDiff
from ondatra_tui.results import RowSet, Status
from ondatra_tui.text import pluralize

_DATES_LISTED = 20
_WOULD = {Status.FAILED: "would fail", Status.ERROR: "would have an error"}


class Finding(NamedTuple):
    """One line about a model. `subject` is the user's own text, such as a column or a check."""

    label: str
    subject: str
    text: str
    bad: bool = False


def why_listed(diff: ModelDiff) -> str:
    return f"renamed from {diff.renamed_from}" if diff.renamed_from else diff.change


def row_counts(table: TableDiff | None) -> str:
    if table is None:
        return "rows not compared"
    counts = {"added": table.added, "removed": table.removed, "changed": table.changed}
    if changes := ", ".join(f"{count:,} {what}" for what, count in counts.items() if count):
        return changes
    return "other columns, and no other change" if table.schema or table.reordered else "no row changed"


def row_totals(table: TableDiff) -> str:
    total = f"{table.rows_after:,}"
    return total if table.rows_before == table.rows_after else f"{table.rows_before:,} → {total}"


def summary(diff: ModelDiff) -> str:
    """Such as "30 → 29 rows · edited"."""
    if diff.table is None:
        return why_listed(diff)
    one = diff.table.rows_before == diff.table.rows_after == 1
    return f"{row_totals(diff.table)} {'row' if one else 'rows'} · {why_listed(diff)}"


def findings(diff: ModelDiff, *, with_data: bool = True) -> Iterator[Finding]:
    """The lines about a model, apart from its rows. Without data, messages are left out, as they may quote values."""
    if (result := diff.result) and result.status is not Status.OK:
        yield Finding("status", "", _WOULD.get(result.status, f"would be {result.status}"), bad=True)
        if with_data:
            yield from (Finding("", "", line, bad=True) for line in (result.message_with_commands or "").splitlines())
        else:
            failing = (ran.check for ran in result.checks if ran.blocks)
            yield from (Finding("fails", check.text, f"at line {check.line}", bad=True) for check in failing)
    if table := diff.table:
        yield from _table_findings(table, lists_columns=diff.change not in {Change.NEW, Change.DELETED})
    for replay in diff.replays:
        yield _replay_finding(replay._replace(why_not=replay.why_not and _shown_message(replay.why_not, with_data)))
    yield from (Finding("check", check.text, f"{check.level} removed") for check in diff.removed_checks)
    yield from map(_windows_finding, diff.windows)
    yield from (Finding("note", "", _shown_message(note, with_data)) for note in diff.notes)


def _shown_message(message: str, with_data: bool) -> str:
    """Without data, a message ends at its first colon, after which DuckDB's errors may quote values."""
    return message if with_data else message.partition(": ")[0]


def _table_findings(table: TableDiff, *, lists_columns: bool) -> Iterator[Finding]:
    if lists_columns and (table.added or table.removed or table.changed):
        yield Finding("key", ", ".join(table.key), "" if table.key else "none is declared, so rows are matched whole")
    for name, count in sorted(table.cells.items(), key=lambda item: -item[1]):
        yield Finding("cells", name, f"{count:,} changed")
    for name, was, now in table.schema if lists_columns else ():
        yield Finding("column", name, f"{was} → {now}" if was and now else f"added, {now}" if now else "removed")
    if table.reordered:
        yield Finding("column", "", "the order changed")


def _replay_finding(replay: CheckReplay) -> Finding:
    if replay.why_not:
        return Finding("check", replay.check.text, f"not replayed: {replay.why_not}")
    text = f"would have fired on {replay.fired:,} of {replay.observations:,}"
    text += " in a backtest" if replay.backtested else ""
    text += "" if replay.fired_before is None else f" (was {replay.fired_before:,})"
    text += f": too noisy for {replay.check.level.with_article}" if replay.too_noisy else ""
    return Finding("check", replay.check.text, text, replay.too_noisy)


def _windows_finding(windows: BreachedWindows) -> Finding:
    dates = [format_time(date) for date in windows.dates[-_DATES_LISTED:]]
    listed = ", ".join(["…", *dates] if len(windows.dates) > len(dates) else dates)
    return Finding(
        "windows", windows.check.text, f"now beyond its limit in {pluralize(len(windows.dates), 'window')}: {listed}"
    )


def example_rows(table: TableDiff, most_columns: int = 8) -> RowSet:
    """The example rows as one grid, marked in its first column. The key and the changed columns come first."""
    examples: RowExamples = table.examples
    columns = next((rows.columns for rows in examples if rows.rows), ())
    shown = [name for name in dict.fromkeys([*table.key, *table.cells, *columns]) if name in columns][:most_columns]

    def marked(mark: str, rows: RowSet) -> list[tuple[object, ...]]:
        records = (dict(zip(rows.columns, row, strict=True)) for row in rows.rows)
        return [(mark, *(record.get(name, "") for name in shown)) for record in records]

    pairs = zip(marked("was", examples.before), marked("now", examples.after), strict=True)
    changed = [row for pair in pairs for row in pair]
    return RowSet(("", *shown), (*changed, *marked("+", examples.added), *marked("−", examples.removed)))
