"""Writes a run as JUnit XML for CI systems. The report holds no rows, and no message that could quote one."""

from collections.abc import Iterable
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from ondatra_tui.checks.evaluate import CheckResult
from ondatra_tui.checks.measurement import Verdict
from ondatra_tui.project.model import Place, place_of
from ondatra_tui.results import ModelResult, Status
from ondatra_tui.text import format_value, sanitized

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def write_junit(path: Path, results: Iterable[ModelResult], *, strict: bool) -> None:
    suites = Element("testsuites", name="ondatra-tui")
    for model_result in results:
        suite = SubElement(
            suites, "testsuite", name=sanitized(model_result.model_name), time=f"{model_result.seconds:.3f}"
        )
        _build_case(suite, model_result, strict)
        for result in model_result.checks:
            _check_case(suite, model_result, result, strict)
    _write(path, suites)


def write_unfinished(path: Path) -> None:
    """Writes a report with one error, which stands until the run has finished and replaces it."""
    suites = Element("testsuites", name="ondatra-tui")
    suite = SubElement(suites, "testsuite", name="ondatra-tui", time="0")
    case = SubElement(suite, "testcase", classname="ondatra-tui", name="run", time="0")
    _mark(case, "error", "the run did not finish; its output says why")
    _write(path, suites)


def _write(path: Path, suites: Element) -> None:
    for element in (suites, *suites):
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(len(list(element.iter(tag)))))
    indent(suites)
    path.parent.mkdir(parents=True, exist_ok=True)
    ElementTree(suites).write(path, encoding="utf-8", xml_declaration=True)


def _mark(case: Element, tag: str, message: str) -> None:
    """Put the message in both the attribute, which some CI systems read, and the text, which GitLab reads."""
    SubElement(case, tag, message=sanitized(message)).text = sanitized(message)


def _case(suite: Element, result: ModelResult, name: str, place: Place, seconds: float = 0.0) -> Element:
    names = {"classname": sanitized(result.model_name), "name": sanitized(name), "file": sanitized(place.path)}
    return SubElement(suite, "testcase", names, line=str(place.line or 1), time=f"{seconds:.3f}")


def _build_case(suite: Element, result: ModelResult, strict: bool) -> None:
    place = Place(result.path, result.line or 1)
    case = _case(suite, result, "build", place, result.seconds)
    if result.status is Status.BLOCKED:
        _mark(case, "skipped", result.message or "")
    elif result.status is Status.HELD:
        _mark(case, "failure", result.message_with_commands or "")
    elif result.status is Status.ERROR:
        _mark(case, "error", f"{place} could not be run; the run's output says why")
    elif strict and result.schema_changed:
        _mark(case, "failure", f"{result.path}: the columns changed; the run's output says how")


def _check_case(suite: Element, model_result: ModelResult, result: CheckResult, strict: bool) -> None:
    check = result.check
    place = place_of(check, model_result.path)
    case = _case(suite, model_result, f"{check.level}: {check.text}", place)
    figure = "" if result.value is None or isinstance(result.value, str) else f", measured {format_value(result.value)}"
    message = sanitized(f"{place}: {result.verdict}{figure}")
    if result.verdict is Verdict.SKIPPED:
        _mark(case, "skipped", message)
    elif result.blocks or (strict and result.is_bad):
        _mark(case, "failure" if result.verdict is Verdict.FAIL else "error", message)
    elif result.verdict is not Verdict.PASS:
        SubElement(case, "system-out").text = message
