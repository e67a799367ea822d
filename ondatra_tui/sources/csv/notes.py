"""Notes on CSV files that were read without loss, but perhaps not as they were meant."""

from collections.abc import Callable, Iterator, Mapping

from ondatra_tui.results import Note, NoteKind
from ondatra_tui.sources.csv.advice import confirmation
from ondatra_tui.sources.csv.calls import Options
from ondatra_tui.sources.csv.dates import OPTIONS
from ondatra_tui.sources.csv.files import Group
from ondatra_tui.sources.csv.forms import NUMBERS, WITH_ZONE, Form
from ondatra_tui.sources.csv.layout import NAMING_OPTIONS, TEXT, CsvLayout
from ondatra_tui.sources.csv.values import TOTAL, Scan
from ondatra_tui.text import pluralize

Advice = tuple[str, str, str]
"""A column, the file that the advice comes from, and its text."""

_UNFIT = (Form.INVALID, Form.OTHER, Form.WORD)


def some_files(paths: list[str]) -> str:
    return paths[0] + (f" and {pluralize(len(paths) - 1, 'other file')}" if len(paths) > 1 else "")


def form_advice(name: str, guessed: str, form: Form) -> str:
    """Say what became of a column because of this form, and how to have it otherwise."""
    number = guessed in NUMBERS
    keep, convert = confirmation(name), confirmation(name, guessed)
    if form is Form.PRECISE:
        exact = confirmation(name, "DECIMAL(38, 18)" if number else "TIMESTAMP_NS" if guessed == "TIMESTAMP" else TEXT)
        loss = "rounded to the 17 digits of a DOUBLE" if number else "cut to microseconds"
        confirm = confirmation(name, "DOUBLE") if number else convert
        text = f"values of {name} are {loss}. Pass read_csv {exact} to keep them whole, or {confirm} to confirm it"
    elif form is Form.INVALID:
        text = f"{name} stays text, as a value is no valid time. Pass read_csv nullstr if it means no value, or {keep}"
    else:
        unusual = "007, +49 or 0x1F" if number else "1-2-3, or a time with PM or BST"
        cause = {
            Form.EXPONENT: "values such as 12E3 may be codes",
            Form.LONG: "a DOUBLE would change digits of its long numbers",
            Form.WORD: "it holds only words such as NaN or Infinity",
        }.get(form, f"a {guessed} would change values written like {unusual}")
        convert = convert if form is Form.OTHER else confirmation(name, "DOUBLE")
        text = f"{name} stays text, as {cause}. Pass read_csv {keep} to confirm it, or {convert} to convert it"
    return text


def column_advice(
    groups: list[Group],
    scans: Mapping[str, Scan],
    types: Mapping[str, str],
    sampled: Callable[[str, CsvLayout], Mapping[str, str]],
) -> Iterator[Advice]:
    """Advise on the columns as they are read, most urgent first. `sampled` gives the advice on one file."""
    for path, scan in scans.items():
        for name in (name for name, finding in scan.findings if finding == TOTAL):
            text = f"a value of {name} looks like the label of a totals row, which is read as data. "
            yield name, path, f"{text}Pass read_csv {confirmation(name)}, and leave the row out with WHERE if it is one"
    for group in groups:
        first, *others = group.paths
        for name, text in group.sample.advice.items():
            if types.get(name) == group.layout.columns[name]:
                yield name, first, text
        # The group's sample stands for another file only where their values have the same forms.
        layout = group.layout._replace(columns={name: types.get(name, TEXT) for name in group.layout.columns})
        seen = scans[first].findings.copy()
        for path in others:
            for finding in scans[path].findings:
                if finding not in seen:
                    seen.append(finding)
                    if advice := sampled(path, layout).get(finding[0]):
                        yield finding[0], path, advice


def mixed_types(groups: list[Group], scans: Mapping[str, Scan], texts: list[str]) -> Iterator[Advice]:
    """Name a file that makes text of a column in which other files have numbers or times."""
    for name in texts:
        guesses = {group.paths[0]: group.layout.columns[name] for group in groups if name in group.sample.filled}
        if not (type_ := next((type_ for type_ in guesses.values() if type_ not in {TEXT, "BOOLEAN"}), None)):
            continue
        odd = [path for form in _UNFIT for path, scan in scans.items() if [name, form] in scan.findings]
        odd += [path for path, guess in guesses.items() if guess != type_]
        options = "decimal_separator, thousands" if type_ in NUMBERS else OPTIONS.get(type_, OPTIONS["TIMESTAMP"])
        if odd:
            text = f"{name} stays text, as a value here is no plain {type_}, unlike those in other files. "
            yield name, odd[0], f"{text}Pass read_csv {options} or nullstr, or {confirmation(name)} to confirm it"


def mixed_zones(scans: Mapping[str, Scan], texts: list[str], earlier: Mapping[str, str]) -> Iterator[Advice]:
    """Name a file with times that lack a zone, where other times of the column, now or `earlier`, have one."""
    zoned = {name for scan in scans.values() for name, form in scan.findings if form == Form.ZONED}
    zoned |= {name for name, type_ in earlier.items() if type_ == WITH_ZONE}
    for path, scan in scans.items():
        for name, form in scan.findings:
            if name in zoned and name not in texts and form in (Form.DAY, Form.CLOCK):
                text = (
                    f"only some times in {name} have a time zone, and the others are read in the session's. Pass "
                    f"read_csv {confirmation(name, 'TIMESTAMPTZ')} to confirm it, or VARCHAR to convert them yourself"
                )
                yield name, path, text


def file_notes(groups: list[Group], scans: Mapping[str, Scan], given: Options) -> Iterator[Note]:
    """Note how the files are laid out. Each subject gets one note, which names one file."""
    if titled := next((group for group in groups if group.layout.title_lines), None):
        lines, skip = pluralize(titled.layout.title_lines, "line"), titled.layout.dialect["skip"]
        text = f"{titled.paths[0]}: skipped {lines} above the header. Pass skip = {skip} to read_csv to confirm it"
        yield Note(NoteKind.FILE, text)
    headless = (group for group in groups if group.layout.dialect.get("header") == "false")
    doubtful = next((group for group in headless if TEXT in group.layout.columns.values()), None)
    if doubtful and not given.keys() & NAMING_OPTIONS:
        text = f"{doubtful.paths[0]}: the first line is read as a row. Pass header = true or false to read_csv"
        yield Note(NoteKind.FILE, text)
    if empty := {path: scan.empty_rows for path, scan in scans.items() if scan.empty_rows}:
        rows = sum(empty.values())
        yield Note(
            NoteKind.FILE, f"{some_files(list(empty))}: left out {pluralize(rows, 'row')} of separators alone", rows
        )
