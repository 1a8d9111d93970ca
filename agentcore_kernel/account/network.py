"""The way to the service: its endpoint, any proxy and the certificates, chosen as botocore's clients do."""

import os
import re
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.redaction import redact
from agentcore_kernel.base.settings import is_loopback
from agentcore_kernel.wire.upgrade import SERVICE, Upgrade

if TYPE_CHECKING:
    from botocore.session import Session

# Older websockets decodes no escape in a proxy's password, so only those that a URL needs are kept.
_PLAIN_IN_LOGIN = "@:!$&'()*+,;=^`{|}<>\"\\ "


def endpoint_for(session: "Session", region: str) -> str:
    from botocore.configprovider import ConfiguredEndpointProvider

    if not session.get_config_variable("ignore_configured_endpoint_urls"):
        override = ConfiguredEndpointProvider(
            session.full_config, session.get_scoped_config(), SERVICE
        ).provide()
        if override and override.strip():
            return check_endpoint(override.strip().rstrip("/"))
    endpoint = _endpoint_rules(session.get_component("data_loader")).resolve_endpoint(
        Region=region,
        UseFIPS=bool(session.get_config_variable("use_fips_endpoint")),
        UseDualStack=bool(session.get_config_variable("use_dualstack_endpoint")),
    )
    return str(endpoint.url)


@cache
def _endpoint_rules(loader: Any) -> Any:
    from botocore.endpoint_provider import EndpointProvider

    return EndpointProvider(
        loader.load_service_model(SERVICE, "endpoint-rule-set-1"), loader.load_data("partitions")
    )


def routed(session: "Session", upgrade: Upgrade) -> Upgrade:
    ca_bundle = session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
    return replace(upgrade, proxy=_proxy_for(re.sub("^ws", "http", upgrade.url)), ca_bundle=ca_bundle or None)


def _proxy_for(url: str) -> str | None:
    from botocore.utils import get_environ_proxies

    proxies = get_environ_proxies(url)
    if not (given := (proxies.get(urlsplit(url).scheme) or proxies.get("https", "")).strip()):
        return None
    scheme, rest = given.split("://", 1) if re.match(r"\w+://", given) else ("http", given.lstrip("/"))
    login, _, address = rest.rpartition("@")
    user, _, password = (quote(unquote(part), _PLAIN_IN_LOGIN) for part in login.partition(":"))
    return f"{scheme}://{f'{user}:{password}@' if login else ''}{address}"


def check_endpoint(url: str) -> str:
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
        if host and parts.scheme in ("https", "wss"):
            return url
        if parts.scheme in ("http", "ws") and is_loopback(host):
            return url
    except ValueError:
        pass
    raise UsageError(
        f"The endpoint {redact(url.partition('?')[0])!r} can't be used. It must start with https://; "
        "http:// is for loopback only."
    )
