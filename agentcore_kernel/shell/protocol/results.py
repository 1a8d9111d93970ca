"""What the protocol makes of the shell's output."""

from dataclasses import dataclass

from agentcore_kernel.base.events import Background, Notice
from agentcore_kernel.shell.protocol.marks import Gap, NamedMark


@dataclass(frozen=True)
class Finished:
    exit_code: int
    cwd: str


@dataclass(frozen=True)
class NeverRan:
    """The launch was interrupted before it ran, and never will."""


@dataclass(frozen=True)
class Overtaken:
    """Another client has used the shell since the launch, whose result can't be known."""


@dataclass(frozen=True)
class Replaced:
    """The marks come from another shell than ours."""


# Each launch that is submitted, and not abandoned, gets its output and then one verdict.
Output = bytes | NamedMark | Gap
Verdict = Finished | NeverRan | Overtaken
ProtocolEvent = Output | Verdict | Background | Notice | Replaced
