"""Durable fenced claims a second, of cells that a worker has registered."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

from support.client import Client
from support.server import Server
from support.workers import Worker, new_id

from bench.report import Reach, Row, at_least, p50, p99, spread
from bench.rig import Peer, Run, running
from bench.timing import CLAIM, Timer, timer_for

CLIENTS = 64
ROUNDS = 5
LEASE_SECONDS = 300


@dataclass
class Tally:
    count: int = 0
    took: float = 0
    times: list[float] = field(default_factory=list)

    def add(self, count: int, took: float, times: list[float]) -> None:
        self.count += count
        self.took += took
        self.times += times

    @property
    def rate(self) -> float:
        return self.count / self.took

    def __str__(self) -> str:
        return f"{self.rate:,.0f}/s, {spread(self.times)}"


class Claimant:
    """A worker and its tenant, who use only what the sterile-cell API has."""

    def __init__(self, peer: Peer, timer: Timer) -> None:
        clients = {"acme": Client(peer, peer.token)}
        self.worker = Worker(SimpleNamespace(clients=clients, **vars(peer)))
        self.token = peer.token
        self.timer = timer
        self.ready: set[str] = set()
        self.lease_ids: set[str] = set()
        self.tally = Tally()

    def prepare(self, count: int) -> None:
        cells = [self.worker.new_cell() for _ in range(count)]
        path = f"{self.worker.path}/sterile-cells/prepare"
        self.timer.flood(self.worker.token, path, cells, CLIENTS)
        self.ready |= {cell["cell_id"] for cell in cells}

    def claim(self, count: int, clients: int) -> None:
        claims = [self.worker.new_claim(lease_seconds=LEASE_SECONDS) for _ in range(count)]
        flood = self.timer.flood(self.token, CLAIM, claims, clients)
        for answer in flood.answers:
            lease = answer["lease"]
            assert lease, "a claim came back empty while cells were ready"
            assert lease["cell_id"] in self.ready, "a cell was leased twice"
            assert lease["lease_id"] not in self.lease_ids, "a lease id was used twice"
            self.ready.remove(lease["cell_id"])
            self.lease_ids.add(lease["lease_id"])
        retried = self.worker.tenant.post(CLAIM, claims[-1]).expect(200)
        assert retried == flood.answers[-1], "a retry got another answer"
        self.tally.add(count, flood.took, flood.times)


@contextmanager
def claimant_of(peer: Peer) -> Iterator[Claimant]:
    with timer_for(peer.url) as timer:
        yield Claimant(peer, timer)


def claim_in_bare_sqlite(timer: Timer, count: int, batch: int, tally: Tally) -> None:
    commits = timer.bare_claims([new_id() for _ in range(count)], batch)
    tally.add(count, sum(commits), commits)


def against(measure: str, ours: Tally, baseline: Tally, limit: float | None = None) -> Row:
    ratio = ours.rate / baseline.rate
    reach = at_least(ratio, limit) if limit else None
    return Row(measure, str(ours), str(baseline), f"{ratio:.2f}", reach)


def measure(run: Run) -> list[Row]:
    count = math.ceil(run.size / ROUNDS)
    single, batched = Tally(), Tally()
    with running(Server([])) as server, ExitStack() as stack:
        ours = stack.enter_context(claimant_of(Peer.of(server)))
        other = stack.enter_context(claimant_of(run.other)) if run.other else None
        for _ in range(ROUNDS):
            ours.prepare(count)
            with run.profiler.recording():
                ours.claim(count, CLIENTS)
            claim_in_bare_sqlite(ours.timer, count, 1, single)
            claim_in_bare_sqlite(ours.timer, count, CLIENTS, batched)
            if other:
                other.prepare(count)
                other.claim(count, CLIENTS)

    tail = p99(ours.tally.times) / p50(ours.tally.times)
    rows = [
        against(f"Claims, {CLIENTS} clients, against bare SQLite", ours.tally, single, 1.5),
        Row("  p99 against p50", "", "", f"{tail:.2f}", Reach("< 10x", tail < 10)),
        against(f"  against bare SQLite in batches of {CLIENTS}", ours.tally, batched),
    ]
    if other:
        rows.append(against("  against the server at --url", ours.tally, other.tally, 5))
    return rows
