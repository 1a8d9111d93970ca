"""One call of the user's. It is told the news, and is asked for an MFA code that its own work needs."""

import getpass
from contextlib import suppress
from contextvars import ContextVar
from typing import Self

from agentcore_kernel.base.errors import LinkError
from agentcore_kernel.base.events import Arrival, CodeRequest, Event, Notice, Sink
from agentcore_kernel.base.trace import log

# Tasks and worker threads inherit it from the call that started them.
current_caller: "ContextVar[Caller | None]" = ContextVar("agentcore_caller", default=None)


class NobodyToAskError(LinkError):
    def __init__(self) -> None:
        super().__init__(
            "This profile needs an MFA code, and none could be asked for. Run "
            "`aws sts get-caller-identity --profile NAME` in a terminal, and try again: the AWS CLI "
            "asks for the code, and keeps the credentials where they will be found."
        )


def attend(event: Event) -> None:
    """What a program does with an event. It asks at the terminal, or in a notebook's masked box."""
    if isinstance(event, Notice | Arrival):
        log.warning("%s", event.text)
    elif isinstance(event, CodeRequest) and event.is_open:
        try:
            # A kernel whose client allows no input raises NotImplementedError.
            with suppress(EOFError, OSError, NotImplementedError):
                event.answer(getpass.getpass(event.prompt))
        finally:
            event.answer(None)


class Caller:
    """Within its `with` block, it is the current one. Closing it declines any unanswered request."""

    def __init__(self, tell: Sink = attend) -> None:
        self.tell, self.is_open = tell, True
        self._requests: list[CodeRequest] = []

    def ask(self, prompt: str) -> str | None:
        self._requests.append(request := CodeRequest(prompt))
        if not self.is_open:
            return None
        self.tell(request)
        return request.wait()

    def close(self) -> None:
        self.is_open = False
        for request in self._requests:
            request.answer(None)

    def __enter__(self) -> Self:
        self._outside = current_caller.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        current_caller.reset(self._outside)
        self.close()


def tell(event: Event) -> None:
    """Tells the current call."""
    if caller := current_caller.get():
        caller.tell(event)


def ask_for_code(prompt: str) -> str:
    """Blocks until the current call has the answer."""
    if not (caller := current_caller.get()) or (code := caller.ask(prompt)) is None:
        raise NobodyToAskError
    return "".join(code.split())
