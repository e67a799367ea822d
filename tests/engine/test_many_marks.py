"""The marks that the state keeps are limited in number."""

from ondatra_tui.engine import cache


def test_more_accepted_windows_than_marks_are_kept_stay_accepted(project, monkeypatch):
    monkeypatch.setattr(cache, "_KEPT_MARKS", 3)
    project.model("s.a", "FROM src", "kind: append", "unique_key: day", "audit: max(x) < 5 OVER LAST 1d OF day")
    project.sql("CREATE TABLE src AS SELECT DATE '2024-01-01' AS day, 1 AS x")
    project.run()
    project.sql("INSERT INTO src SELECT DATE '2024-01-02' + i::INT, 9 FROM range(8) t(i)")
    assert project.run("s.a", "--accept", "max(x)").code == 0
    assert project.run().code == 0
    project.sql("INSERT INTO src VALUES ('2024-01-10', 1)")
    assert project.run().written() == {"s.a"}
