"""The acceptance cases, each in a new session."""

import json
import time

import pytest

from support import ROOT
from support.kernels import without_colours

GROUPS = json.loads((ROOT / "tests/cases.json").read_text())
CASES = {case["name"]: case["cells"] for group in GROUPS.values() for case in group}
BATCHES = 4


@pytest.mark.parametrize("batch", range(BATCHES))
def test_acceptance_cases(kernel, subtests, batch):
    for name in list(CASES)[batch::BATCHES]:
        with subtests.test(name):
            kernel.out("%agentcore connect --new\ncd")
            for cell in CASES[name]:
                check(kernel, **cell)


@pytest.mark.parametrize("cell", [{"code": "true", "stauts": "ok"}, {"code": "true", "stdin": ["unasked"]}])
def test_a_case_that_would_check_nothing_fails(kernel, cell):
    with pytest.raises((TypeError, AssertionError)):
        check(kernel, **cell)


def check(
    kernel,
    code,
    status=None,
    stdout=None,
    contains=(),
    absent=(),
    stdin=(),
    masked=None,
    interrupt_after=None,
):
    reply = kernel.start(code)
    if interrupt_after is not None:
        due = time.monotonic() + interrupt_after
        kernel.until(reply, lambda: time.monotonic() > due)
        kernel.interrupt()
    kernel.finish(reply, stdin)
    assert status in (None, reply.status), reply.shown
    assert stdout in (None, without_colours(reply.stdout))
    assert [text for text in contains if text not in reply.shown] == []
    assert [text for text in absent if text in reply.shown] == []
    assert len(reply.prompts) >= len(stdin)
    assert masked in (None, [prompt["password"] for prompt in reply.prompts])
