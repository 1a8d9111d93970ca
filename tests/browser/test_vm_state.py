"""What the page says of a VM, and which VM a notebook ends up on."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agentcore_kernel import Shell, list_sessions
from agentcore_kernel.base.private_files import state_path

pytestmark = pytest.mark.timeout(400)

AWAIT_GO = "echo on; until [[ -e {0}/go ]]; do sleep 0.05; done; rm {0}/go"


def start_session(target=None, **settings):
    with Shell(target, stop_on_close=False, **settings) as shell:
        shell.run("true")
    return next(each for each in list_sessions() if each.session_id == shell.session_id)


def age_sessions(seconds):
    stored = json.loads((path := state_path("sessions.json")).read_text())
    for record in stored["sessions"]:
        record |= {"started": record["started"] - seconds, "last_used": record["last_used"] - seconds}
    path.write_text(json.dumps(stored))
    for note in state_path("vms").glob("*/seen"):
        os.utime(note, (time.time() - seconds,) * 2)


def test_the_list_and_the_status_bar_show_the_vm_and_not_a_link(service, open_lab):
    start_session(name="expired")
    service.stop_vms()
    age_sessions(3 * 3600)
    window = open_lab()
    page, dialog = window.page, window.dialog
    rows, bar = page.locator(".agentcore-session"), page.locator(".agentcore-statusitem")
    window.new_notebook()
    window.run_text("%agentcore connect --name mine\necho up")
    expect(bar).to_contain_text(re.compile(r"VM running, \d+ s old · local mine"))
    window.command("agentcore:sessions")
    expect(rows).to_contain_text([re.compile("expired.*probably expired, 3 h"), "Used by Untitled.ipynb"])
    old, mine = rows.nth(0), rows.nth(1)

    with Shell(session_id="mine") as program:
        program.exec("true")
        expect(mine).to_contain_text(f"Python (process {os.getpid()})")
    mine.get_by_role("button", name="Stop").click()
    expect(dialog).to_contain_text("Used by Untitled.ipynb.")
    window.answer("Stop, and lose its files")
    expect(window.state).to_have_text("AgentCore: Ended")
    window.command("agentcore:open-terminal")
    window.focus_terminal()
    expect(mine).to_contain_text("Untitled.ipynb (not connected), a terminal")
    page.keyboard.type("exit\n")
    expect(mine).to_contain_text(re.compile("probably running.*Billed until it expires"))
    page.locator(".lm-TabBar-tab", has_text="Untitled.ipynb").click()
    expect(bar).to_contain_text(re.compile("No shell.*VM probably running"))
    assert "Ended" not in mine.inner_text()

    old.get_by_role("button", name="Attach").click()
    expect(dialog).to_contain_text("connecting starts a new one")
    window.answer("Connect")
    expect(window.toast("had ended. This is a new VM")).to_be_visible()
    expect(old).to_contain_text(re.compile(r"expired\s*VM running, \d+ s old"))
    expect(bar).to_contain_text(re.compile(r"Connected.*\d+ s old · local expired"))


@pytest.mark.parametrize("kernel", ["agentcore-bash", "python3"])
def test_a_notebook_is_only_ever_on_the_agent_that_it_names(service, open_lab, kernel):
    default, here = os.environ["AGENTCORE_TARGET"], os.getcwd()
    stopped, kept = (start_session("local_harness", name=name) for name in ("stopped", "kept"))
    load, bash = ("%load_ext agentcore_kernel\n", "%agentshell ") if kernel == "python3" else ("", "")
    window = open_lab()
    page, dialog = window.page, window.dialog
    rows = page.locator(".agentcore-session")
    window.open_notebook("saved.ipynb", kernel=kernel, agentcore={"target": "local_harness"})
    window.answer("Not now")
    expect(window.run(f"{load}{bash}echo ran")).to_contain_text("saved for local_harness")
    expect(window.run("%agentcore connect --timeout 60")).to_contain_text("saved for local_harness")
    window.command("agentcore:open-terminal")
    window.answer("Cancel")
    assert service.emulator.vms_started == 2

    window.run_text(f"%agentcore connect {default}\n{bash}echo typed")
    window.await_saved_choice({"target": default})

    window.command("agentcore:sessions")
    window.run_text(bash + AWAIT_GO.format(here))
    rows.filter(has_text="stopped").get_by_role("button", name="Attach").click()
    rows.filter(has_text="stopped").get_by_role("button", name="Stop").click()
    window.answer("Stop, and lose its files")
    expect(rows).to_have_count(2)
    Path("go").touch()
    expect(dialog).to_contain_text(f"{stopped.session_id} was stopped while this waited")
    window.answer("Close|Dismiss")
    assert service.emulator.vms_started == 3

    window.run_text(f"{bash}{AWAIT_GO.format(here)}; false")
    rows.filter(has_text="kept").get_by_role("button", name="Attach").click()
    expect(window.toast("Connecting saved.ipynb")).to_be_visible()
    Path("go").touch()
    window.await_saved_choice({"target": kept.target})
    expect(rows.filter(has_text="kept")).to_contain_text("Used by saved.ipynb")

    if kernel == "python3":
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        window.answer("Not now")
        expect(page.locator(".agentcore-statusitem")).to_contain_text(re.compile("Not connected.*kept"))
        expect(rows.filter(has_text="kept")).to_contain_text("saved.ipynb (not connected)")
        window.command("agentcore:connect")
        expect(dialog.get_by_label("Session")).to_have_value(kept.session_id)
        window.answer("Connect")
        expect(window.state).to_have_text("AgentCore: Connected")
    assert service.emulator.vms_started == 3


def test_a_notebook_of_the_environment_stays_so_and_is_asked_before_an_expired_vm(service, open_lab):
    window = open_lab()
    page = window.page
    window.new_notebook()
    window.run_text("echo up")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    window.await_kernel()
    window.run_text("echo again")
    expect(window.state).to_have_text("AgentCore: Connected")
    window.await_saved_choice(None)

    window.run_text("%agentcore detach")
    service.stop_vms()
    age_sessions(3600)
    expect(page.locator(".agentcore-statusitem")).to_contain_text("probably expired")
    for command in ("agentcore:open-terminal", "agentcore:reconnect"):
        window.command(command)
        expect(window.dialog).to_contain_text("connecting starts a new one")
        window.answer("Cancel")
    assert service.emulator.vms == {}
