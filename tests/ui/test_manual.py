"""Every key is in the manual, and every key of the main screens is in the help."""

import importlib
import pkgutil
import re
from pathlib import Path

from textual.dom import DOMNode

import ondatra_tui.ui
from ondatra_tui.ui.app import Dashboard
from ondatra_tui.ui.dialogs.help import KEYS, key_names
from ondatra_tui.ui.screens.base import BaseScreen
from ondatra_tui.ui.screens.overview import Overview
from ondatra_tui.ui.screens.warnings import Warnings

MANUAL = (Path(__file__).parents[2] / "docs/dashboard.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^### (.+)\n((?:(?!#).*\n)*)", MANUAL, re.MULTILINE))


def keys_of(bindings):
    return {key for binding in bindings for key in key_names(binding)}


def documented(text):
    """The keys in the first column of a section's table, or all in its prose if it has none."""
    return set(re.findall(r"`(.+?)`", " ".join(re.findall(r"^\| (`.*?) \|", text, re.MULTILINE)) or text))


def test_each_section_of_the_help_is_in_the_manual():
    assert {title: documented(SECTIONS.get(title, "")) for title in KEYS} == {
        title: keys_of(bindings) for title, bindings in KEYS.items()
    }


def test_no_widget_has_a_key_that_the_manual_lacks():
    modules = map(
        importlib.import_module, (m.name for m in pkgutil.walk_packages(ondatra_tui.ui.__path__, "ondatra_tui.ui."))
    )
    classes = {each for module in modules for each in vars(module).values() if isinstance(each, type)}
    ours = [each for each in classes if issubclass(each, DOMNode) and each.__module__.startswith("ondatra_tui")]
    bound = keys_of(binding for each in ours for binding in vars(each).get("BINDINGS", ()))
    assert bound <= set().union(*map(documented, SECTIONS.values()))


def test_the_help_lists_every_key_of_the_main_screens():
    bound = keys_of(binding for each in (Dashboard, BaseScreen, Overview, Warnings) for binding in each.BINDINGS)
    assert bound <= keys_of(binding for bindings in KEYS.values() for binding in bindings)
