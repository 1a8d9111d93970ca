"""What a shell needs of the VM that it is on. session/session.py provides it."""

from typing import Protocol

from agentcore_kernel.base.waiting import Tasks
from agentcore_kernel.helper.helper import Helper
from agentcore_kernel.wire.link import Link, Receiver


class Host(Protocol):
    session_id: str
    helper: Helper
    tasks: Tasks
    stops_seen: int

    def wake(self) -> None:
        """The user has asked for something, so a VM may be started."""

    def check_open(self) -> None:
        """Raises if the VM has ended and its user has not acted since, or if it is closed."""

    def open_link(self, shell_id: str, receive: Receiver) -> Link:
        """A link that is yet to be started. If the VM ends, so does the link."""

    def confirm(self, link: Link, identity: str = "") -> None:
        """The shell on this connection is the one that we had, so the VM is too."""

    def is_vouched_for(self, link: Link) -> bool:
        """Whether the service says that this connection has the shell that was last confirmed."""

    async def report_gone(self, link: Link, *, may_be_anothers: bool = False) -> None:
        """This connection has a new shell. Ends the link, and all others if the VM has ended."""

    def free(self, link: Link, reason: str) -> None:
        """Ends the link now, and its shell as soon as that can be done."""
