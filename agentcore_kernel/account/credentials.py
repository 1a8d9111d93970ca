"""A profile's credentials. They are kept while they work, so that an MFA code is asked for once."""

import os
import threading
from collections import ChainMap
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from agentcore_kernel.base.caller import ask_for_code

if TYPE_CHECKING:
    from botocore.credentials import ReadOnlyCredentials
    from botocore.session import Session

CLI_CACHE = "~/.aws/cli/cache"


class Login:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._source: Any = None
        self._keys: ReadOnlyCredentials | None = None

    def keys(self, session: "Session") -> "ReadOnlyCredentials":
        """May block, for as long as a person takes to type a code."""
        from botocore.credentials import RefreshableCredentials

        with self._lock:
            source, keys, self._source = self._source, self._keys, None
            if source:
                try:
                    keys = source.get_frozen_credentials()
                except Exception:
                    # botocore gives up on keys some minutes before they expire.
                    if not isinstance(source, RefreshableCredentials) or source.refresh_needed(0):
                        source = None
            if not (source and keys):
                source = _find_source(session)
                keys = source.get_frozen_credentials()
            assert keys
            self._source, self._keys = source, keys
            return keys

    def adopt(self, keys: Any) -> None:
        from botocore.credentials import Credentials

        self._source = Credentials(*keys[:3])

    @property
    def is_kept(self) -> bool:
        return self._source is not None

    def forget(self) -> None:
        """After a refusal. The user may log in again, and that must need no restart."""
        self._source = None


def login_of(session: "Session") -> Login:
    """Clients share one for as long as all that chose the credentials stays the same."""
    variables = sorted(item for item in os.environ.items() if item[0].startswith(("AWS_", "HOME")))
    with _choosing:
        return _login(repr((session.profile, session.get_scoped_config(), variables)))


_choosing = threading.Lock()


@lru_cache(maxsize=32)
def _login(settings: str) -> Login:
    return Login()


class _CliCache(dict[str, Any]):
    """The AWS CLI's roles, read only. A damaged file counts as none."""

    def __contains__(self, key: object) -> bool:
        with suppress(KeyError):
            return bool(self[str(key)])
        return False

    def __getitem__(self, key: str) -> Any:
        from botocore.utils import JSONFileCache

        return JSONFileCache(os.path.expanduser(CLI_CACHE))[key]


def _find_source(session: "Session") -> Any:
    from botocore.exceptions import NoCredentialsError

    roles = session.get_component("credential_provider").get_provider("assume-role")
    roles.cache, roles._prompter = ChainMap({}, _CliCache()), ask_for_code
    if source := session.get_credentials():
        return source
    raise NoCredentialsError
