"""Asking for an MFA code: botocore wants it on a worker thread, and only the user's thread can ask."""

import getpass
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from agentcore_kernel.base.errors import LinkError


class NobodyToAskError(LinkError):
    def __init__(self) -> None:
        super().__init__(
            "This profile needs an MFA code, and none could be asked for. Run "
            "`aws sts get-caller-identity --profile NAME` in a terminal, and try again: the AWS CLI "
            "asks for the code, and keeps the credentials where they will be found."
        )


@dataclass(frozen=True)
class CodeRequest:
    prompt: str
    _code: Future[str | None] = field(default_factory=Future)

    @property
    def is_open(self) -> bool:
        return not self._code.done()

    def answer(self, code: str | None) -> None:
        """None declines. Only the first answer counts."""
        with suppress(InvalidStateError):
            self._code.set_result(code)

    def wait(self) -> str:
        if (code := self._code.result()) is None:
            raise NobodyToAskError
        return code


def ask_by_getpass(request: CodeRequest) -> None:
    """At the terminal, or in a notebook's masked box."""
    try:
        # A kernel whose client allows no input raises NotImplementedError.
        with suppress(EOFError, OSError, NotImplementedError):
            request.answer(getpass.getpass(request.prompt))
    finally:
        request.answer(None)


class Asker:
    """While it is open, it may be handed requests. Closing it declines any that is unanswered."""

    def __init__(self, hand_over: Callable[[CodeRequest], None] = ask_by_getpass) -> None:
        self._hand_over = hand_over
        self._request: CodeRequest | None = None
        _askers.append(self)

    def ask(self, prompt: str) -> str:
        self._request = request = CodeRequest(prompt)
        if self not in _askers:
            raise NobodyToAskError
        self._hand_over(request)
        return request.wait()

    def close(self) -> None:
        _askers.remove(self)
        if self._request:
            self._request.answer(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()


_askers: list[Asker] = []


def ask_for_code(prompt: str) -> str:
    """Blocks until the newest asker has the answer. A server has no asker."""
    for asker in _askers[-1:]:
        return "".join(asker.ask(prompt).split())
    raise NobodyToAskError
