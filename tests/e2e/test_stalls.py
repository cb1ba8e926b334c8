"""Time during which Ampoule could not listen counts against nobody, and no slow work stalls it."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from support.backups import query
from support.basics import PATIENCE, wait_for
from support.cli import by_id, shell
from support.client import BINDING, receive
from support.faults import Mishaps
from support.meddler import meddler
from support.processes import cell_process, processes_marked, processes_under, sleeper
from support.records import cell, cell_ids, cells, ready_ids, seconds, wait_for_cell
from support.server import pool
from support.workers import Worker, new_id

CLAIM = "/v1/sterile-cells/claim"
UNAVAILABLE = 503, {"ok": False, "code": "unavailable", "message": "not now"}


@contextlib.contextmanager
def stopped(process):
    process.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def outlast(duration):
    """For programs whose clocks no test can move."""
    end = time.monotonic() + duration
    wait_for(lambda: time.monotonic() > end, f"{duration} s to pass")


def stop_for(server, mishaps, duration):
    """SIGSTOP, or a blocked loop: every clock runs on."""
    with stopped(server.process):
        mishaps.jump(duration)


def suspend_for(server, mishaps, duration):
    """A sleeping machine: the clock of the loop's timers stands still."""
    with stopped(server.process):
        mishaps.jump(duration)
        mishaps.set(timer_step=mishaps.settings["timer_step"] - duration)


def pause_for(_, mishaps, duration):
    """A virtual machine whose clocks stood still, and whose wall clock is then put right."""
    mishaps.set(wall_step=mishaps.settings["wall_step"] + duration)


def fail_writes_for(server, mishaps, duration):
    with mishaps.failing("write"):
        server.tenant.post(CLAIM, {"claim_id": new_id(), "pool": "idle"} | BINDING).expect(
            503, "unavailable"
        )
        mishaps.pass_time(duration)
    wait_for(lambda: server.tenant.get("/readyz").status == 200, "the store to work again")


def go_down_for(server, mishaps, duration):
    server.kill()
    mishaps.jump(duration)
    server.start()


STALLS = [stop_for, suspend_for, pause_for, fail_writes_for]


@pytest.mark.parametrize("stall", [*STALLS, go_down_for])
def test_a_stall_postpones_keepalives_and_proofs_and_no_signed_expiry(serve, stall):
    server = serve(pool("idle", warm=0))
    mishaps = Mishaps(server)
    worker = Worker(server)
    kept, neglected = (worker.lease(keepalive_seconds=60, lease_seconds=300) for _ in range(2))
    short = worker.lease(keepalive_seconds=60, lease_seconds=90)
    released = worker.lease(lease_seconds=90)
    released.release().expect(202)

    stall(server, mishaps, 120)

    assert short.status()["reason"] == "lease_expired"
    assert worker.report("destroy", released).expect(200)["cell"]["phase"] == "destroyed"
    neglected.validate().expect(200)
    mishaps.pass_time(30)
    assert kept.request("POST", "/keepalive").expect(200)["lease"] == kept.lease
    mishaps.pass_time(31)
    assert cell(server, neglected.cell_id)["reason"] == "keepalive_missed"
    kept.validate().expect(200)


def test_many_stalls_add_up_and_do_not_keep_a_neglected_lease_for_ever(serve):
    server = serve()
    mishaps = Mishaps(server)
    lease = Worker(server).lease(keepalive_seconds=60, lease_seconds=300)

    for _ in range(70):  # more than are remembered one by one
        pause_for(server, mishaps, 2)
        lease.validate().expect(200)

    mishaps.pass_time(30)
    pause_for(server, mishaps, 2)
    lease.validate().expect(200)
    mishaps.pass_time(31)
    assert lease.status()["reason"] == "keepalive_missed"


@pytest.mark.parametrize("stall", [stop_for, suspend_for, pause_for])
def test_a_stall_uses_up_no_wait_and_closes_no_connection(serve, stall):
    server = serve()
    mishaps = Mishaps(server)
    worker = Worker(server)
    lease = worker.lease(lease_seconds=300)
    claim = worker.new_claim(wait_seconds=100)
    waiting = server.tenant.send("POST", CLAIM, claim)
    watching = server.tenant.send("GET", f"{lease.path}?wait_seconds=100")
    idle = server.tenant.send("GET", "/healthz")
    idle.getresponse().read()
    server.tenant.post(CLAIM, worker.new_claim()).expect(200)

    stall(server, mishaps, 120)
    mishaps.pass_time(1)

    idle.request("GET", "/healthz")
    receive(idle).expect(200)
    cell_id = worker.prepare()
    assert receive(waiting).expect(200)["lease"]["cell_id"] == cell_id
    worker.report("destroy", lease).expect(200)
    assert receive(watching).expect(200)["status"]["phase"] == "destroyed"


def test_a_wait_that_was_cut_off_begins_again_at_the_next_start_and_still_ends(serve):
    server = serve()
    mishaps = Mishaps(server)
    worker = Worker(server)
    prompt, late = (worker.new_claim(wait_seconds=60) for _ in range(2))
    connections = [server.tenant.send("POST", CLAIM, each) for each in (prompt, late)]
    fences = "SELECT claim_id FROM fences"
    wait_for(lambda: len(query(server.state_dir / "ampoule.db", fences)) == 2, "both to wait")

    go_down_for(server, mishaps, 120)

    for each in connections:
        each.close()
    first, _ = worker.prepare(), worker.prepare()
    assert server.tenant.post(CLAIM, prompt).expect(200)["lease"]["cell_id"] == first
    mishaps.pass_time(61)
    assert server.tenant.post(CLAIM, late).expect(200)["lease"] is None


def test_a_stopped_server_loses_no_link_lease_or_command(serve):
    server = serve(pool(warm=2), health_interval_seconds=1)
    both = ready_ids(server, 2)  # so that no keepalive waits for a cell to start
    lease = server.tenant.claim(keepalive_seconds=3)
    (ready,) = set(both) - {lease.cell_id}
    running = lease.send("POST", "/commands", {"argv": ["sh", "-c", "sleep 600; echo done"]})
    sleep = sleeper(lease)
    lease.request("POST", "/keepalive").expect(200)

    with stopped(server.process):
        outlast(3.5)  # the keepalive period, and three pings

    lease.request("POST", "/keepalive").expect(200)
    sleep.kill()
    assert receive(running).expect(200)["result"]["stdout"] == "done\n"
    assert server.tenant.claim().cell_id == ready
    assert max(each["duration_ms"] for each in server.events("stalled")) > 3000


def test_a_command_that_streams_through_a_stopped_server_does_not_time_out(served_cli):
    scripts = {"read line; echo $line": 3, "head -c 5000000 /dev/zero": 5_000_000}
    served_cli.server.apply(pools=[pool(warm=2)])
    ready_ids(served_cli.server, 2)  # or the first timeout would run while a cell starts
    runs = []
    for script in scripts:
        words = ["run", "--timeout", "4", "sh", "-c", f"sleep 600; {script}"]
        stdin = {} if "read" in script else {"stdin": subprocess.DEVNULL}
        runs.append(served_cli.start(*words, **stdin))

    def sleeps():
        found = [
            each for each in processes_under(served_cli.server.state_dir) if each.program == "sleep"
        ]
        return len(found) == 2 and found

    waiting = wait_for(sleeps, "both commands to start")
    with stopped(served_cli.server.process):
        for sleep in waiting:
            sleep.kill()
        outlast(4.5)

    for run, size in zip(runs, scripts.values(), strict=True):
        stdout, stderr = run.communicate(run.stdin and b"hi\n", timeout=PATIENCE)
        assert (run.returncode, len(stdout)) == (0, size), stderr


def test_a_stopped_server_keeps_no_cell_past_its_signed_expiry(serve):
    server = serve(pool(target=1))
    (cell_id,) = ready_ids(server, 1)
    launcher = cell_process(cell_id, "ampoule-launcher")
    lease = server.tenant.claim(lease_seconds=3)
    lease.run("true")  # so the sidecar has the lease

    with stopped(server.process):
        wait_for(lambda: not launcher.is_running, "the sidecar to end its cell")
        assert time.time() >= seconds(lease.lease["expires_at"])

    assert lease.ending()["reason"] == "lease_expired"


class Gate:
    """Stands in front of bubblewrap, and holds each start back while it is shut."""

    def __init__(self, server, folder):
        self.bwrap = folder / "bwrap"
        self.shut_file = folder / "shut"
        self.bwrap.write_text(
            f"#!/bin/sh\nwhile [ -e {self.shut_file} ]; do /bin/sleep 0.02; done\n"
            f'exec {shutil.which("bwrap")} "$@"\n'
        )
        self.bwrap.chmod(0o755)
        self.server = server
        server.stop()
        server.wrapper = [*server.wrapper, "env", f"PATH={folder}:{os.environ['PATH']}"]
        server.start()

    @contextlib.contextmanager
    def shut(self):
        self.shut_file.touch()
        try:
            yield
        finally:
            self.shut_file.unlink()

    def wait_for_arrival(self):
        wait_for(lambda: processes_under(self.server.state_dir), "bubblewrap to be started")


@pytest.mark.parametrize(("length", "is_replaced"), [(30, False), (120, True)])
def test_a_stall_fails_no_starting_cell_and_no_pool(cli, serve, length, is_replaced):
    server = serve(pool(warm=0, provision_timeout_seconds=60), health_interval_seconds=3600)
    mishaps = Mishaps(server)
    gate = Gate(server, cli.bin)

    with gate.shut():
        body = {"pool": "default", "wait_seconds": 100} | BINDING
        waiting = server.tenant.send("POST", CLAIM, body)
        gate.wait_for_arrival()
        (first,) = cells(server)
        stop_for(server, mishaps, length)
        mishaps.pass_time(40)
        assert server.tenant.pool()["last_failure"] is None

    leased = receive(waiting).expect(200)["lease"]["cell_id"]
    assert (leased != first["cell_id"]) == is_replaced
    if is_replaced:
        wait_for_cell(server, first["cell_id"], phase="destroyed", reason="provision_interrupted")


def test_requests_are_served_while_a_reload_tries_its_pools(cli, serve):
    server = serve(pool(warm=0))
    gate = Gate(server, cli.bin)
    worker = Worker(server)

    with gate.shut():
        server.apply(stop_timeout_seconds=59)  # a shape that has passed needs no trial
        server.config["pools"].append(pool("second", warm=0, processes=99))
        server.ask_to_reload()
        gate.wait_for_arrival()
        worker.lease().validate().expect(200)
        assert len(server.tenant.get("/v1/pools").expect(200)["pools"]) == 1
        server.config["pools"].append(pool("third", warm=0, processes=98))
        server.ask_to_reload()

    wait_for(lambda: len(server.events("config_reloaded")) == 3, "both reloads")
    assert server.tenant.claim("third").run("true")["exit_code"] == 0


def test_a_trial_is_no_stray_and_a_shutdown_leaves_nothing_of_it(cli, serve):
    server = serve()
    mishaps = Mishaps(server)
    gate = Gate(server, cli.bin)
    mishaps.pass_time(20)

    with gate.shut():
        server.config["pools"] = [pool(f"p{n}", warm=0, processes=50 + n) for n in range(200)]
        server.ask_to_reload()
        gate.wait_for_arrival()
        mishaps.pass_time(11)  # strays are looked for every 30 s
        server.process.terminate()
        wait_for(lambda: server.events("stopped"), "the loop to end")

    assert server.process.wait(PATIENCE) == 0
    assert server.events("stray_found", "config_reloaded", "config_refused") == []
    assert list((server.state_dir / "local").iterdir()) == []
    server.config["pools"] = []


@contextlib.contextmanager
def stuck_mounts(mishaps):
    mishaps.set(is_mounting_stuck=1)
    try:
        yield
    finally:
        mishaps.set(is_mounting_stuck=0)


def folders_of_cells(server):
    return {folder.name for folder in (server.state_dir / "local").iterdir()}


def wait_for_stuck_starts(server, count):
    """Each is then a child of the server that has not become bubblewrap."""

    def names():
        tasks = Path(f"/proc/{server.process.pid}/task").iterdir()
        pids = [pid for task in tasks for pid in (task / "children").read_text().split()]
        return [Path(f"/proc/{pid}/comm").read_text() for pid in pids]

    def have_begun():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return names().count("ampoule\n") == count

    wait_for(have_begun, "the starts")


only_root_waits = pytest.mark.skipif(os.geteuid() != 0, reason="others can kill every start")


@only_root_waits
def test_a_crowd_of_new_cells_whose_mounts_hang_holds_up_nothing_else(serve):
    server = serve(pool(target=25, warm=0, max_provisioning=24))
    mishaps = Mishaps(server)
    lease = server.tenant.claim()

    with stuck_mounts(mishaps):
        server.apply(pools=[pool(target=25, warm=24, max_provisioning=24)])
        wait_for_stuck_starts(server, 24)  # which is more than may begin at once
        assert lease.run("echo", "served")["stdout"] == "served\n"
        stuck_ids = cell_ids(server, phase="provisioning")

        server.apply(pools=[pool(target=25, warm=0, max_provisioning=24)])
        for cell_id in stuck_ids:
            assert not wait_for_cell(server, cell_id, phase="stopping")["provider_absent"]
    assert len(stuck_ids) == 24
    for cell_id in stuck_ids:
        wait_for_cell(server, cell_id, provider_absent=True)
    assert folders_of_cells(server) == {lease.cell_id}


def test_a_start_that_hangs_on_one_of_the_pools_mounts_is_killed_and_frees_its_slot(serve):
    mounts = ["/usr/share/doc"]
    server = serve(pool(warm=0, mounts=mounts))

    with stuck_mounts(Mishaps(server)):
        server.apply(pools=[pool(warm=1, mounts=mounts)])
        wait_for_stuck_starts(server, 1)
        (stuck_id,) = cell_ids(server, phase="provisioning")
        server.apply(pools=[pool(warm=0, mounts=mounts)])
        wait_for_cell(server, stuck_id, provider_absent=True)
        assert folders_of_cells(server) == set()


@only_root_waits
def test_a_start_that_hangs_keeps_no_server_from_ending(serve):
    server = serve(pool(warm=0))

    with stuck_mounts(Mishaps(server)):
        server.apply(pools=[pool(warm=1)])
        wait_for_stuck_starts(server, 1)
        (stuck_id,) = cell_ids(server, phase="provisioning")
        server.process.terminate()
        assert server.process.wait(PATIENCE) == 1
        assert server.events("local_work_stuck")
    server.start()
    wait_for_cell(server, stuck_id, provider_absent=True)
    assert server.tenant.claim().run("true")["exit_code"] == 0


def test_a_suspended_batch_goes_on_where_it_was(cli):
    tasks = [shell(name, "sleep 600; echo $0") | {"timeout_seconds": 600} for name in "ab"]
    process = cli.start("batch", cli.write_tasks(tasks), "--jobs", "2")

    def sleeps():
        found = [each for each in processes_marked(str(cli.tmp)) if each.program == "sleep"]
        return len(found) == 2 and found

    running = wait_for(sleeps, "both tasks")
    with stopped(process):
        for each in running:
            each.kill()
        wait_for(lambda: not any(each.is_running for each in running), "the tasks to end")

    output, said = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0, said
    assert [each["exit_code"] for each in by_id(output).values()] == [0, 0]


def test_a_suspended_client_keeps_its_patience_with_an_outage(served_cli):
    attempts = []

    def refuse_thrice(method, path, reply):
        if not path.endswith("/release") or len(attempts) == 3:
            return reply
        attempts.append(path)
        if len(attempts) == 2:
            with stopped(process):
                outlast(2.5)
        return UNAVAILABLE

    with meddler(served_cli.server, refuse_thrice) as env:
        process = served_cli.start("run", "true", env=env | {"AMPOULE_RETRY_SECONDS": "2"})
        _, said = process.communicate(timeout=PATIENCE)
    assert (process.returncode, said, len(attempts)) == (0, b"", 3)
