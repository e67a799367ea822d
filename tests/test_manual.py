"""The README and docs/ say what the product does. Patterns, commands and keys are tested beside their own code."""

import re
import shlex
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from click.testing import CliRunner

from ondatra_tui.cli import main

ROOT = Path(__file__).parents[1]
DOCS = sorted(ROOT.glob("docs/*.md"))
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *DOCS]
_BLOCK = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return [text for found, text in _BLOCK.findall(read(page)) if found == language]


def prose(page):
    return _BLOCK.sub("", read(page))


def links(page):
    return re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_images_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\((docs/.*?)\)", read("README.md"))
    assert sorted(ROOT / each for each in listed) == DOCS


def test_ci_runs_the_readmes_test_command():
    [command] = [block.strip() for block in blocks("README.md", "sh") if "pytest" in block]
    assert command in [line.removesuffix(" || exit") for line in read(".ci/run").splitlines()]


def squeezed(text):
    return " ".join(text.split())


def type_commands(transcript, monkeypatch):
    """Each line that is shown under a command has to be in its output, and only a shown failure may exit with 1."""
    for step in re.split(r"(?m)^\$ ", transcript)[1:]:
        command, *shown = step.splitlines()
        program, *arguments = shlex.split(command)
        if program == "cd":
            monkeypatch.chdir(*arguments)
            continue
        assert program == "ondatra-tui"
        folder = Path.cwd()
        done = CliRunner().invoke(main, arguments, catch_exceptions=False)
        monkeypatch.chdir(folder)  # the engine moves into the project, which would not move a shell
        assert done.exit_code == any(line.startswith(("✗", "error:")) for line in shown), done.output
        assert [line for line in shown if squeezed(line) not in squeezed(done.output)] == [], done.output


def apply_diff(diff):
    header, *lines = diff.splitlines()
    file = Path(header.removeprefix("--- "))
    before, after = ("\n".join(line[1:] for line in lines if line[0] in signs) for signs in (" -", " +"))
    text = file.read_text(encoding="utf-8")
    assert before in text
    file.write_text(text.replace(before, after), encoding="utf-8")


def test_the_tour_goes_as_it_is_told(monkeypatch):
    yesterday = datetime.now(UTC).date() - timedelta(1)
    for language, block in _BLOCK.findall(read("docs/tour.md").replace("DAY", str(yesterday))):
        if language == "diff":
            apply_diff(block)
        else:
            type_commands(block, monkeypatch)
    [query] = blocks("docs/storage.md", "sqlite")
    with closing(sqlite3.connect(".ondatra/history.sqlite")) as history:
        assert len(history.execute(query).fetchall()) == 60


def test_the_readmes_model_loads_a_good_day_and_rolls_back_a_bad_one(project):
    header = "order_id,customer_id,placed_at,status,amount\n"
    project.write("models/raw/orders.sql", *blocks("README.md", "sql"))
    project.write("data/orders/1.csv", f"{header}1,7,2024-01-01 09:00:00,paid,60\n")
    assert project.run().checks("raw.orders") == ["pass", "pass", "pass"]
    project.write("data/orders/2.csv", f"{header}2,7,2024-01-02 09:00:00,paid,6000\n")
    assert project.run().checks("raw.orders") == ["pass", "fail", "fail"]
    assert project.column("SELECT order_id FROM raw.orders") == [1]


def test_the_examples_about_models_run(project):
    orders, config = blocks("docs/models.md", "sql")
    events, _ = blocks("docs/loads.md", "sql")
    project.write("models/raw/orders.sql", orders)
    project.write("config/settings.sql", config)
    project.write("models/events.sql", events)
    project.model("net", "SELECT net(amount) AS net FROM raw.orders")
    project.write("data/orders/1.csv", "id,amount\n1,50\n")
    (project.root / "events").mkdir()
    for day in (1, 2):
        project.sql(f"COPY (SELECT TIMESTAMP '2024-01-0{day}' AS created_at) TO '{project.root}/events/{day}.parquet'")
        report = project.run()
        assert (report.code, report["main.events"]["rows"]) == (0, day)
    assert report.checks("raw.orders") == ["pass", "pass", "pass"]
    assert project.column("FROM net") == [40]


def test_the_example_about_feeds_stops_a_short_day_and_sets_a_bad_row_aside(project):
    def deliver(day, amounts):
        rows = (f"{day * 1000 + nth},2024-01-{day:02},web,{amount}\n" for nth, amount in enumerate(amounts))
        project.write(f"data/orders/{day}.csv", "id,day,shop,amount\n" + "".join(rows))

    project.write("models/raw/orders.sql", *blocks("docs/feeds.md", "sql"))
    for day in range(1, 21):
        deliver(day, [50] * 400)
    assert project.run().code == 0
    deliver(21, [50] * 250)
    assert project.run()["raw.orders"]["rolled_back"]
    deliver(21, [-1] + [50] * 399)
    report = project.run()
    assert (report.code, report["raw.orders"]["quarantined"]) == (0, 1)


def test_the_example_about_checks_runs(project):
    project.model("raw.orders", "SELECT 1 AS id, 50 AS total, DATE '2024-01-01' AS ordered_at")
    project.write("models/checked.sql", *blocks("docs/checks.md", "sql"))
    assert project.run().checks("main.checked") == ["pass", "skipped", "pass"]


def test_the_commands_about_tuning_end_in_an_audit(project):
    days = "SELECT DATE '2013-01-01' + day::INT AS day FROM range(60) t(day), range(110) u(n) WHERE n < 100 + day % 9"
    file = project.model("raw.flights", days)
    [commands] = blocks("docs/tuning.md", "sh")
    for command in commands.splitlines():
        done = project.call(*shlex.split(command, comments=True)[1:])
        assert done.exit_code == 0, done.output
    assert "-- @audit: row_count" in file.read_text()
