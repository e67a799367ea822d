def test_a_warning_that_throws_on_stored_rows_spares_a_constraint_with_the_same_text(project):
    kind = ("kind: append", "unique_key: id")
    query = "FROM read_csv('a.csv', all_varchar = true)"
    project.write("a.csv", "id,v\n1,oops\n")
    project.model("s.a", query, *kind)
    project.run()
    project.write("a.csv", "id,v\n2,5\n")
    project.model("s.a", query, *kind, "constraint: CHECK (v::INT > 0)", "warning: CHECK (v::INT > 0)")
    report = project.run()
    assert (report.checks("s.a"), report["s.a"]["rows"]) == (["pass", "error"], 2)
