"""An environment that holds no real credentials, settings or state."""

import os
import sys
from pathlib import Path


def isolated_environment(folder, keep_aws=False):
    Path(folder).mkdir(exist_ok=True)
    dropped = ("AGENTCORE_", "JUPYTER_", "JPY_", "IPYTHON", "GIT_", *(() if keep_aws else ("AWS_",)))
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(dropped) and (keep_aws or not name.lower().endswith("_proxy"))
    }
    env |= {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}",
        "JUPYTER_DATA_DIR": f"{folder}/jupyter-data",
        "JUPYTER_CONFIG_DIR": f"{folder}/jupyter-config",
        "IPYTHONDIR": f"{folder}/ipython",
        "GIT_CONFIG_GLOBAL": f"{folder}/git-config",
        "XDG_CONFIG_HOME": f"{folder}/config",
    }
    if not keep_aws:
        env |= {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_CONFIG_FILE": f"{folder}/aws-config",
            "AWS_SHARED_CREDENTIALS_FILE": f"{folder}/aws-credentials",
            # A test that forgets its emulator still stays on loopback.
            "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
        }
    return env
