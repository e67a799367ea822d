"""Values that DuckDB's own hash takes for one another."""

import duckdb
import pytest

from ondatra_tui.store.connection import Connection
from ondatra_tui.store.state.fingerprint import Fingerprint

pytestmark = pytest.mark.portable


@pytest.mark.parametrize("places", [(7, 15, 23), (3, 7, 15), (6, 7, 15), (3, 11, 19), (2, 6, 14)])
@pytest.mark.parametrize(("type_", "cast"), [("VARCHAR", "x"), ("BLOB", "encode(x)"), ("VARCHAR[]", "[x]")])
def test_texts_that_differ_in_a_few_bytes_hash_apart(places, type_, cast):
    letters = (f"chr((48 + i // {40 ** places.index(at)} % 40)::INT)" if at in places else "'-'" for at in range(24))
    texts = f"SELECT i, {cast} AS x FROM (SELECT i, concat({', '.join(letters)}) AS x FROM range({40**3}) t(i))"
    _, hashes = Fingerprint.aggregates({"x": type_})
    with duckdb.connect() as connection:
        query = f"SELECT count(DISTINCT h) FROM (SELECT {hashes.sql} AS h FROM ({texts}) GROUP BY i)"
        assert connection.execute(query).fetchall() == [(40**3,)]


def test_a_correction_of_two_digits_reaches_the_models_downstream(project):
    project.model("s.a", "FROM read_csv('a.csv')")
    project.model("s.b", "FROM s.a")
    for reference in ("ORD-0000-LN-0002", "ORD-0009-LN-0009"):
        project.write("a.csv", f"id,reference\n1,{reference}\n")
        assert project.run().written() == {"s.a", "s.b"}
        assert project.column("SELECT reference FROM s.b") == [reference]


def test_a_fingerprint_is_stored_and_so_never_changes():
    with duckdb.connect() as connection:
        fingerprint = Fingerprint.of(
            Connection(connection), "(SELECT 1 AS id, 'a rather long text' AS note, [0.5] AS parts)"
        )
    assert str(fingerprint) == "f77ce49a86d743e0d193ba5d:1:10621718066413245609"
