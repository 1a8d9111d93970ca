"""Settings, from arguments, flags or AGENTCORE_ variables, checked in one place."""

import ipaddress
import math
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any
from urllib.parse import urlsplit

from agentcore_kernel.base.errors import UsageError

LOCAL = "local"
ON_SUCCESS = "success"
AUTH_KINDS = ("sigv4", "presigned", "bearer")
PROTOCOLS = ("http", "a2a", "agui", "mcp")
# botocore reads these from its own variables.
_AWS_OWN = ("profile", "region")
# Each says where to go, so an argument for one overrules the environment's other.
_OVERRULED_BY = {
    "presigned_url": ("target", "session_id", "name"),
    "session_id": ("name",),
    "name": ("session_id",),
}
MADE_UP_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def clean(text: str) -> str:
    """Without the spaces, quotes and byte order mark that come with pasting or a .env file."""
    return text.strip(" \t\r\n\ufeff\u00a0\"'\u201c\u201d\u2018\u2019")


def clean_id(text: str) -> str:
    """Also without the punctuation that comes with it from a sentence or from Markdown."""
    if ours := re.fullmatch(rf"[\W_]*({MADE_UP_ID.pattern})[\W_]*", text):
        return ours[1]
    return re.sub(r"^[\s\"'`(<]+|[\s\"'`)>.,;:\u201d\u2019]+$", "", clean(text))


def _id(value: Any) -> str:
    if not (text := clean_id(str(value))):
        raise ValueError
    return text


def _name(value: Any) -> str:
    # It is shorter than any session id.
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,31}", name := _id(value)):
        raise ValueError
    return name


def seconds(value: Any) -> float:
    number = float(value)
    if not (math.isfinite(number) and number > 0):
        raise ValueError
    return number


def _byte_count(value: Any) -> int:
    if (count := int(value)) < 0:
        raise ValueError
    return count


def _switch(value: Any) -> bool:
    return ["off", "on", "0", "1", "false", "true", "no", "yes"].index(str(value).lower()) % 2 == 1


def _stop_wish(value: Any) -> bool | str:
    return ON_SUCCESS if str(value).lower() == ON_SUCCESS else _switch(value)


def _path(value: str) -> str:
    return os.path.abspath(os.path.expanduser(value))


def _auth(value: Any) -> str:
    return AUTH_KINDS[AUTH_KINDS.index(value.lower())]


def protocol_called(value: Any) -> str:
    return PROTOCOLS[PROTOCOLS.index(re.sub("[-_]", "", value.lower()))]


def _header_value(value: Any) -> str:
    if not re.fullmatch(r"[ -~]{1,1024}", text := str(value)):
        raise ValueError
    return text


def is_loopback(host: str | None) -> bool:
    """Raises ValueError for any other name than localhost."""
    return host == "localhost" or ipaddress.ip_address(host or "").is_loopback


def loopback_url(value: Any) -> str:
    """A port alone will do, or a host and a port."""
    text = _header_value(clean_id(str(value)))
    text = f"127.0.0.1:{text}" if text.isdigit() else text
    parts = urlsplit(text if "://" in text else f"http://{text}")
    if (
        not is_loopback(parts.hostname)
        or parts.scheme != "http"
        or parts.port == 0
        or re.search("[ @?#]", text)
    ):
        raise ValueError
    return parts.geturl()


def _delays(value: Any) -> tuple[float, ...]:
    delays = tuple(map(seconds, value.replace(",", " ").split() if isinstance(value, str) else value))
    if not delays:
        raise ValueError
    return delays


def _setting(default: Any, meaning: str, parse: Callable[[Any], Any] = str, secret: bool = False) -> Any:
    return field(default=default, repr=not secret, metadata={"help": meaning, "parse": parse})


@dataclass(frozen=True)
class Settings:
    target: str | None = _setting(None, "an ARN, a name or id, or local", _id)
    session_id: str | None = _setting(
        None, "the session (VM) to use: an id, its start, or a name; a new one by default", _id
    )
    name: str | None = _setting(
        None, "a name for the session: up to 32 letters, digits, dots, - and _", _name
    )
    shell_id: str | None = _setting(None, "a name for the shell, which then outlives its client", _id)
    qualifier: str | None = _setting(None, "the name of the target's endpoint")
    auth: str | None = _setting(None, "sigv4, presigned or bearer", _auth)
    profile: str | None = _setting(None, "the AWS profile")
    region: str | None = _setting(None, "the region in which to look for a name")
    bearer_token: str | None = _setting(None, "a bearer token", secret=True)
    bearer_token_file: str | None = _setting(None, "a file that holds a bearer token", _path)
    presigned_url: str | None = _setting(None, "a presigned URL", secret=True)
    output_limit: int | None = _setting(
        None, "a whole number of bytes to show per cell; 0 for all", _byte_count
    )
    timeout: float | None = _setting(
        None, "a positive number of seconds after which a cell is stopped", seconds
    )
    detach_after: float | None = _setting(
        None, "a positive number of idle seconds after which to detach", seconds
    )
    stop_on_close: bool | str | None = _setting(
        None, "on, off or success: whether the VM is stopped when its client ends", _stop_wish
    )
    journal: bool = _setting(True, "on or off: whether to keep a journal on the VM", _switch)
    retry_delays: tuple[float, ...] = _setting(
        (1, 2, 4, 8, 15, 30), "the seconds between tries to reconnect, such as 1,2,4; they repeat", _delays
    )
    retry_for: float = _setting(900, "a positive number of seconds after which to stop reconnecting", seconds)
    protocol: str | None = _setting(
        None, "http, a2a or agui: what the agent speaks; by default, what the runtime says", protocol_called
    )
    user_id: str | None = _setting(None, "an id in ASCII for the user who prompts the agent", _header_value)
    actor_id: str | None = _setting(None, "an id for whose memory a harness uses")
    agent_url: str | None = _setting(
        None, "a URL on loopback, such as http://127.0.0.1:8080, of an app for local's prompts", loopback_url
    )
    # The names of those that were arguments, and not from the environment.
    given: frozenset[str] = field(default=frozenset(), repr=False, compare=False)

    @classmethod
    def load(cls, **given: Any) -> "Settings":
        """What is not given, or is None or empty, comes from the environment."""
        if unknown := given.keys() - {setting.name for setting in _SETTINGS}:
            raise TypeError(f"{min(unknown)!r} is not a setting.")
        values = {}
        for setting in _SETTINGS:
            name, value = setting.name, given.get(setting.name)
            overruled = name in _AWS_OWN or any(map(given.get, _OVERRULED_BY.get(name, ())))
            if (value is None or value == "") and not overruled:
                name = f"AGENTCORE_{name.upper()}"
                value = os.environ.get(name)
            value = clean(value) if isinstance(value, str) else value
            if value is not None and value != "":
                try:
                    values[setting.name] = setting.metadata["parse"](value)
                except (ValueError, TypeError, AttributeError):
                    raise UsageError(
                        f"{name} is {value!r}, but must be {setting.metadata['help']}."
                    ) from None
        if given.get("bearer_token") and not given.get("bearer_token_file"):
            values.pop("bearer_token_file", None)
        return cls(**values, given=frozenset(name for name in values if given.get(name) not in (None, "")))

    @property
    def names_shell(self) -> bool:
        """Whether they give a way back to the shell, so that it may outlive its client."""
        return bool(self.shell_id or self.presigned_url)

    @property
    def names_vm(self) -> bool:
        """Likewise for the VM."""
        return bool(self.session_id) or self.names_shell

    @property
    def auth_kind(self) -> str:
        if self.presigned_url:
            return "url"
        return self.auth or ("bearer" if self.bearer_token or self.bearer_token_file else "sigv4")


_SETTINGS = [setting for setting in fields(Settings) if setting.metadata]
# A secret is never a flag: it would be saved in the notebook.
FLAGS = {setting.name: setting.metadata["help"] for setting in _SETTINGS if setting.repr}
LOCAL_PORT = "the port on this machine; any free one by default"
SYNC_SWITCHES = {
    "delete": "also delete what the source has deleted, unless it is ignored",
    "no_ignore": "also take what git ignores",
    "dry_run": "print the plan, and change nothing",
    "force": "replace whatever differs, after setting it aside",
}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def time_limit(timeout: float | str | None) -> float | None:
    """Checks a limit that was given for one piece of work."""
    return None if timeout is None else Settings.load(timeout=timeout).timeout
