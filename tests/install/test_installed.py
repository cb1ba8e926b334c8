"""What `make install` and `make deb` produce works on its own, with the checkout deleted."""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from support.basics import PATIENCE, ROOT

HELPERS = ("sidecar", "launcher", "gateway", "probe", "unpacker")
PROGRAMS = {"ampoule", *(f"ampoule-{name}" for name in HELPERS)}
ENV = {k: v for k, v in os.environ.items() if not k.startswith(("AMPOULE_", "MAKE", "GIT_"))}
ANSWER = ["run", "--allow=example.org", "--", "sh", "-c", "echo $((6 * 7)) $USER"]


def run(*command, **options):
    outcome = subprocess.run(command, capture_output=True, text=True, env=ENV, **options)
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    return outcome.stdout


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def clone_tree(folder):
    """By way of a repository of the tree as it is now, committed or not."""
    git = ["git", f"--git-dir={folder / 'origin'}", "-c", "user.name=t", "-c", "user.email=t@t"]
    run(*git, "init", "--bare")
    run(*git, "--work-tree=.", "add", ".", cwd=ROOT)
    run(*git, "--work-tree=.", "commit", "--message=All", cwd=ROOT)
    run("git", "clone", (folder / "origin").as_uri(), folder / "checkout")
    shutil.rmtree(folder / "origin")
    return folder / "checkout"


@pytest.fixture(scope="module")
def made():
    """A folder with all that one build makes. Any user can enter it."""
    with tempfile.TemporaryDirectory(prefix="ampoule-install-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        checkout = clone_tree(folder)

        def make(*words):
            run("make", "-j2", *words, cwd=checkout, umask=0o077)

        make("install", f"PREFIX={folder}/prefix")
        for verb, place, version in [
            ("install", "staged here", 254),
            ("install", "emptied", 254),
            ("uninstall", "emptied", 0),
            ("install", "old systemd", 252),
        ]:
            make(verb, f"DESTDIR={folder / place}", "PREFIX=/opt/a", f"SYSTEMD_VERSION={version}")
        with pytest.raises(AssertionError, match="PREFIX must be an absolute path"):
            make("install", "PREFIX=relative")
        make("deb")
        next(checkout.glob("build/*.deb")).rename(folder / "ampoule.deb")
        shutil.rmtree(checkout)
        yield folder


@pytest.fixture
def ampoule(made):
    return made / "prefix/bin/ampoule"


def test_installed_from_a_clone_it_runs_a_command_for_any_user(ampoule):
    assert run(ampoule, *ANSWER, cwd="/") == "42 cell\n"
    if os.geteuid() == 0:
        assert run(ampoule, *ANSWER, cwd="/", user=65534, group=65534) == "42 cell\n"


def test_destdir_stages_everything_and_is_written_nowhere(made):
    root = made / "staged here"
    assert {path.name for path in root.glob("opt/a/libexec/ampoule/*")} == PROGRAMS
    assert (root / "opt/a/bin/ampoule").samefile(root / "opt/a/libexec/ampoule/ampoule")
    unit = (root / "opt/a/lib/systemd/system/ampoule.service").read_text()
    assert "ExecStart=/opt/a/bin/ampoule serve" in unit
    for name in files_under(root):
        assert name.startswith("opt/a/")
        assert b"staged here" not in (root / name).read_bytes()
    assert [path for path in root.rglob("*") if path.stat().st_mode & 0o026 != 0o004] == []


def test_the_installed_manual_links_only_to_what_is_installed(made):
    pages = list((made / "prefix/share/doc/ampoule").rglob("*.md"))
    assert pages
    for page in pages:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_uninstall_removes_every_file(made):
    assert (made / "emptied/opt/a/bin").is_dir()
    assert list((made / "emptied").rglob("*ampoule*")) == []
    assert files_under(made / "emptied") == set()


def test_only_a_systemd_that_can_restart_it_delegates_a_cgroup(made):
    extra = files_under(made / "staged here") - files_under(made / "old systemd")
    assert extra == {"opt/a/lib/systemd/system/ampoule.service.d/10-delegate.conf"}


def test_systemd_has_no_complaint_about_the_units(made):
    units = list(made.glob("prefix/lib/systemd/system/*.service"))
    assert len(units) == 2
    verify = ["systemd-analyze", "verify", "--man=no", *units]
    outcome = subprocess.run(verify, capture_output=True, text=True)
    assert (outcome.returncode, "ampoule" in outcome.stderr) == (0, False), outcome.stderr


def test_the_units_commands_make_a_server_that_says_when_it_serves(ampoule, held_address, tmp_path):
    state = tmp_path / 'odd: "state" #1'
    run(ampoule, "init", "--state-dir", state, f"--listen={held_address}", tmp_path / "etc")

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(PATIENCE)
        command = [ampoule, "serve", "--config", tmp_path / "etc/ampoule.yaml"]
        with subprocess.Popen(
            command, env=ENV | {"NOTIFY_SOCKET": manager.getsockname()}
        ) as server:
            try:
                assert manager.recv(64) == b"READY=1"
                socket.create_connection(held_address.split(":")).close()
            finally:
                server.send_signal(signal.SIGINT)
    assert server.returncode == 0
    assert (state / "ampoule.db").exists()


def test_the_man_page_has_all_the_help_of_every_command(made, ampoule):
    def squeeze(text):
        return "".join(text.replace("`", "").replace("Usage:", "").split())

    page = made / "prefix/share/man/man1/ampoule.1"
    groff = ["groff", "-man", "-Tascii", "-P-cbou", "-ww", page]
    rendered = subprocess.run(groff, capture_output=True, text=True, check=True)
    assert rendered.stderr == ""

    commands = re.findall(r"^  (\w+) ", run(ampoule, "--help"), re.MULTILINE)
    assert {"run", "serve", "restore"} <= set(commands)
    for command in commands:
        section = f"ampoule {command} {run(ampoule, command, '--help')}"
        assert squeeze(section) in squeeze(rendered.stdout), command


def test_the_package_names_what_it_needs_and_what_it_contains(made, tmp_path):
    run("dpkg-deb", "--extract", made / "ampoule.deb", tmp_path)
    depends = run("dpkg-deb", "--field", made / "ampoule.deb", "Depends")
    dynamic = run("readelf", "--dynamic", *tmp_path.glob("usr/libexec/ampoule/*"))
    libraries = set(re.findall(r"Shared library: \[(.*)\]", dynamic))
    assert libraries
    found = run("dpkg-query", "--search", *(f"*/{library}" for library in libraries))
    for library in libraries:
        owners = re.findall(rf"^([^:]+):.*/{re.escape(library)}$", found, re.MULTILINE)
        assert set(owners) & set(re.split(r"[ ,\n]", depends)), library
    assert "bubblewrap" in depends and "nftables" in depends

    docs = tmp_path / "usr/share/doc/ampoule"
    built_using = run("dpkg-deb", "--field", made / "ampoule.deb", "Built-Using")
    sources = "glibc", "openssl", "mbedtls", "jansson", "libseccomp", "libcap2", "c-ares"
    sources += "nettle", "gmp"
    for source in *sources, "libarchive":
        assert f"{source} (= " in built_using
        assert f"{source} (= " in (docs / "copyright").read_text()
        assert "copyright" in (docs / f"third-party/{source}.copyright").read_text().lower()


@pytest.mark.skipif(os.geteuid() != 0, reason="dpkg needs root")
def test_installed_by_dpkg_it_runs_a_command_and_is_removed_whole(made, tmp_path):
    """In a mount namespace, where all that dpkg writes goes to memory and no systemd is seen."""
    script = f"""
        mount -t tmpfs tmpfs {tmp_path}
        mount -t tmpfs tmpfs /run
        for folder in etc usr var; do
            mkdir {tmp_path}/$folder {tmp_path}/$folder.work
            mount -t overlay overlay /$folder \\
                -o lowerdir=/$folder,upperdir={tmp_path}/$folder,workdir={tmp_path}/$folder.work
        done
        rm -f /var/lib/man-db/auto-update # or it would index every manual
        dpkg --install {made}/ampoule.deb >&2
        /usr/bin/ampoule {shlex.join(ANSWER)}
        setpriv --reuid=ampoule --regid=ampoule --clear-groups /usr/bin/ampoule {shlex.join(ANSWER)}
        dpkg --purge ampoule >&2
        find {tmp_path}/usr -name '*ampoule*' ! -type c
    """
    printed = run("unshare", "--mount", "--propagation=private", "sh", "-ec", script, cwd="/")
    assert printed == "42 cell\n" * 2
