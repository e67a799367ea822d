import pytest

from tests.engine.feeds import MERGE, PARTITION, Feed, verdicts

pytestmark = pytest.mark.portable


def test_merge_updates_inserts_and_keeps_what_left_the_source(project):
    feed = Feed(project, *MERGE, "constraint: id PRIMARY KEY")
    feed.load("id,v 1,a 2,b 3,c")
    assert feed.load("id,v 2,B 3, 4,d")["status"] == "ok"
    assert feed.stored() == [(1, "a"), (2, "B"), (3, None), (4, "d")]
    assert not feed.run("--force")["written"]


def test_merge_adds_a_new_column_and_keeps_the_values_of_a_dropped_one(project):
    feed = Feed(
        project, "kind: merge", 'unique_key: A, "the b"', query="""SELECT * RENAME (b AS "the b") FROM 'e.csv'"""
    )
    feed.load("a,b,old 1,1,x 1,2,y")
    feed.load("new,b,a n,2,1 m,1,2")
    assert feed.stored() == [(1, 1, "x", None), (1, 2, "y", "n"), (2, 1, None, "m")]


def test_a_repeated_key_in_a_later_result_changes_nothing(project):
    feed = Feed(project, *MERGE)
    feed.load("id,v 1,a")
    assert feed.load("id,v 1,b 1,c")["status"] == "error"
    assert feed.stored() == [(1, "a")]


def test_partition_replaces_only_the_groups_that_the_result_holds(project):
    feed = Feed(project, *PARTITION, "constraint: v UNIQUE ALLOW 1")
    feed.load("day,v 1,a 2,b 2,c")
    assert verdicts(feed.load("day,v 2,b 3,e 3,e")) == ["pass"]
    assert feed.stored() == [(1, "a"), (2, "b"), (3, "e"), (3, "e")]
    assert not feed.load("day,v")["written"]


def test_a_failed_load_takes_its_schema_changes_back(project):
    feed = Feed(project, *MERGE, "audit: max(price) < 100")
    feed.load("id,price 1,10")
    assert feed.load("id,price,note 1,100.5,x")["status"] == "failed"
    assert (feed.types(), feed.stored()) == ({"id": "BIGINT", "price": "BIGINT"}, [(1, 10)])
