"""Listing and reading files on this machine. It may block."""

import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.waiting import ignore
from agentcore_kernel.files.conversation import ChangedError
from agentcore_kernel.files.entries import MOST_ENTRIES, Entry, Kind, is_ours

BLOCK = 256 * 1024
# Long enough for a writer to show that it has not finished.
PAUSE_SECONDS = 0.05
_KINDS = {stat.S_IFREG: Kind.FILE, stat.S_IFDIR: Kind.FOLDER, stat.S_IFLNK: Kind.LINK}


def local_path(text: str) -> Path:
    if not text or "\0" in text:
        raise TransferError(f"{text!r} is not a path.")
    return Path(os.path.expanduser(text)).absolute()


def walk(root: Path, is_left_out: Callable[[Entry], bool] = lambda _: False) -> list[Entry]:
    """The root comes first, and each folder before what it holds. Only a link at the root is followed."""
    if not (root.is_file() or root.is_dir()):
        raise TransferError(f"This machine has no file or folder {root}.")
    entries = [entry_at(os.fspath(root), facts=root.stat())]
    # It grows as we go.
    for folder in entries:
        if folder.kind is Kind.FOLDER:
            place, start = os.path.join(root, folder.path, ""), f"{folder.path}/" if folder.path else ""
            for name in sorted(os.listdir(place)):
                try:
                    entry = entry_at(place + name, start + name)
                except FileNotFoundError:
                    continue
                if not (is_ours(name) or is_left_out(entry)):
                    entries.append(entry)
        if len(entries) > MOST_ENTRIES:
            raise TransferError(f"{root} has over {MOST_ENTRIES:,} files. Send a part, or pack it with tar.")
    return entries


def entry_at(place: str, path: str = "", facts: os.stat_result | None = None) -> Entry:
    facts = facts or os.lstat(place)
    kind = _KINDS.get(stat.S_IFMT(facts.st_mode), Kind.OTHER)
    target = os.readlink(place) if kind is Kind.LINK else ""
    return Entry(path, kind, facts.st_mode & 0o777, facts.st_size, facts.st_mtime, target, _stamp(facts))


def read_steadily(place: str) -> Iterator[bytes]:
    """Raises ChangedError unless the blocks were the whole file at some time, or the start of a log."""
    with open(place, "rb", buffering=0) as file:
        digest, done = hashlib.sha256(), 0
        # Seen to grow once, it might have been replaced by a longer one that we cut short.
        for is_second in (False, True):
            before, had = os.fstat(file.fileno()), done
            # Files in /proc claim to be empty.
            while data := file.read(min(before.st_size - done, BLOCK) if before.st_size else BLOCK):
                digest.update(data)
                done += len(data)
                yield data
            if entry_at(place, facts=before).may_be_half_written:
                time.sleep(max(min(before.st_mtime + PAUSE_SECONDS - time.time(), PAUSE_SECONDS), 0))
            if _stamp(os.fstat(file.fileno())) == _stamp(before):
                return
            time.sleep(PAUSE_SECONDS)
            file.seek(0)
            again, left = hashlib.sha256(), done
            while data := file.read(min(left, BLOCK)):
                again.update(data)
                left -= len(data)
            if (
                done < before.st_size
                or (is_second and not 0 < had < done)
                or again.digest() != digest.digest()
            ):
                raise ChangedError(f"{place} changed while it was read")


def read_blocks(place: str, on_block: Callable[[], None] = ignore) -> Iterator[bytes]:
    with open(place, "rb", buffering=0) as file:
        while data := file.read(BLOCK):
            on_block()
            yield data


def _stamp(facts: os.stat_result) -> int:
    return hash((facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns))
