"""Commands and residents, through the client."""

import asyncio
import io
import os
import signal

import ampoule
import pytest
from ampoule import errors
from support.meddler import meddler
from support.server import pool

EVERY_BYTE = bytes(range(256))


def test_a_result_has_exact_bytes_and_says_how_the_command_ended(cell):
    script = r'printf "\377\000$PWD $A"; printf é >&2; exit 3'
    result = cell.run(["sh", "-c", script], cwd="/tmp", env={"A": "b"})
    assert (result.exit_code, result.stdout, result.stderr) == (3, b"\xff\0/tmp b", "é".encode())

    result = cell.run(["sh", "-c", "echo so far; sleep 777"], timeout=2)
    assert (result.timed_out, result.text) == (True, "so far\n")
    result = cell.run(["echo", "too long"], max_output_bytes=3)
    assert (result.stdout, result.stdout_truncated, result.stdout_bytes) == (b"too", True, 9)
    assert cell.run(["no-such-program"], stdin=EVERY_BYTE).spawn_error == "not_found"


def test_a_mistaken_command_is_refused(cell):
    with pytest.raises(TypeError, match="must be a list"):
        cell.run("echo hello")
    with pytest.raises(errors.InvalidRequestError, match="timeout_seconds"):
        cell.run(["true"], timeout=0)
    with pytest.raises(TypeError, match="not str"):
        cell.run(["cat"], stdin=io.StringIO("text"))
    first = cell.run(["date", "+%N"], command_id="once")
    assert cell.run(["date", "+%N"], command_id="once") == first
    with pytest.raises(errors.ConflictError):
        cell.run(["true"], command_id="once")


def test_stdin_takes_text_bytes_files_and_iterables(cell):
    large = os.urandom(3_000_000)
    assert cell.run(["cat"], stdin="é\n").text == "é\n"
    assert cell.run(["cat"], stdin=EVERY_BYTE).stdout == EVERY_BYTE
    assert cell.run(["cat"], stdin=io.BytesIO(large)).stdout == large
    assert cell.run(["head", "-c", "3"], stdin=iter(lambda: b"endless", None)).stdout == b"end"


def test_a_source_that_fails_kills_the_command_before_it_sees_the_end(cell):
    def broken():
        yield b"half"
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        cell.run(["sh", "-c", "cat; touch saw-the-end"], stdin=broken())
    assert not cell.run(["sh", "-c", "while pgrep -x cat; do :; done"], timeout=30).timed_out
    assert cell.list_directory() == []


def test_output_is_live_and_signals_arrive(cell):
    script = 'trap "echo bye >&2; exit 7" TERM; read a; echo "got $a"; while :; do sleep 0.02; done'
    with cell.start(["sh", "-c", script], stream_stdin=True) as command:
        command.write("it\n")
        assert command.read() == ampoule.Output("stdout", b"got it\n")
        command.signal(signal.SIGTERM)
        assert b"".join(out.data for out in command if out.stream == "stderr").endswith(b"bye\n")
        assert command.wait().exit_code == 7


def test_live_output_has_no_cap_and_leaving_its_block_kills(cell):
    with cell.start(["head", "-c", "12000000", "/dev/zero"]) as command:
        assert sum(len(output.data) for output in command) == 12_000_000
    with cell.start(["yes"]) as command:
        assert command.read().data.startswith(b"y\n")
    assert command.wait().exit_code == 137
    with cell.start(["no-such-program"]) as command:
        assert command.wait().spawn_error == "not_found"


def test_lost_output_is_an_error(server):
    def drop_first_line(method, path, reply):
        return (200, reply.body.split(b"\n", 1)[1]) if path.endswith("/output") else reply

    with (
        meddler(server, drop_first_line) as env,
        ampoule.Client(env["AMPOULE_URL"]) as client,
        client.cell() as cell,
        cell.start(["echo", "gone"]) as command,
        pytest.raises(errors.StreamBrokenError, match="5 bytes"),
    ):
        command.wait()


def test_a_quiet_stream_outlives_a_restart(server, cell):
    with cell.start(["cat"], stream_stdin=True) as command:
        for word in (b"before", b"after"):
            command.write(word)
            assert command.read().data == word
            server.kill()
            server.start()
        command.close_stdin()
        assert command.wait().exit_code == 0


@pytest.mark.anyio
async def test_a_cancelled_call_kills_its_command(server):
    async with ampoule.AsyncClient() as client, client.cell() as cell:
        call = asyncio.create_task(cell.run(["sh", "-c", "setsid sleep 777 & wait"]))
        await cell.run(["sh", "-c", "until pgrep -x sleep; do :; done"])
        call.cancel()
        await asyncio.wait([call])
        gone = await cell.run(["sh", "-c", "while pgrep -x sleep; do :; done"], timeout=30)
        assert (call.cancelled(), gone.timed_out) == (True, False)


def test_a_resident_gets_the_activation_and_its_result_comes_back(serve):
    resident = (
        "import json, os, socket, time\n"
        "s = socket.socket(socket.AF_UNIX); s.connect(os.environ['AMPOULE_SOCKET'])\n"
        "f = s.makefile('rw'); print('{\"type\": \"ready\"}', file=f, flush=True)\n"
        "payload = json.loads(f.readline())['payload']\n"
        "while not os.path.exists('go'): time.sleep(0.02)\n"
        "print(json.dumps({'type': 'result', 'result': payload[0]}), file=f, flush=True)\n"
    )
    serve(pool(resident=["python3", "-c", resident]))
    with ampoule.Client() as client:
        for answer in ({"n": 42}, None):
            with client.cell() as cell:
                cell.activate([answer], env={"A": "b"})
                with pytest.raises(errors.ConflictError):
                    cell.activate("another")
                with pytest.raises(TimeoutError):
                    cell.result(timeout=0)
                cell.run(["sh", "-c", 'test "$A" = b && touch go'])
                assert cell.result() == answer


def test_a_cell_with_no_resident_has_no_result(cell):
    cell.activate()
    with pytest.raises(errors.NoResultError):
        cell.result()
