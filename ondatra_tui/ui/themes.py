"""Defines the two built-in themes, remembers the user's last choice, and builds the palette of any theme."""

from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from rich.style import Style
from textual.app import App
from textual.color import Color
from textual.theme import Theme

from ondatra_tui.presentation.charts.palette import ANSI, MONO, Palette, solid
from ondatra_tui.project.files import PRIVATE_FOLDER

# A theme names too few distinct hues for categories (its accent is often its warning), so these are our own.
_ON_DARK = ("#b08ae8", "#eba04f", "#b08d74", "#5b9ee6", "#4cc9c9", "#e5717f", "#d9d06a", "#5fba7d")
_ON_LIGHT = ("#8657c9", "#d97b16", "#80593f", "#2f72c4", "#169ba5", "#cc4559", "#b0a018", "#35914f")
_VARIABLES = ("background", "foreground", "text-primary", "text-warning", "text-error", "text-success")


def _theme(name: str, **colours: Any) -> Theme:
    # Textual would tint these for use as text, but ours are already text colours.
    variables = {f"text-{tone}": colours[tone] for tone in ("primary", "warning", "error", "success")}
    return Theme(name, **colours, panel=colours["surface"], variables=variables)


DARK = _theme(
    "ondatra", background="#14171c", foreground="#d9dee6", surface="#222730", dark=True,
    primary="#6cb6e8", warning="#e8b75c", error="#f2777f", success="#7cc88f",
)  # fmt: skip
LIGHT = _theme(
    "ondatra-light", background="#fbfaf7", foreground="#22262c", surface="#ebe9e3", dark=False,
    primary="#1763a8", warning="#9a5d00", error="#c2283a", success="#1e7a3c",
)  # fmt: skip


def remembered_theme(root: Path) -> str | None:
    with suppress(OSError, ValueError):
        return (root / PRIVATE_FOLDER / "theme").read_text().strip()
    return None


def remember_theme(root: Path, name: str) -> None:
    with suppress(OSError):
        (root / PRIVATE_FOLDER / "theme").write_text(name)


def palette_of(app: App[Any]) -> Palette:
    """The palette for the app's current theme. Cheap enough to call for each table row."""
    if app.no_color:
        return MONO
    if app.current_theme.ansi:
        return ANSI
    return _blended(app.current_theme.dark, *(app.theme_variables[name] for name in _VARIABLES))


@lru_cache(maxsize=8)
def _blended(dark: bool, *colours: str) -> Palette:
    background, foreground, primary, warning, error, success = map(Color.parse, colours)
    hues = _ON_DARK if dark else _ON_LIGHT

    def faded(colour: Color, strength: float) -> str:
        return background.blend(colour, strength).hex6

    return Palette(
        text=Style(color=foreground.hex6),
        muted=Style(color=faded(foreground, 0.7)),
        axis=Style(color=faded(foreground, 0.35)),
        line=Style(color=primary.hex6, bold=True),
        reconstructed=Style(color=faded(primary, 0.78)),
        breach=Style(color=error.hex6, bold=True),
        incident=Style(color=hues[0], bold=True),
        good=Style(color=success.hex6),
        warning=Style(color=warning.hex6),
        bad=Style(color=error.hex6),
        accent=Style(color=primary.hex6, bold=True),
        selected=Style(bgcolor=faded(primary, 0.24), bold=True),
        resting=Style(bgcolor=faded(foreground, 0.08)),
        outer_band=solid(faded(primary, 0.2)),
        inner_band=solid(faded(primary, 0.48)),
        median=solid(primary.hex6),
        other=solid(faded(foreground, 0.3)),
        categories=tuple(map(solid, hues)),
    )
