"""The launcher takes no sample in a cell that is nearly full, where that could kill a process."""

import tempfile
from pathlib import Path

import pytest
from support.basics import wait_for
from support.hogs import MIB

LIMIT = 1024 * MIB
FILES = {
    "v1": ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes", "memory/memory.stat"),
    "v2": ("memory.max", "memory.current", "memory.stat"),
}

# Only a sample can add these up.
FOUR_HOLDERS = "for _ in 1 2 3 4; do dd if=/dev/zero bs=20M count=1 | sleep {} & done; wait"


@pytest.mark.parametrize("version", FILES)
def test_a_sample_needs_room_and_the_page_cache_is_room(new_launcher, version):
    with tempfile.TemporaryDirectory() as name:
        cgroup = Path(name)
        cgroup.chmod(0o755)
        (cgroup / "memory").mkdir()
        limit, usage, details = (cgroup / each for each in FILES[version])
        limit.write_text(f"{LIMIT}\n")
        usage.write_text(f"{LIMIT}\n")
        details.touch()
        cell = new_launcher(sandbox=["--ro-bind", cgroup, "/sys/fs/cgroup"]).lease()

        def is_sampled(cached, seconds):
            details.write_text(f"anon 1\ninactive_file {cached // 2}\nactive_file {cached // 2}\n")
            result = cell.run(["sh", "-c", FOUR_HOLDERS.format(seconds)])
            return result["peak_memory_bytes"] >= 60 * MIB

        holds = iter([0.5, 1, 3, 10])  # a busy machine may not have looked in time
        wait_for(lambda: is_sampled(6 * MIB, next(holds)), "a sample")
        assert not is_sampled(2 * MIB, 1)

        # Under the watcher, the details are those of the control plane's own cgroup.
        foreign = ["--ro-bind", "/proc/vmstat", f"/sys/fs/cgroup/{FILES[version][2]}"]
        cell = new_launcher(sandbox=["--ro-bind", cgroup, "/sys/fs/cgroup", *foreign]).lease()
        holds = iter([0.5, 1, 3, 10])
        wait_for(lambda: is_sampled(0, next(holds)), "a sample under the watcher")
