"""Keys that are meant for an input box go to that box, or nowhere."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import eventually

pytestmark = pytest.mark.timeout(300)

BOX = ".jp-OutputArea-stdin-item:not(.jp-OutputArea-stdin-hiding) input"
AWAIT_GO = "until [[ -e ~/go ]]; do sleep .05; done; rm ~/go"
DRAW_FORMULA = """() => {
    const line = Object.assign(document.createElement('p'), { textContent: '$x^2$' });
    document.body.append(line);
    jupyterapp.shell.currentWidget.content.rendermime.latexTypesetter.typeset(line);
}"""


def test_no_key_goes_astray(service, open_lab):
    service.behaviour.latency = 0.1
    window = open_lab()
    page, go = window.page, lambda: (service.home / "go").touch()
    box, cells = page.locator(BOX), page.locator(".jp-CodeCell")
    window.new_notebook()

    output = window.run(f"echo Password:; read -s a; {AWAIT_GO}; read -p 'User: ' b; echo ${{#a}} $b")
    expect(output).to_contain_text("Password:")
    expect(box).to_be_focused()
    page.keyboard.type("hunter2\n")
    expect(box).to_have_count(0)
    page.keyboard.type("xdd", delay=300)
    expect(page.locator(".agentcore-catcher")).to_contain_text("dropped")
    go()
    expect(box).to_be_focused()
    page.keyboard.type("kit\n")
    expect(output).to_contain_text("7 kit")
    expect(cells).to_have_count(2)

    output = window.run("read -t 2 -s a; : >~/late; read -p 'User: ' b; echo [$b]")
    expect(box).to_be_focused()
    while not (service.home / "late").exists():
        page.keyboard.type("z", delay=100)
    page.keyboard.type("zzzzzzzxdd\n", delay=100)
    expect(box).to_be_focused()
    expect(box).to_have_value("")
    page.keyboard.type("kit\n")
    expect(output).to_contain_text("[kit]")

    output = window.run("read -t 1 -p 'Last: '; echo over")
    expect(box).to_be_focused()
    while "over" not in output.inner_text():
        page.keyboard.type("z", delay=100)
    page.keyboard.type("zzxdd\n", delay=100)
    expect(page.locator(".agentcore-catcher")).not_to_be_focused()
    expect(cells).to_have_count(4)

    output = window.run(f"({AWAIT_GO}; echo job) & read -p 'Name: ' a; echo [$a]")
    expect(box).to_be_focused()
    page.keyboard.type("ki")
    go()
    expect(output).to_contain_text("job")
    page.wait_for_timeout(1500)
    page.keyboard.type("t\n")
    expect(output).to_contain_text("[kit]")

    output = window.run("read -ei old -p 'A: ' a; read -ei old -p 'B: ' b; echo \"<$a,$b,$(cat)>\"")
    expect(box).to_have_value("old")
    page.keyboard.type("er\n")
    expect(output).to_contain_text("B:")
    expect(box).to_have_value("old")
    box.fill("")
    page.keyboard.press("Enter")
    eventually(lambda: box.count() and box.evaluate("box => !box.parentNode.textContent"))
    expect(box).to_be_focused()
    page.keyboard.type("end")
    page.keyboard.press("Control+d")
    expect(output).to_contain_text("<older,,end>")

    output = window.run("display -t html <<<'<b>$HOME/bin:$PATH, $5 - $10</b>'; display -t md <<<'$1 or $2'")
    expect(output).to_contain_text("$1 or $2")
    # By the time that another formula is drawn, ours would be too.
    page.evaluate(DRAW_FORMULA)
    expect(page.locator("body > p mjx-container")).to_have_count(1)
    expect(output.locator("mjx-container")).to_have_count(0)

    window.save()
    saved = Path("Untitled.ipynb").read_text()
    assert [text for text in ("hunter", "zz", "xdd", "\\u0004", "\\u0015") if text in saved] == []
    assert window.errors == []


def test_keys_stay_where_they_were_meant_in_a_python_notebook(service, open_lab):
    window = open_lab()
    page, box = window.page, window.page.locator(BOX)
    window.new_notebook("Python 3")
    window.run("%load_ext agentcore_kernel")

    output = window.run("%agentshell read -t 2 -s a; : >~/late\nprint([input('User: ')])")
    expect(box).to_be_focused()
    while not (service.home / "late").exists():
        page.keyboard.type("z", delay=100)
    page.keyboard.type("zzzzzzz\n", delay=100)
    expect(box).to_be_focused()
    page.keyboard.type("kit\n")
    expect(output).to_contain_text("['kit']")

    output = window.run("%agentshell until read -t 1.5 -p 'Stop? ' a; do echo tick; done; echo [$a]")
    expect(output).to_contain_text(re.compile("(tick.*){3}", re.DOTALL))
    while "[q]" not in output.inner_text():
        if page.locator(f"{BOX}:focus").count():
            page.keyboard.type("q\n")

    output = window.run(f"%agentshell {AWAIT_GO}; read -p 'Wipe? '")
    expect(page.locator(".jp-InputPrompt", has_text="*")).to_have_count(1)
    window.page.wait_for_function(
        "jupyterapp.shell.currentWidget.sessionContext.session.kernel.status === 'busy'"
    )
    editor = page.locator(".jp-CodeCell .cm-content").last
    editor.click()
    page.keyboard.type("a")
    (service.home / "go").touch()
    while not box.count():
        page.keyboard.type("a", delay=50)
    page.keyboard.type("end", delay=50)
    expect(editor).to_have_text(re.compile("^a+end$"))
    expect(box).to_have_value("")
