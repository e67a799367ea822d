"""Resolves the MODEL and CHECK selectors of the command line."""

import os
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.model import ImportedCheck, Model
from ondatra_tui.project.project import Project
from ondatra_tui.text import and_more, did_you_mean, one_line


def relative_path(path: Path, root: Path) -> str:
    """The path from `root`, or the whole path if there is none, as for another drive on Windows."""
    try:
        return os.path.relpath(path, root)
    except ValueError:
        return str(path)


def select_models(project: Project, selectors: Iterable[str], cwd: Path) -> tuple[set[str], set[str]]:
    """Return the keys of the named models, and the same keys with those that a `+` adds."""
    named: set[str] = set()
    selected: set[str] = set()
    for selector in selectors:
        keys = _matches(project, selector.removeprefix("+").removesuffix("+"), cwd)
        named |= keys
        selected |= _with_relatives(project, selector, keys)
    return named, selected


def select_as_typed(project: Project, selector: str) -> set[str]:
    """Resolve a selector that may be half typed: a whole name or a glob if there is one, and else part of a name."""
    name = selector.strip("+").lower()
    keys = {key for key, model in project.models.items() if fnmatchcase(key, name) or model.table.lower() == name}
    return _with_relatives(project, selector, keys or {key for key in project.models if name in key})


def _with_relatives(project: Project, selector: str, keys: set[str]) -> set[str]:
    upstream = project.upstream(keys) if selector.startswith("+") else keys
    return upstream | (project.downstream(keys) if selector.endswith("+") else keys)


def select_model(project: Project, selector: str, cwd: Path) -> Model:
    keys = _matches(project, selector, cwd)
    if len(keys) > 1:
        raise UnavailableError(f"{selector} matches several models: {_listed(project, keys)}")
    return project.models[keys.pop()]


def _matches(project: Project, selector: str, cwd: Path) -> set[str]:
    """Match a name, then an alias, then a path or folder, then a glob, and last a name without its schema."""
    word = unicodedata.normalize("NFC", selector).lower().replace('"', "")
    models = project.models.values()
    if word in project.models:
        return {word}
    if aliased := {model.key for model in models if model.dbt and word in model.dbt.aliases}:
        return aliased
    paths = {relative_path(base / selector, project.root).replace(os.sep, "/").lower() for base in (cwd, project.root)}
    matched = {
        model.key
        for model in models
        if fnmatchcase(model.key, word)
        or any(
            fnmatchcase(model.path.lower(), path) or f"{model.path.lower()}/".startswith(f"{path}/") for path in paths
        )
    }
    if matched or (matched := {model.key for model in models if model.table.lower() == word}):
        if len(matched) > 1 and all(project.models[key].table.lower() == word for key in matched):
            raise UnavailableError(f"{selector} could be any of {_listed(project, matched)}")
        return matched
    hint = did_you_mean(word, (model.name for model in models)) or "."
    raise UnavailableError(
        f"no model matches {one_line(selector)}{hint} The models are: {_listed(project, project.models)}"
    )


def _listed(project: Project, keys: Iterable[str]) -> str:
    names = sorted(project.models[key].name for key in keys)
    return ", ".join(names[:30]) + and_more(len(names), 30) if names else "none"


def matching_checks(checks: Iterable[Check], selector: str) -> list[Check]:
    """Match the check on this line, else the one with exactly this text, else all that contain the text."""
    checks = list(checks)
    part = "".join(selector.lower().split())
    texts = {check: "".join(check.text.lower().split()) for check in checks}
    return (
        [check for check in checks if check.line and str(check.line) == part]
        or [check for check in checks if isinstance(check, ImportedCheck) and check.name.lower() == part]
        or [check for check in checks if texts[check] == part]
        or [check for check in checks if part in texts[check]]
    )


def select_check(model: Model, selector: str) -> Check:
    matches = matching_checks(model.checks, selector)
    if len(matches) == 1:
        return matches[0]
    if not model.checks:
        raise UnavailableError(f"{model.name} has no checks")
    lines = "".join(
        f"\n  {check.line or '':>3}  @{check.level}: {one_line(check.text)}" for check in matches or model.checks
    )
    trouble = "matches several checks" if matches else "matches no check"
    raise UnavailableError(
        f"{one_line(selector)} {trouble} of {model.name}; give a line number or more of the text:{lines}"
    )
