"""The server extension, under a base URL."""

import json
import os
from contextlib import closing
from pathlib import Path

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from support.lab import TOKEN, Lab

API = "agentcore/api/"
ROUTES = [
    ("GET", "sessions"),
    ("DELETE", "sessions/a"),
    ("GET", "targets"),
    ("GET", "kernels/a"),
    ("PUT", "kernels/a"),
    ("GET", "terminals"),
    ("POST", "terminals"),
    ("DELETE", "terminals/a"),
    ("POST", "line-ends"),
    ("GET", "vms/a/connection"),
    ("POST", "vms/a/connection"),
    ("GET", "vms/a/download/b"),
    *((method, "vms/a/contents/b") for method in ("GET", "PUT", "POST", "PATCH", "DELETE")),
]
AUTHORIZER = """
import os
from jupyter_server.auth import Authorizer

class Switched(Authorizer):
    def is_authorized(self, handler, user, action, resource):
        return not (resource == "agentcore" and os.path.exists("forbid"))

c.ServerApp.authorizer_class = Switched
"""


def test_stop_ends_the_terminals_only_if_it_works(service):
    def await_label(socket, label):
        while isinstance(message := socket.recv(30), bytes) or json.loads(message)["label"] != label:
            pass

    with closing(Lab()) as lab:
        opened = json.loads(lab.call("POST", API + "terminals", {})[1])
        url = f"{lab.url.replace('http', 'ws')}{API}terminals/{opened['name']}/socket?token={TOKEN}"
        with connect(url) as socket:
            await_label(socket, "Connected")
            service.behaviour.refuse_stops = "denied"
            assert lab.call("DELETE", f"{API}sessions/{opened['session_id']}")[0] == 502
            assert (opened["name"] in lab.call("GET", API + "terminals")[1], len(service.shells)) == (True, 1)
            service.behaviour.refuse_stops = ""
            assert "is stopped" in lab.call("DELETE", f"{API}sessions/{opened['session_id']}")[1]
            await_label(socket, "Ended")
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})


def test_every_route_is_guarded_and_no_request_picks_the_endpoint(service):
    Path("config.py").write_text(AUTHORIZER)
    with closing(Lab(f"--config={os.path.abspath('config.py')}")) as lab:
        elsewhere = {"endpoint": "http://127.0.0.1:9", "bearer_token_file": "config.py", "auth": "bearer"}
        opened = lab.call("POST", API + "terminals", elsewhere)[1]
        url = f"{lab.url.replace('http', 'ws')}{API}terminals/{json.loads(opened)['name']}/socket"
        with connect(f"{url}?token={TOKEN}") as socket:
            cookie = socket.response.headers["Set-Cookie"].partition(";")[0]
            socket.send(b"echo $((6 * 7))-up\n")
            heard = [socket.recv(30)]
            while b"42-up" not in b"".join(part for part in heard if isinstance(part, bytes)):
                heard.append(socket.recv(30))
        answers = [lab.call("GET", API + path) for path in ("sessions", "targets", "terminals")]
        assert [status for status, _ in answers] == [200] * 3
        assert service.keys.secret_key not in repr([opened, heard, answers])
        assert lab.call("POST", API + "terminals", {"target": "arn:aws:nonsense"})[0] == 400
        assert lab.call("POST", API + "terminals", {"target": 1})[0] == 400

        foreign = {"Cookie": cookie, "Origin": "http://127.0.0.1:9"}
        for method, path in ROUTES:
            assert lab.call(method, API + path, token=None)[0] == 403
            assert lab.call(method, API + path, token=None, **foreign)[0] in (403, 404)
        for headers in ({}, foreign):
            with pytest.raises(InvalidStatus, match="403"):
                connect(url, additional_headers=headers)
        Path("forbid").touch()
        assert [lab.call(method, API + path)[0] for method, path in ROUTES] == [403] * len(ROUTES)
        with pytest.raises(InvalidStatus, match="403"):
            connect(f"{url}?token={TOKEN}")
    assert service.shells == {}
