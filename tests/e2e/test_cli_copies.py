"""--copy-in and --artifact, and the bounds on what a cell can send back."""

import os
import random
import stat

import pytest
from support.cli import shell
from support.meddler import meddler


def files_under(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if not path.is_dir()
    }


def test_a_folder_goes_in_and_comes_back_the_same(any_cli):
    source = any_cli.cwd / "project"
    (source / "deep/er").mkdir(parents=True)
    (source / "hollow").mkdir()
    (source / "deep/er/a b&c%+é#?.bin").write_bytes(random.Random(2).randbytes(3_000_000))
    (source / "empty").touch()
    (source / "go").write_text("#!/bin/sh\necho went\n")
    (source / "go").chmod(0o755)

    done = any_cli("run", "--copy-in", "project/", "--artifact", "project", "project/go")
    assert (done.returncode, done.stdout, done.stderr) == (0, b"went\n", b"")
    back = any_cli.cwd / "artifacts/project"
    assert files_under(back) == files_under(source)
    assert (back / "hollow").is_dir()
    assert os.access(back / "go", os.X_OK)


def test_copies_land_where_they_are_sent_and_symlinks_are_not_followed(cli):
    (cli.cwd / "private").write_text("not for the cell")
    (cli.cwd / "given").mkdir()
    (cli.cwd / "given/link").symlink_to(cli.cwd / "private")
    (cli.cwd / "f").write_text("f")
    copies = ["--copy-in=given:in", "--copy-in=f:/tmp/renamed", "--copy-in=f:into/"]
    done = cli("run", *copies, "sh", "-c", "cat /tmp/renamed into/f; readlink in/link; cat in/link")
    assert (done.returncode, done.stdout.decode()) == (1, f"ff{cli.cwd}/private\n")


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--copy-in=absent", b"absent: cannot copy it: No such file"),
        ("--copy-in=pipe", b"pipe: only files, folders and symlinks"),
        ("--copy-in=f:/usr/f", b"cannot copy /usr/f in"),
        ("--artifact=a/../../b", b"no `..`"),
    ],
)
def test_a_copy_that_cannot_be_made_runs_nothing(cli, option, said):
    os.mkfifo(cli.cwd / "pipe")
    (cli.cwd / "f").touch()
    done = cli("run", option, "echo", "ran")
    assert (done.returncode, done.stdout) == (125, b"")
    assert said in done.stderr


def test_a_missing_artifact_never_passes_for_success(cli):
    done = cli("run", "--artifact", "report", "true")
    assert done.returncode == 125
    assert b"artifact report is left out" in done.stderr
    assert cli("run", "--artifact", "report", "sh", "-c", "exit 3").returncode == 3


def test_only_plain_files_come_out_and_no_symlink_here_is_followed(cli):
    (cli.cwd / "outside").mkdir()
    (cli.cwd / "outside/kept").write_text("kept")
    (cli.cwd / "artifacts/out").mkdir(parents=True)
    (cli.cwd / "artifacts/out/file").symlink_to(cli.cwd / "outside/kept")
    (cli.cwd / "artifacts/trap").symlink_to(cli.cwd / "outside")
    script = r"""
        mkdir out trap; echo new > out/file; chmod 6777 out/file; echo x > trap/x
        ln -s / out/root; mkfifo "out/$(printf 'pipe\033[2J')"
    """
    done = cli("run", "--artifact=out", "sh", "-c", script)
    assert done.returncode == 0
    assert b"out/root is left out" in done.stderr
    assert b"pipe?[2J" in done.stderr
    assert files_under(cli.cwd / "artifacts/out") == {"file": b"new\n"}
    assert not (cli.cwd / "artifacts/out/file").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)

    for path in ("trap", "trap/x"):
        assert cli("run", "--artifact", path, "sh", "-c", script).returncode == 125
    assert files_under(cli.cwd / "outside") == {"kept": b"kept"}


@pytest.mark.parametrize("paths", [["out", "out/log"], ["out/log", "out"]])
def test_a_file_where_a_folder_was_expected_costs_the_artifact_and_not_the_result(cli, paths):
    result = cli.batch([shell("a", "echo file | tee out", artifacts=paths)])["a"]
    assert (result["exit_code"], result["stdout"]) == (0, "file\n")
    assert not result["artifacts"]["complete"]
    assert "out/log" in [skipped["path"] for skipped in result["artifacts"]["skipped"]]


def test_names_that_no_file_can_have_write_nothing(served_cli):
    names = ["../escaped", "..", ".", "", f"{served_cli.cwd}/escaped", "a\0b", "x" * 300, 7, "fine"]

    def lie(method, path, reply):
        if "/directory" in path:
            entries = [{"name": name, "type": "file", "size": 1, "mode": 420} for name in names]
            return 200, {"ok": True, "entries": entries}
        return (200, b"sent") if "/files" in path else reply

    with meddler(served_cli.server, lie) as env:
        assert served_cli("run", "--artifact", "out", "true", env=env).returncode == 125
    assert files_under(served_cli.cwd) == {"artifacts/out/fine": b"sent"}


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("truncate -s 100M out/huge", "--max-artifact-mib"),
        ("for n in 1 2 3; do truncate -s 600K out/$n; done", "--max-artifact-mib"),
        ("mkdir -p out/$(seq -s / 100)", "nested too deeply"),
        (
            "python3 -c \"import os; [os.symlink('x', f'out/{n}') for n in range(10001)]\"",
            "too many entries",
        ),
    ],
)
def test_what_comes_out_is_bounded(cli, script, reason):
    task = shell("greedy", f"mkdir out; {script}", artifacts=["out"])
    artifacts = cli.batch([task], "--max-artifact-mib", "1")["greedy"]["artifacts"]
    assert not artifacts["complete"]
    assert reason in artifacts["skipped"][-1]["reason"]
    assert len(artifacts["skipped"]) < 200
    assert sum(map(len, files_under(cli.cwd / "artifacts").values())) <= 1 << 20
    assert len(list((cli.cwd / "artifacts").rglob("*"))) < 40


def test_each_task_has_a_folder_of_its_own_whatever_its_id(cli):
    ids = ["plain", "../up", "..", ".", "a/b", "a%2Fb", "-rf", "é" * 300, "é" * 300 + "!"]
    (cli.cwd / "given").write_text("given")
    tasks = [
        shell(name, 'printf %s "$ID" > id', env={"ID": name}, artifacts=["id"]) for name in ids
    ]
    words = ("--copy-in", "given", "--artifact", "given", "--artifacts-dir", "all/of")
    results = cli.batch(tasks, *words)
    for name in ids:
        folder = cli.cwd / results[name]["artifacts"]["folder"]
        assert folder.resolve().parent == (cli.cwd / "all/of").resolve()
        assert files_under(folder) == {"id": name.encode(), "given": b"given"}

    again = cli.batch([shell("plain", "echo again > id", artifacts=["id"])], *words)
    assert again["plain"]["artifacts"]["folder"] == "all/of/plain~2"
    assert (cli.cwd / "all/of/plain/id").read_text() == "plain"
