"""Reads a model from its SQL file and its `-- @name: value` directives, whose syntax is OndatraSQL's.

An error in a file is recorded on that model and does not stop the others.
"""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import reduce
from operator import or_
from pathlib import Path
from typing import NamedTuple

from ondatra_tui.checks.check import Check, Level, Rule, with_distinct_keys
from ondatra_tui.checks.patterns import PATTERNS, why_not_quarantine
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.errors import InputError
from ondatra_tui.hashing import digest
from ondatra_tui.project.config import Config
from ondatra_tui.project.files import read_sql
from ondatra_tui.project.model import Kind, Model, ModelError
from ondatra_tui.sql.parser import ONE_QUERY, refuse_nul
from ondatra_tui.sql.references import Dependencies, references
from ondatra_tui.sql.tokens import Token, TokenKind, line_at, logic_digest, strip_comments, tokenize
from ondatra_tui.sql.types import fold
from ondatra_tui.text import did_you_mean, one_line, printable

SETTINGS = ("kind", "unique_key", "group_key", "incremental", "incremental_initial", "table", "description")
NAMES = (*SETTINGS, *Level)
MAX_DIRECTIVE_BYTES = 64 * 2**10
_OVERSIZED = "the directive is over the limit of 64 KB"
RESERVED_SCHEMAS = {"memory", "temp", "system", "information_schema", "pg_catalog", "_ondatra", "_ondatra_db"}

_LEVELS = {level.value: level for level in Level}
_LINE_END = re.compile(r"\r\n?|\n")
_HEAD = re.compile(r"--+\s*@\s*(?P<name>\w[\w-]*)\s*(?P<colon>:?)\s*")


class Directive(NamedTuple):
    """One `-- @name: value` comment. The spans are offsets in the file's text."""

    name: str
    value: str
    line: int
    name_span: tuple[int, int]
    value_span: tuple[int, int]
    problem: str | None = None  # an error in its name or its colon
    oversized: bool = False  # if set, `value` holds only the start of the text


def directives(text: str, tokens: Iterable[Token]) -> Iterator[Directive]:
    line, counted_to = 1, 0
    for token in tokens:
        if token.kind is TokenKind.COMMENT and (head := _HEAD.match(token.text)):
            line += len(_LINE_END.findall(text, counted_to, token.start))
            counted_to = token.start
            if directive := _directive(token, head, line):
                yield directive


def _directive(comment: Token, head: re.Match[str], line: int) -> Directive | None:
    name = head["name"].lower()
    rest = comment.text[head.end() :]
    problem = None
    if name not in NAMES:
        hint = did_you_mean(f"@{name}", [f"@{known}" for known in NAMES], 0.55 if head["colon"] else 0.8)
        if not head["colon"] and not hint:
            return None  # a remark such as "@sam knows why"
        problem = f"unknown directive @{one_line(name, 40)}{hint or '; known are @' + ', @'.join(NAMES)}"
    elif not head["colon"]:
        problem = f"@{name} needs a colon: -- @{name}: {one_line(rest, 60)}"
    oversized = len(comment.text.encode()) > MAX_DIRECTIVE_BYTES
    value = one_line(rest, 60) if oversized else _without_remark(name, rest).rstrip()
    name_span = (comment.start + head.start("name"), comment.start + head.end("name"))
    start = comment.start + head.end()
    return Directive(name, value, line, name_span, (start, start + len(value)), problem, oversized)


def _without_remark(name: str, text: str) -> str:
    if "--" not in text:
        return text
    if name == "description":  # prose, where an apostrophe opens no string
        return re.split(r"\s--\s", text)[0]
    return text[: next((token.start for token in tokenize(text) if token.kind is TokenKind.COMMENT), len(text))]


def _column_list(directive: Directive) -> tuple[str, ...]:
    """The columns in `a`, `a, b` or `(a, "b c")`."""
    tokens = list(tokenize(directive.value))
    if len(tokens) > 2 and (tokens[0].text, tokens[-1].text) == ("(", ")"):
        tokens = tokens[1:-1]
    if not (names := _names(tokens, ",")):
        raise InputError(f'@{directive.name} takes column names, such as id or day, "Store Id"', directive.line)
    return tuple({fold(name): name for name in names}.values())


def table_name(text: str) -> tuple[str, ...]:
    """The parts of `name`, `schema.name` or `catalog.schema."a name"`, or none if the text is something else."""
    parts = _names(strip_comments(tokenize(text)), ".")
    return parts if len(parts) <= 3 else ()


def _names(tokens: list[Token], separator: str) -> tuple[str, ...]:
    """The names in a list with this separator, or none if the tokens are not such a list."""
    names, separators = tokens[::2], tokens[1::2]
    is_list = (
        len(names) == len(separators) + 1
        and all(name.kind in {TokenKind.WORD, TokenKind.QUOTED} and name.value for name in names)
        and all(token.text == separator for token in separators)
    )
    return tuple(name.value for name in names) if is_list else ()


def read_model(root: Path, path: str, config: Config) -> Model:
    *folders, stem = unicodedata.normalize("NFC", printable(path))[len("models/") : -len(".sql")].split("/")
    schema, table = (folders[0], "__".join([*folders[1:], stem])) if folders else ("main", stem)
    model = Model(f"{schema}.{table}".lower(), schema, table, path)
    try:
        return model_from_text(model, read_sql(root / path), config)
    except InputError as error:
        return replace(model, problem=ModelError(str(error), error.line))


def model_from_text(named: Model, text: str, config: Config) -> Model:
    """The model that `named` would be if its file held this text."""
    tokens = list(tokenize(text))
    given = list(directives(text, tokens))
    model, problems = with_checks(Model(named.key, named.schema, named.table, named.path, text), given, config)
    if model.schema.lower() in RESERVED_SCHEMAS:
        problems.append(ModelError(f"DuckDB keeps the name {model.schema} for itself; rename the folder"))
    is_external = any(item.name == "kind" and item.value.lower() == Kind.EXTERNAL for item in given)
    try:
        if is_external:
            _refuse_query(model, strip_comments(tokens))
        else:
            model = _with_query(model, strip_comments(tokens), config)
    except InputError as error:
        problems.append(ModelError(str(error), error.line))
    try:
        model = _with_settings(model, [item for item in given if item.name in SETTINGS])
    except InputError as error:
        problems.append(ModelError(str(error), error.line))
    problems += quarantine_problems(model)
    return replace(model, problem=problems[0]) if problems else model


def _refuse_query(model: Model, tokens: list[Token]) -> None:
    if tokens:
        message = "an external model has no query; name its table with @table, or make it a view"
        raise InputError(message, line_at(model.text, tokens[0].start))


def quarantine_problems(model: Model) -> list[ModelError]:
    reasons = ((model.why_not_quarantine(check), check.line) for check in model.quarantines)
    return [ModelError(f"@quarantine: {reason}", line) for reason, line in reasons if reason]


def _with_query(model: Model, tokens: list[Token], config: Config) -> Model:
    refuse_nul(model.text)
    if not tokens:
        raise InputError("the file holds no query; to check a table that exists already, add -- @kind: external")
    if end := next((token for token in tokens if token.text == ";"), None):
        raise InputError(f"{ONE_QUERY}, but another statement follows", line_at(model.text, end.start))
    query = model.text[: tokens[-1].end]
    try:
        # The header is left out, so that an edit to a directive still hits the parse cache.
        reads = config.resolve(references(query[tokens[0].start :]))
    except InputError as error:
        raise InputError(str(error), line_at(query, tokens[0].start) + (error.line or 1) - 1) from None
    return replace(model, query=query, reads=reads, logic_hash=digest(logic_digest(tokens), reads.macro_digest))


def _with_settings(model: Model, declared: list[Directive]) -> Model:
    given: dict[str, Directive] = {}
    for directive in declared:
        if directive.oversized:
            raise InputError(_OVERSIZED, directive.line)
        first = given.setdefault(directive.name, directive)
        if directive.name != "description" and directive.value.lower() != first.value.lower():
            raise InputError(f"@{directive.name} is already set on line {first.line}", directive.line)
    kind = _kind(given["kind"]) if "kind" in given else Kind.TABLE
    keys = _column_list(given[kind.key_directive]) if kind.key_directive in given else ()
    if not keys and kind.needs_key:
        raise InputError(f"a {kind} needs its key: -- @{kind.key_directive}: column", given["kind"].line)
    cursor, *more = _column_list(given["incremental"]) if "incremental" in given else (None,)
    if more:
        raise InputError("@incremental takes one column", given["incremental"].line)
    initial = given["incremental_initial"].value.strip("'") if "incremental_initial" in given else None
    source = _source(given["table"]) if kind.is_external and "table" in given else ()
    logic = kind, sorted(key.lower() for key in keys), (cursor or "").lower(), *(part.lower() for part in source)
    return replace(
        model,
        kind=kind,
        source=source,
        keys=keys,
        cursor_column=cursor,
        initial_cursor=initial,
        description=" ".join(item.value for item in declared if item.name == "description"),
        logic_hash=digest(model.logic_hash, *logic),
        problem=_unused_directive(kind, given),
    )


def _source(directive: Directive) -> tuple[str, ...]:
    if not (parts := table_name(directive.value)):
        raise InputError('@table takes a name, such as raw.orders or shop.raw."Order Lines"', directive.line)
    return parts


def _kind(directive: Directive) -> Kind:
    try:
        return Kind(directive.value.lower())
    except ValueError:
        hint = did_you_mean(directive.value, Kind) or f"; the kinds are {', '.join(Kind)}"
        raise InputError(f"unknown kind {one_line(directive.value, 40)}{hint}", directive.line) from None


def _unused_directive(kind: Kind, given: dict[str, Directive]) -> ModelError | None:
    for name in ("unique_key", "group_key", "incremental", "table"):
        if name in given and name not in kind.directives:
            kinds = [other for other in Kind if name in other.directives]
            what = "cursor (@incremental)" if name == "incremental" else f"@{name}"
            subject = "an external model" if kind.is_external else f"a {kind}"
            message = f"{subject} takes no {what}: that goes with @kind: {' or '.join(kinds)}"
            return ModelError(message, given[name].line, unused_key_only=not kind.is_incremental and name != "table")
    return None


def with_checks(model: Model, given: list[Directive], config: Config) -> tuple[Model, list[ModelError]]:
    """Return the model with the checks among these directives, and the errors in them that stop it."""
    checks = []
    reads = {}
    for directive in given:
        if not (level := _LEVELS.get(directive.name)):
            continue
        try:
            if directive.problem or directive.oversized:
                raise InputError(directive.problem or _OVERSIZED)
            rule = parse_rule(directive.value)
            if level is Level.CONSTRAINT and not PATTERNS[rule.metric.pattern].may_constrain:
                raise InputError(f"{rule.metric.pattern} judges the table, not its rows; make it an @audit")
            if level is Level.QUARANTINE and (why_not := why_not_quarantine(rule)):
                raise InputError(why_not)
            reads[directive.value] = rule_reads(rule, config)
            checks.append(Check(level, directive.value, directive.line, rule))
        except InputError as error:
            checks.append(Check(level, directive.value, directive.line, None, str(error)))
    checks = with_distinct_keys(checks)
    check_reads = {check.key: reads[check.text] for check in checks if check.key and reads[check.text].has_inputs}
    problems = [ModelError(item.problem, item.line) for item in given if item.problem]
    problems += [ModelError(f"@{c.level}: {c.problem}", c.line) for c in checks if c.problem and c.blocking]
    return replace(model, checks=tuple(checks), check_reads=check_reads), problems


def rule_reads(rule: Rule, config: Config) -> Dependencies:
    computed = [sql for sql in rule.expressions if not sql.removeprefix("-").replace(".", "", 1).isdecimal()]
    if not computed and not rule.golden:  # most checks, and resolving nothing is a noticeable part of a quick run
        return Dependencies()
    golden = Dependencies(files=(rule.golden,) if rule.golden else ())
    return config.resolve(reduce(or_, (references(f"SELECT ({part})") for part in computed), golden))
