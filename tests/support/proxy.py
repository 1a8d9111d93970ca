"""A TCP relay that can lose bytes, end TLS, or act as an HTTP proxy."""

import select
import socket
import threading
import time
from contextlib import suppress


class Relay:
    """`fate()` gives each new connection its life in seconds, or None for no end.

    At its end, only the first part of what is in flight gets through.
    """

    def __init__(self, endpoint, fate=lambda: None, tls=None, tunnel=False):
        self.cuts = 0
        self.tunnels = []
        # Cuts the link once this many more bytes have gone "up" or "down".
        self.cut_after = {}
        self.bytes_per_second = None
        self.fate, self._tls, self._tunnel = fate, tls, tunnel
        self._upstream = ("127.0.0.1", int(endpoint.rpartition(":")[2]))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"http{'s' if tls else ''}://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client, self.fate()), daemon=True).start()

    def _serve(self, client, life):
        with suppress(OSError), client, socket.create_connection(self._upstream) as server:
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tunnel:
                self.tunnels.append(client.recv(65536).split()[1].decode())
                client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            with self._tls.wrap_socket(client, server_side=True) if self._tls else client as near:
                self._pump(near, server, life and time.monotonic() + life)

    def _pump(self, client, server, deadline):
        while True:
            for source in select.select([client, server], [], [])[0]:
                data = source.recv(65536)
                passed = len(data)
                if deadline and time.monotonic() > deadline:
                    passed //= 2
                elif (way := "up" if source is client else "down") in self.cut_after:
                    room = self.cut_after.pop(way)
                    if room >= passed:
                        self.cut_after[way] = room - passed
                    passed = min(passed, room)
                if self.bytes_per_second:
                    time.sleep(passed / self.bytes_per_second)
                (server if source is client else client).sendall(data[:passed])
                if passed < len(data) or not data:
                    self.cuts += bool(data)
                    return
