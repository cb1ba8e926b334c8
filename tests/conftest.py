"""Fixtures that every black-box test may use."""

import pytest
from support.server import Server

pytest_plugins = ["support.sidecar_rig"]


@pytest.fixture
def serve():
    """Starts a real control plane with the given pools, and leaves nothing of it behind."""
    servers = []

    def start(*pools, **settings):
        server = Server(pools, **settings)
        servers.append(server)
        server.start()
        return server

    yield start
    for server in servers:
        server.close()
