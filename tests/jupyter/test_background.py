"""`%%agentcore background`."""

import nbformat
import pytest
from nbclient import NotebookClient

from support import eventually, is_running
from support.kernels import Reply

AWAIT = "until [[ -e ~/{} ]]; do sleep 0.02; done"


def text_of(reply):
    texts = [data["text/plain"] for data in reply.displays]
    return next((text for text in reversed(texts) if text.startswith("[background")), "")


@pytest.mark.parametrize("name", ["kernel", "python"])
def test_output_goes_on_under_its_own_cell_until_it_ends_or_is_stopped(service, request, name):
    kernel, prefix = request.getfixturevalue(name), "%agentshell " * (name == "python")
    kernel.out(f"{prefix}export who=me")
    job = kernel.run(
        f"%%agentcore background\necho $who; {AWAIT.format('go')}; printf '1\\r\\e[31m2' >&2; exit 3"
    )
    assert job.status == "ok"
    kernel.until(job, lambda: text_of(job) == "[background: running]\nme\n")
    other = kernel.start(f"{prefix}: >~/go; {AWAIT.format('done')}")
    kernel.until(job, lambda: "failed with exit code 3" in text_of(job))
    assert text_of(job).endswith("]\nme\n2")
    (service.home / "done").touch()
    assert kernel.finish(other).shown.strip() == ""

    job = kernel.run("%%agentcore background\ntrap '' TERM; seq 100000; echo $$; sleep 600")
    kernel.until(job, lambda: "\n100000\n" in text_of(job) and not text_of(job).endswith("\n100000\n"))
    _, note, *lines, pid = text_of(job).splitlines()
    assert ("earlier bytes are not shown" in note, len(lines)) == (True, 199)
    kernel.tell_widget(kernel.widget("tooltip"), {"event": "click"})
    kernel.until(job, lambda: "stopped with exit code 137" in text_of(job))
    assert not is_running(pid)


def test_it_says_when_the_vm_has_gone_and_ends_with_its_kernel(service, kernel):
    assert "two %" in kernel.run("%agentcore background sleep 1").error
    job = kernel.run("%%agentcore background\nsleep 600")
    kernel.run("%agentcore stop")
    messages = lambda: [str(message["content"]) for message in kernel.heard]  # noqa: E731
    kernel.until(job, lambda: any("[background: failed. " in message for message in messages()))
    job = kernel.run("%%agentcore background\necho $$; sleep 600")
    kernel.until(job, lambda: text_of(job).count("\n") == 2)
    kernel.close()
    eventually(lambda: not is_running(text_of(job).split()[-1]))


def test_a_notebook_that_is_run_unattended_saves_it_as_text(target):
    job = f"%%agentcore background\necho $$ >~/pid; {AWAIT.format('go')}; echo late"
    cells = [job, ": >~/go; while kill -0 $(<~/pid) || [[ ! -s ~/pid ]]; do :; done 2>/dev/null; sleep 1"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, kernel_name="agentcore-bash").execute()
    shown = [dict(output.data) for output in notebook.cells[0].outputs if "data" in output]
    assert {kind for data in shown for kind in data} == {"text/plain"}
    assert shown[-1]["text/plain"].startswith("[background: finished with exit code 0")
    assert shown[-1]["text/plain"].endswith("\nlate\n")


@pytest.mark.parametrize("name", ["kernel", "python"])
def test_a_rerun_replaces_it_status_lists_it_and_the_next_cell_reports_its_failure(service, request, name):
    kernel, code = request.getfixturevalue(name), f"echo $$; {AWAIT.format('go')}; exit 3"
    pids = []
    for _ in range(2):
        job = kernel.run(f"%%agentcore background\n{code}")
        kernel.until(job, lambda job=job: text_of(job).count("\n") == 2)
        pids.append(text_of(job).split()[-1])
    assert list(map(is_running, pids)) == [False, True]
    status = kernel.run("%agentcore status")
    assert (status.shown.count("In the background for"), code in status.shown, status.stderr) == (1, True, "")
    (service.home / "go").touch()
    kernel.until(job, lambda: "failed" in text_of(job))
    silent = kernel.client.execute("# nothing", silent=True)
    kernel.finish(Reply(silent))
    reports = [kernel.run("# nothing" if name == "kernel" else "pass").stderr for _ in range(2)]
    assert (f"The background cell `{code}` failed with exit code 3" in reports[0], reports[1]) == (True, "")
    assert "background" not in kernel.run("%agentcore status").shown


def test_an_unattended_run_keeps_two_cells_of_the_same_code_and_logs_their_failures(target):
    job = f"%%agentcore background\necho $$ >>~/both; {AWAIT.format('fail')}; exit 3"
    both_end = (
        "until [[ $(<~/both) == *$'\\n'* ]]; do :; done; : >~/fail; while kill -0 $(<~/both); do :; done"
    )
    cells = [job, job, f"{{ {both_end}; }} 2>/dev/null; sleep 1", ":"]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, kernel_name="agentcore-bash").execute()
    logged = "".join(output.get("text", "") for cell in notebook.cells[2:] for output in cell.outputs)
    assert logged.count("failed with exit code 3") == 2


def test_one_cell_may_start_several_and_the_users_own_stop_is_no_failure(service, python):
    python.out("for _ in range(3): get_ipython().run_cell_magic('agentcore', 'background', 'sleep 600')")
    assert python.run("%agentcore status").shown.count("In the background for") == 3
    python.out("%agentcore stop")
    python.until(Reply(""), lambda: not python.widget_values("status")[-1]["background"])
    assert python.run("pass").stderr == ""
