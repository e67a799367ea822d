import re
from pathlib import Path

from ondatra_tui.checks.patterns import PATTERNS
from ondatra_tui.checks.syntax.grammar import parse_rule
from ondatra_tui.project.project import Loader

PAGE = (Path(__file__).parents[2] / "docs/checks.md").read_text(encoding="utf-8")
EXAMPLES = [
    example
    for table in re.findall(r"(?m)^\| Example .*\n.*\n((?:\|.*\n)+)", PAGE)
    for row in table.splitlines()
    for example in re.findall(r"`(.+?)`", row.split("|")[1])
]


def test_every_pattern_has_an_example():
    assert {parse_rule(example).metric.pattern for example in EXAMPLES} == PATTERNS.keys()


def test_every_qualifier_has_an_example():
    assert all(any(word in example for example in EXAMPLES) for word in ("ALLOW", "OVER LAST", "VERSUS", "WHERE"))


def test_every_example_can_be_read(project):
    project.model("examples", "SELECT 1", *(f"audit: {example}" for example in EXAMPLES))
    for number, block in enumerate(re.findall(r"(?s)```sql\n(.*?)```", PAGE)):
        project.model(f"block{number}", block)
    models = Loader(project.root).load().models.values()
    assert len(models) > 1
    assert [each.problem for model in models for each in (model, *model.checks) if each.problem] == []
