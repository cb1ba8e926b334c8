"""Finds cells' processes from outside, through /proc, without trusting the provider's records."""

import os
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from support.basics import wait_for


def read_entry(pid, name):
    """The name of a process, which may be anybody's, need not be UTF-8."""
    return Path(f"/proc/{pid}/{name}").read_text(errors="replace")


def children(pid):
    return [int(child) for child in read_entry(pid, f"task/{pid}/children").split()]


def read_status(pid):
    lines = read_entry(pid, "status").splitlines()
    return {name: value.split() for name, _, value in (line.partition(":") for line in lines)}


def start_time(pid):
    return read_entry(pid, "stat").rpartition(")")[2].split()[19]


@dataclass(frozen=True)
class Process:
    pid: int
    started: str
    program: str

    @property
    def status(self):
        return read_status(self.pid)

    @property
    def state(self):
        """The state's letter, such as Z for a zombie, or None once it has been reaped."""
        with suppress(OSError):
            state = self.status["State"][0]
            if start_time(self.pid) == self.started:
                return state
        return None

    @property
    def is_running(self):
        return self.state not in (None, "Z", "X")

    def read(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_bytes()

    def kill(self, how=signal.SIGKILL):
        pidfd = os.pidfd_open(self.pid)
        try:
            assert self.is_running
            signal.pidfd_send_signal(pidfd, how)
        finally:
            os.close(pidfd)


def traces(pid):
    """A cell's folder is the working folder of its outer processes, and mounted in the others."""
    text = b""
    for name in ("cmdline", "mountinfo"):
        with suppress(OSError):
            text += Path(f"/proc/{pid}/{name}").read_bytes()
    with suppress(OSError):
        text += os.readlink(f"/proc/{pid}/cwd".encode())
    return text


def processes_marked(mark):
    """The running processes whose arguments, mounts or working folder hold the text."""
    found = []
    for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
        with suppress(OSError):
            started = start_time(pid)
            if mark.encode() in traces(pid):
                argv0 = Path(f"/proc/{pid}/cmdline").read_bytes().partition(b"\0")[0]
                found.append(Process(pid, started, Path(os.fsdecode(argv0)).name))
    return [process for process in found if process.is_running]


def cell_processes(cell_id):
    """bwrap, the launcher, the sidecar and all that runs in the cell."""
    return processes_marked(cell_id)


def cell_process(cell_id, program):
    """The cell's one "bwrap", "ampoule-launcher" or "ampoule-sidecar"."""
    (process,) = (each for each in cell_processes(cell_id) if each.program == program)
    return process


def sleeper(lease):
    def find():
        return [each for each in cell_processes(lease.cell_id) if each.program == "sleep"]

    return wait_for(find, "the command to start")[0]


def processes_under(state_dir):
    """The processes of every cell of that state folder, also of one whose folder has gone."""
    return processes_marked(f"{state_dir.parent.name}/{state_dir.name}/")
