"""Reads JSON and JSON Lines. The columns and their types come from every object of every file."""

import codecs
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from ondatra_tui.errors import InputError
from ondatra_tui.sources import forms
from ondatra_tui.sources.calls import JSON, Options, call_sql, is_on, path_list, struct
from ondatra_tui.sources.findings import Batch, Shape
from ondatra_tui.sources.forms import Form
from ondatra_tui.sources.reading import FILE, ROWS, Part, Reading, grouped, merged, shape_of
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import NULL_TYPE, TEXT, Columns, fold

_BYTE_OPTIONS = {"compression", "format", "ignore_errors", "maximum_object_size"}
_OBJECT, _MAP, _RAW, _ENORMOUS = "object", "map", "raw", "enormous"  # findings beside the forms
# For each option, the type that it makes DuckDB guess, the form for that, and the forms that it no longer accepts.
_DECIDED_BY: dict[str, tuple[str, str, set[str]]] = {
    "dateformat": ("DATE", Form.DAY, {Form.DAY}),
    "timestampformat": ("TIMESTAMP", Form.CLOCK, {Form.CLOCK, Form.OFFSET, Form.NANOSECONDS}),
    "convert_strings_to_integers": ("BIGINT", Form.LONG, set()),
    "maximum_depth": ("JSON", _RAW, set()),
}
_GUESS_OPTIONS = {*_DECIDED_BY, "records", "field_appearance_threshold", "map_inference_threshold"}
_EVERY_ROW = {"sample_size": "-1", "maximum_sample_files": "-1"}
_ANY_KEY = "(any key)"  # stands for all the keys of an object that has too many to keep apart
_MOST_KEYS, _MANY_FILES = 2000, 100
_UNKNOWN = "JSON"  # the type of what has only been null
_STRING = r'"([^"\\]|\\.)*"'

_STRINGS = {
    **forms.moments(forms.ISO_DAY),
    Form.TIME: r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d{1,6}0*)?",
    Form.MINUTES: forms.TIMES[Form.MINUTES],
    Form.UUID: "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}
_NUMBERS = {
    **{form: forms.NUMBERS[form] for form in (Form.WHOLE, Form.LONG, Form.HUGE)},
    Form.DECIMAL: "|".join(
        forms.NUMBERS[form] for form in (Form.DECIMAL, Form.DOT_THREE, Form.EXPONENT, Form.INFINITY, Form.NAN)
    ),
}
_PATTERNS: dict[str, str] = {
    **{form: f'"({pattern})"' for form, pattern in _STRINGS.items()},
    **{str(form): pattern for form, pattern in _NUMBERS.items()},
    Form.PRECISE: r"-?\d+\.\d+",
    _ENORMOUS: r"-?\d+",
    Form.BOOLEAN: "true|false",
    Form.TEXT: _STRING,
}
_string_form, _number_form = forms.classifier(_STRINGS), forms.classifier(_NUMBERS)


class _Number(str):
    """A number as the file writes it."""


_decode = json.JSONDecoder(parse_int=_Number, parse_float=_Number, parse_constant=_Number, strict=False).decode


class JsonReading(Reading):
    """Files belong together if their first objects have the same keys."""

    def examine(self, paths: list[str]) -> Iterator[Batch]:
        arrays = set() if self.given.keys() & {"format", "compression"} else set(filter(_is_marked_array, paths))
        for layout in ({}, {"format": "'array'"}):
            members = [path for path in paths if (path in arrays) == bool(layout)]
            with self.explained(members):
                keys: dict[str, Any] = dict.fromkeys(members)
                if len(members) > 1:
                    first = f"{FILE}, json_keys(any_value(json))::{TEXT} FROM {self._objects(members, layout)}"
                    keys |= dict(self.conn.rows(f"SELECT {first} GROUP BY 1"))
                for alike in grouped(members, keys.get).values():
                    yield Batch(alike, self._survey(alike, layout), layout)

    def _objects(self, paths: list[str], layout: Options) -> str:
        options = {name: value for name, value in self.given.items() if name in _BYTE_OPTIONS}
        options |= {**layout, "filename": literal(FILE), "hive_partitioning": "false"}
        return call_sql("read_json_objects", path_list(paths), options)

    def _survey(self, paths: list[str], layout: Options) -> Shape:
        root = Shape()

        def query() -> str:
            is_known = f"regexp_full_match(json, {literal(_pattern(root))})"
            return f"SELECT {FILE}, json FROM {self._objects(paths, layout)} WHERE NOT {is_known}"

        def take(path: str, rows: list[list[str]]) -> None:
            root.forms.setdefault(ROWS, path)
            self._take(root, "", path, [self._decoded(path, text) for (text,) in rows])

        self.learn(query, take, first=1)
        steered = self.given.keys() & _GUESS_OPTIONS - {"records"}
        if steered or any(len(shape.fields) > 10 for _, shape in root.walk()):  # with fewer keys, none is a map
            guess = self._guess(paths, {**layout, **(_EVERY_ROW if steered else {})})
            is_whole = list(guess) == ["json"] and "json" not in root.fields
            self._follow(root, self._parsed(guess["json"] if is_whole else _struct_type(guess)))
        return root

    def _guess(self, paths: list[str], more: Options) -> Columns:
        options = {name: value for name, value in self.given.items() if name in _BYTE_OPTIONS | _GUESS_OPTIONS}
        return self.conn.columns(call_sql(JSON, path_list(paths), {**options, **more, "hive_partitioning": "false"}))

    def _decoded(self, path: str, text: str) -> Any:
        try:
            try:
                return _decode(text)
            except ValueError:  # DuckDB takes more than JSON, such as a comma before a closing bracket
                return _decode(self.conn.value(f"SELECT json({literal(text)})"))
        except (ValueError, RecursionError):
            raise InputError(f"{path}: an object cannot be examined. Pass columns to read_json") from None

    def _take(self, shape: Shape, name: str, path: str, values: list[Any]) -> None:
        """Add the forms of these values to a shape."""
        items: list[Any] = []
        fields: dict[str, list[Any]] = {}
        for value in values:
            if isinstance(value, dict):
                shape.forms.setdefault(_OBJECT, path)
                for key, child in value.items():
                    fields.setdefault(key, []).append(child)
            elif isinstance(value, list):
                shape.items = shape.items or Shape()
                items += value
            elif isinstance(value, _Number):
                form = _number_form(value)
                unfit = _ENORMOUS if value.lstrip("-").isdigit() else Form.PRECISE
                self.found(shape, name, unfit if form is Form.TEXT else form, path, value)
            elif isinstance(value, bool):
                self.found(shape, name, Form.BOOLEAN, path, "")
            elif value is not None and Form.TEXT not in shape.forms:
                self.found(shape, name, _string_form(value), path, value)
        if shape.items:
            self._take(shape.items, name, path, items)
        if _ANY_KEY in shape.fields or len(shape.fields.keys() | fields.keys()) > _MOST_KEYS:
            shape.fields = {_ANY_KEY: Shape.union(shape.fields.values())}
            fields = {_ANY_KEY: [child for children in fields.values() for child in children]}
        for key, children in fields.items():
            self._take(shape.fields.setdefault(key, Shape()), f"{name}.{key}" if name else key, path, children)

    def _follow(self, shape: Shape, guess: Any) -> None:
        """Take from DuckDB's guess what the query's options decide, and which objects have keys enough to be maps."""
        if not guess:
            return
        if guess.id == "map":
            shape.forms[_MAP] = ""
        for option, (type_, form, ours) in _DECIDED_BY.items():
            if option in self.given and shape.forms and (str(guess) == type_ or shape.forms.keys() & ours):
                decided = form if str(guess) == type_ else Form.TEXT
                shape.forms, shape.fields, shape.items = {decided: max(shape.forms.values())}, {}, None
        for key, child in shape.fields.items():
            self._follow(child, _child(guess, key))
        if shape.items:
            self._follow(shape.items, _child(guess, ""))

    def _parsed(self, type_: str | None) -> Any:
        with self.conn.translating() as raw:
            return raw.sqltype(type_) if type_ else None

    def plan(self) -> list[Part]:
        root = Shape.union([batch.shape for batch in self.batches])
        records = self._has_records(root)
        shapes = root.fields if records else {"json": root}
        clashing = next((batch for batch in self.batches if _differ_only_in_case(batch.shape.fields)), None)
        if records and not clashing:
            shapes = {name: shape_of(holders) for name, holders in self.holders().items()}
        types = {name: self._column_type(name, shape) for name, shape in shapes.items()}
        for name, shape in root.walk():
            if Form.PRECISE in shape.forms:
                option = f"columns = {struct(types)}, which lets them be rounded,"
                raise self.refusal(shape, name, Form.PRECISE, "a DOUBLE would round numbers", option)
        untyped = [name for name, shape in shapes.items() if shape == Shape() and name not in self.stored]
        self.remember(columns=types | dict.fromkeys(untyped, ""))
        everything = list(self.stamps)
        if records and clashing:  # `columns` cannot name both e and E
            if not self._guesses_right(types, _EVERY_ROW):
                second = next(keys[1] for keys in grouped(clashing.shape.fields, fold).values() if len(keys) > 1)
                path = next(filter(None, clashing.shape.fields[second].forms.values()), clashing.paths[0])
                raise InputError(f"{path}: some keys differ only in case. Pass records = false to read_json")
            return [Part(everything, {**self.call.options, **_EVERY_ROW})]
        given = self.options_without("union_by_name", *_EVERY_ROW)
        parts = merged(self._part(batch, types, given | {"records": str(records).lower()}) for batch in self.batches)
        if len(parts) > 1 or self.batches[0].layout:
            return parts
        # DuckDB 2 parses `columns` again for each file, which takes longer than reading a small one.
        is_needless = len(everything) > _MANY_FILES and self._guesses_right(types, {})
        return [Part(everything, given if is_needless else parts[0].options)]

    def _has_records(self, root: Shape) -> bool:
        """Whether the keys of the objects become columns. If not, each value is a row of one column."""
        only_objects = root.forms.keys() - {_MAP} == {ROWS, _OBJECT} and not root.items
        had_columns = bool(self.earlier.columns.keys() - {"json"})
        is_map = not root.fields or root.fields.keys() & {"", _ANY_KEY} or (_MAP in root.forms and not had_columns)
        return only_objects and not is_map and is_on(self.given, "records", default=True)

    def _column_type(self, name: str, shape: Shape) -> str:
        stored = self.stored.get(name)
        if stored == "JSON" and self.keeps_text:
            return stored
        type_ = self._type(shape, self._parsed(stored))
        if type_ == TEXT != stored and (stored or shape.forms.keys() <= {*_NUMBERS, _ENORMOUS}):
            self.note(self.newest(shape.forms.values()), f"{name} is read as text, as no other type keeps its values")
        return type_

    def _part(self, batch: Batch, types: dict[str, str], given: Options) -> Part:
        spelled = {fold(name): name for name in batch.shape.fields}  # DuckDB finds a key only as it is spelled
        columns = struct({spelled.get(fold(name), name): type_ for name, type_ in types.items()})
        return Part(
            batch.paths, {"format": "'auto'", **batch.layout, **given, "auto_detect": "false", "columns": columns}
        )

    def _guesses_right(self, types: dict[str, str], more: Options) -> bool:
        """Whether DuckDB gives the files these types of itself. Without options, it looks only at the first ones."""
        paths = list(self.stamps)[: None if more else _MANY_FILES]
        with self.explained(paths):
            guess = self._guess(paths, more)
        theirs = [type_.replace(NULL_TYPE, _UNKNOWN) for _, type_ in guess.items()]
        same_names = bool(more) or list(guess) == list(types)  # it renames keys that differ only in case
        return same_names and theirs == [str(self._parsed(type_)) for type_ in types.values()]

    def _type(self, shape: Shape, stored: Any) -> str:
        """The type that keeps the values of this shape. Where they say nothing, the stored type stands."""
        scalars = shape.forms.keys() - {ROWS, _OBJECT, _MAP}
        is_object, was = _OBJECT in shape.forms, str(stored) if stored else None
        if _RAW in scalars or sum(map(bool, (scalars, is_object, shape.items))) > 1:
            return TEXT if scalars & {Form.TEXT, *_STRINGS} and _RAW not in scalars else "JSON"
        if shape.items:
            return f"{self._type(shape.items, _child(stored, ''))}[]"
        if not is_object:
            if was == TEXT and self.keeps_text:
                return TEXT
            return forms.fitting_type(scalars, was) if scalars else was or _UNKNOWN
        kind = stored and stored.id
        if not shape.fields:
            return was if was and kind in ("struct", "map") else f"MAP({TEXT}, {_UNKNOWN})"
        was_map = kind == "map" and (self.keeps_text or was != f"MAP({TEXT}, {_UNKNOWN})")
        is_map = was_map or (_MAP in shape.forms and kind != "struct")
        if is_map or shape.fields.keys() & {"", _ANY_KEY} or _differ_only_in_case(shape.fields):
            values = self._type(Shape.union(shape.fields.values()), _child(stored, "") if kind == "map" else None)
            return f"MAP({TEXT}, {values})"
        return _struct_type({key: self._type(child, _child(stored, key)) for key, child in shape.fields.items()})

    def explain(self, path: str, error: str) -> str:
        if re.search("UTF-(8|16|32)|byte order mark", error):
            return "the file is not UTF-8, or has a byte order mark that DuckDB refuses. Save it as plain UTF-8"
        if "Malformed JSON" in error:
            place = error.rpartition('", ')[2].splitlines()[0].strip()
            causes = "a comment, a comma after the last item or an open bracket"
            return f"it is no valid JSON, {place} Look for {causes}"
        return error


def _is_marked_array(path: str) -> bool:
    """Whether a file is an array after a byte order mark, which DuckDB would take for one value."""
    with open(path, "rb") as file:
        return file.read(3) == codecs.BOM_UTF8 and file.read(100).lstrip().startswith(b"[")


def _pattern(shape: Shape) -> str:
    """Build a pattern that matches a value if it adds nothing to a shape. DuckDB has checked the syntax."""
    choices = ["null", *(_PATTERNS[form] for form in shape.forms if form in _PATTERNS)]
    if shape.items:
        choices.append(rf"([\[,]\s*{_pattern(shape.items)}?\s*)+\]")
    if _OBJECT in shape.forms:
        keys: dict[str, list[str]] = {}  # those with the same forms share a pattern, which keeps it fast
        for key, child in shape.fields.items():
            spellings = {json.dumps(key), json.dumps(key, ensure_ascii=False)}
            names = [_STRING] if key == _ANY_KEY else map(re.escape, sorted(spellings))
            keys.setdefault(_pattern(child), []).extend(names)
        members = "|".join(rf"({'|'.join(names)})\s*:\s*{value}" for value, names in keys.items())
        choices.append(rf"\{{\s*(({members})\s*(,\s*)?)*\}}")
    return f"({'|'.join(choices)})"


def _differ_only_in_case(keys: Collection[str]) -> bool:
    return len({*map(fold, keys)}) < len(keys)


def _child(type_: Any, key: str) -> Any:
    """The type of a struct's field, a list's items or a map's values."""
    children = dict(type_.children) if type_ and type_.id in ("struct", "list", "map") else {}
    return children.get({"list": "child", "map": "value"}.get(type_ and type_.id, key))


def _struct_type(fields: Any) -> str:
    return f"STRUCT({', '.join(f'{identifier(name)} {type_}' for name, type_ in fields.items())})"
