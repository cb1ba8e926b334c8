"""Measures Ampoule against baselines taken in the same run. See docs/performance.md."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from support.basics import ROOT

from bench import (
    claims,
    cost,
    crowd,
    egress,
    footprint,
    handover,
    history,
    humaneval,
    images,
    latency,
    pod_rate,
    pods,
    report,
    resident,
    restart,
    rollouts,
    throughput,
    trees,
)
from bench.profiler import Profiler
from bench.rig import Peer, Run


class Benchmark(NamedTuple):
    measure: Callable[[Run], list[report.Row]]
    size: int
    of: str
    needs_cluster: bool = False
    needs_root: bool = False


BENCHMARKS = {
    "latency": Benchmark(latency.measure, 300, "cells"),
    "python": Benchmark(latency.measure_in_python, 300, "cells"),
    "runc": Benchmark(pods.measure_runc, 40, "pods", needs_cluster=True),
    "gvisor": Benchmark(pods.measure_gvisor, 40, "pods", needs_cluster=True),
    "handover": Benchmark(handover.measure, 5, "deletions", needs_cluster=True),
    "runc-rate": Benchmark(pod_rate.measure_runc, 96, "cells", needs_cluster=True),
    "gvisor-rate": Benchmark(pod_rate.measure_gvisor, 48, "cells", needs_cluster=True),
    "resident": Benchmark(resident.measure, 200, "cells"),
    "claims": Benchmark(claims.measure, 20_000, "claims"),
    "cost": Benchmark(cost.measure, 200, "cells"),
    "humaneval": Benchmark(humaneval.measure, 164, "tasks"),
    "history": Benchmark(history.measure, 1_000_000, "past cells"),
    "idle": Benchmark(footprint.measure_idle, 1000, "cells"),
    "lives": Benchmark(footprint.measure_lives, 10_000, "cells"),
    "restart": Benchmark(restart.measure, 10_000, "pods"),
    "throughput": Benchmark(throughput.measure, 128, "MiB"),
    "trees": Benchmark(trees.measure, 10_000, "files"),
    "rollouts": Benchmark(rollouts.measure, 500, "rollouts"),
    "images": Benchmark(images.measure_run, 2048, "MiB", needs_root=True),
    "image-batch": Benchmark(images.measure_batch, 200, "tasks", needs_root=True),
    "crowd": Benchmark(crowd.measure, 1000, "cells", needs_root=True),
    "idle-images": Benchmark(images.measure_idle, 100, "cells", needs_root=True),
    "egress": Benchmark(egress.measure, 1024, "MiB", needs_root=True),
}


def parse_options() -> argparse.Namespace:
    sizes = ", ".join(f"{name} ({b.size:,} {b.of})" for name, b in BENCHMARKS.items())
    parser = argparse.ArgumentParser(prog="bench", description=__doc__, epilog=f"Names: {sizes}")
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="default: all that this user can run with no cluster",
    )
    add("--size", type=int, help="in place of each benchmark's own")
    add("--perf", type=Path, metavar="FILE", help="perf record the measured parts into FILE")
    add("--all-cpus", action="store_true", help="with --perf: the whole machine, not only our own")
    add("--url", help="http://HOST:PORT of another server for claims to measure too")
    add("--token-file", type=Path, help="a tenant's token on that server")
    add("--signing-key-file", type=Path, help="that server's signing key")
    add("--humaneval", type=Path, default=ROOT.parent / "shared/data/HumanEval.jsonl.gz")
    options = parser.parse_intermixed_args()

    if unknown := set(options.names) - set(BENCHMARKS):
        parser.error(f"no benchmark is named {min(unknown)}; there are {', '.join(BENCHMARKS)}")
    if options.size is not None and options.size < 1:
        parser.error("--size must be at least 1")
    other = [options.url, options.token_file, options.signing_key_file]
    if any(other) and not all(other):
        parser.error("--url, --token-file and --signing-key-file go together")
    if options.url and not options.url.startswith("http://"):
        parser.error("--url must start with http://")
    return options


def other_server(options: argparse.Namespace) -> Peer | None:
    if not options.url:
        return None
    token, key = (
        path.read_text().strip() for path in (options.token_file, options.signing_key_file)
    )
    return Peer(options.url, token, key)


def runs_by_default(benchmark: Benchmark) -> bool:
    return not benchmark.needs_cluster and (not benchmark.needs_root or os.geteuid() == 0)


def main() -> None:
    options = parse_options()
    other = other_server(options)
    names = options.names or [name for name, b in BENCHMARKS.items() if runs_by_default(b)]
    load = os.getloadavg()[0]
    rows = []
    try:
        with closing(Profiler(options.perf, options.all_cpus)) as profiler:
            for name in names:
                benchmark = BENCHMARKS[name]
                run = Run(options.size or benchmark.size, profiler, other, options.humaneval)
                print(f"{name}: {run.size:,} {benchmark.of}", file=sys.stderr)
                rows += benchmark.measure(run)
    finally:
        print(f"\n{report.table(rows)}\n\nA pair is p50 / p99, and a reach is judged at p50.")
        print(f"{report.hardware()}; load {load:.1f} at the start")


if __name__ == "__main__":
    main()
