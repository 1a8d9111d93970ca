"""The service's HTTP side: admitting a request, listing and describing targets, and stopping sessions."""

import math
import re
import uuid
from typing import Any

from tornado.web import RequestHandler

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.emulator.behaviour import Refusal
from agentcore_kernel.emulator.fleet import Fleet
from agentcore_kernel.emulator.signatures import authenticate
from agentcore_kernel.wire.address import SESSION_HEADER, Arn


class ServiceHandler(RequestHandler):
    def initialize(self, service: Fleet) -> None:
        self.service, self.behaviour = service, service.behaviour

    def set_default_headers(self) -> None:
        self.set_header("x-amzn-RequestId", str(uuid.uuid4()))

    def admit(self, target: str) -> Arn:
        try:
            arn = Arn.parse(target)
        except UsageError:
            raise Refusal("invalid", "The ARN is malformed") from None
        authenticate(self.request, self.service.keys, arn.region)
        if target not in self.behaviour.targets:
            raise Refusal("unknown")
        harnesses = [each for each in map(Arn.parse, self.behaviour.targets) if each.kind == "harness"]
        if arn.kind == "runtime" and _name(arn) in (f"harness_{_name(each)}" for each in harnesses):
            raise Refusal("invalid", "This runtime is managed by a harness")
        return arn

    def session_id(self, arn: Arn) -> str:
        given = self.request.headers.get(SESSION_HEADER) or self.get_query_argument(SESSION_HEADER, "")
        form = r"[a-zA-Z0-9][a-zA-Z0-9_-]{32,99}" if arn.kind == "harness" else r".{33,256}"
        if given and not re.fullmatch(form, given):
            raise Refusal("invalid", "The session id is malformed")
        return given or str(uuid.uuid4())

    def log_exception(self, typ: Any, value: Any, tb: Any) -> None:
        if not isinstance(value, Refusal):
            super().log_exception(typ, value, tb)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        match kwargs.get("exc_info"):
            case (_, Refusal() as refusal, _):
                self.set_status(refusal.status)
                self.set_header("x-amzn-ErrorType", refusal.kind)
                self.finish({"message": str(refusal)})
            case _ if status_code == 405:
                self.write_error(400, exc_info=(None, Refusal("unimplemented"), None))


class StopSession(ServiceHandler):
    def post(self, target: str) -> None:
        arn = self.admit(target)
        if self.behaviour.refuse_stops:
            raise Refusal(self.behaviour.refuse_stops)
        if not self.service.stop_vm((arn.text, self.session_id(arn))):
            raise Refusal("unknown", "No such session")
        self.finish({})


class ListTargets(ServiceHandler):
    def _list(self, kind: str, plural: str, fields: tuple[str, str, str]) -> None:
        authenticate(self.request, self.service.keys, None)
        if kind in self.behaviour.unlistable:
            raise Refusal("denied")
        items = [
            dict(zip(fields, (arn.text, arn.id, _name(arn)), strict=True), status="READY")
            for arn in map(Arn.parse, self.behaviour.targets)
            if arn.kind == kind
        ]
        start = int(self.get_query_argument("nextToken", "0"))
        end = start + self.behaviour.page_size
        self.finish({plural: items[start:end]} | ({"nextToken": str(end)} if items[end:] else {}))


class ListHarnesses(ListTargets):
    def get(self) -> None:
        self._list("harness", "harnesses", ("arn", "harnessId", "harnessName"))


class ListRuntimes(ListTargets):
    def post(self) -> None:
        self._list("runtime", "agentRuntimes", ("agentRuntimeArn", "agentRuntimeId", "agentRuntimeName"))


class GetTarget(ServiceHandler):
    def get(self, plural: str, target_id: str) -> None:
        authenticate(self.request, self.service.keys, None)
        kind = "harness" if plural == "harnesses" else "runtime"
        if kind in self.behaviour.unlistable:
            raise Refusal("denied")
        if not any(target.endswith(f":{kind}/{target_id}") for target in self.behaviour.targets):
            raise Refusal("unknown")
        limits = {
            "idleRuntimeSessionTimeout": self.behaviour.vm_idle_limit,
            "maxLifetime": self.behaviour.vm_limit,
        }
        runtime: dict[str, Any] = {
            "lifecycleConfiguration": {name: math.ceil(limit) for name, limit in limits.items()}
        }
        runtime |= {"protocolConfiguration": {"serverProtocol": self.behaviour.protocol.upper()}}
        harness = {"harness": {"environment": {"agentCoreRuntimeEnvironment": runtime}}}
        self.finish(harness if kind == "harness" else runtime)


def _name(arn: Arn) -> str:
    return arn.id.rpartition("-")[0]
