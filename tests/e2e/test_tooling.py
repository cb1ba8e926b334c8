"""The scripts behind `make`: they must notice what they exist to notice."""

import os
import shutil
import subprocess

import pytest
from support.basics import BUILD, ROOT

SCRIPTS = ROOT / "scripts"
FAULTY = BUILD / "tests/faulty"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def test_plain_make_names_a_missing_library_and_installs_nothing(tmp_path):
    (tmp_path / "include").mkdir()
    (tmp_path / "include/yaml.h").write_text("#error as good as absent\n")
    environment = {"PATH": os.environ["PATH"]}
    made = run(
        "make",
        f"BUILD={tmp_path}/build",
        f"CPPFLAGS=-I{tmp_path}/include",
        cwd=ROOT,
        env=environment,
    )
    assert made.returncode != 0
    assert "apt-get install libyaml-dev\n" in made.stderr
    assert "Installing" not in made.stdout
    assert not (tmp_path / "build").exists()


def test_only_missing_packages_are_installed_and_each_is_announced(tmp_path):
    shutil.copy(SCRIPTS / "packages.sh", tmp_path)
    (tmp_path / "packages").mkdir()
    (tmp_path / "packages/some.txt").write_text(
        f"# note\nhere command sh\nwanted command {tmp_path}/wanted\n"
    )
    stand_ins = {
        "sudo": 'exec "$@"',
        "apt-get": f'echo "$*" >>{tmp_path}/calls; cp "$0" {tmp_path}/wanted',
    }
    for name, body in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o755)
    command = [tmp_path / "packages.sh", "install", "some"]
    environment = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}

    first = run(*command, env=environment)
    assert first.returncode == 0, first.stderr
    assert first.stdout.endswith("apt-get: wanted\n")
    calls = (tmp_path / "calls").read_text()
    assert calls.endswith(" --no-remove wanted\n")

    again = run(*command, env=environment)
    assert (again.returncode, again.stdout) == (0, "")
    assert (tmp_path / "calls").read_text() == calls


@pytest.mark.skipif(not FAULTY.exists(), reason="needs a build with SANITIZE=1")
def test_a_report_that_nobody_reads_fails_a_sanitized_run():
    def watched(fault):
        unheeded = f"env -i {FAULTY} {fault} 2>/dev/null & wait"
        return run(SCRIPTS / "watch-sanitizers.sh", board, "sh", "-c", unheeded)

    board = run(FAULTY, "board").stdout.strip()
    assert watched("none").returncode == 0
    for fault, report in [
        ("overrun", "heap-buffer-overflow"),
        ("overflow", "signed integer overflow"),
        ("leak", "detected memory leaks"),
    ]:
        outcome = watched(fault)
        assert outcome.returncode == 1
        assert report in outcome.stderr
