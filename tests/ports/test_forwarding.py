"""What passes through a forwarded port."""

import json
import os
import queue
import random
import socket
import ssl
import struct
import sys
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.request import Request, urlopen

import pytest
import trustme
from websockets.sync.client import connect
from websockets.sync.server import serve

from agentcore_kernel import LinkError, Shell, UsageError
from agentcore_kernel.ports import connection, forwarder
from support import eventually
from support.ports import unclaimed_port
from support.servers import echo, read_all, read_exactly, serving, site

DATA = random.Random(3).randbytes(3_000_000)


@contextmanager
def forwarded(handler, **options):
    with serving(handler, **options) as port, Shell() as shell, shell.forward(port) as forward:
        yield forward


def dial(forward):
    return socket.create_connection(forward.address, 60)


def path_site(heard=None):
    return site(lambda path: (200, {}, path.encode()), heard)


def test_bytes_pass_exactly_on_every_image_with_one_shell(service, image):
    with forwarded(echo) as forward, dial(forward) as peer, ThreadPoolExecutor() as pool:
        for data in (b"\0", bytes(range(256)), DATA[:200_000]):
            sending = pool.submit(peer.sendall, data)
            assert read_exactly(peer, len(data)) == data
            sending.result()
        assert len(service.shells) == 1


@pytest.mark.parametrize("replay", ["transcript", "detached"])
def test_bytes_are_exact_across_drops_in_both_directions(service, replay):
    service.behaviour.replay = replay
    with forwarded(echo) as forward, dial(forward) as peer, ThreadPoolExecutor() as pool:
        sending, back = pool.submit(peer.sendall, DATA), b""
        while len(back) < len(DATA):
            back += read_exactly(peer, len(DATA) // 6)
            service.cut()
        sending.result()
        assert back == DATA


def test_a_connection_that_is_made_while_the_link_is_down_waits_for_it(service):
    with forwarded(echo) as forward:
        service.go_offline()
        with dial(forward) as peer:
            peer.sendall(b"early")
            service.go_online()
            assert peer.recv(9) == b"early"


def test_many_requests_at_once_each_get_their_own_answer(service):
    with forwarded(path_site()) as forward, ThreadPoolExecutor(20) as pool:
        urls = [forward.url, "http://{}:{}/".format(*forward.address)]
        answers = pool.map(lambda number: urlopen(f"{urls[number % 2]}{number}").read(), range(100))
        assert list(answers) == [b"/%d" % number for number in range(100)]


def test_events_arrive_as_they_are_sent(service):
    events = queue.Queue()

    def stream(peer):
        peer.recv(9999)
        peer.sendall(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        for event in iter(events.get, None):
            peer.sendall(event)

    with forwarded(stream) as forward, urlopen(forward.url, timeout=60) as reply:
        for event in (b"data: 1\n", b"data: " + b"x" * 5000 + b"\n"):
            events.put(event)
            assert reply.readline() == event
        events.put(None)
        assert reply.read() == b""


def test_websockets(service):
    def shout(peer):
        for message in peer:
            peer.send(message.upper())

    with serve(shout, "127.0.0.1", 0) as server, Shell() as shell:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with connect(shell.forward(server.socket.getsockname()[1]).url.replace("http", "ws")) as peer:
            for message in ("a", "b" * 300_000, "c"):
                peer.send(message)
                assert peer.recv(60) == message.upper()


def test_a_server_may_speak_first_and_listen_on_ipv6_alone(service):
    with forwarded(lambda peer: peer.sendall(b"220 ready\r\n"), host="::1") as forward, dial(forward) as peer:
        assert read_all(peer) == b"220 ready\r\n"


def test_each_side_can_finish_sending_and_still_be_answered(service):
    with forwarded(lambda peer: peer.sendall(b"%d" % len(read_all(peer)))) as forward, dial(forward) as peer:
        peer.sendall(DATA[:500_000])
        peer.shutdown(socket.SHUT_WR)
        assert read_all(peer) == b"500000"

    heard = queue.Queue()

    def finish_first(peer):
        peer.shutdown(socket.SHUT_WR)
        heard.put(read_all(peer))

    with forwarded(finish_first) as forward:
        with dial(forward) as peer:
            assert read_all(peer) == b""
            peer.sendall(b"afterwards")
        assert heard.get(timeout=60) == b"afterwards"


def test_with_no_tool_for_half_a_close_the_server_still_learns_of_the_end(service, monkeypatch, caplog):
    service.behaviour.bare_image = True
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.2)
    heard = queue.Queue()

    def listen(peer):
        peer.sendall(b"part")
        heard.put(read_all(peer))

    with forwarded(listen) as forward, dial(forward) as peer:
        peer.sendall(b"all of it")
        peer.shutdown(socket.SHUT_WR)
        assert heard.get(timeout=60) == b"all of it"
        assert peer.recv(4) == b"part"
        with pytest.raises(ConnectionResetError):
            peer.recv(1)
    assert "neither perl nor python3" in caplog.text


@pytest.mark.images("full", "bare", "busybox")
def test_a_reply_that_is_cut_short_never_looks_whole(service, image):
    def crash(peer):
        peer.sendall(b"half")
        peer.recv(1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    with forwarded(crash) as forward:
        for end in (lambda peer: peer.sendall(b"!"), lambda _: service.stop_vms()):
            with dial(forward) as peer:
                assert peer.recv(9) == b"half"
                end(peer)
                with pytest.raises(ConnectionResetError):
                    peer.recv(1)


def test_slow_connections_hold_back_only_themselves(service):
    sent, is_over = [0], threading.Event()

    def serve_by_request(peer):
        match peer.recv(1):
            case b"f":
                while True:
                    sent[0] += peer.send(DATA[:65536])
            case b"d":
                is_over.wait()
        echo(peer)

    with forwarded(serve_by_request) as forward, dial(forward) as flood, dial(forward) as deaf:
        flood.sendall(b"f")
        deaf.sendall(b"d")
        deaf.settimeout(1)
        with pytest.raises(TimeoutError):
            for _ in range(100):
                deaf.sendall(DATA[:1_000_000])
        with dial(forward) as peer:
            peer.sendall(b"e")
            for _ in range(20):
                peer.sendall(DATA[:50_000])
                assert read_exactly(peer, 50_000) == DATA[:50_000]
        assert sent[0] < 40_000_000
        is_over.set()


def test_a_client_that_leaves_ends_the_connection_on_the_vm(service):
    has_ended = threading.Event()

    def talk(peer):
        with suppress(OSError):
            while True:
                peer.sendall(DATA)
        has_ended.set()

    with forwarded(talk) as forward:
        with dial(forward) as peer:
            peer.recv(1)
        assert has_ended.wait(60)


def test_past_the_limit_connections_are_refused_and_other_work_goes_on(service, monkeypatch):
    monkeypatch.setattr(forwarder, "MOST_CONNECTIONS", 4)
    monkeypatch.setattr(forwarder, "CROWDED_SECONDS", 0.1)
    with serving(echo) as port, Shell() as shell, ExitStack() as stack:
        forward = shell.forward(port)
        for _ in range(3):
            (peer := stack.enter_context(dial(forward))).sendall(b"x")
            assert peer.recv(1) == b"x"
        with pytest.raises(urllib.error.HTTPError) as refusal:
            urlopen(forward.url)
        assert b"processes run" in refusal.value.read()
        assert shell.exec("echo on").stdout == "on\n"


def test_it_says_that_nothing_listens_and_works_once_something_does(service, caplog):
    port = unclaimed_port("127.0.0.1")
    with Shell() as shell, shell.forward(port) as forward:
        assert f"Nothing listens on port {port}" in caplog.text
        with pytest.raises(urllib.error.HTTPError) as refusal:
            urlopen(forward.url)
        assert (refusal.value.status, b"Nothing listens" in refusal.value.read()) == (502, True)
        with dial(forward) as peer, pytest.raises(ConnectionResetError):
            peer.recv(1)
        assert caplog.text.count("Nothing listens") == 1
        with serving(path_site(), port=port):
            assert urlopen(forward.url + "up").read() == b"/up"
        with pytest.raises(urllib.error.HTTPError):
            urlopen(forward.url)
        assert caplog.text.count("Nothing listens") == 2
    caplog.clear()
    with forwarded(echo, host="127.0.0.2"):
        assert "at 127.0.0.1 or 0.0.0.0" in caplog.text
    caplog.clear()
    with forwarded(echo), forwarded(echo, host="::1"):
        assert "Nothing listens" not in caplog.text


def test_it_says_that_bash_has_no_dev_tcp(service, tmp_path):
    bash = tmp_path / "bash"
    bash.write_bytes(Path("/bin/bash").read_bytes().replace(b"/dev/tcp/*/*", b"/dev/xyz/*/*"))
    bash.chmod(0o755)
    service.behaviour.bash, port = str(bash), unclaimed_port("127.0.0.1")
    with Shell() as shell:
        with pytest.raises(LinkError, match="without /dev/tcp"):
            shell.forward(8000, local_port=port)
        socket.create_server(("127.0.0.1", port)).close()


def test_ports_as_people_write_them_and_bad_ones_start_no_vm(service):
    with serving(path_site()) as port, Shell() as shell:
        for bad in (0, 65536, -1, "http", "80:8080", "example.com:80", True, 80.5):
            with pytest.raises(UsageError, match="not a port"):
                shell.forward(bad)
        with pytest.raises(UsageError, match="Address already in use"):
            shell.forward(8000, local_port=port)
        assert not service.emulator.vms_started
        for written in (f" {port}\r\n", f":{port}", f"localhost:{port}", f"http://0.0.0.0:{port}/docs"):
            assert urlopen(shell.forward(written).url).read() == b"/"


def test_what_may_carry_jupyters_cookie_never_reaches_the_vm(service):
    heard = []
    with forwarded(path_site(heard)) as forward:
        port = forward.address[1]
        for host, header in [
            ("localhost", "User-Agent: Mozilla/5.0"),
            ("127.0.0.1", "Sec-Fetch-Site: cross-site"),
            ("127.0.0.1", "Cookie: _xsrf=1; username-127-0-0-1-8888=secret"),
            ("rebound.example", "User-Agent: Mozilla/5.0"),
        ]:
            with dial(forward) as peer:
                for piece in ("GET /a?b", f" HTTP/1.1\r\nHost: {host}:{port}\r\n", f"{header}\r\n\r\n"):
                    peer.sendall(piece.encode())
                assert f".localhost:{port}/a?b\r\n" in read_all(peer).decode()
        assert not heard
        own = {"User-Agent": "Mozilla/5.0", "Cookie": "app=1"}
        urlopen(Request(forward.url, headers=own))
        assert heard[0][1]["Cookie"] == "app=1"
    with forwarded(echo) as forward, dial(forward) as peer:
        peer.sendall(plain := b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert read_exactly(peer, len(plain)) == plain
        peer.sendall(plain[:-2] + b"Cookie: username-localhost-8888=secret\r\n\r\n")
        assert read_all(peer).startswith(b"HTTP/1.1 307")


def test_what_only_looks_like_a_browsers_request_passes(service):
    captured = b"GET /x HTTP/1.1\r\nHost: example.com\r\nUser-Agent: Mozilla/5.0\r\n\r\n"
    upload = b"POST / HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(captured)
    with forwarded(echo) as forward:
        for messages in ([upload, captured], [b"KEYS *", captured]):
            with dial(forward) as peer:
                for message in messages:
                    peer.sendall(message)
                    assert read_exactly(peer, len(message)) == message


def test_a_program_can_verify_a_certificate_for_localhost(service):
    authority, ours = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(ours)
    authority.issue_cert("localhost").configure_cert(theirs := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))
    ours.set_alpn_protocols(["h2", "http/1.1"])
    with (
        forwarded(lambda peer: echo(theirs.wrap_socket(peer, server_side=True))) as forward,
        ours.wrap_socket(dial(forward), server_hostname="localhost") as peer,
    ):
        peer.sendall(b"private")
        assert peer.recv(9) == b"private"


@pytest.mark.parametrize("size", [10, len(DATA)])
@pytest.mark.parametrize("closing", ["forward", "shell"])
def test_a_close_passes_on_what_was_sent(service, size, closing):
    heard = queue.Queue()
    with serving(lambda peer: heard.put(read_all(peer))) as port, Shell() as shell:
        with dial(forward := shell.forward(port)) as peer:
            peer.sendall(DATA[:size])
        {"forward": forward, "shell": shell}[closing].close()
        assert heard.get(timeout=60) == DATA[:size]


def test_a_close_that_cannot_pass_it_on_says_so(service, monkeypatch, caplog):
    monkeypatch.setattr(forwarder, "STALL_SECONDS", 0.1)
    with forwarded(echo) as forward, dial(forward) as peer:
        service.go_offline()
        peer.sendall(b"late")
        forward.close()
        service.go_online()
    assert "closed before port" in caplog.text


def test_abandoned_requests_give_way(service, monkeypatch):
    monkeypatch.setattr(forwarder, "MOST_CONNECTIONS", 4)
    monkeypatch.setattr(connection, "SILENCE_SECONDS", 0.1)
    is_over = threading.Event()
    with forwarded(lambda peer: is_over.wait() if peer.recv(1) == b"w" else peer.sendall(b"hi")) as forward:
        for _ in range(5):
            with dial(forward) as peer:
                peer.sendall(b"w")
        with dial(forward) as peer:
            peer.sendall(b"x")
            assert peer.recv(2) == b"hi"
        is_over.set()


def test_a_debugger_stops_at_a_breakpoint(service, tmp_path):
    port = unclaimed_port("127.0.0.1")
    (program := tmp_path / "app.py").write_text("answer = 6 * 7\nprint('done')\n")

    def ask(command, **arguments):
        body = json.dumps({"seq": 1, "type": "request", "command": command, "arguments": arguments})
        peer.sendall(f"Content-Length: {len(body)}\r\n\r\n{body}".encode())

    def until(name):
        while True:
            size = int(replies.readline().split()[1])
            message = json.loads(replies.read(size + 2))
            if name in (message.get("event"), message.get("command")):
                return message.get("body")

    with Shell() as shell:
        app = shell.start(f"{sys.executable} -m debugpy --listen {port} --wait-for-client {program}")
        listening = f":{port:04X} 00000000:0000 0A"
        eventually(lambda: listening in Path("/proc/net/tcp").read_text(), 90)
        with dial(shell.forward(port)) as peer, peer.makefile("rb") as replies:
            ask("initialize", adapterID="test")
            ask("attach", justMyCode=False)
            until("initialized")
            ask("setBreakpoints", source={"path": os.fspath(program)}, breakpoints=[{"line": 2}])
            ask("configurationDone")
            thread = until("stopped")["threadId"]
            service.cut()
            ask("stackTrace", threadId=thread)
            ask("evaluate", expression="answer", frameId=until("stackTrace")["stackFrames"][0]["id"])
            assert until("evaluate")["result"] == "42"
            ask("continue", threadId=thread)
            assert next(app.stream()).startswith("done")
