"""Gives jobs to the timer, the C program that holds the clock, and checks what it saw."""

import json
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from support.basics import BUILD

TIMER = BUILD / "tests/bench/timer"
CLAIM = "/v1/sterile-cells/claim"
SLOT = "\0"

Json = dict[str, Any]


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    body: Json | None = None


@dataclass(frozen=True)
class Exchanges:
    """Times are in seconds, here and everywhere on this side."""

    took: float
    times: list[float]
    answers: list[Json]


def seconds(nanoseconds: int) -> float:
    return nanoseconds / 1e9


def settle() -> None:
    """Lets the work that one sample leaves behind finish, so that it does not slow the next."""
    time.sleep(0.003)


def on_the_wire(call: Call, host: str, token: str, *headers: str) -> str:
    body = "" if call.body is None else json.dumps(call.body)
    head = [f"{call.method} {call.path} HTTP/1.1", f"Host: {host}", *headers]
    head.append(f"Authorization: Bearer {token}")
    if body:
        head += ["Content-Type: application/json", f"Content-Length: {len(body)}"]
    return "\r\n".join([*head, "", body])


class Timer:
    """Its connections are all to one server."""

    def __init__(self, process: "subprocess.Popen[str]", url: str) -> None:
        parts = urlsplit(url)
        self.process = process
        self.host = parts.netloc
        self.address = f"{socket.gethostbyname(parts.hostname or '')}:{parts.port or 80}"

    def run(self, job: str, **fields: object) -> Json:
        assert self.process.stdin and self.process.stdout
        print(json.dumps({"job": job} | fields), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, f"the timer failed in the job {job}"
        report: Json = json.loads(line)
        return report

    def exchange(self, job: str, token: str, **fields: object) -> Exchanges:
        greeting = on_the_wire(Call("GET", "/healthz"), self.host, token)
        report = self.run(job, address=self.address, greeting=greeting, **fields)
        times, answers = [], []
        for took, status, body in report["exchanges"]:
            assert status == 200, f"{status}: {body}"
            times.append(seconds(took))
            answers.append(json.loads(body))
        return Exchanges(seconds(report["took"]), times, answers)

    def flood(self, token: str, path: str, bodies: Sequence[Json], clients: int) -> Exchanges:
        """Posts each body once."""
        requests = [on_the_wire(Call("POST", path, body), self.host, token) for body in bodies]
        return self.exchange("flood", token, requests=requests, clients=clients)

    def lease(self, token: str, claim: Json, calls: Sequence[Call]) -> Exchanges:
        """Claims a cell, and makes the calls on its lease."""

        def with_slots(call: Call) -> list[str]:
            whole = Call(call.method, f"/v1/sterile-cell-leases/{SLOT}{call.path}", call.body)
            return on_the_wire(whole, self.host, token, f"Lease-Attestation: {SLOT}").split(SLOT)

        request = on_the_wire(Call("POST", CLAIM, claim), self.host, token)
        return self.exchange("lease", token, claim=request, calls=[with_slots(c) for c in calls])

    def floor(self) -> dict[str, float]:
        return {part: seconds(took) for part, took in self.run("floor").items()}

    def cipher(self, size: int) -> dict[str, float]:
        return {name: seconds(took) for name, took in self.run("cipher", bytes=size).items()}

    def bare_claims(self, claim_ids: Sequence[str], batch: int) -> list[float]:
        """The time of each transaction."""
        report = self.run("bare_claims", claim_ids=claim_ids, batch=batch)
        return [seconds(took) for took in report["commits"]]

    def first_output(self, argv: Sequence[str]) -> tuple[float, str]:
        """Runs a program that must succeed, timed until it writes or, if it never does, ends."""
        report = self.run("process", argv=argv)
        return seconds(report["took"]), report["output"]


@contextmanager
def timer_for(url: str) -> Iterator[Timer]:
    """Its databases lie beside the servers' folders, and so on the same file system."""
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryDirectory(prefix="ampoule-bench-") as folder,
        subprocess.Popen([TIMER], stdin=pipe, stdout=pipe, text=True, cwd=folder) as process,
    ):
        yield Timer(process, url)
