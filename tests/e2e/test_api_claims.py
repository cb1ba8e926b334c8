"""Which cell a claim gets, for how long, and what its fence promises."""

import json
import random
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.api import CLAIM, EMPTY, refused
from support.client import BINDING
from support.server import pool
from support.shapes import seconds_of
from support.workers import Worker, in_seconds, new_id, sign_release

POOLS = [pool(target=3, max_lease_seconds=500), pool("floor", warm=2, ready_floor=1)]


def claim(api, body):
    return api.tenant.post(CLAIM, body).expect(200)


def test_the_oldest_ready_cell_goes_first(api, worker):
    # Neither their ids nor their expiries are in that order.
    cells = [worker.prepare(expires_at=in_seconds(life)) for life in (900, 700, 999, 800, 600)]
    assert [claim(api, worker.new_claim())["lease"]["cell_id"] for _ in cells] == cells
    assert claim(api, worker.new_claim()) == EMPTY


def test_a_lease_is_bound_to_what_was_asked(api, worker):
    binding = {name: (name + "/Az09._:-").ljust(256, "x") for name in BINDING}
    cell_id = worker.prepare()
    lease = claim(api, worker.new_claim(**binding))["lease"]
    wanted = binding | {"cell_id": cell_id, "generation": 2, "release": worker.release}
    assert wanted.items() <= lease.items()


def test_only_a_cell_of_exactly_that_release_is_taken(api, worker):
    cell_id, set_id = worker.prepare(), worker.release["release_set_id"]
    for near in [
        sign_release(api.signing_key, set_id.upper()),
        sign_release(api.signing_key, set_id[:-1]),
        sign_release(api.signing_key, set_id, runtime_class="gvisor_lower_risk"),
        sign_release(api.signing_key, set_id, policy_digest="ab" * 31 + "ac"),
    ]:
        assert claim(api, worker.new_claim(release=near)) == EMPTY
    assert claim(api, worker.new_claim())["lease"]["cell_id"] == cell_id


def test_the_signature_is_checked_on_prepare_and_on_claim(api, worker):
    good, request = worker.release, worker.new_claim()
    cell_id = worker.prepare()
    for bad in [
        sign_release("another key, of at least 32 bytes", good["release_set_id"]),
        good | {"release_set_id": "other"},
        good | {"runtime_class": "gvisor_lower_risk"},
        good | {"policy_digest": "cd" * 32},
        good | {"signature": good["signature"] + "="},
        good | {"signature": good["signature"] + "\0"},
        good | {"signature": good["signature"].removeprefix("swrs1_")},
        good | {"signature": ""},
    ]:
        refused(worker.try_prepare(release=bad), 403, "authorization_denied", "signature")
        reply = api.tenant.post(CLAIM, request | {"release": bad})
        refused(reply, 403, "authorization_denied", "signature")
    assert claim(api, request)["lease"]["cell_id"] == cell_id

    # Not even for a replay.
    forged = request | {"release": good | {"signature": "swrs1_" + "A" * 43}}
    refused(api.tenant.post(CLAIM, forged), 403, "authorization_denied")


@pytest.mark.parametrize(
    ("asked", "granted"), [(None, 120), (0, 1), (45, 45), (300, 300), (301, 300), (2**63 - 1, 300)]
)
def test_a_lease_of_a_workers_cell_is_clamped(api, worker, asked, granted):
    worker.prepare()
    before = time.time()
    answer = claim(api, worker.new_claim(lease_seconds=asked))
    assert answer["lease_seconds"] == granted
    assert before - 0.01 <= seconds_of(answer["lease"]["expires_at"]) - granted <= time.time()


def test_a_lease_never_outlives_a_workers_cell(api, worker):
    cell = worker.cell(worker.prepare(expires_at=in_seconds(100)))
    answer = claim(api, worker.new_claim(lease_seconds=200))
    assert 0 <= seconds_of(cell["expires_at"]) - seconds_of(answer["lease"]["expires_at"]) < 1
    assert answer["lease_seconds"] <= 100


@pytest.mark.parametrize(("asked", "granted"), [(None, 120), (400, 400), (2**63 - 1, 500)])
def test_a_lease_of_a_pools_cell_is_clamped_to_its_maximum(claim_cell, asked, granted):
    lease = claim_cell(lease_seconds=asked)
    began = seconds_of(lease.status()["timeline"]["leased_at"])
    assert seconds_of(lease.lease["expires_at"]) - began == pytest.approx(granted, abs=0.01)


def test_a_pool_is_claimed_by_its_name_or_by_its_signed_release(api, claim_cell):
    release = api.tenant.pool()["release"]
    fields = [release[name] for name in ("release_set_id", "runtime_class", "policy_digest")]
    assert release == sign_release(api.signing_key, *fields)

    by_name, by_release = claim_cell(), claim_cell(None, release=release)
    assert by_name.lease["release"] == by_release.lease["release"] == release
    assert by_release.run("echo", "real")["stdout"] == "real\n"

    both = BINDING | {"pool": "default", "release": release}
    refused(api.tenant.post(CLAIM, both), 400, "bad_request", "pool")
    refused(api.tenant.post(CLAIM, BINDING), 422, "invalid_request", "release")
    refused(api.tenant.post(CLAIM, BINDING | {"pool": "nowhere"}), 404, "not_found", "pool")


def test_no_claim_takes_the_ready_floor(api, claim_cell):
    api.wait_for_counts("floor", ready=2)
    claim_cell("floor")
    for wanted in {"pool": "floor"}, {"release": api.tenant.pool("floor")["release"]}:
        assert claim(api, BINDING | wanted | {"wait_seconds": 0.05}) == EMPTY
    assert api.tenant.pool("floor")["counts"]["ready"] == 1


def test_an_exact_retry_gets_the_same_answer_and_no_second_cell(api, worker):
    _, spare = worker.prepare(), worker.prepare()
    request = worker.new_claim()
    assert claim(api, request) == claim(api, request) != EMPTY
    assert worker.cell(spare)["state"] == "ready"


def test_the_fence_covers_values_and_not_their_spelling(api, worker):
    worker.prepare()
    request = worker.new_claim()
    first = claim(api, request)
    for spelling in [
        json.dumps(dict(reversed(request.items())), indent=4),
        json.dumps(request, sort_keys=True).replace("org-1", r"\u006frg\u002d1"),
        json.dumps(request | {"claim_id": request["claim_id"].upper()}),
        json.dumps(request | {"lease_seconds": None, "pool": None}),
        json.dumps(request | {"unknown": [1], "release": worker.release | {"unknown": 1}}),
        json.dumps(request | {"wait_seconds": 30}),
    ]:
        headers = {"Content-Type": "application/json"}
        reply = api.tenant.request("POST", "/sterile-cells/claim", spelling.encode(), headers)
        assert reply.expect(200) == first != EMPTY


@pytest.mark.parametrize("cells", [0, 2])
def test_a_changed_retry_is_a_conflict(api, worker, cells):
    for _ in range(cells):
        worker.prepare()
    request, set_id = worker.new_claim(), worker.release["release_set_id"]
    first = claim(api, request)
    for change in [
        *({name: "other"} for name in BINDING),
        {"organization_id": "org-1w", "workspace_id": "orkspace-1"},
        {"lease_seconds": 120},
        {"keepalive_seconds": 60},
        {"release": None, "pool": "default"},
        {"release": sign_release(api.signing_key)},
        {"release": sign_release(api.signing_key, set_id, runtime_class="gvisor_lower_risk")},
        {"release": sign_release(api.signing_key, set_id, policy_digest="cd" * 32)},
    ]:
        refused(api.tenant.post(CLAIM, request | change), 409, "conflict", "claim_id")
    assert claim(api, request) == first


def test_requests_that_are_clamped_alike_still_differ(api, worker):
    request = worker.new_claim(lease_seconds=400)
    claim(api, request)
    refused(api.tenant.post(CLAIM, request | {"lease_seconds": 500}), 409, "conflict")


def test_a_retry_after_the_lease_has_ended_is_a_conflict(api, worker):
    claim_id = new_id()
    lease = worker.lease(claim_id=claim_id)
    spare = worker.prepare()
    for end in lease.release, lambda: worker.report("destroy", lease):
        assert end().json["ok"]
        refused(api.tenant.post(CLAIM, worker.new_claim(claim_id=claim_id)), 409, "conflict")
    assert worker.cell(spare)["state"] == "ready"


def test_leased_and_empty_answers_outlive_the_process(serve):
    server = serve()
    worker = Worker(server)
    unlucky, lucky = worker.new_claim(), worker.new_claim()
    assert claim(server, unlucky) == EMPTY
    _, spare = worker.prepare(), worker.prepare()
    assert claim(server, unlucky) == EMPTY
    granted = claim(server, lucky)

    server.kill()
    server.start()
    assert claim(server, unlucky | {"wait_seconds": 30}) == EMPTY
    assert claim(server, lucky) == granted != EMPTY
    assert worker.cell(spare)["state"] == "ready"


def test_without_a_claim_id_each_request_is_new(api, worker):
    request = BINDING | {"release": worker.release}
    assert claim(api, request) == EMPTY
    cells = [worker.prepare(), worker.prepare()]
    answers = [claim(api, request), claim(api, request | {"claim_id": None})]
    assert [answer["lease"]["cell_id"] for answer in answers] == cells
    assert worker.lookup(cells[0]).expect(200)["claim"] is None


def test_fences_are_per_tenant(api, worker):
    theirs = Worker(api, "globex")
    cells = [worker.prepare(), theirs.prepare(release=worker.release)]
    request = worker.new_claim()
    for _ in range(2):
        answers = [owner.tenant.post(CLAIM, request).expect(200) for owner in (worker, theirs)]
        assert [answer["lease"]["cell_id"] for answer in answers] == cells


def test_a_refused_claim_names_its_field_and_leaves_no_fence(api, worker):
    def check(field, value, status, code):
        inner = field.removeprefix("release.")
        change = {field: value} if inner == field else {"release": worker.release | {inner: value}}
        error = refused(api.tenant.post(CLAIM, request | change), status, code, field)
        assert "sesame" not in error["message"]

    cell_id, request = worker.prepare(), worker.new_claim()
    for field in [*BINDING, "release.release_set_id"]:
        for value in ["", "x" * 257, "open sesame", "é", "a\0b", "a\n"]:
            check(field, value, 400, "bad_request")
    for value in ["AB" * 32, "ab" * 31, "ab" * 33, "zz" * 32]:
        check("release.policy_digest", value, 400, "bad_request")
    for field, value in [("wait_seconds", -1), ("wait_seconds", 86401), ("keepalive_seconds", 0)]:
        check(field, value, 400, "bad_request")

    for field in [*BINDING, "release", *(f"release.{name}" for name in worker.release)]:
        for value in [None, 7, ["sesame"]]:
            check(field, value, 422, "invalid_request")
    for value in ["60", 1.5, -1, True]:
        check("lease_seconds", value, 422, "invalid_request")
    for field in ["claim_id", "release.runtime_class", "wait_seconds"]:
        check(field, "sesame", 422, "invalid_request")
    assert claim(api, request)["lease"]["cell_id"] == cell_id


def test_64_racing_clients_lease_no_cell_twice_and_give_no_fence_two_answers(api, worker):
    def send(request):
        reply = api.tenant.post(CLAIM, request)
        assert reply.status in (200, 409), reply.body
        return request, reply

    # Each fence is sent three times as it is and once altered, close enough together to collide.
    requests = []
    for _ in range(1100):
        request = worker.new_claim(lease_seconds=300)
        requests += random.sample([request] * 3 + [request | {"thread_id": "altered"}], 4)
    with ThreadPoolExecutor(64) as clients:
        cells = list(clients.map(lambda _: worker.prepare(), range(1000)))
        outcomes = list(clients.map(send, requests))

    by_fence = defaultdict(set)
    for request, reply in outcomes:
        answer = reply.body if reply.status == 200 else None
        by_fence[request["claim_id"]].add((request["thread_id"], answer))
    leases = {}
    for claim_id, answers in by_fence.items():
        # One of the two requests always got the same answer, and the other always a conflict.
        assert len(answers) == 2, answers
        [(thread_id, answer)] = [(thread, json.loads(body)) for thread, body in answers if body]
        if answer != EMPTY:
            assert answer["lease"]["thread_id"] == thread_id
            leases[claim_id] = answer["lease"]
    assert sorted(lease["cell_id"] for lease in leases.values()) == sorted(cells)
    assert len({lease["lease_id"] for lease in leases.values()}) == 1000
    for claim_id in random.sample(sorted(leases), 50):
        assert worker.lookup(leases[claim_id]["cell_id"]).json["claim"]["claim_id"] == claim_id
