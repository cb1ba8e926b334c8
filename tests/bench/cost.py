"""The processor time of a cell's whole life, in every program and in the kernel."""

import os
from collections.abc import Callable
from pathlib import Path

from bench.humaneval import run_all_bare, run_all_in_cells
from bench.report import Row, ratios, spread
from bench.rig import Run
from bench.timing import Json

ROUNDS = 5


def busy_seconds() -> float:
    """Of the whole machine, since the kernel's own threads take a cell's namespaces down."""
    ticks = [int(word) for word in Path("/proc/stat").read_text().split()[1:8]]
    user, nice, system, _idle, _waiting, interrupts, soft_interrupts = ticks
    return (user + nice + system + interrupts + soft_interrupts) / os.sysconf("SC_CLK_TCK")


def cost_of_each(run_all: Callable[[list[Json]], float], tasks: list[Json]) -> float:
    before = busy_seconds()
    run_all(tasks)
    return max(busy_seconds() - before, 1 / os.sysconf("SC_CLK_TCK")) / len(tasks)


def measure(run: Run) -> list[Row]:
    tasks = [{"id": str(n), "argv": ["/bin/true"], "files": {"empty": ""}} for n in range(run.size)]
    ours, bare = [], []
    for _ in range(min(run.size, ROUNDS)):
        bare.append(cost_of_each(run_all_bare, tasks))
        with run.profiler.recording():
            ours.append(cost_of_each(run_all_in_cells, tasks))
    measure = "Processor time of a cell's whole life, against bare bubblewrap"
    return [Row(measure, spread(ours), spread(bare), ratios(ours, bare))]
