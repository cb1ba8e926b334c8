"""The sandbox of the baselines: bubblewrap alone, with the namespaces and /usr of a cell."""

import os
from pathlib import Path


def bare_bubblewrap(*options: str) -> list[str]:
    """The command to run follows."""
    words = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--clearenv"]
    for path in map(Path, ("/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache")):
        if path.is_symlink():
            words += ["--symlink", os.readlink(path), str(path)]
        elif path.exists():
            words += ["--ro-bind", str(path), str(path)]
    words += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--tmpfs", "/workspace"]
    words += ["--setenv", "PATH", "/usr/local/bin:/usr/bin:/bin", "--setenv", "LANG", "C.UTF-8"]
    return [*words, "--chdir", "/workspace", *options, "--"]
