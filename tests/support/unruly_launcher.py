"""A stand-in for ampoule-launcher that runs as PID 1 of a real local cell, and misbehaves.

A command's argv names what it does. It never exits, so only a teardown can end its cell.
"""

import contextlib
import ctypes
import os
import pkgutil
import random
import signal
import sys
from pathlib import Path

from support.fake_control_plane import KeyPair
from support.fake_launcher import FakeLauncher
from support.wire import DATA_MAX, HEADER, Kind, frame

PR_SET_SECCOMP, SECCOMP_MODE_FILTER = 22, 2
BPF_RETURN, SECCOMP_RET_ALLOW = 0x06, 0x7FFF0000


def garbage(stream):
    return {
        "noise": random.Random(1).randbytes(4096),
        "a huge frame": HEADER.pack(1, Kind.ANSWER, stream, 2**32 - 1),
        "deep JSON": frame(Kind.NOTICE, 0, b"[" * 30_000),
        "the link's notice": frame(Kind.NOTICE, 0, {"type": "ended", "reason": "stopped"}),
        "an error not its own": frame(Kind.ANSWER, stream, {"error": "cell_lost", "message": ""}),
    }


# The sidecar passes a download on unread, so these reach the control plane.
DOCUMENTS = {
    "noise": b"\xff\0{",
    "deep": b"[" * 100_000,
    "endless": b"[" + b"0," * (1 << 20),
}


def flood_with_output(wire, command):
    while True:
        command.send(bytes(DATA_MAX))


def flood_with_late_frames(wire, command):
    """Frames for a stream that has ended are legal, and need no credit."""
    while True:
        wire.socket.sendall(frame(Kind.DATA, command.id, b"x") * 10_000)


def stall_on_a_full_log(wire, command):
    while True:
        os.write(2, b"\x1b[2J\xff\n" * 10_000)


def stall_within_a_frame(wire, command):
    wire.socket.sendall(frame(Kind.NOTICE, 0, {"type": "ready"})[:-1])


def stall_within_a_record(wire, command):
    os.write(wire.socket.fileno(), b"\x17\x03\x03\x40\x00")


NUISANCES = {
    each.__name__: each
    for each in (
        flood_with_output,
        flood_with_late_frames,
        stall_on_a_full_log,
        stall_within_a_frame,
        stall_within_a_record,
    )
}


def install_a_filter():
    """The provider admits no PID 1 that has none."""

    class Rule(ctypes.Structure):
        _fields_ = (("code", ctypes.c_uint16), ("jumps", ctypes.c_uint16), ("k", ctypes.c_uint32))

    class Program(ctypes.Structure):
        _fields_ = (("length", ctypes.c_ushort), ("rules", ctypes.POINTER(Rule)))

    program = Program(1, ctypes.pointer(Rule(BPF_RETURN, 0, SECCOMP_RET_ALLOW)))
    mode = ctypes.c_ulong(SECCOMP_MODE_FILTER)
    assert ctypes.CDLL(None).prctl(PR_SET_SECCOMP, mode, ctypes.byref(program)) == 0


def connect():
    keys = KeyPair(Path("/tmp/certificate.pem"), Path("/tmp/key.pem"))
    for path in (keys.certificate, keys.key):
        path.write_bytes(pkgutil.get_data("support", path.name))
    folder = Path(sys.argv[sys.argv.index("--own-dir") + 1]).parent
    os.umask(0)  # the sidecar may be another user
    launcher = FakeLauncher(folder, keys)
    launcher.accept("launcher/channel")
    launcher.wire.socket.settimeout(None)
    assert launcher.wire.notice()["type"] == "start"
    launcher.wire.notify("ready")
    return launcher


def serve(launcher):
    while (stream := launcher.next_request()).request["op"] == "list":
        stream.send(DOCUMENTS[stream.request["path"]])
        stream.reply({})
    wire, (name,) = launcher.wire, stream.request["argv"]
    if name not in NUISANCES:
        wire.socket.sendall(garbage(stream.id)[name])
        return
    # The command runs for ever. The answer to the next request says that the nuisance begins.
    answered = launcher.next_request()
    answered.reply({})
    NUISANCES[name](wire, answered if name == "flood_with_late_frames" else stream)


def main():
    if "--version" in sys.argv:
        return
    install_a_filter()
    launcher = connect()
    with contextlib.suppress(OSError):
        serve(launcher)
    while True:
        signal.pause()
