"""`Shell.files`."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.client.client import Client
from agentcore_kernel.client.file_system.file_system import AgentCoreFileSystem
from agentcore_kernel.client.file_system.routing import path_in, record_of, session_in


class ShellFileSystem(AgentCoreFileSystem):
    """That of a `Shell`. What leaves this process has the shell's session and directory in its place."""

    def __init__(
        self, session_id: Callable[[], str | None], use: Callable[[], Client], shell: object
    ) -> None:
        super().__init__()
        self._session_id, self._use, self._shell = session_id, use, shell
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
        if (session_id := session_in(text)) and not self._is_own(session_id):
            raise UsageError(f"{path} is in another session than this file system.")
        return text if session_id is None else path_in(text)

    def _is_own(self, session: str) -> bool:
        with suppress(UsageError):
            return session == self._session_id() or record_of(session).session_id == self._session_id()
        return False

    def _client_for(self, session: str | None) -> Client:
        return self._use()
