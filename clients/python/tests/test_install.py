"""The package works from a wheel and from a git URL, with its source gone."""

import os
import shutil
import subprocess
import sys

import pytest
from support.basics import ROOT

PROGRAM = """
import ampoule, sys
with ampoule.Client() as client, client.cell() as cell:
    print(ampoule.__file__, cell.run(["echo", "42"]).text.strip(), "inspect_ai" in sys.modules)
"""


def pip(verb, *arguments):
    offline = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", verb, *offline, *arguments], check=True)


def wheel(checkout):
    pip("wheel", "--wheel-dir", checkout, checkout / "clients/python")
    return next(checkout.glob("ampoule-*-py3-none-any.whl"))


def git_url(checkout):
    git = ["git", "-C", checkout, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for step in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message", "All"]):
        subprocess.run([*git, *step], check=True)
    return f"git+{checkout.as_uri()}#subdirectory=clients/python"


@pytest.mark.bulk
@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_package_runs_a_command(server, tmp_path, source):
    checkout, site = tmp_path / "checkout", tmp_path / "site"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "clients/python", checkout / "clients/python", ignore=ignore)
    pip("install", "--target", site, source(checkout))
    shutil.rmtree(checkout)

    env = os.environ | {"PYTHONPATH": str(site)}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], env=env, text=True)
    assert output.split() == [str(site / "ampoule/__init__.py"), "42", "False"]
    assert (site / "ampoule/py.typed").exists()
    assert "[inspect_ai]" in next(site.glob("ampoule-*/entry_points.txt")).read_text()
