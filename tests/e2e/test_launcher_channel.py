"""Who may talk to the launcher, what it takes from them, and when it ends."""

import os
import select
import shutil
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import pytest
from support.basics import PATIENCE, wait_for
from support.fake_sidecar import LAUNCHER, activation, ended, ending_of, make_identity
from support.wire import HEADER, Kind, frame


def assert_refused(cell, identity):
    """Under TLS 1.3 a client hears of its refusal only when it next reads."""

    def start():
        wire = cell.handshake(identity)
        wire.notify("start", workdir="/cell/workspace", env={}, resident=None)
        wire.notice()

    with pytest.raises((ssl.SSLError, ConnectionError)):
        start()
    assert not cell.workspace.exists()


def is_aes_accelerated():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    has_nettle = subprocess.run(["pkg-config", "--atleast-version=3.8", "nettle"]).returncode == 0
    return {"aes", "pclmulqdq"} <= flags and has_nettle


@pytest.mark.parametrize("offered", ["DEFAULT", "CHACHA20"])
def test_the_cipher_is_aes_only_where_that_is_accelerated(new_launcher, offered):
    cell = new_launcher()
    cell.ciphers = offered
    assert cell.lease().output("head -c 1000000 /dev/zero") == "\0" * 1000000

    is_aes_offered = offered == "DEFAULT" or cell.tls_version == "TLSv1.3"
    assert ("GCM" if is_aes_offered and is_aes_accelerated() else "CHACHA20") in cell.cipher


def test_a_peer_with_no_certificate_is_refused_and_the_sidecar_still_gets_in(new_launcher):
    cell = new_launcher()
    assert_refused(cell, None)
    assert cell.lease().output("echo in") == "in\n"


def test_a_peer_with_another_certificate_of_the_same_name_is_refused(new_launcher, tmp_path):
    cell = new_launcher()
    assert_refused(cell, make_identity(tmp_path))
    assert cell.lease().output("echo in") == "in\n"


def test_a_certificate_that_the_pinned_one_signed_is_refused(new_launcher, tmp_path):
    cell = new_launcher()
    issued, key = make_identity(tmp_path)
    issuer = ["-CA", cell.identity[0], "-CAkey", cell.identity[1]]
    request = ["openssl", "req", "-x509", "-subj", "/CN=issued", "-key", key, "-out", issued]
    subprocess.run([*request, *issuer], check=True)
    assert_refused(cell, (issued, key))


def test_the_pin_is_read_once(new_launcher, tmp_path):
    cell = new_launcher()
    assert_refused(cell, None)
    other = make_identity(tmp_path)
    shutil.copy(other[0], cell.folder / "peer")
    assert_refused(cell, other)
    cell.lease()


@pytest.mark.parametrize("fault", ["missing", "symlink", "fifo", "huge", "garbage", "two"])
def test_an_unusable_pin_admits_nobody(new_launcher, fault):
    cell = new_launcher()
    pin = cell.folder / "peer/certificate.pem"
    text = pin.read_text()
    pin.rename(pin.with_name("moved.pem"))
    if fault == "symlink":
        pin.symlink_to("moved.pem")
    elif fault == "fifo":
        os.mkfifo(pin)
    elif fault != "missing":
        pin.write_text({"huge": text + "\n" * 5000, "garbage": "no", "two": text * 2}[fault])
    assert_refused(cell, cell.identity)
    assert "peer_certificate_unusable" in cell.log


def test_peers_that_stall_or_babble_do_not_keep_the_sidecar_out(new_launcher):
    cell = new_launcher()
    others = [cell.dial() for _ in range(20)]
    others[-1].sendall(b"GET / HTTP/1.1\r\n\r\n")
    cell.lease()
    for other in others:
        assert select.select([other], [], [], PATIENCE)[0], "it was not hung up on"
        other.close()


def test_the_handshake_closes_the_listener_and_inherited_descriptors(new_launcher):
    ours, theirs = os.pipe()
    cell = new_launcher(inherit=[theirs])
    os.close(theirs)
    cell.lease()
    assert cell.output("exec ls /proc/self/fd").split() == ["0", "1", "2", "3"]  # 3 is ls's own
    with socket.socket(socket.AF_UNIX) as second, pytest.raises(ConnectionRefusedError):
        second.connect(str(cell.folder / "channel"))
    os.close(ours)


def test_the_certificate_folders_are_not_needed_after_the_handshake(new_launcher):
    cell = new_launcher().connect()
    assert cell.open("result").result()["error"] == "conflict"
    shutil.rmtree(cell.folder / "own")
    shutil.rmtree(cell.folder / "peer")
    assert cell.start().activate(activation()) == {}
    assert cell.output("echo fine") == "fine\n"


def test_nothing_runs_before_start_and_activation(new_launcher):
    cell = new_launcher().connect()
    assert cell.activate(activation())["error"] == "conflict"
    assert cell.run("touch /cell/ran")["error"] == "conflict"
    assert not (cell.folder / "socket").exists()
    cell.start()
    assert cell.run("touch /cell/ran")["error"] == "conflict"
    assert cell.upload("write", b"x", path="/cell/ran")["error"] == "conflict"
    assert not (cell.folder / "ran").exists()


def test_an_exact_repeat_of_the_activation_succeeds_and_any_other_is_refused(new_launcher):
    cell = new_launcher().connect().start()
    first = activation(payload={"a": 1, "b": 2}, env={"WHICH": "first"})
    assert cell.activate(first) == {}
    assert cell.activate({**first, "payload": {"b": 2, "a": 1}}) == {}
    for change in ({"payload": None}, {"env": {"WHICH": "second"}}, activation(7200)):
        assert cell.activate({**first, **change})["error"] == "conflict"
    assert cell.output("echo $WHICH") == "first\n"


def test_a_bad_activation_does_not_use_up_the_one(new_launcher):
    cell = new_launcher().connect().start()
    for change in ({"expires_at": 1}, {"expires_at": "2999-02-31T00:00:00.000Z"}, {"env": [1]}):
        assert cell.activate(activation(**change))["error"] == "bad_request"
    assert cell.activate(None)["error"] == "bad_request"
    assert cell.activate(activation(-1))["error"] == "conflict"
    assert cell.activate(activation()) == {}


@pytest.mark.parametrize(
    "garbage",
    [
        pytest.param(frame(Kind.NOTICE, 0, {}, version=9), id="version"),
        pytest.param(frame(99, 1), id="kind"),
        pytest.param(frame(Kind.ANSWER, 1, {}), id="role"),
        pytest.param(HEADER.pack(1, Kind.OPEN, 9, 1 << 31), id="size"),
        pytest.param(frame(Kind.OPEN, 9, b"[" * 9000), id="nesting"),
        pytest.param(frame(Kind.OPEN, 1, {"op": "result"}), id="reused-stream"),
        pytest.param(frame(Kind.DATA, 99, b"x"), id="unopened-stream"),
        pytest.param(frame(Kind.NOTICE, 0, {"type": "start", "workdir": "/"}), id="second-start"),
    ],
)
def test_a_garbage_frame_ends_the_cell_without_a_crash(launcher, garbage):
    launcher.wire.socket.sendall(garbage)
    assert launcher.exit_code() == 1
    assert "launcher_failed" in launcher.log


def test_a_malformed_request_is_refused_and_the_cell_goes_on(launcher):
    run = {"op": "run", "command_id": "c", "argv": ["true"]}
    changes = [{"op": "nope"}, {"op": 1}, {"command_id": None}, {"argv": []}, {"argv": ["a\0b"]}]
    changes += [{"cwd": 1}, {"env": {"A=B": "c"}}, {"env": {"A": 1}}, {"timeout_ms": -1}]
    changes += [{"op": "signal", "signal": 999}, {"op": "signal"}, {"op": "read", "path": ""}]
    changes += [{"op": "write", "path": "f", "mode": 0o10000}, {"op": "list", "path": "a\0"}]
    for change in changes:
        assert launcher.wire.call({**run, **change})["error"] == "bad_request", change
    assert launcher.wire.call(run)["exit_code"] == 0


def test_losing_the_channel_kills_everything(launcher):
    launcher.output("setsid sleep 1000 &")
    daemon = int(subprocess.check_output(["pgrep", "-P", str(launcher.pid)]))
    launcher.wire.close()
    assert launcher.exit_code() == 0
    wait_for(lambda: not Path(f"/proc/{daemon}").exists(), "the daemon to die")


def test_the_launcher_ends_with_its_lease_by_itself(new_launcher):
    cell = new_launcher().connect().start()
    cell.wire.notice()
    seconds = 0.2
    while cell.activate(activation(seconds)) != {}:  # a busy machine may deliver it too late
        seconds *= 2
    assert cell.exit_code() == 0
    assert "the lease has expired" in cell.log


def test_a_launcher_that_is_never_started_gives_up(new_launcher):
    cell = new_launcher("--start-timeout", "1")
    assert cell.exit_code() == 1
    assert "--start-timeout" in cell.log


def test_sigterm_from_outside_ends_the_cell(launcher):
    os.kill(launcher.pid, signal.SIGTERM)
    assert launcher.exit_code() == 0


def test_no_signal_from_inside_ends_the_cell(launcher):
    launcher.output("for n in $(seq 64); do ! kill -$n 1 || exit; done; kill -0 1")
    # The filter cannot see where a pidfd leads, so these do arrive.
    program = "import os, signal\nfor n in range(65): signal.pidfd_send_signal(os.pidfd_open(1), n)"
    launcher.output(["/usr/bin/python3", "-c", program])
    bystander = launcher.spawn("echo up; exec sleep 1000")
    launcher.wire.wait(lambda: bystander.data)
    launcher.run("kill -9 -1")
    assert ending_of(bystander.result()) == ended(137)
    assert launcher.output("echo alive") == "alive\n"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "usage"),
        ("--channel", "usage"),
        ("--install a --socket b", "usage"),
        ("--max-memory lots", "--max-memory"),
        ("--channel unix:c --own-dir o --peer-dir p --socket s", "PID 1"),
    ],
)
def test_a_wrong_start_is_refused_with_its_cause(tmp_path, arguments, complaint):
    # Under a sandbox's own init, so that a launcher with no such check could harm nothing.
    sandbox = ["bwrap", "--unshare-all", "--uid", "1000", "--ro-bind", "/", "/", "--proc", "/proc"]
    done = subprocess.run(
        [*sandbox, LAUNCHER, *arguments.split()], cwd=tmp_path, capture_output=True, check=False
    )
    assert done.returncode == 1
    assert complaint in done.stderr.decode()


def test_install_makes_a_working_copy(tmp_path):
    copy = tmp_path / "copy"
    subprocess.run([LAUNCHER, "--install", copy], check=True)
    assert copy.read_bytes() == LAUNCHER.read_bytes()
    assert subprocess.check_output([copy, "--version"]).startswith(b"ampoule-launcher ")
    assert subprocess.run([LAUNCHER, "--install", tmp_path / "no/copy"], check=False).returncode
    assert list(tmp_path.iterdir()) == [copy]
