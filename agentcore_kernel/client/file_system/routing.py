"""Which VM a file system's path is on, and which path it is there."""

import posixpath
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from fsspec import AbstractFileSystem
from fsspec.utils import stringify_path, tokenize

from agentcore_kernel.account.sessions import SessionRecord
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.following import finish
from agentcore_kernel.client.job import Job
from agentcore_kernel.client.visit import NotRecordedError, visitor_to
from agentcore_kernel.files import operations
from agentcore_kernel.files.chores import ChoreWork
from agentcore_kernel.files.entries import below
from agentcore_kernel.vm.destination import Destination, find_record

T = TypeVar("T")

_SCHEME = "agentcore://"


class Routing(AbstractFileSystem):  # type: ignore[misc]
    """A URL stays a URL, and leads to its own VM, since fsspec gives a whole list to its first one's system.

    Any other path is on this one's VM, and a relative one starts from `folder`.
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
        if (session_id := session_in(text)) is not None:
            return f"{_SCHEME}{session_id}/{path_in(text).strip('/')}"
        return text.rstrip("/") or text[:1]

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, str]:
        return {} if (session_id := session_in(path)) is None else {"session_id": session_id}

    @classmethod
    def _parent(cls, path: Any) -> str:
        return str(cls._strip_protocol(posixpath.dirname(cls._strip_protocol(path))))

    @property
    def fsid(self) -> str:
        return f"{_SCHEME}{self._session_id()}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Routing) and self._identity == other._identity

    def __hash__(self) -> int:
        # A shell's session is known only from its first use.
        return hash(self.protocol)

    def __dask_tokenize__(self) -> str:
        return str(tokenize(self._session_id(), self._folder))

    def unstrip_protocol(self, name: str) -> str:
        if session_in(name := self._strip_protocol(name)) is not None:
            return str(name)
        if _is_relative(name):
            name = below(self._find_folder(), name.removeprefix("./"))
        return f"{self.fsid}/{name.lstrip('/')}"

    def perform(
        self, operation: Callable[..., Awaitable[T]], path: Any, *arguments: Any, **keywords: Any
    ) -> T:
        """Does one of files/operations.py."""
        return self._do([path], lambda chores: operation(chores, self._on_vm(path), *arguments, **keywords))

    @property
    def _identity(self) -> object:
        return self._session_id()

    def _find_folder(self) -> str:
        return self._folder or self.perform(operations.resolve, ".").path

    def _on_vm(self, path: Any) -> str:
        text = self._strip_protocol(path)
        if session_in(text) is not None:
            return path_in(text)
        return (below(self._folder, text) or ".") if _is_relative(text) else str(text)

    def _client_for(self, session: str | None) -> Client:
        return visitor_to(record_of(session or ""))

    def _do(self, paths: list[Any], work: ChoreWork[T]) -> T:
        """On the VM that has the paths."""
        own = self._session_id()
        sessions = {session_in(stringify_path(path)) or own for path in paths} or {own}
        client, *others = set(map(self._client_for, sessions))
        if others:
            raise UsageError(
                "Those paths are on several VMs. Take one VM at a time, and copy through this machine."
            )
        return finish(Job(lambda _: client.do_chores(work)), shows_progress=False)


def record_of(session: str) -> SessionRecord:
    """By its id, its name or the start of its id."""
    try:
        record = find_record(Settings.load(session_id=session)) if session else None
    except UsageError as error:
        raise NotRecordedError(str(error)) from None
    if not (record and Destination.of(record).listed()):
        raise NotRecordedError(
            f"No session {session!r} is recorded, so no VM was contacted. It was stopped, or was not "
            "opened from this machine. `agentcore-kernel sessions` lists them."
        )
    return record


def session_in(text: str) -> str | None:
    """If it is a URL."""
    return text.removeprefix(_SCHEME).partition("/")[0] if text.startswith(_SCHEME) else None


def path_in(url: str) -> str:
    path = url.removeprefix(_SCHEME).partition("/")[2].lstrip("/")
    return path if path.partition("/")[0] == "~" else f"/{path}"


def _is_relative(path: str) -> bool:
    return not (path.startswith(("/", "~/")) or path == "~")
