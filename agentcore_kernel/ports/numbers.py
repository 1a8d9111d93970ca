"""A port, as people write it."""

import re

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import clean_id

_PORT = re.compile(r"(?:(?:\w+://)?(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\])?:)?([0-9]{1,5})(?:/.*)?")


def port_in(value: int | str) -> int:
    """Servers print their port within an address or a URL, so those will do too."""
    found = _PORT.fullmatch(clean_id(str(value)))
    if not (found and 0 < int(found[1]) < 65536):
        raise UsageError(
            f"{value!r} is not a port. Give one number from 1 to 65535. "
            "To choose the port on this machine, add --local-port, or local_port in Python."
        )
    return int(found[1])
