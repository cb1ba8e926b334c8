"""A real launcher under bubblewrap, and a stand-in for the sidecar that talks to it."""

import itertools
import os
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path

from support.basics import BUILD, PATIENCE, wait_for
from support.processes import children
from support.wire import PROTOCOL, Wire

LAUNCHER = BUILD / "ampoule-launcher"
UID = 1000
NOBODY = 65534
PASSWD = f"root:x:0:0::/root:/bin/sh\ncell:x:{UID}:{UID}::/tmp:/bin/sh\n"
SMALL_DISK = 1024 * 1024


def make_identity(folder):
    """Makes a P-256 key and a self-signed certificate, and returns their paths."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    subprocess.run(
        [*request.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key


def activation(seconds=3600, **fields):
    expiry = datetime.now(timezone.utc) + timedelta(seconds=seconds)
    expires_at = expiry.isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"type": "activation", "expires_at": expires_at, "env": {}, "payload": None, **fields}


def is_sanitized():
    return LAUNCHER.exists() and b"__asan_init" in LAUNCHER.read_bytes()


def ended(exit_code, timed_out=False):
    return {"exit_code": exit_code, "timed_out": timed_out, "output_open": False}


def ending_of(outcome):
    """An outcome less its figures, which must be there."""
    figures = {"duration_ms", "cpu_ms", "peak_memory_bytes"}
    assert figures <= outcome.keys()
    return {key: value for key, value in outcome.items() if key not in figures}


class Cell:
    """The cell sees `folder` as /cell, and its workdir is `workspace`."""

    def __init__(self, identity, options=(), sandbox=(), inherit=()):
        self.identity = identity
        self.folder = Path(tempfile.mkdtemp(prefix="ampoule-launcher-"))
        self.workspace = self.folder / "workspace"
        self.wire = None
        self.ciphers = "DEFAULT"  # those of TLS 1.2 that it offers
        self.ids = itertools.count()
        for name in ("own", "peer"):
            (self.folder / name).mkdir()
        shutil.copy(identity[0], self.folder / "peer")
        shutil.copy(LAUNCHER, self.folder / "launcher")
        (self.folder / "passwd").write_text(PASSWD)
        account = self._prepare()
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                [*self._sandbox(), *sandbox, *self._launcher(), *options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=inherit,
                cwd="/",
                **account,
            )

    def _give_folder(self, owner):
        for path in (self.folder, *self.folder.rglob("*")):
            os.chown(path, owner, owner)

    def _prepare(self):
        """Root's processes are exempt from the process limit, even in a user namespace."""
        if os.getuid() != 0:
            return {}
        self._give_folder(NOBODY)
        return {"user": NOBODY, "group": NOBODY, "extra_groups": []}

    def _sandbox(self):
        words = f"""bwrap --unshare-all --as-pid-1 --die-with-parent --uid {UID} --gid {UID}
            --clearenv --setenv FROM_IMAGE image --ro-bind /usr /usr --symlink usr/bin /bin
            --symlink usr/lib /lib --symlink usr/lib64 /lib64 --proc /proc --dev /dev --tmpfs /tmp
            --ro-bind-try /etc/alternatives /etc/alternatives --size {SMALL_DISK} --tmpfs /small"""
        passwd = ["--ro-bind", self.folder / "passwd", "/etc/passwd"]
        return [*words.split(), *passwd, "--bind", self.folder, "/cell"]

    @staticmethod
    def _launcher():
        words = """/cell/launcher --channel unix:/cell/channel --own-dir /cell/own
            --peer-dir /cell/peer --socket /cell/socket"""
        return words.split()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def pid(self):
        """The launcher's, as the host knows it."""
        return int(subprocess.check_output(["pgrep", "-P", str(self.process.pid)]))

    def dial(self, name="channel"):
        """Connects to one of the launcher's two sockets, with no TLS."""
        connection = socket.socket(socket.AF_UNIX)
        connection.settimeout(PATIENCE)

        def connected():
            assert self.process.poll() is None, self.log
            return connection.connect_ex(str(self.folder / name)) == 0

        wait_for(connected, "the launcher to listen")
        return connection

    def handshake(self, identity):
        """Shows that certificate, or none, and checks that the launcher shows the published one."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        context.set_ciphers(self.ciphers)
        if identity:
            context.load_cert_chain(*identity)
        connection = context.wrap_socket(self.dial())
        published = ssl.PEM_cert_to_DER_cert((self.folder / "own/certificate.pem").read_text())
        assert connection.getpeercert(binary_form=True) == published
        self.cipher, self.tls_version, _ = connection.cipher()
        return Wire(connection)

    def connect(self):
        self.wire = self.handshake(self.identity)
        assert self.wire.call({"op": "hello", "protocol": PROTOCOL}) == {"protocol": PROTOCOL}
        return self

    def start(self, resident=None, env=None, workdir="/cell/workspace", **more):
        self.wire.notify("start", workdir=workdir, env=env or {}, resident=resident, **more)
        return self

    def activate(self, message):
        return self.wire.call({"op": "activate", "activation": message})

    def lease(self, start=None, **fields):
        """Takes a new cell with no resident all the way to its activation."""
        assert self.connect().start(**start or {}).wire.notice() == {"type": "ready"}
        assert self.activate(activation(**fields)) == {}
        return self

    def open(self, op, auto_grant=True, **fields):
        return self.wire.open({"op": op, **fields}, auto_grant)

    def spawn(self, argv, **fields):
        """Starts an argv, or a text as a shell script, and returns its stream."""
        argv = ["sh", "-c", argv] if isinstance(argv, str) else argv
        return self.open("run", **{"command_id": f"c{next(self.ids)}", "argv": argv, **fields})

    def run(self, argv, **fields):
        stream = self.spawn(argv, **fields)
        return {**stream.result(), "stdout": bytes(stream.data), "stderr": bytes(stream.stderr)}

    def output(self, argv, **fields):
        """The standard output of a command that must succeed."""
        outcome = self.run(argv, **fields)
        assert outcome.get("exit_code") == 0, outcome
        return outcome["stdout"].decode()

    def upload(self, op, data, **fields):
        stream = self.open(op, **fields)
        stream.send(data)
        stream.finish()
        return stream.result()

    def download(self, op, **fields):
        """The bytes, or the code of the refusal."""
        stream = self.open(op, **fields)
        return stream.result().get("error", bytes(stream.data))

    def exit_code(self):
        return self.process.wait(PATIENCE)

    def _end(self):
        """Once PID 1 is killed, bubblewrap exits when nothing is left that could write a file."""
        for pid in children(self.process.pid) if self.process.poll() is None else ():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            self.process.wait(PATIENCE)
        self.process.kill()
        self.process.wait()

    def close(self):
        if self.wire:
            self.wire.close()
        self._end()
        log = self.log
        subprocess.run(["chmod", "-R", "u+rwX", self.folder], check=False)
        shutil.rmtree(self.folder)
        assert "Sanitizer" not in log, log
        assert "runtime error" not in log, log
