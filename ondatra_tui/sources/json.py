"""Reads JSON and JSON Lines. The columns and their types come from every object of every file."""

import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from ondatra_tui.errors import InputError
from ondatra_tui.sources import forms
from ondatra_tui.sources.calls import JSON, call_sql, path_list, struct
from ondatra_tui.sources.findings import Batch, Shape
from ondatra_tui.sources.forms import Form
from ondatra_tui.sources.reading import FILE, ROWS, Part, Reading
from ondatra_tui.sql.quoting import identifier, literal
from ondatra_tui.sql.types import TEXT, fold

_BYTE_OPTIONS = {"compression", "format", "ignore_errors", "maximum_object_size"}
_GUESS_OPTIONS = {
    *("dateformat", "timestampformat", "maximum_depth", "records", "convert_strings_to_integers"),
    *("field_appearance_threshold", "map_inference_threshold", "case_insensitive_keys", "geojson"),
}
_EVERY_ROW = {"sample_size": "-1", "maximum_sample_files": "-1"}
_OBJECT, _MAP, _ENORMOUS = "object", "map", "enormous"  # findings beside the forms
_ANY_KEY = "(any key)"  # stands for all the keys of an object that has too many to keep apart
_MOST_KEYS = 2000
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
        with self.explained(paths):
            keys: dict[str, Any] = dict.fromkeys(paths, "")
            if len(paths) > 1:
                first_keys = f"SELECT {FILE}, json_keys(any_value(json))::{TEXT} FROM {self._objects(paths)} GROUP BY 1"
                keys = dict.fromkeys(paths) | dict(self.conn.rows(first_keys))
            alike: dict[str | None, list[str]] = {}
            for path in paths:
                alike.setdefault(keys[path], []).append(path)
            batches = [Batch(members, self._survey(members)) for members in alike.values()]
        yield from batches

    def _objects(self, paths: list[str]) -> str:
        options = {name: value for name, value in self.given.items() if name in _BYTE_OPTIONS}
        options |= {"filename": literal(FILE), "hive_partitioning": "false"}
        return call_sql("read_json_objects", path_list(paths), options)

    def _survey(self, paths: list[str]) -> Shape:
        root = Shape()

        def query() -> str:
            is_known = f"regexp_full_match(json, {literal(_pattern(root))})"
            return f"SELECT {FILE}, json FROM {self._objects(paths)} WHERE NOT {is_known}"

        def take(path: str, rows: list[list[str]]) -> None:
            root.forms.setdefault(ROWS, path)
            self._take(root, "", path, [self._decoded(path, text) for (text,) in rows])

        self.learn(query, take, first=1)
        if any(len(shape.fields) > 10 for _, shape in root.walk()):  # with fewer keys, it is never a map
            options = {name: value for name, value in self.given.items() if name in _BYTE_OPTIONS}
            guess = self.conn.columns(call_sql(JSON, path_list(paths[:32]), options | {"hive_partitioning": "false"}))
            whole = list(guess) == ["json"] and "json" not in root.fields
            self._mark_maps(root, self._parsed(guess["json"] if whole else _struct_type(guess)))
        return root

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
            self._take(shape.field(key), f"{name}.{key}" if name else key, path, children)

    def _mark_maps(self, shape: Shape, guess: Any) -> None:
        """Note the objects that DuckDB takes for maps, since they have many keys or sparse ones."""
        if guess and guess.id == "map":
            shape.forms[_MAP] = ""
        for key, child in shape.fields.items():
            self._mark_maps(child, _child(guess, key))
        if shape.items:
            self._mark_maps(shape.items, _child(guess, ""))

    def _parsed(self, type_: str | None) -> Any:
        with self.conn.translating() as raw:
            return raw.sqltype(type_) if type_ else None

    def parts(self, batches: list[Batch]) -> list[Part]:
        root, stored = Shape.union(batch.shape for batch in batches), self.setting.stored
        had_columns = bool(self.setting.earlier.columns.keys() - {"json"})
        records = root.forms.keys() - {_MAP} == {ROWS, _OBJECT} and not root.items and _ANY_KEY not in root.fields
        records &= bool(root.fields) and "" not in root.fields and (had_columns or _MAP not in root.forms)
        shapes = root.fields if records else {"json": root}
        if not any(map(_differ_only_in_case, (batch.shape for batch in batches))):
            shapes = _merged_by_case(shapes)
        types = {name: self._type(shape, self._parsed(stored.get(name))) for name, shape in shapes.items()}
        for name, shape in root.walk():
            if Form.PRECISE in shape.forms:
                option = f"columns = {struct(types)}, which lets them be rounded,"
                raise self.refusal(shape, name, Form.PRECISE, "a DOUBLE would round numbers", option)
        self.remember(columns={name: "" if one == _UNKNOWN else one for name, one in types.items()})
        if self.given.keys() & _GUESS_OPTIONS or len({*map(fold, types)}) < len(types):
            return [self._as_guessed(types)]
        options = self.options_without("union_by_name", "auto_detect", *_EVERY_ROW) | {"records": str(records).lower()}
        spellings: dict[tuple[str, ...], list[str]] = {}  # DuckDB finds a key only as it is spelled
        for batch in batches:
            own = {fold(name): name for name in batch.shape.fields}
            spellings.setdefault(tuple(own.get(fold(name), name) for name in types), []).extend(batch.paths)
        return [
            Part(paths, options | {"columns": struct(dict(zip(names, types.values(), strict=True)))})
            for names, paths in spellings.items()
        ]

    def _as_guessed(self, ours: dict[str, str]) -> Part:
        """Let DuckDB guess from every row, as the query's options say, but for the types that would change a value."""
        paths = list(self.stamps)
        options = {**_EVERY_ROW, **self.call.options}
        plain = {name: value for name, value in options.items() if not re.match("filename|hive_|file_row", name)}
        with self.explained(paths):
            theirs = self.conn.columns(call_sql(JSON, path_list(paths), plain | {"hive_partitioning": "false"}))
        unsafe = {"DOUBLE", "UUID", "TIME", *["JSON"] * ("maximum_depth" not in options)}
        unsafe |= set() if options.keys() & {"dateformat", "timestampformat"} else {"DATE", "TIMESTAMP"}
        matched = dict(zip(theirs, ours.values(), strict=True)) if len(theirs) == len(ours) else {}
        if list(theirs) != list(ours) and theirs.keys() == ours.keys():
            matched = ours
        types = {name: matched.get(name, one) if one in unsafe else one for name, one in theirs.items()}
        self.remember(columns=types)
        if types == dict(theirs.items()):
            return Part(paths, options)
        if types.keys() != ours.keys():
            name = next(name for name in types if types[name] != theirs[name])
            raise InputError(f"{paths[0]}: {name} would not be read as it is written. Pass columns to read_json")
        return Part(paths, self.options_without("union_by_name") | {"columns": struct(types)})

    def _type(self, shape: Shape, stored: Any) -> str:
        """The type that keeps the values of this shape. Where they say nothing, the stored type stands."""
        scalars = shape.forms.keys() - {ROWS, _OBJECT, _MAP}
        is_object, was = _OBJECT in shape.forms, str(stored) if stored else None
        if sum(map(bool, (scalars, is_object, shape.items))) > 1:
            return TEXT if Form.TEXT in scalars or scalars & _STRINGS.keys() else "JSON"
        if shape.items:
            return f"{self._type(shape.items, _child(stored, ''))}[]"
        if not is_object:
            if was == TEXT and self.setting.keeps_text:
                return TEXT
            return forms.fitting_type(scalars, was) if scalars else was or _UNKNOWN
        kind = stored and stored.id
        if not shape.fields:
            return was if was and kind in ("struct", "map") else f"MAP({TEXT}, {_UNKNOWN})"
        is_map = (kind == "map" and was != f"MAP({TEXT}, {_UNKNOWN})") or (_MAP in shape.forms and kind != "struct")
        if is_map or shape.fields.keys() & {"", _ANY_KEY} or _differ_only_in_case(shape):
            values = self._type(Shape.union(shape.fields.values()), _child(stored, "") if kind == "map" else None)
            return f"MAP({TEXT}, {values})"
        return _struct_type({key: self._type(child, _child(stored, key)) for key, child in shape.fields.items()})

    def explain(self, path: str, error: str) -> str:
        if re.search("UTF-(8|16|32)|byte order mark", error):
            return "the file is not UTF-8, or has a byte order mark that DuckDB refuses. Save it as plain UTF-8"
        return error


def _pattern(shape: Shape) -> str:
    """Build a pattern that matches a value if it adds nothing to a shape. DuckDB has checked the syntax."""
    choices = ["null", *(_PATTERNS[form] for form in shape.forms if form in _PATTERNS)]
    if shape.items:
        choices.append(rf"([\[,]\s*{_pattern(shape.items)}?\s*)+\]")
    if _OBJECT in shape.forms:
        keys: dict[str, list[str]] = {}  # those with the same forms share a pattern, which keeps it fast
        for key, child in shape.fields.items():
            spellings = {json.dumps(key), json.dumps(key, ensure_ascii=False)}
            keys.setdefault(_pattern(child), []).extend(
                [_STRING] if key == _ANY_KEY else map(_escaped, sorted(spellings))
            )
        members = "|".join(rf"({'|'.join(names)})\s*:\s*{value}" for value, names in keys.items())
        choices.append(rf"\{{\s*(({members})\s*(,\s*)?)*\}}")
    return f"({'|'.join(choices)})"


_escaped = partial(re.sub, r"[][\\.^$*+?(){}|]", r"\\\g<0>")


def _merged_by_case(shapes: dict[str, Shape]) -> dict[str, Shape]:
    merged, spelled = Shape(), {fold(name): name for name in reversed(shapes)}
    for name, shape in shapes.items():
        merged.field(spelled[fold(name)]).absorb(shape)
    return merged.fields


def _differ_only_in_case(shape: Shape) -> bool:
    return len({*map(fold, shape.fields)}) < len(shape.fields)


def _child(type_: Any, key: str) -> Any:
    """The type of a struct's field, a list's items or a map's values."""
    children = dict(type_.children) if type_ and type_.id in ("struct", "list", "map") else {}
    return children.get({"list": "child", "map": "value"}.get(type_ and type_.id, key))


def _struct_type(fields: Any) -> str:
    return f"STRUCT({', '.join(f'{identifier(name)} {type_}' for name, type_ in fields.items())})"
