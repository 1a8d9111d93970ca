"""The VM's files as an fsspec file system: `Shell.files`, and `agentcore://SESSION_ID/path`."""

import errno
import os
import posixpath
import stat
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache, partial
from io import BytesIO
from typing import Any, TypeVar

from fsspec import AbstractFileSystem
from fsspec.callbacks import DEFAULT_CALLBACK
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import isfilelike, stringify_path, tokenize

from agentcore_kernel.errors import AgentCoreError, UsageError
from agentcore_kernel.files import batches, operations
from agentcore_kernel.files.chores import ChoreWork
from agentcore_kernel.files.entries import Entry, Kind, below
from agentcore_kernel.files.sending import Manner
from agentcore_kernel.library import pairing
from agentcore_kernel.library.following import finish
from agentcore_kernel.library.open_files import FileToRead, FileToWrite
from agentcore_kernel.library.pairing import Info, Source, as_list, has_wildcard
from agentcore_kernel.session.job import Job
from agentcore_kernel.session.visit import Visit, find_record
from agentcore_kernel.shell.events import Event, Progress, Sink

T = TypeVar("T")
Do = Callable[[ChoreWork[Any], Sink], Awaitable[Any]]

_SCHEME = "agentcore://"
_TYPES = {Kind.FILE: "file", Kind.FOLDER: "directory"}
_FORMATS = {Kind.FILE: stat.S_IFREG, Kind.FOLDER: stat.S_IFDIR, Kind.LINK: stat.S_IFLNK, Kind.OTHER: 0}


class AgentCoreFileSystem(AbstractFileSystem):  # type: ignore[misc]
    """Nothing is cached. A failure of the link is raised, and never passes for a missing file.

    A URL stays a URL, and leads to its own VM, since fsspec gives all the URLs of a list to the first one's
    file system. Any other path is on this one's VM, and a relative one starts from `folder`.
    """

    protocol, root_marker, cachable = "agentcore", "", False

    def __init__(self, session_id: str = "", folder: str = "", **options: Any) -> None:
        super().__init__(**options)
        self._session_id: Callable[[], str | None] = lambda: session_id
        self._folder = folder

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        text = stringify_path(path)
        if (session_id := _session_in(text)) is not None:
            return f"{_SCHEME}{session_id}/{_path_in(text).strip('/')}"
        return text.rstrip("/") or text[:1]

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, str]:
        return {} if (session_id := _session_in(path)) is None else {"session_id": session_id}

    @classmethod
    def _parent(cls, path: Any) -> str:
        return str(cls._strip_protocol(posixpath.dirname(cls._strip_protocol(path))))

    @property
    def fsid(self) -> str:
        return f"{_SCHEME}{self._session_id()}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, AgentCoreFileSystem) and self._identity == other._identity

    def __hash__(self) -> int:
        # A shell's session is known only from its first use.
        return hash(self.protocol)

    def __dask_tokenize__(self) -> str:
        return str(tokenize(self._session_id(), self._folder))

    def unstrip_protocol(self, name: str) -> str:
        if _session_in(name := self._strip_protocol(name)) is not None:
            return str(name)
        if not (name.startswith(("/", "~/")) or name == "~"):
            name = below(self._find_folder(), name.removeprefix("./"))
        return f"{self.fsid}/{name.lstrip('/')}"

    def perform(
        self, operation: Callable[..., Awaitable[T]], path: Any, *arguments: Any, **keywords: Any
    ) -> T:
        """Does one of files/operations.py."""
        return self._do([path], lambda chores: operation(chores, self._on_vm(path), *arguments, **keywords))

    def info(self, path: Any, **_: Any) -> Info:
        if (entry := self.perform(operations.describe, path)).kind is Kind.LINK:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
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
        if names:
            self._do(
                names, lambda chores: operations.remove(chores, *map(self._on_vm, names), recursive=recursive)
            )
        if folders:
            self._do(
                folders,
                lambda chores: operations.remove_folders(chores, *map(self._on_vm, reversed(folders))),
            )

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
        if same := [
            place for place, entry in found.items() if place == entry.path and entry.kind is Kind.FILE
        ]:
            raise FileExistsError(errno.EEXIST, "It would be copied onto itself", same[0])
        pairs = {
            self._on_vm(place): replace(entry, path=self._on_vm(entry.path)) for place, entry in found.items()
        }
        self._do([*as_list(path1), *as_list(path2)], lambda chores: batches.copy_all(chores, pairs))

    def mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **_: Any
    ) -> None:
        sources, place, overwrite = (
            Source.all_of(self, path1, has_wildcard),
            self._strip_protocol(path2),
            True,
        )
        if maxdepth:
            moves = [
                (p, e.path)
                for p, e in pairing.pair_up(sources, path1, self, path2, recursive, maxdepth).items()
            ]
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
        found = pairing.pair_up(
            Source.all_of(LocalFileSystem(), lpath), lpath, self, rpath, recursive, maxdepth
        )
        pairs = {self._on_vm(place): entry for place, entry in found.items()}
        self._do(as_list(rpath), lambda chores: batches.put_all(chores, pairs, _manner(mode)))
        _count(callback, len(pairs))

    def _open(self, path: str, mode: str = "rb", **options: Any) -> Any:
        return FileToRead(self, path, **options) if mode == "rb" else FileToWrite(self, path, mode, **options)

    @property
    def _identity(self) -> object:
        return self._session_id()

    def _find_folder(self) -> str:
        return self._folder or self.perform(operations.resolve, ".").path

    def _on_vm(self, path: Any) -> str:
        text = self._strip_protocol(path)
        if _session_in(text) is not None:
            return _path_in(text)
        return str(text if text.startswith(("/", "~/")) or text == "~" else below(self._folder, text) or ".")

    def _doer_for(self, session_id: str | None) -> Do:
        return _visit(session_id or "", os.getpid()).do

    def _do(self, paths: list[Any], work: ChoreWork[T]) -> T:
        """On the VM that has the paths."""
        own = self._session_id()
        first, *others = {_session_in(stringify_path(path)) or own for path in paths} or [own]
        if others:
            raise UsageError(
                "Those paths are on several VMs. Take one VM at a time, and copy through this machine."
            )
        do = self._doer_for(first)

        def start(job: Job[T]) -> Awaitable[T]:
            def tell(event: Event) -> None:
                if not isinstance(event, Progress):
                    job.emit(event)

            return do(work, tell)

        return finish(Job(start))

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


class ShellFileSystem(AgentCoreFileSystem):
    """That of a `Shell`. What leaves this process has the shell's session and directory in its place."""

    def __init__(self, session_id: Callable[[], str | None], do: Do, shell: object) -> None:
        super().__init__()
        self._session_id, self._own_do, self._shell = session_id, do, shell
        # fsspec also calls it on the class, which has no session to check.
        self._strip_protocol = self._own_path  # type: ignore[method-assign]

    @property
    def fsid(self) -> str:
        return super().fsid if self._session_id() else self._portable().fsid

    def __reduce__(self) -> Any:
        return self._portable().__reduce__()

    def __dask_tokenize__(self) -> str:
        return self._portable().__dask_tokenize__()

    def to_dict(self, **options: Any) -> Any:
        return self._portable().to_dict(**options)

    @property
    def _identity(self) -> object:
        return self._session_id() or self._shell

    def _portable(self) -> AgentCoreFileSystem:
        folder = self._find_folder()
        return AgentCoreFileSystem(session_id=self._session_id() or "", folder=folder)

    def _own_path(self, path: Any) -> Any:
        if isinstance(path, list):
            return list(map(self._own_path, path))
        text = AgentCoreFileSystem._strip_protocol(path)
        if (session_id := _session_in(text)) and session_id != self._session_id():
            raise UsageError(f"{path} is in another session than this file system.")
        return text if session_id is None else _path_in(text)

    def _doer_for(self, session_id: str | None) -> Do:
        return self._own_do


@cache
def _visit(session_id: str, _process: int) -> Visit:
    """Each URL makes a new file system, and they share the connection."""
    return Visit(partial(find_record, session_id))


def _session_in(text: str) -> str | None:
    """If it is a URL."""
    return text.removeprefix(_SCHEME).partition("/")[0] if text.startswith(_SCHEME) else None


def _path_in(url: str) -> str:
    path = url.removeprefix(_SCHEME).partition("/")[2].lstrip("/")
    return path if path.partition("/")[0] == "~" else f"/{path}"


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
