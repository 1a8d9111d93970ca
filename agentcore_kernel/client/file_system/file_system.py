"""The VM's files as an fsspec file system: `Shell.files`, and `agentcore://SESSION_ID/path`."""

import errno
import os
import posixpath
import stat
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from io import BytesIO
from typing import Any

from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import isfilelike, stringify_path

from agentcore_kernel.base.errors import AgentCoreError, UsageError
from agentcore_kernel.client.file_system import pairing
from agentcore_kernel.client.file_system.open_files import FileToRead, FileToWrite
from agentcore_kernel.client.file_system.pairing import Info, Source, as_list, has_wildcard
from agentcore_kernel.client.file_system.routing import Routing
from agentcore_kernel.files import batches, operations
from agentcore_kernel.files.entries import Entry, Kind, below, os_error
from agentcore_kernel.files.sending import Manner

_TYPES = {Kind.FILE: "file", Kind.FOLDER: "directory"}
_FORMATS = {Kind.FILE: stat.S_IFREG, Kind.FOLDER: stat.S_IFDIR, Kind.LINK: stat.S_IFLNK, Kind.OTHER: 0}


class AgentCoreFileSystem(Routing):
    """Nothing is cached. A failure of the link is raised, and never passes for a missing file."""

    def info(self, path: Any, **_: Any) -> Info:
        if (entry := self.perform(operations.describe, path)).kind is Kind.LINK:
            raise os_error(errno.ENOENT, path)
        return _info(self._strip_protocol(path), entry, entry)

    def ls(self, path: Any, detail: bool = True, **_: Any) -> list[Any]:
        root, *children = self._list(path, 1)
        infos = children if root["type"] == "directory" else [root]
        return infos if detail else [info["name"] for info in infos]

    def find(
        self, path: Any, maxdepth: int | None = None, withdirs: bool = False, detail: bool = False, **_: Any
    ) -> Any:
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        try:
            infos = self._list(path, maxdepth or -1)
        except (FileNotFoundError, NotADirectoryError) as error:
            _raise_if_ours(error)
            infos = []
        found = {
            info["name"]: info for info in infos if info["name"] and (withdirs or info["type"] != "directory")
        }
        return found if detail else sorted(found)

    def walk(self, *arguments: Any, on_error: Any = "omit", **keywords: Any) -> Iterator[Any]:
        on_error = _raise_if_ours if on_error == "omit" else on_error
        yield from super().walk(*arguments, on_error=on_error, **keywords)

    def expand_path(
        self, path: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any
    ) -> list[str]:
        sources = Source.all_of(self, path)
        found = (
            each.expand(recursive, maxdepth) if each.pattern or recursive else [each.path] for each in sources
        )
        return sorted({name for names in found for name in names})

    def exists(self, path: Any, **_: Any) -> bool:
        return self._kind_of(path) not in (None, Kind.LINK)

    def lexists(self, path: Any, **_: Any) -> bool:
        return self._kind_of(path) is not None

    def isdir(self, path: Any) -> bool:
        return self._kind_of(path) is Kind.FOLDER

    def isfile(self, path: Any) -> bool:
        return self._kind_of(path) is Kind.FILE

    def modified(self, path: Any) -> datetime:
        return datetime.fromtimestamp(self.info(path)["mtime"], UTC)

    def mkdir(self, path: Any, create_parents: bool = True, **_: Any) -> None:
        self.perform(operations.make_folder, path, parents=create_parents, exist_ok=False)

    def makedirs(self, path: Any, exist_ok: bool = False) -> None:
        self.perform(operations.make_folder, path, parents=True, exist_ok=exist_ok)

    def touch(self, path: Any, truncate: bool = True, **_: Any) -> None:
        self.pipe_file(path, b"") if truncate else self.perform(operations.touch, path)

    def rmdir(self, path: Any) -> None:
        self.perform(operations.remove_folders, path)

    def rm_file(self, path: Any) -> None:
        self.perform(operations.remove, path)

    def rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None) -> None:
        names, folders = list[str](), list[str]()
        for each in Source.all_of(self, path, has_wildcard):
            if not each.path:
                raise UsageError("An empty path names nothing to remove.")
            if not each.pattern and (not maxdepth or self.perform(operations.describe, each.path).target):
                names.append(each.path)
                continue
            for name, info in each.expand(recursive and bool(maxdepth), maxdepth).items():
                (folders if maxdepth and info["type"] == "directory" else names).append(name)
        self._remove(partial(operations.remove, recursive=recursive), names)
        self._remove(operations.remove_folders, folders[::-1])

    def cp_file(self, path1: Any, path2: Any, **_: Any) -> None:
        self.copy([path1], [path2])

    def copy(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        on_error: str | None = None,
        **_: Any,
    ) -> None:
        sources, skips = Source.all_of(self, path1), on_error == "ignore" or (recursive and not on_error)
        found = pairing.pair_up(sources, path1, self, path2, recursive, maxdepth, skips_missing=skips)
        for place, entry in found.items():
            if place == entry.path and entry.kind is Kind.FILE:
                raise FileExistsError(errno.EEXIST, "It would be copied onto itself", place)
        pairs = {
            self._on_vm(place): replace(entry, path=self._on_vm(entry.path)) for place, entry in found.items()
        }
        self._do([*as_list(path1), *as_list(path2)], lambda chores: batches.copy_all(chores, pairs))

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any
    ) -> None:
        sources = Source.all_of(self, path1, has_wildcard)
        place, overwrite = self._strip_protocol(path2), True
        if maxdepth:
            entries = pairing.pair_up(sources, path1, self, path2, recursive, maxdepth)
            moves = [(each, entry.path) for each, entry in entries.items()]
        elif isinstance(path1, list | tuple) or sources[0].pattern:
            moves = pairing.pair_for_moving(sources, place, recursive)
        elif (name := sources[0].path) != place and (
            stringify_path(path2).endswith("/") or self.isdir(place)
        ):
            moves, overwrite = [(below(place, posixpath.basename(name)), name)], False
        else:
            moves = [(place, name)]
        found = pairing.checked_moves(moves) if overwrite else dict(moves)
        pairs = {self._on_vm(place): self._on_vm(source) for place, source in found.items()}
        self._do(
            [*found, *found.values()], lambda chores: batches.move_all(chores, pairs, overwrite=overwrite)
        )

    def cat_file(self, path: Any, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        if min(start or 0, end or 0) < 0:
            start, end, _step = slice(start, end).indices(self.size(path))
        return self.perform(operations.read, path, start or 0, end).data

    def pipe_file(self, path: Any, value: bytes, mode: str = "overwrite", **_: Any) -> None:
        if not self._intrans:
            return self.perform(operations.write, path, BytesIO(value), _manner(mode))
        with self.open(path, "xb" if mode == "create" else "wb") as file:
            file.write(value)

    def get_file(
        self, rpath: Any, lpath: Any = None, callback: Any = DEFAULT_CALLBACK, outfile: Any = None, **_: Any
    ) -> None:
        if outfile is not None or isfilelike(lpath):
            self.perform(operations.stream, rpath, (lpath if outfile is None else outfile).write)
        else:
            self.get([rpath], [lpath])
            _count(callback, os.path.getsize(lpath))

    def get(
        self,
        rpath: Any,
        lpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        **_: Any,
    ) -> None:
        local = LocalFileSystem()
        found = pairing.pair_up(Source.all_of(self, rpath), rpath, local, lpath, recursive, maxdepth)
        pairs = {
            os.path.normpath(p): replace(entry, path=self._on_vm(entry.path)) for p, entry in found.items()
        }
        named = "" if isinstance(lpath, list) else local._strip_protocol(lpath)
        self._do(as_list(rpath), lambda chores: batches.get_all(chores, pairs, named))
        _count(callback, len(pairs))

    def put_file(self, lpath: Any, rpath: Any, callback: Any = DEFAULT_CALLBACK, **options: Any) -> None:
        self.put([lpath], [rpath], **options)
        _count(callback, os.path.getsize(lpath))

    def put(
        self,
        lpath: Any,
        rpath: Any,
        recursive: bool = False,
        callback: Any = DEFAULT_CALLBACK,
        maxdepth: int | None = None,
        mode: str = "overwrite",
        **_: Any,
    ) -> None:
        sources = Source.all_of(LocalFileSystem(), lpath)
        found = pairing.pair_up(sources, lpath, self, rpath, recursive, maxdepth)
        pairs = {self._on_vm(place): entry for place, entry in found.items()}
        self._do(as_list(rpath), lambda chores: batches.put_all(chores, pairs, _manner(mode)))
        _count(callback, len(pairs))

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return FileToRead(self, path, **options) if mode == "rb" else FileToWrite(self, path, mode, **options)

    def _remove(self, operation: Callable[..., Awaitable[None]], paths: list[str]) -> None:
        if paths:
            self._do(paths, lambda chores: operation(chores, *map(self._on_vm, paths)))

    def _list(self, path: Any, depth: int) -> list[Info]:
        """The root comes first."""
        tree, root = self.perform(operations.list_tree, path, depth), self._strip_protocol(path)
        return [_info(root, entry, tree.followed.get(name)) for name, entry in tree.entries.items()]

    def _kind_of(self, path: Any) -> Kind | None:
        try:
            return self.perform(operations.describe, path).kind
        except OSError as error:
            _raise_if_ours(error)
            return None


def _raise_if_ours(error: OSError) -> None:
    """Some of our errors are OSErrors too, but say nothing of the file."""
    if isinstance(error, AgentCoreError):
        raise error


def _manner(mode: str) -> Manner:
    return Manner.CREATE if mode == "create" else Manner.COPY


def _count(callback: Any, size: int) -> None:
    callback.set_size(size)
    callback.absolute_update(size)


def _info(root: str, entry: Entry, followed: Entry | None) -> Info:
    """As fsspec's local file system has it: a link in a list is "other", with its target's size."""
    # Without the dot, that name would be the home folder.
    is_tilde = not root and entry.path.partition("/")[0] == "~"
    return {
        "name": below("." if is_tilde else root, entry.path),
        "type": _TYPES.get(entry.kind, "other"),
        "size": entry.size if entry.kind is not Kind.LINK else followed.size if followed else 0,
        "mode": _FORMATS[entry.kind] | entry.mode,
        "mtime": entry.modified,
        "islink": bool(entry.target),
    } | ({"destination": entry.target} if entry.target else {})
