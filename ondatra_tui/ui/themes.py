"""Defines the two built-in themes, and remembers the user's last choice."""

from contextlib import suppress
from pathlib import Path

from textual.theme import Theme

from ondatra_tui.project.files import PRIVATE_FOLDER


def _theme(name: str, background: str, foreground: str, edge: str, *, dark: bool, **tones: str) -> Theme:
    # Textual would tint these for use as text, but ours are already text colours.
    variables = {f"text-{tone}": colour for tone, colour in tones.items()}
    return Theme(
        name,
        tones["primary"],
        warning=tones["warning"],
        error=tones["error"],
        success=tones["success"],
        foreground=foreground,
        background=background,
        surface=edge,
        panel=edge,
        dark=dark,
        variables=variables,
    )


DARK = _theme(
    "ondatra", "#14171c", "#d9dee6", "#222730", dark=True,
    primary="#6cb6e8", warning="#e8b75c", error="#f2777f", success="#7cc88f",
)  # fmt: skip
LIGHT = _theme(
    "ondatra-light", "#fbfaf7", "#22262c", "#ebe9e3", dark=False,
    primary="#1763a8", warning="#9a5d00", error="#c2283a", success="#1e7a3c",
)  # fmt: skip


def remembered_theme(root: Path) -> str | None:
    with suppress(OSError, ValueError):
        return (root / PRIVATE_FOLDER / "theme").read_text().strip()
    return None


def remember_theme(root: Path, name: str) -> None:
    with suppress(OSError):
        (root / PRIVATE_FOLDER / "theme").write_text(name)
