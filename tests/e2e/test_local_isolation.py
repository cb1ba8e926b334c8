"""What evaluation code can and cannot see and do in a local cell."""

import os
import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest
from support.basics import BUILD, PATIENCE
from support.local_rig import python, sh
from support.processes import cell_process, cell_processes
from support.server import pool

WRITABLE = ["/dev/shm", "/home/cell", "/tmp", "/var/tmp", "/workspace"]

CONNECT = """
import json, socket, sys
try:
    socket.create_connection(("127.0.0.1", int(input())))
    reached = True
except ConnectionRefusedError:
    reached = False
print(json.dumps([reached, [name for _, name in socket.if_nameindex()]]))
"""

# Prints where it finds any of the words. They come reversed, so that the request holds none.
SEARCH = """
import glob, json, os, stat, sys
words = [word[::-1].encode() for word in sys.stdin.read().split()]
paths = [path for name in ("environ", "cmdline", "fd/*") for path in glob.glob("/proc/*/" + name)]
for top in set(os.listdir("/")) - {"usr", "proc", "bin", "sbin", "lib", "lib32", "lib64", "libx32"}:
    paths += [f"{folder}/{name}" for folder, _, names in os.walk("/" + top) for name in names]
found = []
for path in paths:
    try:
        if stat.S_ISREG(os.stat(path).st_mode) and not os.path.realpath(path).startswith("/usr/"):
            content = open(path, "rb").read()
            found += [path for word in words if word in content]
    except OSError:
        pass
print(json.dumps(found))
"""

FIND_WRITABLE = """
import json, os
writable = []
for folder, below, _ in os.walk("/"):
    if folder == "/proc" or folder.count("/") > 2:
        below.clear()
    try:
        os.mkdir(folder + "/probe")
        os.rmdir(folder + "/probe")
        writable.append(folder)
    except OSError:
        pass
print(json.dumps(sorted(writable)))
"""


def test_code_has_no_privileges_and_namespaces_of_its_own(local):
    lease = local(pool()).tenant.claim()

    for process in ("self", "1"):
        lines = sh(lease, f"cat /proc/{process}/status").splitlines()
        status = {name: value.strip() for name, _, value in (x.partition(":") for x in lines)}
        for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
            assert int(status[name], 16) == 0, name
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert sh(lease, "id -u; id -un; id -gn; uname -n") == "1000\ncell\ncell\nampoule\n"
    for name in ("user", "pid", "mnt", "net", "ipc", "uts", "cgroup"):
        link = f"/proc/self/ns/{name}"
        assert sh(lease, f"readlink {link}").strip() != os.readlink(link)


def test_a_cell_sees_no_sidecar_host_folder_or_earlier_cell(local):
    server = local(pool(target=1))
    first = server.tenant.claim()
    sh(first, "".join(f"echo left > {folder}/left;" for folder in WRITABLE))
    first.release().expect(202)
    lease = server.tenant.claim()

    assert sh(lease, f"find {' '.join(WRITABLE)} -type f") == ""
    assert sh(lease, "exec cat /proc/[0-9]*/comm").split()[0] == "ampoule-launche"
    assert len(sh(lease, "echo /proc/[0-9]*").split()) == 2
    for path in (server.state_dir, server.dir, Path.home(), "/etc/shadow", "/run"):
        assert lease.run("test", "-e", str(path))["exit_code"] == 1, path
    assert sh(lease, "echo /sys/*/*") == "/sys/devices/system /sys/fs/cgroup\n"
    assert sh(lease, "echo /sys/devices/system/*") == "/sys/devices/system/cpu\n"
    assert sh(lease, "find /sys/fs/cgroup -writable -o -name 'ampoule*'") == ""
    names = {line.partition("=")[0] for line in lease.run("env")["stdout"].splitlines()}
    names = {name for name in names if not name.startswith("AMPOULE_")}
    assert names - {"PWD"} == {"PATH", "HOME", "USER", "LOGNAME", "LANG"}


def test_only_the_private_folders_are_writable(local):
    lease = local(pool(workdir="/srv/task")).tenant.claim()

    assert sh(lease, "pwd") == "/srv/task\n"
    assert python(lease, FIND_WRITABLE) == sorted([*WRITABLE, "/srv/task"])
    assert set(sh(lease, f"stat -f -c %T /srv/task {' '.join(WRITABLE)}").split()) == {"tmpfs"}
    for path in ("/etc/passwd", "/.ampoule/ampoule-launcher"):
        assert "Read-only" in lease.run("chmod", "777", path)["stderr"]
    assert sh(lease, "find /.ampoule/launcher /.ampoule/sidecar -mindepth 1") == ""


def test_no_credential_is_anywhere_in_a_cell(local):
    server = local(pool())
    lease = server.tenant.claim()
    secrets = [server.signing_key, server.tenant.token, server.operator.token, lease.attestation]
    planted = "ampct1_planted"
    words = " ".join(word[::-1] for word in [*secrets, "ampct1_", "swla1_", "servers-environment"])

    assert python(lease, SEARCH, stdin=words) == []

    sh(
        lease,
        f"""echo {planted} > /tmp/file; echo {planted} > /tmp/open; exec 5< /tmp/open; rm /tmp/open
        mkfifo /tmp/up
        KEY={planted} sh -c 'echo > /tmp/up; sleep 600; :' {planted} > /dev/null 2>&1 &
        read line < /tmp/up""",
    )
    found = {Path(path).name for path in python(lease, SEARCH, stdin=words)}
    assert found == {"file", "5", "environ", "cmdline"}


def test_the_token_is_in_no_argument_or_state_file(local):
    server = local(pool(target=1))
    lease = server.tenant.claim()

    for process in cell_processes(lease.cell_id):
        assert b"ampct1_" not in process.read("cmdline")
    if os.geteuid() == 0:
        assert cell_process(lease.cell_id, "ampoule-sidecar").read("environ") == b""
    for path in server.state_dir.rglob("*"):
        if path.is_symlink():
            assert "ampct1_" not in os.readlink(path)
        elif path.is_file():
            assert b"ampct1_" not in path.read_bytes()


def test_no_process_of_a_cell_is_privileged_on_the_host(local):
    server = local(pool())
    leases = [server.tenant.claim(), server.tenant.claim()]
    users = []

    for lease in leases:
        for process in cell_processes(lease.cell_id):
            status = process.status
            assert "0" not in status["Uid"] + status["Gid"]
            assert int(status["CapEff"][0], 16) == 0
            assert status["Groups"] == [] or not server.is_root
        for program in ("ampoule-launcher", "ampoule-sidecar"):
            users.append(cell_process(lease.cell_id, program).status["Uid"][1])
    assert (users[0] != users[1]) == server.is_root


def test_cells_hold_nothing_of_the_servers(new_local):
    server = new_local(pool(target=1))  # no refill, whose fork would hold the pipe for a moment
    reader, writer = os.pipe()
    server.start(stdout=writer, pass_fds=[writer], start_new_session=True)
    os.close(writer)
    lease = server.tenant.claim()

    for process in cell_processes(lease.cell_id):
        assert os.getsid(process.pid) != server.process.pid
    server.kill()
    with open(reader, "rb", buffering=0) as pipe:
        os.set_blocking(reader, False)
        assert pipe.read() == b""  # None while anything holds the other end


@pytest.mark.parametrize("network", [False, True])
def test_a_cell_never_shares_the_hosts_network(local, network):
    lease = local(pool(network=network)).tenant.claim()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        reached, interfaces = python(lease, CONNECT, stdin=str(listener.getsockname()[1]))
    assert not reached
    assert not [name for name in interfaces if name.startswith(("eth", "en", "wl"))]
    for path in ("/etc/resolv.conf", "/etc/ssl/certs"):
        is_there = lease.run("test", "-e", path)["exit_code"] == 0
        assert is_there == (network and Path(path).exists())


def test_mounts_are_shown_read_only(new_local):
    server = new_local()
    folder, file = server.dir / "data", server.dir / "one-file"
    folder.mkdir()
    (folder / "input").write_text("in a folder\n")
    file.write_text("alone\n")
    for path in (folder, folder / "input", file):
        path.chmod(0o777)
    server.config["pools"] = [pool(mounts=[str(folder), str(file)])]
    server.start()
    lease = server.tenant.claim()

    assert sh(lease, f"cat {folder}/input {file}") == "in a folder\nalone\n"
    assert sh(lease, f"ls {server.dir}").split() == ["data", "one-file"]
    for path in (folder / "new", folder / "input", file):
        assert "Read-only" in lease.run("touch", str(path))["stderr"]


def test_a_mount_may_lie_on_a_folder_that_the_cell_cannot_list(new_local):
    server = new_local()
    inner = server.dir / "data/inner"
    inner.mkdir(parents=True)
    (inner / "input").write_text("found\n")
    inner.chmod(0o311)
    server.config["pools"] = [pool(mounts=[str(inner.parent), str(inner)])]
    server.start()

    assert sh(server.tenant.claim(), f"cat {inner}/input") == "found\n"
    inner.chmod(0o755)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give itself another /etc/ssl")
def test_a_link_that_a_mount_shows_among_the_hosts_settings_stands(cli):
    script = 'mount -t tmpfs none /etc/ssl && ln -s /usr/bin/env /etc/ssl/openssl.cnf && exec "$@"'
    run = [BUILD / "ampoule", "run", "--mount", "/etc/ssl", "readlink", "/etc/ssl/openssl.cnf"]
    command = ["unshare", "--mount", "sh", "-c", script, "sh", *run]
    done = subprocess.run(command, env=cli.env, capture_output=True, text=True, timeout=PATIENCE)
    assert done.stdout == "/usr/bin/env\n", done.stderr


def test_no_mount_counts_a_setuid_bit_and_only_the_devices_are_devices(local):
    lease = local(pool()).tenant.claim()
    table = [line.split() for line in sh(lease, "cat /proc/self/mountinfo").splitlines()]
    devices = {f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty")}

    assert [line[4] for line in table if "nosuid" not in line[5]] == []
    assert {line[4] for line in table if "nodev" not in line[5]} == {*devices, "/dev/pts"}


def test_dev_is_a_file_system_of_its_own_and_its_terminals_are_the_cells(local):
    lease = local(pool()).tenant.claim()
    assert sh(lease, "find / -xdev -path '/dev/*'; stat -c %U /dev /dev/pts") == "cell\ncell\n"


def test_the_hosts_programs_are_opened_with_our_rights_and_not_the_cells(local):
    """Otherwise a program that may be run but not read would not run."""
    server = local(pool())
    if not server.is_root:
        pytest.skip("an ordinary user's cells run as that user")
    assert sh(server.tenant.claim(), "stat -c %U /usr/bin") == "nobody\n"


def make_root(root):
    """A root folder that holds a shell, and none of the folders that a cell needs."""
    # A sanitized launcher is not static, and needs its libraries too.
    command = ["ldd", "/bin/sh", BUILD / "ampoule-launcher"]
    listing = subprocess.run(command, capture_output=True, text=True).stdout
    for path in {"/bin/sh", *re.findall(r"(/\S+) \(0x", listing)}:
        (root / path[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / path[1:])
    for name, text in {"etc/passwd": "", "etc/motd": "given\n", "var/lib/x": "kept\n"}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for path in (root, *root.rglob("*")):
        path.chmod(0o755)


def test_a_given_root_takes_the_place_of_the_hosts(new_local):
    server = new_local()
    root = server.dir / "root"
    make_root(root)
    before = sorted(root.rglob("*"))
    server.config["pools"] = [pool(root=str(root))]
    server.start()
    lease = server.tenant.claim()

    script = "for f in /etc/motd /var/lib/x /etc/passwd; do read line < $f; echo ${line%%:*}; done"
    assert sh(lease, script) == "given\nkept\ncell\n"
    sh(lease, "".join(f"echo > {folder}/new;" for folder in WRITABLE) + "test ! -e /usr/bin/env")
    for path in ("/new", "/etc/motd", "/var/new", "/bin/new"):
        assert "Read-only" in lease.run("sh", "-c", f"echo > {path}")["stderr"]
    assert sorted(root.rglob("*")) == before
