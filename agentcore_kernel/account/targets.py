"""From a name to an ARN: by the project's files first, and then by AWS's listings."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from agentcore_kernel.account.aws import aws_client, aws_session, explain_failed_call, refusal_in
from agentcore_kernel.base.errors import AgentCoreError, LinkError, UsageError
from agentcore_kernel.base.settings import protocol_called
from agentcore_kernel.wire.address import Arn, check_region
from agentcore_kernel.wire.refusals import RetryableError
from agentcore_kernel.wire.upgrade import SERVICE

CLI_STATE = "agentcore/.cli/deployed-state.json"
TOOLKIT_CONFIG = ".bedrock_agentcore.yaml"

_LISTINGS = (
    ("list_agent_runtimes", "agentRuntimes", "agentRuntimeName", "agentRuntimeArn"),
    ("list_harnesses", "harnesses", "harnessName", "arn"),
)


@dataclass(frozen=True)
class Target:
    name: str
    arn: Arn
    status: str  # AWS's word, or the project file that names it


@dataclass(frozen=True)
class Listing:
    targets: list[Target]
    problems: list[AgentCoreError]


def resolve(name: str, profile: str | None, region: str | None) -> Arn:
    if name.lower().startswith("arn:"):
        return Arn.parse(name)
    seen: list[Target] = []
    problems: list[AgentCoreError] = []
    for look in (partial(in_project, Path.cwd()), partial(in_account, profile, region)):
        listing = look()
        seen += listing.targets
        problems += listing.problems
        matches = {t.arn: t for t in listing.targets if name in (t.name, t.arn.id)}
        matches = {arn: t for arn, t in matches.items() if region in (None, arn.region)}
        if len(matches) == 1:
            return next(iter(matches))
        if matches:
            raise UsageError(f"{name!r} is ambiguous. Use one of these ARNs:{_lines(list(matches.values()))}")
    candidates = f" These exist:{_lines(seen)}" if seen else " Pass an ARN, or `local`."
    raise UsageError("\n".join([f"No target is called {name!r}.{candidates}", *map(str, problems)]))


def everywhere(profile: str | None, region: str | None) -> Listing:
    project, account = in_project(Path.cwd()), in_account(profile, region)
    targets = {target.arn: target for target in project.targets + account.targets}
    return Listing(list(targets.values()), project.problems + account.problems)


def in_project(start: Path) -> Listing:
    """Reads the nearest folder, from `start` up, that has a project file."""
    listing = Listing([], [])
    for folder in (start, *start.parents):
        files = [folder / name for name in (CLI_STATE, TOOLKIT_CONFIG) if (folder / name).is_file()]
        for file in files:
            try:
                for name, arn in _read_project_file(file):
                    try:
                        listing.targets.append(Target(str(name), Arn.parse(str(arn).strip()), file.name))
                    except UsageError as error:
                        listing.problems.append(UsageError(f"{file}: {error}"))
            except (OSError, ValueError) as error:
                listing.problems.append(UsageError(f"{file} can't be read: {error}"))
        if files:
            break
    return listing


def in_account(profile: str | None, region: str | None) -> Listing:
    from botocore.exceptions import ClientError

    listing = Listing([], [])
    try:
        with aws_session(profile) as session:
            client = aws_client(session, f"{SERVICE}-control", region and check_region(region))
            for operation, key, name, arn in _LISTINGS:
                try:
                    for item in filter(None, client.get_paginator(operation).paginate().search(f"{key}[]")):
                        target = Target(item[name], Arn.parse(item[arn]), item.get("status", ""))
                        listing.targets.append(target)
                except ClientError as error:
                    reason = explain_failed_call(session, error, "*", "sigv4")
                    listing.problems.append(LinkError(f"{error.operation_name} was refused. {reason}"))
    except AgentCoreError as error:
        listing.problems.append(error)
    # The runtime that backs a harness is named after it, and takes no shells.
    backing = {f"harness_{target.name}" for target in listing.targets if target.arn.kind == "harness"}
    usable = [each for each in listing.targets if each.arn.kind == "harness" or each.name not in backing]
    return Listing(usable, listing.problems)


def idle_limit(arn: Arn, profile: str | None) -> float | None:
    """The seconds for which a VM lives with no connection, if we may read them."""
    with suppress(AgentCoreError):
        return _part(_describe(arn, profile, 1), "lifecycleConfiguration").get("idleRuntimeSessionTimeout")
    return None


def protocol(arn: Arn, profile: str | None) -> str | None:
    """That of a runtime. It is empty if we may not read it, and None if a later try might."""
    try:
        described = _describe(arn, profile, 2)
        return protocol_called(_part(described, "protocolConfiguration").get("serverProtocol", "HTTP"))
    except RetryableError:
        return None
    except (AgentCoreError, ValueError):
        return ""


def _describe(arn: Arn, profile: str | None, attempts: int) -> dict[str, Any]:
    """The runtime, or the one that backs a harness."""
    from botocore.exceptions import ClientError

    with aws_session(profile) as session:
        retries = {"mode": "standard", "total_max_attempts": attempts}
        client = aws_client(
            session, f"{SERVICE}-control", arn.region, retries=retries, connect_timeout=3, read_timeout=5
        )
        try:
            if arn.kind == "runtime":
                return dict(client.get_agent_runtime(agentRuntimeId=arn.id))
            environment = _part(_part(client.get_harness(harnessId=arn.id), "harness"), "environment")
        except ClientError as error:
            raise refusal_in(error).explain(error.operation_name, arn.text, "sigv4") from None
        return _part(environment, "agentCoreRuntimeEnvironment")


def _read_project_file(file: Path) -> Iterator[tuple[str, Any]]:
    if file.name == TOOLKIT_CONFIG:
        import yaml

        try:
            config = yaml.safe_load(file.read_bytes())
        except yaml.YAMLError as error:
            raise ValueError(" ".join(str(error).split())) from None
        for name, agent in _part(config, "agents").items():
            if arn := _part(agent, "bedrock_agentcore").get("agent_arn"):
                yield name, arn
        return
    for deployment in _part(json.loads(file.read_bytes()), "targets").values():
        for kind, key in (("runtimes", "runtimeArn"), ("harnesses", "harnessArn")):
            for name, resource in _part(_part(deployment, "resources"), kind).items():
                if isinstance(resource, dict) and resource.get(key):
                    yield name, resource[key]


def _part(whole: Any, key: str) -> dict[str, Any]:
    part = whole.get(key) if isinstance(whole, dict) else None
    return part if isinstance(part, dict) else {}


def _lines(targets: list[Target]) -> str:
    return "".join(f"\n  {target.name}  {target.arn.text}" for target in targets)
