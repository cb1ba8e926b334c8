"""From a claim to the result of a Python that was started before it."""

import json

from support.server import Server

from bench.bubblewrap import bare_bubblewrap
from bench.latency import check_fresh_and_no_refill, new_claim
from bench.report import Row, quicker
from bench.rig import Run, full_pool, running, wait_until_ready
from bench.timing import Call, settle, timer_for

# Neither loads anything to warm up, so the baseline is the quickest that a cold start can be.
RESIDENT = """\
import json, os, socket
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["AMPOULE_SOCKET"])
lines = connection.makefile("rw")
print(json.dumps({"type": "ready"}), file=lines, flush=True)
payload = json.loads(lines.readline())["payload"]
print(json.dumps({"type": "result", "result": payload["n"] ** 2}), file=lines, flush=True)
lines.readline()
"""
COLD = """\
import json, sys
payload = json.loads(sys.argv[1])
print(json.dumps(payload["n"] ** 2), flush=True)
"""


def measure(run: Run) -> list[Row]:
    samples, cold = [], []
    pool = full_pool(run.size, resident=["python3", "-c", RESIDENT])
    with running(Server([pool])) as server, timer_for(server.url) as timer:
        wait_until_ready(server, run.size)
        for n in range(run.size):
            payload = {"n": n}
            settle()
            took, output = timer.first_output(
                [*bare_bubblewrap(), "python3", "-c", COLD, json.dumps(payload)]
            )
            assert json.loads(output) == n**2, output
            cold.append(took)

            calls = [Call("POST", "/activate", {"payload": payload}), Call("GET", "/result")]
            settle()
            with run.profiler.recording():
                samples.append(timer.lease(server.tenant.token, new_claim(), calls))
            assert samples[-1].answers[2]["result"] == n**2, samples[-1].answers[2]
        check_fresh_and_no_refill(server, samples)

    ours = [sample.took for sample in samples]
    return [quicker("Claim to a resident's result, against a cold Python", ours, cold, 5)]
