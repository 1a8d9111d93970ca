"""When a forward begins and ends, on each surface."""

import asyncio
import ipaddress
import multiprocessing
import os
import re
import signal
import socket
import subprocess
from subprocess import PIPE
from urllib.request import urlopen

import psutil
import pytest

from agentcore_kernel import AsyncShell, Shell
from support import SESSION, cli, eventually
from support.kernels import Reply
from support.ports import unclaimed_port
from support.servers import echo, is_open, serving, site


@pytest.fixture
def port():
    with serving(site(lambda _: (200, {}, b"hello"))) as port:
        yield port


def address_in(text):
    return "127.0.0.1", int(re.search(r"http://[^/]*:(\d+)/", text)[1])


def test_it_listens_on_loopback_alone_and_closing_frees_the_port(service):
    local_port = unclaimed_port("127.0.0.1")
    with serving(echo) as port, Shell() as shell:
        for _ in range(2):
            with shell.forward(port, local_port=local_port) as forward:
                assert forward.address == ("127.0.0.1", local_port)
                ours = [each.laddr for each in psutil.Process().net_connections()]
                assert all(ipaddress.ip_address(ip).is_loopback for ip, port in ours if port == local_port)
                (peer := socket.create_connection(forward.address)).sendall(b"x")
                assert peer.recv(1) == b"x"
            with peer, pytest.raises(ConnectionResetError):
                peer.recv(1)
            assert not is_open(forward.address)
        forward.close()


@pytest.mark.parametrize("ending", ["close", "detach", "stop"])
def test_it_ends_with_its_client(service, port, ending):
    with Shell(session_id=SESSION) as shell:
        forward = shell.forward(port)
        getattr(shell, ending)()
        eventually(lambda: not is_open(forward.address))


@pytest.mark.parametrize("stop_with", ["evict", "1000", "1006", "killed"])
@pytest.mark.parametrize("has_cells", [False, True])
def test_it_ends_with_its_vm_and_connections_start_no_other(service, port, stop_with, has_cells):
    service.behaviour.stop_with = stop_with
    with Shell() as shell:
        if has_cells:
            shell.run("true")
        forward = shell.forward(port)
        service.stop_vms()
        eventually(lambda: not is_open(forward.address))
        eventually(lambda: not service.emulator.sockets)
        # As without a forward, one dial has found out that the link did not merely drop.
        assert (service.emulator.vms_started <= 2, "at http" in repr(forward)) == (True, False)
    assert not service.emulator.vms


def test_after_a_stop_from_this_machine_nothing_dials(service, port, settle):
    with Shell() as shell:
        forward = shell.forward(port)
        cli("stop", shell.session_id)
        eventually(lambda: not is_open(forward.address))
    settle()
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})


def test_it_outlasts_a_shell_that_exits_and_a_quiet_spell(service, port):
    with Shell(detach_after=0.1) as shell:
        shell.run("true")
        forward = shell.forward(port)
        shell.run("sleep 1.5; exit", check=False)
        assert urlopen(forward.url).read() == b"hello"


def test_a_long_outage_ends_it_and_says_why(service, port, caplog):
    with Shell(retry_for=0.3) as shell:
        shell.run("true")
        forward = shell.forward(port)
        service.go_offline()
        eventually(lambda: "no longer forwarded" in caplog.text and not is_open(forward.address))
        service.go_online()
    assert "killed" not in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_does_not_keep_it_open(service, port):
    with Shell() as shell:
        forward = shell.forward(port)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(os.getpid)
            forward.close()
            assert not is_open(forward.address)


def test_async(service, port):
    async def main():
        async with AsyncShell() as shell:
            async with await shell.forward(port) as forward:
                assert (await asyncio.to_thread(urlopen, forward.url)).read() == b"hello"
            assert not is_open(forward.address)

    asyncio.run(main())


def test_a_notebook_shows_lists_and_closes_it(service, kernel, port):
    shown = kernel.run(f"%agentcore forward {port}").shown
    url = re.search(r"is at (\S+)", shown)[1]
    assert (urlopen(url).read(), "ssh -L" in shown) == (b"hello", True)
    assert url in kernel.run(f"PORT={port}").shown + kernel.run("%agentcore forward $PORT").shown
    assert f"Port {port} of the VM is at {url}" in kernel.run("%agentcore status").shown
    assert "no longer" in kernel.out(f"%agentcore forward {port} --close")
    assert (is_open(address_in(url)), url in kernel.run("%agentcore status").shown) == (False, False)

    address = address_in(kernel.run(f"%agentcore forward {port}").shown)
    kernel.out("%agentcore stop")
    kernel.until(Reply(""), lambda: "no longer forwarded" in kernel.widget_values("value")[-1])
    assert (is_open(address), service.emulator.vms_started) == (False, 1)


def test_a_python_notebook_lists_its_shells_forwards(python, port):
    url = python.out(f"import agentcore_kernel; print(agentcore_kernel.current_shell().forward({port}).url)")
    assert url.strip() in python.run("%agentcore status").shown


def forward_command(*arguments):
    reset = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    command = ["agentcore-kernel", "forward", *map(str, arguments)]
    return subprocess.Popen(command, stdout=PIPE, stderr=PIPE, text=True, preexec_fn=reset)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_command_prints_a_url_and_its_own_vm_ends_with_it(service, port, number):
    with forward_command(os.environ["AGENTCORE_TARGET"], port) as ours:
        assert urlopen(ours.stdout.readline().strip()).read() == b"hello"
        ours.send_signal(number)
        assert "Started a new VM" in ours.stderr.read()
    eventually(lambda: not service.emulator.vms)


def test_the_command_fails_when_its_vm_ends(service, port):
    cli("start", "--name", "app")
    with forward_command(port, "--name", "app", "--local-port", local := unclaimed_port("127.0.0.1")) as ours:
        assert address_in(ours.stdout.readline())[1] == local
        cli("stop", "app")
        assert (ours.wait(), "no longer forwarded. The VM was stopped" in ours.stderr.read()) == (1, True)
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})


def test_the_command_refuses_what_is_not_one_port(service):
    for words in ([], ["80", "8080"], ["80:8080"], ["80", "--local-port", "x"]):
        assert "--local-port" in cli("forward", *words, exit_code=1)
    assert not service.emulator.vms_started
