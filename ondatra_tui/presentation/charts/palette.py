"""The styles that charts and panes draw with, and the colour that each category keeps."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from rich.style import Style

CategoryKey = str | None

# Fill patterns that distinguish categories without colour.
FILLS = "█▒░▚#╱═+"

BOLD = Style(bold=True)
_PLAIN, _DIM, _REVERSED = Style(), Style(dim=True), Style(bold=True, reverse=True)
_SELECTED = Style(reverse=True, dim=False)


class Swatches:
    """Assigns each category a stable palette slot, so that it looks the same in every chart."""

    def __init__(self) -> None:
        self._slots: dict[CategoryKey, int] = {}

    def assign(self, categories: Sequence[CategoryKey]) -> list[int]:
        """Give each category a different slot. A category moves only if another in the same chart holds its slot."""
        owners: dict[int, CategoryKey] = {}
        for category in categories:
            if category in self._slots:
                owners.setdefault(self._slots[category], category)
        for category in sorted(set(categories) - set(owners.values()), key=ascii):
            # Starting from a hash of the name gives the same colours in the next process too.
            start = zlib.crc32(ascii(category).encode())
            slots = ((start + step) % len(FILLS) for step in range(len(FILLS)))
            slot = self._slots[category] = next(slot for slot in slots if slot not in owners)
            owners[slot] = category
        return [self._slots[category] for category in categories]


# One for all palettes, so that a change of theme moves no category.
_SWATCHES = Swatches()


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
    threshold: Style = _PLAIN
    breach: Style = BOLD
    incident: Style = BOLD
    edit: Style = _PLAIN
    cursor: Style = _REVERSED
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
        """The ink of each category of one chart, which has at most `len(self.categories)` of them."""
        return [self.categories[slot] for slot in _SWATCHES.assign(categories)]


def solid(colour: str) -> Ink:
    return Ink("█", Style(color=colour))


MONO = Palette()

ANSI = Palette(
    line=Style(color="cyan"),
    reconstructed=Style(color="cyan", dim=True),
    threshold=Style(color="yellow"),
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
