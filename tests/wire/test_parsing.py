"""The I/O-free parts of the wire."""

import json
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel import LinkError
from agentcore_kernel.account.auth import Auth
from agentcore_kernel.emulator.behaviour import LOCAL_ARN
from agentcore_kernel.wire import frames
from agentcore_kernel.wire.address import Address, Arn
from agentcore_kernel.wire.pacing import (
    FRAME_BURST,
    FRAMES_PER_SECOND,
    Timing,
    TokenBucket,
    connection_worked,
)
from agentcore_kernel.wire.refusals import OPEN_SHELL, Refusal

KEYS = ["status", "metadata", "shellId", "reconnected", "bytesDropped", "reason", "causes", "message"]
WORDS = st.sampled_from([*KEYS, "NonZeroExitCode", "InternalError", "ExitCode", "Signal", "7", "²", "-1"])
JSON = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)
CAUSES = st.lists(st.fixed_dictionaries({"reason": WORDS, "message": JSON}) | JSON, max_size=3)
STATUSES = st.fixed_dictionaries(
    {"status": st.sampled_from(["Success", "Failure"])},
    optional={"metadata": JSON, "reason": JSON, "details": st.fixed_dictionaries({"causes": CAUSES})},
)


def status(body):
    return frames.decode(b"\x03" + json.dumps(body).encode())


@given(st.binary() | st.text())
def test_any_message_is_a_frame_or_ignored(message):
    assert isinstance(frames.decode(message), frames.Frame | None)


@given(STATUSES)
def test_any_status_is_understood_and_a_failure_never_reads_as_connected(body):
    expected = (
        frames.Connected | frames.Exited if body["status"] == "Success" else frames.Exited | frames.Fault
    )
    assert isinstance(status(body), expected)


def test_the_documented_statuses():
    causes = [{"reason": "ExitCode", "message": "137"}, {"reason": "Signal", "message": "9"}]
    connected = {"shellId": "a", "reconnected": True, "bytesDropped": 5}
    assert status({"status": "Success", "metadata": connected}) == frames.Connected(True, 5)
    assert status({"status": "Success", "metadata": {}}) == frames.Exited(0)
    assert status({"status": "Failure", "details": {"causes": causes}}) == frames.Exited(137, "9")
    assert isinstance(status({"status": "Failure", "reason": "InternalError", "code": 500}), frames.Fault)


@given(st.integers(100, 599), st.binary() | JSON.map(lambda body: json.dumps(body).encode()))
def test_any_refusal_has_a_message(code, body):
    error = Refusal.parse(code, {}, body).explain(OPEN_SHELL, LOCAL_ARN, "sigv4")
    assert isinstance(error, LinkError)
    assert f"HTTP {code}" in str(error)


def test_a_refusal_that_quotes_the_request_hides_its_secrets():
    body = json.dumps({"message": "Expected x-amz-security-token:abc123 and tok3n"}).encode()
    error = Refusal.parse(403, {}, body).explain(OPEN_SHELL, LOCAL_ARN, "sigv4", ["tok3n"])
    assert "abc123" not in str(error)
    assert "tok3n" not in str(error)


@pytest.mark.parametrize(
    ("partition", "region", "suffix"),
    [("aws", "eu-west-1", "com"), ("aws-cn", "cn-north-1", "com.cn"), ("aws-us-gov", "us-gov-west-1", "com")],
)
def test_the_host_follows_the_arn(monkeypatch, partition, region, suffix):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    arn = Arn.parse(f"arn:{partition}:bedrock-agentcore:{region}:123456789012:runtime/a-b")
    url = Auth("sigv4").upgrade(Address(arn, "s" * 33, "x")).url
    assert url.startswith(f"wss://bedrock-agentcore.{region}.amazonaws.{suffix}/runtimes/arn%3A")
    assert url.endswith("%2Fa-b/ws/shells?shellId=x")


def test_retries_start_at_once_and_then_follow_the_schedule():
    delays = [Timing().retry_delay(failures, 0, jitter=0.5) for failures in range(1, 10)]
    assert delays == [0, 1, 2, 4, 8, 15, 30, 1, 2]
    assert Timing().retry_delay(2, 0, jitter=0) == 0.75
    assert Timing().retry_delay(9, 900, jitter=0.5) is None


def test_only_a_connection_that_worked_starts_the_schedule_over():
    assert connection_worked(1008, 3600, answered=True)
    assert not connection_worked(1008, 1, answered=True)
    assert not connection_worked(1006, 0.01, answered=True)
    assert not connection_worked(1006, 20, answered=False)


@given(st.lists(st.sampled_from([0, 0, 0.001, 2]), max_size=20))
def test_no_second_holds_more_frames_than_the_service_allows(pauses):
    bucket = TokenBucket(FRAMES_PER_SECOND, FRAME_BURST)
    gaps = [gap for pause in pauses for gap in [pause, *[0] * 99]]
    times = list(accumulate(gaps, lambda now, gap: now + gap + bucket.take(now + gap)))
    assert all(late - early > 1 for early, late in zip(times, times[250:], strict=False))
