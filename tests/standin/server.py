"""A small keep-alive HTTP server on loopback."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1  # headers and body leave in one packet

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.answer(self, json.loads(raw or "{}"))

    def do_GET(self):
        self.reply(404, {"detail": "Not Found"})

    def reply(self, status, body, headers=None):
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(raw)))
        self.end_headers()
        self.wfile.write(raw)

    def log_message(self, *args):
        pass


class Server(ThreadingHTTPServer):
    """A server answers from the moment that it is made. Subclasses define `answer(handler, body)`."""

    request_queue_size = 256

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._tls = tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.stopped = threading.Event()
        self.connections = 0
        self._open = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def get_request(self):
        request, address = super().get_request()
        self.connections += 1
        # Hermes 0.22.2 replaces ssl.SSLContext with truststore's, which cannot wrap a listening socket.
        if self._tls:
            request = self._tls.wrap_socket(request, server_side=True)
        self._open.add(request)
        return request, address

    def close_request(self, request):
        self._open.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address):
        with suppress(OSError):  # a client may hang up; any other fault is printed
            raise

    def stop(self):
        self.stopped.set()
        self.shutdown()
        self.server_close()
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *exception):
        self.stop()
