"""Ampoule on the test cluster, installed, changed and removed as docs/kubernetes.md says.

with Installation(api, folder) as installation:     # which uninstalls it in the end
    installation.configure("gvisor", "--root")
    installation.site.add_pool(...)
    installation.apply()
    installation.run(AMPOULE, "run", "true")        # or .tenant, .operator and .env
"""

import json
import os
import ssl
import subprocess

from support import cluster, manual
from support.basics import PATIENCE
from support.client import Client
from support.cluster import kubectl, wait_for
from support.site import Site

# The tests call the API from the node, which has no cluster DNS. So its Service gets a known
# address for the certificate to name. The tests' registries have a certificate from the cluster's
# CA, of which each pod has a copy.
API_ADDRESS = "10.96.0.11"
TRUST = {"name": "SSL_CERT_FILE", "value": "/var/run/secrets/kubernetes.io/serviceaccount/ca.crt"}
CHANGES = {
    "Service": {"op": "add", "path": "/spec/clusterIP", "value": API_ADDRESS},
    "Deployment": {"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": TRUST},
}
PATCHES = "patches: " + json.dumps(
    [
        {"target": {"kind": kind, "name": "ampoule"}, "patch": json.dumps([change])}
        for kind, change in CHANGES.items()
    ]
)


class Installation:
    def __init__(self, api, folder):
        self.api = api
        self.site = Site(folder / "site", {"KUBECONFIG": str(cluster.KUBECONFIG)})
        self.volume = self.provide_volume(folder / "volume")
        self.cells = self.own = None

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if failure is None:
                self.uninstall()
        finally:
            self.clear_away()

    def provide_volume(self, path):
        """What a storage provisioner would do. The tests' own node has the folder."""
        path.mkdir()
        name = cluster.unique_name()
        here = {"key": "kubernetes.io/hostname", "operator": "In", "values": [os.uname().nodename]}
        spec = {
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "local": {"path": str(path)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [here]}]}},
        }
        self.api.create("/api/v1/persistentvolumes", name, spec=spec)
        return f"/api/v1/persistentvolumes/{name}"

    def configure(self, runtime, *options):
        self.runtime = runtime
        self.site.configure("--name", API_ADDRESS, *options, runtime, cluster.REGISTRY)
        self.site.append("kustomization.yaml", PATCHES)

    @property
    def has_tls(self):
        return (self.site.folder / "ca.crt").exists()

    @property
    def url(self):
        return f"{'https' if self.has_tls else 'http'}://{API_ADDRESS}:3217"

    @property
    def trust(self):
        return ssl.create_default_context(cafile=self.site.folder / "ca.crt")

    @property
    def tenant(self):
        return Client(self, self.site.read("default.token"))

    @property
    def operator(self):
        return Client(self, self.site.read("operator.token"))

    @property
    def env(self):
        files = {"AMPOULE_TOKEN_FILE": "default.token"}
        files |= {"AMPOULE_CA_FILE": "ca.crt"} if self.has_tls else {}
        paths = {variable: str(self.site.folder / name) for variable, name in files.items()}
        return os.environ | paths | {"AMPOULE_URL": self.url}

    def run(self, *command, env=None):
        environment = self.env | (env or {})
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def follow(self, script):
        """Runs a block of the manual."""
        command = ["bash", "-euo", "pipefail", "-c", script]
        subprocess.run(
            command, check=True, cwd=self.site.folder.parent, env=self.site.env, timeout=240
        )

    def service_ip(self, name):
        return self.api.get(f"/api/v1/namespaces/ampoule/services/{name}")["spec"]["clusterIP"]

    def own_pod(self, name):
        """The running pod of that Deployment."""

        def find():
            selector = f"labelSelector=app.kubernetes.io/name={name}"
            pods = self.api.get(f"{self.own.path}/pods?{selector}")["items"]
            running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
            return [pod for pod in running if "deletionTimestamp" not in pod["metadata"]]

        return wait_for(find, f"the pod of {name}")[0]

    def configuration(self):
        return self.operator.get("/v1/pools").expect(200)["configuration"]

    def apply(self):
        """Installs, or applies a change that replaces the pod."""
        assert [each for each in self.site.check() if each.startswith("fail")] == []
        kubectl("apply", "-k", self.site.folder)
        self.cells = self.cells or cluster.Namespace(self.api, "ampoule-cells")
        self.own = self.own or cluster.Namespace(self.api, "ampoule")
        self.wait_for_rollout()

    def wait_for_rollout(self):
        kubectl("-n", "ampoule", "rollout", "status", "deployment/ampoule", "--timeout=120s")
        self.wait_until_serving()

    def wait_until_serving(self):
        def serves():
            probe = ["curl", "--noproxy", "*", "-fs", "--max-time", "1", f"{self.url}/readyz"]
            probe += ["--cacert", self.site.folder / "ca.crt"] if self.has_tls else []
            return subprocess.run(probe, stdout=subprocess.DEVNULL).returncode == 0

        wait_for(serves, "the Service to answer")

    def change(self):
        """Applies an edit to the running control plane, and returns whether it has taken it."""
        before = self.configuration()
        self.follow(manual.block("docs/kubernetes.md", "kubectl apply -k site").text)
        wait_for(
            lambda: self.configuration() != before, "the control plane to see it", 3 * PATIENCE
        )
        return not self.configuration()["refused"]

    def uninstall(self):
        self.site.config.write_text(self.site.read("ampoule.yaml").partition("pools:")[0])
        assert self.change()
        wait_for(lambda: not self.cells.pods(), "every cell to go")
        kubectl("delete", "-k", self.site.folder, "--timeout=120s")

    def clear_away(self):
        """Removes what a failure has left, such as a leased cell, so that others can install."""
        if self.site.kustomization.exists():
            kubectl("delete", "-k", self.site.folder, "--ignore-not-found", "--wait=false")
            cells = cluster.Namespace(self.api, "ampoule-cells")
            for pod in cells.pods():
                path = f"{cells.path}/pods/{pod['metadata']['name']}"
                no_finalizers = {"metadata": {"finalizers": None}}
                self.api.request("PATCH", path, no_finalizers, "application/merge-patch+json")
            kubectl("delete", "-k", self.site.folder, "--ignore-not-found", "--timeout=120s")
        self.api.delete(self.volume)
