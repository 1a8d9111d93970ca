"""Adding a kernelspec, for a kernel outside the server's environment or bound to a target."""

import json
import re
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from jupyter_client.kernelspec import KernelSpecManager

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings, clean
from agentcore_kernel.vm.destination import Destination

KERNEL_NAME = "agentcore-bash"
LOGO = "logo-svg.svg"


def install(name: str | None, display_name: str | None, prefix: str | None, **flags: str | None) -> None:
    settings = Settings.load(**flags)
    given = {key: clean(value) for key, value in flags.items() if value}
    given |= {key: getattr(settings, key) for key in given.keys() & {"target", "bearer_token_file"}}
    if given.get("target", "").startswith("arn:"):
        Destination.find(settings)
    aws = {"profile": "AWS_PROFILE", "region": "AWS_DEFAULT_REGION"}
    variables = {aws.get(key, f"AGENTCORE_{key.upper()}"): value for key, value in given.items()}
    variables |= {"AWS_REGION": given["region"]} if "region" in given else {}
    label = variables.get("AGENTCORE_TARGET", "").rpartition("/")[2]
    name = name or "-".join(filter(None, [KERNEL_NAME, re.sub(r"[^a-z0-9._-]+", "-", label.lower())]))
    data = files("agentcore_kernel.jupyter").joinpath("data")
    spec = json.loads(data.joinpath("kernel.json").read_text())
    spec["argv"][0] = sys.executable
    spec["display_name"] = display_name or spec["display_name"] + (f" ({label})" if label else "")
    # Jupyter expands $NAME in these.
    spec["env"] = {variable: value.replace("$", "$$") for variable, value in variables.items()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "kernel.json").write_text(json.dumps(spec, indent=2))
        Path(folder, LOGO).write_bytes(data.joinpath(LOGO).read_bytes())
        try:
            print(
                "Installed",
                KernelSpecManager().install_kernel_spec(folder, name, user=not prefix, prefix=prefix),
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"The kernelspec can't be installed: {error}") from None
