"""The rules for files hold through the views and tables between the files and an incremental model."""

import pytest

from tests.sources.feeds import KEYED, MERGE

pytestmark = pytest.mark.parametrize("kind", ["kind: view", "kind: table"])


def staged(project, kind, *directives, query="FROM 'in/*.csv'", between="FROM files"):
    project.model("files", query, kind)
    project.model("clean", between, kind)
    project.model("o", "FROM clean", *directives)
    project.write("in/1.csv", "id,v,amount\n1,1,10\n2,1,20\n")
    assert project.run().code == 0


def copy(project):
    project.write("in/copy.csv", (project.root / "in/1.csv").read_text())


def test_a_merge_keeps_the_values_of_a_column_that_new_files_lack(project, kind):
    staged(project, kind, *MERGE, "incremental: v")
    project.write("in/2.csv", "id,v\n1,2\n")
    project.run("clean")
    project.write("in/3.csv", "id,v,amount\n2,2,30\n")
    project.run()
    assert project.sql("FROM o ORDER BY id") == [(1, 2, 10), (2, 2, 30)]


def test_a_lacking_column_that_reaches_a_merge_under_another_name_stops(project, kind):
    staged(project, kind, *MERGE, "incremental: v", between="SELECT id, v, amount AS total FROM files")
    project.write("in/2.csv", "id,v\n1,2\n")
    for _ in range(2):
        assert "union_by_name" in project.run("o")["main.files"]["message"]
    assert project.column("SELECT total FROM o ORDER BY id") == [10, 20]


@pytest.mark.parametrize("directives", [("kind: append",), ("kind: partition", "group_key: v")])
def test_a_copy_stops_a_load_without_a_unique_key(project, kind, directives):
    staged(project, kind, *directives)
    copy(project)
    assert "in/copy.csv is a copy of in/1.csv" in project.run()["main.files"]["message"]
    assert project.column("SELECT count(*) FROM o") == [2]


def test_a_copy_stops_once_a_load_without_a_unique_key_reads_it(project, kind):
    staged(project, kind, *KEYED)
    project.model("checked", "SELECT 1 AS id", "kind: append", "constraint: id REFERENCES clean(id)")
    copy(project)
    assert project.run().code == 0
    project.model("new", "FROM clean", "kind: append")
    assert "is a copy of" in project.run()["main.files"]["message"]


def test_a_copy_loads_if_the_filename_is_read(project, kind):
    staged(project, kind, "kind: append", query="SELECT *, filename FROM 'in/*.csv'")
    copy(project)
    assert project.run()["main.o"]["rows"] == 4
