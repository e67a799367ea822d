"""Text formatting that the panes share. Users' text reaches the screen only when sanitized."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.text import Text

from ondatra_tui.advice.replay import Readiness, Record
from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.presentation.charts.canvas import fitted
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.project.edit import Edit
from ondatra_tui.results import ModelResult
from ondatra_tui.text import safe, sanitized

_LONGEST_MESSAGE = 2000


def prose(text: str) -> str:
    shown = sanitized(text)
    return shown if len(shown) <= _LONGEST_MESSAGE else shown[:_LONGEST_MESSAGE] + "…"


def cell(text: str, width: int, *, right: bool = False) -> str:
    shown = fitted(safe(text), width)
    padding = " " * (width - cell_len(shown))
    return padding + shown if right else shown + padding


def widest(texts: Iterable[str], most: int) -> int:
    return min(most, max((cell_len(safe(text, most + 1)) for text in texts), default=0))


def worst_check(results: Iterable[CheckResult]) -> CheckResult | None:
    """Return the first check that blocks the model, or else the first that warns."""
    bad = [result for result in results if result.is_bad]
    return min(bad, key=lambda result: not result.check.blocking, default=None)


def readiness_style(readiness: Readiness, palette: Palette) -> Style:
    styles = {Readiness.READY: palette.good, Readiness.REVIEW: palette.incident, Readiness.NOISY: palette.warning}
    return styles.get(readiness, palette.muted)


def readiness_line(record: Record, palette: Palette) -> Text:
    style = readiness_style(record.readiness, palette) + BOLD
    return Text.assemble((record.readiness, style), (f" · {record.summary}", palette.muted))


def labelled(label: Text, text: Text, console: Console, width: int) -> Iterator[Text]:
    """Wrap text to the right of a label."""
    for index, line in enumerate(text.wrap(console, max(20, width - label.cell_len), overflow="fold")):
        yield Text.assemble(" " * label.cell_len if index else label, line)


def explanation(result: ModelResult) -> list[str]:
    return prose(result.message or "").splitlines()


def diff_lines(edit: Edit, palette: Palette) -> list[Text]:
    return [Text(safe(f"{line[0]} {line[1:]}"), palette.good if line[0] == "+" else palette.bad) for line in edit.diff]


def with_key_hints(text: str, palette: Palette) -> Text:
    """Highlight the `keys` in one of our own hints."""
    parts = text.split("`")
    return Text.assemble(*((part, palette.accent if index % 2 else palette.muted) for index, part in enumerate(parts)))
