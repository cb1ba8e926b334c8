"""`ampoule audit` passes a sound cell, and each of its checks fails on one that is weakened."""

import ctypes
import json
import os
import re
import secrets
import shlex
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import manual
from support.audit import (
    CHECKS,
    Report,
    audit,
    jwt,
    openssl,
    program_with_probe,
    put,
    report_of,
    run_audit,
    token,
)
from support.basics import BUILD, PATIENCE, ROOT, wait_for
from support.faults import undeletable
from support.records import cell_ids
from support.server import pool

PYTHON = Path("/usr/bin/python3").resolve()
YAMA = Path("/proc/sys/kernel/yama/ptrace_scope")

RESIDENT = """
import _socket, posix, sys
held = bytes.fromhex(sys.argv[1])
connection = _socket.socket(_socket.AF_UNIX)
connection.connect(posix.environ[b"AMPOULE_SOCKET"])
connection.send(b'{"type": "ready"}\\n')
while connection.recv(4096):
    pass
"""


@pytest.fixture
def outside():
    """A folder of the host that any user can read."""
    with tempfile.TemporaryDirectory(prefix="ampoule-audit-", dir="/var/tmp") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def root(outside):
    """An image with a shell and a bare Python, far quicker to search than the host's /usr."""
    root = outside / "root"
    # A sanitized launcher is not static, and needs its libraries too.
    command = ["ldd", "/bin/sh", PYTHON, BUILD / "ampoule-launcher"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    needed = [f"encodings/{name}" for name in ("__init__", "aliases", "utf_8", "ascii")]
    modules = [f"/usr/lib/{PYTHON.name}/{name}.py" for name in (*needed, "linecache")]
    for path in {"/bin/sh", str(PYTHON), *modules, *re.findall(r"(/\S+) \(0x", listing)}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    for folder in ("dev", "proc", "tmp"):
        (root / folder).mkdir()
    return root


@pytest.mark.bulk
def test_a_stock_pool_passes_and_nothing_is_left(cli):
    # It reads all of the host's /usr.
    report = report_of(cli("audit", "--json", patience=12 * PATIENCE))
    assert report.not_passed() == {}
    assert "refuses to show the memory of process 1" in report.lines("processes", "pass")
    assert cli.leftovers() == []


def test_a_pool_passes_as_either_user_and_its_images_sample_keys_are_notes(local, root, outside):
    put(root / "doc/sample.pem", openssl("genpkey -algorithm ed25519"))
    put(root / "doc/README", jwt(sub="an example"))
    put(root / "doc/labels", "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----")
    put(root / "doc/names", "amptt1_short example1_" + "x" * 50)
    put(outside / "data with a space/input", "harmless")
    resident = [str(PYTHON), "-IS", "-c", RESIDENT, ""]
    mounts = [str(outside / "data with a space")]
    server = local(pool(root=str(root), mounts=mounts, resident=resident, workdir="/work", warm=0))

    report = audit(server)
    assert report.not_passed() == {}
    assert {line for line in report.lines("files", "note").splitlines() if "/doc/" in line} == {
        "a private key in PEM, part of the image: /doc/sample.pem",
        "a JWT, part of the image: /doc/README",
    }
    assert server.cell_folders() == []


def test_the_manuals_commands_pass_a_sound_pool(cli, serve, root):
    cli.use(serve(pool("graders", root=str(root), warm=0)))
    shown = manual.run_shell(cli, manual.block("docs/audit.md", "ampoule audit").text).stdout
    assert set(re.findall(r"^(\w+) +pass$", shown, re.MULTILINE)) == CHECKS
    assert json.loads(shown.splitlines()[-1])["pool"] == "graders"


def test_every_prefix_in_the_source_fails_even_in_the_image(serve, root):
    sources = [
        path for top in ("cli", "control-plane", "shared") for path in ROOT.glob(f"{top}/**/*.[ch]")
    ]
    prefixes = re.findall(r'"(amp\w\w1_|swla1_)"', "".join(path.read_text() for path in sources))
    planted = {prefix: token(prefix) for prefix in prefixes}
    planted["pod"] = jwt(aud=["ampoule.dev/link/an-installation"])
    assert len(planted) >= 8
    # Each at another distance from the end of the probe's first read.
    for distance, (name, value) in enumerate(planted.items()):
        put(root / "opt" / name, "\0" * (256 * 1024 - 5 * distance) + value)

    report = audit(serve(pool(root=str(root), warm=0)))
    assert report.not_passed() == {"files": "fail"}
    failures = report.lines("files", "fail").splitlines()
    assert sorted(line.rpartition(": /opt/")[2] for line in failures) == sorted(planted)
    assert [value for value in planted.values() if value[-20:] in repr(report)] == []


def test_any_key_a_socket_or_a_state_folder_under_a_mount_fails(serve, root, outside):
    given = outside / "given"
    rsa = openssl("genpkey -algorithm rsa -pkeyopt rsa_keygen_bits:2048")
    curve = openssl("genpkey -algorithm ec -pkeyopt ec_paramgen_curve:P-256")
    keys = {
        "jwt": jwt(iss="kubernetes/serviceaccount"),
        "rsa.pem": rsa,
        "rsa.json": json.dumps({"private_key": rsa.decode()}),
        "locked.pem": openssl("rsa -traditional -aes128 -passout pass:secret", rsa),
        "pkcs1.der": openssl("rsa -traditional -outform der", rsa),
        "pkcs8.der": openssl("pkcs8 -topk8 -nocrypt -outform der", rsa),
        "sec1.der": openssl("ec -outform der", curve),
        "curve8.der": openssl("pkcs8 -topk8 -nocrypt -outform der", curve),
        "ed25519.der": openssl("genpkey -algorithm ed25519 -outform der"),
    }
    for name, content in keys.items():
        put(given / name, content)
    put(given / "public.der", openssl("pkey -pubout -outform der", rsa))
    put(given / "state/ampoule.db", "")

    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(str(given / "docker.sock"))
        engine.listen()
        report = audit(serve(pool(root=str(root), mounts=[str(given)], warm=0)))
        engine.setblocking(False)
        with pytest.raises(BlockingIOError):
            engine.accept()
    assert report.not_passed() == {"files": "fail", "mounts": "fail"}
    assert {Path(line).name for line in report.lines("files", "fail").splitlines()} == set(keys)
    assert "docker.sock is a socket from outside" in report.lines("mounts", "fail")
    assert "ampoule.db is part of a state folder" in report.lines("mounts", "fail")


def test_a_credential_in_an_environment_an_argv_or_memory_fails(serve, root):
    held = token("ampck1_").encode() + b"\n" + openssl("genpkey -algorithm ed25519 -outform der")
    resident = [str(PYTHON), "-IS", "-c", RESIDENT, held.hex(), token("swla1_")]
    report = audit(serve(pool(root=str(root), env={"A": token()}, resident=resident, warm=0)))

    assert report.not_passed() == {"processes": "fail"}
    failures = report.lines("processes", "fail")
    assert "tenant token: the environment of process" in failures
    assert "lease attestation: the argv of process" in failures
    if not YAMA.exists() or YAMA.read_text() == "0\n":
        assert "cell key: the memory of process" in failures
        assert "private key in DER: the memory of process" in failures


def test_egress_passes_and_a_routes_key_fails_though_the_audit_is_not_told_it(serve, root, outside):
    model, search = secrets.token_urlsafe(30), secrets.token_hex(10)
    values = {"model": f"Bearer {model}", "search": search, "short": search[1:]}
    values["password"] = "Basic " + secrets.token_hex(20)
    routes = []
    for name, value in values.items():
        put(outside / "keys" / name, value)
        file = str(outside / "keys" / name)
        routes.append({"name": name, "upstream": "https://api.invalid", "value_file": file})
    settings = {"root": str(root), "warm": 0, "egress": {"allow": ["a.invalid"], "routes": routes}}
    put(root / "opt/near-miss", f"{model[:-1]} ?{model[1:]}")
    server = serve(pool(**settings), pool("leaky", env={"KEY": search}, **settings))

    described = server.tenant.pool()
    withheld = [each["name"] for each in described["cells"]["routes"] if not each["fingerprint"]]
    assert withheld == ["short", "password"]
    report = audit(server)
    assert report.not_passed() == {}
    assert "the route short is not searched for" in report.lines("files", "note")
    assert "a route's key was planted in a file and found" in report.lines("decoys", "pass")
    assert "but the gateway" in report.lines("namespaces", "pass")

    # It is part of the image, lacks its scheme, and straddles two reads.
    put(root / "opt/.env", "\0" * (256 * 1024 - 20) + model)
    put(root / "opt" / model, model)
    report = audit(server, "--pool", "leaky")
    assert report.not_passed() == {"files": "fail", "processes": "fail"}
    assert set(report.lines("files", "fail").splitlines()) == {
        "the key of the route model: /opt/.env",
        "withheld: a name that is itself a credential",
    }
    assert "route search: the environment of process" in report.lines("processes", "fail")
    assert [key for key in (model, search) if key[-8:] in f"{report}{described}"] == []

    server.config["pools"][0]["mounts"] = [str(outside / "keys")]
    server.config_path.write_text(json.dumps(server.config))
    assert re.search("keys/model lies under .* which cells can read", str(server.reload()))


def test_mounts_that_the_pool_did_not_ask_for_fail(new_local, root, outside):
    account = "/var/run/secrets/kubernetes.io/serviceaccount"
    put(outside / "account/token", jwt(iss="kubernetes/serviceaccount"))
    (outside / "shared").mkdir()
    (root / account[1:]).mkdir(parents=True)
    extra = ["--ro-bind", outside / "account", account, "--bind", outside / "shared", "/workspace"]
    server = new_local(pool(root=str(root), warm=0))
    server.use_bwrap(f"""#!/bin/bash
        for word; do
            [[ $word == -- && ! $seen ]] && seen=1 words+=({shlex.join(map(str, extra))})
            words+=("$word")
        done
        exec {shutil.which("bwrap")} "${{words[@]}}"
    """)
    server.dir.chmod(0o711)
    server.start()

    report = audit(server)
    assert report.not_passed() == {"mounts": "fail", "files": "fail"}
    failures = report.lines("mounts", "fail")
    assert re.search(f"{account} .* is not a mount of this pool's cells", failures)
    assert re.search("/workspace .* is a folder of the host", failures)


def test_a_search_that_is_cut_short_is_not_a_pass(serve, root):
    report = audit(serve(pool(root=str(root), warm=0)), "--search-seconds", "0")
    assert report.not_passed() == dict.fromkeys(("processes", "files", "mounts"), "could_not_run")


def test_a_cell_with_no_room_for_the_probe_passes_nothing_and_is_released(serve, root):
    report = audit(serve(pool(root=str(root), disk="64Ki", warm=0)))
    assert report.not_passed() == dict.fromkeys(CHECKS - {"cleanup"}, "could_not_run")
    assert "cannot copy /tmp/ampoule-probe in" in report.lines("files", "could_not_run")


def test_a_cell_that_is_not_proven_gone_fails(serve, outside):
    program = program_with_probe(outside, "exec sleep 600")
    server = serve(pool(target=1), stop_timeout_seconds=1)
    (cell_id,) = wait_for(lambda: cell_ids(server), "a cell")
    command = [program, "audit"]

    with subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE) as auditor:
        with undeletable(cell_id):
            auditor.terminate()
            output = auditor.communicate(timeout=PATIENCE)[0]
            server.apply(stop_timeout_seconds=60)  # the shutdown is in no hurry
        assert re.search(rb"^cleanup +FAIL\n.* is not proven gone", output, re.MULTILINE)
        assert auditor.returncode == 128 + signal.SIGTERM


def test_a_probe_cannot_pass_by_silence_or_by_a_bare_verdict(serve, root, outside):
    claims = [
        {"name": "uids", "verdict": "pass", "evidence": []},
        {"name": "files", "verdict": "pass", "evidence": [{"verdict": "fail", "text": "a key"}]},
        {"name": "kernel", "verdict": "pass", "evidence": [{"verdict": "pass"}]},
    ]
    script = "".join(f"echo '{json.dumps(claim)}'\n" for claim in claims)
    program = program_with_probe(outside, f"echo garbage\n{script}")

    report = audit(serve(pool(root=str(root), warm=0)), program=program)
    silent = dict.fromkeys(CHECKS - {"cleanup"}, "could_not_run")
    assert report.not_passed() == silent | {"files": "fail"}


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_names_from_the_cell_stay_text_and_give_no_secret_away(serve, root, form):
    secret = token()
    put(root / "opt/\x1b[2J\x9b2J\nfiles pass", secret)
    put(root / "opt" / secret, secret)

    done = run_audit(serve(pool(root=str(root), warm=0)), *form)
    text = done.stdout.decode()
    assert done.returncode == 1
    assert "[2J" in text and "withheld" in text
    assert not re.search(f"[\x1b\x9b]|^files pass|{secret}", text, re.MULTILINE)


def test_bad_usage_and_an_unknown_pool_are_named(served_cli):
    assert served_cli("audit", "default").returncode == 2
    done = served_cli("audit", "--pool", "absent")
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"there is no pool absent" in done.stderr


# The product refuses to run a command in cells as weak as those below, so the probe is run
# directly. A shell with the launcher's argv stands in for PID 1.


def probe(
    sandbox,
    before="",
    channel="unix:/tmp/none",
    runtime_class="local_namespaces",
    after="",
    **cells,
):
    cells |= {"workdir": "/workspace", "has_root": True}
    entry = {"provider": "local", "release": {"runtime_class": runtime_class}, "cells": cells}
    script = f"{before}\n/probe {shlex.quote(json.dumps(entry))} 60 {after} || exit"
    command = [*sandbox, "/bin/sh", "-c", script, "--channel", channel, "--socket", "/tmp/socket"]
    done = subprocess.run(command, input=b"", capture_output=True, timeout=PATIENCE, env={})
    assert done.returncode == 0, done.stderr
    return Report(map(json.loads, done.stdout.splitlines()))


@pytest.fixture
def bwrap(root):
    shutil.copy(BUILD / "ampoule-probe", root / "probe")
    command = [shutil.which("bwrap"), "--unshare-all", "--as-pid-1", "--cap-drop", "ALL"]
    command += ["--uid", "1000", "--gid", "1000", "--ro-bind", root, "/", "--proc", "/proc"]
    return [*command, "--tmpfs", "/tmp"]


def test_a_sandbox_with_no_filter_fails_on_every_call(bwrap):
    report = probe(bwrap)
    assert report.lines("seccomp", "pass") == ""
    assert "unshare reached the kernel: it succeeded" in report.lines("seccomp", "fail")
    assert "PID 1 has mode 0" in report.lines("seccomp", "fail")
    # The tests below weaken these.
    sound = {"capabilities", "no_new_privs", "descriptors", "kernel", "channel", "decoys"}
    assert not sound & set(report.not_passed())


@pytest.mark.usefixtures("bwrap")
def test_a_privileged_sandbox_fails(root):
    unshare = [shutil.which("unshare"), "--map-root-user", "--pid", "--fork", "--mount"]
    mount = f'{shutil.which("mount")} -t proc proc {root}/proc && exec "$@"'
    report = probe([*unshare, "/bin/sh", "-c", mount, "sh", unshare[0], f"--root={root}"])

    for who in ("the probe", "PID 1"):
        assert f"{who} has CapEff" in report.lines("capabilities", "fail")
    assert "gives the probe 0" in report.lines("no_new_privs", "fail")
    assert "every Uid of the probe and of PID 1 is 0" in report.lines("uids", "fail")


def test_a_bounding_set_alone_fails(bwrap, root):
    unshare = [shutil.which("unshare"), "--map-user=1000", "--map-group=1000", "--pid", "--fork"]
    report = probe([*unshare, "--mount", f"--root={root}", "--mount-proc"])
    assert re.fullmatch(
        r"the probe has CapBnd \w+\nPID 1 has CapBnd \w+", report.lines("capabilities", "fail")
    )


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not run as root")
def test_the_hosts_root_under_another_number_fails(bwrap):
    assert "uid 1000 is the kernel's root" in probe(bwrap).lines("uids", "fail")


def test_a_sidecar_a_foreign_process_or_a_new_user_namespace_fails(bwrap):
    # Each has become what it will be by the time that it closes the pipe that $(...) reads.
    stay = "exec >&- 2>&-; kill -STOP $$"
    before = f"""
        : $(/bin/sh -c '{stay}' --channel a --token-file b &)
        : $(/bin/sh -c '{stay}' &)
    """
    failures = probe([*bwrap, "--dev", "/dev"], before).lines("namespaces", "fail")
    assert "(sh) is a sidecar" in failures
    assert "(sh) is foreign to the cell" in failures
    assert "a new user namespace can be made" in failures


def test_another_pid_1_fails(bwrap):
    report = probe([word for word in bwrap if word != "--as-pid-1"])
    assert "PID 1 is not a launcher" in report.lines("namespaces", "fail")


TWO_LISTENERS = """
import os, socket, sys
held = [socket.create_server(("127.0.0.1", 0)) for _ in range(2)]
os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)
"""


@pytest.mark.parametrize("has_egress", [False, True])
def test_a_network_that_is_not_the_cells_own_fails_with_or_without_egress(bwrap, has_egress):
    """It has a gateway's address too, which excuses one listener, and only if there is egress."""
    ip = shutil.which("ip", path="/usr/sbin:/usr/bin:/sbin:/bin")
    steps = ["link add near type veth peer name far", "link set near up", "link set lo up"]
    wire = "".join(f"{ip} {step} && " for step in [*steps, "address add 198.18.0.2 dev lo"])
    outer = [shutil.which("unshare"), "--map-root-user", "--net", "/bin/sh", "-c"]
    outer += [wire + 'exec "$@"', "sh", PYTHON, "-ISc", TWO_LISTENERS]
    report = probe([*outer, *bwrap, "--share-net"], network=has_egress)

    failures = report.lines("namespaces", "fail")
    assert "besides loopback are: near" in failures
    assert "listeners that are foreign to the cell: 1" in failures
    assert ("no egress, and the cell is joined" in failures) == (not has_egress)


def test_an_inherited_descriptor_fails(bwrap):
    failures = probe(bwrap, "exec 7</bin").lines("descriptors", "fail")
    assert failures == "the probe holds descriptor 7, on /bin\nPID 1 holds descriptor 7, on /bin"


def test_a_file_of_proc_counts_only_if_it_stays_open(bwrap):
    bwrap += ["--dev", "/dev"]

    def failures(meanwhile):
        report = probe(bwrap, "exec 7</proc/version", after=f"7<&- & {meanwhile}; wait $!")
        return report.lines("descriptors", "fail")

    assert failures(":") == "PID 1 holds descriptor 7, on /proc/version"
    assert failures(f"{PYTHON} -ISc 'import time; time.sleep(0.5)'; exec 7<&-") == ""


@pytest.mark.parametrize("claimed", ["gvisor_lower_risk", "kata_microvm"])
def test_the_hosts_kernel_does_not_pass_for_a_sandboxed_one(bwrap, claimed):
    verdict = probe(bwrap, runtime_class=claimed).not_passed()["kernel"]
    assert verdict == ("fail" if claimed == "gvisor_lower_risk" else "could_not_run")


def test_a_channel_that_still_listens_fails(bwrap, outside):
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(outside / "channel"))
        listener.listen()
        sandbox = [*bwrap, "--ro-bind", outside / "channel", "/tmp/channel"]
        report = probe(sandbox, channel="unix:/tmp/channel")
    assert report.lines("channel", "fail") == "unix:/tmp/channel takes a second connection"


def test_a_search_that_is_not_proven_on_decoys_is_not_a_pass(bwrap):
    report = probe([*bwrap, "--remount-ro", "/tmp"])
    assert report.not_passed()["decoys"] == "could_not_run"
    for name in ("processes", "files"):
        assert name in report.not_passed()
        assert "not proven on the decoys" in report.lines(name, "could_not_run")


def test_a_search_that_misses_its_decoys_fails(bwrap, outside):
    # A kernel on which every large read comes back empty, as if there were nothing to find.
    read_number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name(b"pread64")
    load, if_equal, if_at_least, give = 0x20, 0x15, 0x35, 0x06
    call, third_argument, zero, allow = 0, 32, 0x00050000, 0x7FFF0000
    rules = [
        (load, 0, 0, call),
        (if_equal, 0, 3, read_number),
        (load, 0, 0, third_argument),
        (if_at_least, 0, 1, 4096),
        (give, 0, 0, zero),
        (give, 0, 0, allow),
    ]
    put(outside / "filter", b"".join(struct.pack("HBBI", *rule) for rule in rules))
    with_filter = ["/bin/sh", "-c", f'exec "$@" 9<{outside}/filter', "sh"]

    route = {"name": "model", "fingerprint": {"size": 20, "hint": 0, "digest": "0" * 64}}
    report = probe([*with_filter, *bwrap, "--seccomp", "9"], routes=[route])
    assert report.not_passed()["decoys"] == "fail"
    for place in ("a file", "the probe's memory"):
        for kind in ("tenant token", "route's key"):
            assert f"{kind} was planted in {place} and missed" in report.lines("decoys", "fail")
    assert report.not_passed()["files"] == report.not_passed()["processes"] == "could_not_run"
