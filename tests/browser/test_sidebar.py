"""The sidebar's list: with many files, with an agent at work, and when things fail."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import eventually
from support.lab import Tab
from support.trees import make

pytestmark = pytest.mark.timeout(400)


@pytest.mark.floors
def test_a_long_list_scrolls_sorts_and_names_real_paths(service, open_lab):
    window = open_lab(permissions=["clipboard-read", "clipboard-write"])
    page, tab, dialog = window.page, Tab(window), window.dialog
    window.new_notebook()
    window.run_text("mkdir -p ~/app/sub; cd ~/app; echo made")
    app = service.home / "app"
    make(app, {f"f{number}": f"{number}" for number in range(600)})
    for number in range(600):
        os.utime(app / f"f{number}", (number * 60,) * 2)
    tab.show()
    expect(tab.node).to_contain_text("Showing 500 of 601")
    tab.row("f0").hover()
    page.mouse.wheel(0, 100_000)
    expect(tab.row("f498")).to_be_in_viewport()

    tab.press("New File")
    tab.node.locator(".jp-DirListing-editor").fill("zebra")
    page.keyboard.press("Enter")
    expect(tab.row("zebra")).to_be_in_viewport()
    assert not dialog.count()
    tab.node.locator(".jp-id-modified").click()
    expect(tab.names.nth(2)).to_have_text("f599")
    tab.node.locator(".jp-id-modified").click()
    expect(tab.names.nth(1)).to_have_text("f0")
    tab.node.get_by_role("button", name="Show More").click()
    expect(tab.names).to_have_count(602)

    tab.pick("f1", "^Copy Path")
    assert page.evaluate("navigator.clipboard.readText()") == f"{app}/f1"
    tab.pick("f1", "^Rename")
    tab.node.locator(".jp-DirListing-editor").fill("f2")
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text(f'"{app}/f2" already exists')
    expect(dialog.get_by_role("button", name="Cancel").last).to_be_focused()
    page.keyboard.press("Enter")
    tab.row("f1").click(button="right")
    expect(page.locator('.lm-Menu [data-command="filebrowser:delete"] .lm-Menu-itemLabel')).to_have_text(
        "Delete"
    )
    page.keyboard.press("Escape")
    assert (app / "f2").read_text() == "2"

    def paste_locally(name):
        tab.pick(name, "^Copy$")
        window.command("filebrowser:activate")
        page.locator("#filebrowser .jp-DirListing-content").click(
            button="right", position={"x": 50, "y": 300}
        )
        page.locator(".lm-Menu-itemLabel").get_by_text("Paste").click()

    paste_locally("f3")
    eventually(lambda: Path("f3").exists() and Path("f3").read_text() == "3")
    tab.show()
    paste_locally("sub")
    expect(dialog).to_contain_text("A folder can't be pasted between machines")


def test_the_list_follows_the_agent_while_the_vm_is_held_and_each_failure_shows(service, open_lab):
    Path("jupyter_server_config.py").write_text(
        "from agentcore_kernel.client import visit\nvisit.IDLE_SECONDS, visit.RETRY_SECONDS = 0.5, 1"
    )
    window = open_lab(f"--config={os.path.abspath('jupyter_server_config.py')}")
    tab, dialog = Tab(window), window.dialog
    window.new_notebook()
    window.run_text("mkdir ~/app; cd ~/app; touch first gone; echo made")
    app = service.home / "app"
    tab.show()
    expect(tab.row("first")).to_be_visible()
    tab.show()
    eventually(lambda: len(service.shells) == 1)
    tab.show()
    # Opening the tab may have shown the first, but not the second.
    for name in ("agent", "later"):
        (app / name).touch()
        expect(tab.row(name)).to_be_visible()
    window.run("touch cell")
    expect(tab.row("cell")).to_be_visible()
    app.rename(away := service.home / "away")
    expect(tab.node.get_by_role("alert")).to_contain_text("No such file")
    away.rename(app)
    expect(tab.node.get_by_role("alert")).to_be_hidden()
    assert not dialog.count()

    # Alone, the tab keeps no VM billed.
    window.run_text("%agentcore detach")
    eventually(lambda: not service.emulator.sockets)
    (app / "gone").unlink()
    tab.pick("gone", "^Download")
    expect(dialog).to_contain_text("No such file or directory")
    window.answer("Close|Dismiss")

    eventually(lambda: not service.emulator.sockets)
    service.go_offline()
    tab.press("Refresh")
    expect(tab.node.get_by_role("alert")).to_contain_text("Gave up")
    tab.node.get_by_role("button", name="Connect").click()
    window.answer("Connect")
    expect(tab.state).to_have_text("Not connected")
    expect(tab.node.locator("header")).to_contain_text("Gave up")
    tab.pick("first", "^Download")
    window.answer("Connect")
    expect(dialog).to_contain_text("Gave up")
    window.answer("Close|Dismiss")
    service.go_online()
    tab.node.get_by_role("button", name="Connect").click()
    window.answer("Connect")
    expect(tab.row("gone")).to_have_count(0)
    assert (service.emulator.vms_started, window.errors) == (1, [])


def test_an_upload_never_replaces_a_file_that_the_agent_makes_meanwhile(service, open_lab):
    window = open_lab()
    page, tab = window.page, Tab(window)
    window.new_notebook()
    window.run_text("cd; echo >there; echo ready")
    tab.show()
    expect(tab.row("there")).to_be_visible()

    def upload(name, data):
        with page.expect_file_chooser() as chooser:
            tab.press("Upload Files")
        chooser.value.set_files({"name": name, "mimeType": "text/plain", "buffer": data})

    def let_the_agent_in(route):
        if route.request.method == "PUT":
            (service.home / route.request.post_data_json["name"]).write_text("the agent's")
        route.continue_()

    page.route("**/contents/**/*.txt*", let_the_agent_in)
    for name, size in {"small.txt": 9, "in-chunks.txt": 1_500_000}.items():
        upload(name, b"x" * size)
        expect(window.dialog).to_contain_text(f"{name} appeared on the VM meanwhile")
        window.answer("Close|Dismiss")
        assert (service.home / name).read_text() == "the agent's"
    page.unroute_all()
    upload("small.txt", b"mine")
    window.answer("Overwrite.*")
    eventually(lambda: (service.home / "small.txt").read_text() == "mine")
