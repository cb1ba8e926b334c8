"""`ampoule doctor` against a real API server."""

import json
import subprocess

from support import cluster
from support.basics import AMPOULE, PATIENCE
from support.cluster import kubernetes_pool


def test_doctor_passes_a_good_set_up_and_names_what_a_bad_one_lacks(
    api, namespace, gvisor, serve_pods
):
    server = serve_pods(kubernetes_pool(**gvisor, warm=0))

    def doctor(config_path):
        command = [AMPOULE, "doctor", "--json", "--config", config_path]
        done = subprocess.run(command, capture_output=True, timeout=PATIENCE)
        print(done.stdout.decode(), done.stderr.decode())
        checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
        verdicts = [checks[name]["verdict"] for name in ("rights", "runtime_class", "admission")]
        return done.returncode, verdicts, checks

    assert doctor(server.config_path)[:2] == (0, ["pass", "pass", "pass"])
    assert namespace.history() == []

    # The cells' own service account has no rights at all.
    kubeconfig = json.loads(cluster.kubectl("config", "view", "--minify", "--flatten", "-ojson"))
    token = cluster.kubectl("-n", namespace.name, "create", "token", "ampoule-cell")
    kubeconfig["users"][0]["user"] = {"token": token.strip()}
    (server.dir / "powerless").write_text(json.dumps(kubeconfig))
    section = server.config["kubernetes"] | {"kubeconfig": "powerless"}
    (server.dir / "other.yaml").write_text(json.dumps(server.config | {"kubernetes": section}))
    status, verdicts, checks = doctor(server.dir / "other.yaml")
    assert (status, verdicts) == (1, ["fail", "could_not_run", "fail"])
    assert "create pods" in checks["rights"]["text"]
    assert "create tokenreviews" in checks["rights"]["text"]

    api.delete(f"{cluster.RUNTIME_CLASSES}/{gvisor['runtime_class_name']}")
    status, verdicts, checks = doctor(server.config_path)
    assert (status, verdicts[:2]) == (1, ["pass", "fail"])
    assert "does not exist" in checks["runtime_class"]["text"]
