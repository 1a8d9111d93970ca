"""The acceptance cases, each in a new session."""

import json
import time

import pytest

from support import ROOT
from support.kernels import without_colours

GROUPS = json.loads((ROOT / "tests/cases.json").read_text())
CASES = {case["name"]: case["cells"] for group in ("cells", "interactive") for case in GROUPS[group]}
BATCHES = 4


@pytest.mark.parametrize("batch", range(BATCHES))
def test_acceptance_cases(kernel, subtests, batch):
    for name in list(CASES)[batch::BATCHES]:
        with subtests.test(name):
            kernel.out("%agentcore connect --new")
            for cell in CASES[name]:
                check(kernel, cell)


def check(kernel, cell):
    reply = kernel.start(cell["code"])
    if "interrupt_after" in cell:
        due = time.monotonic() + cell["interrupt_after"]
        kernel.until(reply, lambda: time.monotonic() > due)
        kernel.interrupt()
    kernel.finish(reply, cell.get("stdin", ()))
    assert reply.status == cell.get("status", reply.status), reply.shown
    assert without_colours(reply.stdout) == cell.get("stdout", without_colours(reply.stdout))
    assert [text for text in cell.get("contains", ()) if text not in reply.shown] == []
    assert [text for text in cell.get("absent", ()) if text in reply.shown] == []
    masks = [prompt["password"] for prompt in reply.prompts]
    assert masks == cell.get("masked", masks)
