"""The styles that charts and panes draw with, and the colour that each category keeps."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from rich.style import Style

CategoryKey = str | None

# Fill patterns that distinguish categories without colour.
FILLS = "█▒░▚#╱═+"

BOLD = Style(bold=True)
_PLAIN, _DIM, _SELECTED = Style(), Style(dim=True), Style(reverse=True, dim=False)
_SLOTS: dict[CategoryKey, int] = {}  # shared by all palettes, so that a change of theme moves no category


@dataclass(frozen=True)
class Ink:
    """The glyph and style of one cell."""

    glyph: str
    style: Style

    @property
    def solid(self) -> bool:
        """Whether it is plain colour, which can fill part of a cell."""
        return self.glyph == "█"


@dataclass(frozen=True)
class Palette:
    """The styles for charts and panes. The defaults use no colour."""

    text: Style = _PLAIN
    muted: Style = _DIM
    axis: Style = _DIM
    line: Style = _PLAIN
    reconstructed: Style = _DIM
    breach: Style = BOLD
    incident: Style = BOLD
    good: Style = _PLAIN
    warning: Style = _PLAIN
    bad: Style = BOLD
    accent: Style = BOLD
    selected: Style = _SELECTED  # the row under the cursor, in the focused list
    resting: Style = BOLD  # the row under the cursor, in any other list
    outer_band: Ink = Ink("░", _PLAIN)
    inner_band: Ink = Ink("▒", _PLAIN)
    median: Ink = Ink("█", _PLAIN)
    other: Ink = Ink("·", _DIM)
    categories: tuple[Ink, ...] = tuple(Ink(fill, _PLAIN) for fill in FILLS)

    @property
    def coloured(self) -> bool:
        return self.breach.color is not None

    def inks(self, categories: Sequence[CategoryKey]) -> list[Ink]:
        """A different ink for each category of a chart. Each keeps its ink in the next, unless another there has it."""
        owners = {_SLOTS[category]: category for category in reversed(categories) if category in _SLOTS}
        for category in sorted(set(categories) - set(owners.values()), key=ascii):
            # Starting from a hash of the name gives the same colours in the next process too.
            start = zlib.crc32(ascii(category).encode())
            slots = ((start + step) % len(FILLS) for step in range(len(FILLS)))
            slot = _SLOTS[category] = next(slot for slot in slots if slot not in owners)
            owners[slot] = category
        return [self.categories[_SLOTS[category]] for category in categories]


def solid(colour: str) -> Ink:
    return Ink("█", Style(color=colour))


MONO = Palette()

ANSI = Palette(
    line=Style(color="cyan"),
    reconstructed=Style(color="cyan", dim=True),
    breach=Style(color="red", bold=True),
    incident=Style(color="magenta", bold=True),
    good=Style(color="green"),
    warning=Style(color="yellow"),
    bad=Style(color="red"),
    accent=Style(color="cyan", bold=True),
    outer_band=Ink("░", Style(color="cyan")),
    inner_band=Ink("▒", Style(color="cyan")),
    median=solid("cyan"),
    other=solid("bright_black"),
    categories=tuple(map(solid, ["blue", "yellow", "green", "magenta", "cyan", "red", "bright_blue", "white"])),
)
