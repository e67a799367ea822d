"""The Changes tab: what the last write did to rows, columns and statistics."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.style import Style
from rich.text import Text

from ondatra_tui.presentation.charts.labels import category_name
from ondatra_tui.presentation.charts.palette import Palette
from ondatra_tui.presentation.status import row_change
from ondatra_tui.results import ColumnProfile, Profile, RunEntry, WriteSummary
from ondatra_tui.text import format_value
from ondatra_tui.ui.formatting import cell, safe, widest, with_key_hints
from ondatra_tui.ui.panes.base import PaneContext, TextPane
from ondatra_tui.ui.state.history_cache import Profiles

_BOLD = Style(bold=True)
_NOTABLE = 0.1

Figures = dict[str, tuple[float, str]]
"""A column's statistics by name, each with its formatted text."""


class _Move(NamedTuple):
    """The change in one statistic of a column."""

    figure: str
    was: str
    now: str
    size: float


class ChangesPane(TextPane):
    """Shows the effect of the selected model's last write."""

    TITLE = "Changes"

    def show(self, context: PaneContext) -> None:
        entry, _, history_cache, palette = context
        log, profiles = history_cache.logs.get(entry.key), history_cache.profiles.get(entry.key)
        run = next((logged for logged in log if logged.changes), None) if isinstance(log, list) else None
        if run and run.changes:
            lines = [_heading(run, palette), Text(), *_rows_and_columns(run.changes, palette)]
            if isinstance(profiles, Profiles) and (pair := _versions(run, run.changes, profiles.versions)):
                lines += _statistics(*pair, palette)
        elif isinstance(log, list):
            lines = [with_key_hints("Nothing written yet. Save the model, or `r` runs it.", palette)]
        else:
            lines = [Text(safe(str(log or "")), palette.warning)]
        self.page.show(entry.key, lines)


def _heading(run: RunEntry, palette: Palette) -> Text:
    what = ("Written", palette.good + _BOLD) if run.written else ("Tried, and not written", palette.bad + _BOLD)
    return Text.assemble(what, (f" · run {run.run:,} · {run.at.astimezone():%Y-%m-%d %H:%M:%S}", palette.muted))


def _rows_and_columns(changes: WriteSummary, palette: Palette) -> Iterator[Text]:
    before = "" if changes.rows_before is None else f"{changes.rows_before:,} → "
    yield Text.assemble(
        ("Rows     ", _BOLD), f"{before}{changes.rows_after:,}  ", (row_change(changes), palette.accent)
    )
    if not changes.columns:
        yield Text.assemble(("Columns  ", _BOLD), ("unchanged", palette.muted))
    for index, (name, was, now) in enumerate(changes.columns):
        sign, style = ("~", palette.warning) if was and now else ("+", palette.good) if now else ("−", palette.bad)
        types = " → ".join(safe(type_, 80) for type_ in (was, now) if type_)
        label = "" if index else "Columns"
        yield Text.assemble((f"{label:<9}", _BOLD), (f"{sign} {safe(name, 60)}  ", style), (types, palette.muted))


def _versions(run: RunEntry, changes: WriteSummary, versions: list[Profile]) -> tuple[Profile, Profile] | None:
    """Return the table's profiles before and after this write, once the latter exists."""
    committed = [version for version in versions[:-1] if not version.rolled_back]
    if changes.same or not committed:
        return None
    after = versions[-1]
    return (committed[-1], after) if (after.rows, after.rolled_back) == (changes.rows_after, not run.written) else None


def _figures(column: ColumnProfile) -> Figures:
    figures = {"NULLs": (column.nulls, f"{column.nulls:.1%}")}
    if column.quantiles and column.mean is not None:
        lowest, median, highest = column.quantiles[:: len(column.quantiles) // 2]
        numbers = {"mean": column.mean, "min": lowest, "median": median, "max": highest}
        figures |= {name: (value, format_value(value)) for name, value in numbers.items()}
    return figures | {f"= {category_name(name, 14)}": (share, f"{share:.1%}") for name, share in column.categories[:5]}


def _statistics(before: Profile, after: Profile, palette: Palette) -> list[Text]:
    """List the statistics whose displayed values differ, starting with the column that changed most."""
    earlier = {column.name: _figures(column) for column in before.columns}
    moves = {column.name: list(_moves(earlier.get(column.name, {}), _figures(column))) for column in after.columns}
    width, lines = widest(moves, 20), []
    for name in sorted(moves, key=lambda name: -max((move.size for move in moves[name]), default=0)):
        for index, (figure, was, now, size) in enumerate(moves[name]):
            label = f"{cell(figure, 11)} {was:>8} → "
            style = palette.warning + _BOLD if size > _NOTABLE else palette.text
            column = cell("" if index else name, width)
            lines.append(Text.assemble(f"{column}  ", (label, palette.muted), (now, style)))
    remark = "  of a sample, in a large table" if lines else "  unchanged"
    return [Text(), Text.assemble(("Statistics", _BOLD), (remark, palette.muted)), *lines]


def _moves(before: Figures, after: Figures) -> Iterator[_Move]:
    for name, (value, shown) in after.items():
        old, was = before.get(name, (value, shown))
        if was != shown:
            yield _Move(name, was, shown, abs(value - old) / (max(abs(old), abs(value)) or 1))
