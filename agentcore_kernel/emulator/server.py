"""The emulator as a whole: a fleet of VMs behind a listener."""

import asyncio
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate
from tornado.netutil import bind_sockets
from tornado.web import Application

from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.emulator.fleet import Fleet
from agentcore_kernel.emulator.invocations import InvokeHarness, InvokeRuntime
from agentcore_kernel.emulator.routes import (
    GetTarget,
    ListHarnesses,
    ListRuntimes,
    ServiceHandler,
    StopSession,
)
from agentcore_kernel.emulator.shell_socket import ShellSocket
from agentcore_kernel.emulator.signatures import Keys


class _Server(HTTPServer):
    """AWS's SDK sends the Host header twice, which Tornado would refuse."""

    def start_request(self, *arguments: Any) -> HTTPMessageDelegate:
        delegate: Any = super().start_request(*arguments)
        receive = delegate.headers_received

        def with_one_host(start_line: Any, headers: HTTPHeaders) -> Any:
            for host in headers.get_list("Host")[:1]:
                headers["Host"] = host
            return receive(start_line, headers)

        delegate.headers_received = with_one_host
        return delegate  # type: ignore[no-any-return]


class Emulator(Fleet):
    def __init__(self, behaviour: Behaviour, keys: Keys, port: int = 0) -> None:
        super().__init__(behaviour, keys)
        self._listeners = bind_sockets(port, "127.0.0.1")
        self.endpoint = f"http://127.0.0.1:{self._listeners[0].getsockname()[1]}"

    def environment(self) -> dict[str, str]:
        """What points a client at this emulator. Its keys are made up, and mean nothing to AWS."""
        return {
            "AGENTCORE_TARGET": self.behaviour.targets[0],
            "AWS_ENDPOINT_URL_BEDROCK_AGENTCORE": self.endpoint,
            "AWS_ENDPOINT_URL_BEDROCK_AGENTCORE_CONTROL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.keys.access_key,
            "AWS_SECRET_ACCESS_KEY": self.keys.secret_key,
            "AWS_DEFAULT_REGION": "us-east-1",
            "EMULATOR_BEARER_TOKEN": self.keys.token,
        }

    @contextmanager
    def environment_file(self) -> Iterator[str]:
        with tempfile.NamedTemporaryFile("w", prefix="agentcore-emulator-", suffix=".env") as file:
            file.writelines(
                f"export {name}={shlex.quote(value)}\n" for name, value in self.environment().items()
            )
            file.flush()
            yield file.name

    async def serve(self) -> None:
        """Runs until cancelled."""
        routes = {
            r"/runtimes/([^/]+)/ws/shells": ShellSocket,
            r"/runtimes/([^/]+)/stopruntimesession": StopSession,
            r"/runtimes/([^/]+)/invocations": InvokeRuntime,
            r"/harnesses/invoke": InvokeHarness,
            r"/runtimes/": ListRuntimes,
            r"/harnesses": ListHarnesses,
            r"/(runtimes|harnesses)/([\w-]+)/?": GetTarget,
            r".*": ServiceHandler,  # it has no methods, so it refuses every call
        }
        application = Application(
            [(path, handler, {"service": self}) for path, handler in routes.items()],
            # A request's URL may hold a signature.
            log_function=lambda handler: None,
        )
        server = _Server(application)
        server.add_sockets(self._listeners)
        try:
            while True:
                await asyncio.sleep(0.1 if self.sockets else 0.5)
                self.enforce_time_limits()
        finally:
            server.stop()
            for key in list(self.vms):
                self.stop_vm(key)
