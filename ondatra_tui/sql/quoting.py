"""Quotes identifiers and string literals, the only two ways in which users' text enters SQL."""


def identifier(*parts: str) -> str:
    return ".".join(['"' + part.replace('"', '""') + '"' for part in parts])


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
