"""Names of targets, sessions and shells. They end up in hostnames and URLs, so they are strict."""

import re
import uuid
from dataclasses import dataclass
from urllib.parse import quote

from agentcore_kernel.base.errors import UsageError

SESSION_HEADER = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id"
SHELL_HEADER = "X-Amzn-Bedrock-AgentCore-Shell-Id"
SHORTEST_SESSION_ID = 33

_ARN = re.compile(
    r"arn:aws(?:-[a-z]+)*:bedrock-agentcore:(?P<region>[^:]*):[0-9]{12}:"
    r"(?P<kind>runtime|harness)/(?P<id>[A-Za-z0-9_][A-Za-z0-9_-]{0,199})"
)
_REGION = re.compile(r"[a-z]{2,4}(-[a-z]{1,20}){1,2}-[0-9]{1,2}")
_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
_VISIBLE_ASCII = re.compile(r"[!-~]+")
_IN_WORDS = {
    _ID: "letters, digits, '-' and '_', starting with a letter or digit",
    _VISIBLE_ASCII: "ASCII, and no spaces",
}


def check_region(region: str) -> str:
    if not _REGION.fullmatch(region):
        raise UsageError(f"{region!r} is not an AWS region. Use one such as us-east-1.")
    return region


@dataclass(frozen=True)
class Arn:
    text: str
    region: str
    kind: str
    id: str

    @classmethod
    def parse(cls, text: str) -> "Arn":
        match = _ARN.fullmatch(text)
        if match:
            check_region(match["region"])
            return cls(text, **match.groupdict())
        if re.search(r"/(runtime|harness)-endpoint/", text):
            raise UsageError(
                "That is the ARN of an endpoint. Leave off the part from its second slash, "
                "and pass the endpoint's name as --qualifier."
            )
        raise UsageError(
            f"{text!r} is not the ARN of a runtime or harness. It should look like "
            "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/NAME-ID."
        )

    @property
    def path(self) -> str:
        return f"/runtimes/{quote(self.text, safe='')}"


@dataclass(frozen=True)
class Address:
    """One shell in one microVM."""

    arn: Arn
    session_id: str
    shell_id: str
    qualifier: str | None = None

    def __post_init__(self) -> None:
        form, longest = (_ID, 100) if self.arn.kind == "harness" else (_VISIBLE_ASCII, 256)
        _check("session id", self.session_id, form, SHORTEST_SESSION_ID, longest)
        _check("shell id", self.shell_id, _ID, 1, 128)
        if self.qualifier is not None:
            _check("qualifier", self.qualifier, _ID, 1, 128)


def new_shell_id(kind: str = "cells") -> str:
    return f"{kind}-{uuid.uuid4().hex[:12]}"


def _check(what: str, text: str, form: re.Pattern[str], least: int, most: int) -> None:
    if not (form.fullmatch(text) and least <= len(text) <= most):
        raise UsageError(
            f"{text!r} is not a valid {what}. Use {least} to {most} characters: {_IN_WORDS[form]}."
        )
