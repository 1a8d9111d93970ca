"""The Jupyter server extension. It signs and relays, so that credentials never reach the browser."""

import asyncio
from dataclasses import asdict
from typing import Any

from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado import web

from agentcore_kernel.account import sessions, targets
from agentcore_kernel.account.aws import aws_session
from agentcore_kernel.errors import AgentCoreError, UsageError
from agentcore_kernel.jupyter import kernel_record
from agentcore_kernel.jupyter.server.terminals import RESOURCE, Terminals, TerminalSocket
from agentcore_kernel.session import loop
from agentcore_kernel.session.destination import Destination
from agentcore_kernel.session.stopping import stop_vm
from agentcore_kernel.settings import Settings


class Handler(APIHandler):
    auth_resource = RESOURCE

    def initialize(self, terminals: Terminals) -> None:
        self.terminals = terminals

    async def answer(self, work: Any) -> None:
        """Does blocking work, and sends its result or its error."""
        try:
            body = await asyncio.to_thread(work)
        except AgentCoreError as error:
            self.set_status(400 if isinstance(error, UsageError) else 502)
            body = {"message": str(error)}
        await self.finish(body)


class SessionsHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        shown = ("target", "session_id", "profile", "started", "last_used")
        await self.answer(
            lambda: {
                "sessions": [{name: asdict(each)[name] for name in shown} for each in sessions.recorded()]
            }
        )


class SessionHandler(Handler):
    @web.authenticated
    @authorized
    async def delete(self, session_id: str) -> None:
        def stop() -> dict[str, str]:
            destination = Destination.of(sessions.find(session_id))
            report = stop_vm(destination)
            loop.submit(self.terminals.end_all(destination)).result()
            return {"message": f"{report}\n"}

        await self.answer(stop)


class TargetsHandler(Handler):
    @web.authenticated
    @authorized
    async def get(self) -> None:
        profile = self.get_query_argument("profile", None) or None

        def list_choices() -> dict[str, Any]:
            listing = targets.everywhere(profile, None)
            with aws_session(None) as session:
                profiles = session.available_profiles
            return {
                "targets": [{"name": target.name, "arn": target.arn.text} for target in listing.targets],
                "problems": list(map(str, listing.problems)),
                "profiles": profiles,
            }

        await self.answer(list_choices)


class KernelHandler(Handler):
    @web.authenticated
    @authorized
    def get(self, kernel_id: str) -> None:
        self.finish({"usesAgentCore": kernel_record.load(kernel_id) is not None})


class TerminalsHandler(Handler):
    @web.authenticated
    @authorized
    def get(self) -> None:
        self.finish({"terminals": self.terminals.describe()})

    @web.authenticated
    @authorized(action="execute")  # type: ignore[untyped-decorator]
    async def post(self) -> None:
        body = self.get_json_body() or {}
        if not isinstance(body, dict) or not all(isinstance(value, str | None) for value in body.values()):
            raise web.HTTPError(400, "The body must be an object of strings.")
        await self.answer(lambda: self.terminals.open(_settings_for(body)))


class TerminalHandler(Handler):
    @web.authenticated
    @authorized
    async def delete(self, name: str) -> None:
        await asyncio.wrap_future(loop.submit(self.terminals.end(name)))
        self.set_status(204)


def _settings_for(body: dict[str, Any]) -> Settings | None:
    """A request names a target, a profile and a session. It can't name an endpoint or a file."""
    chosen = {name: body[name] for name in ("target", "profile", "session_id") if body.get(name)}
    record = kernel_record.load(body["kernel_id"]) if body.get("kernel_id") and not chosen else None
    wanted = record.flags if record else chosen
    for session in sessions.recorded():
        if (session.target, session.session_id) == (wanted.get("target"), wanted.get("session_id")):
            return Destination.of(session, chosen.get("profile")).settings
    settings = Settings.load(**wanted)
    return settings if settings.target else None


def _load_jupyter_server_extension(app: Any) -> None:
    routes = {
        "sessions": SessionsHandler,
        "sessions/([^/]+)": SessionHandler,
        "targets": TargetsHandler,
        "kernels/([^/]+)": KernelHandler,
        "terminals": TerminalsHandler,
        "terminals/([^/]+)": TerminalHandler,
        "terminals/([^/]+)/socket": TerminalSocket,
    }
    shared = {"terminals": Terminals()}
    root = url_path_join(app.base_url, "agentcore/api")
    app.web_app.add_handlers(".*$", [(f"{root}/{path}", handler, shared) for path, handler in routes.items()])
