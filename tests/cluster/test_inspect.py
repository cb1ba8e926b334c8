"""The Inspect provider on a Kubernetes pool."""

from support.cluster import kubernetes_pool


def test_inspects_self_check_passes_in_a_pod(serve_pods, runtime, monkeypatch):
    from support.inspect_checks import assert_self_check_passes  # slow, so not at collection

    server = serve_pods(kubernetes_pool(**runtime, warm=0, memory="1Gi", disk="256Mi"))
    for name in ("AMPOULE_URL", "AMPOULE_TOKEN_FILE"):
        monkeypatch.setenv(name, server.env[name])
    assert_self_check_passes()
