"""The control plane in the cluster, installed and removed as docs/kubernetes.md says."""

import json
import os
import socket
import ssl
import subprocess
import sys
import tarfile

import pytest
from support import cluster, images, manual
from support.basics import AMPOULE, BUILD, PATIENCE, ROOT
from support.client import Client
from support.cluster import kubectl, wait_for
from support.installation import API_ADDRESS, PATCHES, Installation
from support.metrics import Scrape
from support.site import Site

# The manifests' names are fixed, and on another cluster may be those of a real installation.
pytestmark = [cluster.needs_node, pytest.mark.alone]

MANIFESTS = ROOT / "manifests"
HUMANEVAL = ROOT.parent / "shared/data/HumanEval.jsonl.gz"
NO_DIGEST = f"sha256:{0:064}"
OVERHEAD = {"podFixed": {"memory": "16Mi"}}

# In short, as an installation of 0.1.0 has it.
OLD_POLICY = """
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: internet, namespace: ampoule-cells}
spec:
  podSelector: {matchLabels: {ampoule.dev/network: "true"}}
  policyTypes: [Egress]
  egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}]
"""


def add_resident_pool(installation):
    is_gvisor = installation.runtime == "gvisor"
    pool = cluster.kubernetes_pool(
        "primes",
        tenant="default",
        runtime_class="gvisor_lower_risk" if is_gvisor else "shared_kernel",
        memory="256Mi",
        resident=["python3", "-c", (ROOT / "examples/resident/resident.py").read_text()],
    )
    installation.site.add_pool(pool)


def apply_folder_of_0_1_0(installation):
    """It has today's images, as the changelog says."""
    site, base = installation.site, MANIFESTS / "base"
    site.copy_released()
    kubectl("apply", "-f", base / "namespaces.yaml", "-f", base / "services.yaml")
    kubectl("-n", "ampoule", "delete", "service", "ampoule")  # the tests choose its address
    site.edit("ampoule.yaml", "10.96.0.99", installation.service_ip("ampoule-link"))
    site.append("old.yaml", OLD_POLICY)
    kubectl("apply", "-f", site.folder / "old.yaml")
    for name in ("sidecar", "launcher", "python"):
        site.edit(
            "ampoule.yaml", f"registry.example.com/ampoule-{name}@{NO_DIGEST}", cluster.image(name)
        )
    site.edit("ampoule.yaml", "warm: 2", "warm: 0")
    site.edit("kustomization.yaml", "registry.example.com", cluster.REGISTRY)
    site.edit("kustomization.yaml", NO_DIGEST, cluster.image("control-plane").partition("@")[2])
    site.append("kustomization.yaml", PATCHES)
    installation.apply()


@pytest.fixture(scope="module")
def own_class(api):
    """The cluster has a RuntimeClass already, which no installation may change or remove."""
    made = api.create(cluster.RUNTIME_CLASSES, "gvisor", handler="runsc", overhead=OVERHEAD)
    yield
    found = api.get(f"{cluster.RUNTIME_CLASSES}/gvisor")
    api.delete(f"{cluster.RUNTIME_CLASSES}/gvisor")
    assert found == made


@pytest.fixture(scope="module", params=["gvisor", "base"])
def installed(request, api, private_registry, own_class, tmp_path_factory):
    """The first is given every option. The second has none, and begins as a folder of 0.1.0."""
    with Installation(api, tmp_path_factory.mktemp("install")) as installation:
        if request.param == "gvisor":
            auth_file = private_registry.auth_file
            installation.configure("gvisor", "--root", "--gateway", "--auth-file", auth_file)
        else:
            apply_folder_of_0_1_0(installation)
            installation.old_lease = installation.tenant.claim(lease_seconds=600)
            installation.site.set_aside_released()
            installation.configure("base")
        installation.site.edit("ampoule.yaml", "docker.io/library", private_registry.node_address)
        add_resident_pool(installation)
        installation.apply()
        yield installation
        if request.param == "base":
            installation.old_lease.release()


def only_once(installed):
    if installed.runtime != "base":
        pytest.skip("no part of it depends on the runtime")


def test_a_lease_outlives_the_move_from_a_folder_of_0_1_0(installed):
    only_once(installed)
    lease = installed.old_lease
    wait_for(
        lambda: lease.request("POST", "/commands", {"argv": ["true"]}).status == 200, "the link"
    )
    lease.release().expect(202)
    assert lease.ending()["provider_absent"]


def test_the_move_takes_the_rule_out_of_the_old_policy_for_the_internet(installed):
    only_once(installed)
    assert "egress" not in installed.api.get(f"{installed.cells.policies_path}/internet")["spec"]


def test_the_pool_fills_and_runs_a_command(installed):
    wait_for(lambda: installed.tenant.pool()["counts"]["ready"] == 2, "the pool to fill")
    kernel = installed.run(AMPOULE, "run", "--pool", "default", "--", "uname", "-r").strip()
    assert (kernel == os.uname().release) == (installed.runtime == "base")
    overheads = [pod["spec"].get("overhead") for pod in installed.cells.pods()]
    assert (OVERHEAD["podFixed"] in overheads) == (installed.runtime == "gvisor")


def test_only_an_installation_that_asks_has_root_and_credentials(installed, private_registry):
    private_registry.push(images.Image([images.busybox()]), "private:1")
    image = f"{private_registry.node_address}/private:1"
    command = [AMPOULE, "run", "--pool", "default", "--image", image]
    labels = installed.api.get(installed.cells.path)["metadata"]["labels"]
    level = labels["pod-security.kubernetes.io/enforce"]
    if installed.runtime == "gvisor":
        assert (level, installed.run(*command, "--", "id", "-u")) == ("baseline", "0\n")
        return

    assert level == "restricted"
    for options, cause in [([], "privileges"), (["--privileges", "none"], "cannot be used")]:
        words = [*command, *options, "--", "true"]
        done = subprocess.run(words, env=installed.env, capture_output=True, timeout=PATIENCE)
        assert done.returncode != 0 and cause in done.stderr.decode()


def test_the_resident_example_answers(installed):
    answer = installed.run(sys.executable, ROOT / "examples/resident/ask.py", "100")
    assert json.loads(answer)["primes"] == 25


@pytest.mark.skipif(not HUMANEVAL.exists(), reason=f"{HUMANEVAL} is absent")
def test_twenty_humaneval_problems_pass_in_twenty_pods(installed, tmp_path):
    tasks = installed.run(sys.executable, ROOT / "examples/humaneval.py", HUMANEVAL)
    (tmp_path / "tasks.jsonl").write_text("".join(tasks.splitlines(keepends=True)[:20]))
    output = installed.run(
        AMPOULE, "batch", tmp_path / "tasks.jsonl", "--pool", "default", "--jobs", "4"
    )

    results = [json.loads(line) for line in output.splitlines()]
    outcomes = [(each["exit_code"], each["state"], each["provider_absent"]) for each in results]
    assert outcomes == [(0, "destroyed", True)] * 20
    operator = installed.operator
    cells = [operator.get(f"/v1/operator/cells/{each['cell_id']}").json["cell"] for each in results]
    assert len({cell["provider_cell_id"] for cell in cells}) == 20
    for cell in cells:
        installed.cells.wait_until_gone(cell["cell_id"])


def test_a_lease_outlives_the_control_planes_pod(installed):
    lease = installed.tenant.claim(lease_seconds=600)
    script = "until [ -e go ]; do sleep 0.1; done; echo survived"
    command = {"command_id": "long", "argv": ["sh", "-c", script], "wait_seconds": 0}
    lease.request("POST", "/commands", command).expect(202)

    own, old = installed.own, installed.own_pod("ampoule")["metadata"]["name"]
    cluster.kill_container(own, old, "ampoule")
    installed.api.delete(f"{own.path}/pods/{old}")
    own.wait_until_gone(old)
    installed.wait_until_serving()

    wait_for(lambda: lease.request("PUT", "/files?path=go", b"").status == 200, "the link")
    result = lease.request("GET", f"/commands/long?wait_seconds={PATIENCE - 5}").expect(200)
    assert result["result"]["stdout"] == "survived\n"
    lease.release().expect(202)
    assert lease.ending()["phase"] == "destroyed"


def test_the_manuals_backup_and_restore_end_every_pod_and_token(installed):
    only_once(installed)
    back_up = manual.block("docs/backup.md", "umask 077").text
    restore = manual.block("docs/backup.md", "kubectl -n ampoule scale").text

    installed.follow(back_up)
    before = installed.tenant
    lease = before.claim(lease_seconds=600)
    installed.follow(restore)
    installed.wait_for_rollout()

    before.get("/v1/pools").expect(401, "unauthorized")
    before.token = installed.tenant.token
    wait_for(lambda: lease.status()["provider_absent"], "the proof")
    assert (lease.status()["phase"], lease.status()["reason"]) == ("quarantined", "restored")
    installed.cells.wait_until_gone(lease.cell_id)
    assert installed.run(AMPOULE, "run", "--pool", "default", "--", "echo", "42") == "42\n"


def test_the_control_plane_may_do_no_more_than_it_needs(installed):
    def may(verb, resource, namespace, subresource=""):
        attributes = {"verb": verb, "resource": resource, "subresource": subresource}
        spec = {
            "user": "system:serviceaccount:ampoule:ampoule",
            "resourceAttributes": attributes | {"namespace": namespace},
        }
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return installed.api.call("POST", path, {"spec": spec})["status"]["allowed"]

    assert may("create", "pods", "ampoule-cells")
    assert not may("create", "pods", "ampoule")
    assert not may("create", "pods", "ampoule-cells", "exec")
    assert not may("patch", "pods", "ampoule-cells", "status")
    assert not may("get", "secrets", "ampoule-cells")


def test_the_certificate_serves_a_port_forward_and_a_scraper_in_the_cluster(installed):
    only_once(installed)
    command = ["kubectl", f"--kubeconfig={cluster.KUBECONFIG}", "-n", "ampoule", "port-forward"]
    with subprocess.Popen(
        [*command, "service/ampoule", ":3217"], stdout=subprocess.PIPE
    ) as forward:
        try:
            url = "https://" + forward.stdout.readline().decode().split()[2]
            script = "import ampoule\nwith ampoule.Client().cell(pool='default') as cell: print(42)"
            assert installed.run(sys.executable, "-c", script, env={"AMPOULE_URL": url}) == "42\n"
            assert "default" in installed.run(AMPOULE, "status", env={"AMPOULE_URL": url})
        finally:
            forward.terminate()

    with socket.create_connection((API_ADDRESS, 3217), PATIENCE) as plain:
        installed.trust.wrap_socket(plain, server_hostname="ampoule.ampoule").close()
    assert Scrape(Client(installed, installed.site.read("metrics.token")))("ready") == 1


def test_a_change_needs_no_restart_and_a_bad_one_stops_nothing(installed):
    only_once(installed)
    site, first = installed.site, installed.own_pod("ampoule")
    site.add_pool(cluster.kubernetes_pool("added", tenant="default", warm=0))
    site.configure("base", cluster.REGISTRY)
    assert installed.change()
    wait_for(
        lambda: ssl.get_server_certificate((API_ADDRESS, 3217)).strip() == site.read("tls.crt"),
        "the renewed certificate",
    )
    assert installed.own_pod("ampoule")["status"] == first["status"]

    site.edit("ampoule.yaml", "warm: 2", "wram: 2")
    assert not installed.change()
    installed.api.delete(f"{installed.own.path}/pods/{first['metadata']['name']}")
    installed.own.wait_until_gone(first["metadata"]["name"])
    installed.wait_until_serving()
    assert "pools[0].wram is not a known key" in installed.configuration()["error"]
    assert installed.run(AMPOULE, "run", "--pool", "added", "--", "echo", "42") == "42\n"

    site.edit("ampoule.yaml", "wram: 2", "warm: 2")
    site.edit("ampoule.yaml", "tenants:", "images: {max_size: 1Gi}\ntenants:")
    assert not installed.change()
    assert "a change to images needs a restart" in installed.configuration()["error"]
    kubectl("-n", "ampoule", "rollout", "restart", "deployment/ampoule")
    installed.wait_for_rollout()
    assert not installed.configuration()["refused"]


def test_a_folder_for_kata_and_ipv6_builds_wherever_it_is_moved(installed, tmp_path):
    only_once(installed)
    site = Site(tmp_path / "site", installed.site.env)
    site.configure("--gateway", "kata", cluster.REGISTRY)
    site.edit("kustomization.yaml", "/gateway\n", "/gateway\n  - manifests/gateway-ipv6\n")
    moved = site.folder.rename(tmp_path / "moved")
    built = kubectl("apply", "-k", moved, "--dry-run=server", "-o", "yaml")
    assert all(each in built for each in ["name: ampoule-kata", "[::]:3128", "64:ff9b::/96"])


@pytest.mark.parametrize(("name", "megabytes"), [("sidecar", 8), ("launcher", 3)])
def test_an_image_is_one_small_file(name, megabytes):
    def blob(digest):
        return archive.extractfile(f"blobs/{digest.replace(':', '/')}")

    with tarfile.open(BUILD / "images" / f"{name}.tar") as archive:
        (layer,) = json.load(blob(cluster.image(name).partition("@")[2]))["layers"]
        with tarfile.open(fileobj=blob(layer["digest"])) as files:
            (program,) = files.getmembers()
    assert program.name == f"ampoule-{name}"
    assert program.size <= megabytes * 1000 * 1000
