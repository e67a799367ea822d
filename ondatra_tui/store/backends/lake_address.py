"""Parses a ducklake: address and separates its password, so that showing the address cannot leak it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from ondatra_tui.errors import UnavailableError
from ondatra_tui.redaction import redact

_POSTGRES = re.compile(r"(?i)postgres(?:ql)?:(?:postgres(?:ql)?:(?=//))?")
_SETTING = re.compile(r"\s*(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s'\\])(?:\\.|[^\s\\])*|))\s*")
_URL = re.compile(
    r"//(?:(?P<user>[^:@/?]*)(?::(?P<password>.*))?@)?(?P<hosts>[^/?@]*)(?:/(?P<dbname>[^?@]*))?(?:\?(?P<more>.*))?"
)
_HOST = re.compile(r"(?:\[(.*)\]|([^:]*))(?::(\d*))?")
_ANY_PASSWORD = re.compile(r"""(?i)(passw(?:or)?d\s*=\s*)(?:'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\S+)""")
# The address is not quoted in the message: if it cannot be parsed, its password cannot be located and hidden.
_UNREADABLE = (
    "cannot read the ducklake: address. Write ducklake:postgres:dbname=shop host=db, with 'quotes' around a value "
    "that holds a space, or ducklake:postgres://user@db/shop"
)


@dataclass(frozen=True)
class Address:
    """A DuckLake address with its password held separately."""

    path: str = field(repr=False)  # the string that DuckDB attaches
    password: str | None = field(default=None, repr=False)  # for a PostgreSQL catalog; `path` does not contain it

    def __str__(self) -> str:
        return without_passwords(self.path)


def without_passwords(text: str) -> str:
    """Redact the passwords that remain in an address too: a key's sslpassword, or another kind of catalog's."""
    return redact(_ANY_PASSWORD.sub(r"\1***", text))


def read_address(text: str) -> Address:
    catalog = text.partition(":")[2]
    if postgres := _POSTGRES.match(catalog):
        rest = catalog[postgres.end() :]
        settings = _from_url(rest) if rest.startswith("//") else _from_settings(rest)
        password = settings.pop("password", None)
        return Address(f"ducklake:postgres:{_spelled(settings)}", password)
    if ":" not in catalog and "=" in catalog:
        raise UnavailableError(_UNREADABLE)
    if ":" not in catalog and re.search(r"[./]", catalog):  # a file, where a bare word would name a secret
        return Address(f"ducklake:{Path(catalog).expanduser().resolve()}")
    return Address(f"ducklake:{catalog}")


def _from_settings(text: str) -> dict[str, str]:
    settings, position = {}, 0
    while position < len(text):
        if not (match := _SETTING.match(text, position)):
            raise UnavailableError(_UNREADABLE)
        settings[match[1].lower()] = re.sub(r"\\(.)", r"\1", match[2] or match[3] or "")
        position = match.end()
    return settings


def _from_url(text: str) -> dict[str, str]:
    """Parse a URL by libpq's rules, which unlike urllib's allow several hosts and keep + as it is."""
    url = _URL.fullmatch(text)
    hosts = [match for host in url["hosts"].split(",") if (match := _HOST.fullmatch(host))] if url else []
    if not url or len(hosts) <= url["hosts"].count(","):
        raise UnavailableError(_UNREADABLE)
    settings = {name: url[name] for name in ("user", "password", "dbname")}
    settings["host"] = ",".join(host[1] or host[2] or "" for host in hosts)
    settings["port"] = ",".join(host[3] or "" for host in hosts)
    for name, sign, value in (pair.partition("=") for pair in (url["more"] or "").split("&") if pair):
        if not sign:
            raise UnavailableError(_UNREADABLE)
        settings[name.lower()] = value
    return {name: unquote(value) for name, value in settings.items() if value}


def _spelled(settings: Mapping[str, str]) -> str:
    """Format the settings in a fixed order, so that equivalent addresses share a history."""
    return " ".join(f"{name}={_quoted(value)}" for name, value in sorted(settings.items()))


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[^\s'\\]+", value) else "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
