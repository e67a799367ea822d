"""Builds a palette from a Textual app's theme."""

from functools import lru_cache
from typing import Any

from rich.style import Style
from textual.app import App
from textual.color import Color

from ondatra_tui.presentation.charts.palette import ANSI, MONO, Palette, solid

# A theme names too few distinct hues for categories (its accent is often its warning), so these are our own.
_ON_DARK = ("#b08ae8", "#eba04f", "#b08d74", "#5b9ee6", "#4cc9c9", "#e5717f", "#d9d06a", "#5fba7d")
_ON_LIGHT = ("#8657c9", "#d97b16", "#80593f", "#2f72c4", "#169ba5", "#cc4559", "#b0a018", "#35914f")
_VARIABLES = ("background", "foreground", "text-primary", "text-warning", "text-error", "text-success")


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
        threshold=Style(color=warning.hex6),
        breach=Style(color=error.hex6, bold=True),
        incident=Style(color=hues[0], bold=True),
        edit=Style(color=faded(foreground, 0.85)),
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
