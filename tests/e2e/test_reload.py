"""SIGHUP: pools roll, keys and tokens rotate, and a bad file changes nothing."""

import signal

import pytest
from support.basics import PATIENCE, wait_for
from support.client import BINDING, Client, Lease, receive
from support.records import cell, cell_ids, peaks, ready_ids, wait_for_cell
from support.server import pool
from support.workers import Worker, new_id, sign_release

CLAIM = "/v1/sterile-cells/claim"


def accept(server, **settings):
    server.config |= settings
    outcome = server.reload()
    assert outcome["event"] == "config_reloaded", outcome


def refuse(server, **settings):
    """Returns the reason, and puts the last good settings back for the next start."""
    good, server.config = server.config, server.config | settings
    outcome = server.reload()
    server.config = good
    assert outcome["event"] == "config_refused", outcome
    return outcome["error"]


def rotate_key(server):
    server.write_secret("new.key")
    accept(server, signing_key_file="new.key", previous_signing_key_files=["signing.key"])


def test_pitfall_3_no_claim_after_a_change_gets_a_cell_of_the_old_release(serve):
    server = serve(pool(target=3, warm=2, env={"VERSION": "old"}))
    running = server.tenant.claim()
    command = {"command_id": "c", "argv": ["sh", "-c", "cat; echo $VERSION"], "stream_stdin": True}
    running.request("POST", "/commands", command).expect(202)
    old_cells, old_release = ready_ids(server, 2), server.tenant.pool()["release"]

    accept(server, pools=[pool(target=3, warm=2, env={"VERSION": "new"})])

    new_release = server.tenant.pool()["release"]
    assert new_release["policy_digest"] != old_release["policy_digest"]
    assert server.tenant.post(CLAIM, {"release": old_release} | BINDING).json["lease"] is None
    for lease in (server.tenant.claim(), server.tenant.claim(None, release=new_release)):
        assert lease.lease["release"] == new_release
        assert lease.run("printenv", "VERSION")["stdout"] == "new\n"
    assert {cell(server, each)["reason"] for each in old_cells} == {"pool_changed"}
    assert peaks(server)["held"] == 3

    running.request("PUT", "/commands/c/stdin", b"").expect(200)
    finished = running.request("GET", f"/commands/c?wait_seconds={PATIENCE}").expect(200)
    assert finished["result"]["stdout"] == "old\n"
    assert running.validate().expect(200)["lease"]["release"] == old_release


def test_pitfall_3_a_change_while_the_control_plane_is_down_rolls_the_pool_too(serve):
    server = serve(pool(env={"VERSION": "old"}))
    running = server.tenant.claim()
    (old,) = ready_ids(server, 1)

    server.kill()
    server.config["pools"] = [pool(env={"VERSION": "new"})]
    server.start()

    assert server.tenant.claim().run("printenv", "VERSION")["stdout"] == "new\n"
    assert running.run("printenv", "VERSION")["stdout"] == "old\n"
    assert cell(server, old)["reason"] == "pool_changed"


def test_a_reload_that_changes_nothing_keeps_every_cell(serve):
    server = serve(pool(target=2, warm=2))
    before = ready_ids(server, 2)
    accept(server)
    assert [server.tenant.claim().cell_id for _ in before] == before


def test_waiting_claims_follow_their_pool_through_a_reload(serve):
    server = serve(pool("grows", target=0, warm=0), pool("goes", target=0, warm=0))
    waiting = {}
    for name in ("grows", "goes"):
        body = {"claim_id": new_id(), "pool": name, "wait_seconds": 3600} | BINDING
        waiting[name] = server.tenant.send("POST", CLAIM, body)
        wait_for(lambda name=name: server.tenant.pool(name)["waiting"], "the claim to wait")

    accept(server, pools=[pool("grows", warm=0, env={"VERSION": "new"})])

    assert receive(waiting["goes"]).expect(200)["lease"] is None
    lease = Lease(server.tenant, receive(waiting["grows"]).expect(200))
    assert lease.run("printenv", "VERSION")["stdout"] == "new\n"


def test_a_removed_pool_loses_its_ready_cells_and_lets_its_lease_finish(serve):
    server = serve(pool())
    lease = server.tenant.claim()
    (ready,) = ready_ids(server, 1)

    accept(server, pools=[])

    assert wait_for_cell(server, ready, phase="destroyed")["reason"] == "pool_changed"
    server.tenant.post(CLAIM, {"pool": "default"} | BINDING).expect(404, "not_found")
    assert lease.run("true")["exit_code"] == 0
    lease.release().expect(202)
    assert lease.ending()["phase"] == "destroyed"
    assert set(cell_ids(server)) == {lease.cell_id, ready}


def test_a_bad_file_is_refused_whole_and_the_old_one_stays_in_force(serve):
    server = serve(pool(target=1))
    ready, before = ready_ids(server, 1), server.tenant.pool()
    grown = pool(target=2, warm=2)

    assert "wram" in refuse(server, pools=[grown, pool("other", wram=1)])
    assert "absent.key" in refuse(server, pools=[grown], signing_key_file="absent.key")
    assert "listen needs a restart" in refuse(server, pools=[grown], listen="127.0.0.1:1")
    assert "state_dir needs a restart" in refuse(server, pools=[grown], state_dir="other")
    assert "pool leaky" in refuse(server, pools=[grown, pool("leaky", mounts=[str(server.dir)])])
    for count, content in enumerate((b"pools: [", b"", b"\0\xff"), start=6):
        server.config_path.write_bytes(content)
        server.process.send_signal(signal.SIGHUP)
        wait_for(lambda count=count: len(server.events("config_refused")) == count, "a refusal")

    assert server.tenant.pool() == before
    assert [server.tenant.claim().cell_id] == ready


@pytest.mark.parametrize("then_restart", [False, True])
def test_key_rotation_keeps_leases_and_replays_them_byte_for_byte(serve, then_restart):
    server = serve(pool(target=3))
    worker = Worker(server)
    worker.prepare()
    (old_ready,), old_release = ready_ids(server, 1), server.tenant.pool()["release"]
    claims = [worker.new_claim(), worker.new_claim(release=old_release)]
    answers = [server.tenant.post(CLAIM, claim) for claim in claims]
    leases = [Lease(server.tenant, answer.expect(200)) for answer in answers]
    assert leases[1].cell_id == old_ready
    (unclaimed,) = ready_ids(server, 1)

    rotate_key(server)
    if then_restart:
        server.kill()
        server.start()

    new_release = server.tenant.pool()["release"]
    assert new_release["signature"] != old_release["signature"]
    assert new_release["policy_digest"] == old_release["policy_digest"]
    assert [server.tenant.post(CLAIM, each).body for each in claims] == [a.body for a in answers]
    assert server.tenant.post(CLAIM, claims[1] | {"release": new_release}).body == answers[1].body
    assert leases[1].run("true")["exit_code"] == 0
    for lease in leases:
        lease.validate().expect(200)
    wait_for_cell(server, unclaimed, phase="destroyed")
    fresh = server.tenant.claim(None, release=old_release)
    assert fresh.lease["release"] == new_release
    assert fresh.run("true")["exit_code"] == 0


def test_a_key_cannot_be_dropped_until_its_last_cell_has_ended(serve):
    server = serve(pool(warm=0))
    lease, old_release = server.tenant.claim(), server.tenant.pool()["release"]
    rotate_key(server)

    assert lease.cell_id in refuse(server, previous_signing_key_files=[])
    server.stop()
    server.config["previous_signing_key_files"] = []
    assert "previous_signing_key_files" in server.fail_to_start()
    server.config["previous_signing_key_files"] = ["signing.key"]
    server.start()
    assert lease.run("true")["exit_code"] == 0

    lease.release().expect(202)
    accept(server, previous_signing_key_files=[])

    server.tenant.post(CLAIM, {"release": old_release} | BINDING).expect(
        403, "authorization_denied"
    )
    assert lease.ending()["phase"] == "destroyed"
    lease.release().expect(202)


def test_a_workers_unleased_cell_pins_no_key_and_is_leased_under_the_new_one(serve):
    server = serve()
    worker = Worker(server)
    cell_id = worker.prepare(expires_at="9999-01-01T00:00:00Z")
    rotate_key(server)
    accept(server, previous_signing_key_files=[])

    new_key = (server.dir / server.config["signing_key_file"]).read_text().strip()
    worker.release = sign_release(new_key, worker.release["release_set_id"])
    lease = worker.lease()
    assert (lease.cell_id, lease.lease["release"]) == (cell_id, worker.release)
    lease.validate().expect(200)


def test_a_rotated_token_takes_over_the_old_ones_leases(serve):
    server = serve(pool(warm=0))
    lease = server.tenant.claim()
    old_clients = [Client(server, client.token) for client in (server.tenant, server.operator)]
    server.tenant.token = server.write_secret("acme.token")
    server.operator.token = server.write_secret("operator.token")

    accept(server)

    for client in old_clients:
        client.get("/v1/pools").expect(401, "unauthorized")
    assert lease.run("true")["exit_code"] == 0
    assert cell_ids(server) == [lease.cell_id]


def test_a_removed_tenant_and_its_workers_are_locked_out(serve):
    server = serve()
    worker = Worker(server, "globex")

    accept(server, tenants=server.config["tenants"][:1])

    server.clients["globex"].get("/v1/pools").expect(401, "unauthorized")
    worker.try_prepare().expect(401, "unauthorized")
    server.tenant.get("/v1/pools").expect(200)
