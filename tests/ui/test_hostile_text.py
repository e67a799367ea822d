"""Users' text stays text."""

import pytest
from rich.cells import cell_len

from tests.ui.driver import dashboard

NAME = "[red]名😀[bold]"
VALUES = ["'[/red]'", "chr(27) || '[31mloud'", "'[@click=app.quit]x[/]'", "'漢字😀'", "repeat('long', 2500)"]
QUERY = f"""SELECT DATE '2024-01-01' + (i // 5)::INT AS day, [{", ".join(VALUES)}][i % 5 + 1] AS "[/red]",
    'postgres://me:hunter2@host/db' AS address FROM range(60) t(i) -- \x1b[2J"""


def assert_unharmed(user):
    assert not any(bad in user.screen for bad in ("\x1b", "\x07", "hunter2"))
    for strip in user.strips:
        assert cell_len(strip.text) == user.app.size.width
        for segment in strip:
            assert not (segment.style and "@click" in segment.style.meta)
            assert not (segment.style and segment.style.color and segment.style.color.name in {"red", "#ff0000"})


@pytest.mark.parametrize("colour", [True, False])
async def test_markup_escape_codes_and_wide_text_show_as_they_are_on_every_screen(project, monkeypatch, colour):
    if not colour:
        monkeypatch.setenv("NO_COLOR", "1")
    check = "warning: \"[/red]\" IN ('[/red]x', '\x1b]0;title\x07') OVER LAST 1d OF day"
    project.model(NAME, QUERY, check, f"description: [/]\x1b[1m{'w' * 10_000}")
    project.json("backtest", f"models/{NAME}.sql")
    tour = [
        ([], [f"2 Checks · main.{NAME}", "[/]\\x1b[1m", "\\x1b]0;title\\x07"]),
        (["]"], ["[Drift]", "漢字😀"]),
        (["]"], [" offending rows · ", "\\x1b[31mloud", "[@click=app.quit]x[/]", "longlong", "***@"]),
        (["3", "enter"], ["Row 1 of", "[/red]"]),
        (["escape", "1", ":", "enter"], ["the stored tables", "\\x1b[31mloud", "***@"]),
        (["escape"], ["[Rows]"]),
        (["]", "]"], ["[Runs]", "first build"]),
        (["]"], ["[SQL]", "'[/red]x'"]),
        (["t"], [f"Tune · main.{NAME}"]),
        (["P"], ['+ -- @audit: "[/red]"']),
        (["escape", "escape", "w"], [f"Trend · main.{NAME}"]),
        (["escape", "ctrl+p", "["], [f"Go to main.{NAME}"]),
        (["escape", "/", "[", "/", "]", "enter"], ["/[/] 0 of 1"]),
    ]
    async with dashboard(project) as user:
        for keys, shown in tour if colour else tour[:3]:
            await user.press(*keys)
            await user.sees(*shown)
            assert_unharmed(user)


async def test_an_error_made_of_markup_and_escape_codes_is_text_too(project):
    project.model("a", "SELECT error('[/red]' || chr(27) || '[31m' || repeat('x', 10000))")
    async with dashboard(project, size=(80, 24)) as user:
        await user.sees("[/red]\\x1b[31m", "[SQL]", "q quit")
        assert_unharmed(user)


async def test_a_password_is_masked_before_its_line_is_cut(project):
    project.model("a", f"SELECT 1 AS id -- {'x' * 960} postgres://me:hunter2{'2' * 50}@host/db")
    async with dashboard(project, size=(1400, 24)) as user:
        await user.press("[", "[")
        await user.sees("[SQL]", "postgres://")
        assert_unharmed(user)
