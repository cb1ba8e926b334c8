"""Files and directories in a real cell, over HTTP."""

import os
from http.client import IncompleteRead

import pytest
from support.api import MIB, files, refused
from support.basics import wait_for
from support.client import receive
from support.server import pool
from support.workers import new_id

POOLS = [
    pool(target=3),
    pool("small", warm=0, disk="1Mi"),
    pool("capped", warm=0, max_file_bytes=1000, workdir="/tmp"),
]


class Folder:
    """A new one, in a cell that other tests use too."""

    def __init__(self, lease):
        self.lease = lease
        self.name = new_id()
        lease.run("mkdir", self.name)

    def put(self, name, data, **query):
        return self.lease.request("PUT", files(f"{self.name}/{name}", **query), data)

    def get(self, name, **query):
        return self.lease.request("GET", files(f"{self.name}/{name}", **query))

    def listing(self, name=""):
        return self.lease.request("GET", f"/directory?path={self.name}/{name}")

    def names(self):
        return sorted(entry["name"] for entry in self.listing().expect(200)["entries"])

    def sh(self, script):
        result = self.lease.run("sh", "-ec", script, cwd=self.name)
        assert result["exit_code"] == 0, result
        return result["stdout"]

    def begin_upload(self, name, framing, data):
        """Returns once a part has reached the cell."""
        before = self.names()
        connection = self.lease.client.connect()
        connection.putrequest("PUT", self.lease.path + files(f"{self.name}/{name}"))
        connection.putheader("Authorization", f"Bearer {self.lease.client.token}")
        connection.putheader("Lease-Attestation", self.lease.attestation)
        connection.putheader(*framing)
        connection.endheaders(data)
        wait_for(lambda: self.names() != before, "the upload to begin")
        return connection


@pytest.fixture
def folder(shared_lease):
    return Folder(shared_lease)


@pytest.mark.parametrize("size", [0, 1, 256 * 1024, 3 * MIB + 1])
def test_bytes_come_back_exactly(folder, size):
    data = os.urandom(size)
    folder.put("new/parents/sized", data).expect(200)
    folder.put("chunked", iter([data[:7], data[7:]])).expect(200)
    assert folder.sh("cmp chunked new/parents/sized; wc -c < chunked") == f"{size}\n"
    reply = folder.get("chunked")
    assert (reply.status, reply.body) == (200, data)


@pytest.mark.parametrize("name", ["a b+c&d=e%2F?#", "é\n", "-", "123", "null", '"q"'])
def test_a_name_is_taken_as_it_is(shared_lease, name):
    shared_lease.request("PUT", files(name), name.encode()).expect(200)
    assert shared_lease.run("cat", f"/workspace/{name}")["stdout"] == name
    assert shared_lease.request("GET", files(f"/workspace/{name}")).body == name.encode()


def test_modes_are_given_kept_or_usual(folder):
    folder.put("usual", b"").expect(200)
    folder.put("given", b"", mode="0750").expect(200)
    folder.put("kept", b"old", mode="700").expect(200)
    folder.put("kept", b"new").expect(200)
    folder.put("changed", b"").expect(200)
    folder.put("changed", b"", mode="666").expect(200)
    assert folder.sh("stat -c %a usual given kept changed").split() == ["644", "750", "700", "666"]
    for mode in "", "8", "rwx", "-1", "77777":
        refused(folder.put("usual", b"", mode=mode), 400, "bad_request", "mode")


def test_each_failure_has_its_own_error_and_changes_nothing(folder):
    folder.sh("""echo old > file; echo old > readonly; chmod 444 readonly; mkdir folder locked
        echo > secret; chmod 0 secret locked; mkfifo fifo; ln -s loop loop""")
    before = folder.names()
    for reply, status, code in [
        (folder.get("missing"), 404, "file_not_found"),
        (folder.get("missing/too"), 404, "file_not_found"),
        (folder.listing("missing"), 404, "file_not_found"),
        (folder.get("secret"), 403, "permission_denied"),
        (folder.put("readonly", b"new"), 403, "permission_denied"),
        (folder.put("locked/new", b"new"), 403, "permission_denied"),
        (folder.put("../../usr/new", b"new"), 403, "permission_denied"),
        (folder.listing("locked"), 403, "permission_denied"),
        (folder.get("folder"), 409, "is_a_directory"),
        (folder.put("folder", b"new"), 409, "is_a_directory"),
        (folder.get("file/below"), 409, "not_a_directory"),
        (folder.put("file/below", b"new"), 409, "not_a_directory"),
        (folder.listing("file"), 409, "not_a_directory"),
        (folder.listing("fifo"), 409, "not_a_directory"),
        (folder.get("fifo"), 409, "not_a_file"),
        (folder.put("fifo", b"new"), 409, "not_a_file"),
        (folder.get("../../dev/zero"), 409, "not_a_file"),
        (folder.get("file", max_bytes=3), 413, "file_too_large"),
        (folder.get("loop"), 502, "io_error"),
        (folder.get("x" * 4096), 400, "bad_request"),
        (folder.lease.request("GET", "/files"), 422, "invalid_request"),
    ]:
        refused(reply, status, code)
    assert folder.names() == before
    assert folder.get("readonly").body == folder.get("file", max_bytes=4).body == b"old\n"


def test_a_path_means_the_cells_file_and_never_the_hosts(api, folder):
    secret = api.dir / "signing.key"
    folder.sh(f"ln -s {secret} link")
    for name in "link", f"../../../..{secret}":
        refused(folder.get(name), 404, "file_not_found")
    folder.put(f"../../../..{secret}", b"new").expect(200)
    assert secret.read_text().strip() == api.signing_key


def test_a_listing_describes_each_entry_and_follows_no_link(folder):
    assert folder.names() == []
    folder.sh("printf abc > .file; chmod 640 .file; mkdir folder; ln -s folder link; mkfifo fifo")
    entries = {entry.pop("name"): entry for entry in folder.listing().expect(200)["entries"]}
    assert entries[".file"] == {"type": "file", "size": 3, "mode": 0o640}
    types = {name: entry["type"] for name, entry in entries.items()}
    assert types == {".file": "file", "folder": "directory", "link": "symlink", "fifo": "other"}


def test_a_full_disk_is_no_space_and_keeps_the_old_file(claim_cell):
    folder = Folder(claim_cell("small"))
    folder.put("file", b"old").expect(200)
    refused(folder.put("file", bytes(8 * MIB)), 507, "no_space")
    assert (folder.names(), folder.get("file").body) == (["file"], b"old")
    folder.put("fits", bytes(MIB // 2)).expect(200)


def test_the_pools_limit_holds_both_ways(claim_cell):
    folder = Folder(claim_cell("capped"))
    folder.put("file", bytes(1000)).expect(200)
    for data in bytes(1001), iter([bytes(600)] * 2):
        refused(folder.put("file", data), 413, "file_too_large")
    assert folder.get("file").body == bytes(1000)
    assert folder.sh("echo >> file; pwd") == f"/tmp/{folder.name}\n"
    refused(folder.get("file"), 413, "file_too_large")
    refused(folder.get("file", max_bytes=5000), 413, "file_too_large")


@pytest.mark.parametrize("name", ["old", "new"])
@pytest.mark.parametrize(
    ("framing", "data"),
    [(("Content-Length", "5"), b"half"), (("Transfer-Encoding", "chunked"), b"4\r\nhalf\r\n")],
)
def test_an_upload_that_is_cut_off_leaves_the_old_file_or_none(folder, name, framing, data):
    folder.put("old", b"old").expect(200)
    upload = folder.begin_upload(name, framing, data)
    assert folder.get("old").body == b"old"
    upload.close()
    wait_for(lambda: folder.names() == ["old"], "the unfinished file to be removed")
    assert folder.get("old").body == b"old"


def test_an_upload_with_a_broken_chunk_leaves_no_file(folder):
    upload = folder.begin_upload("new", ("Transfer-Encoding", "chunked"), b"4\r\nhalf\r\n")
    upload.send(b"not a size\r\n0\r\n\r\n")
    assert receive(upload).status == 400
    wait_for(lambda: folder.names() == [], "the unfinished file to be removed")


def test_no_transfer_succeeds_past_the_end_of_its_lease(lease):
    folder = Folder(lease)
    folder.sh("truncate -s 1G large")
    download = lease.send("GET", files(f"{folder.name}/large")).getresponse()
    assert (download.status, download.read(10)) == (200, bytes(10))
    upload = folder.begin_upload("new", ("Content-Length", "5"), b"half")

    lease.release().expect(202)
    upload.send(b"!")
    refused(receive(upload), 409, "conflict")
    with download, pytest.raises((IncompleteRead, ConnectionError)):
        download.read()
