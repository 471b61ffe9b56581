import gzip
import shutil
import ssl
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from evalake.errors import CallError, SettingError, Stopped
from evalake.models import transport
from evalake.models.model import Model
from evalake.models.spec import ModelSpec
from evalake.models.transport import Address
from evalake.records import Message
from tests.models.support import in_session, outcomes, post
from tests.support.service import DROP, Response, Service, error_reply, in_turn

pytestmark = pytest.mark.usefixtures("short_waits")


def test_server_errors_and_broken_connections_are_retried():
    cut_short = Response(iter([b"{"]), headers={"Content-Length": 50})
    with Service(in_turn(error_reply(500), DROP, cut_short, {"reply": "Hi"})) as service:
        reply = post(service.url)

    assert (reply.status, reply.body, len(service.requests)) == (200, b'{"reply": "Hi"}', 4)
    assert reply.headers["CONTENT-TYPE"] == "application/json"


def test_waiting_counts_toward_neither_latency_nor_the_timeout():
    throttled = error_reply(429, headers={"Retry-After": "1"})
    with Service(in_turn(throttled, {})) as service:
        assert post(service.url, timeout_s=0.9).latency_ms < 900


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        (error_reply(429, headers={"Retry-After": "50000"}), "50,000 s"),
        (error_reply(429, type="insufficient_quota"), "out of quota"),
    ],
)
def test_a_limit_that_will_not_lift_stops_every_call(reply, why):
    with Service(in_turn(reply)) as service:
        address = Address(service.url)
        results = in_session(lambda s: outcomes(lambda i: s.post(address, b"{}"), 5, 1))

    assert all(isinstance(result, Stopped) and why in str(result) for result in results)
    assert len(service.requests) == 1


def test_the_timeout_covers_a_trickling_reply():
    def trickle():
        while not service.closing.wait(0.01):
            yield b" "

    with Service(lambda _: trickle()) as service, pytest.raises(CallError, match="timed out"):
        post(service.url, timeout_s=0.1, retries=0)


@pytest.mark.parametrize(
    "reply",
    [
        Response(b"x" * 200_000),
        Response(gzip.compress(b"x" * 200_000), headers={"Content-Encoding": "gzip"}),
    ],
)
def test_a_reply_past_the_size_limit_is_refused(reply, monkeypatch):
    with Service(in_turn(reply)) as service:
        assert post(service.url).body == b"x" * 200_000
        monkeypatch.setattr(transport, "MAX_REPLY_BYTES", 100_000)
        with pytest.raises(CallError, match="is over"):
            post(service.url)

    assert len(service.requests) == 2


def test_a_packed_reply_is_read_whole_or_not_at_all():
    packed = gzip.compress(b"Yes, ") + gzip.compress(b"it is guaranteed")
    replies = (
        Response(body, headers={"Content-Encoding": "gzip"}) for body in (packed, packed[:-12])
    )

    with Service(in_turn(*replies)) as service:
        assert post(service.url).body == b"Yes, it is guaranteed"
        with pytest.raises(CallError, match="broke"):
            post(service.url, retries=0)


def test_a_long_header_does_not_make_an_answer_be_bought_again():
    with Service(
        in_turn(Response("Hello", headers={"Set-Cookie": "a=" + "x" * 20_000}))
    ) as service:
        assert post(service.url).body == b"Hello"


def test_calls_in_flight_are_bounded_over_all_services():
    running, peaks = set(), []

    def slowly(request):
        running.add(threading.get_ident())
        peaks.append(len(running))
        time.sleep(0.01)
        running.remove(threading.get_ident())
        return {}

    with Service(slowly) as service:
        addresses = [Address(f"{service.url}/{i}") for i in range(4)]
        in_session(
            lambda s: outcomes(lambda i: s.post(addresses[i % 4], b"{}"), 20, 20), concurrency=3
        )

    assert len(peaks) == 20
    assert max(peaks) <= 3


def test_a_redirect_is_followed_only_within_the_service():
    with Service(in_turn({})) as other:
        moves = {"/chat": "/chat/", "/away": other.url}

        def serve(request):
            to = moves.get(request.path)
            return Response(status=307, headers={"Location": to}) if to else request.body

        with Service(serve) as service:
            assert post(f"{service.url}/chat", {"X-Key": "k"}).body == b"{}"
            with pytest.raises(CallError, match=f"redirects to {other.url}"):
                post(f"{service.url}/away", {"X-Key": "k"})

    assert other.requests == []


def test_a_redirect_within_the_service_keeps_the_login_in_the_url():
    def serve(request):
        moved = Response(status=307, headers={"Location": f"{service.url}/chat/"})
        return moved if request.path == "/chat" else {}

    with Service(serve) as service:
        post(service.url.replace("//", "//me:a%40b@") + "/chat")

    assert [each.headers["authorization"] for each in service.requests] == ["Basic bWU6YUBi"] * 2


def test_a_closed_port_is_named_without_the_secrets_in_its_url():
    with Service(in_turn({})) as service:
        url = service.url.replace("//", "//me:hunter2@") + "/chat?key=abc123"

    with pytest.raises(CallError, match=f"cannot connect to {service.url}/chat: ") as caught:
        post(url)

    assert "hunter2" not in str(caught.value)
    assert "abc123" not in str(caught.value)


def test_proxy_settings_are_honoured(monkeypatch):
    with Service(in_turn("proxy")) as proxy, Service(in_turn("direct")) as service:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert post(service.url + "/chat").body == b"proxy"
        monkeypatch.setenv("NO_PROXY", "localhost, 127.0.0.1")
        assert post(service.url + "/chat").body == b"direct"

    assert [request.path for request in proxy.requests] == [service.url + "/chat"]


def test_a_proxy_gets_the_login_in_its_url(monkeypatch):
    with Service(in_turn("proxy")) as proxy, Service(in_turn("direct")) as service:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:a%40b@"))
        post(service.url)

    assert proxy.requests[0].headers["proxy-authorization"] == "Basic bWU6YUBi"  # me:a@b


def test_a_proxys_error_page_does_not_show_its_login(monkeypatch):
    def refuse(request):
        return Response(f"Denied: {request.headers['proxy-authorization']}", 403)

    with Service(refuse) as proxy, Service(in_turn("direct")) as service:
        monkeypatch.setenv("HTTP_PROXY", proxy.url.replace("//", "//me:of-the-proxy@"))
        with pytest.raises(CallError, match="Denied") as caught:
            post(service.url)

    assert proxy.requests[0].headers["proxy-authorization"] not in str(caught.value)


def test_a_proxy_that_is_down_is_not_taken_for_the_service(monkeypatch):
    with Service(in_turn("direct")) as service:
        with Service(in_turn("proxy")) as proxy:
            monkeypatch.setenv("HTTP_PROXY", proxy.url)
        with pytest.raises(CallError, match="cannot connect to the proxy"):
            post(service.url)


def test_escapes_in_a_url_are_sent_as_written_since_they_may_be_signed():
    with Service(in_turn({})) as service:
        post(f"{service.url}/v1%3A0/caf\u00e9 x?sig=a%2Fb%3D&to=a+b#part")

    assert service.requests[0].path == "/v1%3A0/caf%C3%A9%20x?sig=a%2Fb%3D&to=a+b"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_certificates_are_verified_against_the_environments_authorities(tmp_path, monkeypatch):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key"
    command += " -out cert -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    with Service(in_turn("secure"), tls=tls) as service:
        with pytest.raises(CallError, match="is not trusted"):
            post(service.url)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        assert post(service.url).body == b"secure"


@pytest.mark.parametrize("url", ["localhost:8000", "ftp://host/x", "http://", "http://h:99999", ""])
def test_a_bad_url_is_refused_before_any_call(url):
    with pytest.raises(SettingError, match="is not a URL"):
        Address(url)


def test_a_header_cannot_smuggle_another():
    with pytest.raises(SettingError, match='"X-Shop" holds a line break'):
        Address("http://127.0.0.1", {"X-Shop": "a\r\nX-Admin: 1"})


@pytest.mark.parametrize("name", ["openai/local", "anthropic/local"])
def test_no_call_to_the_faulty_mock_is_lost_or_paid_twice(name):
    script = Path(__file__).parents[2] / "benchmarks" / "mock_service.py"
    command = [sys.executable, script, "--rate-500", "0.1", "--rate-drop", "0.1"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as mock:
        try:
            url = mock.stdout.readline().strip()
            model = Model(ModelSpec(model=name, base_url=url))

            def ask(session, i):
                return model.complete(session, [Message("user", f"Q{i}?")], role="target")

            results = in_session(lambda s: outcomes(lambda i: ask(s, i), 200, 16))
            stats = post(f"{url}/stats").body
        finally:
            mock.terminate()

    assert [each.message.content.split()[0] for each in results] == [f"Q{i}?" for i in range(200)]
    assert b'"billed":200,"repeated":0' in stats
