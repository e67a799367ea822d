"""A held model's remedies are stored apart from its message."""

from datetime import UTC, datetime

import pytest

from ondatra_tui.history.database import History
from ondatra_tui.history.runs import latest_results, record_run
from ondatra_tui.results import ModelResult, Remedy, Status

HELD = ModelResult("a", "a", "a.sql", Status.HELD, message="a exists.", remedies={Remedy.FULL_REFRESH: "replaces it"})
PRINTED = "a exists.\n`ondatra-tui run a --full-refresh` replaces it."


@pytest.mark.parametrize("format_1", [False, True])
def test_a_held_result_reads_back_with_each_command_once(tmp_path, format_1):
    with History(tmp_path / "h.sqlite").writing() as db:
        record_run(db, datetime.now(UTC), "run", 0, [HELD])
        if format_1:
            db.execute("UPDATE results SET message = ?, remedies = ?", (PRINTED, '["full-refresh"]'))
        result = latest_results(db)["a"]
    assert result == HELD
    assert result.message_with_commands == PRINTED
