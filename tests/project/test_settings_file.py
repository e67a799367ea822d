"""ondatra.toml."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from ondatra_tui.project.settings import read_settings
from tests.harness import Project, count

pytestmark = pytest.mark.portable


def test_it_names_the_database_and_the_history_and_options_win(tmp_path):
    project = Project(tmp_path)
    project.model("s.t", count(1))
    project.write("ondatra.toml", 'database = "shop.duckdb"\nhistory = "runs.sqlite"')
    assert project.run().code == project.run("--database", tmp_path / "other.duckdb").code == 0
    assert {"shop.duckdb", "other.duckdb", "runs.sqlite"} <= {path.name for path in tmp_path.iterdir()}
    assert not (tmp_path / "ondatra.duckdb").exists()


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('\nholiday = ["US"]', "ondatra.toml:2: holiday is not a setting"),
        ('holidays = [\n"US",\n"Narnia"]', "ondatra.toml:3: Narnia is neither"),
        ('holidays = ["27.11.2026"]', "ondatra.toml:1: 27.11.2026 is neither"),
        ("database = 5", "database takes a path"),
        ("database = shop.duckdb", "line 1"),
    ],
)
def test_a_mistake_is_named_with_its_line(project, text, said):
    project.write("ondatra.toml", text)
    done = project.call("run")
    assert done.exit_code == 2 and said in done.stderr


def test_the_holidays_package_is_imported_only_for_a_country(tmp_path):
    (tmp_path / "ondatra.toml").write_text('holidays = ["2026-11-27"]')
    script = (
        "import pathlib, sys; from ondatra_tui.project.settings import read_settings; "
        "read_settings(pathlib.Path(sys.argv[1])); print('holidays' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True).strip() == "False"


@pytest.mark.parametrize(
    ("entry", "day"),
    [("DE-Augsburg", "08-08"), ("de-by", "01-06"), ("Germany-bayern", "01-06"), ("US-california", "03-31")],
)
def test_a_region_is_found_by_its_code_or_name_in_any_case(tmp_path, entry, day):
    (tmp_path / "ondatra.toml").write_text(f'holidays = ["{entry}"]')
    assert read_settings(tmp_path).holiday(date.fromisoformat(f"2026-{day}"))


def test_threads_that_ask_for_holidays_at_once_all_find_them(tmp_path):
    (tmp_path / "ondatra.toml").write_text('holidays = ["US"]')
    days = [date(year, 12, 25) for year in range(1980, 2030) for _ in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(read_settings(tmp_path).holiday, days))
    finally:
        sys.setswitchinterval(interval)
