"""Tells whether a screen's widgets exist."""

from typing import Any

from textual.screen import Screen


def is_open(screen: Screen[Any]) -> bool:
    """A result or a callback can arrive while the widgets are still being composed, or after they were removed."""
    return screen.is_mounted and screen.app.is_running and screen in screen.app.screen_stack
