"""The local provider refuses to run where a cell would not be safe, and says why."""

import re
import shutil

import pytest
from support.basics import wait_for
from support.server import pool


def test_a_secret_under_a_mount_is_refused(new_local):
    server = new_local()
    data = server.dir / "data"
    data.mkdir()
    (server.dir / "acme.token").rename(data / "token")
    (server.dir / "acme.token").symlink_to(data / "token")
    (server.dir / "alias").symlink_to(data)

    for shown in (data, server.dir / "alias", data / "token"):
        server.config["pools"] = [pool(mounts=[str(shown)])]
        assert "which cells can read" in server.refusal()
    server.config["pools"] = [pool(root=str(data))]
    assert "the secret" in server.refusal()


def test_the_state_folder_is_never_shown(new_local):
    server = new_local(state_dir="data/state")
    data = server.dir / "data"
    data.mkdir()

    server.config["pools"] = [pool(mounts=[str(data)])]
    assert "the state folder" in server.refusal()
    server.config["pools"] = [pool(mounts=[str(data / "state" / "local")])]
    assert "lies in the state folder" in server.refusal()


def test_a_mount_is_not_led_elsewhere_by_a_link(new_local):
    server = new_local()
    data = server.dir / "data"
    data.mkdir()
    (data / "etc").symlink_to("/etc")
    (server.dir / "unseen/inner").mkdir(parents=True)
    (data / "link").symlink_to(server.dir / "unseen")

    server.config["pools"] = [pool(mounts=[str(data), str(data / "etc")])]
    assert (
        f"{data}/etc: the cell has a link there; name what the link leads to." in server.refusal()
    )
    server.config["pools"] = [pool(mounts=[str(data), str(data / "link/inner")])]
    assert f"{data}/link/inner: the path goes through a link" in server.refusal()


def test_a_reload_that_would_show_a_secret_is_refused(local):
    server = local(pool())
    server.config["pools"] = [pool(mounts=[str(server.dir)])]
    outcome = server.reload()
    server.config["pools"] = [pool()]

    assert outcome["event"] == "config_refused"
    assert "which cells can read" in str(outcome)
    assert server.tenant.claim().run("test", "-e", str(server.dir))["exit_code"] == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"mounts": ["/dev"]}, "would hide a folder"),
        ({"mounts": ["/no/such/folder"]}, "/no/such/folder"),
        ({"workdir": "/usr/no-such-folder"}, "/usr/no-such-folder"),
    ],
)
def test_a_cell_that_cannot_be_laid_out_is_refused(new_local, settings, cause):
    assert cause in new_local(pool(**settings)).refusal()


def test_missing_bubblewrap_is_named(new_local):
    server = new_local(pool())
    server.path = str(server.dir)

    assert "Install the package bubblewrap" in server.refusal()


def test_forbidden_user_namespaces_are_named(new_local):
    server = new_local(pool())
    server.dir.chmod(0o755)
    # The real bubblewrap, in a user namespace that maps no user and so may make no other.
    server.use_bwrap(f'#!/bin/sh\nexec /usr/bin/unshare --user {shutil.which("bwrap")} "$@"\n')

    said = server.refusal()
    assert "cells cannot be isolated" in said
    assert "namespace" in said
    assert re.search(r"docs/local.md (has the remedies|shows)", said), "a remedy for this host"


def test_a_cell_whose_boundary_reads_back_wrong_never_runs(new_local):
    server = new_local(pool())
    server.dir.chmod(0o755)
    server.use_bwrap(f"""#!/bin/sh
        for word; do shift; [ "$word" = --unshare-ipc ] || set -- "$@" "$word"; done
        exec {shutil.which("bwrap")} "$@"
    """)
    server.start()

    wait_for(lambda: "shares a namespace" in server.log_path.read_text(), "the refusal")
    assert server.tenant.pool()["counts"]["ready"] == 0
