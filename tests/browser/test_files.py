"""The sidebar's tab with the VM's files."""

import json
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import eventually
from support.lab import Tab
from support.trees import make

pytestmark = pytest.mark.timeout(400)

DROP = """(list, [name, size]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File(['x'.repeat(size)], name));
    // A file that a script has made has no entry.
    DataTransferItem.prototype.webkitGetAsEntry = function () {
        const file = this.getAsFile();
        return {isFile: true, name, file: give => give(file)};
    };
    list.dispatchEvent(new DragEvent('drop', {dataTransfer, bubbles: true, cancelable: true}));
}"""
OWN = "localStorage.owned=1"


def test_a_file_is_edited_on_its_own_vm_and_browsing_starts_none(service, open_lab):
    window = open_lab()
    page, tab = window.page, Tab(window)
    window.new_notebook()
    window.run_text(r"mkdir ~/app; cd ~/app; printf 'one\r\n' >run.sh; chmod 700 run.sh; : >.env; echo ok")
    app = service.home / "app"
    (app / "many").mkdir()
    make(app, {f"many/{number}": "" for number in range(10_000)} | {"large.log": "x" * 10_000_001})
    tab.show()
    expect(tab.row("run.sh")).to_be_visible()
    expect(tab.row(".env")).to_have_count(0)
    tab.press("Show Hidden Files")
    expect(tab.row(".env")).to_be_visible()

    window.run("%agentcore edit run.sh\nuntil [[ -e ~/go ]]; do sleep 0.2; done")
    editor, type_and_save = window.editor, window.type_and_save
    expect(editor).to_have_text("one")
    type_and_save("two\n")
    eventually(lambda: (app / "run.sh").read_bytes() == b"one\r\ntwo\r\n")
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty[data-agentcore]")).to_have_count(0)
    assert (app / "run.sh").stat().st_mode & 0o777 == 0o700
    (app / "run.sh").write_text("the agent's")
    type_and_save("three")
    expect(window.dialog).to_contain_text("has changed on the VM")
    window.answer("Cancel")
    assert (app / "run.sh").read_text() == "the agent's"

    # The cell's end refreshes the list. That answer comes only after the folder was made, and lacks it.
    held = []
    page.route(re.compile(r"/app\?.*content=1"), lambda route: held.append((route, route.fetch())), times=1)
    (service.home / "go").touch()
    eventually(lambda: page.evaluate("true") and held)
    with page.expect_request_finished(lambda request: request.method == "POST"):
        tab.press("New Folder")
    route, stale = held.pop()
    route.fulfill(response=stale)
    tab.node.locator(".jp-DirListing-editor").fill("made")
    page.keyboard.press("Enter")
    eventually((app / "made").is_dir)
    tab.node.locator(".jp-DirListing-content").evaluate(DROP, ["dropped", 1_500_000])
    expect(tab.row("dropped")).to_be_visible()
    assert (app / "dropped").stat().st_size == 1_500_000
    tab.pick("dropped", "^Delete")
    window.answer("Delete")
    expect(tab.row("dropped")).to_have_count(0)
    assert not (app / "dropped").exists()
    tab.row("made").click()
    page.get_by_role("menuitem", name="File", exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text("New", exact=True).click()
    page.locator(".lm-Menu-itemLabel").get_by_text("Text File").click()
    expect(page.locator(".lm-TabBar-tab:not([data-agentcore])", has_text="untitled.txt")).to_be_visible()
    window.command("application:close")
    tab.row("large.log").dblclick()
    expect(window.dialog).to_contain_text("over 10 MB")
    window.answer("Close|Dismiss")
    with page.expect_download() as download:
        page.locator(".jp-toast-button", has_text="Download").click()
    assert Path(download.value.path()).stat().st_size == 10_000_001

    tab.row("many").dblclick()
    expect(tab.node).to_contain_text("Showing 500 of 10,000")
    window.addresses.clear()
    tab.node.get_by_placeholder("Filter files by name").last.fill("9999")
    expect(tab.row("9999")).to_be_visible()
    # Only a listing that may ask to connect has this word. One that came after the stop would raise a dialog.
    assert not [address for address in window.addresses if "contentProviderId" in address]
    tab.press("Open a Terminal Here")
    window.focus_terminal()
    page.keyboard.type("pwd >~/where\n")
    eventually(lambda: (path := service.home / "where").exists() and path.read_text() == f"{app}/many\n")
    window.command("application:close")

    page.locator(".lm-TabBar-tab", has_text="Untitled.ipynb").click()
    window.run_text("%agentcore stop")
    expect(tab.state).to_have_text("Not connected")
    assert window.run_text("echo new") == "new"
    page.locator(".lm-TabBar-tab[data-agentcore]", has_text="run.sh").click()
    type_and_save("four")
    expect(window.dialog).to_contain_text("That VM was stopped")
    window.answer("Close|Dismiss")
    expect(editor).to_contain_text("threefour")
    assert service.emulator.vms_started == 2


def test_with_no_kernel_the_vms_files_run_no_script_and_a_reload_dials_nothing(service, shell, open_lab):
    shell.run("true")
    shell.detach()
    markup = f'<img src=x onerror="{OWN}"><script>{OWN}</script><b>shown</b>'
    module = {"_model_module": "anywidget", "_model_name": "AnyModel", "_esm": f"{OWN}; export default {{}}"}
    widget = {
        "model_module": "anywidget",
        "model_name": "AnyModel",
        "model_module_version": "*",
        "state": module,
    }
    widgets = {"application/vnd.jupyter.widget-state+json": {"version_major": 2, "state": {"a": widget}}}
    outputs = [
        {"output_type": "display_data", "metadata": {}, "data": data}
        for data in ({"application/javascript": OWN}, {"text/html": markup})
    ]
    cell = {"cell_type": "code", "metadata": {"trusted": True}, "source": "", "execution_count": 1}
    kernelspec = {"name": "python3", "display_name": ""}
    notebook = {
        "cells": [cell | {"outputs": outputs}],
        "metadata": {"widgets": widgets, "kernelspec": kernelspec},
    }
    files = {
        "a.html": markup,
        "a.svg": f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>{OWN}</script></svg>',
        "a.md": f"{markup}\n\n![beside](a.svg)",
        "a.ipynb": json.dumps(notebook | {"nbformat": 4, "nbformat_minor": 4}),
    }
    make(service.home, files)
    window = open_lab()
    page, tab = window.page, Tab(window)
    window.command("agentcore:sessions")
    page.locator(".agentcore-session").get_by_role("button", name="Files").click()
    expect(tab.row("tmp")).to_be_visible()
    drive = tab.node.locator(".agentcore-browser").get_attribute("id")
    paths = {name: f"{drive}:{service.home.relative_to('/')}/{name}" for name in files}

    window.command("docmanager:open", path=paths["a.html"])
    expect(page.frame_locator(".jp-HTMLViewer iframe").locator("b")).to_have_text("shown")
    window.command("docmanager:open", path=paths["a.md"], factory="Markdown Preview")
    expect(page.get_by_alt_text("beside")).to_have_js_property("naturalWidth", 9)
    window.command("docmanager:open", path=paths["a.svg"])
    expect(image := page.locator(".jp-ImageViewer img")).to_have_js_property("naturalWidth", 9)
    assert (
        image.evaluate("({src}) => src.startsWith('blob:') && fetch(src).then(() => true, () => false)")
        is False
    )
    window.command("docmanager:open", path=paths["a.ipynb"])
    expect(page.locator(".jp-OutputArea b")).to_have_text("shown")
    window.await_kernel()
    window.save()
    assert json.loads((service.home / "a.ipynb").read_text())["metadata"]["widgets"] == widgets
    for name, path in paths.items():
        url = page.evaluate("path => jupyterapp.serviceManager.contents.getDownloadUrl(path)", path)
        with page.expect_download() as download:
            page.evaluate("url => void open(url)", url)
        assert download.value.suggested_filename == name
        assert "sandbox" in page.request.get(url).headers["content-security-policy"]
    assert page.evaluate("localStorage.owned") is None

    service.stop_vms()
    expect(tab.state).to_have_text("Not connected")
    tab.press("Refresh")
    expect(window.dialog).to_contain_text("connecting starts a new one")
    window.answer("Cancel")
    assert "/tree/agentcore-" in page.url
    window.reload()
    expect(tab.node).to_contain_text("pick a session")
    page.evaluate("jupyterapp.restored.then(() => {})")
    # JupyterLab's own browser is not restored while it complains of the file in the address.
    expect(page.locator("#filebrowser:not(.jp-mod-restoring)")).to_be_attached()
    assert not window.dialog.count()
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})
