"""`perf record`, switched on only while Ampoule is being measured."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Profiler:
    """With no file to write, it does nothing."""

    def __init__(self, output: Path | None, all_cpus: bool) -> None:
        self.process = None
        if output is None:
            return
        commands, self.commands = os.pipe()
        self.replies, replies = os.pipe()
        command = ["perf", "record", "--quiet", "-g", f"--output={output}", "--delay=-1"]
        command.append("--all-cpus" if all_cpus else f"--pid={os.getpid()}")
        command.append(f"--control=fd:{commands},{replies}")
        self.process = subprocess.Popen(command, pass_fds=(commands, replies))
        os.close(commands)
        os.close(replies)
        self.tell(b"ping\n")  # it follows only the processes that start after it has attached

    def tell(self, command: bytes) -> None:
        if self.process:
            os.write(self.commands, command)
            assert os.read(self.replies, 16), "perf has ended"

    @contextmanager
    def recording(self) -> Iterator[None]:
        self.tell(b"enable\n")
        yield
        self.tell(b"disable\n")

    def close(self) -> None:
        if self.process:
            self.process.send_signal(signal.SIGINT)
            self.process.wait()
