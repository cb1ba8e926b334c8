"""Each benchmark still runs, at a tiny size. Nothing here depends on how long anything takes."""

import json
import os
import subprocess
import sys

from support.basics import ROOT


def bench(*words):
    command = [sys.executable, "-m", "bench", *map(str, words)]
    env = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    return subprocess.run(command, env=env, capture_output=True, text=True)


def table_of(*words):
    done = bench(*words)
    assert done.returncode == 0, done.stderr
    return done.stdout


def other(server, key_file="signing.key"):
    token, key = server.dir / "acme.token", server.dir / key_file
    return ["--url", server.url, "--token-file", token, "--signing-key-file", key]


def test_each_benchmark_prints_its_row():
    rows = {
        "latency": "against the floor",
        "python": "through http.client",
        "resident": "against a cold Python",
        "cost": "a cell's whole life",
        "history": "with 2 past",
        "idle": "CPU of 2 idle cells",
        "lives": "after 10 lives",
        "restart": "Cells lost in a restart",
        "throughput": "against the cipher alone",
        "trees": "against a tar pipe",
        "rollouts": "against batch",
    }
    table = table_of(*rows, "--size", 2)
    assert [row for row in rows.values() if row not in table] == []


def problem_file(folder, body):
    problem = {
        "task_id": "One/0",
        "prompt": "def one():\n",
        "canonical_solution": f"    {body}\n",
        "test": "def check(candidate):\n    assert candidate() == 1\n",
        "entry_point": "one",
    }
    (folder / "problems.jsonl").write_text(json.dumps(problem))
    return folder / "problems.jsonl"


def test_humaneval_is_timed_only_if_its_tasks_pass(tmp_path):
    assert "1 tasks" in table_of("humaneval", "--humaneval", problem_file(tmp_path, "return 1"))
    done = bench("humaneval", "--humaneval", problem_file(tmp_path, "return 2"))
    assert done.returncode == 1
    assert "HumanEval" not in done.stdout


def test_the_claim_benchmark_also_measures_the_server_at_a_url(serve):
    server = serve()
    assert "the server at --url" in table_of("claims", "--size", 10, *other(server))
    assert [change["phase"] for change in server.events("cell_changed")].count("leased") == 10


def test_a_server_that_refuses_gets_no_figure(serve):
    done = bench("claims", "--size", 10, *other(serve(), key_file="globex.token"))
    assert done.returncode == 1
    assert "authorization_denied" in done.stderr
    assert "Claims" not in done.stdout
