"""Our dealings with one helper, whatever carries them: its processes, its answers, and the timers."""

import asyncio
import itertools
import secrets
import time
from functools import partial
from typing import Protocol

from agentcore_kernel.base.errors import AgentCoreError, ShellLostError, UsageError
from agentcore_kernel.base.waiting import Changes
from agentcore_kernel.helper.command import Context
from agentcore_kernel.helper.delivery import Accepted, Answered, Contact, Delivery, Greeted, Missed, Reported
from agentcore_kernel.helper.messages import Order, Verb
from agentcore_kernel.helper.process import RemoteProcess, Stage
from agentcore_kernel.helper.window import Window

# The helper holds four descriptors for each, and 1024 is a usual limit.
MOST_PROCESSES = 200
# An order this small doesn't wait for room in the window.
SMALL = 4096
# Reports are acknowledged after this many bytes or seconds.
ACKNOWLEDGE_BYTES, ACKNOWLEDGE_SECONDS = 16_384, 0.1
# How often we look for a hello or an order that went unanswered, and show that we are still here.
PATROL_SECONDS = 10
# The helper waits this much longer for us than we would try to reach it.
SPARE_PATIENCE = 3 * PATROL_SECONDS


class Carrier(Protocol):
    @property
    def round_trip(self) -> float: ...

    def type(self, keys: bytes) -> None: ...

    def type_hello(self, keys: bytes) -> None:
        """The helper may have yet to be started."""

    def meet(self, greeted: Greeted) -> bool:
        """Returns whether an earlier helper may have had our orders, and is gone."""


class Exchange:
    def __init__(self, carrier: Carrier, retry_for: float, changes: Changes) -> None:
        """`changes` is notified of everything that happens."""
        self.processes: dict[str, RemoteProcess] = {}
        self.busy_at = float("-inf")
        self._carrier, self._patience, self._changes = carrier, retry_for + SPARE_PATIENCE, changes
        self._delivery = Delivery()
        self._inward, self._outward = Window(), Window()
        self._numbers = itertools.count(1)
        self._answers: dict[int, str | None] = {}
        # Whether orders go behind the first hello, with no wait for its reply.
        self._is_early = False
        self._unacknowledged = 0
        self._greeted_at = self._heard_at = 0.0
        self._acknowledging: asyncio.TimerHandle | None = None
        self._patrolling: asyncio.TimerHandle | None = None

    @property
    def is_live(self) -> bool:
        return self._delivery.contact is Contact.LIVE

    @property
    def unanswered_seconds(self) -> float:
        return time.monotonic() - self._greeted_at if self._delivery.contact is Contact.GREETING else 0

    def connect(self) -> None:
        self.disconnect()
        self._greeted_at = time.monotonic()
        self._carrier.type_hello(self._hello(secrets.token_hex(6)))
        self._patrol_later()

    def disconnect(self) -> None:
        self._delivery.disconnect()
        self._is_early = False
        if self._patrolling:
            self._patrolling.cancel()
        self._changes.notify()

    def receive(self, data: bytes) -> None:
        self._heard_at = time.monotonic()
        for event in self._delivery.receive(data):
            match event:
                case Greeted():
                    self._on_greeted(event)
                case Accepted(size):
                    self._outward.note_delivery(size, time.monotonic(), self._carrier.round_trip)
                case Reported():
                    self._on_reported(event)
                case Answered(question, text) if question in self._answers:
                    self._answers[question] = text
                case Missed():
                    self._greet_again()
            self._move_on()

    async def ask(self, command: str, seconds: float) -> str | None:
        """Returns None if it must be asked again. Raises TimeoutError after `seconds` with no more of it."""
        question, delivery, nonce = next(self._numbers), self._delivery, self._delivery.nonce
        self._answers[question], progress = None, 0
        self._carrier.type(delivery.ask(question, command))
        try:
            while not await self._changes.until(
                lambda: self._answers[question] is not None or delivery.nonce != nonce or not self.is_live,
                seconds,
            ):
                if progress == (progress := delivery.progress_of(question)):
                    raise TimeoutError
            return self._answers[question]
        finally:
            del self._answers[question]

    async def start(self, process: RemoteProcess, context: Context) -> None:
        """Leaves it NEW if contact is lost first."""
        script = process.command.script(context)
        await self._changes.until(lambda: self._has_room_for(len(script)) or not self.is_live)
        if len(self.processes) >= MOST_PROCESSES:
            raise UsageError(f"{MOST_PROCESSES} processes are running. Wait for some, or kill them.")
        if self.is_live:
            self._begin(process, context.shell, script)

    def start_early(self, process: RemoteProcess, context: Context) -> None:
        """Just after the first hello. The terminal may still echo, so no secret and no input goes yet."""
        script = process.command.script(context)
        if not self._delivery.unconfirmed_size and len(script) <= SMALL and process.command.may_be_echoed:
            self._is_early = True
            self._begin(process, context.shell, script)

    def abandon_all(self, error: AgentCoreError) -> None:
        for process in list(self.processes.values()):
            process.abandon(type(error)(*error.args))

    def lose_all(self, reason: str) -> None:
        for process in list(self.processes.values()):
            process.lose(ShellLostError(f"{reason} The process ended with it, and was not started again."))

    async def settle(self, seconds: float) -> None:
        """Waits until the helper has had our last word on every process."""
        await self._changes.until(
            lambda: (
                self._delivery.contact is Contact.OFFLINE
                or not (self.processes or self._delivery.unconfirmed_size)
            ),
            seconds,
        )

    def _begin(self, process: RemoteProcess, shell: str, script: bytes) -> None:
        number = next(self._numbers)
        self.processes[str(number)] = process
        process.begin(
            shell, script, partial(self._post, number), partial(self._on_process_change, str(number))
        )
        self._move_on()

    def _hello(self, nonce: str) -> bytes:
        return self._delivery.greet(nonce, self._inward.size, self._patience)

    def _greet_again(self) -> None:
        self._greeted_at = time.monotonic()
        self._carrier.type(self._hello(secrets.token_hex(6)))

    def _post(self, number: int, verb: Verb, detail: str, data: bytes) -> None:
        self._carrier.type(self._delivery.post(Order(verb, number, detail, data), is_early=self._is_early))

    def _on_greeted(self, greeted: Greeted) -> None:
        was_early, self._is_early = self._is_early, False
        if self._carrier.meet(greeted):
            self.lose_all("The shell that ran the process has ended, or its VM has.")
            return
        # Nobody waits for these any more, and now they never need to run.
        withdrawn = {
            order.process: (process, process.error)
            for order in greeted.unheard
            if order.verb is Verb.START
            and (process := self.processes.get(str(order.process)))
            and process.error
            and not was_early
        }
        for order in greeted.unheard:
            if order.process not in withdrawn:
                self._carrier.type(self._delivery.post(order))
        for process, error in withdrawn.values():
            process.lose(error)

    def _on_reported(self, event: Reported) -> None:
        self._inward.note_delivery(event.size, time.monotonic(), self._carrier.round_trip)
        self._unacknowledged += event.size
        if process := self.processes.get(event.process):
            process.take(event.report)
        if self._unacknowledged >= ACKNOWLEDGE_BYTES:
            self._acknowledge()
        elif not self._acknowledging:
            self._acknowledging = asyncio.get_running_loop().call_later(
                ACKNOWLEDGE_SECONDS, self._acknowledge
            )

    def _acknowledge(self) -> None:
        if self._acknowledging:
            self._acknowledging.cancel()
        self._acknowledging, self._unacknowledged = None, 0
        self._carrier.type(self._delivery.acknowledge(self._inward.size))

    def _on_process_change(self, number: str) -> None:
        if self.processes[number].stage is Stage.OVER:
            del self.processes[number]
            self.busy_at = time.monotonic()
        self._move_on()

    def _has_room_for(self, size: int) -> bool:
        return size <= SMALL or self._delivery.unconfirmed_size < self._outward.size

    def _move_on(self) -> None:
        """Passes on the input that there is room for. The processes take turns."""
        while self.is_live and (number := self._next_with_input()):
            process = self.processes[number] = self.processes.pop(number)
            process.pass_on_input(self._outward.size // 4)
        self._changes.notify()

    def _next_with_input(self) -> str | None:
        sizes = ((number, process.queued_input) for number, process in self.processes.items())
        return next((number for number, size in sizes if size and self._has_room_for(size)), None)

    def _patrol_later(self) -> None:
        stuck_at = self._delivery.accepted if self._delivery.unconfirmed_size else None
        self._patrolling = asyncio.get_running_loop().call_later(PATROL_SECONDS, self._patrol, stuck_at)

    def _patrol(self, stuck_at: int | None) -> None:
        is_quiet = time.monotonic() - self._heard_at > PATROL_SECONDS
        if self.unanswered_seconds >= PATROL_SECONDS / 2:
            # A login profile may swallow what is typed ahead.
            self._carrier.type_hello(self._hello(self._delivery.nonce))
        elif self.is_live and (self._delivery.accepted == stuck_at or (self.processes and is_quiet)):
            self._greet_again()
        else:
            self._acknowledge()
        self._patrol_later()
