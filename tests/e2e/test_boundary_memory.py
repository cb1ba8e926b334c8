"""With all three real programs, the launcher's memory holds nothing worth stealing."""

import base64
import hashlib
import hmac
import os
import secrets

import pytest
from support.fake_sidecar import is_sanitized
from support.memory import holds_private_key, writable_memory
from support.processes import cell_process
from support.server import pool

pytestmark = pytest.mark.skipif(is_sanitized(), reason="ASan maps terabytes of writable memory")

# In a certificate, this stands between the subject's name and the point.
P256_KEY_INFO = bytes.fromhex("3059301306072a8648ce3d020106082a8648ce3d03010703420004")


def cell_key_of(server, cell_id):
    """HKDF-SHA256 with no salt, as RFC 5869 has it."""
    extracted = hmac.digest(bytes(32), server.signing_key.encode(), "sha256")
    key = hmac.digest(extracted, f"ampoule-cell-key-v1 {cell_id}\x01".encode(), "sha256")
    return "ampck1_" + base64.urlsafe_b64encode(key).decode().rstrip("=")


def token_of(server, cell_id, sidecar):
    """From the sidecar's descriptor, and known to be the true one by the provider's record."""
    words = sidecar.read("cmdline").decode().split("\0")
    descriptor = words[words.index("--token-file") + 1].rpartition("/")[2]
    token = sidecar.read(f"fd/{descriptor}")
    recorded = os.readlink(server.state_dir / "local" / cell_id / "token.sha256")
    assert hashlib.sha256(token).hexdigest() == recorded
    return token.decode()


def traces_of(secret):
    """Any 16 characters in a row of its 43 random ones, and the bytes that those stand for."""
    text = secret[-43:].encode()
    return [text[at : at + 16] for at in range(43 - 15)] + [base64.urlsafe_b64decode(text + b"=")]


def holds(regions, secret):
    return any(trace in region for trace in traces_of(secret) for region in regions)


def test_after_activation_and_a_command_the_launcher_holds_no_secret(serve):
    server = serve(pool(target=1))
    lease, payload = server.tenant.claim(), secrets.token_urlsafe(32)
    lease.request("POST", "/activate", {"payload": payload}).expect(200)
    assert lease.run("cat", stdin="in")["stdout"] == "in"

    sidecar = cell_process(lease.cell_id, "ampoule-sidecar")
    in_sidecar = writable_memory(sidecar.pid)
    in_launcher = writable_memory(cell_process(lease.cell_id, "ampoule-launcher").pid)
    credentials = {
        "attestation": lease.attestation,
        "cell key": cell_key_of(server, lease.cell_id),
        "cell token": token_of(server, lease.cell_id, sidecar),
        "tenant token": server.tenant.token,
        "signing key": server.signing_key,
    }
    # The certificates' files are gone by now, but the sidecar has its own and the one it pinned.
    public_keys = b"".join(in_sidecar)
    assert b"ampoule-launcher" + P256_KEY_INFO in public_keys

    # The same searches do find what is there. The sidecar wipes its token once it has sent it.
    assert holds(in_launcher, payload)
    found = [name for name, secret in credentials.items() if holds(in_sidecar, secret)]
    assert found == ["attestation", "cell key"]
    assert holds_private_key(in_sidecar, public_keys)

    assert [name for name, secret in credentials.items() if holds(in_launcher, secret)] == []
    assert not holds_private_key(in_launcher, public_keys)
