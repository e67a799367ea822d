import json
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import click
import pytest

from ondatra_tui.cli import main
from tests.harness import count

URL = "https://ann:hunter2@example.invalid/a"
NASTY = (
    f"SELECT DATE '2026-01-01' + i::INT AS d, '{URL}' || i AS url, chr(27) || ']0;t' AS \"e\x1b]0\" FROM range(12) t(i)"
)
COMMANDS = ["run", "backtest s.a", "status", "history s.a", "history s.a 2", "tune s.a 1", "suggest s.a",
            "incident s.a 2026-01-02", "promote s.a 1 --force", "demote s.a 1"]  # fmt: skip


@pytest.mark.parametrize("as_json", [False, True])
def test_no_command_shows_or_keeps_a_credential_or_an_escape_code(project, as_json):
    checks = f"url IN ('{URL}')", "max(url) < 'a'", "distribution(url) STABLE OVER LAST 1d OF d", "url::INT > 0"
    project.model("s.a", NASTY, *(f"warning: {each}" for each in checks))
    for args in [*map(str.split, COMMANDS), ["sql", "FROM s.a"], ["run", "--junit", project.root / "j.xml"]]:
        done = project.call(*args, *["--json"] * as_json)
        assert done.exit_code == 0 and done.stdout, args
        assert "hunter2" not in done.output and "\x1b" not in done.output, args
        assert not as_json or all(isinstance(json.loads(line), dict) for line in done.stdout.splitlines())
    for file in [project.root / "j.xml", *project.root.glob(".ondatra/history*")]:
        assert b"hunter2" not in file.read_bytes(), file


def test_selectors_choose_what_runs(project):
    for name, query in {"s.a": count(1), "s.b": "FROM s.a", "s.c": "FROM s.b", "t.d": count(1)}.items():
        project.model(name, query)
    for selector, names in {"s.b": "ab", "s.b+": "abc", "t.*": "d", "models/s/a.sql": "a"}.items():
        assert sorted(name[-1] for name in project.run(selector)) == list(names)


def test_exit_codes_and_junit_tell_the_same(project):
    project.model("s.a", "SELECT 'a private row' AS x", "warning: x LENGTH < 3")
    assert [project.run(*args).code for args in ([], ["--strict"], ["nope"], ["--full-refresh"])] == [0, 1, 2, 2]
    project.model("s.a", "SELECT 'a private row' AS x", "audit: x LENGTH < 3")
    assert project.run("--junit", project.root / "j.xml").code == project.call("status").exit_code == 1
    assert ElementTree.parse(project.root / "j.xml").getroot().get("failures") == "1"
    assert "private" not in (project.root / "j.xml").read_text()


def test_sql_only_reads(project):
    project.model("s.a", count(2))
    project.run()
    for statement in ("DELETE FROM s.a", "SELECT 1; DROP TABLE s.a", "COPY s.a TO 'out.csv'", ""):
        assert project.call("sql", statement).exit_code != 0
    assert project.json("sql", "FROM s.a") == [{"id": 0}, {"id": 1}] and not (project.root / "out.csv").exists()


def test_init_makes_a_project_that_runs_and_overwrites_none(project):
    assert {"created": "models/raw/orders.sql"} in project.json("init")
    assert project.run("--strict").code == 0 and project.call("init").exit_code == 1


@pytest.mark.parametrize("width", [80, 120])
def test_status_fits_the_screen(project, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    project.model("s.a", count(2), f"warning: id >= 0 WHERE {' AND '.join(['id < 100'] * 20)}")
    project.run()
    lines = project.call("status").stdout.splitlines()
    assert max(map(len, lines)) <= width and any("collecting" in line for line in lines)


def test_demo_off_a_terminal_prints_where_the_shop_stands(project, tmp_path):
    done = project.call("demo", tmp_path / "shop")
    assert done.exit_code == 0 and "ready" in done.stdout and "noisy" in done.stdout


def test_a_run_imports_none_of_the_slow_libraries(project):
    project.model("s.a", count(2), "warning: row_count > 0")
    project.call("status")  # sqlite-utils makes the history's tables
    python, *rest = project.command("run")
    imports = subprocess.run([python, "-X", "importtime", *rest], capture_output=True, text=True, check=True).stderr
    assert "sqlite3" in imports and "sqlite_utils" not in imports and "textual" not in imports


def test_every_command_and_option_is_documented():
    page = (Path(__file__).parents[2] / "docs/commands.md").read_text(encoding="utf-8")
    general, *rest = page.split("\n### ")
    sections = {section.split()[0]: section for section in rest}
    context = click.Context(main)
    commands = {name: main.get_command(context, name) for name in main.list_commands(context)}
    for name, command in {"": main, **commands}.items():
        for option in (each for each in command.params if isinstance(each, click.Option) and not each.hidden):
            assert f"`{option.opts[0]}" in (sections[name] if name and option.name != "as_json" else general)
    assert sections.keys() == commands.keys()
