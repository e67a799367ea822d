import queue
import threading
from contextlib import contextmanager

from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.ui.state.background_cache import BackgroundCache


@contextmanager
def serving(read, **options):
    arrivals = queue.Queue()
    cache = BackgroundCache(read, lambda: arrivals.put(True), **options)
    thread = threading.Thread(target=cache.run_loader)
    thread.start()
    try:
        yield cache, lambda: arrivals.get(timeout=10)
    finally:
        cache.close()
        thread.join()


def test_a_stale_value_stays_up_until_the_new_one_has_been_read():
    values = queue.Queue()
    with serving(lambda key: values.get(timeout=10)) as (cache, arrival):
        assert cache.get("a") is None
        values.put("old")
        arrival()
        cache.expire(["a"])
        assert cache.get("a") == "old"
        values.put("new")
        arrival()
        assert cache.get("a") == "new"


def test_a_read_that_is_refused_gives_its_error_and_the_cache_goes_on():
    def read(key):
        if key == "bad":
            raise RefusedError("locked")
        return key.upper()

    with serving(read, first_wait=10) as (cache, _):
        assert str(cache.get("bad")) == "locked"
        assert cache.get("good") == "GOOD"


def test_a_request_that_comes_while_a_load_is_being_cancelled_is_served():
    reading, outcomes = threading.Event(), queue.Queue()

    def read(key):
        reading.set()
        if outcomes.get(timeout=10) == "cancel":
            raise Cancelled
        return key.upper()

    with serving(read) as (cache, arrival):
        cache.get("a")
        assert reading.wait(10)
        cache.get("a")
        outcomes.put("cancel")
        outcomes.put("go on")
        arrival()
        assert cache.get("a") == "A"


def test_what_was_used_longest_ago_makes_room():
    reads = []
    with serving(lambda key: reads.append(key) or key, max_size=2, first_wait=10) as (cache, _):
        for key in "abacab":
            cache.get(key)
    assert reads == ["a", "b", "c", "b"]


def test_a_bug_in_a_read_becomes_its_error():
    with serving(lambda key: 1 / 0, first_wait=10) as (cache, _):
        assert "ZeroDivisionError" in str(cache.get("a"))
