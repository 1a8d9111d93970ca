"""`get`: files and folders from the VM. Their names and sizes are not trusted."""

import binascii
import hashlib
import os
import posixpath
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from agentcore_kernel.bash_text import path_word
from agentcore_kernel.errors import CellInterruptedError, TransferError
from agentcore_kernel.shell.cells.remote import RemoteShell
from agentcore_kernel.shell.events import Event, Notice, Progress, Sink
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.waiting import ignore

TRIES_WITHOUT_PROGRESS = 5


@dataclass(frozen=True)
class Entry:
    kind: str
    size: int
    parts: tuple[str, ...]


def remote_word(path: str) -> str:
    """A bash word for the path, in which only a leading ~ is special."""
    if not path or "\0" in path:
        raise TransferError(f"{path!r} is not a path.")
    return path_word(path)


async def get(shell: RemoteShell, remote: str, local: str, sink: Sink) -> Path:
    entries = await _list(shell, remote)
    root = Path(local).expanduser()
    name = posixpath.basename(posixpath.normpath(remote))
    if (root.is_dir() or local.endswith(("/", os.sep))) and name not in ("", ".", "..", "~"):
        root = _inside(root, (name,))
    done, total = 0, sum(entry.size for entry in entries)
    try:
        for entry in entries:
            source, target = "/".join((remote, *entry.parts)), _inside(root, entry.parts)
            if entry.kind == "folder":
                target.mkdir(parents=True, exist_ok=True)
            elif entry.kind == "other":
                sink(Notice(f"Skipped {source!r}: it is not a file or a real folder."))
            else:
                await _save(shell, source, entry, target, lambda size: sink(Progress(done + size, total)))
                done += entry.size
    except OSError as error:
        if error.errno is None:
            raise
        raise TransferError(f"{error.filename or root} can't be written: {error.strerror}.") from None
    return root


async def fetch(shell: RemoteShell, source: str, size: int, write: Callable[[bytes], object]) -> str:
    """Passes each byte of the file to `write` once, and returns their SHA-256."""
    stream, failures = _Stream(write), 0
    # Framing is slower, and needed only where something else prints.
    framed = (await shell.request("\\builtin jobs -rp")).output != b""
    while failures < TRIES_WITHOUT_PROGRESS:
        before = stream.restart()
        code = f"\\__ack_send {remote_word(source)} {size} {before}"
        cell = shell.start(Launch.framed(code) if framed else Launch.request(code), stream.take)
        stream.on_break = cell.interrupt
        try:
            ended = await cell.wait()
        except CellInterruptedError:
            if not stream.broken:
                raise
        else:
            if ended.exit_code and not cell.has_gaps:
                raise TransferError(f"{source} can't be read. Check that it exists, and its permissions.")
        if stream.error:
            raise stream.error
        if stream.trailer is not None and not stream.broken:
            digest = stream.digest.hexdigest()
            if stream.trailer[:64] != digest.encode() if stream.trailer else stream.received < size:
                raise TransferError(f"{source} changed on the way. Copy it on the VM, and get the copy.")
            return digest
        if not cell.has_gaps:
            framed, failures = True, failures + 1 if stream.received == before else 0
    raise TransferError(f"{source} keeps arriving damaged. Check that the VM's base64 works.")


class _Stream:
    """Decodes what __ack_send prints, up to the first sign of damage."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self.received, self.digest = 0, hashlib.sha256()
        self.on_break: Callable[[], object] = ignore
        self.error: OSError | None = None
        self._write = write

    def restart(self) -> int:
        """Returns the offset to go on from."""
        self.broken, self._held = False, b""
        self.trailer: bytes | None = None
        return self.received

    def take(self, event: Event) -> None:
        if self.broken:
            return
        if not isinstance(event, bytes):
            self._break()
        elif self.trailer is not None:
            self.trailer = (self.trailer + event)[:100]
        else:
            encoded, dot, trailer = (self._held + event).partition(b".")
            # The last group waits for the dot, so that a resumed stream starts on a whole group.
            whole = len(encoded) if dot else max(len(encoded) - 1, 0) // 4 * 4
            self._held, self.trailer = encoded[whole:], trailer if dot else None
            try:
                data = binascii.a2b_base64(encoded[:whole], strict_mode=True)
                self._write(data)
            except binascii.Error:
                return self._break()
            except OSError as error:
                self.error = error
                return self._break()
            self.digest.update(data)
            self.received += len(data)

    def _break(self) -> None:
        self.broken = True
        self.on_break()


async def _save(
    shell: RemoteShell, source: str, entry: Entry, target: Path, advance: Callable[[int], None]
) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.parent / f".agentcore-{secrets.token_hex(6)}.part"
    try:
        with partial.open("xb") as file:

            def write(data: bytes) -> None:
                file.write(data)
                advance(file.tell())

            await fetch(shell, source, entry.size, write)
        mode = (target if target.is_file() else partial).stat().st_mode & 0o777
        partial.chmod(mode | (mode & 0o444) >> 2 if entry.kind == "program" else mode)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


async def _list(shell: RemoteShell, remote: str) -> list[Entry]:
    reply = await shell.query(f"\\__ack_list {remote_word(remote)}")
    entries = []
    try:
        for record in reply.output.split(b"\0")[:-1]:
            kind, size, path = os.fsdecode(record).split(" ", 2)
            entries.append(Entry(kind, int(size), tuple(path.split("/")[1:])))
            if kind == "locked":
                raise TransferError(f"The folder {remote + path!r} can't be read. Check its permissions.")
    except ValueError:
        raise TransferError(f"{remote} can't be listed. Check that the VM's ls works.") from None
    if not entries or entries[0].kind == "other":
        raise TransferError(f"The VM has no file or folder {remote}.")
    return entries


def _inside(root: Path, parts: tuple[str, ...]) -> Path:
    path = root
    for part in parts:
        path /= part
        if part in ("", ".", "..") or path.name != part or path.is_symlink():
            raise TransferError(f"{'/'.join(parts)!r} would be written outside {root}, so it was refused.")
    return path
