"""Asks DuckDB how a CSV file is laid out, and refuses the guesses that would lose rows or columns."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ondatra_tui.errors import InputError
from ondatra_tui.sources.calls import CSV, Options, call_sql, escape_glob, path_list, struct, text_list
from ondatra_tui.sources.reading import FILE
from ondatra_tui.sql.quoting import literal
from ondatra_tui.sql.types import TEXT
from ondatra_tui.store.connection import Connection
from ondatra_tui.text import pluralize

_NAMING_OPTIONS = {"header", "names", "columns"}
_DELIMITERS = ",;\t|"
_YEARS = re.compile(r"\W*(19|20)\d\d(\W+(19|20)\d\d)+\W*")
_HEAD_LINES = 200
_HEAD_BYTES = 8192
_BYTE_OPTIONS = {"encoding", "compression"}
_TEXT_OPTIONS = _BYTE_OPTIONS | {
    *("delim", "quote", "escape", "comment", "skip", "header", "new_line", "nullstr", "null_padding", "strict_mode"),
    *("ignore_errors", "max_line_size", "maximum_line_size", "buffer_size", "parallel", "allow_quoted_nulls"),
}


class CsvLayout(NamedTuple):
    """The options for reading a file, once DuckDB's guess has been verified."""

    dialect: dict[str, str]  # the read_csv options that say where rows and fields begin
    columns: dict[str, str]  # with the types that DuckDB guessed from a sample
    remark: str  # on what was guessed about the first lines


def trailing(columns: Iterable[str]) -> list[str]:
    """The unnamed columns that follow the header's last name."""
    names = list(columns)
    named = [place for place, name in enumerate(names) if not re.fullmatch(f"column0*{place}", name)]
    return names[named[-1] + 1 :] if named else []


def as_text(paths: list[str], dialect: Options, columns: Iterable[str], given: Options, **more: str) -> str:
    """Build a read that guesses nothing and converts nothing."""
    options = {**dialect, **{name: value for name, value in given.items() if name in _TEXT_OPTIONS}}
    options |= {"columns": struct(dict.fromkeys(columns, TEXT)), "auto_detect": "false"}
    return call_sql(CSV, path_list(paths), options | {"filename": literal(FILE), "hive_partitioning": "false"} | more)


def signature(path: str) -> str:
    """Summarize a file's header line and quoting. Equal files share one guess; an empty file gives none."""
    with open(path, "rb") as file:
        start = file.read(_HEAD_BYTES)
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if not text and len(start) < _HEAD_BYTES:
        return ""
    if path.lower().endswith((".gz", ".zst")):
        return path
    header = start[: start.find(b"\n", len(start) - len(text)) + 1 or None]
    return repr((header, b'\\"' in start, b",'" in start))


def sniff(conn: Connection, path: str, given: Options) -> CsvLayout:
    """Detect a file's layout, and raise if DuckDB's guess cannot be trusted."""
    guess = _corrected_guess(conn, path, given)
    columns = {column["name"]: column["type"] for column in guess["Columns"]}
    delimiter, skip = guess["Delimiter"], guess["SkipRows"]
    suspect = skip or len(columns) == 1 or guess["Quote"] != '"' or _unnamed(columns)
    lines = head(conn, path, given) if suspect else []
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
    remark, like_header = "", TEXT in columns.values() or any(map(_YEARS.fullmatch, lines[skip : skip + 1]))
    if title_lines:
        remark = (
            f"skipped {pluralize(title_lines, 'line')} above the header. Pass skip = {skip} to read_csv to confirm it"
        )
    elif not guess["HasHeader"] and like_header and not given.keys() & _NAMING_OPTIONS:
        remark = "the first line is read as a row. Pass header = true or false to read_csv"
    return CsvLayout({name: value for name, value in dialect.items() if name not in given}, columns, remark)


def _corrected_guess(conn: Connection, path: str, given: Options) -> dict[str, Any]:
    options = {name: value for name, value in given.items() if name not in ("allow_empty", "file_row_number")}
    if options.get("types", "").startswith("{"):  # they may be meant for another file
        del options["types"]
    if "columns" in options:  # unlike read_csv, sniff_csv wants these to match the header
        declared = conn.value(f"SELECT {options.pop('columns')}")
        options |= {"names": text_list(declared), "types": text_list(declared.values())}
    guess = _guess(conn, path, options)
    names = "".join(column["name"] for column in guess["Columns"])
    is_odd = guess["SkipRows"] or not guess["HasHeader"] or re.search(r"[;\t|]", names)
    if guess["Delimiter"] == "," and "delim" not in given and is_odd:
        # DuckDB may take decimal commas for separators, if every row has as many.
        rows = [line for line in head(conn, path, given)[max(1, guess["SkipRows"]) :] if line] or [names]
        for delimiter in _DELIMITERS[1:]:
            if all(delimiter in row and not re.search(r"\D,|,\D", row) for row in rows):
                guess = _guess(conn, path, options := {"delim": literal(delimiter), **options})
                break
    if guess["Comment"] and "comment" not in given:
        # A `#` is data, as in an order number. DuckDB would drop the rest of its line.
        options = {"comment": "''", "delim": literal(guess["Delimiter"]), **options}
        guess = _guess(conn, path, options)
    all_text = all(column["type"] == TEXT for column in guess["Columns"])
    if all_text and not guess["HasHeader"] and not given.keys() & _NAMING_OPTIONS:
        # DuckDB takes a first line of text for the header, unless it ends in a separator.
        guess = _guess(conn, path, {**options, "header": "true"})
    return guess


def _guess(conn: Connection, path: str, options: Options) -> dict[str, Any]:
    fields = ["Delimiter", "Quote", "Escape", "Comment", "SkipRows", "HasHeader", "Columns"]
    row = conn.row(f"SELECT {', '.join(fields)} FROM {call_sql('sniff_csv', literal(escape_glob(path)), options)}")
    return {field: "" if value == "(empty)" else value for field, value in zip(fields, row, strict=True)}


def read_lines(path: str, given: Options) -> str:
    """Build a relation of a file's lines, unpacked and decoded by DuckDB."""
    options = {name: value for name, value in given.items() if name in _BYTE_OPTIONS | {"max_line_size"}}
    tolerant = given.get("ignore_errors", "true")
    # With its usual escape, DuckDB still joins lines at a quote.
    dialect = {"delim": "chr(1)", "header": "false", "quote": "''", "escape": "''"}
    return as_text([path], dialect, ["line"], options, ignore_errors=tolerant, strict_mode="false")


def head(conn: Connection, path: str, given: Options) -> list[str]:
    return [line or "" for (line,) in conn.rows(f"SELECT line FROM {read_lines(path, given)} LIMIT {_HEAD_LINES}")]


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
    quote, edge = guess["Quote"], f"(^|$|{re.escape(guess['Delimiter'])})"
    if "quote" in given:
        return "" if given["quote"] == "''" else quote or '"'
    if quote == "'" and any(re.search(f"{edge}'[^']*$", line) for line in lines if line.count("'") % 2):
        raise InputError(
            f"{path}: a value starts with an apostrophe, which DuckDB would take for a quote that joins several "
            "lines into one row. Pass quote = '\"' to read_csv, or quote = '''' if it is one"
        )
    if quote:
        return str(quote)
    # One quote that is not closed makes DuckDB keep them all as text. That is right only if they enclose no value.
    text = "\n".join(lines)
    are_text = re.search(f'(?m){edge}"', text) and not re.search(f'(?m){edge}"[^"\n]*"{edge}', text)
    return "" if are_text else '"'


def explanation(path: str, error: str) -> str:
    """Word DuckDB's failure to read a file, with the cause and the option."""
    lines = error.splitlines()
    line = f"line {lines[0].rpartition(' ')[2]}" if "on Line:" in lines[0] else "a line"
    if "unicode" in error.lower() or "not utf-8 encoded" in error.lower():
        return f"{line} is not UTF-8. Save the file as UTF-8, or pass read_csv encoding = 'latin-1' or 'utf-16'"
    if counts := next((text for text in lines if text.startswith("Expected Number of Columns")), None):
        expected, actual = (int(word) for word in counts.split() if word.isdigit())
        option = "null_padding = true to fill short lines" if actual < expected else "ignore_errors = true to drop it"
        amount = "fewer" if actual < expected else "more"
        return f"{line} has {amount} fields than the {expected} columns. Mend the line, or pass read_csv {option}"
    if "unterminated quote" in error:
        return f"{line} has a quote that is not closed. Mend the line, or pass quote or escape to read_csv"
    if "Error when sniffing" in error or "state machine" in error:
        if len(line_ends(path)) > 1 and not path.lower().endswith((".gz", ".zst")):
            return (
                "some lines end as on Windows and others as on Unix. Save it with one kind of line end, or pass "
                "read_csv strict_mode = false, which also drops any fields that a line has too many"
            )
        return (
            "DuckDB cannot tell how the file is laid out. Look for lines with other numbers of fields, mixed line ends "
            "or an open quote, or pass read_csv delim, skip, encoding or strict_mode = false"
        )
    return error.replace("sniff_csv", "read_csv")


def line_ends(path: str) -> set[bytes]:
    """The kinds of line end near the start of a file."""
    with open(path, "rb") as file:
        return set(re.findall(rb"\r?\n", file.read(1 << 20)))
