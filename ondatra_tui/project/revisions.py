"""Pairs the models of two revisions of a project, and finds those that an edit can affect."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ondatra_tui.checks.check import Check
from ondatra_tui.errors import UnavailableError
from ondatra_tui.project.model import Model
from ondatra_tui.project.project import Project
from ondatra_tui.project.selection import select_models


class ModelPair(NamedTuple):
    """One model in both revisions. A new model has no `before`, and a deleted one no `after`."""

    before: Model | None
    after: Model | None
    edited: bool  # whether its own file or macros changed, and not only something upstream
    same_logic: bool  # whether it has to give the same rows, since no query or setting behind it changed

    @property
    def models(self) -> list[Model]:
        """Those of the two that exist, the later one first."""
        return [model for model in (self.after, self.before) if model]

    @property
    def only_quarantine_edited(self) -> bool:
        """Whether its @quarantine checks changed, and its query did not."""
        old, new = self.before, self.after
        return bool(old and new and old.logic_hash == new.logic_hash and old.quarantine_hash != new.quarantine_hash)

    @property
    def edited_checks(self) -> list[Check]:
        """The checks that were added, or whose level or text changed."""
        known = {_wording(check) for check in self.before.checks} if self.before else set()
        return [check for check in (self.after.checks if self.after else ()) if _wording(check) not in known]

    @property
    def removed_checks(self) -> list[Check]:
        """The checks whose metric the model no longer measures."""
        if not self.before or not self.after:
            return []
        kept = {check.key for check in self.after.checks}
        return [check for check in self.before.checks if check.key not in kept]


def _wording(check: Check) -> tuple[str, ...]:
    return check.level, *check.text.split()


def affected_models(before: Project, after: Project) -> dict[str, ModelPair]:
    """Each changed model and all downstream, by key in dependency order. Deleted models come last."""
    edited = {key for key in {*before.models, *after.models} if _source(before, key) != _source(after, key)}
    same_settings = before.config.settings_digest == after.config.settings_digest
    keys = before.downstream(edited & before.models.keys()) | after.downstream(edited & after.models.keys())
    deleted = {key: model for key, model in before.models.items() if key not in after.models}
    pairs = {}
    for key, model in after.models.items():
        if key in keys or not same_settings:
            old = before.models.get(key) or _take_renamed(deleted, model)
            same_logic = same_settings and before.lineages.get(key) == after.lineages[key]
            pairs[key] = ModelPair(old, model, key in edited, same_logic)
    return pairs | {key: ModelPair(model, None, True, False) for key, model in deleted.items()}


def select_in_either(before: Project, after: Project, selectors: Iterable[str], cwd: Path) -> set[str]:
    """The selected models and all downstream. A selector may name a model that has been deleted."""
    keys: set[str] = set()
    for selector in selectors:
        errors = []
        for project in (after, before):
            try:
                keys |= project.downstream(select_models(project, [selector], cwd)[1])
            except UnavailableError as error:
                errors.append(error)
        if len(errors) == 2:
            raise errors[0]
    return keys


def _source(project: Project, key: str) -> tuple[object, ...] | None:
    model = project.models.get(key)
    if model is None:
        return None
    return (
        model.text,
        model.logic_hash,
        [(*_wording(check), check.key) for check in model.checks],
        [reads.macro_digest for reads in model.check_reads.values()],
    )


def _take_renamed(deleted: dict[str, Model], new: Model) -> Model | None:
    """Remove and return the deleted model that has this new model's query, if there is one."""
    key = next((key for key, old in deleted.items() if old.logic_hash and old.logic_hash == new.logic_hash), None)
    return deleted.pop(key) if key else None
