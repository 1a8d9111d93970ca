"""The emulator is as strict as the service, and lets nobody else in."""

import asyncio
import json
import os
import subprocess
from contextlib import contextmanager
from urllib.parse import quote

import botocore.session
import pytest
from botocore.exceptions import ClientError
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from agentcore_kernel import Shell
from agentcore_kernel.emulator.behaviour import HARNESS_ARN, LOCAL_ARN, Behaviour
from agentcore_kernel.emulator.lane import Bottleneck
from agentcore_kernel.emulator.local import connection_file, find_local
from agentcore_kernel.wire.address import SESSION_HEADER
from support import eventually


def dial(service, shell="a", arn=LOCAL_ARN, session="s" * 33, patience=10, **headers):
    url = f"{service.endpoint.replace('http', 'ws')}/runtimes/{quote(arn, safe='')}/ws/shells?shellId={shell}"
    headers = {"Authorization": f"Bearer {service.keys.token}", SESSION_HEADER: session} | headers
    return connect(url, additional_headers=headers, max_queue=None, open_timeout=patience)


@contextmanager
def closes_with(code, socket):
    heard = []
    with pytest.raises(ConnectionClosed) as closed:
        yield heard
        while True:
            heard.append(socket.recv(20))
    assert (closed.value.rcvd.code if closed.value.rcvd else 1006) == code


@pytest.mark.parametrize(
    ("request_", "status"),
    [
        ({"Authorization": ""}, 403),
        ({"Authorization": "Bearer wrong"}, 401),
        ({"Origin": "http://127.0.0.1"}, 403),
        ({"session": "short"}, 400),
        ({"arn": HARNESS_ARN, "session": "s" * 101}, 400),
        ({"arn": LOCAL_ARN + "x"}, 404),
        ({"shell": "-a"}, 424),
    ],
)
def test_a_bad_upgrade_is_refused(service, request_, status):
    with pytest.raises(InvalidStatus) as refused:
        dial(service, **request_)
    assert refused.value.response.status_code == status
    assert refused.value.response.headers["x-amzn-ErrorType"]
    assert not service.emulator.vms


@pytest.mark.parametrize(
    ("messages", "code"), [(["text"] * 5, 1003), ([b"\x05"] * 600, 1008), ([bytes(64 * 1024 + 1)], 1009)]
)
def test_each_limit_has_its_close_code_and_the_shell_survives(service, messages, code):
    with dial(service) as socket, closes_with(code, socket):
        for message in messages:
            socket.send(message)
    assert list(service.shells) == ["a"]


@pytest.mark.parametrize(("limit", "code"), [("connection_limit", 1008), ("quiet_limit", 1006)])
def test_a_connection_has_a_limited_life(service, limit, code):
    setattr(service.behaviour, limit, 0.2)
    with dial(service) as socket, closes_with(code, socket):
        pass


def test_a_second_client_takes_the_shell(service):
    with dial(service) as first, dial(service) as second, closes_with(4000, first):
        assert json.loads(second.recv()[1:])["metadata"] == {"shellId": "a", "reconnected": True}


def test_close_is_echoed_and_ends_the_shell(service):
    with dial(service) as socket, closes_with(1000, socket) as heard:
        socket.send(b"\xff")
    assert (heard[-1], service.shells) == (b"\xff", {})


def test_the_last_status_has_the_exit_code(service):
    with dial(service) as socket, closes_with(1000, socket) as heard:
        socket.send(b"\x00exit 3\n")
    assert json.loads(heard[-1][1:])["details"]["causes"] == [{"reason": "ExitCode", "message": "3"}]


def test_detached_shells_count_on_a_runtime_but_not_on_a_harness(service):
    service.behaviour.max_shells = 1
    for arn in (LOCAL_ARN, HARNESS_ARN):
        with dial(service, "a", arn) as socket:
            socket.recv()
    eventually(lambda: not service.emulator.sockets)
    with pytest.raises(InvalidStatus, match="424"):
        dial(service, "b")
    with dial(service, "b", HARNESS_ARN), pytest.raises(InvalidStatus, match="429"):
        dial(service, "c", HARNESS_ARN)


def test_an_idle_vm_expires(service):
    service.behaviour.vm_idle_limit = 0.2
    with dial(service):
        assert service.emulator.vms
    eventually(lambda: not service.emulator.vms)


@pytest.mark.parametrize(
    ("how", "code", "last"),
    [("evict", 1000, b"\xff"), ("1000", 1000, b"\x05"), ("1006", 1006, b"\x05"), ("killed", 1000, b"\x03")],
)
def test_what_a_stop_sends_is_a_switch(service, how, code, last):
    vars(service.behaviour).update(stop_with=how, status="missing", profile_delay=60)
    with dial(service) as socket, closes_with(code, socket) as heard:
        socket.send(b"\x05")
        heard.append(socket.recv(20))
        service.stop_vms()
    assert (heard[-1][:1], service.emulator.vms_started) == (last, 1)


def test_an_unanswered_upgrade_starts_nothing(service):
    service.behaviour.refuse = ["unanswered"]
    with pytest.raises(TimeoutError):
        dial(service, patience=0.3)
    assert (list(service.emulator.upgrades), service.emulator.vms) == (["a"], {})


def test_a_stalled_connection_loses_nothing(service):
    vars(service.behaviour).update(status="missing", profile_delay=60)
    with dial(service) as socket:
        eventually(lambda: service.emulator.sockets)
        with service.link_stalled("a"), pytest.raises(TimeoutError):
            socket.send(b"\x05")
            socket.recv(0.3)
        assert socket.recv(20) == b"\x05"


def test_connections_share_the_bandwidth():
    line = Bottleneck(Behaviour(bandwidth=1000))
    assert [line.passage(0, 500), line.passage(0, 500), line.passage(5, 250)] == [0.5, 1, 0.25]


@pytest.mark.parametrize("auth", ["sigv4", "presigned", "bearer"])
def test_the_aws_sdk_works_as_a_second_client(service, monkeypatch, auth):
    import websockets
    from bedrock_agentcore.runtime import AgentCoreRuntimeClient
    from bedrock_agentcore.runtime.shell import OAuthAuth, PresignedAuth

    # The SDK knows only wss:// on port 443, so its socket is led to loopback.
    real, port = websockets.connect, int(service.endpoint.rpartition(":")[2])

    def to_emulator(url, **options):
        return real(url.replace("wss:", "ws:"), host="127.0.0.1", port=port, proxy=None, **options)

    monkeypatch.setattr(websockets, "connect", to_emulator)
    how = {"sigv4": "sigv4", "presigned": PresignedAuth(), "bearer": OAuthAuth(service.keys.token)}[auth]

    async def converse():
        async with AgentCoreRuntimeClient("us-east-1").open_shell(LOCAL_ARN, auth=how) as shell:
            await shell.resize(99, 33)
            await shell.send("stty size; exit 3\n")
            return b"".join([frame.payload async for frame in shell]), shell.exit_code

    output, exit_code = asyncio.run(converse())
    assert (b"33 99" in output, exit_code) == (True, 3)


def test_local_is_one_private_process_that_outlives_its_clients():
    with Shell("local", shell_id="named") as first:
        first.run("kept=yes; [[ $PWD == ~ ]]", check=True)
    emulator = find_local()
    assert connection_file().stat().st_mode & 0o077 == 0
    with Shell("local", shell_id="named", session_id=first.session_id) as second:
        assert second.run("echo $kept").output == "yes\n"
    assert find_local() == emulator


def test_the_command_runs_it_alone():
    command = ["agentcore-kernel", "emulator", "--bare-image", "--replay", "detached"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as emulator:
        try:
            emulator.stdout.readline()
            source = emulator.stdout.readline().strip()
            report = subprocess.check_output(["bash", "-c", f"{source}; agentcore-kernel doctor"], text=True)
        finally:
            emulator.terminate()
    assert "only output made while detached" in report
    assert (
        "there is no journal (it needs script or python3, and a writable temporary folder); missing tail"
        in report
    )
    assert not os.path.exists(source.split()[1])


def test_a_call_that_is_not_implemented_is_refused(service):
    client = botocore.session.Session().create_client("bedrock-agentcore-control")
    with pytest.raises(ClientError, match="does not implement"):
        client.delete_agent_runtime(agentRuntimeId="local-0000000000")
