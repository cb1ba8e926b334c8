"""Files into and out of a cell, and a command's output."""

import base64
import json
import random
import socket
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from support.client import Lease
from support.server import Server

from bench.report import MIB, Row, at_least, p50, p99
from bench.rig import Run, full_pool, running
from bench.timing import timer_for

ROUNDS = 5

Times = defaultdict[str, list[float]]


@contextmanager
def timed(times: list[float]) -> Iterator[None]:
    began = time.perf_counter()
    yield
    times.append(time.perf_counter() - began)


def copy_over_loopback(content: bytes, times: list[float]) -> None:
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as sender,
        listener.accept()[0] as receiver,
        ThreadPoolExecutor(1) as thread,
        timed(times),
    ):
        thread.submit(sender.sendall, content)
        received = receiver.recv(len(content), socket.MSG_WAITALL)
    assert received == content


def move_through_cell(lease: Lease, content: bytes, times: Times) -> None:
    # Memory that is touched for the first time would take Python as long as the whole download.
    room = bytearray(b"\1") * (len(content) + 1)
    with timed(times["File upload"]):
        lease.request("PUT", "/files?path=data", content).expect(200)
    with timed(times["File download"]), closing(lease.send("GET", "/files?path=data")) as download:
        answer = download.getresponse()
        size = answer.readinto(room)
    assert answer.status == 200 and room[:size] == content, "the file came back changed"

    with timed(times["Streamed output"]):
        command = {"argv": ["cat", "data"], "stream_output": True}
        started = lease.request("POST", "/commands", command).expect(202)
        output = lease.request("GET", f"/commands/{started['command_id']}/output")
    *pieces, last = map(json.loads, output.body.splitlines())
    assert last["result"]["exit_code"] == 0, last
    assert b"".join(base64.b64decode(piece["base64"]) for piece in pieces) == content


def measure(run: Run) -> list[Row]:
    content = b"".join(random.randbytes(MIB) for _ in range(run.size))
    times: Times = defaultdict(list)
    plain: list[float] = []
    ciphers: Times = defaultdict(list)
    with running(Server([full_pool(1)])) as server, timer_for(server.url) as timer:
        lease = server.tenant.claim(lease_seconds=3600)
        for _ in range(ROUNDS):
            copy_over_loopback(content, plain)
            for name, took in timer.cipher(len(content)).items():
                ciphers[name].append(took)
            with run.profiler.recording():
                move_through_cell(lease, content, times)

    def rates(took: list[float]) -> str:
        return f"{run.size / p50(took):,.0f} / {run.size / p99(took):,.0f} MiB/s"

    def against(name: str, baseline: list[float], way: str, least: float | None = None) -> Row:
        share = p50(baseline) / p50(times[way])
        reach = None if least is None else at_least(share, least)
        measure = f"{way}, against {name}"
        return Row(measure, rates(times[way]), rates(baseline), f"{share:.2f}", reach)

    files = "File upload", "File download"
    return [
        *(against("the cipher alone", ciphers["channel"], way, 0.8) for way in files),
        *(against("ChaCha20 alone", ciphers["chacha"], way) for way in files),
        *(against("plain TCP", plain, way) for way in times),
    ]
