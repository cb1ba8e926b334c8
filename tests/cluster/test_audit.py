"""`ampoule audit` on real pods."""

import json
import subprocess

from support import cluster
from support.basics import AMPOULE, PATIENCE
from support.cluster import kubernetes_pool


def test_a_pod_passes_the_audit_with_or_without_a_libc(serve_pods, runtime):
    images = {"python": cluster.image("python"), "bare": cluster.image("launcher")}
    pools = [kubernetes_pool(name, **runtime, image=images[name]) for name in images]
    server = serve_pods(*pools)

    for name in images:
        command = [AMPOULE, "audit", "--json", "--pool", name]
        done = subprocess.run(command, env=server.env, capture_output=True, timeout=5 * PATIENCE)
        print(done.stdout.decode(), done.stderr.decode())
        checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
        assert [check for check in checks.values() if check["verdict"] != "pass"] == []
        assert done.returncode == 0
        kernel = "gVisor" if runtime["runtime_class"] == "gvisor_lower_risk" else "not gVisor"
        assert f"the kernel is {kernel}" in checks["kernel"]["evidence"][0]["text"]
