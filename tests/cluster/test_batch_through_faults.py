"""An installation runs a batch while its control plane's pod is deleted and a node is cut off."""

import base64
import collections
import contextlib
import http.server
import json
import subprocess
import threading

import pytest
from support import cluster
from support.basics import AMPOULE, PATIENCE
from support.cluster import wait_for
from support.cluster_hosts import processes_of
from support.cluster_nodes import FIRST, SecondNode
from support.images import Image, busybox, file
from support.installation import Installation

pytestmark = [cluster.needs_node, pytest.mark.timeout(900)]

TASKS = 40 if cluster.IS_LONG_RUN else 9
JOBS = 5
IMAGES = 3

# The gateway takes it for a public address. It is on the first node.
WITNESS = "11.0.0.9"


class Witness(http.server.ThreadingHTTPServer):
    """Each task's first act is to call it, so it counts the runs. It answers once `go` is set."""

    def __init__(self):
        subprocess.run(["ip", "address", "replace", WITNESS, "dev", "lo"], check=True)
        super().__init__((WITNESS, 80), WitnessHandler)
        self.calls, self.go = [], threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self):
        self.go.set()
        self.shutdown()
        self.server_close()


class WitnessHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls.append(self.path.removeprefix("/"))
        self.server.go.wait()
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()


@pytest.fixture
def witness():
    with contextlib.closing(Witness()) as served:
        yield served


@pytest.fixture
def installed(api, tmp_path):
    """As the manual says, with room in the pool for a lost node's cells."""
    with Installation(api, tmp_path) as installation:
        installation.configure("gvisor", "--root", "--gateway")
        installation.site.edit("ampoule.yaml", "warm: 2", "warm: 0")
        installation.site.edit("ampoule.yaml", "target: 4", "target: 16")
        installation.apply()
        for namespace in (installation.cells, installation.own):
            namespace.enforce("drop")
        yield installation


def write_tasks(path):
    registry = cluster.SharedRegistry()
    made = [Image([busybox(), [file("etc/n", str(n))]]) for n in range(IMAGES)]
    names = [registry.push(image, f"tasks/{n}") for n, image in enumerate(made)]
    with path.open("w") as tasks:
        for n in range(TASKS):
            script = f"wget -qO- http://{WITNESS}/{n} && echo $(($(cat /etc/n) * 1000 + {n}))"
            task = {"id": n, "image": names[n % IMAGES], "argv": ["sh", "-c", script]}
            print(json.dumps(task), file=tasks)


def statement_of(result, folder):
    return json.loads(
        base64.b64decode(json.loads((folder / result["receipt"]).read_text())["payload"])
    )


def test_each_task_has_a_right_result_or_an_error_and_no_receipt_overstates(
    api, installed, witness, tmp_path
):
    write_tasks(tmp_path / "tasks.jsonl")
    (tmp_path / "key.pem").write_bytes(installed.tenant.get("/v1/receipt-key").body)
    command = [AMPOULE, "batch", "tasks.jsonl", "--jobs", str(JOBS), "--allow", WITNESS]
    command += ["--out", "results.jsonl", "--receipts", "receipts"]

    def verify(*options):
        words = [AMPOULE, "verify", "results.jsonl", "--public-key", "key.pem", *options]
        return subprocess.run(words, cwd=tmp_path, timeout=PATIENCE).returncode

    with contextlib.ExitStack() as stack:
        second_node = stack.enter_context(SecondNode(api).in_use())
        batch = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=installed.env))
        stack.callback(batch.kill)
        wait_for(lambda: len(witness.calls) == JOBS, "the first tasks to run", 3 * PATIENCE)
        first = {pod["metadata"]["uid"]: pod for pod in installed.cells.pods()}
        stranded = {uid for uid, pod in first.items() if pod["spec"]["nodeName"] != FIRST.name}
        assert 0 < len(stranded) < JOBS == len(first)

        with second_node.cut_off():
            old = installed.own_pod("ampoule")["metadata"]["name"]
            api.delete(f"{installed.own.path}/pods/{old}")
            installed.own.wait_until_gone(old)
            witness.go.set()
            if not cluster.IS_LONG_RUN:
                second_node.declare_lost()
            assert batch.wait(10 * PATIENCE) == 1

            results = [json.loads(line) for line in (tmp_path / "results.jsonl").open()]
            assert sorted(int(result["id"]) for result in results) == list(range(TASKS))
            for result in results:
                n, statement = int(result["id"]), statement_of(result, tmp_path)
                uid, ending = statement["cell"]["provider_cell_id"], statement["ending"]
                is_running = bool(processes_of({"metadata": {"uid": uid}}))
                assert statement["boundary"]["runtime_handler"] == "runsc"
                assert ending["provider_absent"] == result["provider_absent"] == (not is_running)
                if uid in stranded:
                    assert (result["exit_code"], ending["reason"]) == (None, "node_lost"), result
                    assert result["error"] and is_running and not ending["evidence"]
                else:
                    right = f"{n % IMAGES * 1000 + n}\n"
                    assert (result["exit_code"], result["stdout"]) == (0, right), result
                    assert "error" not in result and not is_running
            assert (verify(), verify("--allow-unproven")) == (1, 0)

        second_node.wait_until_ready()
        wait_for(lambda: not installed.cells.pods(), "the node to end its cells", 2 * PATIENCE)

    for result in results:
        status = installed.tenant.get(f"/v1/sterile-cell-leases/{result['lease_id']}").expect(200)
        assert status["status"]["provider_absent"]
    assert not any(processes_of(pod) for pod in first.values())
    assert collections.Counter(witness.calls) == {str(n): 1 for n in range(TASKS)}
