"""Files in and out of a cell, as the launcher moves them."""

import json
import random

import pytest
from support.fake_sidecar import SMALL_DISK
from support.wire import WINDOW

CONTENT = random.Random(0).randbytes(5 * WINDOW + 7)


def mode_of(path):
    return path.stat().st_mode & 0o7777


@pytest.mark.parametrize("size", [0, 1, WINDOW, len(CONTENT)])
def test_a_file_goes_in_and_out_unchanged_with_its_parents_made(launcher, size):
    assert launcher.upload("write", CONTENT[:size], path="a/b/c", max_bytes=size) == {}
    assert (launcher.workspace / "a/b/c").read_bytes() == CONTENT[:size]
    assert launcher.download("read", path="/cell/workspace/a/b/c", max_bytes=size) == CONTENT[:size]


def test_a_file_keeps_its_mode_unless_one_is_given(launcher):
    for fields, mode in (({}, 0o644), ({"mode": 0o777}, 0o777), ({}, 0o777)):
        assert launcher.upload("write", b"x", path="f", **fields) == {}
        assert mode_of(launcher.workspace / "f") == mode


def test_an_upload_goes_through_symlinks_to_their_target(launcher):
    launcher.output("mkdir d; ln -s d/second first; ln -s ../made/target d/second")
    for content in (b"dangling", b"existing"):
        assert launcher.upload("write", content, path="first") == {}
        assert (launcher.workspace / "made/target").read_bytes() == content
    assert (launcher.workspace / "first").is_symlink()


def test_each_failure_has_its_own_code(launcher):
    launcher.output(
        "mkdir dir; mkdir -m 0 shut; echo x > file; echo x > fixed; echo x > hidden;"
        "chmod 444 fixed; chmod 0 hidden; mkfifo fifo; ln -s loop loop"
    )
    common = {"dir": "is_a_directory", "file/x": "not_a_directory", "fifo": "not_a_file"}
    common |= {"/dev/zero": "not_a_file", "shut/x": "permission_denied", "loop": "io_error"}
    common |= {"hidden": "permission_denied", "x" * 5000: "bad_request"}
    reads = {**common, "missing": "file_not_found"}
    writes = {**common, "fixed": "permission_denied", "/usr/x": "permission_denied"}
    writes["new/"] = "is_a_directory"
    lists = {"missing": "file_not_found", "fifo": "not_a_directory", "shut": "permission_denied"}

    assert {path: launcher.download("read", path=path) for path in reads} == reads
    assert {path: launcher.upload("write", b"y", path=path)["error"] for path in writes} == writes
    assert {path: launcher.download("list", path=path) for path in lists} == lists
    assert (launcher.workspace / "fixed").read_text() == "x\n"


def test_a_download_over_the_limit_is_refused_even_if_the_size_is_unknown(launcher):
    launcher.output("printf 12345 > f")
    assert launcher.download("read", path="f", max_bytes=4) == "file_too_large"
    assert launcher.download("read", path="/proc/cpuinfo", max_bytes=4) == "file_too_large"


@pytest.mark.parametrize("fault", ["cut_off", "file_too_large", "no_space"])
def test_an_upload_that_fails_leaves_the_old_file_and_nothing_else(launcher, fault):
    launcher.upload("write", b"old", path="/small/f")
    if fault == "cut_off":
        stream = launcher.open("write", path="/small/f")
        stream.send(CONTENT[: 2 * WINDOW])
        assert launcher.download("read", path="/small/f") == b"old"
        stream.cancel()
    else:
        limit = 9 if fault == "file_too_large" else 9 * SMALL_DISK
        assert launcher.upload("write", CONTENT, path="/small/f", max_bytes=limit)["error"] == fault
    assert launcher.output("ls -A /small; cat /small/f") == "f\nold"


def test_a_listing_gives_each_entrys_own_type_size_and_mode(launcher):
    launcher.output(r"printf abc > f; mkdir -m 700 d; ln -s d l; mkfifo $(printf 'p\377')")
    entries = {
        entry.pop("name"): entry for entry in json.loads(launcher.download("list", path="."))
    }
    types = {name: entry["type"] for name, entry in entries.items()}
    assert types == {"f": "file", "d": "directory", "l": "symlink", "p\ufffd": "other"}
    assert entries["f"] == {"type": "file", "size": 3, "mode": 0o644}
    assert launcher.download("list", path="d") == b"[]"


def test_a_listing_is_whole_or_refused(launcher):
    launcher.output("cd /tmp; seq -f %0200g 2000 | xargs touch")
    assert len(json.loads(launcher.download("list", path="/tmp"))) == 2000
    launcher.output("cd /tmp; seq -f %0200g 5000 | xargs touch")
    assert launcher.download("list", path="/tmp") == "file_too_large"


def test_a_small_command_answers_beside_an_endless_download(launcher):
    launcher.output("truncate -s 1T /tmp/sparse")
    download = launcher.open("read", path="/tmp/sparse")
    launcher.wire.wait(lambda: len(download.data) > 4 * WINDOW)
    small = launcher.spawn("echo small")
    launcher.wire.wait(lambda: download.data.clear() or small.ended)
    assert small.data == b"small\n"
    assert not download.ended


def test_a_workdir_that_is_made_anew_is_still_the_workdir(launcher):
    launcher.output("rmdir /cell/workspace")
    assert launcher.run(["true"])["spawn_error"] == "bad_cwd"
    assert launcher.upload("write", b"back", path="f") == {}
    assert launcher.output("cat f") == "back"
