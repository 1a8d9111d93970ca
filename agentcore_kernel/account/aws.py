"""What botocore knows: credentials, endpoints and certificates.

botocore is slow to import, and the `local` target doesn't need it.
"""

import ipaddress
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from agentcore_kernel.errors import LinkError, UsageError
from agentcore_kernel.wire.address import Arn
from agentcore_kernel.wire.refusals import UnreachableError
from agentcore_kernel.wire.upgrade import SERVICE

if TYPE_CHECKING:
    from botocore.session import Session

# At debug level these log session tokens and keys. They stay as they are for other callers.
_ours = ContextVar("agentcore_request", default=False)
for _part in ("auth", "endpoint", "parsers"):
    logging.getLogger(f"botocore.{_part}").addFilter(lambda _: not _ours.get())


def preload() -> None:
    """Imports botocore while the user has yet to run a cell."""
    import_module("botocore.session")


@contextmanager
def aws_session(profile: str | None) -> Iterator["Session"]:
    """A new session each time, so that a new login is seen. Its errors come out as ours."""
    from botocore import exceptions
    from botocore.session import Session

    outside = _ours.set(True)
    try:
        session = Session(profile=profile)
        session.register_component("data_loader", _data_loader())
        yield session
    except exceptions.ProfileNotFound as error:
        raise UsageError(f"{error}. `aws configure list-profiles` lists them.") from None
    except exceptions.NoCredentialsError:
        raise LinkError(
            "No AWS credentials were found. Log in (such as `aws sso login`), pass --profile, "
            "or set AGENTCORE_BEARER_TOKEN."
        ) from None
    except exceptions.NoRegionError:
        raise UsageError("No AWS region is set. Pass --region, or set AWS_REGION.") from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        raise UnreachableError(f"AWS can't be reached: {error}") from None
    except (exceptions.BotoCoreError, exceptions.ClientError, RuntimeError) as error:
        raise LinkError(
            f"Your AWS credentials have expired or can't be loaded: {error} "
            "Log in again (such as `aws sso login`), then retry."
        ) from None
    finally:
        _ours.reset(outside)


@cache
def _data_loader() -> Any:
    """Shared, so that the service models are parsed once."""
    from botocore.loaders import create_loader

    return create_loader()


def aws_client(session: "Session", service: str, region: str | None, signed: bool = True) -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config

    config = Config(
        signature_version=None if signed else UNSIGNED,
        connect_timeout=10,
        retries={"mode": "standard", "total_max_attempts": 3},
    )
    client = session.create_client(service, region, config=config)
    check_endpoint(client.meta.endpoint_url)
    return client


def endpoint_for(session: "Session", arn: Arn) -> str:
    from botocore.configprovider import ConfiguredEndpointProvider

    if not session.get_config_variable("ignore_configured_endpoint_urls"):
        override = ConfiguredEndpointProvider(
            session.full_config, session.get_scoped_config(), SERVICE
        ).provide()
        if override and override.strip():
            return check_endpoint(override.strip().rstrip("/"))
    for partition in session.get_data("partitions")["partitions"]:
        if partition["id"] == arn.partition:
            return f"https://{SERVICE}.{arn.region}.{partition['outputs']['dnsSuffix']}"
    raise UsageError(f"{arn.partition!r} is not an AWS partition. Check the ARN.")


def check_endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
        if host and parts.scheme in ("https", "wss"):
            return url
        is_plain = host and parts.scheme in ("http", "ws")
        if is_plain and (host == "localhost" or ipaddress.ip_address(host or "").is_loopback):
            return url
    except ValueError:
        pass
    raise UsageError(
        f"The endpoint {url.partition('?')[0]!r} can't be used. It must start with https://; "
        "http:// is for loopback only."
    )
