"""JupyterLab in Chromium, used as a person would."""

import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from agentcore_kernel.jupyter.widgets.terminal import ORPHAN_SECONDS
from support import eventually

pytestmark = pytest.mark.timeout(300)

PASTE = """(field, text) => {
    const clipboardData = new DataTransfer();
    clipboardData.setData('text/plain', text);
    field.dispatchEvent(new ClipboardEvent('paste', {clipboardData, bubbles: true}));
}"""


def terminal_shells(service):
    return [name for name in service.shells if name.startswith("terminal")]


@pytest.mark.floors
def test_a_notebook_shows_its_link_and_never_trusts_the_vm(service, open_lab):
    window = open_lab()
    page = window.page
    window.new_notebook()
    status = window.run("%agentcore connect\necho hello $((6 * 7))")
    expect(status).to_contain_text("hello 42")
    expect(window.state).to_have_text("AgentCore: Connected")

    running = window.run("echo a; until [[ -e ~/go ]]; do sleep 0.02; done; echo b")
    expect(running).to_have_text("a")
    service.go_offline()
    for place in (window.state, status):
        expect(place).to_contain_text("Reconnecting (attempt")
    (service.home / "go").touch()
    service.go_online()
    expect(window.state).to_have_text("AgentCore: Connected")
    expect(running).to_have_text(re.compile(r"^a\s+b\s*$"))
    status.get_by_role("button", name="Detach").click()
    expect(window.state).to_have_text("AgentCore: Detached")
    window.state.click()
    page.get_by_role("menuitem", name="Reconnect to AgentCore").click()
    expect(status).to_contain_text("Connected")
    later = window.run("%agentcore status")
    expect(later).to_contain_text("Connected")
    status.get_by_role("button", name="Terminal").click()
    expect(status.locator(".xterm-rows")).to_contain_text("This is a new shell, in session")
    expect(later.locator(".xterm")).to_have_count(0)

    width = int(eventually(lambda: window.run_text("stty size")).split()[1])
    page.set_viewport_size({"width": 1600, "height": 900})
    eventually(lambda: int(window.run_text("stty size").split()[1]) > width + 30)

    box = window.run("read -sp 'Key: ' key; echo got ${#key}").locator("input[type=password]")
    box.fill("hunter2")
    box.press("Enter")
    expect(page.locator(".jp-Notebook")).to_contain_text("got 7")
    box = window.run("read -p 'Never answered: '").locator("input")
    expect(box).to_be_visible()
    window.command("notebook:interrupt-kernel")
    expect(box).to_be_hidden()

    shown = window.run("""
        echo '<img src=x onerror="top.owned=1"><script>top.owned=1</script><b>html</b>' | display
        echo '<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="top.owned=1">
            <script>top.owned=1</script></svg>' | display
        echo '<img src=x onerror="top.owned=1"> *markdown*' | display -t markdown; echo shown""")
    expect(shown).to_contain_text("shown")
    expect(shown.locator("b, em")).to_have_text(["html", "markdown"])
    expect(shown.get_by_alt_text("SVG image")).to_have_js_property("naturalWidth", 9)
    assert page.evaluate("window.owned") is None
    assert window.errors == []
    assert all(address.startswith(("http://127.0.0.1:", "blob:", "data:")) for address in window.addresses)


def test_the_terminal_in_a_cell(service, open_lab):
    os.environ["AGENTCORE_RETRY_DELAYS"] = "600"
    window = open_lab()
    page = window.page
    window.new_notebook()
    window.run_text("cd /usr; export SHARED=é; plain=kept; echo set")
    output = window.run("%agentcore terminal")
    screen, rows = output.locator(".agentcore-screen"), output.locator(".xterm-rows")
    expect(rows).to_contain_text(":/usr")
    screen.click()
    page.keyboard.type("echo [$SHARED$plain] $((6 * 7))\n")
    expect(rows).to_contain_text("[é] 42")

    height, width = window.size_of_terminal(service)
    corner = screen.bounding_box()
    page.mouse.move(x := corner["x"] + corner["width"] - 4, y := corner["y"] + corner["height"] - 4)
    page.mouse.down()
    page.mouse.move(x, y + 100)
    page.mouse.up()
    page.set_viewport_size({"width": 1500, "height": 900})
    screen.click()
    eventually(lambda: (size := window.size_of_terminal(service))[0] > height and size[1] > width)

    page.keyboard.type("echo before $((5 * 7))\n")
    expect(rows).to_contain_text("before 35")
    service.cut()
    eventually(lambda: service.shells[terminal_shells(service)[0]].viewer)
    expect(output.get_by_role("status")).to_have_text("Connected")
    page.keyboard.type("echo after $((6 * 8))\n")
    expect(rows).to_contain_text("after 48")
    assert rows.inner_text().count("[é] 42") == 1

    page.keyboard.type("stty -echo; cat >~/pasted; stty echo\n")
    eventually((service.home / "pasted").exists)
    screen.locator("textarea").evaluate(PASTE, ("é" * 49 + "x\n") * 10_000)
    page.keyboard.press("Control+d")
    eventually(lambda: (service.home / "pasted").stat().st_size == 1_000_000)
    page.keyboard.type("yes flood\n")
    expect(rows).to_contain_text("floodfloodflood")
    page.keyboard.press("Control+c")
    page.keyboard.type("echo calm $((6 * 9))\n")
    expect(rows).to_contain_text("calm 54")

    window.save()
    saved = Path("Untitled.ipynb")
    assert "%agentcore terminal" in saved.read_text()
    assert saved.stat().st_size < 20_000
    expect(window.run("%agentcore terminal").locator(".xterm-rows")).to_contain_text("a new shell")
    page.on("dialog", lambda leaving: leaving.accept())
    window.reload()
    expect(rows).to_contain_text("calm 54")
    # The one that was not saved is ended.
    eventually(lambda: len(terminal_shells(service)) == 1)
    window.command("docmanager:clone")
    expect(page.locator(".xterm-rows")).to_have_count(2)
    window.command("application:close")
    expect(page.locator(".xterm-rows")).to_have_count(1)
    # This outlasts the wait for a view to come back.
    screen.click()
    page.keyboard.type(f"sleep {ORPHAN_SECONDS + 1}; echo alive $((6 * 7))\n")
    expect(rows).to_contain_text("alive 42")
    output.get_by_role("button", name="Close").click()
    eventually(lambda: not terminal_shells(service))

    output = window.run('%%agentcore terminal\nread -p "$plain? " answer')
    expect(output.locator(".xterm-rows")).to_contain_text("kept?")
    service.go_offline()
    expect(output.get_by_role("status")).to_contain_text("next try in")
    service.go_online()
    output.get_by_role("button", name="Reconnect").click()
    expect(output.get_by_role("status")).to_have_text("Connected")
    output.locator(".agentcore-screen").click()
    page.keyboard.type("typed\n")
    expect(output.get_by_role("status")).to_have_text("Ended")
    assert window.run_text("echo $answer") == "typed"
