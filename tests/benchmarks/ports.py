"""A forwarded port on a 100 ms link that carries what the service's limits allow."""

import http.client
import multiprocessing
import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.processes import slow_link
from benchmarks.rig import ROUND_TRIP, BareLink, medians, report
from support.servers import read_all, serving, site


@contextmanager
def forwarded(handler):
    """The server has a process of its own, as it would on a VM. Yields the forward's address."""
    ours, theirs = multiprocessing.Pipe()

    def serve():
        with serving(handler) as port:
            theirs.send(port)
            theirs.recv()

    multiprocessing.get_context("fork").Process(target=serve, daemon=True).start()
    with slow_link() as shell:
        yield shell.forward(ours.recv()).address


def requests():
    body = os.urandom(2000)
    with forwarded(site(lambda _: (200, {}, body))) as address, ThreadPoolExecutor(6) as pool:

        def get(_=None):
            with closing(http.client.HTTPConnection(*address)) as connection:
                connection.request("GET", "/")
                assert connection.getresponse().read() == body

        report("A GET on a new connection, in round trips", *medians(30, get), ROUND_TRIP, 1.4)
        times = medians(5, lambda: list(pool.map(get, range(60))))
        report("60 of them, six at a time", *times, ROUND_TRIP, 18)


def throughput():
    data = os.urandom(100_000_000)
    (path := Path("data").resolve()).write_bytes(data)

    def answer(peer):
        peer.sendall(data if peer.recv(1) == b"<" else b"%d" % len(read_all(peer)))

    def exchange(*request):
        with socket.create_connection(address) as peer:
            for part in request:
                peer.sendall(part)
            peer.shutdown(socket.SHUT_WR)
            assert read_all(peer) in (data, b"%d" % len(data))

    with forwarded(answer) as address:
        bare = BareLink()
        with bare.socket:
            times = medians(1, lambda: exchange(b">", data), lambda: bare.upload(data, "/dev/null"))
            report("100 MB into a port, against base64 on the bare link", *times, most=1.3)
            times = medians(1, lambda: exchange(b"<"), lambda: bare.download(path))
            report("100 MB out of one", *times, most=1.3)
