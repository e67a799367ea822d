import subprocess

from tests.write.days import BY_DAY, DAILY, FILES, LAST, RAW, deliver, restate


def with_a_bad_day(*machines):
    for machine in machines:
        machine.model("raw", f"{FILES} WHERE d > {LAST}", *RAW)
        machine.model("daily", DAILY, "kind: append", *BY_DAY)
        deliver(machine, 0, v=16)
        machine.run()
        deliver(machine, 0)


def test_a_restatement_is_one_snapshot_and_another_machine_sees_every_model_of_it(project, rival):
    with_a_bad_day(project, rival)
    commits = len(project.commits())
    assert restate(project, "raw", 0).code == 0
    assert len(project.commits()) == commits + 1
    assert (rival.run().written(), rival.column("SELECT v FROM daily")) == (set(), [30])


def test_a_restatement_starts_over_if_another_writer_commits_first(project, rival, before_commit):
    with_a_bad_day(project, rival)
    deliver(rival, 1)
    before_commit(lambda: subprocess.run(rival.command("run"), capture_output=True, check=True))
    assert restate(project, "raw", 0)["main.daily"]["rows"] == 2
    assert project.column("SELECT v FROM daily") == [30, 30]
