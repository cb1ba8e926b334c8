"""Cells that die, freeze or never become ready."""

import itertools
import resource
import signal

import pytest
from support.basics import wait_for
from support.client import BINDING, receive
from support.processes import cell_process, cell_processes
from support.records import cells, peaks, ready_ids, seconds, wait_for_cell
from support.server import pool

SAY_READY = """
import os, signal, socket
launcher = socket.socket(socket.AF_UNIX)
launcher.connect(os.environ["AMPOULE_SOCKET"])
launcher.sendall(b'{"type": "ready"}\\n')
signal.pause()
"""


def wait_for_destroyed(server, count):
    def enough():
        found = cells(server, phase="destroyed")
        return len(found) >= count and found

    return wait_for(enough, f"{count} cells to be destroyed")


def silent_cells(server):
    return {event["cell_id"] for event in server.events("link_silent")}


@pytest.mark.parametrize("program", ["ampoule-sidecar", "ampoule-launcher", "bwrap"])
def test_pitfall_8_a_ready_cell_with_a_dead_process_is_replaced(serve, program):
    server = serve(pool(target=1))
    (victim,) = ready_ids(server, 1)

    cell_process(victim, program).kill()

    ended = wait_for_cell(server, victim, phase="destroyed")
    assert ended["reason"] == ("sidecar_lost" if program == "ampoule-sidecar" else "launcher_lost")
    assert cell_processes(victim) == []
    assert server.tenant.claim().run("true")["exit_code"] == 0


def test_pitfall_8_a_ready_cell_with_a_frozen_sidecar_is_withheld_and_then_replaced(serve):
    server = serve(pool(target=2, warm=2), health_interval_seconds=1)
    stays_frozen, thaws = ready_ids(server, 2)
    sidecars = [cell_process(each, "ampoule-sidecar") for each in (stays_frozen, thaws)]
    for sidecar in sidecars:
        sidecar.kill(signal.SIGSTOP)

    wait_for(lambda: silent_cells(server) == {stays_frozen, thaws}, "the silence to be noticed")
    answer = server.tenant.post("/v1/sterile-cells/claim", {"pool": "default"} | BINDING)
    assert answer.expect(200)["lease"] is None

    sidecars[1].kill(signal.SIGCONT)
    lease = server.tenant.claim()
    assert lease.cell_id == thaws
    assert wait_for_cell(server, stays_frozen, phase="destroyed")["reason"] == "link_lost"
    assert cell_processes(stays_frozen) == []
    assert ready_ids(server, 1) != [stays_frozen]
    assert lease.run("true")["exit_code"] == 0


@pytest.mark.parametrize("program", ["ampoule-sidecar", "ampoule-launcher"])
def test_pitfall_5_a_leased_cell_that_is_killed_from_outside_ends_its_record(serve, program):
    server = serve(pool(target=1))
    lease = server.tenant.claim()
    victim = cell_process(lease.cell_id, program)  # now, before the launcher forks a twin
    lease.request("POST", "/commands", {"argv": ["sleep", "600"], "wait_seconds": 0}).expect(202)
    in_flight = lease.send("POST", "/commands", {"argv": ["sleep", "600"]})

    victim.kill()

    receive(in_flight).expect(409, "cell_lost")
    status = lease.ending()
    assert (status["phase"], status["provider_absent"]) == ("destroyed", True)
    assert status["reason"] == program.removeprefix("ampoule-") + "_lost"
    lease.validate().expect(409, "conflict")
    assert cell_processes(lease.cell_id) == []
    assert ready_ids(server, 1) != [lease.cell_id]


def test_a_lease_ends_on_time_although_its_sidecar_and_launcher_are_frozen(serve):
    server = serve(pool(target=1))
    (cell_id,) = ready_ids(server, 1)
    for program in ("ampoule-sidecar", "ampoule-launcher", "bwrap"):
        cell_process(cell_id, program).kill(signal.SIGSTOP)

    status = server.tenant.claim(lease_seconds=1).ending()

    assert status["cell_id"] == cell_id
    assert (status["phase"], status["reason"]) == ("destroyed", "lease_expired")
    assert cell_processes(cell_id) == []


def test_a_control_plane_out_of_descriptors_keeps_its_cells_and_recovers(serve):
    server = serve(pool())
    lease = server.tenant.claim()
    (victim,) = ready_ids(server, 1)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE)

    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    try:
        unaccepted = lease.send("POST", "/commands", {"argv": ["true"]})
        cell_process(victim, "ampoule-sidecar").kill()
        wait_for(lambda: server.events("local_cleanup_waiting"), "the cleanup to be held up")
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, limits)

    assert receive(unaccepted).expect(200)["result"]["exit_code"] == 0
    wait_for_cell(server, victim, phase="destroyed")
    assert server.tenant.claim().run("true")["exit_code"] == 0


def test_pitfall_2_cells_that_never_become_ready_do_not_overshoot(serve):
    stuck = pool(target=3, warm=3, resident=["sleep", "600"], provision_timeout_seconds=1)
    server = serve(stuck)
    body = {"pool": "default", "wait_seconds": 600} | BINDING
    waiting = [server.tenant.send("POST", "/v1/sterile-cells/claim", body) for _ in range(10)]

    ended = wait_for_destroyed(server, 4)

    assert peaks(server)["held"] == 3
    assert peaks(server)["ready"] == 0
    assert [each for cell in ended for each in cell_processes(cell["cell_id"])] == []
    status = server.tenant.pool()
    assert (status["waiting"], status["last_failure"]["reason"]) == (10, "provision_timeout")
    for connection in waiting:
        connection.close()


def test_pitfall_7_a_cell_whose_setup_fails_leaks_nothing(serve):
    server = serve(pool(resident=["sh", "-c", "setsid sleep 600 & echo no model >&2; exit 3"]))

    failed = wait_for_destroyed(server, 1)[0]

    assert (failed["reason"], failed["provider_absent"]) == ("resident_exited", True)
    assert "no model" in failed["detail"]
    assert cell_processes(failed["cell_id"]) == []
    assert not (server.state_dir / "local" / failed["cell_id"]).exists()


def test_pitfall_8_a_failing_pool_backs_off_says_why_and_recovers_by_itself(
    serve, tmp_path_factory
):
    server = serve()
    data = tmp_path_factory.mktemp("data")
    data.chmod(0o755)
    script = f'test -e {data}/model || {{ echo no model >&2; exit 1; }}; exec python3 -c "$0"'
    resident = ["sh", "-c", script, SAY_READY]
    server.config["pools"] = [pool(target=3, warm=3, resident=resident, mounts=[str(data)])]
    assert server.reload()["event"] == "config_reloaded"

    failed = wait_for_destroyed(server, 5)

    failure = server.tenant.pool()["last_failure"]
    assert failure["reason"] == "resident_exited"
    assert "no model" in failure["detail"]
    # Three started together. The next came one at a time, each after a longer pause.
    first_failure = min(seconds(each["timeline"]["stopping_at"]) for each in failed)
    tries = [first_failure] + [seconds(each["timeline"]["created_at"]) for each in failed[3:5]]
    pauses = [later - earlier for earlier, later in itertools.pairwise(tries)]
    assert pauses[0] > 0.24 and pauses[1] > 0.49

    (data / "model").touch()
    server.wait_for_counts(ready=3)
    assert server.tenant.pool()["last_failure"] is None
