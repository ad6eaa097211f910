import gzip
import logging
import ssl
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest
import trustme

from helpers import CUTOFF, fetch, hit, ledger, raw, search
from hermes_backsearch import backsearch_client
from hermes_backsearch.archive.base import deadline
from hermes_backsearch.archive.host import hermes
from standin.archive import KEY, Archive


@pytest.fixture
def pauses(monkeypatch):
    slept = []
    monkeypatch.setattr(backsearch_client, "FIRST_BACKOFF_SECONDS", 0.5)
    monkeypatch.setattr(deadline.Deadline, "sleep", lambda self, seconds: slept.append(seconds))
    return slept


@pytest.mark.parametrize(
    ("response", "code", "requests", "words"),
    [
        (httpx.Response(401), "key_rejected", 1, "OPENREWARD_API_KEY"),
        (httpx.Response(403), "key_rejected", 1, "OPENREWARD_API_KEY"),
        (httpx.Response(403, headers={"x-proxy-error": "blocked-by-allowlist"}), "unavailable", 1, "proxy"),
        (httpx.Response(402), "balance_exhausted", 1, "https://openreward.ai/"),
        (httpx.Response(402), "balance_exhausted", 1, "Stop calling"),
        (httpx.Response(400, json={"message": "Too odd. " * 900}), "request_rejected", 1, "Too odd."),
        (httpx.Response(422, json={"detail": [{"msg": "k is large"}]}), "request_rejected", 1, "k is large"),
        (httpx.Response(429), "rate_limited", 4, "429"),
        *(
            (httpx.Response(status), "unavailable", 4, str(status))
            for status in (408, 500, 502, 503, 504, 520, 524)
        ),
        (httpx.Response(403, text="<html>Access denied</html>"), "unavailable", 1, "gateway"),
        (httpx.Response(501), "unavailable", 1, "501"),
        (httpx.Response(200, text="<html>Sign in</html>"), "bad_response", 1, "JSON"),
        (httpx.Response(200, json=[]), "bad_response", 1, "JSON"),
        (httpx.Response(200, text="[" * 200_000), "bad_response", 1, "JSON"),
        (httpx.Response(200, json={"result": False}), "bad_response", 1, "has no"),
        (httpx.Response(200, json={"hits": [{}], "text": 5}), "bad_response", 1, "could not be used"),
        *(
            (fault, "unavailable", 4, fault.__name__)
            for fault in (httpx.ConnectError, httpx.ReadTimeout, httpx.ProxyError, httpx.RemoteProtocolError)
        ),
    ],
)
@pytest.mark.parametrize("call", [search, fetch])
def test_a_failure_has_its_code_and_never_looks_like_no_news(service, call, response, code, requests, words):
    route = service[call.__name__]
    route.side_effect = (lambda request: response) if isinstance(response, httpx.Response) else response
    result = call()
    assert set(result) == {"success", "error", "code"}
    assert (result["success"], result["code"], route.call_count) == (False, code, requests)
    assert words in result["error"]
    assert "not a sign that there was no news" in result["error"]
    assert " again" in result["error"]
    assert len(result["error"]) < 600


def test_retries_back_off_with_jitter(service, pauses):
    service["search"].side_effect = [*[httpx.Response(504)] * 3, httpx.Response(200, json={"hits": [hit()]})]
    assert search()["success"]
    assert pauses == pytest.approx([0.5, 1, 2], rel=0.26)
    assert pauses != [0.5, 1, 2]
    assert ledger()[0]["billed"] == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(service, pauses, as_date):
    value = format_datetime(datetime.now(UTC) + timedelta(seconds=40), usegmt=True) if as_date else "40"
    busy = httpx.Response(429, headers={"retry-after": value})
    service["search"].side_effect = [busy, httpx.Response(200, json={"hits": []})]
    assert search()["success"]
    assert pauses == [pytest.approx(40, abs=10 if as_date else 0)]


def test_a_retry_after_beyond_the_deadline_fails_at_once(service, pauses):
    service["search"].respond(429, headers={"retry-after": "91"})
    assert (search()["code"], service["search"].call_count, pauses) == ("rate_limited", 1, [])


def test_the_key_does_not_follow_an_http_redirect(archive):
    with Archive() as elsewhere:
        archive.intercept = lambda handler, body: (
            not handler.reply(307, b"", {"location": elsewhere.url + "/search"})
        )
        assert search()["code"] == "bad_response"
        assert elsewhere.requests == []


@pytest.mark.parametrize("status", [200, 400])
def test_an_echoed_key_reaches_no_result_log_or_file(service, tmp_path, caplog, status):
    caplog.set_level(logging.DEBUG)
    late = hit(KEY, crawl_date="2026-02-01")
    service["search"].respond(status, json={"message": f"Bad {KEY}", "hits": [hit(title=KEY), late]})
    result = search(query=f"what is {KEY}")
    assert "[redacted]" in str(result)
    assert KEY not in str(result) + caplog.text
    assert [path for path in tmp_path.rglob("store*") if KEY.encode() in path.read_bytes()] == []


@pytest.mark.parametrize("compressed", [False, True])
def test_reading_stops_at_20_mb(service, compressed):
    read = []

    class Endless(httpx.SyncByteStream):
        def __iter__(self):
            while len(read) < 100:
                read.append(1)
                yield gzip.compress(b" " * 30_000_000) if compressed else b" " * 1_000_000

    headers = {"content-encoding": "gzip"} if compressed else {}
    service["search"].side_effect = lambda request: httpx.Response(200, headers=headers, stream=Endless())
    assert "over 20 MB" in search()["error"]
    assert len(read) == (1 if compressed else 21)


def test_a_compressed_reply_is_read(archive):
    packed = gzip.compress(raw({"hits": [hit()]}))
    archive.intercept = lambda handler, body: not handler.reply(200, packed, {"content-encoding": "gzip"})
    assert search()["hits"] == [hit()]


@pytest.mark.parametrize(
    "start", [b"HTTP/1.1 200 OK\r\ncontent-length: 99999\r\n\r\n", b"HTTP/1.1 200 OK\r\nx: "]
)
def test_the_deadline_holds_against_a_server_that_drips(archive, monkeypatch, start):
    def drip(handler, body):
        handler.connection.sendall(start)
        while not archive.stopped.wait(0.02):
            handler.connection.sendall(b"x")
        return True

    archive.intercept = drip
    monkeypatch.setattr(deadline, "CALL_SECONDS", 0.5)
    result = search()
    assert result["code"] == "unavailable"
    assert "within 0.5 seconds" in result["error"]


def test_an_interrupt_ends_a_call_that_the_server_is_holding(archive, monkeypatch):
    caller = threading.current_thread()
    archive.intercept = lambda handler, body: archive.stopped.wait()
    monkeypatch.setattr(
        hermes, "is_interrupted", lambda: threading.current_thread() is caller and bool(archive.requests)
    )
    assert search()["code"] == "interrupted"


def test_calls_from_many_threads_share_a_connection(archive):
    for n in range(5):
        thread = threading.Thread(target=search, kwargs={"query": f"rate {n}"})
        thread.start()
        thread.join()
    assert (archive.billed, archive.connections) == (5, 1)


def test_cookies_are_not_passed_between_calls(service):
    service["search"].respond(json={"hits": []}, headers={"set-cookie": "account=1"})
    search()
    search()
    assert "cookie" not in service["search"].calls[1].request.headers


def test_https_proxy_is_used(env, archive):
    env(
        HTTPS_PROXY=archive.url.replace("//", "//me:hunter2@"),
        OPENREWARD_SEARCH_URL="https://archive.example",
    )
    result = search()  # the stand-in is no proxy, and refuses the CONNECT
    assert (result["code"], archive.connections) == ("unavailable", 4)
    assert "ProxyError" in result["error"]
    assert "hunter2" not in result["error"]


def test_no_request_is_made_after_an_interrupt(service, monkeypatch):
    """The pause is an hour, so the thread ends only if the interrupt wakes it."""
    monkeypatch.setattr(deadline, "CALL_SECONDS", 10_000)
    service["search"].respond(429, headers={"retry-after": "3600"})
    monkeypatch.setattr(hermes, "is_interrupted", lambda: bool(service.calls))
    before = set(threading.enumerate())
    assert search()["code"] == "interrupted"
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    assert service["search"].call_count == 1


@pytest.fixture
def private_archive(env, tmp_path):
    """An archive whose certificate is signed by ca.pem alone."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Archive(tls) as archive:
        env(OPENREWARD_SEARCH_URL=archive.url)
        yield archive


@pytest.mark.parametrize(
    "variable", ["HERMES_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]
)
def test_a_private_ca_is_named_as_the_cause_and_then_honoured(private_archive, tmp_path, variable):
    error = search()["error"]
    assert "certificate" in error
    assert "HERMES_CA_BUNDLE" in error
    assert "later may help" not in error
    assert private_archive.connections == 1
    (tmp_path / ".env").write_text(f"{variable}={tmp_path / 'ca.pem'}")
    assert search()["success"]


@pytest.mark.hermes
def test_a_private_ca_is_honoured_in_a_chat_where_hermes_may_have_replaced_ssl(home, model, private_archive):
    home.install()
    home.variables["OPENREWARD_SEARCH_URL"] = private_archive.url
    for bundle, expected in ((None, "HERMES_CA_BUNDLE"), (home.path / "ca.pem", '"hits"')):
        script = model.script("Question", ("backsearch", {"query": "Veldmark", "as_of": CUTOFF}))
        home.hermes("-z", "Question", HERMES_CA_BUNDLE=bundle)
        assert expected in script.results[0]


@pytest.mark.parametrize("name", ["ALL_PROXY", "all_proxy"])
@pytest.mark.parametrize("scheme", ["socks", "socks4", "socks5"])
def test_a_socks_proxy_that_cannot_be_used_is_named(env, name, scheme):
    env(HTTPS_PROXY=None, HTTP_PROXY=None, NO_PROXY=None, OPENREWARD_SEARCH_URL="https://127.0.0.1:9")
    env(**{name: f"{scheme}://me:hunter2@127.0.0.1:9"})
    error = search()["error"]
    assert (name in error, "hunter2" in error) == (True, False)
