"""Sending a tree to bash/writing.bash, and `put`."""

import asyncio
import base64
import hashlib
import os
import posixpath
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum, auto
from itertools import groupby
from operator import attrgetter
from typing import IO

from agentcore_kernel.bash_text import quote
from agentcore_kernel.errors import TransferError
from agentcore_kernel.files.chores import Chores, explaining
from agentcore_kernel.files.conversation import GZIP, Abilities, Conversation
from agentcore_kernel.files.entries import Entry, Kind, some_of
from agentcore_kernel.files.local_tree import local_path, remarks_on, walk
from agentcore_kernel.helper.command import absolute_word
from agentcore_kernel.sequences import plain
from agentcore_kernel.shell.events import Notice, Progress

BLOCK = 256 * 1024
# Less than this is sent at once. For more, it pays to hear first whether the VM has gzip.
WORTH_PACKING = 100_000
# Bash is slow to read, so dd takes pieces that are larger than this.
WORTH_A_FORK = 50_000
# Bash can't hold a NUL, and has had trouble with the other two.
_ESCAPES = {b"\\": rb"\\", b"\0": rb"\x00", b"\x01": rb"\x01", b"\x7f": rb"\x7f"}


class Manner(StrEnum):
    """How to treat what is already there. Missing folders are always made."""

    COPY = auto()  # as `cp -r` does
    MIRROR = auto()  # it is replaced, whatever its kind or mode
    CREATE = auto()  # it is an error


@dataclass(frozen=True)
class Parcel:
    """`entries` start with the root, and have each folder before what it holds."""

    entries: Sequence[Entry]
    open: Callable[[Entry], IO[bytes]]
    # What the root is called if it goes into a folder. With no name, it never does.
    name: str = ""
    # Paths to delete afterwards.
    unwanted: Sequence[str] = ()
    # Files on the VM that are replaced by others of their size.
    lookalikes: Sequence[Entry] = ()


async def put(chores: Chores, local: str, remote: str) -> str:
    """Returns where it went."""
    with explaining(f"{remote} can't be written", "can't be read"):
        root = local_path(local)
        entries = await asyncio.to_thread(walk, root)
        for remark in remarks_on(entries, {entry.path for entry in entries if entry.kind is Kind.FOLDER}):
            chores.sink(remark)
        name = "" if os.path.basename(local.rstrip("/" + os.sep)) in (".", "..") else root.name
        parcel = Parcel(entries, lambda entry: (root / entry.path).open("rb"), name)
        is_inside = await upload(chores, parcel, remote, Manner.COPY)
    return posixpath.join(remote, name) if is_inside else remote


def report(local: str, where: str) -> str:
    return plain(f"Copied {local} to {where} on the VM.")


async def upload(chores: Chores, parcel: Parcel, remote: str, manner: Manner) -> bool:
    """Returns whether it went into a folder of that path, under its own name."""
    is_file = "file" if parcel.entries[0].kind is Kind.FILE else ""
    call = f"receive {absolute_word(remote)} {manner} {quote(parcel.name)} {quote(is_file)}"
    return await chores.do(call, lambda talk: _Sender(talk, parcel).run(), "writing")


class _Sender:
    def __init__(self, talk: Conversation, parcel: Parcel) -> None:
        self._talk, self._parcel = talk, parcel
        self._files = [entry for entry in parcel.entries if entry.kind is Kind.FILE]
        self._done, self._total = 0, sum(entry.size for entry in self._files)
        self._digest = hashlib.sha256()
        self._has_dd = False

    def run(self) -> bool:
        talk, plan = self._talk, _plan(self._parcel)
        early = talk.abilities() if self._total + len(plan) > WORTH_PACKING else None
        self._has_dd = bool(early and "dd" in early.tools)
        # gzip holds its output back until its input ends, so it leaves no room for reading back.
        if early and "gzip" in early.tools and "sha256sum" in early.tools:
            self._send_packed(plan)
        else:
            talk.send(b"p")
            for block in self._blocks(plan):
                talk.send(block)
            talk.send(_piece(b"d", self._digest.hexdigest().encode()))
        abilities, is_inside = early or talk.abilities(), bool(talk.whole_part())
        if "sha256sum" not in abilities.tools:
            self._verify_by_reading_back()
        talk.finish()
        talk.tell(Progress(self._done, self._done))
        self._tell_what_was_left(abilities)
        return is_inside

    def _send_packed(self, plan: bytes) -> None:
        packer = zlib.compressobj(1, wbits=GZIP)
        self._talk.send(b"z")
        for block in self._blocks(plan):
            self._talk.send(packer.compress(block))
        self._talk.send(packer.compress(_piece(b"d", self._digest.hexdigest().encode())) + packer.flush())
        self._talk.end_input()

    def _blocks(self, plan: bytes) -> Iterator[bytes]:
        block = bytearray(_piece(b"p", plan))
        for piece in self._pieces():
            block += piece
            if len(block) >= BLOCK:
                yield bytes(block)
                block.clear()
                self._talk.tell(Progress(self._done, self._total))
        yield bytes(block)

    def _pieces(self) -> Iterator[bytes]:
        for entry in self._files:
            with self._parcel.open(entry) as file:
                while data := file.read(BLOCK):
                    self._digest.update(data)
                    self._done += len(data)
                    yield _piece(b"r", data) if self._has_dd and len(data) > WORTH_A_FORK else _spell(data)
            yield _piece(b"e", b"")

    def _verify_by_reading_back(self) -> None:
        digest, left = hashlib.sha256(), self._done
        for data in self._talk.part():
            digest.update(data)
            if (left := left - len(data)) < 0:
                break
        if digest.digest() != self._digest.digest():
            raise TransferError("The files were damaged on the way, so nothing was changed. Try again.")
        self._talk.send(_piece(b"v", b"verified"))

    def _tell_what_was_left(self, abilities: Abilities) -> None:
        if abilities.can_move:
            return
        links = [entry.path for entry in self._parcel.entries if entry.kind is Kind.LINK]
        programs = [entry.path or self._parcel.name for entry in self._files if entry.mode & 0o111]
        for paths, loss in ((links, "these links were skipped"), (programs, "these may not be executable")):
            if paths:
                self._talk.tell(
                    Notice(f"The VM lacks tools such as ln and chmod, so {loss}: {some_of(paths)}.")
                )


def _plan(parcel: Parcel) -> bytes:
    numbers, lines = {"": 0}, []
    for (kind, parent, mode), run in groupby(parcel.entries, attrgetter("kind", "parent", "mode")):
        if kind is Kind.FILE:
            lines.append(
                f"plan_files {numbers[parent]} {mode:o} {' '.join(quote(file.name) for file in run)}"
            )
            continue
        for entry in run:
            start = f"{numbers[parent]} {quote(entry.name)}"
            if kind is Kind.FOLDER:
                lines.append(f"plan_folder {start} {mode:o} {numbers.setdefault(entry.path, len(numbers))}")
            elif kind is Kind.LINK:
                lines.append(f"plan_link {start} {quote(entry.target)}")
    lines += [f'unwanted+=("$root"/{quote(path)})' for path in parcel.unwanted]
    lines += [f'lookalikes+=("$root"/{quote(old.path)} {int(old.modified)})' for old in parcel.lookalikes]
    return "\n".join(lines).encode()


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
