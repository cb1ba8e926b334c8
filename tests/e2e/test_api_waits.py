"""Claims that wait for a cell."""

import contextlib
import signal
import time

import pytest
from support.api import CLAIM, EMPTY, is_answered, refused, settle
from support.basics import wait_for
from support.client import BINDING, Lease, receive
from support.server import pool
from support.workers import Worker, new_id

POOLS = [pool(target=1, warm=0)]


def wait(server, request):
    """Returns the connection of a claim that has its place in the queue."""
    connection = server.tenant.send("POST", CLAIM, {"wait_seconds": 55} | request)
    settle(server)
    return connection


def leave(server, connection):
    connection.close()
    settle(server)


def cell_of(connection):
    return receive(connection).expect(200)["lease"]["cell_id"]


def test_waits_are_served_first_come_first_served(api, worker):
    queue = [wait(api, worker.new_claim()), wait(api, worker.new_claim(claim_id=None))]
    queue += [wait(api, worker.new_claim()) for _ in range(4)]
    while queue:
        assert not any(map(is_answered, queue))
        cell_id = worker.prepare()
        assert api.tenant.post(CLAIM, worker.new_claim()).expect(200) == EMPTY
        assert cell_of(queue.pop(0)) == cell_id


def test_a_wait_holds_up_no_other_release_or_tenant(api, worker):
    other, theirs = Worker(api), Worker(api, "globex")
    first, second = wait(api, worker.new_claim()), wait(api, other.new_claim())
    theirs.release = worker.release
    theirs.lease()
    assert other.prepare() == cell_of(second)
    assert worker.prepare() == cell_of(first)


def test_waits_for_a_full_pool_are_served_in_order_by_name_or_by_release(api):
    release = api.tenant.pool()["release"]
    lease = api.tenant.claim()
    names = [{"pool": "default"}, {"release": release}, {"pool": "default"}]
    queue = [wait(api, BINDING | name) for name in names]
    while queue:
        assert api.tenant.pool()["waiting"] == len(queue)
        assert not any(map(is_answered, queue))
        lease.release().expect(202)
        lease = Lease(api.tenant, receive(queue.pop(0)).expect(200))
    lease.release().expect(202)
    api.wait_for_counts(provisioning=0, ready=0, leased=0, stopping=0)


def test_a_retry_joins_the_wait_and_shares_its_one_cell(api, worker):
    request = worker.new_claim()
    first, later = wait(api, request), wait(api, worker.new_claim())
    retry = wait(api, request | {"wait_seconds": 0})
    refused(api.tenant.post(CLAIM, request | {"thread_id": "other"}), 409, "conflict")
    assert not is_answered(retry)

    cell_id = worker.prepare()
    answer = receive(first).expect(200)
    assert answer["lease"]["cell_id"] == cell_id
    assert receive(retry).expect(200) == answer
    assert worker.prepare() == cell_of(later)


def test_giving_up_ends_every_wait_on_that_fence_and_no_other(api, worker):
    """Behind a proxy, the first request's connection may outlast its caller."""
    request = worker.new_claim(wait_seconds=86400)
    earlier, first, retry = wait(api, worker.new_claim()), wait(api, request), wait(api, request)
    assert api.tenant.post(CLAIM, request | {"give_up": True}).expect(200) == EMPTY
    settle(api)
    assert is_answered(first) and is_answered(retry)
    assert receive(first).expect(200) == receive(retry).expect(200) == EMPTY
    assert worker.prepare() == cell_of(earlier)


def test_a_retry_does_not_move_the_first_deadline(api, worker):
    request, began = worker.new_claim(wait_seconds=0.3), time.monotonic()
    first, retry = wait(api, request), wait(api, request | {"wait_seconds": 86400})
    assert receive(first).expect(200) == receive(retry).expect(200) == EMPTY
    assert time.monotonic() - began >= 0.29
    worker.prepare()
    assert api.tenant.post(CLAIM, request).expect(200) == EMPTY


def test_a_wait_whose_caller_left_lies_dormant_until_it_is_retried(api, worker):
    request = worker.new_claim()
    leave(api, wait(api, request))
    later = wait(api, worker.new_claim())
    assert worker.prepare() == cell_of(later)
    cell_id = worker.prepare()
    assert worker.cell(cell_id)["state"] == "ready"
    assert api.tenant.post(CLAIM, request).expect(200)["lease"]["cell_id"] == cell_id


def test_a_retried_wait_has_its_first_place_in_the_queue(api, worker):
    request = worker.new_claim()
    first = wait(api, request)
    time.sleep(0.002)  # places are kept by the millisecond
    later = wait(api, worker.new_claim())
    leave(api, first)
    retry = wait(api, request)
    assert worker.prepare() == cell_of(retry)
    assert worker.prepare() == cell_of(later)


def test_a_caller_that_left_unseen_gets_no_cell(api, worker):
    """The server finds the hang-up and the new cell in the same turn."""
    waiting = wait(api, worker.new_claim())
    body = worker.new_cell()
    api.process.send_signal(signal.SIGSTOP)
    try:
        preparing = worker.send("POST", f"{worker.path}/sterile-cells/prepare", body)
        waiting.close()
    finally:
        api.process.send_signal(signal.SIGCONT)
    receive(preparing).expect(200)
    assert worker.cell(body["cell_id"])["state"] == "ready"


def test_a_dormant_wait_is_empty_for_ever_after_its_deadline(api, worker):
    request = worker.new_claim(wait_seconds=0.2)
    leave(api, wait(api, request))
    assert receive(wait(api, worker.new_claim(wait_seconds=0.2))).expect(200) == EMPTY
    cell_id = worker.prepare()
    assert api.tenant.post(CLAIM, request | {"wait_seconds": 55}).expect(200) == EMPTY
    assert worker.cell(cell_id)["state"] == "ready"


def test_giving_up_finds_the_lease_or_else_empties_the_fence(api, worker):
    def give_up(request):
        return api.tenant.post(CLAIM, request | {"give_up": True}).expect(200)

    served, waiting, unsent = (worker.new_claim() for _ in range(3))
    first, second = wait(api, served), wait(api, waiting)
    cell_id = worker.prepare()
    assert give_up(served)["lease"]["cell_id"] == cell_id == cell_of(first)
    assert give_up(waiting) == EMPTY

    spare = worker.prepare()
    assert receive(second).expect(200) == EMPTY
    assert give_up(unsent) == api.tenant.post(CLAIM, unsent).expect(200) == EMPTY
    assert worker.cell(spare)["state"] == "ready"


def test_a_dormant_wait_is_no_demand_on_a_pool(api, lease):
    waiting = wait(api, BINDING | {"pool": "default", "claim_id": new_id()})
    assert api.tenant.pool()["waiting"] == 1
    waiting.close()
    wait_for(lambda: api.tenant.pool()["waiting"] == 0, "the hang-up to be seen")
    lease.release().expect(202)
    lease.ending()
    assert not any(api.tenant.pool()["counts"].values())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_wait_that_a_restart_cut_off_lies_dormant(serve, how):
    server = serve()
    worker = Worker(server)
    request = worker.new_claim()
    waiting = wait(server, request)
    assert server.stop(how) == (-how if how == signal.SIGKILL else 0)
    with pytest.raises(ConnectionError) if how == signal.SIGKILL else contextlib.nullcontext():
        refused(receive(waiting), 503, "unavailable")

    server.start()
    retry = wait(server, request | {"wait_seconds": 0})
    assert worker.prepare() == cell_of(retry)
