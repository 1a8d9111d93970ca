"""The connect dialog, the launcher's terminal, and the panel of sessions."""

import json
import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import eventually

pytestmark = pytest.mark.timeout(400)


def test_the_terminal_panel_needs_no_kernel_and_a_stop_takes_two_decisions(service, open_lab):
    target = os.environ.pop("AGENTCORE_TARGET")
    os.environ["AGENTCORE_RETRY_DELAYS"] = "600"
    window = open_lab()
    page = window.page
    page.set_viewport_size({"width": 1000, "height": 900})
    window.launch("Open a terminal in an AgentCore")
    expect(window.dialog).to_contain_text("local_harness")
    page.get_by_label("Target").fill(" ")
    page.keyboard.press("Enter")
    expect(window.dialog.get_by_role("alert")).to_contain_text("Type a target")
    page.get_by_label("Target").fill(target)
    service.behaviour.refuse = ["denied"] * 9
    window.answer("Connect")
    line = page.locator(".agentcore-panel").get_by_role("status")
    reconnect = line.get_by_role("button", name="Reconnect")
    for part in (line.get_by_text("Failed"), line.get_by_text("Access denied"), reconnect):
        expect(part).to_be_in_viewport()
    service.go_online()
    reconnect.click()
    window.focus_terminal()
    page.keyboard.type("kept=é\n")
    height, width = window.size_of_terminal(service)
    page.set_viewport_size({"width": 900, "height": 800})
    eventually(lambda: (size := window.size_of_terminal(service))[0] < height and size[1] < width)
    window.reload()
    window.focus_terminal()
    page.keyboard.type("echo ${#kept} >~/length\n")
    eventually(lambda: (path := service.home / "length").exists() and path.read_text() == "1\n")

    window.command("agentcore:sessions")
    row = page.locator(".agentcore-session")
    expect(row).to_contain_text("Used by a terminal")
    window.command("application:close")
    eventually(lambda: not service.shells)
    service.behaviour.refuse_stops = "denied"
    row.get_by_role("button", name="Stop").dblclick()
    window.dialog.get_by_role("button", name="Stop, and lose its files").dispatch_event(
        "click", {"detail": 2}
    )
    window.answer("Stop, and lose its files")
    expect(window.dialog).to_contain_text("was not stopped")
    window.answer("Close|Dismiss")
    service.behaviour.refuse_stops = ""

    metadata = {"kernelspec": {"name": "agentcore-bash", "display_name": ""}, "agentcore": {"target": target}}
    notebook = {"cells": [], "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    Path("cloned.ipynb").write_text(json.dumps(notebook))
    window.command("docmanager:open", path="cloned.ipynb")
    expect(window.dialog).to_contain_text(f"cloned.ipynb asks to run its cells on {target}")
    window.answer("Not now")
    row.get_by_role("button", name="Attach").click()
    expect(window.state).to_have_text("AgentCore: Connected")
    row.get_by_role("button", name="Terminal").click()
    window.focus_terminal()
    row.get_by_role("button", name="Stop").click()
    window.answer("Stop, and lose its files")
    expect(row).to_have_count(0)
    expect(line).to_contain_text("Ended")
    window.command("docmanager:open", path="cloned.ipynb")
    expect(window.state).to_have_text("AgentCore: Ended")
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})


def test_the_dialog_changes_only_what_was_changed_and_a_restart_asks_again(service, open_lab):
    target, keys = os.environ.pop("AGENTCORE_TARGET"), service.keys
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(
        f"[profile work]\nregion = us-east-1\naws_access_key_id = {keys.access_key}\n"
        f"aws_secret_access_key = {keys.secret_key}\n"
    )
    window = open_lab()
    page = window.page
    window.new_notebook("Python 3")
    connect = f"%load_ext agentcore_kernel\n%agentcore connect {target} --profile work --shell-id named"
    window.run_text(f"{connect}\n%agentshell kept=yes; echo set")
    expect(window.state).to_have_text("AgentCore: Connected")
    window.command("agentcore:connect")
    expect(page.get_by_label("AWS profile")).to_have_value("work")
    expect(window.dialog).to_contain_text("--shell-id=named")
    service.behaviour.latency = 0.1
    window.answer("Connect")
    page.wait_for_function(
        "jupyterapp.shell.currentWidget.model.getMetadata('agentcore')?.profile === 'work'"
    )
    assert (window.run_text("%agentshell echo kept=$kept"), "named" in service.shells) == ("kept=yes", True)

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(window.dialog).to_contain_text('with your AWS profile "work"')
    window.answer("Connect")
    expect(window.state).to_have_text("AgentCore: Connected")
    assert window.run_text("%agentshell echo kept=$kept") == "kept=yes"

    window.command("agentcore:connect")
    page.get_by_label("Target").fill("local_harness")
    expect(window.dialog.get_by_role("alert")).to_contain_text("leaves session")
    service.behaviour.start_delay = 1
    window.answer("Connect")
    expect(page.locator(".jp-toast-message", has_text="Connecting Untitled.ipynb").last).to_be_visible()
    expect(page.locator(".jp-toast-message", has_text="was left behind")).to_be_visible()
    window.command("agentcore:open-terminal")
    window.focus_terminal()
    window.command("application:close")
    page.locator(".lm-TabBar-tab", has_text="Untitled.ipynb").click()
    window.command("agentcore:connect")
    expect(page.get_by_label("Session").locator("option")).to_contain_text(
        ["A new session", "this notebook's"]
    )
    page.get_by_label("Target").fill(target.rpartition("/")[2])
    expect(page.get_by_label("Session").locator("option")).to_contain_text(
        ["A new session", "probably running"]
    )
    window.answer("Cancel")

    window.run_text("%agentcore stop")
    window.command("agentcore:open-terminal")
    window.focus_terminal()
    page.locator(".lm-TabBar-tab", has_text="Untitled.ipynb").click()
    assert (window.run_text("%agentshell echo same"), service.emulator.vms_started) == ("same", 3)

    window.run("import pathlib, time\nwhile not pathlib.Path('go').exists(): time.sleep(0.2)")
    window.save()
    window.reload()
    expect(window.state).to_be_visible()
    Path("go").touch()
    expect(window.state).to_have_text("AgentCore: Connected")
