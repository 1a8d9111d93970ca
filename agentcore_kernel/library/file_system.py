"""The VM's files as an fsspec file system: `Shell.files`, and `agentcore://SESSION_ID/path`."""

import os
import posixpath
import stat
from collections.abc import Awaitable, Callable, Iterator
from datetime import UTC, datetime
from functools import cache, partial
from glob import has_magic
from io import BytesIO
from typing import Any, TypeVar

from fsspec import AbstractFileSystem
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.utils import stringify_path

from agentcore_kernel.errors import AgentCoreError, UsageError
from agentcore_kernel.files import operations
from agentcore_kernel.files.chores import ChoreWork
from agentcore_kernel.files.entries import Entry, Kind
from agentcore_kernel.files.upload import Manner
from agentcore_kernel.library.following import finish
from agentcore_kernel.library.open_files import FileToRead, FileToWrite
from agentcore_kernel.session.job import Job
from agentcore_kernel.session.visit import Visit, find_record
from agentcore_kernel.shell.events import Event, Progress, Sink

T = TypeVar("T")
Info = dict[str, Any]
Do = Callable[[ChoreWork[Any], Sink], Awaitable[Any]]

_SCHEME = "agentcore://"
_TYPES = {Kind.FILE: "file", Kind.FOLDER: "directory", Kind.LINK: "link", Kind.OTHER: "other"}
_FORMATS = {Kind.FILE: stat.S_IFREG, Kind.FOLDER: stat.S_IFDIR, Kind.LINK: stat.S_IFLNK, Kind.OTHER: 0}


class AgentCoreFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Nothing is cached. A failure of the link is raised, and never passes for a missing file."""

    protocol, root_marker, cachable = "agentcore", "", False

    def __init__(self, session_id: str = "", **options: Any) -> None:
        super().__init__(**options)
        self._session_id: Callable[[], str | None] = lambda: session_id
        self._do: Do = lambda work, sink: _visit(session_id, os.getpid()).do(work, sink)
        # fsspec also calls it on the class, which has no session to check.
        self._strip_protocol = self._own_path  # type: ignore[method-assign]

    @classmethod
    def of_shell(cls, session_id: Callable[[], str | None], do: Do) -> "AgentCoreFileSystem":
        files = cls()
        files._session_id, files._do = session_id, do
        return files

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        if (text := stringify_path(path)).startswith(_SCHEME):
            text = "/" + text.removeprefix(_SCHEME).partition("/")[2].lstrip("/")
            text = text[1:] if text.split("/")[1] == "~" else text
        return text.rstrip("/") or text[:1]

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, str]:
        return (
            {"session_id": path.removeprefix(_SCHEME).partition("/")[0]} if path.startswith(_SCHEME) else {}
        )

    @classmethod
    def _parent(cls, path: Any) -> str:
        return str(posixpath.dirname(cls._strip_protocol(path)))

    def _own_path(self, path: Any) -> Any:
        for each in path if isinstance(path, list) else [path]:
            named = self._get_kwargs_from_urls(stringify_path(each)).get("session_id")
            if named and named != self._session_id():
                raise UsageError(f"{each} is in another session than this file system.")
        return type(self)._strip_protocol(path)

    def unstrip_protocol(self, name: str) -> str:
        return f"{_SCHEME}{self._session_id()}/{self._own_path(name).lstrip('/')}"

    def perform(
        self, operation: Callable[..., Awaitable[T]], path: Any, *arguments: Any, **keywords: Any
    ) -> T:
        """Does one of files/operations.py."""
        path = self._own_path(path) or "."

        def start(job: Job[T]) -> Awaitable[T]:
            def tell(event: Event) -> None:
                if not isinstance(event, Progress):
                    job.emit(event)

            return self._do(lambda chores: operation(chores, path, *arguments, **keywords), tell)

        return finish(Job(start))

    def info(self, path: Any, **_: Any) -> Info:
        return _info(self._own_path(path), self.perform(operations.describe, path))

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Any]:
        looked = self.perform(operations.look, path)
        entries = looked.children if looked.entry.kind is Kind.FOLDER else [looked.entry]
        infos = [_info(self._own_path(path), entry) for entry in entries]
        return infos if detail else [info["name"] for info in infos]

    def find(
        self, path: Any, maxdepth: int | None = None, withdirs: bool = False, detail: bool = False, **_: Any
    ) -> Any:
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        try:
            tree = self.perform(operations.list_tree, path, maxdepth or -1)
        except (FileNotFoundError, NotADirectoryError) as error:
            _raise_if_ours(error)
            tree = {}
        infos = (
            _info(self._own_path(path), e) for e in tree.values() if withdirs or e.kind is not Kind.FOLDER
        )
        found = {info["name"]: info for info in infos if info["name"]}
        return found if detail else sorted(found)

    def walk(self, *arguments: Any, on_error: Any = "omit", **keywords: Any) -> Iterator[Any]:
        on_error = _raise_if_ours if on_error == "omit" else on_error
        yield from super().walk(*arguments, on_error=on_error, **keywords)

    def exists(self, path: Any, **_: Any) -> bool:
        return self._type_of(path) not in (None, "link")

    def lexists(self, path: Any, **_: Any) -> bool:
        return self._type_of(path) is not None

    def isdir(self, path: Any) -> bool:
        return self._type_of(path) == "directory"

    def isfile(self, path: Any) -> bool:
        return self._type_of(path) == "file"

    def modified(self, path: Any) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def mkdir(self, path: Any, create_parents: bool = True, **_: Any) -> None:
        self.perform(operations.make_folder, path, parents=create_parents, exist_ok=False)

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        self.perform(operations.make_folder, path, parents=True, exist_ok=exist_ok)

    def rmdir(self, path: Any) -> None:
        self.perform(operations.remove_folder, path)

    def rm_file(self, path: Any) -> None:
        self.perform(operations.remove, path)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        if maxdepth is not None:
            for each in reversed(self.expand_path(path, recursive, maxdepth)):
                (self.rmdir if self.isdir(each) else self.rm_file)(each)
        elif path != []:
            # What a folder holds comes before the folder.
            paths = sorted(self.expand_path(path), reverse=True)
            if "" in paths:
                raise UsageError("An empty path names nothing to remove.")
            self.perform(operations.remove, *paths, recursive=recursive)

    def cp_file(self, path1: Any, path2: Any, **_: Any) -> None:
        self.perform(operations.copy_file, path1, self._own_path(path2))

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any
    ) -> None:
        if isinstance(path1, list) or maxdepth or has_magic(source := self._own_path(path1)):
            super().mv(path1, path2, recursive, maxdepth)
            return
        destination = self._own_path(path2)
        if source != destination:
            if stringify_path(path2).endswith("/") or self.isdir(destination):
                destination = posixpath.join(destination, posixpath.basename(source))
            self.perform(operations.rename, source, destination, overwrite=True)

    def cat_file(self, path: Any, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        if min(start or 0, end or 0) < 0:
            start, end, _step = slice(start, end).indices(self.size(path))
        return self.perform(operations.read, path, start or 0, end).data

    def pipe_file(self, path: Any, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        self.perform(
            operations.write, path, BytesIO(value), Manner.CREATE if mode == "create" else Manner.COPY
        )

    def put_file(
        self, lpath: Any, rpath: Any, callback: Any = DEFAULT_CALLBACK, mode: str = "overwrite", **_: Any
    ) -> None:
        if os.path.isdir(lpath):
            return self.makedirs(rpath, exist_ok=True)
        callback.set_size(size := os.path.getsize(lpath))
        with open(lpath, "rb") as file:
            self.perform(operations.write, rpath, file, Manner.CREATE if mode == "create" else Manner.COPY)
        callback.absolute_update(size)

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return FileToRead(self, path, **options) if mode == "rb" else FileToWrite(self, path, mode, **options)

    def _type_of(self, path: Any) -> str | None:
        try:
            return str(self.info(path)["type"])
        except OSError as error:
            _raise_if_ours(error)
            return None


@cache
def _visit(session_id: str, _process: int) -> Visit:
    """Each URL makes a new file system, and they share the connection."""
    return Visit(partial(find_record, session_id))


def _raise_if_ours(error: OSError) -> None:
    """Some of our errors are OSErrors too, but say nothing of the file."""
    if isinstance(error, AgentCoreError):
        raise error


def _info(root: str, entry: Entry) -> Info:
    return {
        "name": posixpath.join(root, entry.path) if entry.path else root,
        "type": _TYPES[entry.kind],
        "size": entry.size,
        "mode": _FORMATS[entry.kind] | entry.mode,
        "mtime": entry.modified,
        "islink": bool(entry.target) or entry.kind is Kind.LINK,
    }
