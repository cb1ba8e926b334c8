"""The real sidecar with the real launcher under bubblewrap, and a stand-in control plane."""

import json
import os
import signal

import pytest
from support.basics import PATIENCE, wait_for
from support.fake_sidecar import Cell
from support.sidecar_rig import MIB

RESIDENT = """
import json, os, socket
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(os.environ["AMPOULE_SOCKET"])
    connection.sendall(b'{"type": "ready"}\\n')
    activation = json.loads(connection.makefile().readline())
    connection.sendall(json.dumps({"type": "result", "result": activation}).encode() + b"\\n")
"""


@pytest.fixture
def cell(rig, keys):
    """Has said hello."""
    made = Cell([keys["impostor"].certificate])
    (made.folder / "peer" / "certificate.pem").unlink()
    rig.flags["--channel"] = f"unix:{made.folder}/channel"
    rig.flags["--own-dir"], rig.flags["--peer-dir"] = made.folder / "peer", made.folder / "own"
    rig.control.enrolment["workdir"] = "/cell/workspace"
    wait_for((made.folder / "channel").exists, "the launcher to listen")
    rig.spawn(cell_pid=made.pid)
    rig.control.accept()
    yield made
    made.close()


def lease(control, **enrolment):
    control.enrol(**enrolment)
    assert control.wire.notice() == {"type": "ready"}
    control.bind()
    return control


@pytest.mark.usefixtures("cell")
def test_a_running_command_is_fed_and_collected_after_a_reconnect(rig):
    control, data = lease(rig.control), os.urandom(3 * MIB)
    assert control.run(argv=["cat"], stream_stdin=True, wait_ms=0).result() == {"running": True}
    control.reconnect()
    upload = control.open("stdin", command_id="one", offset=0, eof=True)
    upload.send(data)
    upload.finish()
    assert upload.result() == {}
    collected = control.open("collect", command_id="one")
    assert (collected.result()["exit_code"], collected.data) == (0, data)


@pytest.mark.usefixtures("cell")
def test_a_resident_gets_its_one_activation_and_no_credential(rig):
    control = lease(rig.control, resident=["python3", "-c", RESIDENT])
    for payload, error in ((1, None), (1, None), (2, "conflict")):
        assert control.call("activate", payload=payload, env={}).get("error") == error
    result = control.open("result")
    assert result.result() == {}
    seen = json.loads(result.data)
    assert (seen["payload"], seen["lease_id"]) == (1, control.lease["lease_id"])
    assert b"swla1_" not in result.data


@pytest.mark.usefixtures("cell")
def test_input_and_signals_for_a_command_that_has_ended_are_dropped(rig):
    control = lease(rig.control)
    assert control.run(stream_stdin=True).result()["exit_code"] == 0
    upload = control.open("stdin", command_id="one", offset=0, eof=True)
    upload.send(bytes(MIB))
    upload.finish()
    assert upload.result() == {}
    assert control.call("signal", command_id="one", signal=2) == {}


def test_a_frozen_launcher_is_killed_at_the_end(rig, cell):
    control = lease(rig.control)
    assert control.run().result()["exit_code"] == 0
    os.kill(cell.pid, signal.SIGSTOP)
    control.wire.notify("stop")
    assert rig.sidecar.wait(PATIENCE) == 0
    assert cell.exit_code() == 128 + signal.SIGKILL
