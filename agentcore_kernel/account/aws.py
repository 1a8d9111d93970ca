"""botocore's sessions and clients, and its errors in our words.

botocore is slow to import, and the `local` target doesn't need it.
"""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, Any

from agentcore_kernel.account.credentials import login_of
from agentcore_kernel.account.network import check_endpoint
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.redaction import redact
from agentcore_kernel.base.settings import clean
from agentcore_kernel.base.startup import lasting_imports
from agentcore_kernel.wire.refusals import CredentialsError, Refusal, UnreachableError

if TYPE_CHECKING:
    from botocore.credentials import ReadOnlyCredentials
    from botocore.exceptions import ClientError
    from botocore.session import Session

# These can log session tokens and keys. They stay as they are for other callers.
_ours = ContextVar("agentcore_request", default=False)
for _part in ("auth", "crt.auth", "endpoint", "parsers", "credentials", "tokens", "utils", "httpsession"):
    logging.getLogger(f"botocore.{_part}").addFilter(lambda _: not _ours.get())


class LoginNeededError(LinkError):
    """No retry can help."""


@cache
def preload() -> None:
    """For a process of our own."""
    with lasting_imports():
        _event_handlers()


@contextmanager
def aws_session(profile: str | None) -> Iterator["Session"]:
    """A new session each time, so that changed settings are seen. Its errors come out as ours."""
    from botocore import exceptions
    from botocore.session import Session

    outside = _ours.set(True)
    try:
        session = Session(None, copy(_event_handlers()), include_builtin_handlers=False, profile=profile)
        session.register_component("data_loader", _data_loader())
        # botocore reads only AWS_DEFAULT_REGION. AWS's other tools prefer this one.
        if region := clean(os.environ.get("AWS_REGION", "")):
            session.set_config_variable("region", region)
        yield session
    except exceptions.ProfileNotFound as error:
        raise UsageError(f"{error}. `aws configure list-profiles` lists them.") from None
    except exceptions.NoRegionError:
        raise UsageError("No AWS region is set. Pass --region, or set AWS_REGION.") from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise UnreachableError(f"AWS can't be reached: {redact(str(error))}") from None
    except exceptions.BotoCoreError as error:
        raise UsageError(f"Your AWS settings can't be used: {redact(str(error))}") from None
    finally:
        _ours.reset(outside)


@cache
def _event_handlers() -> Any:
    """Registering them is most of the cost of a session, so each gets a copy."""
    from botocore.hooks import HierarchicalEmitter
    from botocore.session import Session

    Session(event_hooks=(handlers := HierarchicalEmitter()))
    return handlers


@cache
def _data_loader() -> Any:
    """Shared, so that the service models are parsed once."""
    from botocore.loaders import create_loader

    return create_loader()


def signing_keys(session: "Session") -> "ReadOnlyCredentials":
    from botocore import exceptions

    login = login_of(session)
    try:
        return login.keys(session)
    except (AgentCoreError, exceptions.ProfileNotFound, exceptions.NoRegionError):
        raise
    except exceptions.NoCredentialsError:
        raise LinkError(
            "No AWS credentials were found. Log in (such as `aws sso login`), pass --profile, "
            "or set AGENTCORE_BEARER_TOKEN."
        ) from None
    # A source may be any program or server, and botocore passes on whatever goes wrong with it.
    except Exception as error:
        reason = redact(str(error)).strip().rstrip(".")
        raise (LoginNeededError if _is_final(error) else LinkError)(
            f"Your AWS credentials have expired or can't be loaded: {reason}. "
            "Log in again (such as `aws sso login`), then retry."
        ) from None


def lend_keys(profile: str | None, keys: "ReadOnlyCredentials") -> None:
    """They serve until they are refused."""
    with aws_session(profile) as session:
        login_of(session).adopt(keys)


def _is_final(error: Exception) -> bool:
    from botocore import exceptions

    if isinstance(error, exceptions.ClientError):
        return refusal_in(error).status == 403
    return isinstance(error, exceptions.SSOError | exceptions.TokenRetrievalError | exceptions.LoginError)


def aws_client(
    session: "Session",
    service: str,
    region: str | None,
    signed: bool = True,
    endpoint: str | None = None,
    **options: Any,
) -> Any:
    """`options` are those of botocore's Config."""
    from botocore import UNSIGNED
    from botocore.config import Config

    usual: dict[str, Any] = {"connect_timeout": 10, "retries": {"mode": "standard", "total_max_attempts": 3}}
    config = Config(signature_version=None if signed else UNSIGNED, **usual | options)
    keys = signing_keys(session) if signed else None
    client = session.create_client(
        service,
        region,
        config=config,
        endpoint_url=endpoint,
        aws_access_key_id=keys and keys.access_key,
        aws_secret_access_key=keys and keys.secret_key,
        aws_session_token=keys and keys.token,
    )
    check_endpoint(client.meta.endpoint_url)
    return client


def refusal_in(error: "ClientError") -> Refusal:
    facts, details = error.response.get("ResponseMetadata", {}), error.response.get("Error", {})
    return Refusal(
        facts.get("HTTPStatusCode", 0),
        details.get("Code") or "",
        details.get("Message") or "",
        facts.get("HTTPHeaders", {}),
    )


def explain_failed_call(
    session: "Session", error: "ClientError", resource: str, auth: str, secrets: Iterable[str] = ()
) -> LinkError:
    refusal = refusal_in(error)
    known = [signing_keys(session).token or ""] if auth != "bearer" else secrets
    explained = refusal.explain(error.operation_name, resource, auth, known)
    if isinstance(explained, CredentialsError):
        login_of(session).forget()
    return LinkError(str(explained))
