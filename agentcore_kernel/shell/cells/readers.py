"""What bash/readers.bash has seen of a cell's terminal, and of a process that waits for it."""

from dataclasses import dataclass
from operator import attrgetter


@dataclass(frozen=True)
class Modes:
    """Some words of `stty -a`. There are none if the VM lacks that program."""

    words: frozenset[str]

    @property
    def echoes(self) -> bool:
        return "echo" in self.words

    @property
    def hides_typing(self) -> bool:
        return "-echo" in self.words

    @property
    def takes_lines(self) -> bool:
        return "icanon" in self.words

    @property
    def takes_keys(self) -> bool:
        return "-icanon" in self.words

    @property
    def is_line_editors(self) -> bool:
        """Readline and libedit turn echo off, and echo by themselves. `read -se` also clears echok."""
        is_readline = {"no-lnext", "echok"} <= self.words
        is_libedit = {"inlcr", "icrnl"} <= self.words
        return self.takes_keys and (is_readline or is_libedit)

    @property
    def enter_key(self) -> bytes:
        return b"\r" if "icrnl" in self.words else b"\n"


@dataclass(frozen=True)
class Reader:
    """The counts are only good for telling whether it has read or written since another look."""

    process: str
    # It is read, select or poll. The last includes epoll, where an event loop waits.
    wait: str
    # It also has a socket or a terminal of its own, as ssh has, and may only be passing keys on.
    is_relay: bool
    # The first changes when a long wait wakes for no cause that the VM can see. The second is where in its
    # code a bash waits.
    lap: str
    stack: str
    written: str
    read: str
    reads: str
    # After how many seconds the wait times out, if that can be seen.
    limit: float | None
    modes: Modes

    @property
    def is_bash(self) -> bool:
        return self.stack != "-"

    def waits_as(self, other: "Reader") -> bool:
        same = attrgetter("process", "wait", "lap", "stack", "modes")
        return bool(same(self) == same(other))


@dataclass(frozen=True)
class NoReader:
    """One may wait unseen, if we may not inspect it, or if typing is hidden."""

    is_suspected: bool = False


def parse_reader(facts: str) -> Reader | NoReader:
    match facts.split():
        case [
            process,
            "read" | "select" | "poll" as wait,
            role,
            lap,
            stack,
            written,
            read,
            reads,
            limit,
            modes,
        ]:
            seconds = int(limit) / 100 if limit.isascii() and limit.isdigit() and len(limit) < 12 else None
            words = Modes(frozenset(modes.split(",")))
            return Reader(process, wait, role == "relay", lap, stack, written, read, reads, seconds, words)
    return NoReader(facts != "none")
