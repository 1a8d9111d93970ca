"""One client's WebSocket, with the service's limits and faults."""

import asyncio
import json
import re
import time
import uuid
from collections import deque
from contextlib import suppress
from functools import partial
from typing import Any

from tornado.websocket import WebSocketClosedError, WebSocketHandler

from agentcore_kernel.emulator.behaviour import UNANSWERED, Refusal
from agentcore_kernel.emulator.lane import Lane
from agentcore_kernel.emulator.pty_shell import READ_SIZE, PtyShell
from agentcore_kernel.emulator.routes import ServiceHandler
from agentcore_kernel.emulator.signatures import SIGV4_PROTOCOL
from agentcore_kernel.wire.address import SESSION_HEADER, SHELL_HEADER
from agentcore_kernel.wire.frames import MAX_SIDE, Channel, encode
from agentcore_kernel.wire.upgrade import BEARER_PROTOCOL

MAX_BACKLOG = 1024 * 1024
MAX_BUFFERED_INPUT = 64 * 1024 * 1024
UNANSWERED_SECONDS = 600


class ShellSocket(ServiceHandler, WebSocketHandler):
    shell: PtyShell | None = None

    async def get(self, *args: Any, **kwargs: Any) -> None:
        arn = self.admit(args[0])
        self.shell_id = self.get_query_argument("shellId", None) or str(uuid.uuid4())
        if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_-]{0,127}", self.shell_id):
            raise Refusal("bad-shell-id" if arn.kind == "runtime" else "invalid")
        session_id = self.session_id(arn)
        self.service.upgrades.append(self.shell_id)
        if self.behaviour.refuse:
            how = self.behaviour.refuse.pop(0)
            if how == UNANSWERED:
                await asyncio.sleep(UNANSWERED_SECONDS)
            raise Refusal("internal" if how == UNANSWERED else how)
        # The VM exists from now, so that a stop which follows this request finds it.
        self.vm = self.service.vm(arn, session_id)
        await asyncio.sleep(self.behaviour.latency + max(self.vm.ready_at - time.monotonic(), 0))
        if self.service.vms.get((arn.text, session_id)) is not self.vm:
            raise Refusal("conflict", "The session is stopping")
        self.service.check_room(arn, self.vm, self.shell_id)
        self.set_header(SESSION_HEADER, session_id)
        self.set_header(SHELL_HEADER, self.shell_id)
        await super().get(*args, **kwargs)

    def select_subprotocol(self, subprotocols: list[str]) -> str | None:
        return next((name for name in (BEARER_PROTOCOL, SIGV4_PROTOCOL) if name in subprotocols), None)

    def open(self, *args: str, **kwargs: str) -> None:
        self.set_nodelay(True)
        self._loop = asyncio.get_running_loop()
        self._arrivals: deque[float] = deque()
        self.moving = asyncio.Event()
        self.moving.set()
        self._up = Lane(self.behaviour, self.service.uplink, self.moving)
        self._down = Lane(self.behaviour, self.service.downlink, self.moving)
        self._text_frames = self._backlog = 0
        self._silent = False
        self._opened = self._last_cut = self._last_traffic = self._last_drained = time.monotonic()
        self.service.sockets.add(self)
        # What comes while the container is starting. None once it has.
        self._early: list[bytes] | None = None
        if (delay := self.vm.container_at - time.monotonic()) > 0:
            self._early = []
            self._loop.call_later(delay, self._finish_starting)
        else:
            # The greeting travels with the upgrade's answer, whose delay has passed.
            self._down.share = 0
            self._attach()
            self._down.share = 0.5

    def _finish_starting(self) -> None:
        early, self._early = self._early or [], None
        if self.vm not in self.service.vms.values():
            self.drop("1006")
        elif self in self.service.sockets:
            self._attach()
            for frame in early:
                self.on_message(frame)

    def _attach(self) -> None:
        known = self.vm.shells.get(self.shell_id)
        try:
            self.shell = known or self.vm.start_shell(self.shell_id)
        except OSError:
            self.drop("1011")
            return
        if self.shell.viewer:
            self.shell.viewer.drop("4000")
        self.shell.viewer = self
        self._greet(self.shell, reconnected=bool(known))

    def _greet(self, shell: PtyShell, reconnected: bool) -> None:
        replay, dropped = shell.take_replay()
        dropped = shell.total_dropped if self.behaviour.cumulative_drops else dropped
        claimed = reconnected and not self.behaviour.deny_reconnected
        brief = {"shellId": self.shell_id, "reconnected": claimed}
        full = brief | ({"bytesDropped": dropped} if dropped else {})
        if self.behaviour.status in ("first", "twice"):
            self._status("Success", metadata=full if self.behaviour.status == "first" else brief)
        for start in range(0, len(replay), READ_SIZE):
            self.show(replay[start : start + READ_SIZE])
        if self.behaviour.status in ("late", "twice"):
            self._loop.call_later(0.05, partial(self._status, "Success", metadata=full))
        if self.behaviour.banner:
            self.send(Channel.STDERR, self.behaviour.banner.encode())

    def on_message(self, message: str | bytes) -> None:
        now = self._last_traffic = time.monotonic()
        self._arrivals.append(now)
        while self._arrivals[0] <= now - 1:
            self._arrivals.popleft()
        self._text_frames = self._text_frames + 1 if isinstance(message, str) else 0
        if self._text_frames >= 5:
            self.drop("1003")
        elif len(message) > self.behaviour.max_frame:
            self.drop("1009")
        elif len(self._arrivals) > self.behaviour.frame_rate or self._up.waiting_bytes > MAX_BUFFERED_INPUT:
            self.drop("1008")
        elif isinstance(message, bytes) and self._early is not None:
            if self.behaviour.while_starting == "queue" and len(self._early) < self.behaviour.frame_rate // 2:
                self._early.append(message)
            elif self.behaviour.while_starting == "echo" and message[:1] == bytes([Channel.HEARTBEAT]):
                self.send(Channel.HEARTBEAT, message[1:])
        elif isinstance(message, bytes) and message and self.shell and not self._silent:
            self._up.carry(len(message), partial(self._obey, self.shell, message[0], message[1:]))

    def _obey(self, shell: PtyShell, channel: int, payload: bytes) -> None:
        if shell.viewer not in (self, None):
            # Nothing more is taken from a connection that has been replaced.
            self._up.discard()
        elif channel == Channel.STDIN:
            shell.write(payload)
        elif channel == Channel.HEARTBEAT:
            self.send(Channel.HEARTBEAT, payload)
        elif channel == Channel.CLOSE:
            shell.kill()
            self.send(Channel.CLOSE)
            self.drop("1000")
        elif channel == Channel.RESIZE:
            with suppress(ValueError):
                match json.loads(payload):
                    case {"width": int(columns), "height": int(rows)}:
                        if min(columns, rows) >= 1 and max(columns, rows) <= MAX_SIDE:
                            shell.resize(columns, rows)

    def on_ping(self, data: bytes) -> None:
        self._last_traffic = time.monotonic()

    def on_close(self) -> None:
        if self in self.service.sockets:
            self.service.sockets.remove(self)
            self._down.discard()
        self._detach()

    def show(self, output: bytes) -> None:
        self.send(Channel.STDOUT, output)

    def exited(self, code: int) -> None:
        causes = [{"reason": "ExitCode", "message": str(code if code >= 0 else 128 - code)}]
        if code < 0:
            causes.append({"reason": "Signal", "message": str(-code)})
        if code:
            self._status("Failure", reason="NonZeroExitCode", details={"causes": causes})
        else:
            self._status("Success", metadata={})
        self.drop("1000")

    def drop(self, how: str) -> None:
        """`how` is a close code, or fault, evict, silence or stall."""
        if how == "stall":
            self.moving.clear()
            self._last_cut = time.monotonic() + self.behaviour.stall_for
            self._loop.call_later(self.behaviour.stall_for, self.moving.set)
            return
        if how == "silence":
            self._silent = True
            return
        if how == "fault":
            self._status("Failure", reason="InternalError", code=500, message="Transient fault")
        elif how == "evict":
            self.send(Channel.CLOSE)
        if how in ("1003", "1008", "1009"):
            self.service.complaints.append(int(how))
        self._detach()
        if how != "1006":
            code = int({"fault": "1011", "evict": "1000"}.get(how, how))
            self._down.carry(0, lambda: None if self._silent else self.close(code))
        elif self.ws_connection and self.ws_connection.stream:
            self.ws_connection.stream.close()

    def enforce_time_limits(self) -> None:
        now, limits = time.monotonic(), self.behaviour
        stalled = self._backlog > MAX_BACKLOG and now - self._last_drained > limits.slow_reader_limit
        if now - self._last_traffic > limits.quiet_limit:
            self.drop("1006")
        elif self.shell and (stalled or now - self._opened > limits.connection_limit):
            self.drop("1008")
        elif self.shell and 0 < limits.cut_every < now - self._last_cut:
            self.drop(limits.cut_with)

    def send(self, channel: Channel, payload: bytes = b"") -> None:
        if not self._silent:
            if not self._backlog:
                self._last_drained = time.monotonic()
            self._backlog += len(payload) + 1
            if self._backlog > MAX_BACKLOG and self.shell:
                self.shell.set_flowing(False)
            self._down.carry(len(payload) + 1, partial(self._transmit, encode(channel, payload)))

    def _transmit(self, frame: bytes) -> None:
        with suppress(WebSocketClosedError):
            self.write_message(frame, binary=True).add_done_callback(partial(self._sent, len(frame)))

    def _sent(self, size: int, write: "asyncio.Future[None]") -> None:
        if not write.cancelled() and not write.exception():
            self._last_traffic = self._last_drained = time.monotonic()
            was_full, self._backlog = self._backlog > MAX_BACKLOG, self._backlog - size
            if was_full and self._backlog <= MAX_BACKLOG and self.shell:
                self.shell.set_flowing(True)

    def _status(self, status: str, **fields: object) -> None:
        body = {"kind": "Status", "apiVersion": "v1", "status": status, **fields}
        self.send(Channel.STATUS, json.dumps(body).encode())

    def _detach(self) -> None:
        shell, self.shell = self.shell, None
        if shell and shell.viewer is self:
            shell.viewer = None
            shell.set_flowing(True)
