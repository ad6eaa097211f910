"""BackSearch over HTTP: POST, retry, and status to error. Knows nothing of Hermes."""

import json
import os
import random
import re
import ssl
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import partial
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, NamedTuple, TypeVar

import httpx

from .archive.base import process
from .archive.base.deadline import Deadline
from .archive.base.errors import ToolError
from .archive.base.source import Meter, Outcome, Reply, Request
from .archive.base.text import clip, encodable, redact, without_punctuation
from .archive.base.urls import respellings
from .archive.base.wire import Capture, SearchReply, page_from_wire

T = TypeVar("T")

ATTEMPTS = 4
FIRST_BACKOFF_SECONDS = 0.5
MAX_DOUBLINGS = 4
CONNECT_SECONDS = 10.0
READ_SECONDS = 60.0
# Longer than a model's turn, and shorter than the four minutes after which some NATs drop a connection.
KEEP_ALIVE_SECONDS = 180.0
MAX_CONNECTIONS = 256
MAX_REPLY_BYTES = 20_000_000
MAX_MESSAGE_CHARS = 300

_HEADERS = {"accept": "application/json", "accept-encoding": "gzip", "user-agent": "hermes-plugin-backsearch"}
_PROXY_VARIABLES = ("ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY")
_OVERLOAD = frozenset({429, 503, 529})
_RETRIED_STATUSES = frozenset({408, 425, 429, *range(500, 600)} - {501, 505})
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)

transport: httpx.BaseTransport | None = None
"""Stands in for the network, in tests."""

_pools: dict[tuple[str, ...], "_Pool"] = {}
_pool_lock = threading.Lock()


class Client(NamedTuple):
    """The source that asks the service. Its connections belong to a pool that all calls share."""

    url: str
    key: str
    ca_bundles: tuple[str, ...]
    """Files of certificate authorities to trust, beside the usual ones."""
    deadline: Deadline
    patient: bool
    """Whether to wait out overload until the deadline."""
    meter: Meter | None

    def get(self, requests: Sequence[Request]) -> list[Outcome]:
        exchanges = [_Exchange(self, request) for request in requests]
        try:
            replies = self.deadline.run_all([each.run for each in exchanges])
        except ToolError as interrupt:
            replies = [interrupt] * len(exchanges)
        return [
            Outcome(each.request, reply, each.billed) for each, reply in zip(exchanges, replies, strict=True)
        ]


@dataclass
class _Exchange:
    """All the HTTP requests that it takes to answer one of ours."""

    client: Client
    request: Request
    billed: int = 0

    def run(self) -> Reply:
        if self.request.path == "/search":
            return self._search()
        return self._fetch()

    def _search(self) -> SearchReply:
        body = self.request.body
        try:
            return self._post(body, SearchReply.from_wire)
        except ToolError as error:
            query = without_punctuation(body["query"])
            refused = error.status == 400 and "invalid query" in error.cause.lower()
            if not refused or query == body["query"] or len(query) < 2:
                raise
        reply = self._post({**body, "query": query}, SearchReply.from_wire)
        return reply.model_copy(update={"simplified_query": query})

    def _fetch(self) -> Capture:
        body = self.request.body
        for url in (body["url"], *respellings(body["url"])):
            try:
                page = self._post({**body, "url": url}, partial(page_from_wire, asked=url))
            except ToolError as error:
                if error.status != 404:
                    raise
            else:
                return Capture(pages=[page], leads_on=page.leads_away)
        return Capture(pages=[])

    def _post(self, body: dict[str, Any], parse: Callable[[dict[str, Any]], T]) -> T:
        attempt = 0
        while True:
            attempt += 1
            is_overload = False
            pause = FIRST_BACKOFF_SECONDS * 2 ** min(attempt - 1, MAX_DOUBLINGS) * random.uniform(0.75, 1.25)
            try:
                response, text = self._send(body)
            except httpx.TransportError as error:
                _refuse_a_bad_certificate(error)
                failure = _unreachable(error)
            else:
                if response.status_code == 200:
                    return _parse(text, parse)
                failure = _failure(response, text, self.client.key)
                if response.status_code not in _RETRIED_STATUSES:
                    raise failure
                pause = max(pause, retry_after(response.headers))
                is_overload = response.status_code in _OVERLOAD
            is_last = attempt >= ATTEMPTS and not (is_overload and self.client.patient)
            if is_last or pause >= self.client.deadline.remaining():
                raise failure
            self.client.deadline.sleep(pause)

    def _send(self, body: dict[str, Any]) -> tuple[httpx.Response, str]:
        pool, url = _shared_pool(self.client.ca_bundles), self.client.url + self.request.path
        headers = {**_HEADERS, "x-api-key": self.client.key}
        if self.client.meter:
            self.client.meter.begin(self.client.deadline)
        may_be_billed = False
        try:
            left = self.client.deadline.remaining()
            timeout = httpx.Timeout(min(left, READ_SECONDS), connect=min(left, CONNECT_SECONDS))
            may_be_billed = True
            with (
                pool.lend(left) as line,
                line.stream("POST", url, json=body, headers=headers, timeout=timeout) as response,
            ):
                may_be_billed = response.status_code == 200
                self.billed += may_be_billed
                try:
                    return response, redact(self._read(response), self.client.key)
                except ToolError:
                    if response.status_code == 200:
                        raise
                    return response, ""  # the status says enough
        except _NEVER_SENT:
            may_be_billed = False
            raise
        finally:
            if self.client.meter:
                self.client.meter.end(may_be_billed=may_be_billed)

    def _read(self, response: httpx.Response) -> str:
        # Inflated here because httpx would inflate each chunk whole, however large it turned out.
        compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
        body = bytearray()
        received = 0
        for chunk in response.iter_raw():
            self.client.deadline.remaining()
            received += len(chunk)
            try:
                if compressed:
                    chunk = inflater.decompress(chunk, MAX_REPLY_BYTES + 1 - len(body))
                body += chunk
            except zlib.error:
                raise ToolError("bad_response", "The archive's reply could not be decompressed.") from None
            if max(len(body), received) > MAX_REPLY_BYTES:
                cause = f"The archive's reply is over {MAX_REPLY_BYTES // 10**6} MB."
                raise ToolError("bad_response", cause, isolated=True)
        return body.decode("utf-8-sig", "replace")


class _Pool:
    """Lends clients of one connection each. httpx's own takes time with the square of their number."""

    def __init__(self, ca_bundles: tuple[str, ...]) -> None:
        self._trust: ssl.SSLContext | bool = True
        if not transport:
            self._trust = trusting(ca_bundles)
        self._free = threading.Semaphore(MAX_CONNECTIONS)
        self.idle = [self._new_client()]

    @contextmanager
    def lend(self, patience: float) -> Iterator[httpx.Client]:
        if not self._free.acquire(timeout=patience):
            raise httpx.PoolTimeout("Every connection is busy.")
        with ExitStack() as afterwards:
            afterwards.callback(self._free.release)
            try:
                client = self.idle.pop()
            except IndexError:
                client = self._new_client()
            afterwards.callback(self.idle.append, client)
            yield client

    def _new_client(self) -> httpx.Client:
        # It serves every profile, so it must remember nothing about any of them.
        no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
        limits = httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS)
        return httpx.Client(limits=limits, cookies=no_cookies, transport=transport, verify=self._trust)


def _shared_pool(ca_bundles: tuple[str, ...]) -> _Pool:
    with _pool_lock:
        if ca_bundles not in _pools:
            try:
                _pools[ca_bundles] = _Pool(ca_bundles)
            except (ValueError, OSError, ImportError, httpx.InvalidURL) as error:
                suspects = _set_among(*_PROXY_VARIABLES, "NO_PROXY", "SSL_CERT_FILE")
                cause = f"{' or '.join(suspects) or 'The proxy'} cannot be used ({type(error).__name__})."
                if any(os.environ[name].lower().startswith("socks") for name in suspects):
                    cause += " A SOCKS proxy is written socks5://HOST:PORT, and needs the package socksio."
                raise ToolError("unavailable", cause) from None
        return _pools[ca_bundles]


def _set_among(*names: str) -> list[str]:
    """Return those of these variables that are set, as the user spelt them."""
    return sorted(name for name, value in os.environ.items() if value and name.upper() in names)


def trusting(ca_bundles: tuple[str, ...]) -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    for path in ca_bundles:
        try:
            context.load_verify_locations(path)
        except OSError:
            raise ToolError(
                "not_configured", f"The CA bundle {path} is not a PEM file of certificates."
            ) from None
    return context


@process.forgets
def _forget_pools(forked: bool) -> None:
    # Two processes reading one socket would get each other's answers, for other dates.
    global _pool_lock
    if not forked:
        for pool in _pools.values():
            for client in pool.idle:
                client.close()
    _pools.clear()
    _pool_lock = threading.Lock()


def _refuse_a_bad_certificate(error: BaseException | None) -> None:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    if error:
        raise ToolError(
            "not_configured",
            f"The archive's TLS certificate was not trusted ({getattr(error, 'verify_message', 'unknown')}). "
            "Behind a company's proxy, set HERMES_CA_BUNDLE to the PEM file of its certificate authority.",
        ) from None


def _unreachable(error: httpx.TransportError) -> ToolError:
    # Only the class is named: the text of a proxy error can hold the proxy's password.
    cause = f"The archive could not be reached: network or proxy {type(error).__name__}."
    if isinstance(error, _NEVER_SENT) and (proxies := _set_among(*_PROXY_VARIABLES)):
        cause += f" A proxy is set in {' and '.join(proxies)}."
    return ToolError("unavailable", cause, isolated=isinstance(error, httpx.ReadTimeout))


def _parse(text: str, parse: Callable[[dict[str, Any]], T]) -> T:
    try:
        return parse(_json_object(text))
    except ValueError as error:
        raise ToolError("bad_response", f"The archive's reply could not be used: {error}.") from None


def _json_object(text: str) -> dict[str, Any]:
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = None
    if not isinstance(body, dict):
        raise ValueError("it is not a JSON object")
    return body


def _message(text: str) -> str:
    """Return the service's own words in an error body.

    Any other body, such as a proxy's page, may be dated.
    """
    try:
        body = _json_object(text)
    except ValueError:
        return ""
    message = body.get("message") or body.get("detail") or ""
    if isinstance(message, list):
        message = "; ".join(map(_message_of_item, message))
    return " ".join(encodable(str(message)).split())


def _message_of_item(item: object) -> str:
    if isinstance(item, dict):
        return str(item.get("msg", item))
    return str(item)


def _failure(response: httpx.Response, body: str, key: str) -> ToolError:
    status = response.status_code
    if status == 407 or "x-proxy-error" in response.headers:
        return ToolError("unavailable", f"The user's proxy refused to reach the archive (HTTP {status}).")
    # The service answers in JSON or not at all. A gateway's 404 must not pass for a missing page.
    is_gateways = body.lstrip()[:1] == "<" or (status == 404 and body.strip()[:1] not in ("{", ""))
    if status in (400, 403, 404) and is_gateways:
        return ToolError(
            "unavailable", f"A gateway or proxy answered in the archive's place (HTTP {status})."
        )
    if status in (401, 403):
        # Hermes shows only the first 45 or so characters of an error.
        cure = "set a new OPENREWARD_API_KEY, from https://openreward.ai/"
        return ToolError("key_rejected", f"Key refused: {cure} (HTTP {status}).")
    if status == 402:
        return ToolError("balance_exhausted", "No balance: top up at https://openreward.ai/ (HTTP 402).")
    message = clip(redact(_message(body), key), MAX_MESSAGE_CHARS)
    hint = f"It said: {message}" if message else ""
    if status == 429:
        return ToolError("rate_limited", "The archive is limiting requests (HTTP 429).", hint=hint)
    if status in _RETRIED_STATUSES or status >= 500:
        cause = f"The archive is not answering (HTTP {status})."
        return ToolError("unavailable", cause, isolated=status not in _OVERLOAD, hint=hint)
    if status >= 400:
        said = f": {message}" if message else ""
        return ToolError(
            "request_rejected", f"The archive refused this (HTTP {status}{said}).", status=status
        )
    return ToolError("bad_response", f"The archive answered HTTP {status}; redirects are never followed.")


def retry_after(headers: httpx.Headers) -> float:
    value = headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        moment: datetime = parsedate_to_datetime(value)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return 0.0
