import stat
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ondatra_tui.checks.check import Level
from ondatra_tui.checks.syntax.grammar import with_limits
from ondatra_tui.errors import RefusedError
from ondatra_tui.project.config import Config
from ondatra_tui.project.edit import add_warnings, rewrite_check
from ondatra_tui.project.native import read_model

PATH = "models/a.sql"
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
CHECKS = ["mean(é)<5", "row_count  BETWEEN 1 and 2", "x IN ('--', '😀')", "freshness(t, 1d)", "distribution(x) STABLE"]
DIRECTIVES = st.tuples(
    st.sampled_from(["-- @warning: ", "\t--@WARNING :", "/* é */ -- @Warning:  "]),
    st.sampled_from(CHECKS),
    st.sampled_from(["", "  ", " -- it's 5 \u2028"]),
).map("".join)
OTHERS = st.sampled_from(["", "-- \x0c\x85 remark", "/*\n-- @warning: mean(é)<5\n*/"])


@st.composite
def files(draw):
    lines = draw(st.permutations([draw(DIRECTIVES), "SELECT 1", *draw(st.lists(DIRECTIVES | OTHERS, max_size=4))]))
    text = "".join(line + draw(st.sampled_from(["\n", "\r\n", "\r"])) for line in lines)
    return (draw(st.sampled_from(["", "\ufeff"])) + (text.rstrip("\r\n") if draw(st.booleans()) else text)).encode()


def checks(root):
    return read_model(root, PATH, Config()).checks


def linked(root, content):
    (root / "models").mkdir()
    (root / PATH).symlink_to("../real.sql")
    (root / "real.sql").write_bytes(content)
    (root / "real.sql").chmod(0o654)
    return root


def assert_undone(edit, content):
    edit.inverse().apply()
    real = edit.root / "real.sql"
    assert (real.read_bytes(), stat.S_IMODE(real.stat().st_mode)) == (content, 0o654)
    assert (edit.root / PATH).is_symlink()
    assert {path.name for path in edit.root.iterdir()} == {"models", "real.sql"}


@SEEDED
@given(content=files(), limit=st.decimals(0, 1, places=3), level=st.sampled_from([Level.AUDIT, Level.WARNING]))
def test_an_edit_changes_one_check_and_its_undo_restores_every_byte(content, limit, level):
    with TemporaryDirectory() as folder:
        root = linked(Path(folder), content)
        *others, check = checks(root)
        limits = [limit] * len(check.rule.thresholds)
        edit = rewrite_check(root, PATH, check, level, with_limits(check.text, limits))
        edit.apply()
        *untouched, edited = checks(root)
        assert (untouched, edited.level, edited.line, edited.key) == (others, level, check.line, check.key)
        assert [bound.limit for bound in edited.rule.thresholds] == limits
        assert_undone(edit, content)


@SEEDED
@given(content=files())
def test_added_warnings_are_read_back_and_their_undo_restores_every_byte(content):
    with TemporaryDirectory() as folder:
        root = linked(Path(folder), content)
        before = [check.text for check in checks(root)]
        edit = add_warnings(root, PATH, ["a UNIQUE", "b UUID"])
        edit.apply()
        assert sorted(check.text for check in checks(root)) == sorted([*before, "a UNIQUE", "b UUID"])
        assert_undone(edit, content)


def test_an_edit_is_refused_if_its_line_changed_but_not_if_another_did(project):
    file = project.write(PATH, "--@WARNING : x > 0 -- why\nSELECT 1")
    edit = rewrite_check(project.root, PATH, checks(project.root)[0], Level.AUDIT, "x > 0")
    project.write(PATH, "--@WARNING : x > 1 -- why\nSELECT 1")
    with pytest.raises(RefusedError, match="changed since it was read"):
        edit.apply()
    project.write(PATH, "--@WARNING : x > 0 -- why\nSELECT 2")
    edit.apply()
    assert file.read_text() == "--@AUDIT : x > 0 -- why\nSELECT 2"


def test_a_read_only_file_is_left_alone(project):
    project.write(PATH, "SELECT 1").chmod(0o444)
    with pytest.raises(RefusedError, match="read-only"):
        add_warnings(project.root, PATH, ["x > 0"]).apply()
