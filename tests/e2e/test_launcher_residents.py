"""Residents, and the socket on which evaluation code talks to the launcher."""

import json
import socket

import pytest
from support.basics import wait_for
from support.fake_sidecar import activation
from support.wire import WINDOW

MIB = 1 << 20
PYTHON = "/usr/bin/python3"
CONNECT = """
import json, os, socket, sys
connection = socket.socket(socket.AF_UNIX)
connection.connect(os.environ["AMPOULE_SOCKET"])
lines = connection.makefile("rw")
def say(**message):
    print(json.dumps(message), file=lines, flush=True)
"""


def with_resident(new_launcher, program):
    return new_launcher().connect().start(resident=[PYTHON, "-c", CONNECT + program])


def idle(new_launcher):
    """A started cell whose resident says nothing, so that the test can speak in its place."""
    return new_launcher().connect().start(resident=["sleep", "1000"])


def read_all(connection):
    with connection, connection.makefile("rb") as lines:
        return [json.loads(line) for line in lines]


def test_a_resident_gets_its_payload_and_its_first_result_counts(new_launcher):
    program = """
say(type="ready")
payload = json.loads(lines.readline())["payload"]
say(type="result", result=payload * 2)
say(type="result", result="second")
"""
    cell = with_resident(new_launcher, program)
    assert cell.wire.notice() == {"type": "ready"}
    early = cell.open("result")
    cell.activate(activation(payload="ab" * 200_000))
    assert early.result() == {}
    assert json.loads(early.data) == "ab" * 400_000
    cell.output("while pgrep python3; do sleep 0.01; done")
    assert cell.download("result") == early.data
    assert not cell.wire.notices


def test_a_result_that_fills_its_window_needs_no_more_credit(new_launcher):
    program = f"say(type='result', result='x' * {WINDOW - 2}); lines.readline()"
    cell = with_resident(new_launcher, program)
    download = cell.open("result", auto_grant=False)
    assert (download.result(), len(download.data)) == ({}, WINDOW)


def test_a_cell_is_ready_only_when_its_resident_says_so_and_only_once(new_launcher):
    cell = idle(new_launcher)
    assert cell.activate(None)["error"] == "bad_request"
    assert not cell.wire.notices
    with cell.dial("socket") as client:
        client.sendall(b'{"type":"ready"}\n{"type":"ready"}\n{"type":"result","result":null}')
    assert cell.download("result") == b"null"
    assert list(cell.wire.notices) == [{"type": "ready"}]


def test_a_resident_that_exits_early_is_reported_with_the_tail_of_its_stderr(new_launcher):
    program = r"""
sys.stdout.write("noise" * 1000000)
sys.stderr.buffer.write(b"\1" * 1000000 + b"\xff last words")
sys.exit(5)
"""
    cell = with_resident(new_launcher, program)
    notice = cell.wire.notice()
    assert (notice["type"], notice["exit_code"]) == ("resident_exited", 5)
    assert notice["stderr"].endswith("\1\ufffd last words")
    assert len(notice["stderr"]) == 4096
    assert cell.log == ""


def test_a_resident_that_cannot_start_is_reported(new_launcher):
    notice = new_launcher().connect().start(resident=["no-such-resident"]).wire.notice()
    assert notice["exit_code"] == 127
    assert "no-such-resident" in notice["stderr"]


def test_a_resident_that_exits_without_a_result_ends_the_wait_but_not_the_cell(new_launcher):
    cell = with_resident(new_launcher, "lines.readline(); sys.exit('gave up')")
    cell.open("result").cancel()
    waiting = cell.open("result")
    cell.activate(activation())
    assert waiting.result()["error"] == "no_result"
    assert "gave up" in waiting.result()["message"]
    assert cell.output("echo still") == "still\n"


def test_with_no_resident_there_is_no_result_until_a_command_gives_one(launcher):
    assert launcher.download("result") == "no_result"
    launcher.output([PYTHON, "-c", CONNECT + "say(type='result', result=[1])"])
    assert launcher.download("result") == b"[1]"


def test_early_late_and_half_closed_clients_all_read_the_same_activation(new_launcher):
    cell = idle(new_launcher)
    deaf, early, half_closed = (cell.dial("socket") for _ in range(3))
    half_closed.shutdown(socket.SHUT_WR)
    message = activation(payload="line\nbreak" * 90_000)
    assert cell.activate(message) == {}
    for client in (early, half_closed, cell.dial("socket")):
        with client, client.makefile("rb") as lines:
            assert json.loads(lines.readline()) == message
    deaf.close()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        pytest.param(b"nonsense\n", "JSON", id="not-json"),
        pytest.param(b'{"type":"other"}\n', "type", id="unknown-type"),
        pytest.param(b'{"type":"result"}\n', "result", id="no-result"),
        pytest.param(b"[" * 100 + b"\n", "nested", id="nesting"),
        pytest.param(b"x" * (MIB + 1025), "line", id="long-line"),
        pytest.param(b'{"type":"result","result":"%b"}\n' % (b"x" * MIB), "result", id="large"),
    ],
)
def test_a_bad_line_is_answered_with_its_cause_and_counts_for_nothing(new_launcher, line, cause):
    cell = idle(new_launcher)
    client = cell.dial("socket")
    client.sendall(line)
    (error,) = read_all(client)
    assert error["type"] == "error"
    assert cause in error["message"]
    largest = b'"%b"' % (b"x" * (MIB - 2))
    with cell.dial("socket") as client:
        client.sendall(b'{"type":"result","result":%b}\n' % largest)
    assert cell.download("result") == largest


def test_a_client_past_the_limit_is_refused_until_another_leaves(launcher):
    def first_message():
        with launcher.dial("socket") as client, client.makefile("rb") as lines:
            return json.loads(lines.readline())

    clients = [launcher.dial("socket") for _ in range(32)]
    assert all(client.recv(1) == b"{" for client in clients)
    assert "clients" in first_message()["message"]
    for client in clients:
        client.close()
    wait_for(lambda: first_message()["type"] == "activation", "a free place")
