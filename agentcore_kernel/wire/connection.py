"""One WebSocket to one shell: opening it, pacing what we send, and noticing silence."""

import asyncio
import logging
import ssl
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from agentcore_kernel.errors import LinkError, UsageError
from agentcore_kernel.wire import frames
from agentcore_kernel.wire.address import Address
from agentcore_kernel.wire.frames import Channel, Frame
from agentcore_kernel.wire.pacing import FRAME_BURST, FRAMES_PER_SECOND, Timing, TokenBucket
from agentcore_kernel.wire.refusals import UnreachableError, explain_refusal
from agentcore_kernel.wire.upgrade import Upgrade

# At debug level websockets logs headers and frames, which hold credentials and secrets.
_NO_LOG = logging.Logger("agentcore_kernel.socket", logging.CRITICAL + 1)


class _ConnectWithoutRedirects(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc


@cache
def _tls(ca_bundle: str | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_bundle)
    except OSError as error:
        raise UsageError(f"The CA bundle {ca_bundle} can't be loaded: {error}") from None
    if ca_bundle is None:
        from botocore.httpsession import get_cert_path

        context.load_verify_locations(get_cert_path(True))
    return context


async def dial(upgrade: Upgrade, address: Address, timing: Timing) -> "Connection":
    host = upgrade.url.split("/")[2]
    try:
        socket = await _ConnectWithoutRedirects(
            upgrade.url,
            additional_headers=upgrade.headers,
            subprotocols=[Subprotocol(name) for name in upgrade.subprotocols] or None,
            ssl=_tls(upgrade.ca_bundle) if upgrade.url.startswith("wss") else None,
            proxy=upgrade.use_proxy or None,
            compression=None,
            open_timeout=timing.upgrade,
            ping_interval=None,
            close_timeout=1,
            logger=_NO_LOG,
        )
    except InvalidStatus as error:
        response = error.response
        headers = {name.lower(): value for name, value in response.headers.raw_items()}
        raise explain_refusal(
            response.status_code,
            headers,
            bytes(response.body),
            arn=address.arn,
            auth=upgrade.auth,
            secrets=upgrade.secrets,
        ) from None
    except ssl.SSLCertVerificationError as error:
        raise LinkError(
            f"The certificate of {host} is not trusted ({error.verify_message}). "
            "Behind a proxy that inspects TLS, set AWS_CA_BUNDLE."
        ) from None
    except (OSError, EOFError, ImportError, WebSocketException) as error:
        reason = str(error).replace(upgrade.url, host) or type(error).__name__
        raise UnreachableError(
            f"{host} can't be reached ({reason}). Check the network, the region and any proxy."
        ) from None
    return Connection(socket, timing)


class Connection:
    def __init__(self, socket: ClientConnection, timing: Timing) -> None:
        self.opened = time.monotonic()
        self.round_trip: float | None = None
        self.request_id = socket.response.headers.get("x-amzn-RequestId") if socket.response else None
        self._socket, self._timing = socket, timing
        self._outbox: deque[tuple[Channel, bytes]] = deque()
        self._sendable = asyncio.Event()
        self._last_contact = self._heartbeat_sent = self.opened

    def send_input(self, data: bytes) -> None:
        # Keys typed faster than the frame rate share a frame.
        if self._outbox and self._outbox[-1][0] is Channel.STDIN:
            data = self._outbox.pop()[1] + data
        for start in range(0, len(data), frames.MAX_PAYLOAD):
            self.send(Channel.STDIN, data[start : start + frames.MAX_PAYLOAD])

    def send(self, channel: Channel, payload: bytes = b"") -> None:
        self._outbox.append((channel, payload))
        self._sendable.set()

    def discard_unsent_input(self) -> None:
        self._outbox = deque(item for item in self._outbox if item[0] is not Channel.STDIN)

    async def serve(self, receive: Callable[[Frame], None]) -> int:
        """Passes on frames until the connection ends, and returns its close code."""
        helpers = [asyncio.create_task(self._write()), asyncio.create_task(self._keep_alive())]
        try:
            while True:
                frame = frames.decode(await self._socket.recv())
                self._last_contact = time.monotonic()
                if isinstance(frame, frames.Heartbeat):
                    self.round_trip = self._last_contact - self._heartbeat_sent
                if frame is not None:
                    receive(frame)
        except ConnectionClosed as closed:
            return closed.rcvd.code if closed.rcvd else 1006
        finally:
            for helper in helpers:
                helper.cancel()
            self.abort()

    async def close(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._socket.close(), 2)
        self.abort()

    def abort(self) -> None:
        self._socket.transport.abort()

    async def _write(self) -> None:
        bucket = TokenBucket(FRAMES_PER_SECOND, FRAME_BURST)
        with suppress(ConnectionClosed):
            while await self._sendable.wait():
                if wait := bucket.take(time.monotonic()):
                    await asyncio.sleep(wait)
                if self._outbox:
                    channel, payload = self._outbox.popleft()
                    if channel is Channel.HEARTBEAT:
                        self._heartbeat_sent = time.monotonic()
                    await self._socket.send(frames.encode(channel, payload))
                    # On a slow uplink the heartbeat queues behind an upload that is going fine.
                    if len(payload) == frames.MAX_PAYLOAD:
                        self._last_contact = time.monotonic()
                if not self._outbox:
                    self._sendable.clear()

    async def _keep_alive(self) -> None:
        while True:
            asked = time.monotonic()
            self._outbox.appendleft((Channel.HEARTBEAT, b""))
            self._sendable.set()
            await asyncio.sleep(self._timing.silence)
            if self._last_contact <= asked:
                self.abort()
            await asyncio.sleep(max(self._timing.heartbeat - self._timing.silence, 0))
