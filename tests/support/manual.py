"""The manual's code blocks, and a shell that runs them as they stand."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from support.basics import PATIENCE, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("clients/*/README.md")])


class Block(NamedTuple):
    page: str
    language: str
    text: str


BLOCKS = [
    Block(str(page.relative_to(ROOT)), language, text)
    for page in PAGES
    for language, text in re.findall(r"^ *```(.*)\n((?s:.*?))^ *```$", page.read_text(), re.M)
]


def block(page, opening):
    """The one block of the page that starts with those words."""
    found = [each for each in BLOCKS if each.page == page and each.text.startswith(opening)]
    assert len(found) == 1, f"{len(found)} blocks of {page} start with {opening!r}"
    return found[0]


def run_shell(cli, script, env=None, wrapper=(), check=True):
    """Stops at the first command that fails. `ampoule` and our Python are on the PATH."""
    path = f"{cli.bin}:{Path(sys.executable).parent}:{cli.env['PATH']}"
    env = cli.env | {"PATH": path} | (env or {})
    command = [*wrapper, "bash", "-euo", "pipefail", "-c", script]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=cli.cwd, env=env, process_group=0, **streams) as shell:
        try:
            output, _ = shell.communicate(timeout=4 * PATIENCE)
        except BaseException:
            os.killpg(shell.pid, signal.SIGINT)
            raise
    assert not check or shell.returncode == 0, output
    return subprocess.CompletedProcess(command, shell.returncode, output)
