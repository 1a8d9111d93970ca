"""`agentcore-kernel invoke`."""

import sys
from collections.abc import Sequence

from agentcore_kernel.agent.plain_view import PlainView
from agentcore_kernel.agent.request import LARGEST_PAYLOAD, TOO_LARGE
from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.cli.one_off import Flags, names_target, one_off_client
from agentcore_kernel.client import invoking
from agentcore_kernel.client.following import finish
from agentcore_kernel.client.job import Job

USAGE = 'Give one prompt, in quotes, or - to read it from stdin: `agentcore-kernel invoke [TARGET] "PROMPT"`.'


def invoke(words: Sequence[str], **flags: str | None) -> None:
    flags, prompt = _read(words, flags)
    transcript = Transcript()
    view = PlainView(transcript)
    with one_off_client(Settings.load(**flags)) as client, transcript:
        try:
            finish(Job(lambda _: invoking.invoke(client, prompt, transcript)), view.tick)
        finally:
            view.finish()


def _read(words: Sequence[str], flags: Flags) -> tuple[Flags, str]:
    match words:
        case [target] if names_target(target, flags):
            return flags | {"target": target}, _read_stdin(is_asked=False)
        case []:
            return flags, _read_stdin(is_asked=False)
        case [prompt]:
            pass
        case [target, prompt] if not flags["target"]:
            flags = flags | {"target": target}
        case _:
            raise UsageError(USAGE)
    return flags, _read_stdin(is_asked=True) if prompt == "-" else prompt


def _read_stdin(*, is_asked: bool) -> str:
    if not sys.stdin or (sys.stdin.isatty() and not is_asked):
        raise UsageError(USAGE)
    if len(data := sys.stdin.buffer.read(LARGEST_PAYLOAD + 1)) > LARGEST_PAYLOAD:
        raise UsageError(TOO_LARGE)
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").rstrip("\n")
    except UnicodeError:
        raise UsageError("The prompt on stdin is not UTF-8 text. Save it as UTF-8.") from None
