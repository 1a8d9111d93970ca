"""Servers to forward to. An emulated VM shares this machine's ports, so they can run here."""

import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    request_queue_size = 512

    def handle_error(self, *_):
        """Clients leave in the middle of things."""


@contextmanager
def serving(handler, host="127.0.0.1", port=0):
    """Yields the port. `handler` is a socketserver's, or a function that takes a socket."""
    make = handler if isinstance(handler, type) else lambda peer, *_: handler(peer)
    kind = type("Server", (_Server,), {"address_family": socket.AF_INET6 if ":" in host else socket.AF_INET})
    with kind((host, port), make) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def echo(peer):
    while data := peer.recv(65536):
        peer.sendall(data)


def site(answer, heard=None):
    """A web server's handler. `answer` takes a path, and returns a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if heard is not None:
                heard.append((self.path, dict(self.headers)))
            status, headers, body = answer(self.path)
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return Handler


def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def read_exactly(peer, size):
    data = bytearray()
    while len(data) < size and (more := peer.recv(min(size - len(data), 1 << 20))):
        data += more
    return bytes(data)


def is_open(address):
    with suppress(ConnectionError), socket.create_connection(address):
        return True
    return False
