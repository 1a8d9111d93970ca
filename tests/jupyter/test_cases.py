"""The acceptance cases, each in a fresh kernel."""

import json
import time

import pytest

from support import ROOT
from support.kernels import without_colours

GROUPS = json.loads((ROOT / "tests/cases.json").read_text())
CASES = {case["name"]: case["cells"] for group in ("cells", "interactive") for case in GROUPS[group]}


@pytest.mark.parametrize("name", CASES)
def test_case(kernel, name):
    for cell in CASES[name]:
        if "interrupt_after" in cell:
            kernel.out("%agentcore reconnect")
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
