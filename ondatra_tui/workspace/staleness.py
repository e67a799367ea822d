"""Which models the watcher has to look at again."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path

from ondatra_tui.checks.reading import Verdict
from ondatra_tui.engine.files import stamp_files
from ondatra_tui.history.runs import outcome_digest
from ondatra_tui.project.project import Project
from ondatra_tui.results import Outcome


def edited(old: Project | None, new: Project) -> set[str]:
    """The models whose file changed, came or went, and those that need other models than before."""
    if old is new:
        return set()
    if old is None or old.config is not new.config:
        return set(new.models)
    return {
        key
        for key in new.models.keys() | old.models.keys()
        if (old.models.get(key) is not new.models.get(key) and old.models.get(key) != new.models.get(key))
        or old.needs.get(key) != new.needs.get(key)
    }


def affected(project: Project, keys: Iterable[str]) -> set[str]:
    """These models, all downstream, and those with a warning that names any of them."""
    keys = set(keys)
    found = project.downstream(keys & project.models.keys())
    named = found | keys
    watching = (model for model in project.models.values() if model.check_reads)
    return found | {
        model.key for model in watching if any(named.intersection(each.tables) for each in model.check_reads.values())
    }


def readers(project: Project) -> dict[str, set[str]]:
    """For each data file, golden file and glob, the models that read it."""
    found: dict[str, set[str]] = {}
    for key, model in project.models.items():
        for reads in (model.reads, *model.check_reads.values()):
            for pattern in reads.files:
                found.setdefault(pattern, set()).add(key)
    return found


class FileStamps:
    """The data files as they were last seen."""

    def __init__(self) -> None:
        self._stamps: dict[str, str] = {}

    def changed(self, project: Project, patterns: Mapping[str, set[str]], *, only_new: bool) -> set[str]:
        """The readers of the files that changed. A glob can be large, so a save looks only at those not seen yet."""
        old = self._stamps
        self._stamps = {
            pattern: old[pattern] if only_new and pattern in old else stamp_files(project.root, pattern).stamp
            for pattern in patterns
        }
        return {key for pattern, keys in patterns.items() if old.get(pattern) != self._stamps[pattern] for key in keys}

    def outdated(self, root: Path) -> bool:
        """Whether any of them has changed since. Any thread may ask."""
        return any(stamp_files(root, pattern).stamp != stamp for pattern, stamp in self._stamps.items())


def is_news(before: Outcome | None, after: Outcome) -> bool:
    """Whether a model that was looked at again has anything to tell."""
    if before is None or after.written or not set(after.notes) <= set(before.notes):
        return True
    return outcome_digest(before) != outcome_digest(after)


def fresh_for(outcome: Outcome, now: datetime) -> float | None:
    """The seconds until the first freshness check that passes now will have failed, if no data comes."""
    moments = [
        since + float(each.check.rule.bounds[0].limit)
        for each in outcome.checks
        if each.verdict is Verdict.PASS and each.check.rule and (since := each.readings[-1].since) is not None
    ]
    return max(0.0, min(moments) - now.timestamp()) + 0.05 if moments else None
