"""Quotes identifiers and string literals, the only two ways in which users' text enters SQL."""

import re
from collections.abc import Mapping


def identifier(*parts: str) -> str:
    return ".".join(['"' + part.replace('"', '""') + '"' for part in parts])


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def typed_nulls(columns: Mapping[str, str]) -> str:
    """A select list with a NULL of each column's name and type."""
    return ", ".join(f"NULL::{type_} AS {identifier(name)}" for name, type_ in columns.items())


def field_path(*parts: str) -> str:
    """The name of a struct's field, as in `who.mail`. Only a part that holds a dot or a quote is quoted."""
    return ".".join(identifier(part) if "." in part or '"' in part else part for part in parts)


def path_parts(path: str) -> list[str]:
    """The parts that `field_path` joined."""
    return [bare or quoted.replace('""', '"') for quoted, bare in re.findall(r'"((?:[^"]|"")*)"|([^.]+)', path)]
