"""Fuzzes the directive and check parsers: any text gives a model or a problem, never a crash or a hang.

Not part of the test suite. With atheris installed, from the repository's root:

    python -m tests.fuzz.parsers -max_total_time=180 -timeout=5 -max_len=400
"""

import re
import sys
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris

with atheris.instrument_imports(include=["ondatra_tui"]):
    from ondatra_tui.checks.evaluate import evaluate
    from ondatra_tui.checks.expected.scales import ExpectedRange, Scale
    from ondatra_tui.checks.measurement import Measurement
    from ondatra_tui.checks.patterns import PATTERNS
    from ondatra_tui.checks.syntax.grammar import parse_rule, usage, with_limits
    from ondatra_tui.project.config import Config
    from ondatra_tui.project.model import Model
    from ondatra_tui.project.native import SETTINGS, model_from_text

NAMED = Model("s.a", "s", "a", "models/s/a.sql")
NOW = datetime(2026, 1, 1, tzinfo=UTC)
READINGS = (
    Measurement(3, 7),
    Measurement(0.5, 0),
    Measurement(3, 7, group=(("a", None),), expected=ExpectedRange(40, 0.1, Scale.COUNT)),
)
TIMES = Measurement("2026-01-01", temporal=True), Measurement("10:00:00", temporal=True)
FORMS = (
    ("col", "> -1.5", ""),
    ("col", "BETWEEN 1 AND 2e3", " ALLOW 0.5%"),
    ("col", "<= '2026-01-01'", " OVER LAST 1d OF ts VERSUS 7d AGO WHERE a IN (1, 'b') -- why"),
    ("COLUMNS('_id$')", "AS EXPECTED", " OVER LAST 1mo OF ts COMPLETE AFTER 0h BY a, who.b WHERE a > 0"),
    ("COLUMNS(* EXCLUDE (a))", "NOT BELOW EXPECTED(5)", " OVER LAST 1h OF who.ts"),
    ('who."e mail"', "NOT ABOVE EXPECTED", ' OVER LAST 7d OF ts BY (a, "b c")'),
)


def seeds():
    for pattern in PATTERNS.values():
        for spelling in usage(pattern):
            for column, bound, qualifier in FORMS:
                check = re.sub(r"\bcol\b", column, re.sub("OP N%?", bound, spelling).replace("OP", "<"))
                yield f"-- @audit: {check}{qualifier}\nSELECT 1"
    yield "-- @quarantine: (a, b) REFERENCES s.t(a, b) ALLOW 5\nSELECT 1"
    for name in SETTINGS:
        yield f'-- @kind: merge\n-- @{name}: (a, "b c")\n/* /* */ */ PIVOT t ON k USING sum($$v$$);'


def read(data):
    model = model_from_text(NAMED, data.decode(errors="ignore"), Config())
    assert model.query or model.problem
    for check in model.checks:
        assert (check.rule is None) == bool(check.problem)
        if check.rule:
            use(check)


def use(check):
    """A check that was understood can be judged, and keeps its history when its thresholds move."""
    text, rule = check.text, check.rule
    for measurement in READINGS + (() if PATTERNS[rule.metric.pattern].counts_rows else TIMES):
        evaluate(check, [measurement], NOW)
    if (
        all(isinstance(bound.limit, Decimal) for bound in rule.thresholds)
        and not PATTERNS[rule.metric.pattern].fixed_minimum
    ):
        limits = [Decimal(1)] * len(rule.thresholds)
        assert with_limits(text, [bound.limit for bound in rule.thresholds]) == text
        tuned = parse_rule(with_limits(text, limits))
        assert (tuned.metric.key, [bound.limit for bound in tuned.thresholds]) == (rule.metric.key, limits)


if __name__ == "__main__":
    with TemporaryDirectory() as corpus:
        for index, seed in enumerate(seeds()):
            Path(corpus, str(index)).write_text(seed)
        atheris.Setup([*sys.argv, corpus], read)
        atheris.Fuzz()
