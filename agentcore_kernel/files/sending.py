"""Sending a tree to bash/writing.bash."""

import base64
import hashlib
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import groupby
from operator import attrgetter

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Progress
from agentcore_kernel.base.waiting import ignore
from agentcore_kernel.files.chores import Chores, PartlyDoneError
from agentcore_kernel.files.conversation import (
    GZIP,
    Abilities,
    ChangedError,
    Conversation,
    Placing,
    VmFileError,
)
from agentcore_kernel.files.entries import Entry, Kind, notices
from agentcore_kernel.files.local_tree import BLOCK
from agentcore_kernel.helper.command import absolute_word

# Less than this is sent at once. For more, it pays to hear first whether the VM has gzip.
WORTH_PACKING = 100_000
# Bash is slow to read, so dd takes pieces that are larger than this.
WORTH_A_FORK = 50_000
# Bash can't hold a NUL, and has had trouble with the other two.
_ESCAPES = {b"\\": rb"\\", b"\0": rb"\x00", b"\x01": rb"\x01", b"\x7f": rb"\x7f"}

REPOSITORY_KEPT = "Left out, since the VM has its own, and two repositories are never merged. Use git push"
_LACKS_TOOLS = "The VM lacks tools such as ln and chmod"
LINKS_SKIPPED = f"{_LACKS_TOOLS}, so these links were skipped"


class Manner(StrEnum):
    """How to treat what is already there. Missing folders are always made."""

    COPY = auto()  # as `cp -r` does
    MIRROR = auto()  # as the parcel's guard says. Modes are exact
    CREATE = auto()  # it is an error
    APPEND = auto()


@dataclass(frozen=True)
class Placed:
    """How the last step went, if it has changed anything."""

    is_whole: bool
    # Absolute. If it is whole, the folders that hold something new and so stayed. If not, all that changed.
    paths: Sequence[str]
    # False if files may have other modes than they were given.
    has_modes: bool


@dataclass(frozen=True)
class Guard:
    """For bash/guarding.bash."""

    calls: Sequence[str] = ()
    # What the files that `calls` expect must end in, in their order, in case we have to check that here.
    digests: Sequence[str] = ()
    # It is called on another thread, even if we are interrupted.
    on_placed: Callable[[Placed], None] = ignore


@dataclass(frozen=True)
class Parcel:
    """`entries` start with the root, and have each folder before what it holds."""

    entries: Sequence[Entry]
    # A file's bytes. Or else, for all of them, the path on the VM from which it is copied.
    read: Callable[[Entry], Iterable[bytes] | str]
    # What the root is called if it goes into a folder. With no name, it never does.
    name: str = ""
    is_on_vm: bool = False
    # Whether a link to a folder will do for one below the root too.
    follows_links: bool = False
    guard: Guard = Guard()


async def send(chores: Chores, parcel: Parcel, remote: str, manner: Manner) -> bool:
    """Returns whether it went into a folder of that path, under its own name."""
    sender = _Sender(parcel)
    is_file = parcel.entries[0].kind is Kind.FILE
    words = [parcel.name, "file" * is_file, "large" * sender.is_large, *sender.repositories]
    call = f"receive {absolute_word(remote)} {manner} {' '.join(map(quote, words))}"
    scripts = ["guarding"] * bool(parcel.guard.calls) + ["copying"] * (
        parcel.is_on_vm or manner is Manner.APPEND
    )
    return await chores.do(call, sender.run, "writing", "placing", *scripts)


class _Sender:
    def __init__(self, parcel: Parcel) -> None:
        self._parcel, self._entries = parcel, parcel.entries
        self._done, self._total = 0, 0 if parcel.is_on_vm else sum(entry.size for entry in self._files)
        self._digest = hashlib.sha256()
        lines = len(parcel.entries) + len(parcel.guard.calls)
        self.is_large = self._total + 40 * lines > WORTH_PACKING
        self.repositories = [entry.path for entry in parcel.entries if entry.name == ".git"]

    @property
    def _files(self) -> list[Entry]:
        return [entry for entry in self._entries if entry.kind is Kind.FILE]

    def run(self, talk: Conversation) -> bool:
        self._talk = talk
        heard = self._hear_introduction() if self.is_large or self.repositories else None
        early = heard[0] if heard and self.is_large else None
        self._has_dd = bool(early and early.has("dd"))
        # gzip holds its output back until its input ends, so it leaves no room for reading back.
        self._send_pieces(is_packed=bool(early and early.has("gzip", "sha256sum")))
        try:
            abilities, is_inside = heard or self._hear_introduction()
            if not abilities.has("sha256sum"):
                self._verify_by_reading_back()
            outcome, *paths = talk.words() or ["failed"]
        except VmFileError:
            # The chore has ended, and the last step never began.
            talk.placing = Placing.BARRED
            raise
        placed = self._take_outcome(outcome, paths)
        talk.tell(Progress(self._done, self._done))
        self._tell_what_was_left(abilities, placed)
        return is_inside

    def _hear_introduction(self) -> tuple[Abilities, bool]:
        abilities, *taken = self._talk.words() or [""]
        if theirs := [path for path in self.repositories if path in taken]:
            inside = tuple(f"{path}/" for path in theirs)
            self._entries = [entry for entry in self._entries if not f"{entry.path}/".startswith(inside)]
            self._total = sum(entry.size for entry in self._files)
        self._tell({REPOSITORY_KEPT: theirs})
        return Abilities.of(abilities), "" in taken

    def _send_pieces(self, is_packed: bool) -> None:
        talk, packer = self._talk, zlib.compressobj(1, wbits=GZIP)
        pack: Callable[[bytearray], bytes] = packer.compress if is_packed else bytes
        start, block = b"z" if is_packed else b"p", bytearray(_piece(b"p", self._plan()))
        for piece in self._pieces():
            block += piece
            if len(block) >= BLOCK:
                talk.send(start + pack(block))
                start = b""
                block.clear()
                talk.tell(Progress(self._done, self._total))
        block += _piece(b"n" if self._parcel.is_on_vm else b"d", self._digest.hexdigest().encode())
        talk.send(start + pack(block) + (packer.flush() if is_packed else b""))
        talk.placing = Placing.ALLOWED
        if is_packed:
            talk.end_input()

    def _pieces(self) -> Iterator[bytes]:
        for entry in self._files:
            if isinstance(source := self._parcel.read(entry), str):
                yield _piece(b"c", absolute_word(source).encode())
            else:
                for data in source:
                    self._digest.update(data)
                    self._done += len(data)
                    yield _piece(b"r", data) if self._has_dd and len(data) > WORTH_A_FORK else _spell(data)
            yield _piece(b"e", b"")

    def _plan(self) -> bytes:
        numbers, lines = {"": 0}, list(self._parcel.guard.calls)
        lines += ["follows_links=yes"] * self._parcel.follows_links
        for (kind, parent, mode), run in groupby(self._entries, attrgetter("kind", "parent", "mode")):
            if kind is Kind.FILE:
                names = " ".join(quote(file.name) for file in run)
                lines.append(f"plan_files {numbers[parent]} {mode:o} {names}")
                continue
            for entry in run:
                start = f"{numbers[parent]} {quote(entry.name)}"
                if kind is Kind.FOLDER:
                    number = numbers.setdefault(entry.path, len(numbers))
                    lines.append(f"plan_folder {start} {mode:o} {number}")
                elif kind is Kind.LINK:
                    lines.append(f"plan_link {start} {quote(entry.target)}")
        return "\n".join([*lines, ":"]).encode()

    def _verify_by_reading_back(self) -> None:
        self._talk.placing = Placing.BARRED
        if not self._parcel.is_on_vm and self._digest_of_part(self._done) != self._digest.hexdigest():
            raise TransferError("The files were damaged on the way, so nothing was changed. Try again.")
        for expected in self._parcel.guard.digests:
            if not self._digest_of_part().endswith(expected):
                raise ChangedError("A file on the VM changed meanwhile")
        self._talk.send(_piece(b"v", b"verified"))
        self._talk.placing = Placing.ALLOWED

    def _digest_of_part(self, most: float = float("inf")) -> str:
        digest = hashlib.sha256()
        for data in self._talk.part():
            digest.update(data)
            if (most := most - len(data)) < 0:
                break
        return digest.hexdigest()

    def _take_outcome(self, outcome: str, paths: list[str]) -> Placed:
        talk = self._talk
        has_failed = outcome == "failed"
        placed = Placed(not has_failed, paths, outcome == "renamed")
        talk.placing = Placing.BARRED if has_failed and not paths else Placing.OVER
        if talk.placing is Placing.OVER:
            self._parcel.guard.on_placed(placed)
        try:
            talk.finish()
        except VmFileError as error:
            if has_failed and paths:
                raise PartlyDoneError.of(f"On the VM, {error.strerror}", paths) from None
            # Once all is in place, only the tidying can have failed.
            if has_failed:
                raise
        if has_failed:
            raise TransferError("The VM could not put the files in place, and didn't say why.")
        return placed

    def _tell_what_was_left(self, abilities: Abilities, placed: Placed) -> None:
        links = [entry.path for entry in self._entries if entry.kind is Kind.LINK]
        programs = [entry.path or self._parcel.name for entry in self._files if entry.mode & 0o111]
        if not abilities.can_move:
            self._tell({LINKS_SKIPPED: links})
        if not placed.has_modes:
            lack = "That mount has no chmod" if abilities.can_move else _LACKS_TOOLS
            self._tell({f"{lack}, so these may not be executable": programs})

    def _tell(self, remarks: dict[str, list[str]]) -> None:
        for notice in notices(remarks):
            self._talk.tell(notice)


def _spell(data: bytes) -> bytes:
    """Bash writes escaped text with no fork. Where that would be much longer, it gets base64."""
    escaped = data
    for byte, escape in _ESCAPES.items():
        escaped = escaped.replace(byte, escape)
    if len(escaped) < len(data) * 4 // 3 + 10_000:
        return _piece(b"e", escaped)
    return _piece(b"b", base64.b64encode(data))


def _piece(kind: bytes, text: bytes) -> bytes:
    return b"%b%09d%b" % (kind, len(text), text)
