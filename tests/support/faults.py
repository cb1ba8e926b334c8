"""Things that go wrong around a real control plane: its clocks, its disk, and cells that stick."""

import contextlib
import ctypes
import errno
import os
import signal
import sqlite3
import struct
import subprocess
from pathlib import Path

import pytest

from support.basics import BUILD, wait_for
from support.processes import cell_process, cell_processes

LIBC = ctypes.CDLL(None, use_errno=True)
PTRACE_SEIZE = 0x4206
WAIT_ALL = 0x40000000
SETTINGS = (
    "wall_step",
    "timer_step",
    "write_error",
    "sync_error",
    "fatal_step",
    "skip_until",
    "is_mounting_stuck",
)
SKIPPED = struct.Struct(f"{8 * len(SETTINGS)}xq")
PENDING = {"phase": "quarantined", "cleanup_pending": True, "provider_absent": False}


class Mishaps:
    """The settings of mishaps.c. They hold across restarts of the server."""

    def __init__(self, server):
        library = BUILD / "tests/mishaps.so"
        assert library.exists(), "the loader would ignore its absence; run make test-programs"
        self.path = server.dir / "mishaps"
        self.path.write_bytes(bytes(SKIPPED.size))
        self.settings = dict.fromkeys(SETTINGS, 0)
        self.set()
        server.stop()
        server.wrapper = [
            "env",
            f"LD_PRELOAD={library}",
            f"MISHAPS={self.path}",
            "ASAN_OPTIONS=verify_asan_link_order=0",
        ]
        server.start()

    def set(self, **changes):
        self.settings |= changes
        with self.path.open("r+b") as file:
            file.write(struct.pack(f"{len(SETTINGS)}q", *self.settings.values()))

    def skipped(self):
        return SKIPPED.unpack(self.path.read_bytes())[0]

    def jump(self, seconds):
        """Moves every clock on at once, while the server is stopped or down."""
        content = SKIPPED.pack(self.skipped() + seconds * 1000)[-8:]
        with self.path.open("r+b") as file:
            file.seek(-len(content), os.SEEK_END)
            file.write(content)

    def pass_time(self, seconds):
        """Lets that long go by at once for a server that listens. A step of a clock is a stall."""
        until = self.skipped() + round(seconds * 1000)
        self.set(skip_until=until)
        wait_for(lambda: self.skipped() >= until, f"{seconds} s to be skipped")

    @contextlib.contextmanager
    def failing(self, what):
        """`what` is "write" or "sync"."""
        self.set(**{f"{what}_error": errno.EIO})
        try:
            yield
        finally:
            self.set(**{f"{what}_error": 0})


def forget_boot(server):
    """The next start then takes itself for the first since the machine came up."""
    with contextlib.closing(sqlite3.connect(server.state_dir / "ampoule.db")) as store, store:
        store.execute("UPDATE installation SET boot_id = 'an earlier boot'")


class SmallDisk:
    """A tmpfs in a mount namespace that only this process and the server enter."""

    def __init__(self, folder):
        is_root = os.geteuid() == 0
        make_user = [] if is_root else ["--map-current-user", "--keep-caps"]
        join_user = [] if is_root else ["--user", "--preserve-credentials"]
        script = 'mount -t tmpfs -o size=16m,mode=700 tmpfs "$0" && echo mounted && exec cat'
        self.folder = folder
        self.holder = subprocess.Popen(
            ["unshare", "--mount", *make_user, "sh", "-c", script, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self.holder.stdout.readline() == b"mounted\n"
        self.wrapper = ["nsenter", f"--target={self.holder.pid}", "--mount", *join_user]

    def take_in(self, server):
        """Gives the server a new state folder on this disk."""
        server.stop(signal.SIGINT)
        server.wrapper = self.wrapper
        server.config["state_dir"] = str(self.folder / "state")
        server.start()

    @contextlib.contextmanager
    def full(self):
        ballast = Path(f"/proc/{self.holder.pid}/root{self.folder}/ballast")
        try:
            with ballast.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
                for _ in range(1000):
                    file.write(bytes(1 << 16))
            yield
        finally:
            ballast.unlink()


@pytest.fixture
def small_disk(tmp_path):
    """Name it before `serve`, so that it outlasts the server."""
    disk = SmallDisk(tmp_path)
    yield disk
    disk.holder.communicate()


@contextlib.contextmanager
def undeletable(cell_id):
    """Attaches to the cell's `sleep` as a debugger that then hangs.

    The kernel keeps a traced process until its tracer has seen it die, and holds back the exit of
    the cell's PID 1 for as long. No signal helps, whoever sends it.
    """

    def sleepers():
        return [each for each in cell_processes(cell_id) if each.program == "sleep"]

    pid = wait_for(sleepers, "the cell's sleep")[0].pid
    launcher = cell_process(cell_id, "ampoule-launcher")
    assert LIBC.ptrace(PTRACE_SEIZE, pid, None, None) == 0, os.strerror(ctypes.get_errno())
    try:
        yield launcher
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, WAIT_ALL)


def lease_with_sleeper(server):
    lease = server.tenant.claim()
    lease.request("POST", "/commands", {"argv": ["sleep", "600"], "wait_seconds": 0}).expect(202)
    return lease


def release_into_quarantine(server, lease):
    """Only this stop is in a hurry, so a slow machine quarantines no other cell."""
    server.apply(stop_timeout_seconds=1)
    lease.release().expect(202)
    server.apply(stop_timeout_seconds=60)
    assert PENDING.items() <= lease.ending().items()
