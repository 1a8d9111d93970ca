"""Files on this machine that only their user may read."""

import os
import tempfile
from pathlib import Path

from jupyter_core.paths import jupyter_data_dir


def state_path(*parts: str) -> Path:
    return Path(jupyter_data_dir(), "agentcore-kernel", *parts).absolute()


def state_folder(*parts: str) -> Path:
    """Makes it, if it is missing."""
    for count in range(len(parts) + 1):
        state_path(*parts[:count]).mkdir(0o700, parents=True, exist_ok=True)
    return state_path(*parts)


def write_private(path: Path, text: str) -> None:
    """Readers see the old text or the new, never a part."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
