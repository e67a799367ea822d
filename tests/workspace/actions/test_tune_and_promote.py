import pytest

DAYS = "SELECT DATE '2026-01-01' + i::INT AS d, IF(i = 10, 900, 100 + i % 5) AS x FROM range(60) t(i)"
MEAN = "warning: mean(x) BETWEEN 0 AND 500 OVER LAST 1d OF d"


def test_a_warning_that_fired_is_tuned_judged_promoted_and_demoted(project):
    file = project.model("s.e", DAYS, MEAN, "warning: x NOT NULL")
    project.model("s.below", "FROM s.e")
    project.json("backtest", "s.e")
    (now,) = project.json("tune", "s.e", "mean")
    assert (now["observations"], now["breaches"], now["readiness"]) == (60, 1, "review")
    assert 80 <= now["suggested"][0] <= 100 and 104 <= now["suggested"][1] <= 125
    assert project.json("tune", "s.e", "mean", "--to", "0", "--to", "103")[0]["breaches"] == 13
    refused = project.call("promote", "s.e", "mean")
    assert refused.exit_code == 1 and "2026-01-11 need a verdict" in refused.stderr and MEAN in file.read_text()
    project.json("incident", "s.e", "2026-01-11")
    (done,) = project.json("promote", "s.e", "mean")
    assert (done["level"], done["blocked"], done["rolled_back"]) == ("audit", ["s.below"], ["2026-01-11T00:00:00Z"])
    assert project.json("promote", "s.e", "2")[0]["level"] == "constraint"
    project.json("demote", "s.e", "mean")
    project.json("incident", "s.e", "2026-01-11", "--clear")
    assert MEAN in file.read_text() and project.json("tune", "s.e", "mean")[0]["readiness"] == "review"


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("x NOT NULL WHERE x > 0", "5", "x NOT NULL ALLOW 5 WHERE x > 0"),
        ("x NOT NULL ALLOW 5", "0.5%", "x NOT NULL ALLOW 0.5%"),
        ("freshness(d, 24h)", "36h", "freshness(d, 36h)"),
        ("row_count_change < 20%", "7.5%", "row_count_change < 7.5%"),
        ("min(x)  >  0 -- not 0", "-5", "min(x)  >  -5 -- not 0"),
    ],
)
def test_tune_writes_the_threshold_and_nothing_else(project, before, value, after):
    file = project.write("models/s/e.sql", f"\ufeff--  @warning: {before}\r\n{DAYS}")
    project.json("tune", "s.e", "1", "--to", value, "--write")
    assert file.read_bytes().decode() == f"\ufeff--  @warning: {after}\r\n{DAYS}"


def test_a_refusal_says_why_and_leaves_the_file_alone(project):
    file = project.model("s.e", DAYS, "warning: max(x) < 9", "warning: min(x) > 0", "warning: reconcile_count(s.below)")
    project.model("s.below", "FROM s.e")
    project.run()
    before = file.read_bytes()
    for args, code, said in [
        ("promote s.e max", 1, "failing now"),
        ("promote s.e min", 1, "collecting"),
        ("promote s.e reconcile --force", 1, "cycle"),
        ("promote s.e min --force --to constraint", 1, "only be an audit"),
        ("demote s.e min", 1, "already a warning"),
        ("tune s.e min --write", 1, "no suggestion"),
        ("tune s.e min --to 3h --write", 2, "no threshold"),
        ("tune s.e min --to 1 --to 2", 2, "1 threshold"),
        ("tune s.e (x)", 2, "min(x) > 0"),
        ("tune s.nope min", 2, "s.below"),
        ("tune s.* min", 2, "s.below"),
        ("incident s.e 1999-01-01 --clear", 1, "no verdict"),
        ("incident s.e 1999-01-02 1999-01-01", 2, "before the first"),
    ]:
        done = project.call(*args.split())
        assert (done.exit_code, said in done.stderr, file.read_bytes()) == (code, True, before), args
    assert project.json("promote", "s.e", "max", "--force")[0]["level"] == "audit"
