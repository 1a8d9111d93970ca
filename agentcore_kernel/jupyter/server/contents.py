"""A VM's files, as the models of Jupyter's contents API. Its paths start from the VM's root folder."""

import asyncio
import base64
import hashlib
import itertools
import mimetypes
import posixpath
import re
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from io import BytesIO
from typing import IO, Any

import nbformat

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.files import batches, operations
from agentcore_kernel.files.conversation import ChangedError
from agentcore_kernel.files.entries import Entry, Kind
from agentcore_kernel.files.sending import Manner
from agentcore_kernel.files.sync.matching import Matcher
from agentcore_kernel.jupyter.server.conflicts import ConflictError, difference
from agentcore_kernel.jupyter.server.vms import Vm

Model = dict[str, Any]

LARGEST_FILE = 10_000_000
MOST_LISTED = 50_000

_LINE_END = re.compile(r"(\r\n|\r|\n)")

# Saved widgets can hold script, which the page would run even in a notebook that isn't trusted.
_WIDGETS, _SET_ASIDE = "widgets", "agentcore_widgets"


class DownloadOnlyError(UsageError):
    """The page offers a download."""


class Contents:
    def __init__(self, vm: Vm) -> None:
        self._vm = vm

    async def get(self, path: str, kind: str, form: str, *, with_content: bool, with_hash: bool) -> Model:
        """`kind` and `form` are Jupyter's type and format, and may be empty."""
        if with_hash and not with_content:
            entry, digest = await self._vm.do(operations.digest, f"/{path}")
            return _model(path, entry) | _hash(digest)
        if not with_content:
            return _model(path, await self._vm.do(operations.describe, f"/{path}"))
        if kind in ("", "directory"):
            looked = await self._vm.do(operations.look, f"/{path}")
            if looked.entry.kind is Kind.FOLDER:
                return await asyncio.to_thread(_folder_model, path, looked)
        found = await self._vm.do(operations.read_unless_large, f"/{path}", LARGEST_FILE)
        if found.entry.size > LARGEST_FILE:
            raise DownloadOnlyError(
                f"It is over {LARGEST_FILE // 1_000_000} MB, so it can only be downloaded."
            )
        model = _model(path, found.entry) | ({"type": kind} if kind in ("file", "notebook") else {})
        content = await asyncio.to_thread(_content, found.data, model["type"], form)
        return model | _hash(_digest(found.data)) | content

    async def save(self, path: str, model: Model) -> Model:
        """With a `base_hash`, only that version is replaced, and with an empty one, none."""
        match model:
            case {"type": "directory"}:
                await self._vm.do(operations.make_folder, f"/{path}", parents=True, exist_ok=True)
                return new_model(path, Kind.FOLDER)
            case {"type": "notebook", "content": {"cells": list(), "metadata": dict()} as content}:
                data = _encode(await asyncio.to_thread(write_notebook, content))
            case {"format": "text", "content": str(text)}:
                # An editor sends a CR only if the file had one. Ours has put the line ends back already.
                may_be_alike = "\r" in text and "base_hash" not in model
                data = _encode(await self._with_old_line_ends(path, text) if may_be_alike else text)
            case _:
                data = decode_base64(model)
        if isinstance(base := model.get("base_hash"), str):
            await self._replace_version(path, data, base)
        else:
            await self.write(path, BytesIO(data))
        return new_model(path, size=len(data)) | _hash(_digest(data))

    async def write(self, path: str, file: IO[bytes], manner: Manner = Manner.COPY, base: str = "") -> Model:
        with file:
            size = file.seek(0, 2)
            await self._vm.do(operations.write, f"/{path}", file, manner, base)
        return new_model(path, size=size)

    async def create(self, folder: str, kind: str, extension: str) -> Model:
        if kind == "directory":
            path = await self._free_path(folder, "Untitled Folder", " ", "")
            await self._vm.do(operations.make_folder, f"/{path}", parents=False, exist_ok=False)
            return new_model(path, Kind.FOLDER)
        if kind == "notebook":
            path = await self._free_path(folder, "Untitled", "", ".ipynb")
            text = write_notebook({"cells": [], "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
        else:
            path, text = await self._free_path(folder, "untitled", "", extension), ""
        return await self.write(path, BytesIO(text.encode()), Manner.CREATE)

    async def copy(self, source: str, folder: str) -> Model:
        entry = await self._vm.do(operations.describe, f"/{source}")
        if entry.kind is not Kind.FILE:
            raise UsageError("Only files can be copied here. For a folder, use `cp -r` in a terminal.")
        stem, extension = posixpath.splitext(posixpath.basename(source))
        path = await self._free_path(folder, stem, "-Copy", extension)
        await self._vm.do(batches.copy_all, {f"/{path}": replace(entry, path=f"/{source}")})
        return new_model(path, size=entry.size)

    async def rename(self, source: str, path: str) -> Model:
        await self._vm.do(batches.move_all, {f"/{path}": f"/{source}"}, overwrite=False)
        return _model(path, await self._vm.do(operations.describe, f"/{path}"))

    async def delete(self, path: str) -> None:
        await self._vm.do(operations.remove, f"/{path}", recursive=True)

    async def _replace_version(self, path: str, data: bytes, base: str) -> None:
        with suppress(ChangedError, FileExistsError):
            await self.write(path, BytesIO(data), Manner.COPY if base else Manner.CREATE, base)
            return
        try:
            found = await self._vm.do(operations.read_unless_large, f"/{path}", LARGEST_FILE)
        except FileNotFoundError:
            raise ConflictError("") from None
        theirs = found.data if found.entry.size <= LARGEST_FILE else None
        digest = (await self._vm.do(operations.digest, f"/{path}"))[1] if theirs is None else _digest(theirs)
        # As after a save whose answer was lost.
        if digest != _digest(data):
            raise ConflictError(digest, await asyncio.to_thread(difference, theirs, data))

    async def _with_old_line_ends(self, path: str, text: str) -> str:
        with suppress(FileNotFoundError):
            old = await self._vm.do(operations.read_unless_large, f"/{path}", LARGEST_FILE)
            return await asyncio.to_thread(with_line_ends_of, old.data.decode(errors="replace"), text)
        return text

    async def _free_path(self, folder: str, stem: str, joint: str, extension: str) -> str:
        taken = {child.name for child in (await self._vm.do(operations.look, f"/{folder}")).children}
        names = (f"{stem}{f'{joint}{number}' if number else ''}{extension}" for number in itertools.count())
        return posixpath.join(folder, next(name for name in names if name not in taken))


def new_model(path: str, kind: Kind = Kind.FILE, size: int = 0) -> Model:
    """For what we have just written, without asking the VM again."""
    return _model(path, Entry("", kind, size=size, modified=time.time()))


def decode_base64(model: Model) -> bytes:
    with suppress(ValueError):
        if model.get("format") == "base64" and isinstance(model.get("content"), str):
            return base64.b64decode(model["content"])
    raise UsageError("The request has no content that can be saved.")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _hash(digest: str) -> Model:
    return {"hash": digest, "hash_algorithm": "sha256"}


def _encode(text: str) -> bytes:
    try:
        return text.encode()
    except UnicodeError:
        raise UsageError("The text holds half of a character, which UTF-8 can't. Remove it.") from None


def _model(path: str, entry: Entry) -> Model:
    # A page can't put other bytes in a URL.
    path = path.encode(errors="replace").decode()
    is_folder, modified = entry.kind is Kind.FOLDER, datetime.fromtimestamp(entry.modified, UTC).isoformat()
    kind = "directory" if is_folder else "notebook" if path.endswith(".ipynb") else "file"
    return {
        "name": posixpath.basename(path),
        "path": path,
        "type": kind,
        # Only a save can tell.
        "writable": True,
        "created": modified,
        "last_modified": modified,
        "size": None if is_folder else entry.size,
        "mimetype": mimetypes.guess_type(f"/{path}")[0] if kind == "file" else None,
        "content": None,
        "format": None,
    }


def _folder_model(path: str, looked: operations.Looked) -> Model:
    if len(looked.children) > MOST_LISTED:
        raise UsageError(f"/{path} has over {MOST_LISTED:,} entries. Use a terminal for it.")
    children = sorted(looked.children, key=lambda child: child.kind is not Kind.FOLDER)
    content = [_model(posixpath.join(path, child.path), child) for child in children]
    return _model(path, looked.entry) | {"content": content, "format": "json"}


def _content(data: bytes, kind: str, form: str) -> Model:
    if kind == "notebook":
        return {"content": read_notebook(data), "format": "json"}
    if form != "base64":
        with suppress(UnicodeError):
            return {"content": data.decode(), "format": "text"}
    if form == "text":
        raise DownloadOnlyError("It is not UTF-8 text, so it can only be downloaded.")
    return {"content": base64.b64encode(data).decode(), "format": "base64"}


def with_line_ends_of(old: str, new: str) -> str:
    """JupyterLab's editor makes line ends all alike. An old line keeps its own; a new one gets the usual."""
    old_parts, new_parts = _LINE_END.split(old), _LINE_END.split(new)
    old_lines, old_ends, new_lines = old_parts[:-1:2], old_parts[1::2], new_parts[:-1:2]
    if len(counts := Counter(old_ends)) < 2:
        return new
    ends = [counts.most_common(1)[0][0]] * len(new_lines)
    for _, old_start, old_stop, start, stop in Matcher(old_lines, new_lines).get_opcodes():
        kept = min(old_stop - old_start, stop - start)
        ends[start : start + kept] = old_ends[old_start : old_start + kept]
    new_parts[1::2] = ends
    return "".join(new_parts)


def read_notebook(data: bytes) -> Any:
    """A notebook from the VM is never trusted."""
    try:
        notebook = nbformat.reads(data.decode("utf-8-sig"), as_version=4)  # type: ignore[no-untyped-call]
        for cell in notebook.cells:
            cell.metadata.trusted = False
        if _WIDGETS in notebook.metadata:
            notebook.metadata[_SET_ASIDE] = notebook.metadata.pop(_WIDGETS)
    # nbformat lets many kinds out.
    except Exception as error:
        raise UsageError(
            f"It can't be read as a notebook: {str(error)[:200]}. Open it with the editor instead."
        ) from None
    return notebook


def write_notebook(content: dict[str, Any]) -> str:
    notebook = nbformat.from_dict(content)  # type: ignore[no-untyped-call]
    if _SET_ASIDE in notebook.metadata:
        notebook.metadata[_WIDGETS] = notebook.metadata.pop(_SET_ASIDE)
    return f"{nbformat.writes(notebook)}\n"  # type: ignore[no-untyped-call]
