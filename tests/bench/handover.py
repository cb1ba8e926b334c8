"""For how long service stops when the control plane's pod is deleted."""

import contextlib
import itertools
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import cluster
from support.basics import AMPOULE, ROOT, wait_for
from support.installation import Installation

from bench.report import Row, at_most, p50
from bench.rig import Run

COUNT_A_RUN = ["sh", "-c", "echo >>runs; wc -l <runs"]
PAUSE = 0.1

# It runs a command for each line that it reads.
PYTHON = f"""
import sys, ampoule
with ampoule.Client() as client, client.cell(lease_seconds=1800) as cell:
    for line in sys.stdin:
        print(cell.run({COUNT_A_RUN}).stdout.decode().strip(), flush=True)
"""

Command = Callable[[], str]


@contextlib.contextmanager
def command_line(installed: Installation, folder: Path) -> Iterator[Command]:
    """Each command is a new process, with a new connection."""
    lease = ["--lease", folder / "lease"]
    installed.run(AMPOULE, "claim", *lease)
    try:
        yield lambda: str(installed.run(AMPOULE, "exec", *lease, "--", *COUNT_A_RUN))
    finally:
        installed.run(AMPOULE, "release", *lease)


@contextlib.contextmanager
def python_client(installed: Installation) -> Iterator[Command]:
    env = installed.env | {"PYTHONPATH": str(ROOT / "clients/python/src")}
    pipe = subprocess.PIPE
    command = [sys.executable, "-c", PYTHON]
    with subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, text=True) as process:

        def run() -> str:
            assert process.stdin is not None and process.stdout is not None
            print(file=process.stdin, flush=True)
            return str(process.stdout.readline())

        yield run


class Caller:
    """Runs one command after another. Each must succeed, and must have run exactly once."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self.answered_at: list[float] = []

    def run_until(self, stop: threading.Event) -> None:
        while not stop.wait(PAUSE):
            assert int(self.command()) == len(self.answered_at) + 1
            self.answered_at.append(time.monotonic())

    def longest_gap(self, since: int) -> float:
        pairs = itertools.pairwise(self.answered_at[since - 1 :])
        return max(later - earlier for earlier, later in pairs)


def delete_pod(installed: Installation, callers: list[Caller]) -> list[float]:
    def wait_for_answers() -> None:
        wanted = [(each, len(each.answered_at) + 3) for each in callers]
        wait_for(lambda: all(len(each.answered_at) >= count for each, count in wanted), "answers")

    wait_for_answers()
    before = [len(each.answered_at) for each in callers]
    old = installed.own_pod("ampoule")["metadata"]["name"]
    installed.api.delete(f"{installed.own.path}/pods/{old}")
    installed.own.wait_until_gone(old)
    wait_for_answers()
    assert installed.own_pod("ampoule")["status"]["containerStatuses"][0]["restartCount"] == 0
    return [each.longest_gap(since) for each, since in zip(callers, before, strict=True)]


def measure(run: Run) -> list[Row]:
    if not cluster.NODE_STATE:
        sys.exit("This benchmark installs Ampoule, so it needs the throwaway cluster.")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        api = stack.enter_context(contextlib.closing(cluster.Api()))
        installed = stack.enter_context(Installation(api, folder))
        installed.configure("base")
        installed.apply()
        clients = {"the CLI": command_line(installed, folder), "Python": python_client(installed)}
        callers = [Caller(stack.enter_context(each)) for each in clients.values()]

        stop = threading.Event()
        threads = stack.enter_context(ThreadPoolExecutor())
        for caller in callers:
            stack.callback(threads.submit(caller.run_until, stop).result)
        stack.callback(stop.set)
        gaps = zip(*(delete_pod(installed, callers) for _ in range(run.size)), strict=True)
        return [
            Row(
                f"Longest wait of {name} when the control plane's pod is deleted, p50 / worst",
                f"{p50(waits):.1f} / {max(waits):.1f} s",
                reach=at_most(max(waits), 5, " s"),
            )
            for name, waits in zip(clients, gaps, strict=True)
        ]
