import re

import pytest

from agentcore_kernel import list_sessions
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.cli import probe
from agentcore_kernel.emulator.behaviour import HARNESS_ARN, LOCAL_ARN

# Each variant of the emulator, and the line of the report that tells it from the others.
VARIANTS = [
    {
        ("replay", "transcript"): "Replay +the whole",
        ("status", "first"): "STATUS +comes first",
        ("deny_reconnected", False): "reconnected +yes",
        ("cumulative_drops", False): "bytesDropped +for each",
        ("quota_scope", "session"): "over +each session",
        ("max_frame", 65_536): "65,536 bytes pass, and 65,537 get close code 1009",
        ("stop_with", "evict"): "sends +a CLOSE frame, then close code 1000",
        ("container_delay", 1): "Replay's size +262,144",
        ("while_starting", "ignore"): "at start +dropped",
        ("unprivileged", False): "/proc +can be",
        ("targets", (LOCAL_ARN,)): "Detached shells +count",
    },
    {
        ("replay", "detached"): "Replay +only output",
        ("status", "late"): "STATUS +comes after",
        ("deny_reconnected", True): "reconnected +no",
        ("cumulative_drops", True): "bytesDropped +cumulative",
        ("quota_scope", "runtime"): "over +all of",
        ("max_frame", 32_768): "32,768 bytes pass",
        ("stop_with", "killed"): "sends +the shell's exit STATUS",
        ("container_delay", 1): "Start .* more to the shell",
        ("while_starting", "echo"): "at start +echoed",
        ("unprivileged", True): "/proc +can't be",
    },
    {
        ("status", "twice"): "STATUS +comes twice",
        ("stop_with", "1006"): "sends +close code 1006",
        ("container_delay", 1): "Shells +3,",
        ("while_starting", "queue"): "at start +held",
        ("targets", (HARNESS_ARN,)): "Detached shells +don't",
    },
    {("status", "missing"): "STATUS +never", ("stop_with", "silence"): "sends +silence"},
    {("stop_with", "1000"): "sends +close code 1000", ("bare_image", True): "left running +0"},
]


@pytest.mark.parametrize("variants", VARIANTS)
def test_the_probe_tells_the_variants_apart(service, capsys, monkeypatch, variants):
    vars(service.behaviour).update(variants.keys(), max_shells=3)
    if service.behaviour.stop_with == "silence":
        monkeypatch.setattr(probe, "STOP_FELT", 0.1)
    is_whole = probe.run(Settings.load(target=service.behaviour.targets[0]))
    report, plan = capsys.readouterr()
    assert is_whole, report
    assert [line for line in variants.values() if not re.search(line, report)] == [], report
    assert "two billed VMs" in plan
    assert (service.emulator.vms_started, service.emulator.vms, list_sessions()) == (2, {}, [])


def test_a_refusal_is_reported_without_the_account(service, capsys):
    service.behaviour.refuse = ["denied"]
    assert not probe.run(Settings.load())
    report = capsys.readouterr().out
    assert re.search("Access denied.*request id [0-9a-f]{8}", report)
    assert "000000000000" not in report
    assert not list_sessions()
