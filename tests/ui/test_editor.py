from pathlib import Path

import pytest

from ondatra_tui.errors import RefusedError
from ondatra_tui.ui import editor as editor_module
from ondatra_tui.ui.editor import editor_command

FILE = Path("/shop/models/a b; c.sql")


@pytest.fixture(autouse=True)
def _no_editor(monkeypatch):
    monkeypatch.delenv("VISUAL", raising=False)
    monkeypatch.delenv("EDITOR", raising=False)


def install(project, monkeypatch, name):
    program = project.write(name, "")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(project.root))
    return str(program)


@pytest.mark.parametrize(
    ("editor", "arguments"),
    [
        ("nvim", ["+7", str(FILE)]),
        ("code --wait", ["--wait", "--goto", f"{FILE}:7"]),
        ("hx", [f"{FILE}:7"]),
        ("pycharm", ["--line", "7", str(FILE)]),
    ],
)
def test_each_editor_is_told_the_line_in_its_own_way(project, monkeypatch, editor, arguments):
    program = install(project, monkeypatch, editor.split()[0])
    monkeypatch.setenv("EDITOR", editor)
    assert editor_command(FILE, 7) == [program, *arguments]


@pytest.mark.parametrize("editor", ["no-such-editor", "vi 'unclosed"])
def test_an_editor_that_cannot_be_started_is_refused(monkeypatch, editor):
    monkeypatch.setenv("EDITOR", editor)
    with pytest.raises(RefusedError, match="EDITOR"):
        editor_command(FILE, 1)


def test_visual_wins_over_editor(project, monkeypatch):
    program = install(project, monkeypatch, "my editor")
    monkeypatch.setenv("EDITOR", "vi")
    monkeypatch.setenv("VISUAL", program)
    assert editor_command(FILE, 1)[0] == program


def test_windows_keeps_backslashes_and_falls_back_on_notepad(project, monkeypatch):
    monkeypatch.setattr(editor_module, "_WINDOWS", True)
    notepad = install(project, monkeypatch, "notepad")
    assert editor_command(FILE, 1) == [notepad, str(FILE)]
    program = install(project, monkeypatch, r"C:\My Tools\vim.exe")
    monkeypatch.setenv("EDITOR", r'"C:\My Tools\vim.exe" -u C:\vimrc')
    assert editor_command(FILE, 1)[:3] == [program, "-u", r"C:\vimrc"]


def test_a_batch_file_is_not_given_a_path_that_it_would_run(project, monkeypatch):
    monkeypatch.setenv("EDITOR", install(project, monkeypatch, "code.cmd"))
    with pytest.raises(RefusedError, match="batch file"):
        editor_command(Path("/shop/a&b.sql"), 1)
