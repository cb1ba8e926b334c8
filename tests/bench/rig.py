"""What every benchmark is given, and the servers that it starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from support.basics import PATIENCE, wait_for
from support.server import Server, pool

from bench.profiler import Profiler
from bench.timing import Json


@dataclass(frozen=True)
class Peer:
    """Any server that speaks the sterile-cell API, and one tenant's means to use it."""

    url: str
    token: str
    signing_key: str

    @classmethod
    def of(cls, server: Server) -> "Peer":
        return cls(server.url, server.tenant.token, server.signing_key)


@dataclass(frozen=True)
class Run:
    size: int  # of the one thing that the benchmark counts
    profiler: Profiler
    other: Peer | None
    humaneval: Path


@contextmanager
def running(server: Server) -> Iterator[Server]:
    try:
        server.start()
        yield server
    finally:
        server.close()


def wait_until_ready(server: Server, count: int) -> None:
    def is_full() -> bool:
        state = server.tenant.pool()
        assert state["last_failure"] is None, state["last_failure"]
        return bool(state["counts"]["ready"] == count)

    wait_for(is_full, f"{count} ready cells", PATIENCE + 5 * count)


def full_pool(count: int, **settings: object) -> Json:
    """All of its cells are warm, so nothing refills it while their leases are held."""
    return dict(pool(target=count, warm=count, **settings))
