"""Times ondatra-tui beside dbt, SQLMesh and a hand-written DuckDB script, and prints a Markdown table.

    python -m benchmarks.peers
    python -m benchmarks.peers --tools ondatra-tui --workloads wide idle --repeats 1

The exit status is 1 if a bar is missed, or if the tools did not build the same tables.
"""

import argparse
import json
import os
import platform
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import saves
from benchmarks.pipelines import DEEP, SMALL, TEXT, WIDE
from benchmarks.tools import BARE, DBT, ONDATRA, SQLMESH, TOOLS, Workshop, output, require_same_tables, timed

OURS = ONDATRA.name
PEERS = (DBT.name, SQLMESH.name)
# Start-up times are short and noisy, so they get this many times the repeats.
SHORT_RUNS = 5


@dataclass(frozen=True)
class Row:
    """Seconds by contestant, and a bar on the ratio between ondatra-tui and the fastest of `rivals`."""

    title: str
    times: dict[str, list[float]]
    rivals: tuple[str, ...]
    faster_by: float | None = None
    slower_by: float | None = None

    @property
    def ratio(self):
        """How many times faster, or how many times as long, whichever the bar is about."""
        if not all(name in self.times for name in (OURS, *self.rivals)):
            return None
        share = median(self.times[OURS]) / min(median(self.times[name]) for name in self.rivals)
        return 1 / share if self.faster_by else share

    @property
    def missed(self):
        if self.ratio is None:
            return False
        return self.ratio < self.faster_by if self.faster_by else self.ratio > self.slower_by

    def cells(self):
        others = ", ".join(f"{name} {duration(times)}" for name, times in self.times.items() if name != OURS)
        ours = duration(self.times[OURS]) if OURS in self.times else "–"
        bar = f"at least {self.faster_by}× faster" if self.faster_by else f"at most {self.slower_by}× as long"
        if self.ratio is None:
            return self.title, ours, others or "–", "–", bar, "not compared"
        return self.title, ours, others, f"{self.ratio:.2f}×", bar, "**missed**" if self.missed else "held"


def duration(times):
    """The median, and the range if there is one."""
    scale, digits, unit = (1, 2, "s") if median(times) >= 1 else (1000, 1, "ms")
    middle, low, high = (f"{pick(times) * scale:.{digits}f}" for pick in (median, min, max))
    return f"{middle} {unit}" + (f" ({low}–{high})" if len(times) > 1 else "")


def built(workshop, tool, pipeline):
    project = workshop.project(tool, pipeline)
    project.build()
    return project


def cold_builds(workshop, options, pipeline):
    times = {name: [] for name in options.tools}
    for _ in range(options.repeats):  # the tools take turns, so that a busy minute slows them all
        projects = [workshop.project(TOOLS[name], pipeline) for name in options.tools]
        for project in projects:
            times[project.tool.name].append(project.build())
        require_same_tables(projects)
    return times


def save(workshop, options):
    timers = {ONDATRA: saves.logic_edits, DBT: saves.dbt_logic_edits}
    projects = [built(workshop, tool, WIDE) for tool in timers if tool.name in options.tools]
    times = {project.tool.name: timers[project.tool](project, options.saves, options.pause) for project in projects}
    if projects:
        require_same_tables(projects)
    if DBT.name in options.tools:  # shown beside the bar, which is on dbt as it comes
        times["dbt trimmed"] = saves.trimmed_dbt_logic_edits(built(workshop, DBT, WIDE), options.saves, options.pause)
    return Row("Save to verdict, a leaf of 100 models, dbt kept warm", times, (DBT.name,), faster_by=35)


def wide(workshop, options):
    times = cold_builds(workshop, options, WIDE)
    return Row("Cold build, 100 models × 10,000 rows × 5 checks", times, PEERS, faster_by=8)


def deep(workshop, options):
    return Row("Cold build, 10M rows × 20 checks", cold_builds(workshop, options, DEEP), PEERS, faster_by=3)


def text(workshop, options):
    times = {OURS: [], BARE.name: []}
    for _ in range(options.repeats):
        for tool in (ONDATRA, BARE):
            times[tool.name].append(workshop.project(tool, TEXT).build())
    return Row("Cold build, 10M rows with text × 20 checks", times, (BARE.name,), slower_by=1.25)


def idle(workshop, options):
    floor, times = "`import duckdb`", {}
    if OURS in options.tools:
        project = built(workshop, ONDATRA, WIDE)
        lines = output(project.command("ondatra-tui", "run", "--json"), project.root).splitlines()
        if [json.loads(line)["written"] for line in lines] != [False] * WIDE.models:
            sys.exit("The second run should list every model, and write none")
        commands = {OURS: ("ondatra-tui", "run"), floor: ("python", "-c", "import duckdb")}
        for _ in range(options.repeats * SHORT_RUNS):
            for name, command in commands.items():
                times.setdefault(name, []).append(timed(project.command(*command), project.root))
    return Row("`run` with nothing to do, 100 models", times, (floor,), slower_by=3)


def threshold(workshop, options):
    """From outside, a scan shows as time that grows with the table. The bar leaves a quarter for noise."""
    floor = "on 10,000 rows"
    times = {
        name: saves.threshold_edits(built(workshop, ONDATRA, pipeline), options.saves, options.pause)
        for name, pipeline in ((OURS, DEEP), (floor, SMALL))
        if OURS in options.tools
    }
    return Row("A threshold edit on the 10M-row model", times, (floor,), slower_by=1.25)


WORKLOADS = {workload.__name__: workload for workload in (save, wide, deep, text, idle, threshold)}


def hardware():
    details = Path("/proc/cpuinfo")
    named = details.exists() and re.search(r"model name\s*: (.*)", details.read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{named[1] if named else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def processor_ticks():
    """Those spent on work, and those that a virtual machine's host gave to others meanwhile. Linux tells."""
    stat = Path("/proc/stat")
    user, nice, system, *_, stolen = map(int, stat.read_text().split()[1:9]) if stat.exists() else [0] * 8
    return user + nice + system, stolen


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("--work", type=Path, default=Path.home() / ".cache/ondatra-tui-benchmark", help="for venvs, data and projects")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    add("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    add("--repeats", type=int, default=5, help="cold builds for each tool (default: %(default)s)")
    add("--saves", type=int, default=15, help="timed saves for each tool (default: %(default)s)")
    add("--pause", type=float, default=2, help="seconds between saves (default: %(default)s)")
    options = parser.parse_args()
    if min(options.repeats, options.saves, options.pause) <= 0:
        parser.error("--repeats, --saves and --pause must be above 0")
    return options


def main():
    options = parse_options()
    workshop = Workshop(options.work.resolve())
    for name in options.tools:
        workshop.install(TOOLS[name])
    load, ticks = os.getloadavg()[0], processor_ticks()

    print(f"| Workload | {OURS} | Beside it | Ratio | Bar | Result |\n|---|---|---|---|---|---|", flush=True)
    rows = []
    for name in options.workloads:
        rows.append(WORKLOADS[name](workshop, options))
        print(f"| {' | '.join(rows[-1].cells())} |", flush=True)
    print(
        f"\nMedians, with ranges. Cold builds: {options.repeats}. Runs with nothing to do: "
        f"{options.repeats * SHORT_RUNS}. Saves: {options.saves}, {options.pause:g} s apart. "
        "A cold build's ratio is to the faster peer.\n"
    )
    print(f"- Hardware: {hardware()}; load average {load:.1f} at the start")
    worked, stolen = (now - then for now, then in zip(processor_ticks(), ticks, strict=True))
    if stolen:
        print(f"- The host took {stolen / (worked + stolen):.1%} of the processor time that was asked for")
    for name in options.tools:
        print(f"- {name}: {workshop.versions(TOOLS[name])}")
    return int(any(row.missed for row in rows))


if __name__ == "__main__":
    sys.exit(main())
