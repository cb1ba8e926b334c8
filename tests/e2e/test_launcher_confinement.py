"""What the launcher gives up, what it holds, and what it is built from."""

import errno
import json
import os
import platform
import re
import signal
import ssl
import subprocess

import pytest
from support.fake_sidecar import LAUNCHER, is_sanitized
from support.memory import holds_private_key, writable_memory
from support.wire import WINDOW

shipped_build_only = pytest.mark.skipif(is_sanitized(), reason="the sanitizers change the binary")

# With these arguments, no call would do anything even if it were let through.
PROBE = """
import ctypes, json, sys
libc = ctypes.CDLL(None, use_errno=True)
number = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
for name, *given in json.loads(sys.argv[1]):
    arguments = [ctypes.c_long(value) for value in (given + [0] * 6)[:6]]
    failed = libc.syscall(ctypes.c_long(number(name.encode())), *arguments) < 0
    print(ctypes.get_errno() if failed else 0)
"""
CLONE_THREAD, CLONE_NEWUSER, CLONE_NEWNET, TIOCSTI = 0x10000, 0x10000000, 0x40000000, 0x5412
REFUSED = [
    ["ptrace", 2, 1],
    ["ptrace", 2, 1 | 1 << 32],
    ["process_vm_readv", 1],
    ["process_vm_writev", 1],
    ["pidfd_getfd", -1],
    ["mount"],
    ["open_tree", -1],
    ["unshare"],
    ["setns", -1],
    ["clone", CLONE_THREAD | CLONE_NEWUSER],
    ["clone", CLONE_THREAD | CLONE_NEWNET],
    ["keyctl", -1],
    ["add_key"],
    ["bpf", -1],
    ["perf_event_open"],
    ["userfaultfd", -1],
    ["ioctl", -1, TIOCSTI],
    ["ioctl", -1, TIOCSTI | 1 << 32],
    ["socket", 40, -1],
    ["prlimit64", 1, -1, 1],
    ["sched_setaffinity", 1],
    ["sched_setscheduler", 1],
    ["sched_setattr", 1],
    *(["setpriority", kind, who] for kind, who in ((0, 1), (1, 1), (2, 0))),
    *(["ioprio_set", kind, who] for kind, who in ((1, 1), (2, 1), (3, 0))),
]
# The kernel has the last four, and no list names them.
ABSENT = [["clone3"], ["io_uring_setup"], ["ustat"], ["sysfs"], ["fanotify_mark"], ["quotactl_fd"]]


def status_of(cell, process):
    lines = cell.output(["cat", f"/proc/{process}/status"]).splitlines()
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


def test_every_capability_that_it_was_given_is_dropped(new_launcher):
    cell = new_launcher(sandbox=["--cap-add", "ALL"]).lease()
    for process in ("1", "self"):
        status = status_of(cell, process)
        sets = {name: int(value, 16) for name, value in status.items() if name.startswith("Cap")}
        assert sets == dict.fromkeys(("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"), 0)
        assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert cell.output("ulimit -Hc") == "0\n"


def test_it_refuses_to_run_as_root(new_launcher):
    cell = new_launcher(sandbox=["--uid", "0"])
    assert cell.exit_code() == 1
    assert "root" in cell.log
    assert not list((cell.folder / "own").iterdir())


def test_evaluation_code_cannot_look_into_the_launcher(launcher):
    for script in (": < /proc/1/mem", ": < /proc/1/environ", "ls /proc/1/fd"):
        assert b"Permission denied" in launcher.run(script)["stderr"]


def test_the_filter_refuses_the_calls_that_reach_past_the_cell(launcher):
    calls = REFUSED + ABSENT
    errors = launcher.output(["/usr/bin/python3", "-c", PROBE, json.dumps(calls)]).split()
    expected = [errno.EPERM] * len(REFUSED) + [errno.ENOSYS] * len(ABSENT)
    assert list(zip(calls, map(int, errors), strict=True)) == list(
        zip(calls, expected, strict=True)
    )


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it holds x86 machine code")
def test_a_32_bit_call_does_not_get_around_the_filter(launcher):
    program = """
import ctypes, mmap
code = mmap.mmap(-1, 4096, prot=7)
code.write(bytes.fromhex("b814000000 cd80 c3"))  # getpid, through int 0x80
print(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))())
"""
    outcome = launcher.run(["/usr/bin/python3", "-c", program])
    has_no_such_calls = outcome["exit_code"] == 128 + signal.SIGSEGV
    assert has_no_such_calls or int(outcome["stdout"]) == -errno.ENOSYS


def test_a_process_may_slow_itself_and_its_children_down(launcher):
    script = "sleep 9 & renice 3 $! && ionice -c3 -p $! && kill $! && chrt -i 0 nice -n 2 nice"
    assert int(launcher.output(script).splitlines()[-1]) == min(os.nice(0) + 2, 19)


def test_threads_processes_terminals_and_loopback_still_work(launcher):
    program = """
import concurrent.futures, os, socket, subprocess
with concurrent.futures.ThreadPoolExecutor() as pool:
    print(pool.submit(subprocess.check_output, ["echo", "thread"]).result().decode().strip())
os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)
print(os.isatty(os.openpty()[1]))
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname()).close()
"""
    assert launcher.output(["/usr/bin/python3", "-c", program]) == "thread\nTrue\n"


# ---- Its memory ----


def holds_its_key(cell):
    certificate = ssl.PEM_cert_to_DER_cert((cell.folder / "own/certificate.pem").read_text())
    return holds_private_key(writable_memory(cell.pid), certificate)


@shipped_build_only
def test_the_private_key_is_in_memory_until_the_handshake_and_not_after(new_launcher):
    cell = new_launcher()
    cell.dial().close()
    assert holds_its_key(cell)
    assert not holds_its_key(cell.lease())


@shipped_build_only
def test_memory_stays_flat_under_large_transfers_and_a_stalled_reader(launcher):
    def peak_kib():
        return int(status_of(launcher, 1)["VmHWM"].split()[0])

    before = peak_kib()
    stalled = launcher.spawn(["yes"], auto_grant=False)
    content = bytes(32 << 20)
    assert launcher.upload("write", content, path="/tmp/large") == {}
    assert launcher.download("read", path="/tmp/large") == content
    launcher.wire.wait(lambda: len(stalled.data) == WINDOW)
    assert peak_kib() - before < 4096


# ---- The binary ----


def inspect(*command):
    return subprocess.check_output([*command, LAUNCHER], text=True)


@shipped_build_only
def test_the_binary_is_static_and_hardened():
    headers = inspect("readelf", "--wide", "--file-header", "--program-headers", "--dynamic")
    assert "INTERP" not in headers
    assert "NEEDED" not in headers
    assert re.search(r"Type:\s+DYN", headers)
    assert "GNU_RELRO" in headers
    assert "BIND_NOW" in headers
    assert re.search(r"GNU_STACK.* RW ", headers)


@shipped_build_only
def test_the_launcher_reads_only_tar_and_the_sidecar_reads_no_archive():
    names = {line.split()[-1] for line in inspect("nm").splitlines()}
    readers = {name for name in names if name.startswith("archive_read_support_")}
    assert readers == {"archive_read_support_format_tar"}
    assert "iconv_open" not in names, "it could load code from the cell's image"
    assert b"archive_read_" not in LAUNCHER.with_name("ampoule-sidecar").read_bytes()


@shipped_build_only
def test_the_libraries_do_call_what_stands_in_for_their_slow_parts():
    """The linker would drop a wrapper that nothing calls, and all would only be slower."""
    assert set(re.findall(r"__wrap_mbedtls_(\w+)$", inspect("nm"), re.M)) >= {
        *("ecp_gen_keypair", "ecp_mul_restartable", "ecp_muladd_restartable"),
        *("gcm_auth_decrypt", "gcm_crypt_and_tag", "gcm_free", "gcm_setkey"),
    }
    assert (
        b"__wrap_ossl_default_provider_init" in LAUNCHER.with_name("ampoule-sidecar").read_bytes()
    )


def test_the_binary_holds_no_credential_or_api_code():
    names = [line.split()[-1] for line in inspect("nm").splitlines()]
    assert "wire_receive" in names, "the binary has no symbols to check"
    foreign = re.compile(r"attestation|^(secret|SSL|EVP|OPENSSL|MHD|sqlite3|curl|yaml)_")
    assert [name for name in names if foreign.search(name)] == []
    assert not re.search(rb"swla1_|swrs1_|Bearer|lease-attestation", LAUNCHER.read_bytes())
