"""Which models the watcher's queue holds to be due."""

import math
from contextlib import closing

from ondatra_tui.workspace.watch.run_queue import RunQueue
from ondatra_tui.workspace.workspace import Workspace


def test_a_model_waits_for_the_later_of_two_arriving_files_unless_it_is_saved(project):
    project.model("s.early", "SELECT 1 AS a")
    project.model("s.late", "SELECT 1 AS b")
    project.model("s.both", "FROM s.early, s.late")
    with closing(Workspace(project.root)) as workspace:
        models = workspace.project()
    queue = RunQueue()
    queue.postpone(["s.early", "s.both"], 0)
    queue.postpone(["s.late", "s.both"], math.inf)
    assert queue.due(models) == {"s.early"}
    queue.add(["s.both"])
    assert queue.due(models) == {"s.early", "s.both"}
    queue.drop({"s.early", "s.both"})
    queue.add(["s.early"])
    assert queue.due(models) == {"s.early", "s.both"}
