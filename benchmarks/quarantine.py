"""Times a run on clean rows with a @quarantine, beside the same @constraint: python -m benchmarks.quarantine"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

ROWS = 10_000_000
ROUNDS = 3
KINDS = {"table": "", "append": "-- @kind: append\n-- @unique_key: id\n"}


def seconds(root: Path, level: str, kind: str) -> float:
    """The time to write all the rows: into a new table, or into an append that holds one row."""
    shutil.rmtree(root / ".ondatra", ignore_errors=True)
    (root / "ondatra.duckdb").unlink(missing_ok=True)
    (root / "models/orders.sql").write_text(f"{KINDS[kind]}-- @{level}: price > 0\nFROM 'orders.parquet'\n")
    command = [sys.executable, "-m", "ondatra_tui", "-C", str(root), "run"]
    if kind == "append":
        shutil.copy(root / "first.parquet", root / "orders.parquet")
        subprocess.run(command, check=True, capture_output=True)
    shutil.copy(root / "all.parquet", root / "orders.parquet")
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "models").mkdir()
        for name, rows in (("first", 1), ("all", ROWS)):
            orders = f"SELECT i AS id, i % 997 + 0.5 AS price, 's' || i % 20 AS store FROM range({rows}) t(i)"
            duckdb.sql(orders).write_parquet(str(root / f"{name}.parquet"))
        for kind in sys.argv[1:] or KINDS:
            rounds = [[seconds(root, level, kind) for level in ("constraint", "quarantine")] for _ in range(ROUNDS)]
            constraint, quarantine = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{kind}: constraint {constraint:.2f} s, quarantine {quarantine:.2f} s, {quarantine / constraint:.2f}"
            )


if __name__ == "__main__":
    main()
