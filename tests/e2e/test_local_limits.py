"""A cell that runs into a limit harms no other, and is still proven gone."""

from contextlib import suppress

import pytest
from support.basics import wait_for
from support.local_rig import BWRAP_WITHOUT_SIZE, python, sh
from support.server import pool

MIB = 1024 * 1024

# Bounded, so that it ends even where the limit fails.
FORK = """
import os, time
os.close(2)
for count in range(200):
    try:
        if os.fork() == 0:
            os.close(1)
            time.sleep(600)
            os._exit(0)
    except BlockingIOError:
        break
print(count)
"""


def two_cells(server):
    return server.tenant.claim(), server.tenant.claim()


def assert_harmless(server, offender, neighbour):
    sh(neighbour, "for i in 1 2 3 4 5 6 7 8; do head -c 100000 /dev/zero > $i & done; wait; ls 8")
    offender.release()
    server.assert_proven_gone(offender)
    assert sh(server.tenant.claim(), "echo fresh") == "fresh\n"


def has_cgroups(server):
    return "by a cgroup" in server.tenant.pool()["limits"]["memory"]


def test_forks_stop_at_the_limit(local):
    server = local(pool(processes=32))
    offender, neighbour = two_cells(server)

    assert 24 <= python(offender, FORK) < 32
    assert_harmless(server, offender, neighbour)


@pytest.mark.parametrize("bwrap", [None, BWRAP_WITHOUT_SIZE], ids=["installed", "before_0.7"])
def test_every_writable_folder_is_capped(new_local, bwrap):
    server = new_local(pool(disk=4 * MIB))
    if bwrap:
        server.dir.chmod(0o755)
        server.use_bwrap(bwrap)
    server.start()
    offender, neighbour = two_cells(server)

    for folder in ("/workspace", "/tmp", "/var/tmp", "$HOME", "/dev/shm"):
        result = offender.run("sh", "-c", f"head -c {8 * MIB} /dev/zero > {folder}/full")
        assert "No space left" in result["stderr"], folder
        assert int(sh(offender, f"stat -c %s {folder}/full")) == 4 * MIB
    assert_harmless(server, offender, neighbour)


def test_a_command_that_takes_too_much_memory_fails_alone(local):
    server = local(pool(memory=128 * MIB))
    offender, neighbour = two_cells(server)

    result = offender.run("python3", "-c", f"b'x' * {384 * MIB}")
    if has_cgroups(server):
        assert result["exit_code"] == 137, result
    else:
        assert "MemoryError" in result["stderr"], result
    assert sh(offender, "echo alive") == "alive\n"
    assert_harmless(server, offender, neighbour)


def test_a_cell_that_dies_for_want_of_memory_says_so(local):
    server = local(pool(memory=64 * MIB, disk=256 * MIB))
    if not has_cgroups(server):
        pytest.skip("this user may make no memory cgroup here")
    offender, neighbour = two_cells(server)

    # The launcher itself writes an upload, so there is nothing else for the kernel to kill.
    with suppress(OSError):
        offender.request("PUT", "/files?path=big", bytes(128 * MIB))

    assert server.assert_proven_gone(offender)["reason"] == "out_of_memory"
    assert_harmless(server, offender, neighbour)


def test_killing_everything_reaches_no_further_than_the_cell(local):
    server = local(pool())
    offender, neighbour = two_cells(server)
    for lease in (offender, neighbour):
        sh(lease, "sleep 600 > /dev/null 2>&1 & echo $! > pid")
    assert sh(offender, "head -c 15 /proc/1/comm") == "ampoule-launche"

    offender.run("sh", "-c", "kill -9 -1; kill -9 1; kill -9 0")

    wait_for(lambda: offender.run("sh", "-c", "kill -0 $(cat pid)")["exit_code"], "its own to die")
    sh(neighbour, "kill -0 $(cat pid)")
    assert_harmless(server, offender, neighbour)
