"""Asks DuckDB how a CSV file is laid out, and refuses the guesses that would lose rows or columns."""

import re
from typing import Any, NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sources.csv.calls import Options, arguments, escape_glob, path_list, read_csv, struct, text_list
from ondatra_tui.sql.quoting import literal
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize

TEXT = "VARCHAR"
NAMING_OPTIONS = {"header", "names", "columns"}
_DELIMITERS = ",;\t|"
_HEAD_LINES = 200
_HEAD_BYTES = 8192
_SHORT_DATE = re.compile(rb"(?<![\d/.-])\d\d?([/.-])\d\d?[/.-](\d\d)?\d\d(?![\d/.-])")
_BYTE_OPTIONS = {"encoding", "compression"}
_TEXT_OPTIONS = _BYTE_OPTIONS | {
    *("delim", "quote", "escape", "comment", "skip", "header", "new_line", "nullstr", "null_padding", "strict_mode"),
    *("ignore_errors", "max_line_size", "maximum_line_size", "buffer_size", "parallel", "allow_quoted_nulls"),
}


class CsvLayout(NamedTuple):
    """The options for reading a file, once DuckDB's guess has been verified."""

    dialect: dict[str, str]  # the read_csv options that say where rows and fields begin
    columns: dict[str, str]
    formats: dict[str, str]  # the guessed `dateformat` and `timestampformat`
    title_lines: int

    @property
    def trailing_columns(self) -> list[str]:
        """The unnamed columns that follow the header's last name."""
        names = list(self.columns)
        while names and re.fullmatch(f"column0*{len(names) - 1}", names[-1]):
            names.pop()
        return list(self.columns)[len(names) :] if names else []

    def as_text(self, paths: list[str], given: Options, **more: str) -> str:
        """A read that guesses nothing and converts nothing."""
        options = self.dialect | {name: value for name, value in given.items() if name in _TEXT_OPTIONS}
        columns = struct(dict.fromkeys(self.columns, TEXT))
        fixed = {"columns": columns, "auto_detect": "false", "hive_partitioning": "false"}
        return read_csv(path_list(paths), options | fixed | more)


def signature(path: str) -> str:
    """Summarize a file's header line, date style and quoting. Equal files share one guess; an empty file gives none."""
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not text and len(head) < _HEAD_BYTES:
        return ""
    if path.lower().endswith((".gz", ".zst")):
        return path
    header = head[: head.find(b"\n", len(head) - len(text)) + 1 or None]
    dates = sorted({(separator, len(century)) for separator, century in _SHORT_DATE.findall(head)})
    return repr((header, dates, b'\\"' in head, b",'" in head))


def sniff(conn: Connection, path: str, given: Options) -> CsvLayout:
    """Detect a file's layout, and raise if DuckDB's guess cannot be trusted."""
    guess = _corrected_guess(conn, path, given)
    columns = {column["name"]: column["type"] for column in guess["Columns"]}
    delimiter, skip = guess["Delimiter"], guess["SkipRows"]
    suspect = skip or len(columns) == 1 or guess["Quote"] != '"' or _unnamed(columns)
    lines = _head(conn, path, given) if suspect else []
    title_lines = 0 if "skip" in given or "comment" in given else _check_skipped(path, guess, lines[:skip])
    if len(columns) == 1 and not given.keys() & {"delim", "columns"}:
        _check_single_column(path, lines[skip:])
    if not given.keys() & {"skip", "names", "columns"} and guess["HasHeader"]:
        _check_header(path, columns, delimiter, lines, skip)
    quote = _quote(path, guess, lines, given)
    dialect = {
        "delim": literal(delimiter),
        "quote": literal(quote),
        "escape": literal(guess["Escape"] or quote),
        "comment": "''",
        "skip": str(skip),
        "header": str(guess["HasHeader"]).lower(),
    }
    formats = {"dateformat": guess["DateFormat"], "timestampformat": guess["TimestampFormat"]}
    return CsvLayout(
        {name: value for name, value in dialect.items() if name not in given},
        columns,
        {name: value for name, value in formats.items() if value and name not in given},
        title_lines,
    )


def _corrected_guess(conn: Connection, path: str, given: Options) -> dict[str, Any]:
    options = dict(given)
    if "union_by_name" in options:  # types by name may be meant for another file
        options.pop("types", None)
    if "columns" in options:  # unlike read_csv, sniff_csv wants these to match the header
        declared = conn.value(f"SELECT {options.pop('columns')}")
        options |= {"names": text_list(declared), "types": text_list(declared.values())}
    guess = _guess(conn, path, options)
    if guess["Comment"] and "comment" not in given:
        # A `#` is data, as in an order number. DuckDB would drop the rest of its line.
        options = {"comment": "''", "delim": literal(guess["Delimiter"]), **options}
        guess = _guess(conn, path, options)
    all_text = all(column["type"] == TEXT for column in guess["Columns"])
    if all_text and not guess["HasHeader"] and not given.keys() & NAMING_OPTIONS:
        # DuckDB takes a first line of text for the header, unless it ends in a separator.
        guess = _guess(conn, path, {**options, "header": "true"})
    return guess


def _guess(conn: Connection, path: str, options: Options) -> dict[str, Any]:
    fields = [
        "Delimiter",
        "Quote",
        "Escape",
        "Comment",
        "SkipRows",
        "HasHeader",
        "Columns",
        "DateFormat",
        "TimestampFormat",
    ]
    row = conn.row(f"SELECT {', '.join(fields)} FROM sniff_csv({arguments(literal(escape_glob(path)), options)})")
    return {field: "" if value == "(empty)" else value for field, value in zip(fields, row, strict=True)}


def _head(conn: Connection, path: str, given: Options) -> list[str]:
    """The file's first lines, unpacked and decoded by DuckDB."""
    options = {name: value for name, value in given.items() if name in _BYTE_OPTIONS | {"max_line_size"}}
    options |= {"columns": struct({"line": TEXT}), "delim": "chr(1)", "header": "false"}
    options |= {"quote": "''", "escape": "''"}  # with its usual escape, DuckDB still joins lines at a quote
    options |= {"auto_detect": "false", "ignore_errors": "true", "strict_mode": "false", "hive_partitioning": "false"}
    return [line or "" for (line,) in conn.rows(f"FROM {read_csv(path_list([path]), options)} LIMIT {_HEAD_LINES}")]


def _unnamed(columns: dict[str, str]) -> int:
    return sum(re.fullmatch(r"column\d+", name) is not None for name in columns)


def _check_skipped(path: str, guess: dict[str, Any], skipped: list[str]) -> int:
    """Counts the title lines. Only lines that cannot be rows, above a header that cannot be one, may be passed over."""
    delimiter, skip = guess["Delimiter"], guess["SkipRows"]
    filled = [line for line in skipped if line.strip(f"{delimiter} \t")]
    has_header = guess["HasHeader"] and any(column["type"] != TEXT for column in guess["Columns"])
    like_rows = any(delimiter in line.rstrip(delimiter) and not line.startswith("#") for line in filled)
    if filled and (like_rows or not has_header or skip > len(skipped)):
        raise InputError(
            f"{path}: line {skip + 1} has another number of fields than the lines above it, so DuckDB would drop "
            f"{pluralize(skip, 'line')}. If a value holds {delimiter!r}, put it in double quotes. "
            f"If the table starts at line {skip + 1}, pass skip = {skip} to read_csv"
        )
    return len(filled)


def _check_single_column(path: str, lines: list[str]) -> None:
    lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
    for delimiter in _DELIMITERS:
        counts = [line.count(delimiter) for line in lines if line.strip()]
        usual = max(filter(None, counts), key=counts.count, default=0)
        like_table = counts.count(usual) > max(1, len(counts) / 2) and usual > (delimiter in ";|")
        if counts and (counts[0] or like_table):
            odd = (number for number, line in enumerate(lines, 1) if line and line.count(delimiter) != counts[0])
            number = next(odd, None)
            raise InputError(
                f"{path}: {f'line {number}' if number else 'a line'} has another number of fields than the first, so "
                f"DuckDB would read the file as one column. Mend the line, or pass read_csv delim = {delimiter!r} with "
                "null_padding = true for short lines or skip = N for a title. If it is one column, pass delim = '\\n'"
            )


def _check_header(path: str, columns: dict[str, str], delimiter: str, lines: list[str], skip: int) -> None:
    """Reject a title taken for the header: it leaves columns unnamed, and the real header makes every column text."""
    unnamed = _unnamed(columns)
    if not unnamed or set(columns.values()) != {TEXT}:
        return
    named = len(columns) - unnamed
    if named >= unnamed and not _unnamed(dict([list(columns.items())[-1]])):
        return  # an index column has no name either, but it comes first
    filled = [sum(bool(field.strip('" ')) for field in line.split(delimiter)) for line in lines]
    header = next((index for index in range(skip + 1, len(lines)) if filled[index] > named), None)
    if header and (named <= unnamed or filled[header] >= len(columns)):
        header = next((index for index in range(header, len(lines)) if filled[index] >= len(columns)), header)
        raise InputError(
            f"{path}: line {skip + 1} names only {named} of {len(columns)} columns, and looks like a title. If the "
            f"header is line {header + 1}, pass skip = {header} to read_csv. "
            f"If it is line {skip + 1}, pass skip = {skip}"
        )


def _quote(path: str, guess: dict[str, Any], lines: list[str], given: Options) -> str:
    """Choose the quote. A sample without quotes says nothing of later rows, so it gets the usual one."""
    quote, start = guess["Quote"], f"(^|{re.escape(guess['Delimiter'])})"
    if "quote" in given:
        return "" if given["quote"] == "''" else quote or '"'
    if quote == "'" and any(re.search(f"{start}'[^']*$", line) for line in lines if line.count("'") % 2):
        raise InputError(
            f"{path}: a value starts with an apostrophe, which DuckDB would take for a quote that joins several "
            "lines into one row. Pass quote = '\"' to read_csv, or quote = '''' if it is one"
        )
    return quote or ("" if any(re.search(f'{start}"', line) for line in lines) else '"')
