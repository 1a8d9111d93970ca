"""The trace: what the links did, for a bug report. It never holds commands, output or secrets."""

import logging
import os
from functools import cache

from agentcore_kernel.base.settings import clean

log = logging.getLogger("agentcore_kernel")


def trace(message: str, *facts: object) -> None:
    """Goes to our logger at debug level, and to the file that AGENTCORE_LOG names."""
    log.debug(message, *facts)
    if path := clean(os.environ.get("AGENTCORE_LOG", "")):
        _file_log(path).debug(message, *facts)


@cache
def _file_log(path: str) -> logging.Logger:
    # It has no parent, so that a trace to a file doesn't also fill the program's own log.
    file_log = logging.Logger("agentcore_kernel.base.trace")
    try:
        descriptor = os.open(os.path.expanduser(path), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        log.warning("AGENTCORE_LOG names %s, which can't be written: %s.", path, error.strerror)
        return file_log
    handler = logging.StreamHandler(open(descriptor, "a", encoding="utf-8"))  # noqa: SIM115
    handler.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(message)s"))
    file_log.addHandler(handler)
    return file_log
