"""Terminals and background cells, across reloads, second pages and other clients."""

import re

import pytest
from playwright.sync_api import expect

from agentcore_kernel import Shell, list_sessions
from support import eventually, is_running

pytestmark = pytest.mark.timeout(400)

TICKING = "%%agentcore background\necho $$ >>~/pids; while sleep 0.1; do cat ~/word; done"


def test_a_terminal_keeps_its_rows_and_nobody_loses_a_shell_unasked(service, open_lab):
    window = open_lab()
    page = window.page
    window.new_notebook()
    window.run_text("%agentcore connect --shell-id named\necho up")
    output = window.run("%%agentcore terminal\nbash --norc")
    expect(output.locator(".xterm-rows")).to_contain_text("bash")
    output.locator(".agentcore-screen").click()
    rows, columns = window.size_of_terminal(service)
    sent = "jupyterapp.shell.currentWidget.sessionContext.session.kernel.anyMessage"
    page.evaluate(
        f"void {sent}.connect((_, {{msg}}) => window.resized ||= msg.content.data?.action === 'resize')"
    )
    page.set_viewport_size({"width": 1500, "height": 900})
    page.wait_for_function("window.resized")
    size = window.size_of_terminal(service)
    assert (size[0], size[1] > columns) == (rows, True)
    assert output.locator(".xterm-rows > div").count() == rows
    page.keyboard.type("exit\n")

    window.run_text("%agentcore detach")
    with Shell(session_id=list_sessions()[0].session_id, shell_id="named") as other:
        running = other.stream("echo on; until [[ -e ~/go ]]; do sleep 0.05; done; echo whole")
        next(running)
        expect(window.run("echo mine")).to_contain_text("Another client on this machine is using this shell")
        expect(window.run("%agentcore terminal").locator(".xterm-rows")).to_contain_text("a new shell")
        (service.home / "go").touch()
        assert "".join(running).strip() == "whole"
    assert window.run_text("echo mine") == "mine"

    window.command("agentcore:open-terminal")
    window.focus_terminal()
    page.keyboard.type("kept=yes\n")
    second = window.second_page()
    second.command("agentcore:sessions")
    second.page.locator(".agentcore-session").get_by_text("Terminal", exact=True).last.click()
    second.focus_terminal()
    expect(page.locator(".agentcore-panel").get_by_role("status")).to_contain_text("Taken over")
    window.command("application:close")
    expect(page.locator(".agentcore-panel")).to_have_count(0)
    # Any request to end the terminal would have gone before this one.
    page.evaluate("jupyterapp.serviceManager.sessions.refreshRunning()")
    second.page.keyboard.type("echo $kept >~/kept\n")
    eventually(lambda: (path := service.home / "kept").exists() and path.read_text() == "yes\n")


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_background_cell_goes_on_after_a_reload_and_is_replaced_by_a_rerun(service, open_lab, is_saved):
    window = open_lab()
    page = window.page
    page.on("dialog", lambda leaving: leaving.accept())
    window.give_widgets_to_load(60)
    window.open_notebook("jobs.ipynb", [TICKING, ""], has_ids=not is_saved)
    window.run_text("echo before >~/word; echo set")
    first = page.locator(".jp-CodeCell").first
    job = first.locator(".jp-OutputArea")

    def run_first():
        first.locator(".cm-content").click()
        page.keyboard.press("Control+Enter")

    run_first()
    expect(job).to_contain_text("before")
    if is_saved:
        window.save()
    window.reload()
    (service.home / "word").write_text("after\n")
    expect(job).to_contain_text("after")
    expect(job.get_by_role("button", name="Stop")).to_have_count(1)

    run_first()
    old, new = eventually(lambda: len(pids := (service.home / "pids").read_text().split()) == 2 and pids)
    assert (is_running(old), is_running(new)) == (False, True)
    status = window.run("%agentcore status")
    expect(status).to_contain_text(re.compile(r"In the background:\s*echo \$\$"))
    window.save()
    window.reload()
    (job if is_saved else status).get_by_role("button", name="Stop").click()
    expect(job).to_contain_text("stopped with exit code 143")
    expect(page.locator(".jp-Notebook").get_by_role("button", name="Stop")).to_have_count(0)
    assert not is_running(new)
