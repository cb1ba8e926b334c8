"""A cell holds its slot until it is proven gone, and what no slot accounts for is stopped."""

import itertools
import shutil
import signal

from support.basics import wait_for
from support.client import BINDING, Lease
from support.faults import PENDING, lease_with_sleeper, release_into_quarantine, undeletable
from support.processes import cell_processes, processes_under
from support.records import cell, cell_ids, cells, peaks, ready_ids, wait_for_cell
from support.server import pool


def assert_holds_the_only_slot(server, cell_id):
    body = {"pool": "default", "wait_seconds": 0.1} | BINDING
    assert server.tenant.post("/v1/sterile-cells/claim", body).expect(200)["lease"] is None
    assert PENDING.items() <= cell(server, cell_id).items()
    assert server.tenant.pool()["counts"]["cleanup_pending"] == 1
    assert cell_ids(server) == [cell_id]


def write_off(server, cell_id, reason="the host was scrapped"):
    return server.operator.post(f"/v1/operator/cells/{cell_id}/write-off", {"reason": reason})


def test_an_unproven_cell_holds_its_slot_whatever_happens_and_stays_quarantined(serve):
    server = serve(pool(target=1))
    lease = lease_with_sleeper(server)

    with undeletable(lease.cell_id) as launcher:
        release_into_quarantine(server, lease)
        assert_holds_the_only_slot(server, lease.cell_id)
        for pools in (
            [pool(target=1)],
            [pool(target=0, warm=0)],
            [],
            [pool(target=1, env={"A": "b"})],
        ):
            server.apply(pools=pools)
            server.kill()
            server.start()
            assert PENDING.items() <= lease.status().items()
            if pools:
                assert_holds_the_only_slot(server, lease.cell_id)
        assert launcher.is_running

    proven = wait_for_cell(server, lease.cell_id, provider_absent=True)
    assert (proven["phase"], proven["cleanup_pending"]) == ("quarantined", False)
    assert proven["evidence"] and not launcher.is_running
    assert server.tenant.claim().cell_id != lease.cell_id
    assert peaks(server)["held"] == 1


def test_cleanup_goes_on_after_a_restart_for_a_pool_that_was_removed(serve):
    server = serve(pool(target=1))
    lease = lease_with_sleeper(server)

    with undeletable(lease.cell_id):
        release_into_quarantine(server, lease)
        server.kill()
        server.config["pools"] = []
        server.start()
        assert PENDING.items() <= lease.status().items()

    assert wait_for_cell(server, lease.cell_id, provider_absent=True)["phase"] == "quarantined"
    assert processes_under(server.state_dir) == []
    assert list((server.state_dir / "local").iterdir()) == []


def test_pitfall_8_a_failed_provision_holds_its_slot_until_it_is_proven_gone(serve):
    server = serve(pool(target=1, resident=["sh", "-c", "sleep 600; true"]))
    (failed,) = wait_for(lambda: cell_ids(server), "a cell")

    with undeletable(failed):
        (resident,) = (each for each in cell_processes(failed) if each.program == "sh")
        resident.kill()
        assert wait_for_cell(server, failed, phase="stopping")["reason"] == "resident_exited"
        body = {"pool": "default", "wait_seconds": 0.5} | BINDING  # longer than the backoff
        assert server.tenant.post("/v1/sterile-cells/claim", body).expect(200)["lease"] is None
        assert cell_ids(server) == [failed]

    wait_for_cell(server, failed, phase="destroyed")
    wait_for(lambda: len(cell_ids(server)) == 2, "the next try")


def test_pitfall_8_a_cell_that_is_stopped_while_it_starts_never_becomes_ready(serve):
    server = serve(pool(target=8, warm=0))
    waits = itertools.cycle([0.001, 0.002, 0.004, 0.008, 0.016])

    def some_were_cut_short():
        body = {"pool": "default", "wait_seconds": next(waits)} | BINDING
        answer = server.tenant.post("/v1/sterile-cells/claim", body).expect(200)
        if answer["lease"]:
            Lease(server.tenant, answer).release().expect(202)
        return sum(not each["timeline"]["ready_at"] for each in cells(server)) >= 10

    wait_for(some_were_cut_short, "cells to be stopped while they start")
    server.wait_for_counts(provisioning=0, stopping=0, ready=0)

    assert {each["phase"] for each in cells(server)} == {"destroyed"}
    assert processes_under(server.state_dir) == []
    assert list((server.state_dir / "local").iterdir()) == []


def test_a_write_off_frees_the_slot_on_the_record_and_claims_no_proof(serve):
    server = serve(pool(target=1))
    lease = lease_with_sleeper(server)
    write_off(server, lease.cell_id).expect(409, "conflict")

    with undeletable(lease.cell_id):
        release_into_quarantine(server, lease)
        path = f"/v1/operator/cells/{lease.cell_id}/write-off"
        server.tenant.post(path, {"reason": "mine"}).expect(401, "unauthorized")

        record = write_off(server, lease.cell_id).expect(200)["cell"]

        assert (record["phase"], record["write_off"]) == ("quarantined", "the host was scrapped")
        assert (record["provider_absent"], record["cleanup_pending"]) == (False, False)
        assert server.tenant.claim().run("true")["exit_code"] == 0
        server.kill()
        server.start()
        assert write_off(server, lease.cell_id).expect(200)["cell"] == record
        write_off(server, lease.cell_id, "another reason").expect(409, "conflict")

    folder = server.state_dir / "local" / lease.cell_id
    wait_for(lambda: not folder.exists(), "its remains to be removed")
    assert cell(server, lease.cell_id) == record


def test_an_interrupt_that_cannot_prove_a_cell_gone_says_so(serve):
    server = serve(pool(target=1), stop_timeout_seconds=1)
    lease = lease_with_sleeper(server)

    with undeletable(lease.cell_id):
        assert server.stop(signal.SIGINT) == 1
        assert "not proven gone" in server.log_path.read_text()

    server.config["stop_timeout_seconds"] = 60
    server.start()
    assert wait_for_cell(server, lease.cell_id, provider_absent=True)["phase"] == "quarantined"


def test_cells_that_the_store_does_not_know_are_stopped_and_a_neighbours_are_not(serve):
    neighbour = serve(pool(target=2))
    neighbours_lease = lease_with_sleeper(neighbour)
    neighbours_ready = ready_ids(neighbour, 1)
    server = serve()
    database, backup = server.state_dir / "ampoule.db", server.dir / "backup.db"
    server.stop()
    shutil.copy(database, backup)
    server.config["pools"] = [pool(target=2)]
    server.start()
    strays = [lease_with_sleeper(server).cell_id, *ready_ids(server, 1)]
    server.stop()

    shutil.copy(backup, database)
    assert all(cell_processes(each) for each in strays)
    server.config["pools"] = []
    server.start()

    wait_for(lambda: not any((server.state_dir / "local").iterdir()), "the strays to be removed")
    assert processes_under(server.state_dir) == []
    assert {each["cell_id"] for each in server.events("stray_found")} == set(strays)
    assert neighbours_lease.run("true")["exit_code"] == 0
    assert neighbour.tenant.claim().cell_id in neighbours_ready
