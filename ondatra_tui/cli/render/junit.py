"""Writes a run as JUnit XML for CI systems. The report holds no rows, and no message that could quote one."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.checks.result import CheckResult
from ondatra_tui.redaction import redact
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import format_value, printable


def write_junit(path: Path, outcomes: Iterable[ModelResult], *, strict: bool) -> None:
    suites = Element("testsuites", name="ondatra-tui")
    for outcome in outcomes:
        suite = SubElement(suites, "testsuite", name=_safe(outcome.model_name), time=f"{outcome.seconds:.3f}")
        _build_case(suite, outcome, strict)
        for result in outcome.checks:
            _check_case(suite, outcome, result, strict)
        _count(suite)
    _write(path, suites)


def write_unfinished(path: Path) -> None:
    """Writes a report with one error, which stands until the run has finished and replaces it."""
    suites = Element("testsuites", name="ondatra-tui")
    suite = SubElement(suites, "testsuite", name="ondatra-tui", time="0")
    case = SubElement(suite, "testcase", classname="ondatra-tui", name="run", time="0")
    _mark(case, "error", "the run did not finish; its output says why")
    _count(suite)
    _write(path, suites)


def _write(path: Path, suites: Element) -> None:
    _count(suites)
    indent(suites)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(suites).write(path, encoding="utf-8", xml_declaration=True)


def _mark(case: Element, tag: str, message: str) -> None:
    """Put the message in both the attribute, which some CI systems read, and the text, which GitLab reads."""
    SubElement(case, tag, message=_safe(message)).text = _safe(message)


def _safe(text: str) -> str:
    return printable(redact(text))


def _case(suite: Element, outcome: ModelResult, name: str, line: int | None, seconds: float = 0.0) -> Element:
    return SubElement(
        suite,
        "testcase",
        classname=_safe(outcome.model_name),
        name=_safe(name),
        file=_safe(outcome.path),
        line=str(line or 1),
        time=f"{seconds:.3f}",
    )


def _build_case(suite: Element, outcome: ModelResult, strict: bool) -> None:
    case = _case(suite, outcome, "build", outcome.line, outcome.seconds)
    if outcome.status is Status.BLOCKED:
        _mark(case, "skipped", outcome.message or "")
    elif outcome.status is Status.HELD:
        _mark(case, "failure", outcome.message or "")
    elif outcome.status is Status.ERROR:
        _mark(case, "error", f"{outcome.path}:{outcome.line or 1} could not be run; the run's output says why")
    elif strict and outcome.schema_changed:
        _mark(case, "failure", f"{outcome.path}: the columns changed; the run's output says how")


def _check_case(suite: Element, outcome: ModelResult, result: CheckResult, strict: bool) -> None:
    check = result.check
    case = _case(suite, outcome, f"{check.level}: {check.text}", check.line)
    figure = "" if result.value is None or isinstance(result.value, str) else f", measured {format_value(result.value)}"
    message = _safe(f"{outcome.path}:{check.line}: {result.verdict}{figure}")
    if result.verdict is Verdict.SKIPPED:
        _mark(case, "skipped", message)
    elif result.verdict in {Verdict.FAIL, Verdict.ERROR} and (check.blocking or strict):
        _mark(case, "failure" if result.verdict is Verdict.FAIL else "error", message)
    elif result.verdict is not Verdict.PASS:
        SubElement(case, "system-out").text = message


def _count(element: Element) -> None:
    for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        element.set(attribute, str(sum(1 for _ in element.iter(tag))))
