"""What all of our routes share: the resource that they are authorized for, and how a failure is sent."""

import errno
import os
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import wraps
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from tornado import web

from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.client.visit import NotRecordedError
from agentcore_kernel.jupyter.server.conflicts import ConflictError
from agentcore_kernel.jupyter.server.contents import DownloadOnlyError
from agentcore_kernel.jupyter.server.terminals import RESOURCE, Terminals
from agentcore_kernel.jupyter.server.uploads import Uploads
from agentcore_kernel.jupyter.server.vms import NotConnectedError

# JupyterLab acts on 404 and 409, and our plugin on 410, 412, 413 and 428. The first that fits counts.
_STATUSES = {
    NotRecordedError: 410,
    ConflictError: 412,
    NotConnectedError: 428,
    DownloadOnlyError: 413,
    UsageError: 400,
}
_ERRNO_STATUSES = {errno.EEXIST: 409, errno.EACCES: 403, errno.EPERM: 403}


class Handler(APIHandler):
    auth_resource = RESOURCE

    def initialize(self, terminals: Terminals, uploads: Uploads) -> None:
        self.terminals, self.uploads = terminals, uploads

    async def answer(self, work: Awaitable[dict[str, Any] | None]) -> None:
        """Sends the result of the work, or its error."""
        try:
            body = await work
        except (AgentCoreError, OSError) as error:
            await self.send_failure(error)
        else:
            if body is None:
                self.set_status(204)
            await self.finish(body)

    async def send_failure(self, error: AgentCoreError | OSError) -> None:
        if isinstance(error, AgentCoreError):
            status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 502)
            message = str(error)
        elif isinstance(error, FileNotFoundError):
            status, message = 404, f"{error.filename}: {os.strerror(errno.ENOENT)}."
        else:
            status, message = _ERRNO_STATUSES.get(error.errno or 0, 400), f"{error.strerror}."
        self.set_status(status)
        await self.finish({"message": message} | (asdict(error) if isinstance(error, ConflictError) else {}))


def route(method: Callable[..., Awaitable[dict[str, Any] | None]]) -> Any:
    """Checks the login, asks the authorizer, and sends the method's result or its error."""

    @web.authenticated
    @authorized
    @wraps(method)
    async def answer(self: Handler, *arguments: str) -> None:
        await self.answer(method(self, *arguments))

    return answer
