"""Notes and long names on a small screen."""

from dataclasses import replace

from ondatra_tui.results import Note, NoteKind
from tests.harness import count
from tests.ui.driver import dashboard


async def test_a_long_note_is_wrapped_and_marks_its_model_until_the_next_write(project):
    project.model("s.a", count(2))
    async with dashboard(project, size=(80, 24)) as user:
        controller = user.app.controller
        await user.until(lambda: "s.a" in controller.state.results)
        quiet = replace(controller.state.results["s.a"], written=False)
        controller.watcher.listener(
            replace(quiet, notes=(Note(NoteKind.ROWS, "some rows were left out " * 6 + "THE-END"),))
        )
        controller.watcher.listener(quiet)
        await user.sees("s.a*", "THE-END")
        project.model("s.a", count(3))
        await user.sees("3 rows", without=["s.a*", "THE-END"])


async def test_long_notes_leave_room_for_the_chart(project):
    project.model("s.a", count(2), *(f"warning: row_count < {limit}" for limit in range(10, 15)))
    async with dashboard(project, size=(80, 24)) as user:
        controller = user.app.controller
        notes = (Note(NoteKind.ROWS, "some rows were left out " * 20),)
        controller.watcher.listener(replace(controller.state.results["s.a"], notes=notes))
        await user.sees("left out", "└─", without=["Too small to chart"])


async def test_a_narrow_list_shortens_the_schema_and_not_the_name(project):
    for name in ("stg_orders", "stg_order_items", "stg_payments"):
        project.model(f"staging.{name}", count(1))
    async with dashboard(project, size=(80, 24)) as user:
        await user.sees("✓ stag….stg_orders", "✓ stg_order_items", "✓ st….stg_payments")
