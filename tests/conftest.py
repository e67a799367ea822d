import os

import pytest

from tests import lakes
from tests.harness import Project

ON_A_LAKE = os.environ.get("ONDATRA_TEST_STORE") == "lake"
"""Then `project` keeps its tables in a DuckLake, and a lake that cannot be had is a failure instead of a skip."""


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since many tests wait for a watcher or a disk."""
    return (len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()) + 1


def pytest_runtest_setup(item):
    if ON_A_LAKE and (item.get_closest_marker("file_only") or item.path.name == "test_file_store.py"):
        pytest.skip("it is about the file store")


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """The engine changes the working directory, and the developer's settings must not reach a test."""
    monkeypatch.chdir(tmp_path)
    for name in ("ONDATRA_DATABASE", "ONDATRA_HISTORY", "ONDATRA_FROM", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(request, tmp_path):
    root = tmp_path / "project"
    return lakes.LakeProject(root, request.getfixturevalue("lake")) if ON_A_LAKE else Project(root)


@pytest.fixture(scope="session")
def postgres():
    if why := lakes.missing():
        (pytest.fail if ON_A_LAKE else pytest.skip)(why)
    server = lakes.Postgres()
    yield server
    server.remove()


@pytest.fixture
def lake(postgres, tmp_path):
    made = lakes.Lake(postgres, tmp_path / "lake")
    yield made
    made.remove()
