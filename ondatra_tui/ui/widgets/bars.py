"""The bars above and below the panes: the project summary, the status line and the key hints."""

import time
from collections import Counter
from collections.abc import Collection, Sequence

from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.strip import Strip
from textual.widget import Widget

from ondatra_tui.checks.clock import DAY, HOUR
from ondatra_tui.checks.syntax.grammar import format_duration
from ondatra_tui.presentation.charts.canvas import fitted
from ondatra_tui.presentation.charts.palette import BOLD, Palette
from ondatra_tui.presentation.status import ICONS, model_icon, what_happened
from ondatra_tui.project.model import place_of
from ondatra_tui.results import Status
from ondatra_tui.text import pluralize, safe
from ondatra_tui.ui.formatting import worst_check
from ondatra_tui.ui.state.controller import DashboardController
from ondatra_tui.ui.state.project_state import Headline
from ondatra_tui.ui.themes import palette_of
from ondatra_tui.ui.widgets.lines import strip_of

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_METER = 12


def spinner() -> str:
    """Return the spinner's frame. It advances on progress events, so no timer runs while idle."""
    return _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)]


class TopBar(Widget):
    """The top bar: the counts of models and open incidents on the left, and the watcher's activity on the right."""

    def __init__(self, controller: DashboardController) -> None:
        super().__init__()
        self.controller = controller

    def render_line(self, y: int) -> Strip:
        palette, width = palette_of(self.app), self.size.width
        name = fitted(self.controller.workspace.root.name, width // 5)
        left = Text.assemble((" ondatra", palette.accent), (f"  {name}  ", BOLD), self._tally(palette))
        left.append(self._whose_copy(width // 5), palette.warning)
        right = self._activity(width - left.cell_len - 3, palette)
        return strip_of(self, left + " " * max(2, width - left.cell_len - right.cell_len - 1) + right, width)

    def _whose_copy(self, room: int) -> str:
        workspace = self.controller.workspace
        if (production := workspace.production) and (made_at := production.database.made_at):
            seconds = int(time.time() - made_at)
            unit = next((unit for unit in (DAY, HOUR) if seconds >= 2 * unit), 60)
            age = format_duration(seconds - seconds % unit or 60)
            same_name = production.root.name == workspace.root.name
            name = "/".join(production.root.parts[-2:]) if same_name else production.root.name
            return f"  copy of {fitted(safe(name), room)}, {age} old"
        return "  in a copy" if workspace.dbt and workspace.dbt.in_use else ""

    def _tally(self, palette: Palette) -> Text:
        counts = Counter(map(model_icon, self.controller.state.results.values()))
        shown = (mark for mark in ICONS if counts[mark])
        tally = Text.assemble(*((f" {mark.glyph}{counts[mark]:,}", mark.style(palette)) for mark in shown))
        if incidents := self.controller.reads.open_incidents():
            tally.append(f"  {pluralize(len(incidents), 'incident')}", palette.warning)
        return tally

    def _activity(self, room: int, palette: Palette) -> Text:
        state, job = self.controller.state, self.controller.job
        if state.fatal:
            return Text("stopped until that is mended", palette.bad)
        if state.waiting and not job:
            return Text(fitted(f"{spinner()} waiting: {safe(state.waiting)}", room), palette.warning)
        if progress := job or state.progress:
            what = progress.what if job else f"{progress.done:,} of {progress.total:,} {progress.what}"
            full, what = round(progress.fraction * _METER), fitted(safe(what), room - _METER - 8)
            meter = (f" {spinner()} {'━' * full}", palette.accent), ("─" * (_METER - full), palette.axis)
            return Text.assemble(what, *meter, f" {progress.fraction:4.0%}")
        mode = "read-only" if self.controller.workspace.read_only else "watching"
        activity = (mode, palette.good) if state.project else ("loading", palette.muted)
        line = Text.assemble(("paused", palette.warning + BOLD) if self.controller.watcher.paused else activity)
        if run := state.last_run:
            details = f" · run {run.run:,} · {duration(run.seconds)}"
            line.append(details if line.cell_len + len(details) <= room else "", palette.muted)
        return line


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def status_line(controller: DashboardController, palette: Palette) -> Text:
    if note := controller.status_message:
        return Text(safe(note.text), palette.warning if note.refusal else palette.text)
    return _headline(controller.state.headline, palette) if controller.state.headline else Text(" ")


def _headline(headline: Headline, palette: Palette) -> Text:
    result = headline.result
    mark, details = model_icon(result), [note.text for note in result.notes]
    if result.status in {Status.OK, Status.FAILED} and (worst := worst_check(result.checks)):
        details = [str(place_of(worst.check, result.path)), safe(worst.message or "")]
    elif result.status in {Status.ERROR, Status.HELD}:
        details = (result.message or "").splitlines()[:1]
    style = mark.style(palette)
    return Text.assemble(
        (f"{headline.at:%H:%M:%S} " if headline.at else "last run ", palette.muted),
        (f"{mark.glyph} {safe(result.model_name, 60)} ", style + BOLD),
        (safe(what_happened(result)), palette.text if result.status is Status.OK else style),
        *((f" · {safe(detail)}", palette.muted) for detail in details),
    )


class KeyBar(Widget):
    """A bar of key hints, taken from the bindings. A click on a hint presses its key."""

    _offer: tuple[Sequence[str], Sequence[str], Collection[str]] = ((), (), ())

    def offer(self, names: Sequence[str], always: Sequence[str] = (), highlighted: Collection[str] = ()) -> None:
        """Name the hints by their bindings' descriptions. The last `names` are dropped until `always` fits."""
        if (names, always, highlighted) != self._offer:
            self._offer = names, always, highlighted
            self.refresh()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def render_line(self, y: int) -> Strip:
        bindings = {one.binding.description: one.binding for one in reversed(self.screen.active_bindings.values())}
        hints = [self._hint(bindings[name]) for name in dict.fromkeys(self._offer[0]) if name in bindings]
        always = [self._hint(bindings[name]) for name in self._offer[1] if name in bindings]
        while hints and sum(hint.cell_len for hint in [*hints, *always]) > self.size.width:
            hints.pop()
        return strip_of(self, Text().join([*hints, *always]), self.size.width)

    def on_click(self, event: events.Click) -> None:
        if key := event.style.meta.get("key"):
            self.app.simulate_key(key)

    def _hint(self, binding: Binding) -> Text:
        palette, key, label = palette_of(self.app), self.app.get_key_display(binding), binding.description
        if label in self._offer[2]:
            hint = Text.assemble(" ", (f" {key} {label} ", palette.accent + Style(reverse=True)), " ")
        else:
            hint = Text.assemble(" ", (key, palette.accent), (f" {label} ", palette.muted))
        hint.apply_meta({"key": binding.key})
        return hint
