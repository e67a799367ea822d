"""Works out which models the watcher must recheck after a change."""

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from pathlib import Path

from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.windows.marks import TOLERANCE
from ondatra_tui.history.runs import result_digest
from ondatra_tui.project.project import Project
from ondatra_tui.results import ModelResult
from ondatra_tui.sources.versions import MISSING, stamp_files


def edited(old: Project | None, new: Project) -> set[str]:
    """Return the models whose file was changed, added or removed, and those whose parents or verdicts changed."""
    if old is new:
        return set()
    if old is None or old.config is not new.config or not set(new.verdicts.problems) <= set(old.verdicts.problems):
        return set(new.models)
    judged = {entry.model for entry in set(old.verdicts.entries) ^ set(new.verdicts.entries)}
    return judged | {
        key
        for key in new.models.keys() | old.models.keys()
        if (old.models.get(key) is not new.models.get(key) and old.models.get(key) != new.models.get(key))
        or old.parents.get(key) != new.parents.get(key)
    }


def lost_text(old: Project | None, new: Project) -> bool:
    """Return whether a file of SQL has been removed or emptied, or a new one is still empty."""
    if old is None or old is new:
        return False
    blank = (model for key, model in new.models.items() if key not in old.models and not (model.text or model.dbt))
    return any(blank) or not _files_with_text(old) <= _files_with_text(new)


def _files_with_text(project: Project) -> set[str]:
    config = *project.config.statements, *(macro.statement for macro in project.config.macros.values())
    return {*(model.path for model in project.models.values() if model.text), *(statement.path for statement in config)}


def affected(project: Project, keys: Iterable[str]) -> set[str]:
    """These models, all downstream, and those with a warning that names any of them."""
    keys = set(keys)
    downstream = project.downstream(keys & project.models.keys())
    named = downstream | keys
    watching = (model for model in project.models.values() if model.check_reads)
    return downstream | {
        model.key for model in watching if any(named.intersection(reads.tables) for reads in model.check_reads.values())
    }


def readers(project: Project) -> dict[str, set[str]]:
    """For each data file, golden file and glob, the models that read it."""
    by_pattern: dict[str, set[str]] = {}
    for key, model in project.models.items():
        for reads in (model.reads, *model.check_reads.values()):
            for pattern in reads.files:
                by_pattern.setdefault(pattern, set()).add(key)
    return by_pattern


class FileStamps:
    """The last seen versions of the data files."""

    def __init__(self) -> None:
        self._stamps: dict[str, str] = {}
        self._folder_of: Callable[[str], Path] = Path
        self.lost_input: set[str] = set()
        """The models with a file that the last call of `changed` found gone."""

    def changed(self, project: Project, patterns: Mapping[str, set[str]], *, only_new: bool) -> set[str]:
        """Return the models that read changed files. A glob can be large, so a save checks only new patterns."""
        old, self._folder_of = self._stamps, project.folder_of
        self._stamps = {
            pattern: old[pattern]
            if only_new and pattern in old
            else stamp_files(project.folder_of(pattern), pattern).stamp
            for pattern in patterns
        }
        moved = [pattern for pattern in patterns if old.get(pattern) != self._stamps[pattern]]
        gone = [pattern for pattern in moved if pattern in old and self._stamps[pattern] == MISSING]
        self.lost_input = {key for pattern in gone for key in patterns[pattern]}
        return {key for pattern in moved for key in patterns[pattern]}

    def outdated(self) -> bool:
        """Return whether any of the files has changed since. Safe to call from any thread."""
        return any(
            stamp_files(self._folder_of(pattern), pattern).stamp != stamp for pattern, stamp in self._stamps.items()
        )


def is_news(before: ModelResult | None, after: ModelResult) -> bool:
    """Return whether a rechecked model's result is worth reporting."""
    if before is None or after.written or not set(after.notes) <= set(before.notes):
        return True
    return result_digest(before) != result_digest(after)


def valid_for(result: ModelResult, now: datetime) -> float | None:
    """Return the seconds until the clock alone can change a verdict: a window closes, or the data gets too old."""
    moments = [result.valid_until.timestamp()] if result.valid_until else []
    for ran in result.checks:
        arrivals = [one.newest_at for one in ran.measurements if one.newest_at is not None]
        if ran.check.rule and arrivals and ran.verdict is Verdict.PASS:
            moments.append(min(arrivals) + float(ran.check.rule.thresholds[0].limit))
        elif arrivals and ran.verdict is Verdict.ACCEPTED:
            moments += [min(arrivals) + (1 + TOLERANCE) * float(mark.value or 0) for mark in ran.marks]
    return max(0.0, min(moments) - now.timestamp()) + 0.05 if moments else None
