"""The seeds of the tests that try random histories. They are the same each time, unless the environment says so.

ONDATRA_TEST_HISTORIES is how many each test tries, and ONDATRA_TEST_SEED is the first.
"""

import os


def seeds(usual_count):
    first = int(os.environ.get("ONDATRA_TEST_SEED", 0))
    return range(first, first + int(os.environ.get("ONDATRA_TEST_HISTORIES", usual_count)))
