"""Sends requests of the chat API with Hermes's client, in such a way that another thread can end them."""

import socket
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from . import chat
from .interface import Completion


class ChatClient:
    """Serves one request at a time, and is not used again once it has hung up."""

    def __init__(self, client: Any) -> None:
        self.last_chunk_at: float | None = None
        """None until the reply to the latest request has begun."""
        self._client = client
        self._http = getattr(client, "_client", None)  # only OpenAI's has one
        self._sockets: list[socket.socket] = []
        self._has_hung_up = False
        self._sending = threading.Lock()
        if self._http:
            self._http.event_hooks["request"].append(self._watch)

    def send(self, request: dict[str, Any], *, streamed: bool) -> Completion:
        create = self._client.chat.completions.create
        with self._sending:
            if self._has_hung_up:
                raise InterruptedError
            if not streamed:
                return chat.whole(create(**request))
            stream = create(**request | {"stream": True, "stream_options": {"include_usage": True}})
            try:
                return self._read(stream)
            finally:
                stream.close()

    def forget_cookies(self) -> None:
        if self._http:
            self._http.cookies.clear()

    def hang_up(self) -> None:
        """Shut the sockets, which is the only way to end a read from another thread."""
        self._has_hung_up = True
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._sending:  # a socket that is closed under a read can be reused for another file
            self._client.close()

    def _read(self, stream: Any) -> Completion:
        response: Any = getattr(stream, "response", None)
        # Some servers answer a request for a stream with a whole reply, or with an error under a 200.
        is_json = response and response.headers.get("content-type", "").startswith("application/json")
        if is_json and response.read().lstrip().startswith(b"{"):
            return chat.whole(response.json())
        return chat.assembled(self._timed(stream))

    def _timed(self, stream: Iterable[Any]) -> Iterator[Any]:
        for chunk in stream:
            if self._has_hung_up:
                raise InterruptedError
            self.last_chunk_at = time.monotonic()
            yield chunk

    def _watch(self, request: Any) -> None:
        def trace(event: str, info: dict[str, Any]) -> None:
            if event.endswith(("connect_tcp.complete", "start_tls.complete")):
                still_open = [each for each in self._sockets if each.fileno() != -1]
                self._sockets = [*still_open, info["return_value"].get_extra_info("socket")]
            if self._has_hung_up:
                self.hang_up()

        request.extensions["trace"] = trace
