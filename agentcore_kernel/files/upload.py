"""`put`: files and folders to the VM. A file goes to a temporary name until it is verified."""

import asyncio
import base64
import hashlib
import os
import posixpath
import secrets
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from agentcore_kernel.errors import AgentCoreError, CellInterruptedError, TransferError
from agentcore_kernel.files.download import fetch, remote_word
from agentcore_kernel.shell.cells.prompts import END_OF_FILE
from agentcore_kernel.shell.cells.remote import RemoteShell
from agentcore_kernel.shell.events import Event, Notice, Progress, Sink
from agentcore_kernel.shell.protocol.launch import Launch
from agentcore_kernel.waiting import ignore
from agentcore_kernel.wire.link_state import LinkState, Phase

CHUNK = 3 * 1024 * 1024
LINE = 3000
READY = b"\x01"


async def put(shell: RemoteShell, local: str, remote: str, sink: Sink) -> str:
    root = Path(local).expanduser()
    try:
        paths = list(_walk(root, sink))
        is_folder = (await shell.request(f"[[ -d {remote_word(remote)} ]]")).exit_code == 0
        if is_folder or remote.endswith("/"):
            remote = posixpath.join(remote, Path(os.path.abspath(root)).name)
        done, total = 0, sum(path.stat().st_size for path in paths if path.is_file())
        for path in paths:
            target = posixpath.join(remote, *path.relative_to(root).parts)
            if path.is_dir():
                await _require(shell, f"\\__ack_tool mkdir -p {remote_word(target)}", target)
            else:
                done += await _put_file(shell, path, target, lambda size: sink(Progress(done + size, total)))
    except OSError as error:
        if error.errno is None:
            raise
        raise TransferError(f"{error.filename or root} can't be read: {error.strerror}.") from None
    return remote


def _walk(path: Path, sink: Sink) -> Iterator[Path]:
    if not (path.is_file() or path.is_dir()):
        raise TransferError(f"This machine has no file or folder {path.absolute()}.")
    yield path
    for child in sorted(path.iterdir()) if path.is_dir() else ():
        if child.is_file() or (child.is_dir() and not child.is_symlink()):
            yield from _walk(child, sink)
        else:
            sink(Notice(f"Skipped {child}: it is not a file or a real folder."))


async def _put_file(shell: RemoteShell, path: Path, target: str, advance: Callable[[int], None]) -> int:
    partial = posixpath.join(posixpath.dirname(target), f".agentcore-{secrets.token_hex(6)}.part")
    word = remote_word(partial)
    try:
        with path.open("rb") as file:
            size = await _send(shell, file, word, target, advance)
            file.seek(0)
            expected = asyncio.create_task(asyncio.to_thread(hashlib.file_digest, file, "sha256"))
            found = (await shell.query(f"\\__ack_digest <{word}")).text.split()[:1]
            # Without sha256sum on the VM, the file is read back.
            found = found or [await fetch(shell, partial, size, ignore)]
            if found != [(await expected).hexdigest()]:
                raise TransferError(f"{path} changed on the way, so {target} was left alone. Try again.")
        kind = "program" if os.name == "posix" and os.access(path, os.X_OK) else "file"
        await _require(
            shell, f"[[ ! -e {word} ]] || \\__ack_commit {word} {remote_word(target)} {kind}", target
        )
    except (Exception, asyncio.CancelledError):
        with suppress(AgentCoreError, TimeoutError):
            if shell.state.value.phase is Phase.CONNECTED:
                await asyncio.wait_for(shell.request(f"\\__ack_tool rm -f {word}"), 3)
        raise
    return size


async def _send(
    shell: RemoteShell, file: BinaryIO, word: str, target: str, advance: Callable[[int], None]
) -> int:
    offset = failures = 0
    while True:
        file.seek(offset)
        chunk = file.read(CHUNK)
        problem = await _send_chunk(shell, word, offset, chunk)
        if problem is None:
            offset, failures = offset + len(chunk), 0
            advance(offset)
            if len(chunk) < CHUNK:
                return offset
        else:
            size = (await shell.query(f"\\__ack_file_size {word}")).text.strip()
            arrived = int(size) if size.isdecimal() else offset
            offset, failures = arrived, failures + bool(problem) if arrived <= offset else 0
            if failures == 2:
                raise TransferError(f"{target} can't be written: {problem}")


async def _send_chunk(shell: RemoteShell, word: str, offset: int, chunk: bytes) -> str | None:
    """Returns None if all went well, or else what the VM said, which is nothing if the link dropped."""
    said = bytearray()
    lines = (base64.b64encode(chunk[start : start + LINE]) for start in range(0, len(chunk), LINE))
    payload = b"\n".join([*lines, END_OF_FILE])
    torn = False

    def take(event: Event) -> None:
        if isinstance(event, bytes):
            said.extend(event[: 1000 - len(said)])
            if READY in event:
                cell.type(payload)

    def on_link(state: LinkState) -> None:
        nonlocal torn
        # Input sent into a dying link may have arrived in part, and the reader would wait for ever.
        if state.phase is Phase.RECONNECTING:
            torn = True
            cell.interrupt()

    cell = shell.start(Launch.request(f"\\__ack_receive {word} {offset}"), take)
    unwatch = shell.state.watch(on_link)
    try:
        if (await cell.wait()).exit_code == 0:
            return None
    except CellInterruptedError:
        if torn:
            return ""
        raise
    finally:
        unwatch()
    return said.partition(READY)[0].decode(errors="replace").strip() or "the disk may be full."


async def _require(shell: RemoteShell, code: str, target: str) -> None:
    reply = await shell.request(code)
    if reply.exit_code:
        raise TransferError(f"{target} can't be written: {reply.text.strip()[:500]}")
