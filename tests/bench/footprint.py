"""What idle cells cost, and what past ones leave behind."""

import math
import os
import signal
import time
from collections.abc import Iterable
from pathlib import Path

from support.processes import processes_under, read_status
from support.server import Server, pool

from bench.report import KIB, MIB, Reach, Row, at_most, p50, p99
from bench.rig import Run, full_pool, run_batch, running, wait_until_ready

# Two whole rounds of the pings that each sidecar gets, for the usual 1,000 cells.
IDLE_SECONDS_FOR_EACH_CELL = 0.03
SLICES = 10
WARM_UP_SLICES = 2


def rss(pid: int) -> int:
    return int(read_status(pid)["VmRSS"][0]) * KIB


def cpu_seconds(pids: Iterable[int]) -> float:
    """From the scheduler's own count, since clock ticks miss short wakings."""
    files = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


def mib(size: float) -> str:
    return f"{size / MIB:.2f} MiB"


def program_row(name: str, pids: list[int], limit: int) -> Row:
    sizes = [rss(pid) / MIB for pid in pids]
    figure = f"{p50(sizes):.2f} / {p99(sizes):.2f} MiB"
    return Row(f"Idle RSS of a {name}", figure, reach=at_most(p50(sizes), limit, " MiB"))


def idle_cpu(groups: list[list[int]], seconds: float) -> list[float]:
    """Each group's share of one core, in percent."""
    before = [(time.monotonic(), cpu_seconds(pids)) for pids in groups]
    time.sleep(seconds)
    after = [(time.monotonic(), cpu_seconds(pids)) for pids in groups]
    return [100 * (b[1] - a[1]) / (b[0] - a[0]) for a, b in zip(before, after, strict=True)]


def measure_idle(run: Run) -> list[Row]:
    with running(Server([full_pool(0)])) as server:
        empty = rss(server.process.pid)
        server.config["pools"] = [full_pool(run.size)]
        assert server.reload()["event"] == "config_reloaded"
        wait_until_ready(server, run.size)
        cells = processes_under(server.state_dir)
        launchers = [each.pid for each in cells if each.program == "ampoule-launcher"]
        sidecars = [each.pid for each in cells if each.program == "ampoule-sidecar"]
        assert len(launchers) == len(sidecars) == run.size

        groups = [[server.process.pid], [each.pid for each in cells]]
        seconds = run.size * IDLE_SECONDS_FOR_EACH_CELL
        with run.profiler.recording():
            own, of_cells = idle_cpu(groups, seconds)
        full = rss(server.process.pid)
        rows = [program_row("launcher", launchers, 2), program_row("sidecar", sidecars, 6)]
        assert all(each.is_running for each in cells), "an idle cell ended"

    each = (full - empty) / run.size / KIB
    total = own + of_cells
    cpu = f"CPU of {run.size:,} idle cells, over {seconds:g} s"
    return [
        *rows,
        Row("Idle RSS of the control plane", mib(empty), reach=at_most(empty / MIB, 32, " MiB")),
        Row("  more for each linked cell", f"{each:.1f} KiB", reach=at_most(each, 64, " KiB")),
        Row(cpu, f"{total:.2f}%", reach=Reach("< 1%", total < 1)),
        Row("  the control plane's part", f"{own:.2f}%"),
    ]


def store_bytes(server: Server) -> int:
    """Stops the server, which empties the WAL into the database."""
    assert server.stop(signal.SIGINT) == 0
    return sum(os.path.getsize(file) for file in server.state_dir.glob("ampoule.db*"))


def measure_lives(run: Run) -> list[Row]:
    count = math.ceil(run.size / SLICES)
    tasks = [{"id": str(n), "argv": ["/bin/true"]} for n in range(count)]
    sizes, took = [], 0.0
    with running(Server([pool(target=8, warm=4)])) as server:
        for _ in range(SLICES):
            with run.profiler.recording():
                took += run_batch(tasks, 4, server.env)
            sizes.append(rss(server.process.pid))
        stored = store_bytes(server)

    lives, warm = SLICES * count, sizes[WARM_UP_SLICES - 1]
    growth = sizes[-1] / warm
    measure = f"Control plane's RSS after {lives:,} lives, against {WARM_UP_SLICES * count:,}"
    return [
        Row(measure, mib(sizes[-1]), mib(warm), f"{growth:.2f}", at_most(growth, 1.05)),
        Row("  whole lives, four at a time", f"{lives / took:,.0f}/s"),
        Row("  database bytes for each cell", f"{stored / lives:,.0f}"),
    ]
