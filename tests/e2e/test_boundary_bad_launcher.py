"""A launcher that sends garbage, floods or stalls, behind the real sidecar and control plane."""

import re
import shutil
import zipapp

import pytest
from support.basics import BUILD, ROOT, wait_for
from support.client import receive
from support.local_rig import LocalServer
from support.processes import cell_process
from support.server import pool
from support.unruly_launcher import NUISANCES, garbage

MODULES = ("__init__", "fake_control_plane", "fake_launcher", "unruly_launcher", "wire")
FLOOD_SIZE = 1 << 20


def bytes_written(process):
    return int(re.search(rb"wchar: (\d+)", process.read("io"))[1])


@pytest.fixture(scope="module")
def programs(tmp_path_factory, keys):
    """The real ampoule and sidecar, beside the stand-in packed as one file."""
    folder, source = tmp_path_factory.mktemp("programs"), tmp_path_factory.mktemp("source")
    for name in ("ampoule", "ampoule-sidecar"):
        shutil.copy(BUILD / name, folder)
    (source / "support").mkdir()
    modules = [ROOT / "tests" / "support" / f"{name}.py" for name in MODULES]
    for path in (*modules, keys["launcher"].certificate, keys["launcher"].key):
        shutil.copy(path, source / "support")
    launcher = folder / "ampoule-launcher"
    zipapp.create_archive(source, launcher, "/usr/bin/python3", "support.unruly_launcher:main")
    launcher.chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def server(programs):
    """One for all the tests, so each also shows that it has outlived those before."""
    # With an hour's patience, a teardown that waited for the launcher would outlast the test.
    made = LocalServer([pool(target=16)], programs, None, stop_timeout_seconds=3600)
    made.start()
    yield made
    try:
        assert made.process.poll() is None
    finally:
        made.close()


@pytest.mark.parametrize("name", garbage(0))
def test_garbage_ends_that_cell_alone_and_it_is_proven_gone(server, name):
    lease = server.tenant.claim()
    refusal = lease.request("POST", "/commands", {"argv": [name]}).json
    assert (refusal["code"], refusal["reason"]) == ("cell_lost", "launcher_protocol_error")
    assert server.assert_proven_gone(lease)["reason"] == "launcher_protocol_error"


def test_a_malformed_document_is_an_error_and_the_cell_is_still_torn_down(server):
    lease = server.tenant.claim()
    lease.request("GET", "/directory?path=noise").expect(502, "io_error")
    lease.request("GET", "/directory?path=deep").expect(502, "io_error")
    lease.request("GET", "/directory?path=endless").expect(413, "file_too_large")
    lease.release().expect(202)
    server.assert_proven_gone(lease)


@pytest.mark.parametrize("name", NUISANCES)
def test_a_flood_or_a_stall_holds_up_neither_another_claim_nor_the_teardown(server, name):
    lease = server.tenant.claim()
    sidecar = cell_process(lease.cell_id, "ampoule-sidecar")
    command = {"command_id": "c", "argv": [name], "wait_seconds": 0}
    lease.request("POST", "/commands", command).expect(202)
    waiting = lease.send("GET", "/commands/c?wait_seconds=50")
    lease.request("POST", "/commands/c/signal", {"signal": 9}).expect(200)
    if name.startswith("flood"):
        stand_in = cell_process(lease.cell_id, "python3")
        wait_for(lambda: bytes_written(stand_in) > FLOOD_SIZE, "the flood")

    other = server.tenant.claim()
    other.release().expect(202)
    server.assert_proven_gone(other)
    assert sidecar.is_running
    assert lease.status()["phase"] == "leased"

    lease.release().expect(202)
    assert server.assert_proven_gone(lease)["reason"] == "released"
    assert not receive(waiting).json["ok"]
