"""Reading the VM's files while others may write them.

A copy is whole if its file's stamp was the same before and after. If not, we ask whether the file still
starts with our bytes. If it does we read on, and one that is still growing after that is a log, which we
keep as far as we have it. If it doesn't, we start again.
"""

import asyncio
import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import chain

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Progress
from agentcore_kernel.files import listing
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import MEGABYTE, TOO_MUCH, Conversation
from agentcore_kernel.files.entries import Entry, Kind, below, some_of
from agentcore_kernel.files.local_tree import PAUSE_SECONDS
from agentcore_kernel.helper.command import absolute_word

# How much more than was listed may come in all: logs grow, and files in /proc claim to be empty.
UNLISTED_BYTES = 16 * MEGABYTE
ANY_SIZE = 2**62
PROGRESS_EVERY = 256 * 1024
MOST_ROUNDS = 8

# Takes all the pieces. If the flag is set, they are the file's start, and replace what it has.
Keep = Callable[[Iterable[bytes], bool], None]


class Stage(Enum):
    DOUBTED = auto()  # the file changed while we read it, or just before
    GROWING = auto()  # and it did so again, though it kept our bytes
    WHOLE = auto()
    GONE = auto()


class Tally:
    """The progress of one reply, and its bound."""

    def __init__(self, talk: Conversation, total: int = 0) -> None:
        self._talk, self._total = talk, total
        self._done = self._told = self._unlisted = 0

    def part(self, listed: int) -> Iterator[bytes]:
        self._total = max(self._total, self._done + listed)
        for data in self._talk.part():
            self._unlisted += max(len(data) - listed, 0)
            if self._unlisted > UNLISTED_BYTES:
                raise TransferError(TOO_MUCH)
            listed, self._done = max(listed - len(data), 0), self._done + len(data)
            yield data
            if self._done > self._told + PROGRESS_EVERY:
                self._told = self._done
                self._talk.tell(Progress(self._done, self._total))

    def finish(self) -> None:
        self._talk.tell(Progress(self._done, self._done))


class Copy:
    """Our copy of the file at `path` on the VM. One of over `most` bytes is left empty."""

    __slots__ = ("_digest", "_keep", "_most", "_was_rewritten", "entry", "path", "size", "stage")

    def __init__(self, path: str, keep: Keep, most: int = ANY_SIZE) -> None:
        self.path, self._keep, self._most = path, keep, most
        self.entry = Entry("", Kind.FILE)
        self.stage, self.size, self._digest, self._was_rewritten = Stage.DOUBTED, 0, hashlib.sha256(), False

    @property
    def digest(self) -> str:
        return self._digest.hexdigest()

    @property
    def arguments(self) -> str:
        """For `read_file`."""
        return f"{absolute_word(self.path)} {self.size} {0 if self.stage is Stage.GROWING else self._most}"

    def take(self, pieces: Iterable[bytes]) -> None:
        def counted() -> Iterator[bytes]:
            for data in pieces:
                self._digest.update(data)
                self.size += len(data)
                yield data

        self._keep(counted(), not self.size)

    def read_on(self, talk: Conversation, tally: Tally) -> None:
        """Takes the reply of `read_file`."""
        if not (before := listing.read_root_if_there(talk)):
            self.stage = Stage.GONE
            return
        had, is_as_before, self.entry = self.size, self.entry.stamp == before.stamp, before
        proof = talk.whole_part(MEGABYTE)[:64].decode(errors="replace")
        pieces = tally.part(max(before.size - (had if proof else 0), 0))
        if had and not proof:
            proof, pieces = _digest_of_start(pieces, had)
        is_kept = not had or proof == self.digest
        if is_kept and self.stage is Stage.DOUBTED:
            self.take(pieces)
        for _ in pieces:
            pass
        after = listing.read_root_if_there(talk)
        if not is_kept:
            self.stage, self.size, self._digest = Stage.DOUBTED, 0, hashlib.sha256()
            self._was_rewritten = True
        elif self.stage is Stage.GROWING:
            self.stage = Stage.WHOLE
        elif not after or after.stamp != before.stamp:
            self.stage = Stage.GROWING if had and not self._was_rewritten else Stage.DOUBTED
        elif not (self._was_rewritten or before.may_be_half_written) or is_as_before:
            self.stage = Stage.WHOLE
        elif had and not self._was_rewritten:
            self.stage = Stage.GROWING


async def fetch_one(chores: Chores, path: str, keep: Keep, most: int = ANY_SIZE) -> Entry:
    copy = Copy(path, keep, most)
    await _read_on(chores, "read_file", [copy])
    await settle(chores, [copy], "read_file")
    return copy.entry


async def fetch_many(
    chores: Chores, folder: str, paths: Collection[str], keep_for: Callable[[Entry], Keep]
) -> dict[str, Copy]:
    """By their paths in the folder. One that had gone before it was listed is left out."""

    def take(talk: Conversation) -> dict[str, Copy]:
        talk.send(listing.spell_list("files", paths).encode())
        talk.end_input()
        return read_files(talk, folder, lambda entry: keep_for(entry) if entry.path in paths else None)

    if not paths:
        return {}
    copies = await chores.read(f"send_named_files {absolute_word(folder)}", take, "reading")
    await settle(chores, copies.values())
    return copies


def read_files(talk: Conversation, folder: str, keep_for: Callable[[Entry], Keep | None]) -> dict[str, Copy]:
    """Takes the reply of `send_files`. The copies must then be settled."""
    entries, order = listing.read_facts(talk), [word.removeprefix(listing.BELOW) for word in talk.words()]
    for path in entries.keys() - order:
        raise TransferError(f"The VM listed {listing.checked(path)!r} and then changed its list. Try again.")
    tally, copies = Tally(talk, sum(entry.size for entry in entries.values())), {}
    for entry in map(entries.get, order):
        pieces = tally.part(entry.size if entry else 0)
        if entry and (keep := keep_for(entry)):
            copy = copies[entry.path] = Copy(below(folder, entry.path), keep)
            copy.entry = entry
            copy.take(pieces)
        for _ in pieces:
            pass
    outcome = talk.words()
    after = entries if "same" in outcome else listing.read_facts(talk)
    for path, copy in copies.items():
        is_all = copy.size == copy.entry.size if copy.entry.size else "read" in outcome
        if is_all and after.get(path) == copy.entry and not copy.entry.may_be_half_written:
            copy.stage = Stage.WHOLE
    tally.finish()
    return copies


async def settle(chores: Chores, copies: Iterable[Copy], function: str = "read_again") -> None:
    """Returns when each is whole or gone."""
    for done in range(MOST_ROUNDS + 1):
        if not (copies := [copy for copy in copies if copy.stage in (Stage.DOUBTED, Stage.GROWING)]):
            return
        if done < MOST_ROUNDS:
            await asyncio.sleep(PAUSE_SECONDS * max(done, 0.5))
            await _read_on(chores, function, copies)
    raise restless([copy.path for copy in copies])


def restless(paths: Sequence[str]) -> TransferError:
    return TransferError(
        f"{some_of(paths)} kept changing on the VM, so no copy was whole. Try again when it is at rest."
    )


async def _read_on(chores: Chores, function: str, copies: Sequence[Copy]) -> None:
    def take(talk: Conversation) -> None:
        tally = Tally(talk)
        for copy in copies:
            copy.read_on(talk, tally)
        tally.finish()

    calls = "; ".join(f"{function} {copy.arguments}" for copy in copies)
    await chores.read(f"eval {quote(calls)}", take, "reading")


def _digest_of_start(pieces: Iterator[bytes], size: int) -> tuple[str, Iterator[bytes]]:
    """And the pieces after that start."""
    digest, over = hashlib.sha256(), b""
    while size and (data := next(pieces, None)) is not None:
        digest.update(data[:size])
        over, size = data[size:], max(size - len(data), 0)
    return digest.hexdigest(), chain([over], pieces)
