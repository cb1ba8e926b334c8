"""A Debian 13 machine under QEMU, with systemd, cgroup v2 and this build of Ampoule installed.

The guest has no network but its loopback. Each account that logs in has a channel of QEMU's, with
one ssh connection that all of its scripts share. Nothing that the guest writes outlives it.
"""

import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from support.basics import BUILD, wait_for

VM = BUILD / "vm"
LOGINS = ("root", "alice")  # in the order of their channels

# With norandmaps a program has the same addresses each time, so QEMU translates its code only once.
KERNEL_OPTIONS = (
    "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet panic=-1 "
    "mitigations=off norandmaps init_on_alloc=0 cryptomgr.notests"
)

# Only a failing test waits this long. Emulation on a busy machine is very slow.
PATIENCE = 240

# The kernel ends the program when we end, however that happens.
TIED = ("setpriv", "--pdeathsig", "KILL")

Result = subprocess.CompletedProcess[str]


class Guest:
    """Each `as_` method runs a bash script in a home folder, and gives its status and output."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._processes: list[subprocess.Popen[bytes]] = []
        self.folder = Path(tempfile.mkdtemp(prefix="ampoule-vm-"))
        self._cleanup.callback(shutil.rmtree, self.folder)
        (self.folder / "console").touch()

    def boot(self) -> None:
        self._start_qemu()
        for account in LOGINS:
            self._log_in(account)
        wait_for(self._has_booted, "the guest to boot", PATIENCE)
        self._install()

    def close(self) -> None:
        self._cleanup.close()

    def console(self) -> str:
        """Without its escapes, some of which would reset our own terminal."""
        return (self.folder / "console").read_text(errors="replace").replace("\x1b", "")

    def as_root(self, script: str) -> Result:
        """In a login session."""
        return self._run("root", script)

    def as_user(self, script: str) -> Result:
        """In a login session of an ordinary user, whose user manager is running."""
        return self._run("alice", script)

    def as_unmanaged_user(self, script: str) -> Result:
        """As under su or cron: an ordinary user with no user manager, in a cgroup of root's."""
        become = "setpriv --reuid bob --regid bob --init-groups --reset-env"
        return self._run("root", script, f"{become} env --chdir /home/bob")

    def as_service_client(self, script: str) -> Result:
        """As `as_user`, with the packaged service started and the variables that name it set."""
        self._prepare(
            "systemctl start ampoule && install -m 600 -o alice /etc/ampoule/default.token /run/"
        )
        service = "AMPOULE_URL=http://127.0.0.1:3217 AMPOULE_TOKEN_FILE=/run/default.token"
        return self._run("alice", script, f"env {service}")

    def ssh(self, account: str) -> list[str]:
        """The command that reaches the account, once it has logged in."""
        return ["ssh", "-F", "none", "-S", str(self.folder / account), "-l", account]

    def _run(self, account: str, script: str, wrapper: str = "") -> Result:
        return subprocess.run(
            [*self.ssh(account), "-oProxyCommand=false", "guest",
             f"exec {wrapper} bash -c {shlex.quote(script)}"],
            stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace",
            timeout=PATIENCE,
        )  # fmt: skip

    def _prepare(self, script: str) -> None:
        done = self.as_root(script)
        assert done.returncode == 0, done.stderr

    def _spawn(self, command: list[str], pass_fds: tuple[int, ...] = ()) -> None:
        with (self.folder / "console").open("ab") as console:
            process = subprocess.Popen(
                [*TIED, *command], stdin=subprocess.DEVNULL, stdout=console, stderr=console,
                pass_fds=pass_fds,
            )  # fmt: skip
        self._processes.append(process)
        self._cleanup.callback(process.wait)
        self._cleanup.callback(process.kill)

    def _listen(self, account: str) -> int:
        listener = self._cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(self.folder / f"{account}.channel"))
        listener.listen()
        return listener.fileno()

    # The kernel has NVMe, ext4 and the channels built in, so it needs no initrd.
    # With a thread each, one processor would spin whenever a busy host held up the other.
    def _start_qemu(self) -> None:
        channels = tuple(self._listen(account) for account in LOGINS)
        command = [
            "qemu-system-x86_64", "-nodefaults", "-no-reboot", "-display", "none",
            "-accel", "tcg,thread=single", "-smp", "2", "-m", "2G", "-serial", "stdio",
            "-kernel", str(VM / "image/kernel"), "-append", KERNEL_OPTIONS,
            "-drive", f"file={VM / 'image/disk'},format=raw,if=none,id=disk,snapshot=on",
            "-device", "nvme,drive=disk,serial=disk",
            "-device", "virtio-serial",
        ]  # fmt: skip
        for number, channel in enumerate(channels, 1):
            command += ["-chardev", f"socket,id=c{number},fd={channel},server=on,wait=off"]
            command += ["-device", f"virtserialport,chardev=c{number},nr={number}"]
        self._spawn(command, channels)

    # ssh makes its control socket once it has logged in. Its keepalives wake an idle guest, so that
    # an interrupt which the emulation has lost holds no script up.
    def _log_in(self, account: str) -> None:
        self._spawn([
            *self.ssh(account), "-M", "-N", "-oBatchMode=yes", "-oLogLevel=error",
            "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null",
            "-oKexAlgorithms=curve25519-sha256",
            "-oServerAliveInterval=5", "-oServerAliveCountMax=1000",
            f"-oProxyCommand=socat - UNIX-CONNECT:{self.folder / account}.channel", "guest",
        ])  # fmt: skip

    def _has_booted(self) -> bool:
        for process in self._processes:
            assert process.poll() is None, f"this ended early: {process.args!r}"
        return all((self.folder / account).exists() for account in LOGINS)

    def _install(self) -> None:
        pack = ["tar", "-C", str(VM / "installed"), "-c", "--owner=0", "--group=0", "usr"]
        unpack = "tar -C / -xm --no-overwrite-dir && systemd-sysusers ampoule.conf 2>&1"
        subprocess.run(
            [*self.ssh("root"), "guest", unpack], input=subprocess.check_output(pack),
            stdout=subprocess.DEVNULL, timeout=PATIENCE, check=True,
        )  # fmt: skip


def main() -> None:
    guest = Guest()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        guest.boot()
        print("The guest is up until Ctrl-C. These give a shell, or take a command:")
        for account in LOGINS:
            print("   ", shlex.join([*guest.ssh(account), "guest"]), flush=True)
        signal.pause()
    except KeyboardInterrupt:
        pass
    except Exception:
        print(guest.console())
        raise
    finally:
        guest.close()


if __name__ == "__main__":
    main()
