"""Settings, errors, and keeping credentials out of sight."""

import logging
import re
import traceback

import ampoule
import pytest
from ampoule import errors
from e2e.test_https import make_certificate
from support.basics import ROOT
from support.meddler import meddler


def test_with_no_server_the_error_says_how_to_start_one():
    with pytest.raises(errors.ConfigurationError, match=r"ampoule init .*\n.*ampoule serve"):
        ampoule.Client()


@pytest.mark.parametrize(
    ("url", "settings", "words"),
    [
        ("127.0.0.1:1", {"token": "t"}, "must be like"),
        ("http://me:hunter2@127.0.0.1:1", {"token": "t"}, "no user"),
        ("http://127.0.0.1:1", {}, "AMPOULE_TOKEN_FILE must name"),
        ("http://127.0.0.1:1", {"token_file": "hunter2"}, "No such file"),
        ("http://127.0.0.1:1", {"token": "hunter2\nmore"}, "one line"),
        ("https://127.0.0.1:1", {"token": "t", "ca_file": __file__}, "AMPOULE_CA_FILE"),
        ("http://127.0.0.1:1", {"token": "t", "keepalive_seconds": 0}, "from 1 to"),
    ],
)
def test_a_bad_setting_is_named_and_not_quoted(url, settings, words):
    with pytest.raises(errors.ConfigurationError, match=words) as caught:
        ampoule.Client(url, **settings)
    assert "hunter2" not in f"{caught.value} {caught.value.__context__}"


def test_a_wrong_token_or_address_fails_clearly(server, dead_url):
    with ampoule.Client(token="wrong") as client, pytest.raises(errors.UnauthorizedError):
        client.pools()
    with (
        ampoule.Client(dead_url, retry_seconds=0) as client,
        pytest.raises(errors.UnavailableError, match=f"cannot reach {dead_url}"),
    ):
        client.pools()


@pytest.mark.parametrize(
    "answer", [(302, b""), (200, b"<html>"), (200, {"pools": [{}]}), (200, {})]
)
def test_a_strangers_answer_is_an_error_and_no_redirect_is_followed(server, answer):
    paths = []
    with (
        meddler(server, lambda _, path, __: paths.append(path) or answer) as env,
        ampoule.Client(env["AMPOULE_URL"]) as client,
        pytest.raises(errors.ProtocolError),
    ):
        client.pools()
    assert paths == ["/v1/pools"]


def test_loopback_takes_no_proxy(server, dead_url, monkeypatch):
    monkeypatch.setenv("no_proxy", "")
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, dead_url)
    with ampoule.Client(retry_seconds=0) as client:
        assert client.pool().name == "default"


def test_https_trusts_only_the_named_authority(serve, tmp_path, monkeypatch):
    tls = make_certificate(tmp_path, "api")
    serve(tls=tls)
    for authority in (None, make_certificate(tmp_path, "stranger")["certificate_file"]):
        with (
            ampoule.Client(ca_file=authority) as client,
            pytest.raises(errors.ConfigurationError, match="not trusted"),
        ):
            client.pools()
    monkeypatch.setenv("AMPOULE_CA_FILE", tls["certificate_file"])
    with ampoule.Client() as client, client.cell() as cell:
        assert cell.run(["cat"], stdin=bytes(300_000)).stdout == bytes(300_000)


def test_every_documented_error_code_has_an_exception():
    rows = re.findall(r"^\| [45]\d\d \| (.*?) \|", (ROOT / "docs/api.md").read_text(), re.MULTILINE)
    codes = set(re.findall(r"`(\w+)`", " ".join(rows)))
    assert len(codes) > 20
    assert {c for c in codes if type(errors.from_answer({"code": c})) is errors.ApiError} == set()


def test_no_repr_log_or_traceback_shows_a_credential(server, caplog):
    caplog.set_level(logging.DEBUG)
    shown = []

    def fails(call, *arguments):
        with pytest.raises((ampoule.AmpouleError, TypeError)) as caught:
            call(*arguments)
        report = traceback.TracebackException.from_exception(caught.value, capture_locals=True)
        shown.extend(report.format())

    def claim_and_lose_the_server():
        with client.cell() as cell, cell.start(["true"]) as command:
            shown.extend(repr(vars(each._inner)) + repr(each) for each in (client, cell, command))
            fails(cell.read_file, "absent")
            fails(cell.activate, object())
            server.kill()
            fails(cell.run, ["true"])

    with ampoule.Client(retry_seconds=0) as client:
        fails(claim_and_lose_the_server)
    text = "".join(shown) + caplog.text
    assert "/release" in text
    assert "send_request_headers" in text
    assert server.tenant.token not in text
    assert "swla1_" not in text
