"""A cell that dies is an error and never a result, and it takes no other cell with it."""

import signal

import pytest
from support.api import MIB, collect, files, next_event, refused, settle, start
from support.client import receive
from support.processes import cell_process
from support.server import pool

POOLS = [pool(target=4, warm=2, memory="512Mi", processes=32, disk="8Mi")]


def assert_proven_gone(lease):
    status = lease.ending()
    assert (status["provider_absent"], status["cleanup_pending"]) == (True, False)
    return status


@pytest.mark.parametrize("program", ["ampoule-launcher", "ampoule-sidecar"])
def test_every_call_on_a_dead_cell_is_cell_lost(api, lease, program):
    victim = cell_process(lease.cell_id, program)
    finished = {"command_id": "finished", "argv": ["true"]}
    lease.request("POST", "/commands", finished).expect(200)
    command = start(lease, "sh", "-c", "echo up; sleep 600", stream_stdin=True, stream_output=True)
    output = lease.send("GET", command + "/output").getresponse()
    assert next_event(output) == ("stdout", b"up\n")
    waiting = [
        lease.send("POST", "/commands", {"argv": ["sleep", "600"]}),
        lease.send("GET", command + "?wait_seconds=55"),
    ]
    settle(api)

    victim.kill()
    errors = [refused(receive(connection), 409, "cell_lost") for connection in waiting]
    with output:
        errors.append(next_event(output)[1])
    status = assert_proven_gone(lease)
    for method, route, body in [
        ("POST", "/commands", finished),
        ("GET", "/commands/finished", None),
        ("GET", command + "/output", None),
        ("PUT", command + "/stdin", b"x"),
        ("POST", command + "/signal", {"signal": 9}),
        ("POST", "/activate", {}),
        ("GET", "/result", None),
        ("PUT", files("f"), bytes(MIB)),
        ("GET", files("f"), None),
        ("GET", "/directory?path=.", None),
        ("POST", "/keepalive", None),
    ]:
        errors.append(refused(lease.request(method, route, body), 409, "cell_lost"))
    for error in errors:
        assert (error["code"], error["reason"]) == ("cell_lost", status["reason"])
        assert "result" not in error
    refused(lease.validate(), 409, "conflict")


def test_a_cell_whose_link_is_down_is_unreachable_and_not_lost(serve):
    server = serve(pool(target=1))
    lease = server.tenant.claim(lease_seconds=3600)
    command = {"command_id": "c", "argv": ["echo", "back"]}
    sidecar = cell_process(lease.cell_id, "ampoule-sidecar")
    sidecar.kill(signal.SIGSTOP)
    try:
        server.stop()
        server.start()
        refused(lease.request("POST", "/commands", command), 503, "cell_unreachable")
    finally:
        sidecar.kill(signal.SIGCONT)
    assert lease.request("POST", "/commands", command).expect(200)["result"]["stdout"] == "back\n"


def test_running_out_of_memory_ends_the_command_or_else_the_lease(lease):
    hog = "blocks = [bytearray(b'x') * (32 << 20) for _ in range(32)]"
    reply = lease.request("POST", "/commands", {"argv": ["python3", "-ISc", hog]})
    if reply.status == 200:
        result = reply.json["result"]
        assert result["exit_code"] == 137 or "MemoryError" in result["stderr"], result
        assert lease.run("echo", "alive")["stdout"] == "alive\n"
    else:
        refused(reply, 409, "cell_lost")
        assert_proven_gone(lease)


def test_forks_a_full_disk_and_killing_everything_harm_no_other_cell(lease, claim_cell):
    neighbour = claim_cell()
    bystander = start(neighbour, "cat", stream_stdin=True)

    forks = lease.run("sh", "-c", "for i in $(seq 100); do sleep 600 & done")
    assert forks["exit_code"] != 0 and "fork" in forks["stderr"], forks
    assert neighbour.run("sh", "-c", "true & true & wait")["exit_code"] == 0
    lease.run("sh", "-c", "kill -9 -1")

    filled = lease.run("dd", "if=/dev/zero", "of=fill", "bs=1M", "count=16")
    assert "No space left" in filled["stderr"]
    neighbour.request("PUT", files("fits"), bytes(4 * MIB)).expect(200)

    lease.release().expect(202)
    assert assert_proven_gone(lease)["state"] == "destroyed"
    neighbour.request("PUT", bystander + "/stdin", b"unharmed").expect(200)
    assert collect(neighbour, bystander)["stdout"] == "unharmed"
