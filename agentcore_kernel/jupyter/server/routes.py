"""The Jupyter server extension. It signs and relays, so that credentials never reach the browser."""

import asyncio
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.utils import url_path_join
from tornado import web

from agentcore_kernel.account import sessions, targets
from agentcore_kernel.account.aws import aws_session
from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.jupyter import kernel_record
from agentcore_kernel.jupyter.server.file_routes import (
    ConnectionHandler,
    ContentsHandler,
    DownloadHandler,
    LineEndsHandler,
)
from agentcore_kernel.jupyter.server.handler import Handler, route
from agentcore_kernel.jupyter.server.overview import describe
from agentcore_kernel.jupyter.server.terminals import Terminals, TerminalSocket
from agentcore_kernel.jupyter.server.uploads import Uploads
from agentcore_kernel.jupyter.server.vms import find_vm
from agentcore_kernel.vm.destination import Destination, find_record
from agentcore_kernel.vm.stopping import stop_vm


class SessionsHandler(Handler):
    # Pages poll this, which must not keep an idle server from being culled.
    _track_activity = False

    @route
    async def get(self) -> dict[str, Any]:
        running = await self.session_manager.list_sessions()  # type: ignore[no-untyped-call]
        notebooks = {each["kernel"]["id"]: each["name"] or each["path"] for each in running}
        listed = await asyncio.to_thread(lambda: [describe(each, notebooks) for each in sessions.in_order()])
        return {"sessions": listed, "terminals": self.terminals.describe()}


class SessionHandler(Handler):
    @route
    async def delete(self, session_id: str) -> dict[str, str]:
        settings = Settings.load(session_id=session_id, target=self.get_query_argument("target", None))
        destination = await asyncio.to_thread(Destination.find, settings)
        report = await asyncio.to_thread(stop_vm, destination)
        await asyncio.wrap_future(loop.submit(self.terminals.end_all(destination)))
        return {"message": f"{report}\n"}


class TargetsHandler(Handler):
    @route
    async def get(self) -> dict[str, Any]:
        return await asyncio.to_thread(_list_choices, self.get_query_argument("profile", None) or None)


class KernelHandler(Handler):
    @route
    async def get(self, kernel_id: str) -> dict[str, Any]:
        flags = record.flags if (record := kernel_record.load(kernel_id)) else {}
        return {
            "usesAgentCore": "session_id" in flags,
            "target": flags.get("target"),
            "profile": flags.get("profile"),
            "session": flags.get("session_id"),
            "flags": flags,
        }

    @route
    async def put(self, kernel_id: str) -> None:
        match self.get_json_body():
            case {"target": str(target), "profile": str() | None as profile}:
                kernel_record.note_saved_choice(kernel_id, kernel_record.SavedChoice(target, profile))
            case _:
                raise UsageError("The body must have a target and a profile.")


class TerminalsHandler(Handler):
    @route
    async def get(self) -> dict[str, Any]:
        return {"terminals": self.terminals.describe()}

    @web.authenticated
    @authorized(action="execute")  # type: ignore[untyped-decorator]
    async def post(self) -> None:
        body = self.get_json_body() or {}
        if not isinstance(body, dict) or not all(isinstance(value, str | None) for value in body.values()):
            raise web.HTTPError(400, "The body must be an object of strings.")
        await self.answer(
            asyncio.to_thread(lambda: self.terminals.open(_destination_for(body), body.get("cwd")))
        )


class TerminalHandler(Handler):
    @route
    async def delete(self, name: str) -> None:
        await asyncio.wrap_future(loop.submit(self.terminals.end(name)))


def _list_choices(profile: str | None) -> dict[str, Any]:
    listing = targets.everywhere(profile, None)
    with aws_session(None) as session:
        return {
            "targets": [{"name": target.name, "arn": target.arn.text} for target in listing.targets],
            "problems": list(map(str, listing.problems)),
            "profiles": session.available_profiles,
        }


def _destination_for(body: dict[str, Any]) -> Destination | None:
    """A request names a VM, or a target, a profile and a session. Never an endpoint or a local file."""
    if body.get("vm"):
        return Destination.of(find_vm(body["vm"]))
    chosen = {name: body[name] for name in ("target", "profile", "session_id") if body.get(name)}
    kernel_id = None if chosen else body.get("kernel_id")
    record = kernel_record.load(kernel_id) if kernel_id else None
    settings = Settings.load(**record.flags | record.next_flags if record else chosen)
    if kernel_id and (saved := kernel_record.saved_choice(kernel_id)) and not saved.fits(settings):
        return None
    if found := find_record(settings):
        # A kernel's own flags may have paths that start from its folder.
        return Destination.of(
            found, Settings.load(session_id=found.session_id, profile=chosen.get("profile"))
        )
    return Destination.find(settings) if settings.target else None


def _load_jupyter_server_extension(app: Any) -> None:
    routes = {
        "sessions": SessionsHandler,
        "sessions/([^/]+)": SessionHandler,
        "targets": TargetsHandler,
        "kernels/([^/]+)": KernelHandler,
        "terminals": TerminalsHandler,
        "terminals/([^/]+)": TerminalHandler,
        "terminals/([^/]+)/socket": TerminalSocket,
        "line-ends": LineEndsHandler,
        "vms/([^/]+)/connection": ConnectionHandler,
        "vms/([^/]+)/contents(/.*|)": ContentsHandler,
        "vms/([^/]+)/download(/.*)": DownloadHandler,
    }
    shared = {"terminals": Terminals(), "uploads": Uploads()}
    root = url_path_join(app.base_url, "agentcore/api")
    app.web_app.add_handlers(".*$", [(f"{root}/{path}", handler, shared) for path, handler in routes.items()])
