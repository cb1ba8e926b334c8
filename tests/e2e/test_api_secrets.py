"""No credential is ever written to the state folder or the log."""

import base64
import hashlib
import hmac
import os

from support.api import CLAIM, files
from support.client import BINDING, Client
from support.server import Server, pool
from support.shapes import seconds_of
from support.workers import Worker

# Attestations, workers' tokens, cells' tokens and cell keys.
PREFIXES = ["swla1_", "ampwt1_", "ampct1_", "ampck1_"]


def encode(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


def cell_key(signing_key, cell_id):
    """HKDF-SHA256, with no salt."""
    extracted = hmac.digest(bytes(32), signing_key.encode(), "sha256")
    info = f"ampoule-cell-key-v1 {cell_id}".encode()
    return "ampck1_" + encode(hmac.digest(extracted, info + b"\1", "sha256"))


def attest(key, lease, provider_cell_id, expires_at_ms):
    release = lease.lease["release"]
    fields = ["ampoule-lease-attestation-v1", lease.cell_id, "acme", provider_cell_id]
    fields += [release[name] for name in ("release_set_id", "runtime_class", "policy_digest")]
    fields += [lease.id, "2", str(expires_at_ms), *BINDING.values()]
    return "swla1_" + encode(hmac.digest(key.encode(), "\0".join(fields).encode(), "sha256"))


def spellings(secret):
    """Each of these secrets ends in 32 bytes, as base64url."""
    raw = base64.urlsafe_b64decode(secret[-43:] + "=")
    return [secret[-43:].encode(), raw, raw.hex().encode(), base64.b64encode(raw)[:43]]


def written(server):
    """The log, and every file and link of the state folder, by name."""
    paths = [server.log_path, *server.state_dir.rglob("*")]
    links = {path: os.fsencode(os.readlink(path)) for path in paths if path.is_symlink()}
    return {path: path.read_bytes() for path in paths if path.is_file()} | links


def holders(server, needles):
    found = written(server).items()
    return {path.name for path, data in found if any(needle in data for needle in needles)}


def use_and_misuse(server, lease, secrets):
    """Sends each secret where it belongs, and where a confused caller might put it."""
    lease.validate().expect(200)
    lease.run("cat", stdin="input")
    lease.request("PUT", files("f"), b"bytes").expect(200)
    as_json = {"Content-Type": "application/json"}
    for secret in secrets:
        for reply in [
            Client(server, secret + "x").get("/v1/pools"),
            server.tenant.get(f"/v1/{secret}?token={secret}"),
            server.tenant.get(f"/v1/sterile-cell-leases/{secret}"),
            server.tenant.request("POST", CLAIM, f'{{"a": {secret}'.encode(), as_json),
            server.tenant.request("GET", "/healthz", None, {"Content-Length": secret}),
            server.tenant.post(CLAIM, {"claim_id": secret}),
            lease.validate(lease_attestation=secret, generation=1),
            lease.request("POST", "/commands", {"argv": [secret, lease.attestation]}),
        ]:
            assert 400 <= reply.status < 500


def test_no_credential_is_in_the_database_its_wal_or_the_debug_log():
    server = Server([pool(target=1)])
    debug = os.environ | {"AMPOULE_LOG": "debug"}
    try:
        server.start(env=debug)
        worker, lease = Worker(server), server.tenant.claim()
        external = worker.lease()
        key = cell_key(server.signing_key, lease.cell_id)
        cell = server.operator.get(f"/v1/operator/cells/{lease.cell_id}").expect(200)["cell"]
        expiry = round(seconds_of(lease.lease["expires_at"]) * 1000)
        assert attest(key, lease, cell["provider_cell_id"], expiry) == lease.attestation

        secrets = [server.signing_key, key, lease.attestation, external.attestation]
        secrets += [caller.token for caller in (*server.clients.values(), server.operator, worker)]
        needles = [needle for secret in secrets for needle in spellings(secret)]
        needles += [prefix.encode() for prefix in PREFIXES]

        use_and_misuse(server, lease, secrets)
        server.reload()
        server.kill()
        assert holders(server, needles) == set()
        digest = hashlib.sha256(lease.attestation.encode()).hexdigest().encode()
        assert "ampoule.db-wal" in holders(server, [digest])

        server.start(env=debug)
        assert lease.run("cat", "f")["stdout"] == "bytes"
        lease.release().expect(202)
        worker.report("destroy", external).expect(200)
        lease.ending()
        server.wait_for_counts(ready=1)  # a cell's folder changes until then
        assert server.stop() == 0
        assert holders(server, needles) == set()
        assert {"ampoule.db", "log"} <= holders(server, [lease.cell_id.encode()])

        # The search does find a token that a caller has stored as a label.
        server.start()
        Worker(server, labels={"oops": worker.token})
        assert holders(server, needles) == {"ampoule.db-wal"}
    finally:
        server.close()
