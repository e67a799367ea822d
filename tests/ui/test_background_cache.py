import queue
import threading
from contextlib import contextmanager

from ondatra_tui.errors import Cancelled, RefusedError
from ondatra_tui.ui.state.background_cache import BackgroundCache


@contextmanager
def serving(read, **options):
    arrivals = queue.Queue()
    cache = BackgroundCache(lambda: arrivals.put(True), **options)
    thread = threading.Thread(target=cache.run_loader)
    thread.start()
    try:
        yield cache, lambda key: cache.get(key, lambda: read(key)), lambda: arrivals.get(timeout=10)
    finally:
        cache.close()
        thread.join()


def test_a_stale_value_stays_up_until_the_new_one_has_been_read():
    values = queue.Queue()
    with serving(lambda key: values.get(timeout=10)) as (cache, get, arrival):
        assert get("a").value is None
        values.put("old")
        arrival()
        cache.expire(["a"])
        assert get("a").value == "old"
        values.put("new")
        arrival()
        assert get("a").value == "new"


def test_a_read_that_is_refused_gives_its_error_and_the_cache_goes_on():
    def read(key):
        if key == "bad":
            raise RefusedError("locked")
        return key.upper()

    with serving(read, first_wait=10) as (_, get, _):
        assert get("bad").problem == "locked"
        assert get("good").value == "GOOD"


def test_a_request_that_comes_while_a_load_is_being_cancelled_is_served():
    reading, outcomes = threading.Event(), queue.Queue()

    def read(key):
        reading.set()
        if outcomes.get(timeout=10) == "cancel":
            raise Cancelled
        return key.upper()

    with serving(read) as (_, get, arrival):
        get("a")
        assert reading.wait(10)
        get("a")
        outcomes.put("cancel")
        arrival()
        assert get("a").value is None
        outcomes.put("go on")
        arrival()
        assert get("a").value == "A"


def test_what_was_used_longest_ago_makes_room():
    reads = []
    with serving(lambda key: reads.append(key) or key, max_size=2, first_wait=10) as (_, get, _):
        for key in "abacab":
            get(key)
    assert reads == ["a", "b", "c", "b"]


def test_a_bug_in_a_read_becomes_its_error():
    with serving(lambda key: 1 / 0, first_wait=10) as (_, get, _):
        assert "ZeroDivisionError" in get("a").problem
