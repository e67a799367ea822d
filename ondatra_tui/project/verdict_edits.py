"""Edits incidents.toml. Comments, and the entries about other days, stay as they were typed."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import tomlkit

from ondatra_tui.errors import InputError
from ondatra_tui.project.edit import Edit, NewFile, read_editable, split_lines
from ondatra_tui.project.model import Model
from ondatra_tui.project.verdicts import (
    KEYS,
    VERDICTS_FILE,
    IncidentVerdict,
    JudgedDays,
    model_key,
    parse_entry,
    split_entries,
)

_TRAILING_COMMENTS = re.compile(r"^(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]*(?:#[^\n]*)?\Z", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(
    r"""\"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'[^']*'|(?P<comment>#[^\n]*)""", re.DOTALL
)
_HEADER = (
    "# Verdicts on incidents. Each covers its model and everything downstream. Edit freely, and commit this file.\n"
)
_ONE_DAY = timedelta(1)


def edit_verdicts(
    root: Path, models: Mapping[str, Model], days: JudgedDays, verdict: IncidentVerdict | None
) -> Edit | None:
    """The edit that gives a model's days this verdict, or with None takes theirs away. None if nothing would change."""
    exists = (root / VERDICTS_FILE).exists()
    before = read_editable(root, VERDICTS_FILE)[1] if exists else []
    text = "".join(before).replace("\r\n", "\n") if exists else _HEADER
    wanted = replace(days, model=models[days.model].name, verdict=verdict) if verdict else None
    sections, added = [], []
    for _, section in split_entries(text):
        old = _overlapping(section, models, days)
        if old is None:
            sections.append(section)
        elif wanted and days.first <= old.first and old.last <= days.last:
            sections.append(_written(section, replace(wanted, note=old.note if days.note is None else days.note), old))
            wanted = None
        else:
            left = [replace(old, last=days.first - _ONE_DAY)] if old.first < days.first else []
            left += [replace(old, first=days.last + _ONE_DAY)] if days.last < old.last else []
            sections.append(_written(section, left[0], old) if left else _comments(section))
            added += left[1:]
    text = "".join(sections)
    for entry in [*added, wanted] if wanted else added:
        text = f"{text.rstrip()}\n\n{_written('[[incident]]', entry, None)}".lstrip()
    ending = "\r\n" if before and before[0].endswith("\r\n") else "\n"
    after = tuple(split_lines(text.replace("\n", ending)))
    if not exists:
        return NewFile(root, VERDICTS_FILE, 1, (), after) if verdict else None
    return Edit(root, VERDICTS_FILE, 1, tuple(before), after) if after != tuple(before) else None


def _overlapping(section: str, models: Mapping[str, Model], days: JudgedDays) -> JudgedDays | None:
    """The section's entry, if it can be read and is about some of these days of the model."""
    try:
        entry = next(parse_entry(section, 1), None)
    except InputError:
        return None
    overlaps = entry and entry.first <= days.last and days.first <= entry.last
    return entry if entry and overlaps and model_key(entry.model, models) == days.model else None


def _written(section: str, entry: JudgedDays, old: JudgedDays | None) -> str:
    """The section with the values that differ from the old entry's. tomlkit keeps its comments and its layout."""
    # What follows the last value is about the next entry, so a new key goes before it.
    ending = _TRAILING_COMMENTS.search(section)
    values, rest = section[: ending.start()] if ending else section, ending[0] if ending else ""
    document: Any = tomlkit.parse(f"{values.rstrip()}\n")
    table = document["incident"][0]
    for key in KEYS[1:] if old else KEYS:
        value = getattr(entry, key)
        if key == "note" and not value:
            table.pop(key, None)
        elif not old or value != getattr(old, key) or key not in table:
            table[key] = value if isinstance(value, date) else str(value)
    return f"{tomlkit.dumps(document).rstrip()}\n{rest}"


def _comments(section: str) -> str:
    """The comments of an entry that is removed, each on a line of its own."""
    found = (match["comment"] for match in _STRING_OR_COMMENT.finditer(section))
    return "".join(f"{comment}\n" for comment in found if comment)
