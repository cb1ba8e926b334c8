"""Fixtures for tests on a real cluster.

def test_something(serve_pods, runtime):          # once under runc, and once under gVisor
    server = serve_pods(kubernetes_pool(**runtime))
    server.tenant.claim().run("true")             # or a client, with server.env

Tests run side by side, unless they are marked `alone` or take `second_node` or `installed`.
"""

import json
import os
import subprocess

import pytest
from support import cluster, images
from support.cluster import wait_for
from support.cluster_nodes import SecondNode


@pytest.fixture(scope="session")
def api():
    if not cluster.KUBECONFIG:
        pytest.exit("These tests need a cluster: run make test-k8s.", returncode=2)
    if not cluster.LINK_HOST:
        pytest.exit("Set K8S_LINK_HOST to an address at which pods reach us.", returncode=2)
    api = cluster.Api()
    yield api
    api.close()


@pytest.fixture
def gvisor(api):
    """The settings of a pool under gVisor, with a RuntimeClass that the test may do away with."""
    name = cluster.unique_name()
    api.create(cluster.RUNTIME_CLASSES, name, handler="runsc")
    yield {"runtime_class": "gvisor_lower_risk", "runtime_class_name": name}
    api.request("DELETE", f"{cluster.RUNTIME_CLASSES}/{name}")


@pytest.fixture(params=["runc", "gvisor"])
def runtime(request, gvisor):
    return gvisor if request.param == "gvisor" else {"runtime_class": "shared_kernel"}


@pytest.fixture
def second_node(api):
    """Pods are scheduled on both nodes for as long as the test runs."""
    if not cluster.NODE_STATE:
        pytest.skip("only on the throwaway cluster")
    with SecondNode(api).in_use() as node:
        yield node


@pytest.fixture
def namespace(api):
    namespace = cluster.Namespace.create(api)
    yield namespace
    api.request("DELETE", namespace.path)  # which the test may have done


@pytest.fixture
def serve_pods(namespace, gvisor):
    """Starts a control plane with cells in the namespace. A pod left over fails the test."""
    servers = []

    def start(*pools, **settings):
        server = cluster.kubernetes_server(namespace, pools, **settings)
        servers.append(server)
        server.start()
        return server

    yield start
    for server in servers:
        print(server.log_path.read_text())
        server.close()
    wait_for(lambda: not namespace.pods(), "every pod to go")


@pytest.fixture(scope="module")
def private_registry():
    """It wants a password. Pods reach the same images with TLS, at `node_address`."""
    served = images.Registry(has_password=True)
    port = cluster.free_port()
    served.node_address = f"{cluster.LINK_HOST}:{port}"
    served.auth_file.write_text(json.dumps({"auths": {served.node_address: {"auth": served.auth}}}))
    settings = {
        "REGISTRY_HTTP_ADDR": served.node_address,
        "REGISTRY_HTTP_TLS_CERTIFICATE": f"{cluster.NODE_STATE}/pki/apiserver.crt",
        "REGISTRY_HTTP_TLS_KEY": f"{cluster.NODE_STATE}/pki/apiserver.key",
    }
    command = ["docker-registry", "serve", served.dir / "config.yml"]
    with subprocess.Popen(command, env=os.environ | settings) as with_tls:
        yield served
        with_tls.kill()
    served.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"second_node", "installed"} & set(item.fixturenames):
            item.add_marker("alone")
    # The controllers take long to recover from an outage, and no test should wait for that.
    items.sort(key=lambda item: item.path.name == "test_outage.py")
