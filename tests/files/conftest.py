from pathlib import Path

import pytest

from support.trees import make


@pytest.fixture
def pair(service, shell):
    """A local folder and the VM's, just synced."""
    make("app", {"a": "a0", "b": "b0", "in/c": "c0", "in/deep/d": "d0"})
    shell.sync("app", "~/app")
    return Path("app"), service.home / "app"
