"""The example notebooks, and runbooks under papermill."""

import os
import re

import nbformat
import papermill
import pytest

from agentcore_kernel.emulator.behaviour import LOCAL_ARN
from support import ROOT

# What each notebook says near its end.
SAYS = {
    "tour": "Hello, nobody",
    "debugging": "+    return count * int(",
    "runbook": "3 logs are left.",
    "python": "5\n9\n10\n",
    "fifty-shells": "15 sessions gave the sum 1015.",
}


def execute(path, **parameters):
    os.environ["AGENTCORE_TARGET"] = "local"
    notebook = papermill.execute_notebook(path, "out.ipynb", parameters, progress_bar=False)
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    return "".join(each.get("text") or each.get("data", {}).get("text/plain", "") for each in outputs)


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_each_example_runs_and_saves_small(service, path):
    service.behaviour.quota_scope = "runtime"
    parameters = {"TARGET": LOCAL_ARN, "SHELLS": 15} if path.stem == "fifty-shells" else {}
    said = execute(path, **parameters)
    assert SAYS[path.stem] in said
    if path.stem == "debugging":
        replies = re.findall(r"3 apples cost (\d+)", said)
        assert replies == ["555", "555", "15"]
    assert os.path.getsize("out.ipynb") < 80_000


def test_a_parameter_arrives_as_text_and_a_failure_stops_the_run():
    with pytest.raises(papermill.PapermillExecutionError, match="exit code 2"):
        execute(ROOT / "notebooks/runbook.ipynb", KEEP="1'; echo $(false)")
    last = nbformat.read("out.ipynb", 4).cells[-1]
    assert (last.source, last.execution_count) == ("%agentcore stop", None)
