"""BackSearch over HTTP: POST, retry, and status to error. Knows nothing of Hermes."""

import json
import random
import re
import threading
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any, TypeVar

import httpx

from .base import process
from .base.deadline import Deadline
from .base.errors import ToolError
from .base.text import clip, encodable, redact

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
_OVERLOAD = frozenset({429, 503})
_RETRIED_STATUSES = frozenset({429, 500, 502, 503, 504})

transport: httpx.BaseTransport | None = None
"""Stands in for the network, in tests."""

_pool: httpx.Client | None = None
_pool_lock = threading.Lock()


class Client:
    """One lookup's requests. Cheap to make: the connections belong to a pool that all calls share."""

    def __init__(self, base_url: str, key: str, deadline: Deadline, *, patient: bool) -> None:
        """A patient client waits out overload until the deadline."""
        self._patient = patient
        self._base_url = base_url
        self._key = key
        self._deadline = deadline
        self.billed = 0

    def post(self, path: str, request: dict[str, Any], parse: Callable[[dict[str, Any]], T]) -> T:
        attempt = 0
        while True:
            attempt += 1
            is_overload = False
            pause = FIRST_BACKOFF_SECONDS * 2 ** min(attempt - 1, MAX_DOUBLINGS) * random.uniform(0.75, 1.25)
            try:
                response, body = self._send(path, request)
            except httpx.TransportError as error:
                # Only the class is named: the text of a proxy error can hold the proxy's password.
                failure = ToolError(
                    "unavailable",
                    f"The archive could not be reached: network or proxy {type(error).__name__}.",
                    isolated=isinstance(error, httpx.ReadTimeout),
                )
            else:
                if response.status_code == 200:
                    return _parse(body, parse)
                failure = _failure(response, redact(_message(body), self._key))
                if response.status_code not in _RETRIED_STATUSES:
                    raise failure
                pause = max(pause, _retry_after(response))
                is_overload = response.status_code in _OVERLOAD
            is_last = attempt >= ATTEMPTS and not (is_overload and self._patient)
            if is_last or pause >= self._deadline.remaining():
                raise failure
            self._deadline.sleep(pause)

    def _send(self, path: str, body: dict[str, Any]) -> tuple[httpx.Response, str]:
        left = self._deadline.remaining()
        timeout = httpx.Timeout(min(left, READ_SECONDS), connect=min(left, CONNECT_SECONDS))
        headers = {**_HEADERS, "x-api-key": self._key}
        url = self._base_url + path
        with _shared_pool().stream("POST", url, json=body, headers=headers, timeout=timeout) as response:
            self.billed += response.status_code == 200
            try:
                return response, redact(self._read(response), self._key)
            except ToolError:
                if response.status_code == 200:
                    raise
                return response, ""  # the status says enough

    def _read(self, response: httpx.Response) -> str:
        # Inflated here because httpx would inflate each chunk whole, however large it turned out.
        compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
        inflater = zlib.decompressobj(zlib.MAX_WBITS | 32) if compressed else None
        body = bytearray()
        received = 0
        for chunk in response.iter_raw():
            self._deadline.remaining()
            received += len(chunk)
            try:
                body += inflater.decompress(chunk, MAX_REPLY_BYTES + 1 - len(body)) if inflater else chunk
            except zlib.error:
                raise ToolError("bad_response", "The archive's reply could not be decompressed.") from None
            if max(len(body), received) > MAX_REPLY_BYTES:
                cause = f"The archive's reply is over {MAX_REPLY_BYTES // 10**6} MB."
                raise ToolError("bad_response", cause, isolated=True)
        return body.decode("utf-8-sig", "replace")


def _shared_pool() -> httpx.Client:
    global _pool
    with _pool_lock:
        if _pool is None:
            limits = httpx.Limits(
                max_connections=MAX_CONNECTIONS,
                max_keepalive_connections=MAX_CONNECTIONS,
                keepalive_expiry=KEEP_ALIVE_SECONDS,
            )
            # The pool serves every profile, so it must remember nothing about any of them.
            no_cookies = CookieJar(DefaultCookiePolicy(allowed_domains=[]))
            try:
                _pool = httpx.Client(limits=limits, cookies=no_cookies, transport=transport)
            except (ValueError, OSError, ImportError, httpx.InvalidURL) as error:
                cause = f"HTTPS_PROXY, NO_PROXY or SSL_CERT_FILE cannot be used ({type(error).__name__})."
                raise ToolError("unavailable", cause) from None
        return _pool


@process.forgets
def _forget_pool(forked: bool) -> None:
    # Two processes reading one socket would get each other's answers, for other dates.
    global _pool, _pool_lock
    if _pool and not forked:
        _pool.close()
    _pool, _pool_lock = None, threading.Lock()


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
    """The service's own words in an error body. Any other body, such as a proxy's page, may be dated."""
    try:
        body = _json_object(text)
    except ValueError:
        return ""
    message = body.get("message") or body.get("detail") or ""
    if isinstance(message, list):
        message = "; ".join(
            str(item.get("msg", item) if isinstance(item, dict) else item) for item in message
        )
    return " ".join(encodable(str(message)).split())


def _failure(response: httpx.Response, message: str) -> ToolError:
    status = response.status_code
    if status == 407 or "x-proxy-error" in response.headers:
        return ToolError("unavailable", f"The user's proxy refused to reach the archive (HTTP {status}).")
    if status in (401, 403):
        return ToolError("key_rejected", f"The archive refused OPENREWARD_API_KEY (HTTP {status}).")
    if status == 402:
        return ToolError(
            "balance_exhausted", "The prepaid balance is spent: top up at https://openreward.ai/."
        )
    if status == 429:
        return ToolError("rate_limited", "The archive is limiting requests (HTTP 429).")
    if status >= 500:
        return ToolError(
            "unavailable", f"The archive is not answering (HTTP {status}).", isolated=status not in _OVERLOAD
        )
    if status >= 400:
        said = f": {clip(message, MAX_MESSAGE_CHARS)}" if message else ""
        return ToolError(
            "request_rejected", f"The archive refused this (HTTP {status}{said}).", status=status
        )
    return ToolError("bad_response", f"The archive answered HTTP {status}; redirects are never followed.")


def _retry_after(response: httpx.Response) -> float:
    value = response.headers.get("retry-after", "").strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value):
        return float(value)
    try:
        moment: datetime = parsedate_to_datetime(value)
        return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    except (ValueError, OverflowError):
        return 0.0
