"""The trace says what the link did, and nothing of what it carried."""

import logging
import os
import re
from pathlib import Path

import pytest

from agentcore_kernel import Shell
from support import eventually


@pytest.mark.parametrize("where", ["file", "logger"])
def test_the_trace_has_states_tickets_offsets_and_codes_but_no_content(service, caplog, where):
    os.environ.update(AWS_SESSION_TOKEN="private-token", AGENTCORE_LOG=' "trace.log" ' * (where == "file"))
    service.behaviour.replay = "detached"
    with caplog.at_level(logging.DEBUG if where == "logger" else logging.WARNING), Shell() as shell:
        shell.run("mkdir ~/private-folder; cd ~/private-folder; echo private-output")
        shell.run("(until [[ -e ~/go ]]; do sleep 0.02; done; echo private-job) &")
        (service.home / "go").touch()
        eventually(lambda: b"private-job" in service.replay())
        service.behaviour.refuse = ["throttled"]
        service.cut("1001")
        shell.run("true")
    trace = Path("trace.log").read_text() if where == "file" else caplog.text
    for fact in (
        "running -> dropped",
        "idle -> sent",
        r"ticket \d",
        r"offset \d",
        "close code 1001",
        "HTTP 429",
    ):
        assert re.search(fact, trace), fact
    assert len(set(re.findall(r"request id [-0-9a-f]{36}", trace))) >= 4
    assert ("private-" in trace, service.keys.secret_key in trace) == (False, False)
    if where == "file":
        assert (Path("trace.log").stat().st_mode & 0o077, "ticket" in caplog.text) == (0, False)


def test_a_trace_that_cannot_be_written_is_named_and_stops_nothing(service, caplog):
    os.environ["AGENTCORE_LOG"] = "absent/trace.log"
    with Shell() as shell:
        assert shell.run("echo in").output == "in\n"
    assert caplog.text.count("AGENTCORE_LOG") == 1
