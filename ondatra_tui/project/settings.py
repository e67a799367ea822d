"""Reads ondatra.toml, which may name the database, the history and the project's holidays."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from ondatra_tui.errors import InputError, UnavailableError
from ondatra_tui.project.files import read_sql
from ondatra_tui.text import did_you_mean

SETTINGS_FILE = "ondatra.toml"
_KEYS = ("database", "history", "holidays")
_LOOKUP = Lock()  # a calendar of the holidays package fills in each year as it is first asked for


class Settings(NamedTuple):
    """A project's settings. Paths are absolute."""

    database: str | None = None
    history: Path | None = None
    calendars: Sequence[Mapping[date, str]] = ()
    holidays: Sequence[str] = ()  # the entries that those calendars come from

    def holiday(self, day: date) -> str | None:
        with _LOOKUP:
            return next((calendar[day] for calendar in self.calendars if day in calendar), None)


def read_settings(root: Path) -> Settings:
    """Raises UnavailableError, which names the line, if the file is there and cannot be used."""
    if not (root / SETTINGS_FILE).exists():
        return Settings()
    import tomllib

    try:
        text = read_sql(root / SETTINGS_FILE)
        return _settings(root, tomllib.loads(text), text)
    except tomllib.TOMLDecodeError as error:
        raise UnavailableError(f"{SETTINGS_FILE}: {error}") from None
    except InputError as error:
        raise UnavailableError(f"{SETTINGS_FILE}{f':{error.line}' if error.line else ''}: {error}") from None


def _settings(root: Path, values: Mapping[str, Any], text: str) -> Settings:
    for key, value in values.items():
        if key not in _KEYS:
            hint = did_you_mean(key, _KEYS) or f"; there are {', '.join(_KEYS)}"
            raise InputError(f"{key} is not a setting{hint}", _line_of(text, key))
        if key != "holidays" and not (isinstance(value, str) and value):
            raise InputError(f"{key} takes a path in quotes", _line_of(text, key))
    database, history, days = map(values.get, _KEYS)
    if database and not re.match(r"(?i)ducklake:|\w+://", database):
        database = str(root / Path(database).expanduser())
    entries = list(map(str, days if isinstance(days, list) else [] if days is None else [days]))
    calendars = [_calendar(entry.strip(), _line_of(text, entry)) for entry in entries]
    return Settings(database, root / Path(history).expanduser() if history else None, calendars, entries)


def _calendar(entry: str, line: int | None) -> Mapping[date, str]:
    """The days that one entry of `holidays` stands for, with their names."""
    try:
        if entry[:1].isdigit():
            return {date.fromisoformat(entry): f"listed in {SETTINGS_FILE}"}
        import holidays

        country, _, region = entry.partition("-")
        country = country if len(country) > 3 else country.upper()  # a name such as Germany, or a code
        whole = holidays.country_holidays(country)
        if not region:
            return whole
        regions = {name.casefold(): name for name in (*whole.subdivisions, *whole.subdivisions_aliases)}
        return holidays.country_holidays(country, subdiv=regions.get(region.casefold(), region.upper()))
    except (ValueError, NotImplementedError, TypeError):
        message = f'{entry} is neither a date such as "2026-11-27" nor a country such as "US" or "DE-BY"'
        raise InputError(message, line) from None


def _line_of(text: str, word: str) -> int | None:
    return next((number for number, line in enumerate(text.splitlines(), 1) if word in line.partition("#")[0]), None)
