"""From a claim to the result of /bin/true, in a warm local cell."""

from collections.abc import Sequence

from support.client import BINDING
from support.server import Server
from support.workers import new_id

from bench.report import Row, slower, spread
from bench.rig import Run, full_pool, running, wait_until_ready
from bench.timing import Call, Exchanges, Json, Timer, settle, timer_for


def new_claim() -> Json:
    """Its lease outlasts the benchmark, so no cell is replaced during it."""
    return {"claim_id": new_id(), "pool": "default", "lease_seconds": 3600, **BINDING}


def claim_and_run_true(timer: Timer, server: Server) -> Exchanges:
    command = Call("POST", "/commands", {"command_id": new_id(), "argv": ["/bin/true"]})
    sample = timer.lease(server.tenant.token, new_claim(), [command])
    assert sample.answers[1]["result"]["exit_code"] == 0, sample.answers[1]
    return sample


def check_fresh_and_no_refill(server: Server, samples: Sequence[Exchanges]) -> None:
    cells = {sample.answers[0]["lease"]["cell_id"] for sample in samples}
    counts = server.tenant.pool()["counts"]
    assert len(cells) == len(samples), "a cell was leased twice"
    assert counts["leased"] == sum(counts.values()) == len(samples), counts


def measure(run: Run) -> list[Row]:
    samples, floors = [], []
    with running(Server([full_pool(run.size)])) as server, timer_for(server.url) as timer:
        wait_until_ready(server, run.size)
        timer.floor()  # sets it up
        for _ in range(run.size):
            settle()
            floors.append(timer.floor())
            settle()
            with run.profiler.recording():
                samples.append(claim_and_run_true(timer, server))
        check_fresh_and_no_refill(server, samples)

    ours = [sample.took for sample in samples]
    floor = [sum(parts.values()) for parts in floors]
    return [
        slower("Claim to result of /bin/true, against the floor", ours, floor, 3),
        Row("  the claim", spread([sample.times[0] for sample in samples])),
        Row("  the command", spread([sample.times[1] for sample in samples])),
        *(
            Row(f"  the floor's {part}", "", spread([f[part] for f in floors]))
            for part in floors[0]
        ),
    ]
