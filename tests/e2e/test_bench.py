"""Each benchmark still runs, at a tiny size. Nothing here depends on how long anything takes."""

import os
import subprocess
import sys

import pytest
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


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("latency", "against the floor"),
    ],
)
def test_a_benchmark_prints_its_row(name, row):
    assert row in table_of(name, "--size", 2)


def test_the_claim_benchmark_also_measures_the_server_at_a_url(serve):
    server = serve()
    assert "the server at --url" in table_of("claims", "--size", 10, *other(server))
    assert [change["phase"] for change in server.events("cell_changed")].count("leased") == 10


def test_a_server_that_refuses_gets_no_figure(serve):
    done = bench("claims", "--size", 10, *other(serve(), key_file="globex.token"))
    assert done.returncode == 1
    assert "authorization_denied" in done.stderr
    assert "Claims" not in done.stdout
