"""What a cell's output, its input boxes and a saved notebook look like in JupyterLab."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import eventually

pytestmark = pytest.mark.timeout(300)

GIF = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"


def lines_of(output):
    return [" ".join(line.split()) for line in output.inner_text().splitlines() if line]


def test_a_box_is_for_one_question_and_outlives_a_reload(service, open_lab):
    window = open_lab()
    page = window.page
    window.new_notebook("Python 3")
    code = "read -t 4 -p 'Keep? '; read -sp 'Wipe? '; echo; read -t 4 -p 'Last? ' x; until [[ -e ~/go ]]"
    output = window.run(
        f"%load_ext agentcore_kernel\n%agentshell {code}; do sleep .05; done; echo ${{#REPLY}}\npass"
    )
    secret = output.locator("input[type=password]")
    expect(secret).to_be_focused()
    expect(output.locator("input")).to_have_count(1)
    page.keyboard.type("hunter2\n")
    expect(output.locator("input:not([type=password])")).to_be_visible()
    expect(output.locator("input")).to_have_count(0)
    (service.home / "go").touch()
    expect(output).to_contain_text("Last? 7")
    assert lines_of(output)[1:] == ["Keep?", "Wipe? ········", "Last? 7"]

    status = window.run("%agentcore status")
    expect(status).to_contain_text("Connected")
    output = window.run("%agentshell echo on; until read -t 0; do sleep 0.02; done; read; echo ${#REPLY}")
    expect(output).to_have_text("on")
    status.get_by_role("button", name="Input").click()
    page.keyboard.type("four\n")
    expect(output).to_contain_text("4")

    output = window.run("%agentshell read -p 'Name? ' a; read -sp 'Key? ' b; echo $a $b >~/answers")
    expect(output.locator("input")).to_be_visible()
    window.save()
    window.give_widgets_to_load(0)
    window.reload()
    expect(page.locator(".jp-toast-button")).to_be_visible()
    expect(status).to_have_text("Waiting for the kernel…")
    for question, answer in (("Name?", "Kit"), ("Key?", "s3cret")):
        # One that was dismissed takes a moment to slide away.
        expect(page.locator(".jp-toast-button")).to_have_count(1)
        page.locator(".jp-toast-button", has_text="Answer").click()
        expect(page.locator(".jp-Dialog")).to_contain_text(question)
        offer = page.locator(".jp-toast-button").element_handle()
        page.locator(".jp-Dialog input").fill(answer)
        page.get_by_role("button", name="Send", exact=True).click()
        offer.wait_for_element_state("hidden")
    window.await_kernel()
    assert (service.home / "answers").read_text() == "Kit s3cret\n"
    expect(status.get_by_role("status")).to_have_text("Connected")


def test_a_saved_notebook_reopens_as_it_looked_and_claims_no_link(service, open_lab):
    window = open_lab()
    page = window.page
    window.new_notebook()
    status = window.run("%agentcore connect")
    expect(status).to_contain_text("Connected")
    frames = [r"\e[32m###\e[0m", r"\rDone\na: 1\nb: 1\n", r"\e[2Aa: 2\nb: 2\n"]
    bars = window.run("; sleep 0.2; ".join(f"printf '{frame}'" for frame in frames))
    images = window.run(f'base64 -d <<<{GIF} | display; echo \'<svg width="9" height="9"/>\' | display')
    expect(images.get_by_alt_text("GIF image")).to_have_js_property("naturalWidth", 1)
    expect(images.get_by_alt_text("SVG image")).to_have_js_property("naturalWidth", 9)
    eventually(lambda: lines_of(bars) == ["Done", "a: 2", "b: 2"])

    job = window.run(
        "%%agentcore background\necho '<b>one'; until [[ -e ~/go ]]; do sleep .05; done; echo two; cat"
    )
    expect(job).to_contain_text("<b>one")
    busy = window.run(": >~/go; echo on; until [[ -e ~/end ]]; do sleep .05; done")
    expect(job).to_contain_text("two")
    job.get_by_role("button", name="Stop").click()
    expect(job).to_contain_text("stopped with exit code 143")
    expect(job.get_by_role("button")).to_have_count(0)
    (service.home / "end").touch()
    window.await_kernel()
    assert lines_of(busy) == ["on"]

    window.save()
    saved = Path("Untitled.ipynb").read_text()
    assert "jupyter.widget-view" not in saved
    assert json.loads(saved)["cells"][0]["outputs"]
    window.reload()
    expect(status.get_by_role("status")).to_have_text("Connected")
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(status).to_contain_text("no longer live")
    expect(status).not_to_contain_text("Connected")

    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.evaluate("jupyterapp.shell.currentWidget.dispose()")
    Path("copy.ipynb").write_text(saved)
    window.command("docmanager:open", path="copy.ipynb")
    expect(page.locator(".lm-TabBar-tab.jp-mod-current")).to_contain_text("copy.ipynb")
    window.await_kernel()
    expect(status).to_contain_text("no longer live")
    eventually(lambda: lines_of(bars) == ["Done", "a: 2", "b: 2"])
    expect(job).to_contain_text("two")
    assert window.errors == []
