"""Clients that use cells as fast as they can, retry through any outage, and keep the receipts."""

import http.client
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support.basics import PATIENCE, wait_for
from support.client import BINDING, Lease
from support.records import cells
from support.workers import Worker, new_id

CLAIM = "/v1/sterile-cells/claim"


class Load:
    """Runs within a `with`, at whose end each client finishes the cell that it has begun."""

    def __init__(self, server):
        self.server = server
        self.answers = Counter()  # by "pool" and "worker"
        self.retries = 0
        self.outcomes = {}  # each acknowledged lease: its cell, and the phase that it must end in
        self.is_over = threading.Event()
        self.threads = ThreadPoolExecutor(4)
        self.clients = []

    def __enter__(self):
        workers = [Worker(self.server), Worker(self.server, "globex")]
        self.clients = [self.threads.submit(self.repeat, self.use_pool_cell) for _ in range(2)]
        self.clients += [self.threads.submit(self.repeat, self.use_worker_cell, w) for w in workers]
        return self

    def __exit__(self, *_):
        self.is_over.set()
        self.threads.shutdown()
        for client in self.clients:
            client.result()

    def repeat(self, use, *arguments):
        while not self.is_over.is_set():
            use(*arguments)

    def wait_for_answer(self, kind):
        before = self.answers[kind]

        def answered():
            for client in self.clients:
                if client.done():
                    client.result()  # it can only have failed, and this says why
            return self.answers[kind] > before

        wait_for(answered, f"an answer about a {kind} cell")

    def insist(self, kind, call, *arguments):
        """Repeats the very same request until it has an answer other than 503."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            try:
                reply = call(*arguments)
                if reply.status != 503:
                    self.answers[kind] += 1
                    return reply
            except (ConnectionError, http.client.HTTPException):
                pass
            self.retries += 1
            time.sleep(0.01)
        raise AssertionError(f"no answer to {arguments}")

    def claim(self, kind, tenant, request, ends_as):
        answer = self.insist(kind, tenant.post, CLAIM, request)
        lease = Lease(tenant, answer.expect(200))
        self.outcomes[lease.id] = (lease.cell_id, ends_as)
        assert self.insist(kind, tenant.post, CLAIM, request).body == answer.body
        return lease

    def use_pool_cell(self):
        request = {"claim_id": new_id(), "pool": "default", "wait_seconds": 600} | BINDING
        lease = self.claim("pool", self.server.tenant, request, "destroyed")
        # It fails if the cell was used before, or if a retry runs it again.
        command = {"command_id": "once", "argv": ["mkdir", "used"]}
        answer = self.insist("pool", lease.request, "POST", "/commands", command).expect(200)
        assert answer["result"]["exit_code"] == 0, answer
        self.insist("pool", lease.release).expect(202)

    def use_worker_cell(self, worker):
        too_early = worker.new_claim()
        assert self.insist("worker", worker.tenant.post, CLAIM, too_early).json["lease"] is None
        cell = worker.new_cell()
        prepared = self.insist("worker", worker.post, f"{worker.path}/sterile-cells/prepare", cell)
        assert prepared.status in (200, 409), prepared.body  # 409: the first answer was lost
        assert self.insist("worker", worker.tenant.post, CLAIM, too_early).json["lease"] is None

        # The worker says destroyed, so only a release that was kept leaves it quarantined.
        lease = self.claim("worker", worker.tenant, worker.new_claim(), "quarantined")
        assert lease.cell_id == cell["cell_id"]
        self.insist("worker", lease.release, "quarantined").expect(202)
        self.insist("worker", worker.report, "destroy", lease).expect(200)

    def check_records(self):
        """The store has each lease that was acknowledged, as it was released, and no other."""
        self.server.wait_for_counts(leased=0, stopping=0, cleanup_pending=0)
        leased = [each for each in cells(self.server) if each["lease_id"]]
        stored = {each["lease_id"]: (each["cell_id"], each["phase"]) for each in leased}
        assert stored == self.outcomes
        assert {(each["reason"], each["provider_absent"]) for each in leased} == {
            ("released", True)
        }
