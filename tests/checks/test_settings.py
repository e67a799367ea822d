"""The settings in config/ are for users' queries, and change no check's value."""

import pytest

from tests.harness import Project

QUERY = """SELECT i * (i % 50 <> 7)::INT AS id, nullif(i + i % 3, 90) AS ends, (i * i % 1009)::DECIMAL(38, 20) AS x,
    DATE '2026-01-01' + (i // 300)::INT AS day FROM range(1500) t(i)"""
CHECKS = [
    "id SEQUENTIAL",
    "(id, ends) NO_OVERLAP",
    "percentile(x, 0.9) > 0",
    "percentile(id, 0.9) > 0",
    "distribution(x) STABLE(0.5) OVER LAST 1d OF day",
    "row_count > 0 OVER LAST 2d OF day",
]


def values(project):
    project.model("s.a", QUERY, *(f"warning: {check}" for check in CHECKS))
    project.json("backtest", "s.a")
    return [(point["text"], point["value"]) for point in project.json("history", "s.a")]


@pytest.mark.parametrize(
    "setting", ["default_order = 'desc'", "default_null_order = 'nulls_first'", "integer_division = true"]
)
def test_a_setting_changes_no_value(tmp_path, setting):
    plain, changed = Project(tmp_path / "plain"), Project(tmp_path / "changed")
    changed.write("config/setting.sql", f"SET {setting};")
    assert values(changed) == values(plain)
