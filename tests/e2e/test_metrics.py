"""What /metrics counts, and who may read it. tests/monitoring holds it against promtool."""

import pytest
from support.api import CLAIM, refused, settle, start
from support.basics import wait_for
from support.client import BINDING, Client
from support.faults import Mishaps, undeletable
from support.metrics import Scrape
from support.processes import cell_process
from support.server import pool
from support.workers import Worker, new_id

POOLS = [pool(target=1), pool("theirs", tenant="globex", target=0, warm=0)]
DEFAULT = {"tenant": "acme", "pool": "default"}


def scrape(server):
    return Scrape(server.operator)


def test_only_the_monitor_and_the_operator_may_read_them(api, worker):
    monitor = Client(api, api.write_secret("metrics.token"))
    refused(monitor.get("/metrics"), 401, "unauthorized")
    api.apply(metrics_token_file="metrics.token")

    assert Scrape(monitor).label_values("tenant") == {"acme", "globex"}
    for caller in api.tenant, worker, Client(api, None):
        refused(caller.get("/metrics"), 401, "unauthorized")
    for path in "/v1/pools", "/v1/operator/cells", f"/v1/sterile-cell-leases/{new_id()}":
        refused(monitor.get(path), 401, "unauthorized", "wrong kind")


def test_a_metrics_token_cannot_be_a_tenants(api):
    api.config["metrics_token_file"] = "acme.token"
    assert "same secret" in api.reload()["error"]
    del api.config["metrics_token_file"]


def test_no_caller_can_add_a_series(api, worker):
    before = scrape(api)
    api.tenant.post(CLAIM, BINDING | {"pool": "invented"}).expect(404, "not_found")
    api.tenant.post(CLAIM, BINDING | {"pool": "theirs"}).expect(404, "not_found")
    api.tenant.post(CLAIM, {"pool": 'a"b'}).expect(400, "bad_request")
    worker.lease()
    after = scrape(api)

    assert [sample[:2] for sample in after.samples] == [sample[:2] for sample in before.samples]
    for name, labels, added in [
        ("claims_total", {"outcome": "refused"}, 3),
        ("claims_total", {"outcome": "leased"}, 1),
        ("cells", {"phase": "leased"}, 1),
    ]:
        labels |= {"tenant": "acme", "pool": ""}
        assert after(name, **labels) - before(name, **labels) == added


def test_each_claim_and_each_step_of_a_cell_counts_once(serve):
    server = serve(pool(target=1))
    claim_id = new_id()
    lease = server.tenant.claim(claim_id=claim_id, keepalive_seconds=600)
    lease.request("POST", "/keepalive").expect(200)
    lease.run("true")
    claim = BINDING | {"pool": "default"}
    server.tenant.post(CLAIM, claim).expect(200)
    server.tenant.post(CLAIM, claim | {"claim_id": claim_id}).expect(409, "conflict")
    waiting = server.tenant.send("POST", CLAIM, claim | {"wait_seconds": 600})
    wait_for(lambda: scrape(server)("claims_waiting", **DEFAULT) == 1, "the claim to wait")
    waiting.close()
    wait_for(lambda: scrape(server)("claims_total", outcome="abandoned", **DEFAULT), "the hangup")

    metrics = scrape(server)
    for outcome in "leased", "empty", "conflict", "abandoned":
        assert metrics("claims_total", outcome=outcome, **DEFAULT) == 1
    assert sum(metrics.values("claims_total")) == 4
    assert metrics("cells", phase="leased", **DEFAULT) == sum(metrics.values("cells")) == 1

    lease.release().expect(202)
    lease.ending()
    second = server.tenant.claim()
    server.apply(pools=[pool(target=1, warm=0)])
    cell_process(second.cell_id, "ampoule-launcher").kill()
    second.ending()

    metrics = scrape(server)
    assert metrics("cells_ended_total", outcome="destroyed", **DEFAULT) == 2
    assert metrics("cells_lost_total", **DEFAULT) == 1
    assert (metrics("pool_target", **DEFAULT), metrics("pool_warm", **DEFAULT)) == (1, 0)
    for step in "claim", "provision", "teardown":
        buckets = metrics.values(f"{step}_duration_seconds_bucket", **DEFAULT)
        assert buckets == sorted(buckets)
        assert buckets[-2] == buckets[-1] == metrics(f"{step}_duration_seconds_count", **DEFAULT)
        assert buckets[-1] == 2
        assert metrics(f"{step}_duration_seconds_sum", **DEFAULT) > 0
    assert metrics("commit_duration_seconds_count") >= 8


def test_an_unproven_cleanup_shows_after_a_restart_and_without_its_pool(serve):
    server = serve(pool(warm=0), stop_timeout_seconds=1)
    lease = server.tenant.claim()
    start(lease, "sleep", "600")
    assert scrape(server)("oldest_unproven_cleanup_seconds") == 0

    with undeletable(lease.cell_id):
        lease.release().expect(202)
        lease.ending()
        server.stop()
        server.config |= {"pools": [], "stop_timeout_seconds": 60}
        server.start()
        metrics = scrape(server)
        assert metrics("cells", phase="cleanup_pending", **DEFAULT) == 1
        assert metrics("oldest_unproven_cleanup_seconds", **DEFAULT) >= 1
        assert metrics("pool_target", **DEFAULT) == 0

        server.apply(pools=[pool(warm=0)])
        write_off = f"/v1/operator/cells/{lease.cell_id}/write-off"
        for _ in range(2):
            server.operator.post(write_off, {"reason": "checked by hand"}).expect(200)
        metrics = scrape(server)
        assert metrics("cells_ended_total", outcome="written_off") == 1
        assert metrics("oldest_unproven_cleanup_seconds") == 0
        assert metrics("teardown_duration_seconds_count") == 0


@pytest.mark.parametrize("what", ["write", "sync"])
def test_a_failing_store_can_be_scraped_and_its_lost_lease_is_not_counted(serve, what):
    server = serve()
    mishaps, worker = Mishaps(server), Worker(server)
    worker.prepare()
    assert (scrape(server)("ready"), scrape(server)("store_failures_total")) == (1, 0)

    with mishaps.failing(what):
        server.tenant.post(CLAIM, worker.new_claim()).expect(503, "unavailable")
        settle(server)
        metrics = scrape(server)
    assert metrics("ready") == 0
    assert metrics("store_failures_total") >= 1
    assert metrics("claims_total", tenant="acme", outcome="unavailable") == 1
    assert metrics("claims_total", tenant="acme", outcome="leased") == 0
    wait_for(lambda: scrape(server)("ready"), "the store to recover")
