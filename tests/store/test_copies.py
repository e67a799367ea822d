"""Making, using and publishing a copy of a database file."""

import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pytest

from ondatra_tui.errors import RefusedError, UnavailableError
from ondatra_tui.store.copies import Copy, scratch_folder
from ondatra_tui.store.errors import Busy


def sql(path, statement):
    with duckdb.connect(path) as connection:
        return connection.execute(statement).fetchall()


@contextmanager
def another_program(code):
    """Runs the code, and is killed at the end."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", f"{code}\nprint(flush=True); input()"], **pipes) as process:
        assert process.stdout.readline()
        yield process
        process.kill()


def holding(path, statement="SELECT 1", read_only=False):
    return another_program(f"import duckdb; c = duckdb.connect({str(path)!r}, {read_only}); c.execute({statement!r})")


def no_wait():
    return 0, lambda _: None


@pytest.fixture
def copy(tmp_path):
    sql(tmp_path / "shop.duckdb", "CREATE TABLE t AS SELECT 1 AS n; CREATE VIEW v AS FROM shop.main.t")
    return Copy(tmp_path / "shop.duckdb", tmp_path / "copies")


def changed(copy):
    copy.make(*no_wait())
    sql(copy.path, "UPDATE t SET n = n + 1")
    return copy


def test_a_copy_is_current_until_the_original_is_written(copy):
    assert not copy.is_current()
    assert changed(copy).is_current()
    assert (sql(copy.path, "FROM v"), sql(copy.original, "FROM v")) == ([(2,)], [(1,)])
    sql(copy.original, "DELETE FROM t")
    assert not copy.is_current()


def test_a_file_that_is_being_written_is_not_copied(copy):
    with holding(copy.original) as writer, pytest.raises(Busy, match=r"shop\.duckdb is held") as error:
        copy.make(*no_wait())
    assert list(copy.path.parent.iterdir()) == []
    assert sys.platform != "linux" or str(writer.pid) in str(error.value)


def test_a_writer_need_not_wait_for_a_copy_which_is_then_made_again(copy, monkeypatch):
    writes, copy_bytes = ["INSERT INTO t VALUES (7)"], shutil.copyfileobj

    def interrupted(*arguments):
        copy_bytes(*arguments)
        if writes:
            with holding(copy.original, writes.pop()):
                pass

    monkeypatch.setattr(shutil, "copyfileobj", interrupted)
    copy.make(*no_wait())
    assert copy.is_current() and sql(copy.path, "FROM t") == [(1,), (7,)]


def test_a_full_disk_leaves_no_part_of_a_copy(copy, monkeypatch):
    def full(source, target, _):
        target.write(source.read(100))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(shutil, "copyfileobj", full)
    with pytest.raises(UnavailableError, match=r"cannot copy .*shop\.duckdb.*: No space left"):
        copy.make(*no_wait())
    assert list(copy.path.parent.iterdir()) == []


def test_publishing_replaces_the_original_and_keeps_its_permissions(copy):
    copy.original.chmod(0o664)
    changed(copy).publish(*no_wait())
    assert (sql(copy.original, "FROM v"), copy.original.stat().st_mode & 0o777) == ([(2,)], 0o664)


def test_what_a_killed_writer_committed_is_copied_and_published(copy):
    with holding(copy.original, "INSERT INTO t VALUES (10)"):
        pass
    assert Path(f"{copy.original}.wal").stat().st_size
    changed(copy).publish(*no_wait())
    assert sql(copy.original, "FROM t") == [(2,), (11,)]


@pytest.mark.parametrize("is_killed", [False, True])
def test_a_write_in_between_is_never_lost(copy, is_killed):
    changed(copy)
    with holding(copy.original, "INSERT INTO t VALUES (10)" + ("" if is_killed else "; CHECKPOINT")):
        pass
    with pytest.raises(RefusedError, match="another program wrote"):
        copy.publish(*no_wait())
    assert sql(copy.original, "FROM t") == [(1,), (10,)]


def test_publishing_waits_for_a_reader(copy):
    changed(copy)
    with holding(copy.original, read_only=True) as reader:
        with pytest.raises(Busy):
            copy.publish(*no_wait())
        copy.publish(60, lambda _: reader.kill())
    assert sql(copy.original, "FROM t") == [(2,)]


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="it needs a second file system")
def test_a_copy_on_another_disk_is_published_too(copy):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        changed(Copy(copy.original, Path(folder))).publish(*no_wait())
    assert sql(copy.original, "FROM t") == [(2,)]
    assert [path.name for path in copy.original.parent.rglob("*") if path.is_file()] == ["shop.duckdb"]


def test_single_tables_and_views_are_taken_from_the_original_again(copy):
    sql(copy.original, "CREATE SCHEMA s; CREATE VIEW s.w AS FROM shop.main.t; COMMENT ON TABLE t IS 'ours'")
    sql(changed(copy).path, "DROP VIEW s.w; CREATE TABLE s.w AS SELECT 5; CREATE TABLE new AS SELECT 5")
    assert copy.restore([("s", "w"), ("main", "T"), ("main", "new")], *no_wait())
    assert sql(copy.path, "FROM s.w") == [(1,)]
    assert sql(copy.path, "SELECT table_name, comment FROM duckdb_tables()") == [("t", "ours")]
    sql(copy.original, "DELETE FROM t")
    assert not copy.restore([("main", "t")], *no_wait())


def test_the_folder_of_a_killed_process_is_removed_and_one_in_use_is_not(tmp_path):
    code = "from pathlib import Path; from ondatra_tui.store.copies import scratch_folder\n"
    code += f"held = scratch_folder(Path({str(tmp_path / 'copies')!r})); held.__enter__()"
    with another_program(code), scratch_folder(tmp_path / "copies"):
        assert sum(path.is_dir() for path in (tmp_path / "copies").iterdir()) == 2
    with scratch_folder(tmp_path / "copies"):
        pass
    assert list((tmp_path / "copies").iterdir()) == []
