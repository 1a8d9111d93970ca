"""A VM's file in JupyterLab's editor, while the agent works on it too."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import eventually
from support.lab import Tab

pytestmark = pytest.mark.timeout(400)


def edit(service, window, name, text):
    window.run_text(f"mkdir -p ~/app; printf '{text}' >~/app/{name}; echo made")
    window.run(f"%agentcore edit ~/app/{name}")
    expect(window.editor).to_contain_text(text.split(r"\n")[0])
    return service.home / "app" / name


def save_as(window, name):
    window.dialog.get_by_label("Name or path").fill(name)
    window.answer("Save")


@pytest.mark.floors
def test_a_save_never_replaces_a_version_that_the_user_has_not_seen(service, open_lab):
    settings = Path(os.environ["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab/docmanager-extension")
    settings.mkdir(parents=True)
    (settings / "plugin.jupyterlab-settings").write_text('{"autosave": false, "autosaveInterval": 1}')
    window = open_lab()
    page, dialog, editor = window.page, window.dialog, window.editor
    unsaved = page.locator(".lm-TabBar-tab.jp-mod-dirty[data-agentcore]")
    # Autosave waits ten times as long as its last save took by this clock, which on a busy machine is long.
    page.evaluate("void (Date.prototype.getTime = () => 0)")
    window.new_notebook()
    file = edit(service, window, "conf.txt", r"one\n")

    editor.click()
    page.keyboard.press("Control+End")
    page.keyboard.type("half")
    # Autosave comes round twice for the notebook, and so has had its turn for the VM's file. It is on only
    # meanwhile: JupyterLab takes a change during a save for saved, and two saves at once for a conflict.
    notebook = "[...jupyterapp.shell.widgets('main')].find(widget => widget.model).model"
    window.command("docmanager:toggle-autosave")
    for mark in ("first", "second"):
        page.wait_for_function(f"!{notebook}.dirty")
        page.evaluate(f"{notebook}.setMetadata('m', '{mark}')")
        eventually(lambda mark=mark: mark in Path("Untitled.ipynb").read_text())
    window.command("docmanager:toggle-autosave")
    assert (file.read_text(), dialog.count(), unsaved.count()) == ("one\n", 0, 1)

    # The agent writes after all that the page could have checked.
    def write_first(route):
        if route.request.method == "PUT" and changes:
            file.write_text(changes.pop())
        route.continue_()

    service.behaviour.latency, changes = 0.1, ["one\n<b>agent</b>\n"]
    page.route(re.compile("/contents/.*conf.txt"), write_first)
    window.type_and_save(" done\n")
    expect(dialog).to_contain_text(f"{file} has changed on the VM")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    assert (file.read_text(), unsaved.count()) == ("one\n<b>agent</b>\n", 1)

    window.type_and_save("")
    dialog.get_by_role("button", name="Show the Difference").click()
    expect(dialog.locator("pre div")).to_contain_text([" one", "-<b>agent</b>", "+half done"])
    file.write_text("while the dialog was open\n")
    window.answer("Overwrite")
    dialog.get_by_role("button", name="Show the Difference").click()
    expect(dialog).to_contain_text("-while the dialog was open")
    window.answer("Overwrite")
    expect(unsaved).to_have_count(0)
    assert file.read_text() == "one\nhalf done\n"

    with service.stalled():
        window.type_and_save("sent\n")
        page.keyboard.type("later")
    eventually(lambda: file.read_text().endswith("sent\n"))
    expect(page.locator("#jp-main-statusbar")).to_contain_text("Saving completed")
    assert unsaved.count() == 1

    file.write_text("")
    window.type_and_save("")
    window.answer("Revert")
    expect(editor).to_have_text("")
    expect(unsaved).to_have_count(0)

    file.parent.rename(moved := service.home / "moved")
    window.type_and_save("mine")
    expect(dialog).to_contain_text(f"{file} was moved or deleted")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    assert not file.parent.exists()
    moved.rename(file.parent)

    (taken := file.with_name("taken.txt")).write_text("theirs")
    window.command("docmanager:save-as")
    expect(dialog.get_by_label("Name or path")).to_have_value(str(file))
    save_as(window, "taken.txt")
    expect(dialog).to_contain_text(f"{taken} exists already")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    window.command("docmanager:save-as")
    save_as(window, ' "copy.txt" ')
    expect(page.locator(".lm-TabBar-tab[data-agentcore]")).to_have_text(["copy.txt"])
    assert [each.read_text() for each in (file, taken, file.with_name("copy.txt"))] == ["", "theirs", "mine"]


def test_text_stays_with_its_vm_and_can_be_rescued_once_that_has_gone(service, open_lab):
    window = open_lab()
    page, dialog = window.page, window.dialog

    def show(name):
        page.locator(".lm-TabBar-tab", has_text=name).click()

    window.new_notebook()
    edit(service, window, "old.txt", "old")
    service.stop_vms()
    show("Untitled.ipynb")
    expect(window.state).to_have_text("AgentCore: No shell")
    window.run_text("mkdir ~/app; printf old >~/app/old.txt; echo same")
    show("old.txt")
    window.type_and_save(" and mine")
    expect(dialog).to_contain_text("That VM was stopped or has ended")
    assert (service.home / "app/old.txt").read_text() == "old"
    with page.expect_download() as download:
        window.answer("Download")
    assert Path(download.value.path()).read_text() == "old and mine"
    window.type_and_save("!")
    window.answer("Save As…")
    save_as(window, "old.txt")
    expect(page.locator(".lm-TabBar-tab[data-agentcore]")).to_have_count(0)
    assert Path("old.txt").read_text() == "old and mine!"

    # With nothing connected, it is the save's own dial that finds another VM.
    show("Untitled.ipynb")
    edit(service, window, "new.txt", "new")
    show("Untitled.ipynb")
    window.run_text("%agentcore detach")
    service.stop_vms()
    expect(Tab(window).state).to_have_text("Not connected")
    show("new.txt")
    window.type_and_save(" and mine")
    window.answer("Connect")
    expect(dialog).to_contain_text("Connecting has started a new VM")
    window.answer("Close")
    assert not (service.home / "app").exists()

    window.command("agentcore:sessions")
    page.locator(".agentcore-session").get_by_role("button", name="Stop").click()
    window.answer("Stop, and lose its files")
    expect(page.locator(".agentcore-session")).to_have_count(0)
    with page.expect_download() as download:
        window.command("docmanager:download")
    assert (download.value.suggested_filename, Path(download.value.path()).read_text()) == (
        "new.txt",
        "new and mine",
    )
    window.command("docmanager:save-as")
    save_as(window, "old.txt")
    expect(dialog).to_contain_text("old.txt exists already")
    window.answer("Overwrite")
    eventually(lambda: Path("old.txt").read_text() == "new and mine")
    assert service.emulator.vms == {}


def test_jupyterlabs_other_ways_with_a_file_lose_nothing(service, open_lab):
    window = open_lab()
    page, dialog, editor, tab = window.page, window.dialog, window.editor, Tab(window)
    tabs = page.locator(".lm-TabBar-tab[data-agentcore]")
    window.new_notebook()
    log = edit(service, window, "log.txt", r"a\n10%%\r100%%\nc\n")
    mixed, other = log.read_bytes(), log.with_name("other.txt")
    tabs.hover()
    expect(tabs).to_have_attribute("title", re.compile(f"Path: {re.escape(str(log))}"))
    with page.expect_download() as download:
        window.command("docmanager:download")
    assert Path(download.value.path()).read_bytes() == mixed

    with service.stalled():
        window.type_and_save("1")
        window.type_and_save("2")
        page.keyboard.type("3")
    eventually(lambda: log.read_bytes() == mixed + b"12")

    tab.pick("log.txt", "^Delete")
    window.answer("Delete")
    expect(tab.row("log.txt")).to_have_count(0)
    other.write_text("other")
    tab.row("other.txt").dblclick()
    expect(editor).to_have_text("other")
    tabs.filter(has_text="log.txt").click()
    window.command("docmanager:save-as")
    save_as(window, "other.txt")
    window.answer("Overwrite")
    expect(tabs).to_have_text(["other.txt"])
    expect(editor).to_contain_text("123")
    assert other.read_bytes() == mixed + b"123"

    other.write_text("")
    window.command("docmanager:reload")
    expect(editor).to_have_text("")

    log.parent.rename(service.home / "moved")
    with page.expect_file_chooser() as chooser:
        tab.press("Upload Files")
    chooser.value.set_files({"name": "up.txt", "mimeType": "text/plain", "buffer": b"up"})
    expect(dialog).to_contain_text(f"{log.parent}: No such file")
    assert not [address for address in window.addresses if "up.txt" in address]
