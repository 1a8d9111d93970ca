"""The kernel as Jupyter's clients meet it: its start, and jupyter-kernel-test for what it implements."""

import os
from pathlib import Path

import jupyter_kernel_test
from jupyter_client.manager import start_new_kernel

CHECKS = ["kernel_info", "execute_stdout", "completion", "is_complete", "error", "display_data", "inspect"]


def test_the_kernel_conforms(target, subtests):
    class Suite(jupyter_kernel_test.KernelTests):
        language_name, file_extension = "bash", ".sh"
        code_hello_world = "echo 'hello, world'"
        code_generate_error = "false"
        code_inspect_sample = "cd"
        completion_samples = ({"text": "base6", "matches": {"base64"}},)
        complete_code_samples = ("ls", "if a; then b; fi")
        incomplete_code_samples = ("if a; then",)
        code_display_data = ({"code": "echo '<b>a</b>' | display", "mime": "text/html"},)

    Suite.km, Suite.kc = start_new_kernel(kernel_name="agentcore-bash")
    try:
        Suite.kc.execute_interactive("true", timeout=60)
        for check in CHECKS:
            with subtests.test(check):
                Suite(f"test_{check}").debug()
    finally:
        Suite.tearDownClass()


def test_a_first_cell_waits_for_no_import_that_it_does_not_need(start_kernel):
    with open("imports", "w") as imports:
        start_kernel(env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}, stderr=imports).out("true")
    imported = set(Path("imports").read_text().split())
    assert "websockets" in imported
    assert not imported & {"debugpy", "ipywidgets", "fsspec", "markdown_it", "jupyter_server"}
