"""While the store cannot be written nothing is promised, and afterwards service resumes."""

import functools

import pytest
from support.basics import wait_for
from support.client import BINDING, Lease, receive
from support.faults import Mishaps
from support.processes import cell_process, cell_processes
from support.records import cell_ids, peaks, ready_ids, wait_for_cell
from support.server import pool
from support.workers import new_id

CLAIM = "/v1/sterile-cells/claim"


@pytest.fixture(params=["full disk", "write", "sync"])
def rig(request, small_disk, serve):
    """A server, and a context manager within which its store fails."""
    server = serve()
    if request.param == "full disk":
        small_disk.take_in(server)
        outage = small_disk.full
    else:
        outage = functools.partial(Mishaps(server).failing, request.param)
    server.config["pools"] = [pool(target=2), pool("empty", target=0, warm=0)]
    assert server.reload()["event"] == "config_reloaded"
    return server, outage


def new_claim(**fields):
    return {"claim_id": new_id(), "pool": "default"} | BINDING | fields


def wait_until_serving(server):
    wait_for(lambda: server.tenant.get("/readyz").status == 200, "service to resume")


def test_a_claim_or_release_that_cannot_be_stored_gets_503_and_can_be_retried(rig):
    server, outage = rig
    held = server.tenant.claim()
    (ready,) = ready_ids(server, 1)
    waiting = server.tenant.send("POST", CLAIM, new_claim(pool="empty", wait_seconds=600))
    wait_for(lambda: server.tenant.pool("empty")["waiting"], "the claim to wait")
    claim = new_claim()

    with outage():
        server.tenant.post(CLAIM, claim).expect(503, "unavailable")
        server.tenant.post(CLAIM, new_claim(pool="empty")).expect(503, "unavailable")
        held.release().expect(503, "unavailable")
        receive(waiting).expect(503, "unavailable")
        server.tenant.get("/readyz").expect(503, "unavailable")
        server.tenant.get("/healthz").expect(200)
        assert server.events("store_failed")

    wait_until_serving(server)
    assert cell_ids(server, phase="leased") == [held.cell_id]
    assert held.run("true")["exit_code"] == 0
    answer = server.tenant.post(CLAIM, claim)
    lease = Lease(server.tenant, answer.expect(200))
    assert lease.cell_id == ready
    assert lease.run("true")["exit_code"] == 0
    server.kill()
    server.start()
    assert server.tenant.post(CLAIM, claim).body == answer.body


def test_a_crash_during_an_outage_leaves_a_refused_claim_with_one_cell(rig):
    server, outage = rig
    (ready,) = ready_ids(server, 1)
    claim = new_claim(wait_seconds=600)

    with outage():
        server.tenant.post(CLAIM, claim).expect(503, "unavailable")
        server.kill()
    server.start()

    lease = Lease(server.tenant, server.tenant.post(CLAIM, claim).expect(200))
    assert lease.run("true")["exit_code"] == 0
    assert cell_ids(server, phase="leased") == [lease.cell_id]
    assert ready in cell_ids(server, phase="leased") + cell_ids(server, phase="ready")


def test_a_cell_that_dies_during_an_outage_is_replaced_only_once_that_is_stored(rig):
    server, outage = rig
    server.tenant.claim()
    (victim,) = ready_ids(server, 1)

    with outage():
        cell_process(victim, "ampoule-sidecar").kill()
        wait_for(lambda: server.tenant.get("/readyz").status == 503, "the failed write")
        wait_for(lambda: not cell_processes(victim), "the rest of the cell to end")
        server.tenant.post(CLAIM, new_claim()).expect(503, "unavailable")

    wait_until_serving(server)
    assert wait_for_cell(server, victim, phase="destroyed")["reason"] == "sidecar_lost"
    assert server.tenant.claim().run("true")["exit_code"] == 0
    assert peaks(server)["held"] == 2


def test_a_reload_that_cannot_be_stored_is_refused(rig):
    server, outage = rig
    (ready,) = ready_ids(server, 1)
    server.config["pools"] = [pool(env={"VERSION": "new"})]

    with outage():
        assert server.reload()["event"] == "config_refused"

    assert server.tenant.claim().cell_id == ready


def test_a_start_that_cannot_write_is_refused_and_loses_nothing(rig):
    server, outage = rig
    lease = server.tenant.claim()
    server.stop()

    with outage():
        assert "state" in server.fail_to_start()

    server.start()
    assert lease.run("true")["exit_code"] == 0
