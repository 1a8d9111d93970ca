"""What release 0.1.0 stored still works. Its sessions.json and notebook metadata have samples elsewhere."""

import hashlib
import importlib
import json
import os
import sys
from pathlib import Path

from agentcore_kernel import Shell
from agentcore_kernel.base.private_files import state_folder
from support import eventually

KERNELSPEC = {
    "argv": [sys.executable, "-P", "-m", "agentcore_kernel.jupyter", "-f", "{connection_file}"],
    "display_name": "AgentCore Bash (bound)",
    "language": "bash",
    "interrupt_mode": "message",
    "env": {"AGENTCORE_TIMEOUT": "60"},
}


def test_an_installed_kernelspec_restarts_from_version_1_of_its_record(service, start_kernel):
    with Shell(stop_on_close=False) as killed:
        killed.run("echo file >~/f")
        killed.detach()
    folder = Path(os.environ["JUPYTER_DATA_DIR"], "kernels/released")
    folder.mkdir(parents=True)
    (folder / "kernel.json").write_text(json.dumps(KERNELSPEC))
    target = os.environ.pop("AGENTCORE_TARGET")
    kernel = start_kernel("released")
    record = {
        "version": 1,
        "key_digest": hashlib.sha256(kernel.manager.session.key).hexdigest()[:16],
        "flags": {"target": target, "session_id": killed.session_id},
        "held_shell": killed.shell_id,
    }
    (state_folder("kernels") / Path(kernel.manager.connection_file).name).write_text(json.dumps(record))
    kernel.restart()
    assert kernel.out("cat ~/f") == "file\n"
    eventually(lambda: killed.shell_id not in service.shells)


def test_the_module_that_server_configs_may_name_loads_the_extension():
    assert callable(importlib.import_module("agentcore_kernel.jupyter.server")._load_jupyter_server_extension)
