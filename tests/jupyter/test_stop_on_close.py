"""A kernel that is told to stop its VM does so however it ends."""

import os
import re
import signal
import subprocess
import sys

import nbformat
import pytest

from agentcore_kernel import Shell, list_sessions, stop_session
from support import ROOT, SESSION, eventually

# Jupyter frees the TCP ports that it has picked before the kernel binds them, and other tests may take one.
PAPERMILL_WITHOUT_PORTS = f"""#!{sys.executable}
import os
from jupyter_client import AsyncKernelManager as Manager
from papermill.cli import papermill

usual = Manager.__init__
Manager.__init__ = lambda self, **given: usual(self, **given, transport="ipc", ip=f"ipc-{{os.getpid()}}")
papermill()
"""


@pytest.fixture(autouse=True)
def papermill_without_ports(isolation, tmp_path):
    (command := tmp_path / "bin/papermill").parent.mkdir()
    command.write_text(PAPERMILL_WITHOUT_PORTS)
    command.chmod(0o755)
    os.environ["PATH"] = f"{command.parent}:{os.environ['PATH']}"


def papermill(*cells):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    notebook.metadata.kernelspec = {"name": "agentcore-bash", "display_name": "", "language": "bash"}
    nbformat.write(notebook, "in.ipynb")
    env = os.environ | {"AGENTCORE_STOP_ON_CLOSE": "on"}
    return subprocess.Popen(["papermill", "in.ipynb", "out.ipynb"], env=env)


@pytest.mark.parametrize("name", ["agentcore-bash", "python3"])
def test_a_shutdown_stops_the_vm_and_a_restart_keeps_it(service, start_kernel, name):
    kernel, load = start_kernel(name), "%load_ext agentcore_kernel\n" * (name == "python3")
    assert "shuts down" in kernel.run(f"{load}%agentcore connect --stop-on-close on").shown
    kernel.restart()
    kernel.out(f"{load}%agentcore reconnect")
    assert (service.emulator.vms_started, len(service.emulator.vms)) == (1, 1)
    kernel.close()
    assert not service.emulator.vms


def test_a_kernel_that_is_killed_has_its_vm_stopped(service, kernel):
    kernel.out("%agentcore connect\n%agentcore connect --stop-on-close on")
    kernel.manager.shutdown_kernel(now=True)
    eventually(lambda: not service.emulator.vms)


def test_a_vm_that_was_joined_or_detached_from_is_not_stopped(service, start_kernel):
    with Shell(stop_on_close=False) as other:
        other.run("true")
    os.environ["AGENTCORE_STOP_ON_CLOSE"] = "on"
    kernel = start_kernel()
    reply = kernel.run(f"%agentcore connect --session-id {other.session_id} --stop-on-close on")
    assert "will not stop" in reply.shown
    assert (
        "will not stop"
        in kernel.run(f"%agentcore connect {os.environ['AGENTCORE_TARGET']} --session-id {SESSION}").shown
    )
    kernel.out("%agentcore connect --new")
    kernel.out("%agentcore connect --new\n%agentcore detach")
    kernel.close()
    assert (service.emulator.vms_started, len(service.emulator.vms)) == (4, 3)


@pytest.mark.parametrize("before", ["a detach", "a stop"])
def test_a_restart_does_not_claim_a_vm_that_is_no_longer_ours(service, start_kernel, before):
    kernel = start_kernel("python3")
    kernel.out("%load_ext agentcore_kernel\n%agentcore connect --stop-on-close on")
    kernel.out("%agentcore detach" * (before == "a detach"))
    kernel.restart()
    if before == "a stop":
        (session,) = list_sessions()
        stop_session(session.session_id)
        with Shell(session_id=session.session_id) as other:
            other.run("true")
    kernel.out("%load_ext agentcore_kernel")
    kernel.close()
    assert len(service.emulator.vms) == 1


def test_connect_says_what_becomes_of_the_earlier_vm(service, kernel):
    target = os.environ["AGENTCORE_TARGET"]
    kernel.out("%agentcore connect --stop-on-close on")
    assert "earlier VM is stopped" in kernel.run("%agentcore connect --new").stderr
    assert "no longer" in kernel.run(f"%agentcore connect {target}").stderr
    kernel.out("%agentcore connect --stop-on-close on")
    mistyped = kernel.run(f"%agentcore connect {target}x")
    assert (mistyped.status, "earlier VM runs" in mistyped.stderr, len(service.emulator.vms)) == (
        "error",
        True,
        1,
    )
    kernel.out(f"%agentcore connect {target} --stop-on-close on")
    service.behaviour.refuse_stops = "denied"
    assert "earlier VM runs" in kernel.run("%agentcore connect --new").stderr


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["terminated", "killed"])
def test_the_vm_stops_when_papermill_is_ended(service, tmp_path, ending):
    with papermill(f": >{tmp_path}/on; sleep 600") as run:
        eventually((tmp_path / "on").exists, 60)
        run.send_signal(ending)
    eventually(lambda: not service.emulator.vms)
    assert service.emulator.vms_started == 1


def test_the_vm_stops_when_a_runbook_fails(service):
    assert papermill("false", "%agentcore stop").wait() == 1
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})


@pytest.mark.parametrize(("keep", "exit_code", "vms"), [("2", 0, 3), ("many", 1, 1)])
def test_the_manuals_ci_recipe_leaves_no_vm(service, keep, exit_code, vms):
    section = (ROOT / "docs/recipes.md").read_text().partition("## Run a notebook in CI")[2]
    recipe = re.search(r"(?s)```sh\n(.*?)```", section)[1].replace("seq 20", "seq 2")
    recipe = recipe.replace("my_agent", os.environ.pop("AGENTCORE_TARGET")).replace("KEEP 2", f"KEEP {keep}")
    os.symlink(ROOT / "notebooks", "notebooks")
    assert subprocess.run(["bash", "-euc", recipe]).returncode == exit_code
    assert (service.emulator.vms_started, service.emulator.vms) == (vms, {})
