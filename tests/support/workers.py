"""An external worker, whose cells exist only as records, and the releases that it signs for."""

import base64
import hmac
import uuid
from datetime import datetime, timedelta, timezone

from support.client import BINDING, Client, Lease

CAPABILITIES = ["virtual_machine", "sandboxed_container"]


def new_id():
    return str(uuid.uuid4())


def in_seconds(seconds):
    return (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()


def sign_release(key, set_id=None, runtime_class="kata_microvm", policy_digest="ab" * 32):
    """By default the set is a new one, so that tests which share a server share no cells."""
    set_id = f"set-{new_id()}" if set_id is None else set_id
    message = "\0".join(["sandboxwich-sterile-release-v1", set_id, runtime_class, policy_digest])
    mac = hmac.digest(key.encode(), message.encode(), "sha256")
    return {
        "release_set_id": set_id,
        "runtime_class": runtime_class,
        "policy_digest": policy_digest,
        "signature": "swrs1_" + base64.urlsafe_b64encode(mac).decode().rstrip("="),
    }


class Worker(Client):
    """Registers under a tenant. Its cells and claims are of `release`, unless a call names one."""

    def __init__(self, server, tenant="acme", **fields):
        self.tenant = server.clients[tenant]
        self.release = sign_release(server.signing_key)
        self.registration = {"name": new_id(), "provider": "test", "capabilities": CAPABILITIES}
        self.registration |= fields
        answer = self.tenant.post("/v1/workers/register", self.registration).expect(200)
        super().__init__(server, answer["worker_token"])
        self.record = answer["worker"]
        self.id = self.record["id"]
        self.path = f"/v1/workers/{self.id}"

    def new_cell(self, **fields):
        """The body of a prepare."""
        return {
            "cell_id": new_id(),
            "release": self.release,
            "provider_cell_id": f"vm-{new_id()}",
            "expires_at": in_seconds(3600),
        } | fields

    def try_prepare(self, **fields):
        return self.post(f"{self.path}/sterile-cells/prepare", self.new_cell(**fields))

    def prepare(self, **fields):
        """Returns the id of a new ready cell."""
        return self.try_prepare(**fields).expect(200)["cell"]["cell_id"]

    def new_claim(self, **fields):
        """The body of a claim for this worker's cells, which its tenant sends."""
        return {"claim_id": new_id(), "release": self.release} | BINDING | fields

    def lease(self, **fields):
        """Prepares a cell, and claims the oldest as the tenant."""
        self.prepare()
        answer = self.tenant.post("/v1/sterile-cells/claim", self.new_claim(**fields)).expect(200)
        assert answer["lease"], answer
        return Lease(self.tenant, answer)

    def lookup(self, cell_id):
        return self.get(f"{self.path}/sterile-cells/{cell_id}")

    def cell(self, cell_id):
        return self.lookup(cell_id).expect(200)["cell"]

    def retire(self, cell_id, generation=1):
        return self.post(f"{self.path}/sterile-cells/{cell_id}/retire", {"generation": generation})

    def report(self, verb, lease, disposition="destroyed", **changes):
        """`verb` is destroy or release."""
        fence = {"lease_id": lease.id, "generation": lease.lease["generation"]}
        body = fence | {"disposition": disposition} | changes
        return self.post(f"{self.path}/sterile-cells/{lease.cell_id}/{verb}", body)
