import pytest

from tests.lakes import LakeProject


@pytest.fixture
def project(tmp_path, lake):
    return LakeProject(tmp_path / "project", lake)


@pytest.fixture
def rival(tmp_path, lake):
    """Another machine: the same lake, and files and a history of its own."""
    return LakeProject(tmp_path / "rival", lake)


@pytest.fixture
def before_commit(monkeypatch):
    """Has something happen once, when the next write has been judged and is about to commit."""
    from ondatra_tui.store.backends.lake import LakeStore

    commit, due = LakeStore.commit, []

    def late_commit(self, cursor, *models):
        if due:
            due.pop()()
        commit(self, cursor, *models)

    monkeypatch.setattr(LakeStore, "commit", late_commit)
    return due.append
