"""Words the causes of a failure for both front ends."""

from ondatra_tui.checks.result import CheckResult
from ondatra_tui.results import ModelResult
from ondatra_tui.text import and_more, one_line

_LISTED_FILES = 3


def where_to_look(model_result: ModelResult, result: CheckResult) -> str:
    """The likeliest cause of a failure and the new input files, or nothing."""
    parts = [cause.text for cause in result.causes[:1]]
    if result.failures and (files := model_result.new_files):
        parts.append(f"new: {', '.join(map(one_line, files[-_LISTED_FILES:]))}{and_more(len(files), _LISTED_FILES)}")
    return " · ".join(parts)
