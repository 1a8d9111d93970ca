"""Key echo in Chromium: from the key's press to its echo reaching the page."""

import statistics
import subprocess
from contextlib import closing

from playwright.sync_api import sync_playwright

from benchmarks.rig import report
from support.lab import Lab, Window, launch_chromium

# Each terminal's message for an echoed z ends in that letter, or in it and JSON's brackets.
STOPWATCH = """
window.echoes = [];
addEventListener('keydown', () => (window.pressed = performance.now()), true);
window.WebSocket = class extends WebSocket {
    constructor(...all) {
        super(...all);
        this.addEventListener('message', ({data}) => {
            const end = typeof data === 'string' ? data : new TextDecoder().decode(data.slice(-1));
            if (/z("])?$/.test(end)) echoes.push(performance.now() - pressed);
        });
    }
};
"""


def echo():
    with (
        closing(Lab(stderr=subprocess.DEVNULL)) as lab,
        sync_playwright() as playwright,
        closing(launch_chromium(playwright)) as browser,
    ):
        window = Window(browser, lab)
        page = window.page
        page.add_init_script(STOPWATCH)
        page.reload()

        def measure(terminal):
            page.locator(terminal).click()
            page.wait_for_timeout(3000)
            page.evaluate("echoes.length = 0")
            page.keyboard.type("z" * 60, delay=100)
            return statistics.median(page.evaluate("echoes")) / 1000

        window.launch("Start a new terminal")
        labs = measure(".jp-Terminal:visible")
        window.command("agentcore:open-terminal")
        report(
            "Key echo in the panel, against Lab's terminal",
            measure(".agentcore-panel .xterm"),
            labs,
            most=1.5,
        )
        window.command("launcher:create")
        window.new_notebook()
        window.run("%agentcore terminal")
        report("Key echo in a cell, against Lab's terminal", measure(".agentcore-screen"), labs, most=1.5)
