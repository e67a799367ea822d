"""incidents.toml as people type it."""

from datetime import date

import pytest

pytestmark = pytest.mark.portable

GOOD = '[[incident]]\nmodel = "raw"\nfirst = 2026-03-01\nlast = 2026-03-02\n'


@pytest.fixture
def shop(project):
    project.model("raw", "SELECT 1 AS id")
    project.model("mart", "FROM raw")
    return project


def real_days(project, key):
    return sorted(day.day for day in project.workspace().project().real_days(key))


def test_a_verdict_covers_the_models_downstream_unless_they_have_their_own(shop):
    mart = '[[incident]]\nmodel = "MAIN.Mart"\nfirst = 2026-03-0{}\nverdict = "{}"\n'
    shop.write("incidents.toml", mart.format(2, "False-Alarm") + mart.format(5, "real") + GOOD)
    assert (real_days(shop, "main.raw"), real_days(shop, "main.mart")) == ([1, 2], [1, 5])


@pytest.mark.parametrize("typed", ['"2026-03-01"', "'2026-3-1'", '"2026/03/01"', "2026-03-01T06:00:00"])
def test_a_file_may_have_a_bom_crlf_and_dates_in_other_forms(shop, typed):
    shop.write("incidents.toml", "\ufeff" + GOOD.replace("2026-03-01", typed).replace("\n", "\r\n"))
    assert shop.workspace().project().real_days("main.raw") == {date(2026, 3, 1), date(2026, 3, 2)}


@pytest.mark.parametrize(
    ("right", "wrong", "line", "why"),
    [
        ("2026-03-01", "2026-13-45", 4, "cannot read `first = 2026-13-45`"),
        ("2026-03-01", '"yesterday"', 4, "yesterday is not a date"),
        ("2026-03-02", "2026-02-02", 5, "the last day, 2026-02-02, is before the first"),
        ('"raw"', '"main.rew"', 3, "there is no model main.rew; did you mean main.raw?"),
        ("last", "lats", 5, "lats is none of model, first, last"),
        ("last = 2026-03-02", 'verdict = "maybe"', 5, 'a verdict is "real" or "false alarm"'),
        ("first", "# first", 2, "first is missing"),
        ("[[incident]]", "[incident]", 2, "each entry has to start with the line [[incident]]"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_costs_neither_a_load_nor_another_entry(shop, right, wrong, line, why):
    shop.write(
        "incidents.toml", "# ours\n" + GOOD.replace(right, wrong) + GOOD.replace("-0", "-1").replace("-13", "-03")
    )
    done = shop.call("run")
    assert done.exit_code == 0
    assert f"incidents.toml:{line}: ignoring an entry: {why}" in done.stderr
    assert real_days(shop, "main.mart") == [11, 12]


def test_the_watcher_rechecks_the_models_that_a_new_verdict_covers(shop):
    with shop.watch() as watching:
        watching.until("main.mart")
        shop.write("incidents.toml", GOOD)
        started = watching.event(lambda event: hasattr(event, "project") and event.project.real_days("main.mart"))
        assert started.keys == {"main.raw", "main.mart"}


def edited(shop, text, *args):
    file = shop.write("incidents.toml", text)
    shop.json("incident", *args)
    return file.read_bytes().decode()


def test_a_new_entry_follows_the_others_in_the_files_own_line_endings(shop):
    typed = "\ufeff" + f"# ours\n{GOOD}# the end".replace("\n", "\r\n")
    added = '\n\n[[incident]]\nmodel = "main.mart"\nfirst = 2026-04-01\nlast = 2026-04-01\nverdict = "false alarm"\n'
    assert edited(shop, typed, "mart", "2026-04-01", "--false-alarm") == typed + added.replace("\n", "\r\n")


def test_a_second_verdict_changes_the_entry_and_keeps_its_comments_and_its_note(shop):
    entry = '[[incident]]\nmodel = "raw"  # who\nfirst = "2026-3-1"\nverdict = "{}"  # why\nnote = "a # b"\n'
    rest = f"\n# about the next\n{GOOD.replace('03-0', '05-0')}"
    after = edited(shop, entry.format("real") + rest, "raw", "2026-03-01", "--false-alarm")
    assert after == f"{entry.format('false alarm')}last = 2026-03-01\n{rest}"


def test_a_line_of_a_note_that_looks_like_a_comment_is_none(shop):
    typed = f'{GOOD}note = """See ticket\n#12"""\n'
    assert edited(shop, typed, "raw", "2026-03-01", "2026-03-02") == f'{typed}verdict = "real"\n'


def test_clearing_an_entry_keeps_its_comments_and_the_entries_that_cannot_be_read(shop):
    broken = "[[incident]]\nfirst = 2026-13-45\n"
    typed = f'# ours\n{GOOD}note = "it\'s # no comment"  # ask Ops\n{broken}'
    assert edited(shop, typed, "raw", "2026-03-01", "2026-03-02", "--clear") == f"# ours\n# ask Ops\n{broken}"


def test_a_verdict_on_part_of_an_entry_splits_it(shop):
    edited(shop, GOOD.replace("03-02", "03-05"), "raw", "2026-03-03", "--false-alarm")
    assert real_days(shop, "main.mart") == [1, 2, 4, 5]
    shop.json("incident", "raw", "2026-03-02", "2026-03-04", "--clear")
    assert sorted(day.day for day in shop.workspace().project().judged_days["main.raw"]) == [1, 5]


@pytest.mark.parametrize("note", ['"quoted" \\ # é', "two\n[[incident]]\nlines\x1b", "a\u2028b"])
def test_any_note_reads_back(shop, note):
    shop.json("incident", "raw", "2026-03-01", "--note", note)
    assert [entry.note for entry in shop.workspace().project().verdicts.entries] == [note]
