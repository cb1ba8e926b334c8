"""A cell with an image and several users keeps its limits and its boundary, and leaves nothing."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from support import images
from support.api import start
from support.basics import PATIENCE, wait_for
from support.image_cells import claim, image_pool, leftovers, refusal
from support.local_rig import ORDINARY_UID, sh
from support.processes import cell_process, cell_processes, sleeper

MIB = 1 << 20
WRITE_TOO_MUCH = "dd if=/dev/zero of=/root/big bs=1M count=60"
POOLS = [image_pool(), image_pool("few", processes=20)]


def assert_evicted(server, lease, script):
    start(lease, "sh", "-c", f"{script}; sleep 1000")
    assert server.assert_proven_gone(lease)["reason"] == "evicted"
    assert "and its disk holds" in server.log_path.read_text()


def test_a_disk_may_be_larger_than_memory(cells, busybox_name):
    lease = cells.of(busybox_name, memory="128Mi", disk="600Mi")
    result = lease.run("dd", "if=/dev/zero", "of=/big", "bs=1M", "count=500")
    assert (result["exit_code"], result["out_of_memory"]) == (0, False), result
    assert sh(lease, "stat -c %s /big") == f"{500 * MIB}\n"


def test_a_disk_that_fits_in_memory_fails_writes_at_its_cap(cells, busybox_name):
    lease = cells.of(busybox_name, memory="128Mi", disk="8Mi")
    assert "No space left" in lease.run("dd", "if=/dev/zero", "of=/big", "bs=1M")["stderr"]
    assert 6 * MIB < int(sh(lease, "stat -c %s /big; rm /big")) <= 8 * MIB
    result = lease.run("sh", "-c", "cd /tmp; seq 4000 | xargs touch", user="app")
    assert "No space left" in result["stderr"]


@pytest.mark.parametrize(
    "script",
    [
        WRITE_TOO_MUCH,
        "exec 3> /big; rm /big; dd if=/dev/zero bs=1M count=60 >&3",
        "fallocate -l 60M /big",
        "mkdir -m 700 /tmp/d; chown 5 /tmp/d; cd /tmp/d; seq 12000 | xargs touch",
    ],
    ids=["written", "deleted", "reserved", "inodes"],
)
def test_a_larger_disk_is_capped_too(cells, busybox_name, script):
    lease = cells.of(busybox_name, memory="64Mi", disk="40Mi")
    how = cells.server.tenant.pool()["limits"]["image_disk"]
    if cells.server.is_root:
        assert "by an ext4 file system" in how
        assert "No space left" in lease.run("sh", "-c", script)["stderr"]
    else:
        assert "by a watcher that ends the cell" in how
        assert_evicted(cells.server, lease, script)


def test_hard_links_and_holes_count_for_what_they_hold(cells, busybox_name):
    lease = cells.of(busybox_name, memory="64Mi", disk="40Mi")
    sh(lease, "fallocate -l 25M /a; ln /a /b; ln /a /c; truncate -s 1G /hole")
    # Each turn takes room on the host, so the watcher measures the cell again.
    sh(lease, "for n in $(seq 12); do fallocate -l 8M /d; usleep 30000; rm /d; usleep 30000; done")


def test_memory_is_limited_and_measured_for_every_user(cells, busybox_name):
    lease = cells.of(busybox_name, memory="64Mi")
    hold = "dd if=/dev/zero bs={} count=1 | sleep {}"

    modest = lease.run("sh", "-c", hold.format("20M", 0.3), user="app")
    assert (modest["out_of_memory"], modest["peak_memory_bytes"] > 20 * MIB) == (False, True)
    greedy = lease.run("dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=500", user="nobody")
    assert (greedy["exit_code"], greedy["out_of_memory"]) == (137, True)
    assert sh(lease, "echo alive") == "alive\n"


def test_the_limit_on_processes_is_for_all_users_together(cells, busybox_name):
    lease = cells.of(busybox_name, pool="few")
    twelve = "for n in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 1000 > /dev/null 2>&1 & done"
    sh(lease, twelve, user="app")
    assert "can't fork" in lease.run("sh", "-c", twelve, user="nobody")["stderr"]


def test_the_limit_on_processors_holds_for_every_user(cells, busybox_name):
    lease = cells.of(busybox_name, cpu=1)
    if cells.server.has_watchers():
        start(lease, "sh", "-c", "/bin/yes > /dev/null & /bin/yes > /dev/null", user="app")

        def is_pinned():
            busy = [each for each in cell_processes(lease.cell_id) if each.program == "yes"]
            return [len(os.sched_getaffinity(each.pid)) for each in busy] == [1, 1]

        wait_for(is_pinned, "the watcher to pin both")
    else:
        assert "100000" in sh(lease, "cd /sys/fs/cgroup; cat cpu.max || cat cpu/cpu.cfs_quota_us")


def test_root_with_no_loop_devices_has_its_disk_watched(new_server, busybox_name):
    server = new_server(image_pool())
    hide = 'mount --bind -o nodev /dev/loop-control /dev/loop-control; exec "$@"'
    server.wrapper = ["unshare", "--mount", "sh", "-ec", hide, "sh"]
    server.start()
    assert_evicted(server, claim(server, busybox_name, disk="40Mi", memory="64Mi"), WRITE_TOO_MUCH)
    assert leftovers(server) == []


def host_ids(lease, name):
    inside, first, count = cell_process(lease.cell_id, "ampoule-launcher").read(name).split()
    assert (inside, count) == (b"0", b"65536")
    return range(int(first), int(first) + 65536)


def test_root_is_neither_the_hosts_nor_the_user_of_the_keys(cells, busybox_name):
    one, other = cells.of(busybox_name), cells.of(busybox_name)
    sidecar = int(cell_process(one.cell_id, "ampoule-sidecar").status["Uid"][1])

    for name in ("uid_map", "gid_map"):
        ids = host_ids(one, name)
        assert not any(id in ids for id in (0, ORDINARY_UID, sidecar))
        if cells.server.is_root:
            assert host_ids(other, name)[0] not in ids and images.FIRST_ID_OF_ROOT not in ids
    assert one.run("ps", "-o", "comm")["stdout"].split() == ["COMMAND", "ampoule-launche", "ps"]


def test_the_sidecar_ends_a_root_cell_with_no_control_plane(serve_images, busybox_name):
    server = serve_images(image_pool())
    cell = {"image": busybox_name, "privileges": "root"}
    lease = server.tenant.claim(cell=cell)
    start(lease, "sleep", "1000", user="app")
    sleeper(lease)
    server.kill()

    # The launcher would also exit by itself, on losing its sidecar.
    cell_process(lease.cell_id, "ampoule-launcher").kill(signal.SIGSTOP)
    cell_process(lease.cell_id, "ampoule-sidecar").kill(signal.SIGTERM)
    wait_for(lambda: cell_processes(lease.cell_id) == [], "the cell to end")

    server.start()
    server.assert_proven_gone(lease)
    assert leftovers(server) == []


def test_a_cell_and_its_files_outlive_the_control_plane(serve_images, busybox_name):
    server = serve_images(image_pool())
    leases = [claim(server, busybox_name, privileges=each) for each in ("root", "none")]
    for lease in leases:
        sh(lease, "mkdir /tmp/d; echo kept > /tmp/d/note; mkdir -m 0 /tmp/d/shut")
    assert len(leftovers(server)) == 4
    server.kill()
    server.start()

    for lease in leases:
        assert sh(lease, "cat /tmp/d/note") == "kept\n"
        lease.release()
    server.kill()
    server.start()
    for lease in leases:
        server.assert_proven_gone(lease)
    assert leftovers(server) == []


def test_an_upper_layer_whose_state_folder_was_lost_is_removed(new_server, busybox_name):
    server = new_server(image_pool(), user="ordinary")
    server.start()
    lease = claim(server, busybox_name)
    lost = server.images_dir / "uppers/lost"
    lost.mkdir()
    (lost / "cell").symlink_to(server.dir / "absent")
    os.chown(lost, ORDINARY_UID, ORDINARY_UID)

    lease.release()
    server.assert_proven_gone(lease)
    assert leftovers(server) == []


# Starts every launcher as root, whatever its cell should have.
ALWAYS_ROOT = """#!/bin/bash
words=()
for word; do
    [ "$word" = --dev-bind ] && [ -z "$done" ] && done=1 && words+=(--uid 0 --gid 0 --cap-add ALL)
    words+=("$word")
done
[ "${{words[-1]}}" = --version ] && exec {0} "$@"
exec {0} "${{words[@]}}" --privileges root
"""


def test_a_launcher_with_more_than_its_profile_is_refused(new_server, busybox_name):
    with tempfile.TemporaryDirectory() as public:
        wrapper = Path(public, "bwrap")
        wrapper.write_text(ALWAYS_ROOT.format(shutil.which("bwrap")))
        wrapper.chmod(0o755)
        os.chmod(public, 0o755)
        server = new_server(image_pool(), user="ordinary")
        server.path = f"{public}:{server.path}"
        server.start()
        message = refusal(server, busybox_name, privileges="none")
    assert "boundary_mismatch" in message and "holds capabilities" in message


def test_with_no_range_of_ids_only_root_is_refused(new_server, busybox_name):
    server = new_server(image_pool(), user="no-range")
    server.start()
    assert "usermod --add-subuids" in refusal(server, busybox_name, privileges="root")

    lease = claim(server, busybox_name, privileges="none")
    assert sh(lease, "touch here ~/there /tmp/too; id -un") == "app\n"
    lease.release()
    server.assert_proven_gone(lease)
    assert leftovers(server) == []


def test_a_pool_may_keep_root_cells_of_its_own_image_warm(serve_images, busybox_name):
    server = serve_images(image_pool(image=busybox_name, privileges="root", warm=1, disk="1Gi"))
    server.wait_for_counts(ready=1)
    assert sh(server.tenant.claim(), "id -u") == "0\n"
    assert "for all that the cell writes" in server.tenant.pool()["limits"]["disk"]


def doctor(server, *wrapper):
    server.config_path.write_text(json.dumps(server.config))
    words = [server.programs / "ampoule", "doctor", "--json", "--config", server.config_path]
    command = [*server.become, *wrapper, *words]
    done = subprocess.run(command, capture_output=True, timeout=PATIENCE, **server.options())
    return {check["name"]: check for check in json.loads(done.stdout)["checks"]}


@pytest.mark.parametrize("user", ["root", "ordinary", "no-range"])
def test_doctor_says_what_images_lack(new_server, user):
    checks = doctor(new_server(image_pool(), user=user))

    assert checks["images"]["verdict"] == checks["skopeo"]["verdict"] == "pass"
    assert ("as root" in checks["images"]["text"]) == (user != "no-range")
    assert ("/etc/subuid" in (checks["root_ids"]["remedy"] or "")) == (user == "no-range")
    assert ("image_disk" in checks) == (user != "root")


def test_doctor_names_missing_programs_and_no_new_privs(new_server):
    server = new_server(image_pool(), user="ordinary")
    assert "no-new-privs" in doctor(server, "setpriv", "--no-new-privs")["root_ids"]["remedy"]

    checks = doctor(server, "env", "PATH=/nowhere")
    for name, package in [("skopeo", "skopeo"), ("buildah", "buildah"), ("root_ids", "uidmap")]:
        assert checks[name]["verdict"] == "warn" and package in checks[name]["remedy"]


def test_no_mount_may_show_the_store(new_server):
    with tempfile.TemporaryDirectory() as shown:
        server = new_server(image_pool(mounts=[shown]), images={"dir": f"{shown}/images"})
        assert "the store of layers" in server.refusal()
