"""The emulator as a whole: its listener and its VMs."""

import asyncio
import shlex
import tempfile
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate
from tornado.netutil import bind_sockets
from tornado.web import Application

from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.emulator.routes import ListTargets, StopSession
from agentcore_kernel.emulator.shell_socket import ShellSocket
from agentcore_kernel.emulator.signatures import Keys
from agentcore_kernel.emulator.vm import Vm
from agentcore_kernel.wire.address import Arn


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


class Emulator:
    def __init__(self, behaviour: Behaviour, keys: Keys, port: int = 0) -> None:
        self.behaviour, self.keys = behaviour, keys
        self.vms: dict[tuple[str, str], Vm] = {}
        self.sockets: set[ShellSocket] = set()
        # The latest shell ids asked for, and close codes that blamed a client.
        self.upgrades: deque[str] = deque(maxlen=1000)
        self.complaints: deque[int] = deque(maxlen=1000)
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
            r"/runtimes/|/harnesses": ListTargets,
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
                for socket in list(self.sockets):
                    socket.enforce_time_limits()
                for key in [key for key, vm in self.vms.items() if vm.has_expired()]:
                    self.stop_vm(key)
        finally:
            server.stop()
            for key in list(self.vms):
                self.stop_vm(key)

    def vm(self, arn: Arn, session_id: str) -> Vm:
        if (arn.text, session_id) not in self.vms:
            self.vms[arn.text, session_id] = Vm(arn.kind, self.behaviour)
        return self.vms[arn.text, session_id]

    def stop_vm(self, key: tuple[str, str]) -> bool:
        if vm := self.vms.pop(key, None):
            vm.stop()
        return vm is not None
