"""Pods' egress, through the gateway of an installation in the cluster."""

import contextlib
import json
import secrets
import socket
from pathlib import Path

import pytest
from support import cluster, images, manual, mirrors
from support.basics import PATIENCE
from support.cluster import wait_for
from support.cluster_hosts import ADDRESSES, Hosts, give_next_pod, processes_of
from support.installation import Installation
from support.memory import writable_memory
from support.network import inside

# The manifests' names are fixed, and on another cluster may be those of a real installation.
pytestmark = [cluster.needs_node, pytest.mark.alone]

FETCH = """
import sys, urllib.error, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url).read().decode())
    except urllib.error.HTTPError as error:
        print(error.code, error.reason.partition(": ")[0])
"""

# It knows no proxy. It prints the targets that answer, and fails if it can look a name up.
DIAL = """
import socket, sys
from concurrent.futures import ThreadPoolExecutor
def answers(target):
    host, port = target.split(":")
    probe = socket.socket()
    probe.settimeout(3)  # what is denied on its way to a Service is dropped
    return probe.connect_ex((host, int(port))) == 0
for target, has_answered in zip(sys.argv[1:], ThreadPoolExecutor(8).map(answers, sys.argv[1:])):
    if has_answered:
        print(target)
try:
    sys.exit(socket.gethostbyname("site.test"))
except socket.gaierror:
    pass
"""


def add_egress_pool(installation, upstream):
    """The route's upstream has a private address, so it needs the manual's policy."""
    site = installation.site
    site.add_key("model.key", f"Bearer {secrets.token_hex(16)}")
    policy = manual.block("docs/kubernetes.md", "apiVersion: networking").text
    policy = policy.replace("10.1.2.3", cluster.LINK_HOST).replace("8080", str(upstream.port))
    site.append("mirror.yaml", policy)
    site.edit("kustomization.yaml", "resources:\n", "resources:\n  - mirror.yaml\n")

    route = {"name": "model", "upstream": upstream.url, "header": "Authorization"}
    pool = cluster.kubernetes_pool(
        "online",
        tenant="default",
        target=2,
        warm=0,
        egress={"routes": [route | {"value_file": "/etc/ampoule/keys/model.key"}]},
        on_demand={"allow": ["*.test"]},
    )
    site.add_pool(pool)


@pytest.fixture(scope="module")
def hosts():
    with contextlib.closing(Hosts()) as served:
        yield served


@pytest.fixture(scope="module")
def installed(api, private_registry, hosts, tmp_path_factory):
    with Installation(api, tmp_path_factory.mktemp("install")) as installation:
        auth_file = private_registry.auth_file
        installation.configure("gvisor", "--root", "--gateway", "--auth-file", auth_file)
        installation.site.edit("ampoule.yaml", "docker.io/library", private_registry.node_address)
        add_egress_pool(installation, hosts.model)
        installation.apply()
        yield installation


def release(*leases):
    for lease in leases:
        lease.release().expect(202)
    for lease in leases:
        assert lease.ending()["provider_absent"]


def lines(lease, *argv):
    result = lease.run(*argv)
    assert result["exit_code"] == 0, result["stdout"] + result["stderr"]
    return result["stdout"].splitlines()


def fetch(lease, *urls):
    return lines(lease, "python3", "-c", FETCH, *urls)


def test_pip_and_apt_install_from_the_allowed_hosts_and_no_other(
    installed, private_registry, hosts
):
    private_registry.push(images.Image([images.debian(), images.pip()]), "debian:1")
    allow = ["debian.test", "pypi.test"]
    image = f"{private_registry.node_address}/debian:1"
    cell = {"image": image, "privileges": "root", "allow": allow}
    lease = installed.tenant.claim(cell=cell, lease_seconds=600)
    script = mirrors.pip_install("http://pypi.test") + mirrors.apt_install("http://debian.test")
    hosts.dns.queries.clear()

    assert lines(lease, "sh", "-ec", script) == 2 * mirrors.GREETING.splitlines()
    assert fetch(lease, "http://site.test/") == ["403 Ampoule refused site.test:80"]
    lease.request("PUT", "/egress", {"allow": ["debian.test"]}).expect(200)
    assert fetch(lease, "http://pypi.test/") == ["403 Ampoule refused pypi.test:80"]

    assert set(hosts.dns.queries) == set(allow)
    refusals = installed.tenant.get(lease.path + "/egress").expect(200)["refusals"]
    assert {(each["host"], each["reason"]) for each in refusals} == {
        ("site.test", "not_allowed"),
        ("pypi.test", "not_allowed"),
    }
    release(lease)


def test_a_route_works_under_policies_that_leave_no_other_way_out(installed, hosts):
    online = installed.tenant.claim("online", cell={"allow": ["site.test"]})
    offline = installed.tenant.claim()
    gateway, control_plane = installed.own_pod("ampoule-gateway"), installed.own_pod("ampoule")
    gateway_ip, own_ip = installed.service_ip("ampoule-gateway"), control_plane["status"]["podIP"]
    link, proxy = f"{installed.service_ip('ampoule-link')}:3218", f"{gateway_ip}:3128"
    site = f"{ADDRESSES['site.test']}:80"
    targets = [link, proxy, f"{gateway_ip}:3219", f"{own_ip}:3217", site, hosts.model.address]

    def reached_by(lease):
        return lines(lease, "python3", "-c", DIAL, *targets)

    def gateway_reaches(port):
        with inside(f"/proc/{processes_of(gateway)[0]}/ns/net"), socket.socket() as probe:
            return probe.connect_ex((own_ip, port)) == 0

    hosts.dns.queries.clear()
    for namespace in (installed.cells, installed.own):
        namespace.stop_enforcing()
    try:
        assert reached_by(online) == targets and gateway_reaches(3217)
    finally:
        for namespace in (installed.cells, installed.own):
            namespace.enforce()
    assert (reached_by(online), reached_by(offline)) == ([link, proxy], [link])
    assert not gateway_reaches(3217) and not gateway_reaches(3218)
    assert hosts.dns.queries == []
    assert fetch(online, "http://site.test/", f"http://{proxy}/model/v1") == ["hello", "hello"]

    (request,) = hosts.model.requests
    assert (request.target, request.headers["Authorization"]) == (
        "/v1",
        installed.site.read("model.key"),
    )
    assert lines(online, "printenv", "AMPOULE_ROUTE_MODEL") == [f"http://{proxy}/model"]
    value = installed.site.read("model.key").encode()
    assert value in contents_of(gateway)
    assert value not in contents_of(installed.cells.pod(online.cell_id))
    assert [volume["name"] for volume in gateway["spec"]["volumes"]] == ["key"]
    release(online, offline)


def contents_of(pod):
    """Its object, its volumes, and the memory of the processes of all its containers."""
    paths = Path("/var/lib/kubelet/pods", pod["metadata"]["uid"]).rglob("*")
    files = [path.read_bytes() for path in paths if path.is_file()]
    memory = [region for pid in processes_of(pod) for region in writable_memory(pid)]
    assert files and memory
    return b"".join([json.dumps(pod).encode(), *files, *memory])


def test_a_pods_rules_outlive_each_restart_but_not_the_pod(installed, hosts):
    lease = installed.tenant.claim("online", cell={"allow": ["*.test"]}, lease_seconds=600)
    argv = ["python3", "-c", FETCH, "http://slow.test/"]
    command = {"command_id": "download", "argv": argv, "wait_seconds": 0}
    lease.request("POST", "/commands", command).expect(202)
    download = hosts.slow.accept()
    download.head()
    download.send_head("HTTP/1.1 200 OK", "Content-Length: 19", body="before")

    def runs_commands():
        with contextlib.suppress(ConnectionRefusedError):  # the Service follows its pod late
            return lease.request("POST", "/commands", {"argv": ["true"]}).status == 200

    def interruptions():
        return installed.tenant.get(lease.path + "/egress").expect(200)["interruptions"]

    def is_ready_again():
        """It answers sooner than that, until the Service learns that it was not ready."""
        status = installed.own_pod("ampoule")["status"]["containerStatuses"][0]
        return status["restartCount"] > 0 and status["ready"]

    cluster.kill_container(
        installed.own, installed.own_pod("ampoule")["metadata"]["name"], "ampoule"
    )
    download.send(" during")
    wait_for(is_ready_again, "the control plane to start again")
    installed.wait_until_serving()
    wait_for(runs_commands, "the link and the gateway")
    download.send(" after")
    result = lease.request("GET", f"/commands/download?wait_seconds={PATIENCE - 5}").expect(200)
    assert (result["result"]["stdout"], interruptions()) == ("before during after\n", 0)

    old = installed.own_pod("ampoule-gateway")["metadata"]["name"]
    installed.api.delete(f"{installed.own.path}/pods/{old}")
    wait_for(interruptions, "the new gateway")
    wait_for(runs_commands, "its rules")
    assert fetch(lease, "http://site.test/") == ["hello"]

    address = installed.cells.pod(lease.cell_id)["status"]["podIP"]
    release(lease)
    wait_for(lambda: installed.tenant.pool()["counts"]["ready"] == 2, "no other pod to be starting")
    give_next_pod(address)
    heir = installed.tenant.claim("online", cell={"allow": ["pypi.test"]})
    assert installed.cells.pod(heir.cell_id)["status"]["podIP"] == address
    assert fetch(heir, "http://site.test/") == ["403 Ampoule refused site.test:80"]
    release(heir)
