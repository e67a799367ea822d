"""A value that a guessed type would change stays text or gets a note, and an ordinary one gets its type."""

import pytest

KEYED = ("kind: append", "unique_key: id")
SAMPLE = 21000  # more rows than DuckDB guesses from


def deliver(project, *columns, first=0, path="d.csv"):
    """Writes the lists as the columns v0, v1 and so on, and returns the model's line."""
    lines = [["id", *(f"v{index}" for index in range(len(columns)))]]
    lines += [[str(id_), *row] for id_, row in enumerate(zip(*columns, strict=True), first)]
    project.write(path, "".join(",".join(line) + "\n" for line in lines))
    return project.run()["main.o"]


def types(project):
    return list(project.sql("SELECT typeof(COLUMNS('^v')) FROM o LIMIT 1")[0])


def noted(line):
    """The columns whose notes name the file and the option that keeps them as text."""
    notes = [note for note in line["notes"] if note.startswith("d.csv: ")]
    return [index for index in range(30) if any(f"{{'v{index}': 'VARCHAR'}}" in note for note in notes)]


CODES = [
    *[("1E5", "12E3"), ("1001", "12e3"), ("0x1F", "0x2A"), ("10", "0b11"), ("-007", "5"), ("1.5", "12E345")],
    *[("Nan", "Nan"), ("Infinity", "Infinity"), ("epoch", "epoch"), ("1.5", "1e-400")],
    *[("1e5", "12e3"), ("+1.25E+02", "-4.5E-01"), ("2026-06-01 10:00:00 ART", "2026-06-02 10:00:00 ART")],
    *[("1.5", "12345678901234567891"), ("1.5", "1234567890123456.78"), ("1-2-3", "4-5-6"), ("1234-5-6", "123-4-5")],
    *[("13/02/26 10:00", "14/02/26 10:00"), ("2026-06-01 10:00:00 BST", "2026-06-02 10:00:00 BST")],
]


def test_codes_in_a_first_delivery_stay_text_with_a_note(project):
    project.model("o", "FROM 'd.csv'")
    line = deliver(project, *CODES)
    assert project.sql("SELECT * EXCLUDE (id) FROM o ORDER BY id") == list(zip(*CODES, strict=True))
    assert noted(line) == list(range(len(CODES)))


def test_codes_after_the_sample_stay_text_with_a_note(project):
    late = [("10", code) for code in ["1E5", "0x1F", "1_000", "+4915112345678", "-007"]]
    late += [("1.5", code) for code in ["007", "01.10", "1_0.5", "1.5e999", "1.5E-999", "+49", "12345678901234567891"]]
    late += [("1" * 20, "1.5"), ("1" * 45, "1.5")]
    late += [("10:00:00", "12:30:00+02"), ("2026-01-02", "2026-01-02 abc")]
    late += [("2026-01-02 10:00:00+00", "soon")]
    late += [("2026-01-02 10:00:00+00", "2026-02-30 10:00:00+00")]
    project.model("o", "FROM 'd.csv'")
    line = deliver(project, *([usual] * SAMPLE + [code] for usual, code in late))
    assert project.sql(f"SELECT * EXCLUDE (id) FROM o WHERE id = {SAMPLE}") == [tuple(code for _, code in late)]
    assert noted(line) == list(range(len(late)))


def test_ids_of_twenty_digits_keep_every_digit(project):
    ids = ["12345678901234567890", "12345678901234567891"]
    project.model("o", "FROM 'd.csv'")
    deliver(project, ids)
    assert project.column("SELECT v0::TEXT FROM o ORDER BY id") == ids


def test_a_year_of_two_digits_among_years_of_four_is_not_the_year_26(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, ["30/01/2026"] * SAMPLE + ["30/01/26"])
    assert project.column("SELECT DISTINCT v0::TEXT FROM o") == ["2026-01-30"]


def test_a_column_that_starts_empty_is_typed_by_its_late_values(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, *([""] * SAMPLE + [late] for late in ["7", "1.5", "2026-01-02", "true"]))
    assert types(project) == ["BIGINT", "DOUBLE", "DATE", "BOOLEAN"]


def test_the_limits_of_a_bigint_are_bigints(project):
    project.model("o", "FROM 'd.csv'")
    deliver(project, [str(2**63 - 1), str(1 - 2**63)], [str(2**63), "1"])
    assert types(project) == ["BIGINT", "HUGEINT"]


def test_ordinary_numbers_load_as_numbers_without_a_note(project):
    numbers = [
        ("0.25", "1.5e-07"),
        ("7", "1E+05"),
        ("0.25", "2.5E3"),
        ("0.25", "1E5"),
        ("1e5", "0e0"),
        ("1e-300", "-.5"),
        ("0.0", "1."),
    ]
    numbers += [("0.1", "0.30000000000000004"), ("1.000000000000000056e-01", "0.000000000000000000e+00")]
    numbers += [("1.5", "1767225600000000.0"), ("1.5", "inf"), ("0.00012345678901234567", "1.50000000000000000000")]
    project.model("o", "FROM 'd.csv'")
    assert deliver(project, *numbers)["notes"] == []
    expected = [tuple(map(float, row)) for row in zip(*numbers, strict=True)]
    assert project.sql("SELECT * EXCLUDE (id) FROM o ORDER BY id") == expected


def test_ordinary_times_keep_their_types_without_a_note(project):
    times = {
        ("2026-01-02", "infinity"): "DATE",
        ("0001-01-01", "2026-1-2"): "DATE",
        ("2026-01-02T10:00", "2026-01-02 10:00:00.123456000"): "TIMESTAMP",
        ("2026-01-02T10:00:00Z", "2026-01-02 10:00:00.5+05:30"): "TIMESTAMP WITH TIME ZONE",
        ("2026-01-02 10:00:00 CET", "2026-01-02 10:00:00 Europe/Oslo"): "TIMESTAMP WITH TIME ZONE",
        ("9:30:00", "12:30:00.5"): "TIME",
    }
    project.model("o", "FROM 'd.csv'")
    assert deliver(project, *times)["notes"] == []
    assert types(project) == list(times.values())


def test_an_offset_after_the_sample_is_not_dropped(project):
    project.model("o", "FROM 'd.csv'")
    line = deliver(project, ["2026-01-02 10:00:00"] * SAMPLE + ["2026-01-02 10:00:00+02"])
    assert project.column("SELECT DISTINCT epoch(v0) % 86400 / 3600 FROM o ORDER BY 1") == [8, 10]
    assert "only some times in v0 have a time zone" in line["notes"][0]


@pytest.mark.parametrize("later", [True, False], ids=["later delivery", "other separator"])
def test_a_file_whose_times_have_lost_their_zone_gets_a_note(project, later):
    project.model("o", "FROM 'in/*.csv'", *KEYED)
    project.write("in/1.csv", "id;v0\n9;2026-01-02 10:00:00+02\n")
    if later:
        project.run()
    path = "in/1.csv" if later else "in/2.csv"
    [note] = deliver(project, ["2026-01-02 10:00:00"], path=path)["notes"]
    assert note.startswith(f"{path}: only some times in v0 have a time zone")


def test_a_query_that_gives_times_their_zone_gets_no_note_after_an_edit(project):
    for zone in ["Europe/Oslo", "Europe/Rome"]:
        project.model("o", f"SELECT v0 AT TIME ZONE '{zone}' AS v0 FROM 'd.csv'")
        assert deliver(project, ["2026-01-02 10:00:00"])["notes"] == []


def test_decimals_in_a_file_with_another_separator_change_no_long_id(project):
    project.model("o", "FROM 'in/*.csv'")
    project.write("in/1.csv", "id;v0\n9;1.5\n")
    assert deliver(project, ["123456789012345678"], path="in/2.csv")["notes"][0].startswith(
        "in/2.csv: v0 is read as text"
    )
    assert project.column("SELECT v0 FROM o ORDER BY id") == ["123456789012345678", "1.5"]


def test_digits_that_a_double_would_round_stop_the_model_until_the_query_gives_a_type(project):
    project.model("o", "SELECT v0::TEXT FROM 'd.csv'")
    message = deliver(project, ["1.5"] * SAMPLE + ["1.123456789012345678"])["message"]
    assert all(word in message for word in ("d.csv", "1.123456789012345678", "types = {'v0': 'DECIMAL(38, 18)'}"))
    project.model("o", "SELECT min(v0)::TEXT FROM read_csv('d.csv', types = {'v0': 'DECIMAL(38, 18)'})")
    assert project.run()["main.o"]["notes"] == []
    assert project.column("FROM o") == ["1.123456789012345678"]


def test_no_time_is_cut(project):
    written = ("2026-01-02 10:00:00.123456789", "2026-01-02T10:00:00.123456789Z", "10:00:00.1234567")
    project.model("o", "FROM 'd.csv'")
    deliver(project, *([value] for value in written))
    assert types(project) == ["TIMESTAMP_NS", "VARCHAR", "VARCHAR"]
    assert project.sql("SELECT COLUMNS('^v')::TEXT FROM o") == [written]


def test_a_type_in_the_query_converts_codes_and_ends_the_note(project):
    project.model("o", "FROM read_csv('d.csv', types = {'v0': 'DOUBLE', 'v1': 'VARCHAR'})")
    assert deliver(project, ["1E5"], ["1E5"])["notes"] == []
    assert project.sql("FROM o") == [(0, 100000, "1E5")]


def test_earlier_deliveries_settle_what_may_be_a_code(project):
    project.model("o", "FROM 'd.csv'", *KEYED)
    deliver(project, ["1.5"], ["1.5"], ["1.5"], ["A7"])
    assert deliver(project, ["1E5"], ["NaN"], ["Infinity"], ["1E5"], first=1)["notes"] == []
    assert types(project) == ["DOUBLE", "DOUBLE", "DOUBLE", "VARCHAR"]
    assert project.sql("SELECT COLUMNS('^v')::TEXT FROM o WHERE id = 1") == [("100000.0", "nan", "inf", "1E5")]


def test_a_note_names_the_file_of_the_glob_that_has_the_code(project):
    project.model("o", "FROM 'in/*.csv'")
    for index in range(15):
        project.write(f"in/{index:02}.csv", f"id,v0\n{index},10.125\n")
    assert deliver(project, ["007"], first=99, path="in/99.csv")["notes"][0].startswith("in/99.csv: v0 is read as text")
    assert project.column("SELECT v0 FROM o WHERE id = 99") == ["007"]


def test_text_in_the_largest_file_of_a_glob_is_not_read_as_a_number(project):
    project.model("o", "FROM 'in/*.csv'")
    for index in range(15):
        project.write(f"in/{index:02}.csv", f"id,v0\n{index},1.5\n")
    deliver(project, ["+4915112345678"], first=99, path="in/99.csv")
    assert project.column("SELECT v0 FROM o WHERE id = 99") == ["+4915112345678"]


def test_numbers_are_judged_with_the_separators_that_the_query_gives(project):
    project.model("o", "FROM read_csv('d.csv', decimal_separator = ',', thousands = '.')")
    project.write("d.csv", "a;b\n1.200,5;1E5\n2,5E3;12E3\n")
    project.run()
    assert project.sql("FROM o") == [(1200.5, "1E5"), (2500, "12E3")]


@pytest.mark.parametrize(
    ("name", "values", "type_"),
    [
        ("lap", "12:30 3:45", "VARCHAR"),
        ("opens_at", "12:30 3:45", "TIME"),
        ("shift", "T F", "VARCHAR"),
        ("paid", "t f", "BOOLEAN"),
        ("app_version", "1.9 1.10", "VARCHAR"),
        ("price", "1.9 1.10", "DOUBLE"),
        ("v", "1.2.10 2.10.11", "VARCHAR"),
    ],
)
def test_a_new_column_of_values_with_a_second_meaning_is_text_without_a_note(project, name, values, type_):
    project.model("o", "FROM 'd.csv'")
    project.write("d.csv", f"id,{name}\n" + "".join(f"1,{value}\n" for value in values.split()))
    assert project.run()["main.o"]["notes"] == []
    assert project.column(f"SELECT DISTINCT typeof({name}) FROM o") == [type_]


def test_a_stored_type_wins_over_a_second_meaning(project):
    project.model("o", "FROM 'd.csv'", *KEYED)
    deliver(project, ["13.02.2026"], ["10:00:00"], ["true"])
    assert deliver(project, ["1.2.10"], ["3:45"], ["F"], first=1)["notes"] == []
    assert project.sql("SELECT COLUMNS('^v')::TEXT FROM o WHERE id = 1") == [("2010-02-01", "03:45:00", "false")]


@pytest.mark.parametrize(
    ("usual", "odd", "rows", "advice"),
    [
        ("1.5", "n/a", 1, "nullstr"),
        ("7", "007", 1, "{'v': 'VARCHAR'}"),
        ("2026-03-30", "3 Mar 2026", 1, "dateformat"),
        ("2026-03-30", "26-03-30 x", 1, "dateformat"),
        ("2026-03-30", "46111", 1, "dateformat"),
    ],
)
def test_a_note_names_the_file_of_a_glob_that_writes_a_column_another_way(project, usual, odd, rows, advice):
    project.model("o", "FROM 'in/*.csv'")
    project.write("in/1.csv", "id;v\n" + f"1;{usual}\n" * 5)
    project.write("in/2.csv", "id;v\n" + f"2;{odd}\n" * rows)
    [note] = project.run()["main.o"]["notes"]
    assert note.startswith("in/2.csv: ")
    assert advice in note
