"""Taking secrets out of other people's messages, before they are shown or saved in a notebook."""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote

HIDDEN = "[hidden]"
SHORTEST_SECRET = 4
_SECRET_VARIABLE = re.compile(r"(AWS|AGENTCORE)_\w*(SECRET_ACCESS_KEY|TOKEN)")
_LABELLED = re.compile(
    r"""(?ix)( (?: secret_?access_?key | (?:session|security|access|refresh)[-_]?token | amz-signature )
    \\?["']? \s* [:=] \s* \\?["']? | "Token" \s* : \s* " ) [^\s"'&,\\]+"""
)
_IN_URL = re.compile(r"(?<=://)[^\s/]*@")


def redact(text: str, known: Iterable[str] = ()) -> str:
    secrets = {*known, *_secrets_in_environment()}
    for secret in sorted(secrets, key=len, reverse=True):
        # A shorter one would garble the message's own words.
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, HIDDEN)
    return _IN_URL.sub(f"{HIDDEN}@", _LABELLED.sub(rf"\1{HIDDEN}", text))


def _secrets_in_environment() -> Iterable[str]:
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.fullmatch(name):
            yield value.strip()
        elif name.lower().endswith("_proxy") and "@" in value:
            # A proxy's address may be too malformed to parse, and then it is quoted in errors.
            login = re.sub(r"^\w+://", "", value.strip()).rpartition("@")[0]
            password = login.partition(":")[2]
            yield from (login, password, unquote(password))
