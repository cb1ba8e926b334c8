"""A local cell has the files of its image, as under Docker, and no write leaves the cell."""

import os
from pathlib import Path

import pytest
from support.api import files
from support.image_cells import image_pool, refusal
from support.images import busybox, device, file, folder, hardlink, opaque, symlink, whiteout
from support.local_rig import sh

SHARED = "/usr/share/common-licenses"
POOLS = [image_pool(), image_pool("open", network=True, mounts=[SHARED, "/etc/debian_version"])]


def fails(lease, script, **fields):
    result = lease.run("sh", "-ec", script, **fields)
    assert result["exit_code"] != 0, result
    return result["stderr"]


def test_it_has_what_the_image_ships(cells):
    lower = [
        file("workspace/task", "w", 0o640, uid=1000, gid=50),
        hardlink("workspace/twin", "workspace/task", 0o640, uid=1000, gid=50),
        file("tmp/left", "t"),
        file("home/app/.profile", "h", uid=1000),
        file("bin/setuid", "", 0o4755),
        file("last-id", "", uid=65535, gid=65535),
        file("gone"),
        file("emptied/old"),
    ]
    upper = [whiteout("gone"), opaque("emptied"), file("emptied/new")]
    lease = cells.on_busybox(lower, upper, env={"TASK": "a b"}, workdir="/workspace", user="app")

    assert sh(lease, 'id -un; pwd; echo "$TASK"') == "app\n/workspace\na b\n"
    assert sh(lease, "cat task /tmp/left ~/.profile; ls /emptied; ! test -e /gone") == "wthnew\n"
    assert sh(lease, "stat -c '%u:%g %a %h' task /bin/setuid /last-id /").splitlines() == [
        "1000:50 640 2",
        "0:0 4755 1",
        "65535:65535 644 1",
        "0:0 755 1",
    ]
    assert sh(lease, "test task -ef twin; cut -d: -f1 /etc/passwd") == "root\napp\nnobody\n"
    assert "Permission denied" in fails(lease, "touch /bin/new")
    sh(lease, "touch /bin/new; mv /emptied /moved; test -f /moved/new; rm -r /home", user="root")
    assert sh(lease, "mkdir /home; ls /home; echo 2 >> task; cat twin", user="root") == "w"


def test_an_image_may_have_many_layers_or_the_same_one_twice(cells):
    count = 125 if cells.server.is_root else 20  # an ordinary user's layers take longer to unpack
    again = [file("which", "again")]
    many = [[file(f"many/{n}"), file("which", str(n))] for n in range(count)]
    lease = cells.on_busybox(again, *many, again)
    assert sh(lease, "ls /many | wc -l; cat /which") == f"{count}\nagain"


@pytest.mark.parametrize("privileges", ["root", "none"])
def test_an_image_needs_no_layer_no_shell_and_no_libc(cells, privileges):
    lease = cells.of(cells.push(), privileges=privileges)
    assert lease.run("/.ampoule/ampoule-launcher", "--version")["exit_code"] == 0
    lease.request("PUT", files("/tmp/note"), b"kept").expect(200)
    assert lease.request("GET", files("/tmp/note")).body == b"kept"


@pytest.mark.parametrize(
    ("user", "expected"),
    [
        ("", "1000 1000 1000 7 /home/app"),
        ("root:root", "1000 1000 1000 7 /home/app"),
        ("app:lp", "1000 7 7 /home/app"),
        ("4242", "4242 0 0 /home/cell"),
    ],
)
def test_with_no_privileges_it_runs_as_one_user_who_can_work(cells, user, expected):
    layer = [file("etc/group", "root:x:0:\nlp:x:7:nobody,app\n")]
    lease = cells.on_busybox(layer, privileges="none", user=user, workdir="/root/task")

    assert sh(lease, "echo $(id -u) $(id -g) $(id -G) $HOME").strip() == expected
    sh(lease, "touch here ~/there /tmp/too /dev/shm/also")
    assert sh(lease, "grep ^Cap /proc/self/status | cut -f2 | sort -u") == "0" * 16 + "\n"
    assert sh(lease, "stat -c %u /bin/busybox") == "0\n"
    assert "Permission denied" in fails(lease, "touch /etc/passwd")


def test_a_cell_that_cannot_start_tells_its_claim_why(cells):
    def why(*layers, **config):
        return refusal(cells.server, cells.push(busybox(), *layers, **config), privileges="none")

    assert "USER is not in its /etc/passwd" in why(user="absent")
    assert "above 65535" in why(user="70000")
    assert "workdir usable by the cell's user: Not a directory" in why(workdir="/bin/sh/x")


def test_it_has_the_files_and_the_masks_that_docker_adds(cells):
    lease = cells.on_busybox([symlink("etc/resolv.conf", "/run/absent"), file("etc/hosts", "old")])

    assert sh(lease, "hostname; cat /etc/hostname; hostname -i") == "ampoule\nampoule\n127.0.0.1\n"
    assert sh(lease, "hostname -f; grep -c ip6-localhost /etc/hosts") == "ampoule\n1\n"
    sh(lease, "echo x >> /etc/hosts; echo x > /etc/resolv.conf; test -L /etc/mtab")
    sh(lease, "touch /dev/shm/a /dev/mqueue/q; test -c /dev/null -a -c /dev/pts/ptmx", user="app")
    assert sh(lease, "chmod 755 /dev/pts; stat -c %u /dev /dev/pts") == "0\n0\n"
    assert sh(lease, "ls /sys/class/net; ls -A /sys/firmware; find /dev -type b") == "lo\n"
    for name in ("acpi", "interrupts", "kcore", "keys", "scsi", "timer_list"):
        assert sh(lease, f"find /proc/{name} -type f 2>/dev/null || true") == ""
    assert "Read-only" in fails(lease, "echo 1 > /proc/sys/kernel/shmmni")
    for path in ("/sys/fs/cgroup/x", "/sys/x", "/.ampoule/x"):
        fails(lease, f"mkdir {path}")


def test_no_write_reaches_another_cell_or_the_store(cells):
    image = cells.push(busybox(), [file("data", "first")])
    layers = cells.server.images_dir / "layers"
    one, other = cells.of(image), cells.of(image)
    before = {path: path.lstat().st_ctime_ns for path in layers.rglob("*")}

    sh(one, "echo x > /data; chown 9 /etc/passwd; touch /tmp/a /dev/shm/a /new; rm /bin/vi")
    look = "cat /data; stat -c %u /etc/passwd; ls -A /tmp /dev/shm | grep -x a || ls /bin/vi /n*"
    for lease in (other, cells.of(image)):
        assert lease.run("sh", "-c", look)["stdout"] == "first0\n/bin/vi\n"
    assert before and before == {path: path.lstat().st_ctime_ns for path in layers.rglob("*")}


@pytest.mark.parametrize("privileges", ["root", "none"])
@pytest.mark.parametrize("prefix", ["", "/oldroot", "../../../../../../../.."])
def test_links_in_an_image_lead_nothing_outside(cells, privileges, prefix):
    outside = cells.server.dir / "outside"
    outside.mkdir(exist_ok=True)
    outside.chmod(0o777)
    (outside / "hosts").write_text("the host's")
    before = outside.stat().st_ctime_ns
    names = ("proc", "sys", "dev", ".ampoule", "etc", "tmp", "home")
    lease = cells.on_busybox(
        [symlink(name, f"{prefix}{outside}") for name in names], privileges=privileges
    )

    assert sh(lease, "cat /proc/1/comm /etc/hostname") == "ampoule-launche\nampoule\n"
    assert outside.stat().st_ctime_ns == before and os.listdir(outside) == ["hosts"]
    assert (outside / "hosts").read_text() == "the host's"


def test_setuid_files_devices_and_forged_attributes_give_nothing(cells):
    forged = {"user.overlay.redirect": "/root", "trusted.overlay.redirect": "/root"}
    copied = {"user.overlay.metacopy": "", "user.overlay.redirect": "/root/secret"}
    program = Path("/bin/busybox").read_bytes()
    lease = cells.on_busybox(
        [file("root/secret", "hidden", 0o600)],
        [
            file("setuid/id", program, 0o6755),
            device("zero", 1, 5),
            folder("door", xattrs=forged),
            file("copy", "", xattrs=copied),
        ],
        user="app",
    )
    assert sh(lease, "/setuid/id -u") == "1000\n"
    assert lease.run("sh", "-c", "cat /door/secret /copy; head -c1 /zero")["stdout"] == ""
    assert "not permitted" in fails(lease, "mknod /made c 1 5", user="root")


def test_a_pools_mounts_and_network_work_with_an_image(cells):
    lease = cells.on_busybox([folder("real"), symlink("usr", "/real")], pool="open")

    assert sh(lease, "ls /real/share/common-licenses").split() == sorted(os.listdir(SHARED))
    assert sh(lease, "cat /etc/debian_version") == Path("/etc/debian_version").read_text()
    assert "Read-only" in fails(lease, f"touch {SHARED}/new")
    assert "refused" in fails(lease, f"wget -qO- {cells.server.url}/healthz")
    sh(lease, "test -d /sys/devices/system/cpu/cpu0")

    to_the_top = cells.push(busybox(), [symlink(SHARED[1:], "/")])
    assert "links the place of one of the pool's mounts" in refusal(
        cells.server, to_the_top, "open"
    )
