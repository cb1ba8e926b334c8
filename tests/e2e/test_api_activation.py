"""A cell's one activation, its resident's result, and what may never reach it."""

import json

import pytest
from support.api import collect, files, refused, start
from support.client import BINDING, receive
from support.server import pool
from support.shapes import seconds_of

READ_ACTIVATION = """
import json, os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["AMPOULE_SOCKET"])
lines = connection.makefile("rw")
print('{"type": "ready"}', file=lines, flush=True)
activation = json.loads(lines.readline())
"""
RESIDENT = f"""{READ_ACTIVATION}
if activation["payload"] == "fail":
    sys.exit("the resident gave up")
if activation["payload"] == "stall":
    os.mkfifo("/tmp/gate")
    open("/tmp/gate").read()
for result in activation, "a second result":
    print(json.dumps(dict(type="result", result=result)), file=lines, flush=True)
"""
POOLS = [
    pool(target=4, warm=2),
    pool("resident", target=3, resident=["python3", "-ISc", RESIDENT]),
]


def activate(lease, **body):
    return lease.request("POST", "/activate", body)


def test_a_resident_gets_the_activation_and_its_first_result_counts(claim_cell):
    lease = claim_cell("resident")
    body = {"payload": {"task": [1, 2.5, None, "é\0"]}, "env": {"A": "b"}}
    activate(lease, **body).expect(200)
    seen = lease.request("GET", "/result").expect(200)["result"]
    assert lease.request("GET", "/result?wait_seconds=55").expect(200)["result"] == seen

    assert seconds_of(seen.pop("expires_at")) == seconds_of(lease.lease["expires_at"])
    ids = {"lease_id": lease.id, "cell_id": lease.cell_id, "generation": 2}
    assert seen == {"type": "activation"} | ids | BINDING | body


def test_the_result_is_waited_for_and_asking_does_not_activate(claim_cell):
    lease = claim_cell("resident")
    waiting = lease.send("GET", "/result")
    assert lease.request("GET", "/result?wait_seconds=0").expect(202)["result"] is None
    activate(lease, payload="stall").expect(200)
    lease.run("sh", "-c", "until [ -p /tmp/gate ]; do sleep 0.01; done; : > /tmp/gate")
    assert receive(waiting).expect(200)["result"]["payload"] == "stall"


def test_a_resident_that_gives_no_result_is_explained_and_commands_still_run(claim_cell):
    lease = claim_cell("resident")
    activate(lease, payload="fail").expect(200)
    refused(lease.request("GET", "/result"), 409, "no_result", "the resident gave up")
    assert lease.run("true")["exit_code"] == 0


def test_a_cell_takes_one_activation(lease):
    refused(activate(lease, env={"A": 1}), 422, "invalid_request", "env")
    activate(lease, payload={"a": 1, "b": 2}, env={"A": "1", "B": "1"}).expect(200)
    activate(lease, env={"B": "1", "A": "1"}, payload={"b": 2, "a": 1}).expect(200)
    refused(activate(lease), 409, "conflict")
    refused(activate(lease, payload={"a": 1, "b": 3}, env={"A": "1", "B": "1"}), 409, "conflict")
    refused(activate(lease, payload={"a": 1, "b": 2}, env={"A": "1"}), 409, "conflict")

    assert lease.run("sh", "-c", "echo $A$B", env={"B": "2"})["stdout"] == "12\n"
    late_client = READ_ACTIVATION + "print(json.dumps(activation['payload']))"
    assert json.loads(lease.run("python3", "-ISc", late_client)["stdout"]) == {"a": 1, "b": 2}


def test_a_payload_may_be_as_large_and_as_deep_as_a_request(claim_cell):
    deep = json.loads("[" * 63 + "]" * 63)
    # As short as they can be written, and far longer once they are written out again.
    numbers = b'{"payload":[' + b",".join([b"0.1"] * 250_000) + b"]}"
    activate(claim_cell(), payload=deep).expect(200)
    activate(claim_cell(), payload="x" * (2**20 - 20)).expect(200)

    lease = claim_cell()
    headers = {"Lease-Attestation": lease.attestation, "Content-Type": "application/json"}
    reply = lease.client.request("POST", lease.path + "/activate", numbers, headers)
    reply.expect(200)
    assert lease.run("true")["exit_code"] == 0


@pytest.mark.parametrize(
    ("method", "route", "body"),
    [
        ("POST", "/commands", {"argv": ["true"]}),
        ("PUT", files("f"), b""),
        ("GET", files("/etc/passwd"), None),
    ],
)
def test_the_first_command_or_file_call_activates_with_nothing(lease, method, route, body):
    assert lease.request(method, route, body).status == 200
    refused(activate(lease, payload=1), 409, "conflict")
    activate(lease).expect(200)
    activate(lease, payload=None, env={}).expect(200)


def test_the_attestation_is_refused_wherever_it_is_and_however_it_is_spelt(lease):
    plain = lease.attestation
    headers = {"Lease-Attestation": plain, "Content-Type": "application/json"}

    def check(method, route, body=None):
        reply = lease.client.request(method, lease.path + route, body, headers)
        assert plain not in refused(reply, 422, "invalid_request")["message"]

    escaped = "".join(f"\\u{ord(letter):04X}" for letter in plain)
    for spelling in plain, escaped, plain[:9] + escaped[54:], rf"\u0000\"{plain}\n":
        for route, body in [
            ("/activate", {"payload": "@"}),
            ("/activate", {"payload": {"a": [[{"b": "x@y"}]]}}),
            ("/commands", {"argv": ["cat"], "stdin": "x" * 100_000 + "@"}),
        ]:
            check("POST", route, json.dumps(body).replace("@", spelling).encode())
    for spelling in plain, escaped:
        for route, body in [
            ("/activate", {"payload": {"@": 1}}),
            ("/activate", {"env": {"A": "@"}}),
            ("/activate", {"env": {"@": "a"}}),
            ("/activate", {"@": 1}),
            ("/commands", {"argv": ["@"]}),
            ("/commands", {"argv": ["echo", "--token=@"]}),
            ("/commands", {"argv": ["env"], "env": {"A": "Bearer @"}}),
            ("/commands", {"argv": ["env"], "env": {"@": ""}}),
            *(("/commands", {"argv": ["id"], key: "@"}) for key in ("cwd", "user", "command_id")),
        ]:
            check("POST", route, json.dumps(body).replace("@", spelling).encode())
    for spelling in plain, "".join(f"%{ord(letter):02x}" for letter in plain):
        check("PUT", f"/files?path=a/{spelling}.txt", b"")
        check("GET", f"/files?path={spelling}")
        check("GET", f"/directory?path={spelling}")
    check("GET", f"/commands/{plain}")

    # None of that reached the cell, so it can still be activated.
    activate(lease, payload="clean").expect(200)


def test_raw_bytes_are_not_searched(lease):
    lease.request("PUT", files("f"), lease.attestation.encode()).expect(200)
    command = start(lease, "cmp", "f", stream_stdin=True)
    lease.request("PUT", command + "/stdin", lease.attestation.encode()).expect(200)
    assert collect(lease, command)["exit_code"] == 0
