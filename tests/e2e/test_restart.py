"""The control plane stops, in each way, and its cells carry on or end as promised."""

import contextlib
import os
import signal
import sqlite3
import time

import pytest
from support.basics import PATIENCE, wait_for
from support.client import BINDING, Lease, receive
from support.faults import Mishaps
from support.processes import cell_process, cell_processes, processes_under, sleeper
from support.records import cell, cell_ids, cells, ready_ids, seconds, wait_for_cell
from support.server import pool
from support.workers import new_id

CLAIM = "/v1/sterile-cells/claim"
COMMAND = {
    "command_id": "long",
    "argv": ["sh", "-c", "echo once >> runs; echo before; sleep 600; echo after"],
}


def waiting_claim(server, name="default"):
    """Returns the request, and the connection on which it waits."""
    body = {"claim_id": new_id(), "pool": name, "wait_seconds": 600} | BINDING
    connection = server.tenant.send("POST", CLAIM, body)
    wait_for(lambda: server.tenant.pool(name)["waiting"], "the claim to wait")
    return body, connection


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=lambda how: how.name)
def test_pitfall_6_a_restart_loses_no_cell_and_no_running_command(serve, how):
    server = serve(pool(target=3, warm=2), shutdown_grace_seconds=0)
    lease = server.tenant.claim()
    ready = ready_ids(server, 2)
    in_flight = lease.send("POST", "/commands", COMMAND)
    sleep = sleeper(lease)

    assert server.stop(how) == (0 if how == signal.SIGTERM else -how)
    if how == signal.SIGTERM:
        receive(in_flight).expect(503, "unavailable")
    else:
        with pytest.raises(ConnectionError):
            receive(in_flight)
    server.start()

    lease.request("GET", "/commands/long").expect(202)
    sleep.kill()
    result = lease.request("GET", f"/commands/long?wait_seconds={PATIENCE}").expect(200)["result"]
    assert (result["exit_code"], result["stdout"]) == (0, "before\nafter\n")
    assert lease.request("POST", "/commands", COMMAND).expect(200)["result"] == result
    assert lease.run("cat", "runs")["stdout"] == "once\n"
    others = [server.tenant.claim() for _ in ready]
    assert {other.cell_id for other in others} == set(ready)
    assert [other.run("true")["exit_code"] for other in others] == [0, 0]


def test_a_command_that_ended_while_the_control_plane_was_down_is_collected(serve):
    server = serve(pool(warm=0))
    lease = server.tenant.claim()
    lease.request("POST", "/commands", COMMAND | {"wait_seconds": 0}).expect(202)
    sleep = sleeper(lease)

    server.kill()
    sleep.kill()
    wait_for(lambda: len(cell_processes(lease.cell_id)) == 3, "the command to end")
    server.start()

    answer = lease.request("GET", f"/commands/long?wait_seconds={PATIENCE}").expect(200)
    assert answer["result"]["stdout"] == "before\nafter\n"


@pytest.mark.parametrize("acknowledged", [True, False])
def test_pitfall_4_a_release_during_a_restart_never_hands_the_cell_out_again(serve, acknowledged):
    server = serve(pool(target=1))
    used = server.tenant.claim()
    used.run("touch", "used")

    if acknowledged:
        used.release().expect(202)
        server.kill()
    else:
        server.process.send_signal(signal.SIGSTOP)
        os.waitpid(server.process.pid, os.WUNTRACED)
        body = used.credentials | {"disposition": "destroyed"}
        with contextlib.closing(server.tenant.send("POST", f"{used.path}/release", body)):
            server.kill()
    server.start()

    next_claim = server.tenant.send(
        "POST", CLAIM, {"pool": "default", "wait_seconds": 600} | BINDING
    )
    assert used.validate().status == (409 if acknowledged else 200)
    used.release().expect(202)
    fresh = Lease(server.tenant, receive(next_claim).expect(200))
    assert fresh.cell_id != used.cell_id
    assert fresh.run("test", "-e", "used")["exit_code"] == 1
    assert used.status()["phase"] == "destroyed"


def test_pitfall_5_cells_that_died_while_the_control_plane_was_down_are_noticed(serve):
    server = serve(pool())
    lease = server.tenant.claim()
    (ready,) = ready_ids(server, 1)

    server.kill()
    cell_process(lease.cell_id, "ampoule-launcher").kill()
    cell_process(ready, "ampoule-sidecar").kill()
    wait_for(lambda: not processes_under(server.state_dir), "the cells to end")
    server.start()

    lease.request("POST", "/commands", {"argv": ["true"]}).expect(409, "cell_lost")
    assert lease.ending()["phase"] == "destroyed"
    wait_for_cell(server, ready, phase="destroyed")
    assert server.tenant.claim().run("true")["exit_code"] == 0


def test_a_cell_that_was_starting_at_the_crash_is_stopped_and_replaced(serve):
    server = serve(pool(target=1, resident=["sleep", "600"]))
    (starting,) = wait_for(lambda: cell_ids(server), "a cell")
    wait_for(lambda: len(cell_processes(starting)) == 4, "its resident")

    server.kill()
    server.start()

    assert wait_for_cell(server, starting, phase="destroyed")["reason"] == "provision_interrupted"
    assert cell_processes(starting) == []
    server.wait_for_counts(provisioning=1)


def test_with_the_control_plane_down_a_cell_ends_with_its_lease_or_its_ready_ttl(serve):
    server = serve(pool(ready_ttl_seconds=2, provision_timeout_seconds=600), pool("leased", warm=0))
    lease = server.tenant.claim("leased", lease_seconds=4)
    lease.run("sh", "-c", "setsid sleep 600 &")
    (ready,) = ready_ids(server, 1)
    ends = {lease.cell_id: lease.lease["expires_at"], ready: cell(server, ready)["expires_at"]}

    server.kill()

    def all_have_ended():
        for cell_id in [each for each in ends if not cell_processes(each)]:
            assert time.time() >= seconds(ends.pop(cell_id)) - 0.01, "it ended early"
        return not ends

    wait_for(all_have_ended, "the sidecars to end their cells")
    server.start()
    lease.validate().expect(409, "conflict")
    assert lease.ending()["reason"] == "lease_expired"
    assert wait_for_cell(server, ready, phase="destroyed")["reason"] == "ready_ttl_expired"


def test_a_restart_starts_the_keepalive_period_again(serve):
    server = serve(pool(warm=0))
    mishaps = Mishaps(server)
    lease = server.tenant.claim(keepalive_seconds=100, lease_seconds=600)
    server.kill()
    mishaps.set(wall_step=150)

    server.start()

    lease.validate().expect(200)
    mishaps.pass_time(100)
    assert lease.ending()["reason"] == "keepalive_missed"


def test_a_wait_that_a_restart_cut_off_takes_no_cell_until_it_is_retried(serve):
    server = serve(pool(target=0, warm=0))
    body, connection = waiting_claim(server)

    assert server.stop() == 0
    receive(connection).expect(503, "unavailable")
    server.config["pools"] = [pool(target=1)]
    server.start()

    (ready,) = ready_ids(server, 1)
    assert server.tenant.post(CLAIM, body).expect(200)["lease"]["cell_id"] == ready


def test_an_interrupt_answers_what_is_in_flight_and_proves_every_cell_gone(serve):
    server = serve(pool(), pool("empty", target=0, warm=0))
    lease = server.tenant.claim()
    server.wait_for_counts(ready=1)
    command = lease.send("POST", "/commands", COMMAND)
    sleeper(lease)
    status = lease.send("GET", "?wait_seconds=600")
    _, claim = waiting_claim(server, "empty")

    assert server.stop(signal.SIGINT) == 0

    receive(claim).expect(503, "unavailable")
    assert receive(command).status == 409
    assert receive(status).expect(200)["status"]["phase"] == "destroyed"
    assert processes_under(server.state_dir) == []
    assert list((server.state_dir / "local").iterdir()) == []
    server.config["pools"] = []
    server.start()
    assert {(each["phase"], each["reason"]) for each in cells(server)} == {
        ("destroyed", "shutdown")
    }


def test_a_second_control_plane_on_the_same_state_is_refused_and_harms_nothing(serve):
    server = serve(pool())
    lease = server.tenant.claim()
    ready = ready_ids(server, 1)

    assert "another control plane is using this state folder" in server.fail_to_start()

    assert lease.run("true")["exit_code"] == 0
    assert [server.tenant.claim().cell_id] == ready


def test_a_store_that_is_refused_gets_no_keys(serve):
    server = serve(pool(warm=0))
    server.stop()
    keys = [server.state_dir / name for name in ("receipt.key", "link.pem")]
    database = server.state_dir / "ampoule.db"
    for key in keys:
        key.unlink()
    whole = database.read_bytes()
    database.write_text("some text\n" * 100)

    assert "not a database" in server.fail_to_start()
    assert not any(key.exists() for key in keys)

    database.write_bytes(whole)
    server.start()
    assert all(key.exists() for key in keys)


def test_a_newer_schema_is_refused_and_left_as_it_was(serve):
    server = serve(pool(warm=0))
    lease = server.tenant.claim()
    database = server.state_dir / "ampoule.db"
    server.stop()

    def change_version(step):
        with contextlib.closing(sqlite3.connect(database)) as store:
            (version,) = store.execute("PRAGMA user_version").fetchone()
            store.execute(f"PRAGMA user_version = {version + step}")

    change_version(+1)
    before = database.read_bytes()
    assert "run the newer Ampoule" in server.fail_to_start()
    assert database.read_bytes() == before

    change_version(-1)
    server.start()
    assert lease.run("true")["exit_code"] == 0
