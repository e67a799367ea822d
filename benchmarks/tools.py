"""How each tool in the comparison is installed and run, and how its tables are read back."""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import duckdb

from benchmarks import pipelines

# Everything optional that costs dbt time is off.
DBT_OPTIONS = ("--no-version-check", "--no-write-json", "--log-level-file=none", "--quiet")

# Bytecode is kept, as it is for users, and no setting may point a tool at the user's own database.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name != "PYTHONDONTWRITEBYTECODE" and not name.startswith(("ONDATRA_", "DBT_", "SQLMESH_"))
} | {"DO_NOT_TRACK": "1", "SQLMESH__DISABLE_ANONYMIZED_ANALYTICS": "true", "SODA_CORE_TELEMETRY_ENABLED": "false"}


@dataclass(frozen=True)
class Tool:
    name: str
    files: Callable[[pipelines.Pipeline, Path], dict[str, str]]
    build: tuple[str, ...]  # a program in the tool's environment, and its arguments
    packages: tuple[str, ...] = ()  # those whose versions are reported, beside DuckDB's
    requirements: tuple[str, ...] = ()  # none: it runs in this environment
    database: str = "w.duckdb"


ONDATRA = Tool(
    "ondatra-tui",
    pipelines.ondatra_files,
    ("ondatra-tui", "run", "--strict"),
    ("ondatra-tui",),
    database="ondatra.duckdb",
)
DBT = Tool(
    "dbt",
    pipelines.dbt_files,
    ("dbt", "build", *DBT_OPTIONS),
    ("dbt-core", "dbt-duckdb"),
    ("dbt-core<1.12", "dbt-duckdb", f"duckdb=={duckdb.__version__}"),
)
SQLMESH = Tool(
    "sqlmesh",
    pipelines.sqlmesh_files,
    ("sqlmesh", "plan", "--auto-apply", "--no-prompts", "--no-diff"),
    ("sqlmesh",),
    ("sqlmesh",),
)
SCRIPT = Tool("script", pipelines.script_files, ("python", "build.py"))
BARE = Tool("CREATE TABLE AS alone", pipelines.bare_files, ("python", "build.py"))
TOOLS = {tool.name: tool for tool in (ONDATRA, DBT, SQLMESH, SCRIPT)}


@dataclass(frozen=True)
class Project:
    """One pipeline in one tool's words, on disk."""

    tool: Tool
    pipeline: pipelines.Pipeline
    root: Path
    programs: Path

    def command(self, program, *arguments):
        return [self.programs / program, *arguments]

    def build(self):
        """Seconds from starting the tool until it has exited."""
        os.sync()  # or its commits would wait for what the tool before it has left to write
        return timed(self.command(*self.tool.build), self.root)

    def connect(self):
        return duckdb.connect(self.root / self.tool.database, read_only=True)

    def tables(self):
        """Each table's columns, types, row count and a checksum of its rows in any order."""
        with self.connect() as connection:
            tables = {name: connection.sql(f"FROM s.{name}") for name in self.pipeline.names}
            summary = "count(*), sum(hash(row(*COLUMNS(*))))"
            return {
                name: (table.columns, list(map(str, table.types)), table.aggregate(summary).fetchall())
                for name, table in tables.items()
            }


@dataclass(frozen=True)
class Workshop:
    """The folder that keeps the peers' environments, the source files and the projects."""

    root: Path

    def programs(self, tool):
        return self.root / tool.name / "bin" if tool.requirements else Path(sys.executable).parent

    def install(self, tool):
        """Make the tool ready to run, with its bytecode compiled."""
        self.root.mkdir(parents=True, exist_ok=True)
        programs = self.programs(tool)
        if not tool.requirements:
            folders = [sysconfig.get_path("purelib"), *find_spec("ondatra_tui").submodule_search_locations]
            # Some packages ship sources that are not meant to compile, so the exit status says nothing.
            subprocess.run([sys.executable, "-m", "compileall", "-qq", *folders], env=ENVIRONMENT)
        elif not (programs / tool.build[0]).exists():
            print(f"Installing {tool.name} in {programs.parent}", file=sys.stderr)
            output([sys.executable, "-m", "venv", programs.parent])
            output([programs / "python", "-m", "pip", "install", "--compile", *tool.requirements])

    def versions(self, tool):
        ask = "import sys, importlib.metadata as m; print(*(f'{p} {m.version(p)}' for p in sys.argv[1:]), sep=', ')"
        return output([self.programs(tool) / "python", "-c", ask, *tool.packages, "duckdb"]).strip()

    def project(self, tool, pipeline):
        """A new project: no database, no history and no caches."""
        root = self.root / "projects" / pipeline.name / tool.name
        if root.exists():
            shutil.rmtree(root)
        for name, text in tool.files(pipeline, pipelines.source_file(pipeline, self.root)).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        return Project(tool, pipeline, root, self.programs(tool))


def output(command, folder=None):
    """What the command prints. Its failure ends the benchmark."""
    done = subprocess.run(
        command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def timed(command, folder):
    start = time.perf_counter()
    output(command, folder)
    return time.perf_counter() - start


def require_same_tables(projects):
    """A time counts only if the work was the same."""
    first, *others = projects
    expected = first.tables()
    if any(summary[0][0] != first.pipeline.rows for _, _, summary in expected.values()):
        sys.exit(f"{first.tool.name} did not build {first.pipeline.rows:,} rows in every table")
    for project in others:
        for name, table in project.tables().items():
            if table != expected[name]:
                sys.exit(f"{name} differs:\n{first.tool.name}: {expected[name]}\n{project.tool.name}: {table}")
