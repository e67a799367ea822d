from ondatra_tui.sql.references import Dependencies, ParseCache


def ask(memo, keys):
    """Gives the keys that it did not know."""
    unknown = []

    def read(key):
        unknown.append(key)
        return Dependencies(tables=(key,))

    assert [memo.get(key, read).tables for key in keys] == [(key,) for key in keys]
    return unknown


def test_a_whole_project_is_kept_however_large(tmp_path):
    keys = [f"query {number}" for number in range(6000)]
    for unknown in (keys, []):
        memo = ParseCache()
        with memo.persisted_to(tmp_path / "parses.json"):
            assert ask(memo, keys) == unknown


def test_old_edits_are_forgotten(tmp_path):
    memo = ParseCache()
    with memo.persisted_to(tmp_path / "parses.json"):
        ask(memo, ["first"])
    for number in range(500):
        ask(memo, [f"edit {number}"])
    assert ask(memo, ["edit 0", "edit 499"]) == ["edit 0"]
