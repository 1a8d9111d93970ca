"""The routes to a VM's files."""

import asyncio
import mimetypes
import posixpath
from typing import Any
from urllib.parse import quote

from jupyter_server.auth.decorator import authorized
from tornado import web
from tornado.iostream import StreamClosedError

from agentcore_kernel.base.caller import Caller
from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.base.events import Arrival, CodeRequest, Event, Notice
from agentcore_kernel.files import operations
from agentcore_kernel.files.sending import Manner
from agentcore_kernel.jupyter.server.contents import (
    Contents,
    Model,
    decode_base64,
    new_model,
    with_line_ends_of,
)
from agentcore_kernel.jupyter.server.handler import Handler, route
from agentcore_kernel.jupyter.server.vms import Vm


class ConnectionHandler(Handler):
    @route
    async def get(self, vm: str) -> None:
        """Fails as a request for a file would, or a download of `path`, which could not say why."""
        (found := await Vm.named(vm)).check_may_dial()
        if path := self.get_query_argument("path", "", strip=False):
            await found.do(operations.read_range, f"/{path}", 0, 1)

    @web.authenticated
    @authorized(action="execute")  # type: ignore[untyped-decorator]
    async def post(self, vm: str) -> None:
        await self.answer(self._connect(vm))

    async def _connect(self, vm: str) -> dict[str, str]:
        news: list[str] = []

        def keep(event: Event) -> None:
            if isinstance(event, CodeRequest):
                event.answer(None)
            elif isinstance(event, Notice | Arrival):
                news.append(event.text)

        with Caller(keep):
            found = await (await Vm.named(vm)).do(operations.resolve, ".", is_asked=True)
        return {"directory": found.path, "news": " ".join(news)}


class ContentsHandler(Handler):
    """Jupyter's contents API, without checkpoints."""

    @route
    async def get(self, vm: str, path: str) -> Model:
        given = self.get_query_argument
        return await Contents(await Vm.named(vm)).get(
            path.strip("/"),
            given("type", ""),
            given("format", ""),
            with_content=given("content", "1") == "1",
            with_hash=given("hash", "0") == "1",
        )

    @route
    async def put(self, vm: str, path: str) -> Model:
        path = path.strip("/")
        body, found = self._body(), await Vm.named(vm)
        if not isinstance(chunk := body.get("chunk"), int):
            return await Contents(found).save(path, body)
        # Before the chunk is taken, so that it can be sent again.
        found.check_may_dial()
        if whole := self.uploads.add(f"{vm}/{path}", chunk, decode_base64(body)):
            await Contents(found).write(
                path, whole, Manner.CREATE if body.get("base_hash") == "" else Manner.COPY
            )
        return new_model(path)

    @route
    async def post(self, vm: str, folder: str) -> Model:
        contents = Contents(await Vm.named(vm))
        self.set_status(201)
        if source := self._text("copy_from"):
            return await contents.copy(source.strip("/"), folder.strip("/"))
        return await contents.create(folder.strip("/"), self._text("type"), self._text("ext"))

    @route
    async def patch(self, vm: str, path: str) -> Model:
        return await Contents(await Vm.named(vm)).rename(path.strip("/"), self._text("path").strip("/"))

    @route
    async def delete(self, vm: str, path: str) -> None:
        await Contents(await Vm.named(vm)).delete(path.strip("/"))

    def _body(self) -> dict[str, Any]:
        if not isinstance(body := self.get_json_body() or {}, dict):
            raise UsageError("The body must be an object.")
        return body

    def _text(self, name: str) -> str:
        if not isinstance(text := self._body().get(name) or "", str):
            raise UsageError(f"`{name}` must be a string.")
        return text


class LineEndsHandler(Handler):
    @route
    async def post(self) -> dict[str, str]:
        """It needs no VM, since text is also rescued from one that has gone."""
        match self.get_json_body():
            case {"old": str(old), "new": str(new)}:
                return {"text": await asyncio.to_thread(with_line_ends_of, old, new)}
        raise UsageError("The body must have the old text and the new.")


class DownloadHandler(Handler):
    """A browser may save what this sends, or show it as an image, but never as a page."""

    @property
    def content_security_policy(self) -> str:
        return f"{super().content_security_policy}; sandbox"

    @web.authenticated
    @authorized
    async def get(self, vm: str, path: str) -> None:
        # Another site's page could otherwise include it.
        self.check_xsrf_cookie()
        server_loop, self._has_begun = asyncio.get_running_loop(), False

        def pass_on(data: bytes) -> None:
            asyncio.run_coroutine_threadsafe(self._pass_on(path, data), server_loop).result()

        try:
            await (await Vm.named(vm)).do(operations.stream, path, pass_on)
            await self._pass_on(path, b"")
        except StreamClosedError:
            pass
        except (AgentCoreError, OSError) as error:
            if not self._has_begun:
                return await self.send_failure(error)
            self.log.warning("A download from an AgentCore VM failed: %s", error)
            # Without its proper end, the browser knows that the file is not whole.
            self.detach().close()

    async def _pass_on(self, path: str, data: bytes) -> None:
        if not self._has_begun:
            self._has_begun, kind = True, mimetypes.guess_type(path)[0] or ""
            self.set_header("Content-Type", kind if kind.startswith("image/") else "application/octet-stream")
            name = quote(posixpath.basename(path), safe="")
            self.set_header("Content-Disposition", f"attachment; filename*=utf-8''{name}")
            self.set_header("Cache-Control", "no-store")
        self.write(data)
        await self.flush()
