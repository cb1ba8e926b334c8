"""Fixtures and helpers for the tests of the HTTP API."""

import base64
import json
import select
from urllib.parse import urlencode

import pytest

from support import shapes
from support.basics import wait_for
from support.server import Server
from support.workers import Worker, new_id

MIB = 1 << 20
CLAIM = "/v1/sterile-cells/claim"
EMPTY = {"ok": True, "lease": None, "lease_attestation": None, "lease_seconds": None}


@pytest.fixture(scope="module")
def api(request):
    """One server for all the tests of a file, with the file's POOLS and SETTINGS."""
    server = Server(getattr(request.module, "POOLS", []), **getattr(request.module, "SETTINGS", {}))
    try:
        server.start()
        yield server
    finally:
        server.close()


@pytest.fixture
def worker(api):
    return Worker(api)


@pytest.fixture
def claim_cell(api):
    """Claims cells of the file's pools, and releases them after the test."""
    leases = []

    def claim(pool="default", **fields):
        leases.append(api.tenant.claim(pool, **{"lease_seconds": 3600} | fields))
        return leases[-1]

    yield claim
    for lease in leases:
        lease.release()


@pytest.fixture
def lease(claim_cell):
    return claim_cell()


@pytest.fixture(scope="module")
def shared_lease(api):
    """For tests that leave the cell as good as they found it."""
    return api.tenant.claim(lease_seconds=3600)


def refused(reply, status, code, naming=""):
    """Checks an Error, and returns it."""
    error = reply.expect(status, code)
    assert shapes.matches(shapes.ERROR, error), error
    assert naming in error["message"], error
    return error


def is_answered(connection):
    return bool(select.select([connection.sock], [], [], 0)[0])


def settle(server):
    """Returns once the server has acted on what was sent before, on any connection.

    Its one thread takes turns, in each of which every connection with input moves on a step.
    """
    for _ in range(4):
        server.tenant.get("/healthz").expect(200)


def files(path, **query):
    return "/files?" + urlencode({"path": path} | query)


def start(lease, *argv, **fields):
    """Starts a command that will not end by itself just yet, and returns its route."""
    body = {"command_id": new_id(), "argv": argv, "wait_seconds": 0} | fields
    answer = lease.request("POST", "/commands", body).expect(202)
    assert answer == {"ok": True, "command_id": body["command_id"], "result": None}
    return f"/commands/{body['command_id']}"


def collect(lease, command):
    return lease.request("GET", f"{command}?wait_seconds=55").expect(200)["result"]


def wait_for_file(lease, path):
    wait_for(lambda: lease.request("GET", files(path)).status == 200, path)


def next_event(response):
    """Reads a line of /output, as (stream, bytes), or as (None, the last line's JSON)."""
    event = json.loads(response.readline())
    if "stream" not in event:
        return None, event
    return event["stream"], base64.b64decode(event["base64"])
