"""What bash/readers.bash has seen of a cell's terminal, and of a process that waits for it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Modes:
    """The words of `stty -a`. There are none if the VM lacks that program."""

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
        is_readline = {"lnext=<undef>", "echok"} <= self.words
        is_libedit = {"inlcr", "icrnl"} <= self.words
        return self.takes_keys and (is_readline or is_libedit)

    @property
    def enter_key(self) -> bytes:
        return b"\r" if "icrnl" in self.words else b"\n"


@dataclass(frozen=True)
class Reader:
    """The two counts are only good for telling whether it has read or written since another look."""

    process: str
    # It is read, select or poll. The last includes epoll, where an event loop waits.
    wait: str
    modes: Modes
    # It also has a socket or a terminal of its own, as ssh has, and may only be passing keys on.
    is_relay: bool
    written: str
    read: str = field(compare=False)

    def waits_as(self, other: "Reader") -> bool:
        return (self.process, self.wait, self.modes) == (other.process, other.wait, other.modes)


@dataclass(frozen=True)
class NoReader:
    """One may wait unseen, if we may not inspect it, or if typing is hidden."""

    is_suspected: bool = False


def parse_reader(reply: str) -> Reader | NoReader:
    head, _, stty = reply.partition("\n")
    words = stty.replace(" = ", "=").replace(";", " ").split()
    # The numbers, such as the size, are no part of a question.
    modes = Modes(frozenset(word for word in words if not word.isdigit()))
    match head.split():
        case [process, "read" | "select" | "poll" as wait, role, written, read]:
            return Reader(process, wait, modes, role == "relay", written, read)
    return NoReader("closed" in head or modes.hides_typing)
