"""Passing a prompt to the user's own app on loopback, as the service passes one to a container."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import urlsplit

from tornado.http1connection import HTTP1Connection, HTTP1ConnectionParameters
from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, RequestStartLine
from tornado.iostream import IOStream, StreamClosedError
from tornado.tcpclient import TCPClient

from agentcore_kernel.emulator.behaviour import Refusal

# The client has the limit.
_ANY_SIZE = 1 << 62


class AppCall(HTTPMessageDelegate):
    """One request. The reply is passed on as it comes, and no faster than it is taken."""

    def __init__(self, begin: Callable[[str], None], send: Callable[[bytes], Awaitable[None]]) -> None:
        """`begin` is given the reply's content type."""
        self._begin, self._send = begin, send
        self._stream: IOStream | None = None
        self._status, self._is_whole = 0, False

    async def make(self, url: str, usual_path: str, headers: Mapping[str, str], body: bytes) -> bool:
        """Returns whether the reply came whole. Raises the service's refusal if none began."""
        parts = urlsplit(url)
        try:
            self._stream = await TCPClient().connect(parts.hostname or "", parts.port or 80)
        except OSError:
            raise Refusal("unreachable", f"Nothing listens at {url}. Start the app") from None
        connection = HTTP1Connection(self._stream, True, HTTP1ConnectionParameters(max_body_size=_ANY_SIZE))
        sent = HTTPHeaders({**headers, "Host": parts.netloc, "Content-Length": str(len(body))})
        try:
            start = RequestStartLine("POST", parts.path if parts.path.strip("/") else usual_path, "HTTP/1.1")
            connection.write_headers(start, sent, body)
            connection.finish()
            await connection.read_response(self)
        except StreamClosedError:
            pass
        finally:
            self.hang_up()
        if not self._status:
            raise Refusal("unreachable", "The runtime closed the connection without a reply")
        if not 200 <= self._status < 300:
            # The service keeps the body to itself.
            raise Refusal("unreachable", f"Received error ({self._status}) from runtime")
        return self._is_whole

    def hang_up(self) -> None:
        if self._stream:
            self._stream.close()

    def headers_received(self, start_line: Any, headers: HTTPHeaders) -> None:
        self._status = start_line.code
        if 200 <= self._status < 300:
            self._begin(headers.get("Content-Type", "application/octet-stream"))

    async def data_received(self, chunk: bytes) -> None:
        try:
            if 200 <= self._status < 300:
                await self._send(chunk)
        except StreamClosedError:
            self.hang_up()

    def finish(self) -> None:
        self._is_whole = True
