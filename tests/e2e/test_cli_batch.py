"""`ampoule batch`: task files, results, Ctrl-C and --resume."""

import base64
import gzip
import json
import os
import tempfile

import pytest
from support.basics import PATIENCE, wait_for
from support.cli import by_id, read_until, shell
from support.server import pool

GOOD = b'{"id": "1", "argv": ["true"]}\n'


def earlier(task_id, **fields):
    result = {"id": task_id, "exit_code": 0, "stdout": "earlier", "provider_absent": True}
    return json.dumps(result | fields) + "\n"


def test_a_task_never_meets_what_the_last_one_of_its_job_left_running(cli):
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as lock:
        os.chmod(lock.name, 0o644)
        # Its memory keeps the holder of the lock alive for a while after it is killed.
        hog = "import os, time; b = b'1' * 10**8; os.close(1); os.close(2); time.sleep(600)"
        script = f'exec 9<{lock.name}; flock -n 9 && : $(python3 -c "{hog}" 2>&1 &)'
        tasks = cli.write_tasks([shell(str(number), script) for number in range(6)])
        done = cli("batch", tasks, "--jobs", "1", "--mount", lock.name)
    assert [each["exit_code"] for each in by_id(done.stdout).values()] == [0] * 6


def test_each_task_gets_a_fresh_cell_and_its_own_exit_code(any_cli):
    tasks = [
        shell("all", 'cat - a/b; echo "$K" >&2', stdin="in ", files={"a/b": "é\0"}, env={"K": "v"}),
        shell("litter", "echo x > /tmp/x; echo x > x; exit 9"),
        shell("clean", "ls -A . /tmp/x 2>/dev/null"),
        shell("slow", "echo so far; sleep 999", timeout_seconds=2),
        shell("binary", r"printf '\377'"),
        shell("large", "wc -c", stdin="\x01" * 5_000_000),
        shell("flood", "head -c 11000000 /dev/zero | tr '\\0' x"),
        {"id": "absent", "argv": ["no-such-program"]},
    ]
    results = any_cli.batch(tasks, "--jobs", "2")
    assert any_cli.leftovers() == []
    assert len({result["cell_id"] for result in results.values()}) == len(tasks)
    figures = [results["all"].pop(key) for key in ("duration_ms", "cpu_ms", "peak_memory_bytes")]
    assert all(type(figure) is int for figure in figures)
    assert results["all"] | {"cell_id": "", "lease_id": ""} == {
        "image": None,
        "image_digest": None,
        "id": "all",
        "exit_code": 0,
        "timed_out": False,
        "stdout": "in é\0",
        "stderr": "v\n",
        "stdout_truncated": False,
        "stderr_truncated": False,
        "output_open": False,
        "out_of_memory": False,
        "cell_id": "",
        "lease_id": "",
        "state": "destroyed",
        "provider_absent": True,
    }
    assert results["litter"]["exit_code"] == 9
    assert "x" not in results["clean"]["stdout"]
    assert (results["slow"]["timed_out"], results["slow"]["stdout"]) == (True, "so far\n")
    assert base64.b64decode(results["binary"]["stdout_base64"]) == b"\xff"
    assert results["large"]["stdout"] == "5000000\n"
    assert results["flood"]["stdout_truncated"]
    assert (results["absent"]["exit_code"], results["absent"]["spawn_error"]) == (127, "not_found")


CLEAN = '{"id": "7", "argv": ["echo", "é", "5"], "timeout_seconds": 50}\n'
SPELLINGS = {
    "mark": CLEAN.encode("utf-8-sig"),
    "crlf and blank lines": f"\n \n{CLEAN}\t\n".replace("\n", "\r\n").encode(),
    "no last newline": CLEAN.strip().encode(),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16, big-endian": f"\ufeff{CLEAN}".encode("utf-16-be"),
    "numbers": '{"id": 7, "argv": ["echo", "é", 5], "timeout_seconds": "50.0"}'.encode(),
    "a data frame's": '{"id": 7.0, "argv": ["echo", "é", "5"], "env": null}'.encode(),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_file_as_people_save_it_gives_the_clean_result(cli, spelling):
    done = cli("batch", "-", input=SPELLINGS[spelling])
    assert done.returncode == 0, done.stderr
    assert by_id(done.stdout)["7"]["stdout"] == "é 5\n"


@pytest.mark.parametrize(
    ("line", "said"),
    [
        (b'{"id": 1, "argv": ["x"]}', 'duplicate id "1", first used on line 1'),
        (
            b'{"id": "2", "argv": ["x"], "stdni": ""}',
            "stdni is not a field of a task; did you mean",
        ),
        (b'{"argv": ["x"]}', "id is missing"),
        (b'{"id": "", "argv": ["x"]}', "id must be"),
        (b'{"id": "2"}', "argv is missing"),
        (b'{"id": "2", "argv": "ls -l"}', "argv must be an array"),
        (b'{"id": "2", "argv": []}', "argv must not be empty"),
        (b'{"id": "2", "argv": ["x", 1.10]}', "argv must hold only strings"),
        (b'{"id": "2", "argv": ["\\u0000"]}', "argv must not hold a NUL"),
        (b'{"id": "2", "argv": ["%s"]}' % (b"x" * 200_000), "argv is too large"),
        (b'{"id": "2", "argv": ["x"], "env": {"A=": ""}}', "env has a name"),
        (b'{"id": "2", "argv": ["x"], "files": {"f": 1}}', "files must map"),
        (b'{"id": "2", "argv": ["x"], "timeout_seconds": 0}', "timeout_seconds must be"),
        (b'{"id": "2", "argv": ["x"], "timeout_seconds": "1,5"}', "timeout_seconds must be"),
        (b'{"id": "2", "argv": ["x"], "artifacts": ["../x"]}', "artifacts has a path"),
        (b'{"id": "2", "argv": ["x"], "pool": "gpu"}', "there is no pool gpu; the pools are: def"),
        (b'{"id": "2", "argv": ["x"], "timeout_seconds": 1e6}', "the timeout needs a lease"),
        (b'{"id": "2", "id": "3"}', "the JSON has a duplicate key"),
        (b'{"id": "\xe9"}', "the JSON is not valid UTF-8"),
        (b'{"id": "2",', "the JSON ends too early"),
        (b"[]", "this is a JSON array"),
        (b"id,argv", "this line does not start with {"),
        (b"// a comment", "JSON has no comments"),
        (b"```json", "remove the Markdown fence"),
        (b"{", "this object goes on over several lines"),
        (b'{"id": "2"},', "remove the comma after the object"),
        (b'{"id": "2",}', "not valid JSON, which has no comma before a }"),
        (b"{'id': '2'}", "not valid JSON, which has no single quotes"),
        ("{“id”: 2}".encode(), "not valid JSON: replace the curly quotes"),
        (b'{"id": "2"}{"id": "3"}', "not valid JSON: two objects need a line break"),
        (b'{"id": "2", "argv": ["x"], "pool": " default"}', "pool must be 1 to 63 of"),
        (b'{"id": NaN}', "not valid JSON, which has no NaN"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_task_is_named_before_anything_runs_or_changes(cli, line, said):
    (cli.cwd / "tasks.jsonl").write_bytes(GOOD + b"\n" + line + b"\n")
    done = cli("batch", "tasks.jsonl", "--out", "out")
    assert done.returncode != 0
    assert f"tasks.jsonl:3: {said}" in done.stderr.decode()
    assert not (cli.cwd / "out").exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"\n", b"no tasks"),
        (gzip.compress(GOOD), b"zcat"),
        (b"\xff\xfe\x00\xd8", b"UTF-16"),
        (CLEAN.encode("utf-16-le"), b"stdin: the file holds NUL bytes"),
    ],
    ids=["empty", "gzip", "broken UTF-16", "UTF-16 with no mark"],
)
def test_what_is_not_a_task_file_is_refused(cli, content, said):
    done = cli("batch", "-", input=content)
    assert (done.returncode, said in done.stderr) == (2, True)


def test_resume_runs_what_is_missing_and_leaves_one_line_for_each_task(cli):
    out = cli.cwd / "out"
    kept = earlier("done") + earlier("failed", exit_code=1) + earlier("not in this file")
    out.write_text(earlier("lost", exit_code=None, error="cell_lost") + kept + earlier("torn")[:20])
    tasks = [shell(name, "printf now") for name in ("done", "failed", "lost", "torn", "new")]
    cli.batch(tasks, "--out", "out", "--resume")
    assert out.read_text().startswith(kept)
    rerun = [name for name, result in by_id(out.read_text()).items() if result["stdout"] == "now"]
    assert sorted(rerun) == ["lost", "new", "torn"]

    complete = out.read_text()
    out.write_text(complete.removesuffix("\n"))
    cli.batch(tasks, "--out", "out", "--resume")
    assert out.read_text() == complete
    assert sorted(path.name for path in cli.cwd.iterdir()) == ["out", "tasks.jsonl"]


@pytest.mark.parametrize(
    ("content", "words", "said"),
    [
        (earlier("1"), [], b"add --resume"),
        (GOOD.decode(), ["--resume"], b"out:1: this line is not a result"),
        ("notes", ["--resume"], b"out:1: this line is not a result"),
        ('{"id\n' + earlier("1"), ["--resume"], b"out:1: this line is not a result"),
        (earlier("1") * 2, ["--resume"], b"out:2: this is a second result"),
        (earlier("1", exit_code=None, error="x"), ["--resume", "--pool", "gpu"], b"no pool gpu"),
    ],
)
def test_an_earlier_file_is_never_lost(cli, content, words, said):
    (cli.cwd / "out").write_text(content)
    done = cli("batch", "-", "--out", "out", *words, input=GOOD)
    assert (done.returncode, said in done.stderr) == (1, True), done.stderr
    assert (cli.cwd / "out").read_text() == content


def test_ctrl_c_keeps_what_is_done_and_leaves_no_cell(any_cli):
    out = any_cli.cwd / "out"
    tasks = [shell("quick", "true")] + [shell(f"slow-{n}", "sleep 999") for n in range(9)]
    if server := any_cli.server:  # whose four cells may all go to slow tasks
        server.apply(pools=[*server.config["pools"], pool("quick", warm=0)])
        tasks[0]["pool"] = "quick"
    words = ("batch", any_cli.write_tasks(tasks), "--jobs", "6", "--out", "out")
    process, terminal = any_cli.start_on_terminal(*words)
    with terminal:
        read_until(terminal, b"] 1/10")
        assert list(by_id(out.read_text())) == ["quick"]
        assert b"another batch is writing" in any_cli(*words, "--resume").stderr
        terminal.write(b"\x03")
        read_until(terminal, b"9 did not finish")
        assert process.wait(PATIENCE) == 130
    assert any_cli.leftovers() == []
    assert list(by_id(out.read_text())) == ["quick"]


def test_a_closed_stdout_stops_the_batch(cli):
    tasks = [shell("quick", "true"), shell("slow", "sleep 999")]
    reader, writer = os.pipe()
    os.close(reader)
    process = cli.start("batch", cli.write_tasks(tasks), "--jobs", "2", stdout=writer)
    os.close(writer)
    assert process.wait(PATIENCE) == 1
    assert b"stdout: cannot write" in process.stderr.read()
    assert cli.leftovers() == []


def test_kill_9_leaves_nothing_behind(cli):
    tasks = [shell("quick", "true")] + [shell(str(n), "sleep 999") for n in range(4)]
    process = cli.start("batch", cli.write_tasks(tasks), "--jobs", "2")
    read_until(process.stdout, b"quick")
    process.kill()
    wait_for(lambda: cli.leftovers() == [], "the clean-up")


def test_away_from_a_terminal_it_says_only_the_summary(cli):
    done = cli("batch", cli.write_tasks([shell("a", "true"), shell("b", "false")]))
    (line,) = done.stderr.decode().splitlines()
    assert line.endswith("1 exited 0, 1 exited otherwise; 2 of 2 cells proven gone")
