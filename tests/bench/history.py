"""Claim latency in a store with a long history."""

import random
import signal
import sqlite3
import time
from contextlib import closing

from support.client import Lease
from support.server import Server
from support.workers import new_id

from bench.claims import Claimant, claimant_of
from bench.report import Row, slower
from bench.rig import Peer, Run, running
from bench.timing import CLAIM, Json

PAST_FOR_EACH_READY = 100
CLAIMS_IN_A_TURN = 50
TURNS_MAX = 40

# What differs from one past cell to the next. The other columns are those of the real one.
PAST = """
CREATE TEMP TABLE past AS
WITH RECURSIVE numbers(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM numbers WHERE n < :count)
SELECT random_id() AS id, 'vm-' || random_id() AS provider_cell_id, random_id() AS claim_id,
       id_made_at(:now - :count + n) AS lease_id FROM numbers
"""


def hyphenated(digits: str) -> str:
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def random_id() -> str:
    """Shaped like a caller's version 4 UUID, and far quicker to make."""
    digits = random.randbytes(15).hex()
    return hyphenated(f"{digits[:12]}4{digits[12:15]}8{digits[15:]}")


def id_made_at(milliseconds: int) -> str:
    """Shaped like the control plane's version 7 UUID, which sorts by time."""
    digits = random.randbytes(9).hex()
    return hyphenated(f"{milliseconds:012x}7{digits[:3]}8{digits[3:]}")


def copy_row(db: sqlite3.Connection, table: str, changes: dict[str, str]) -> None:
    """Copies the table's one row for each past cell. Its checks and indexes stay on."""
    columns = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]
    values = ", ".join(changes.get(name, f"model.{name}") for name in columns)
    db.execute(f"CREATE TEMP TABLE model AS SELECT * FROM {table}")
    db.execute(f"INSERT INTO {table} SELECT {values} FROM past CROSS JOIN model")
    db.execute("DROP TABLE model")


def multiply_history(server: Server, count: int) -> tuple[str, str]:
    """Copies the one life in a stopped server's store. Gives a copy's claim id and lease id."""
    with closing(sqlite3.connect(server.state_dir / "ampoule.db", isolation_level=None)) as db:
        db.create_function("random_id", 0, random_id)
        db.create_function("id_made_at", 1, id_made_at)
        db.executescript("PRAGMA journal_mode = DELETE; PRAGMA cache_size = -1500000; BEGIN")
        db.execute(PAST, {"count": count, "now": int(time.time() * 1000)})

        # They would refuse a cell that is added when it has already ended.
        triggers = db.execute(
            "SELECT name, sql FROM sqlite_schema WHERE type = 'trigger'"
        ).fetchall()
        for name, _ in triggers:
            db.execute(f"DROP TRIGGER {name}")
        ids = {name: f"past.{name}" for name in ("id", "provider_cell_id", "claim_id", "lease_id")}
        copy_row(db, "cells", ids | {"seq": "NULL"})
        copy_row(db, "fences", ids)
        for _, sql in triggers:
            db.execute(sql)
        db.execute("COMMIT")

        assert db.execute("SELECT count(*) FROM cells").fetchone() == (count + 1,)
        claim_id, lease_id = db.execute("SELECT claim_id, lease_id FROM past").fetchone()
        return claim_id, lease_id


def live_one_life(claimant: Claimant) -> Json:
    """Gives its claim."""
    worker = claimant.worker
    worker.prepare()
    claim: Json = worker.new_claim()
    lease = Lease(worker.tenant, worker.tenant.post(CLAIM, claim).expect(200))
    lease.release().expect(202)
    worker.report("destroy", lease).expect(200)
    return claim


def give_history(server: Server, count: int) -> Json:
    """Gives the past cells' release, once the server has shown that it takes them for its own."""
    with claimant_of(Peer.of(server)) as claimant:
        claim = live_one_life(claimant)
    assert server.stop(signal.SIGINT) == 0
    claim_id, lease_id = multiply_history(server, count - 1)
    server.start()

    status = server.tenant.get(f"/v1/sterile-cell-leases/{lease_id}").expect(200)["status"]
    assert (status["state"], status["provider_absent"]) == ("destroyed", True), status
    server.tenant.post(CLAIM, claim | {"claim_id": claim_id}).expect(409, "conflict")
    assert server.tenant.post(CLAIM, claim | {"claim_id": new_id()}).expect(200)["lease"] is None
    return dict(claim["release"])


def measure(run: Run) -> list[Row]:
    past = max(run.size, 2)
    ready = past // PAST_FOR_EACH_READY
    turns = min(TURNS_MAX, 1 + ready // CLAIMS_IN_A_TURN)
    with running(Server([])) as old_server, running(Server([])) as new_server:
        release = give_history(old_server, past)
        with claimant_of(Peer.of(old_server)) as old, claimant_of(Peer.of(new_server)) as new:
            old.worker.release = release
            old.prepare(ready + turns * CLAIMS_IN_A_TURN)
            new.prepare(turns * CLAIMS_IN_A_TURN)
            for _ in range(turns):
                new.claim(CLAIMS_IN_A_TURN, clients=1)
                with run.profiler.recording():
                    old.claim(CLAIMS_IN_A_TURN, clients=1)

    measure = f"Claim with {past:,} past and {ready:,} ready, against none"
    return [slower(measure, old.tally.times, new.tally.times, 1.25)]
