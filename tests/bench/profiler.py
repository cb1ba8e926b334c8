"""`perf record` of the whole machine, switched on only while Ampoule is being measured."""

import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class Profiler:
    """With no file to write, it does nothing."""

    def __init__(self, output: Path | None) -> None:
        self.process = None
        if output is None:
            return
        commands, self.commands = os.pipe()
        self.replies, replies = os.pipe()
        command = ["perf", "record", "--all-cpus", "-g", f"--output={output}", "--delay=-1"]
        command.append(f"--control=fd:{commands},{replies}")
        self.process = subprocess.Popen(command, pass_fds=(commands, replies))
        os.close(commands)
        os.close(replies)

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
