"""Reads and edits incidents.toml, in which people say which days were real incidents and which were false alarms.

Each entry is parsed alone, so that a mistake in one costs no other.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Any

from ondatra_tui.checks.clock import days_between
from ondatra_tui.errors import InputError
from ondatra_tui.project.files import read_sql
from ondatra_tui.project.model import Model
from ondatra_tui.text import did_you_mean, one_line

VERDICTS_FILE = "incidents.toml"
_MAX_DAYS = 3660
_ENTRY_START = re.compile(r"^(?=[ \t]*\[\[)", re.MULTILINE)
_KEYS = ("model", "first", "last", "verdict", "note")
_DATE = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_TRAILING_COMMENTS = re.compile(r"^(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]*(?:#[^\n]*)?\Z", re.MULTILINE)
_STRING_OR_COMMENT = re.compile(
    r"""\"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\])*"|'[^']*'|(?P<comment>#[^\n]*)""", re.DOTALL
)
_HEADER = (
    "# Verdicts on incidents. Each covers its model and everything downstream. Edit freely, and commit this file.\n"
)
_ONE_DAY = timedelta(1)


class IncidentVerdict(StrEnum):
    """What a person made of an incident."""

    REAL = "real"
    FALSE_ALARM = "false alarm"


@dataclass(frozen=True)
class JudgedDays:
    """One entry of the file: a verdict on some days of a model, both ends included."""

    model: str  # as it was typed, and in a project its key
    first: date
    last: date
    verdict: IncidentVerdict = IncidentVerdict.REAL
    note: str | None = None
    line: int = field(default=0, compare=False)

    @property
    def days(self) -> list[date]:
        return days_between(self.first, self.last)


@dataclass(frozen=True)
class Verdicts:
    """The entries of the file, and a message for each that had to be left out."""

    entries: tuple[JudgedDays, ...] = ()
    problems: tuple[str, ...] = ()

    def resolved(self, models: Mapping[str, Model]) -> "Verdicts":
        """Replace each name by its model's key."""
        entries, problems = [], list(self.problems)
        for entry in self.entries:
            if key := _model_key(entry.model, models):
                entries.append(entry if key == entry.model else replace(entry, model=key))
            else:
                hint = did_you_mean(entry.model, (model.name for model in models.values()))
                problems.append(_ignored(entry.line, f"there is no model {one_line(entry.model, 80)}{hint}"))
        return Verdicts(tuple(entries), tuple(problems))


def read_verdicts(root: Path) -> Verdicts:
    """Read the file, if there is one. Nothing in it can raise, since it must stop no load."""
    if not (root / VERDICTS_FILE).exists():
        return Verdicts()
    try:
        text = read_sql(root / VERDICTS_FILE)
    except InputError as error:
        return Verdicts(problems=(f"{VERDICTS_FILE}:{error.line or 1}: {error}",))
    entries: list[JudgedDays] = []
    problems = []
    for line, section in _split_entries(text):
        try:
            entries += _parse_entry(section, line)
        except InputError as error:
            problems.append(_ignored(line + (error.line or 1) - 1, str(error)))
    return Verdicts(tuple(entries), tuple(problems))


def _ignored(line: int, why: str) -> str:
    return f"{VERDICTS_FILE}:{line}: ignoring an entry: {why}"


def _split_entries(text: str) -> Iterator[tuple[int, str]]:
    """Cut the text before each `[[incident]]`, and give each part with the number of its first line."""
    line = 1
    for section in _ENTRY_START.split(text):
        yield line, section
        line += section.count("\n")


def _parse_entry(section: str, start: int) -> Iterator[JudgedDays]:
    import tomllib

    try:
        tables = tomllib.loads(section)
    except tomllib.TOMLDecodeError as error:
        line = int(match[1]) if (match := re.search(r"at line (\d+)", str(error))) else section.rstrip().count("\n") + 1
        typed = one_line(section.split("\n")[line - 1].strip(), 60)
        raise InputError(f"cannot read `{typed}`; write a date as 2026-02-08, and text in quotes", line) from None
    for name, entries in tables.items():
        if name != "incident" or not _ENTRY_START.match(section):
            raise InputError("each entry has to start with the line [[incident]]", _line_of(section, name))
        yield _entry(section, entries[0], start)


def _entry(section: str, values: Mapping[str, Any], start: int) -> JudgedDays:
    def problem(key: str, message: str) -> InputError:
        return InputError(message, _line_of(section, key))

    def day(key: str) -> date:
        if parsed := _date(values[key]):
            return parsed
        raise problem(key, f"{one_line(str(values[key]), 40)} is not a date such as 2026-02-08")

    if unknown := next((key for key in values if key not in _KEYS), None):
        raise problem(unknown, f"{one_line(unknown, 40)} is none of {', '.join(_KEYS)}")
    if missing := next((key for key in ("model", "first") if key not in values), None):
        raise InputError(f"{missing} is missing")
    first, last = day("first"), day("last" if "last" in values else "first")
    if why_not := why_not_days(first, last):
        raise problem("last", why_not)
    try:
        verdict = IncidentVerdict(re.sub("[-_]", " ", str(values.get("verdict", "real")).strip().lower()))
    except ValueError:
        raise problem("verdict", 'a verdict is "real" or "false alarm"') from None
    note, line = str(values.get("note", "")) or None, start + _line_of(section, "model") - 1
    return JudgedDays(str(values["model"]), first, last, verdict, note, line)


def why_not_days(first: date, last: date) -> str | None:
    if last < first:
        return f"the last day, {last}, is before the first, {first}"
    return f"{first} to {last} is over ten years" if (last - first).days > _MAX_DAYS else None


def _date(value: object) -> date | None:
    if isinstance(value, date):
        return value.date() if isinstance(value, datetime) else value
    try:
        return date(*map(int, match.groups())) if (match := _DATE.fullmatch(str(value).strip())) else None
    except ValueError:
        return None


def _model_key(name: str, models: Mapping[str, Model]) -> str | None:
    """Match a whole name, or else a name without its schema that only one model has."""
    word = name.strip().lower().replace('"', "")
    if word in models:
        return word
    keys = [key for key, model in models.items() if word == model.table.lower()]
    return keys[0] if len(keys) == 1 else None


def _line_of(section: str, key: str) -> int:
    lines = enumerate(section.split("\n"), 1)
    return next((number for number, line in lines if line.lstrip(" \t[\"'").startswith(key)), 1)


def with_verdict(text: str, models: Mapping[str, Model], days: JudgedDays, verdict: IncidentVerdict | None) -> str:
    """The file's text with this verdict on a model's days, or with none. Comments and other days stay as typed."""
    wanted = replace(days, model=models[days.model].name, verdict=verdict) if verdict else None
    sections, added = [], []
    for _, section in _split_entries(text):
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
        text = f"{(text or _HEADER).rstrip()}\n\n{_written('[[incident]]', entry, None)}".lstrip()
    return text


def _overlapping(section: str, models: Mapping[str, Model], days: JudgedDays) -> JudgedDays | None:
    """The section's entry, if it can be read and is about some of these days of the model."""
    try:
        entry = next(_parse_entry(section, 1), None)
    except InputError:
        return None
    overlaps = entry and entry.first <= days.last and days.first <= entry.last
    return entry if entry and overlaps and _model_key(entry.model, models) == days.model else None


def _written(section: str, entry: JudgedDays, old: JudgedDays | None) -> str:
    """The section with the values that differ from the old entry's. tomlkit keeps its comments and its layout."""
    import tomlkit  # it is slow to import

    # What follows the last value is about the next entry, so a new key goes before it.
    strings = (match.end() for match in _STRING_OR_COMMENT.finditer(section) if not match["comment"])
    ending = _TRAILING_COMMENTS.search(section, max(strings, default=0))
    values, rest = section[: ending.start()] if ending else section, ending[0] if ending else ""
    document: Any = tomlkit.parse(f"{values.rstrip()}\n")
    table = document["incident"][0]
    for key in _KEYS[1:] if old else _KEYS:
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
