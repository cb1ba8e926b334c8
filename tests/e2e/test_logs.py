"""A request can be found in the log by the id in its answer, and routine ones leave no trace."""

import json

from support.api import CLAIM, settle
from support.basics import wait_for
from support.client import BINDING, Client, Lease
from support.server import pool

POOLS = [pool(warm=0)]


def entry_of(server, reply):
    def entries():
        wanted = reply.headers["X-Request-Id"]
        return [entry for entry in server.events("request") if entry["request_id"] == wanted]

    (entry,) = wait_for(entries, "the request's entry")
    return entry


def test_a_requests_entry_names_its_tenant_cell_and_lease(api):
    claimed = api.tenant.post(CLAIM, BINDING | {"pool": "default", "wait_seconds": 55})
    lease = Lease(api.tenant, claimed.expect(200))
    ran = lease.request("POST", "/commands", {"argv": ["true"]})
    released = lease.release()

    ids = {"level": "info", "tenant": "acme", "cell_id": lease.cell_id, "lease_id": lease.id}
    for reply, route in [
        (claimed, "/sterile-cells/claim"),
        (ran, "/sterile-cell-leases/{lease}/commands"),
        (released, "/sterile-cell-leases/{lease}/release"),
    ]:
        expected = ids | {"method": "POST", "route": route, "status": reply.status}
        assert expected.items() <= entry_of(api, reply).items()
    *whole_lines, _ = api.log_path.read_text().split("\n")
    assert all(json.loads(line)["event"] for line in whole_lines)


def test_a_refusal_is_logged_with_its_code_and_none_of_the_callers_text(api, worker):
    lease = worker.lease()
    headers = {"X-Request-Id": "marked", "Lease-Attestation": "marked"}
    path = f"{lease.path}/commands/marked?marked=marked"

    entry = entry_of(api, Client(api, "marked").request("GET", path, None, headers))
    assert (entry["status"], entry["code"], entry.get("tenant")) == (401, "unauthorized", None)
    assert entry_of(api, api.tenant.request("GET", path, None, headers))["status"] == 422
    assert api.tenant.get("/marked").headers["X-Request-Id"]
    settle(api)
    assert "marked" not in api.log_path.read_text()


def test_keepalives_heartbeats_and_reads_log_nothing(api, worker):
    lease = worker.lease(keepalive_seconds=60)
    settle(api)
    before = api.log_path.read_text().count(worker.id), api.log_path.read_text().count(lease.id)

    for _ in range(20):
        lease.request("POST", "/keepalive").expect(200)
        worker.post(f"{worker.path}/heartbeat", {}).expect(200)
        lease.validate().expect(200)
        lease.status()
    settle(api)
    log = api.log_path.read_text()
    assert (log.count(worker.id), log.count(lease.id)) == before
