"""A held model's remedies are stored apart from its message."""

from datetime import UTC, datetime

from ondatra_tui.history.database import History
from ondatra_tui.history.runs import latest_results, record_run
from ondatra_tui.results import ModelResult, Remedy, Status

HELD = ModelResult("a", "a", "a.sql", Status.HELD, message="a exists.", remedies={Remedy.FULL_REFRESH: "replaces it"})
PRINTED = "a exists.\n`ondatra-tui run a --full-refresh` replaces it."


def test_a_held_result_reads_back_with_each_command_once(tmp_path):
    with History(tmp_path / "h.sqlite").writing() as db:
        record_run(db, datetime.now(UTC), "run", 0, [HELD])
        result = latest_results(db)["a"]
    assert result == HELD
    assert result.message_with_commands == PRINTED
