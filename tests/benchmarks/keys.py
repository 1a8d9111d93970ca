"""Key echo in Chromium on a 100 ms link: from the key's press to its echo reaching the page."""

import os
import statistics
import subprocess
from contextlib import closing
from unittest import mock

from playwright.sync_api import sync_playwright

from benchmarks.rig import ROUND_TRIP, emulator, report
from support.lab import Lab, Window, launch_chromium

# A terminal's message for an echoed z ends in that letter, or in it and JSON's brackets.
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
        emulator("--latency", str(ROUND_TRIP)) as service,
        mock.patch.dict(os.environ, service),
        closing(Lab(stderr=subprocess.DEVNULL)) as lab,
        sync_playwright() as playwright,
        closing(launch_chromium(playwright)) as browser,
    ):
        window = Window(browser, lab)
        page = window.page
        page.add_init_script(STOPWATCH)
        page.reload()
        page.locator(".jp-Launcher").wait_for()

        def measure(terminal):
            page.locator(terminal).click()
            page.wait_for_timeout(3000)
            page.evaluate("echoes.length = 0")
            page.keyboard.type("z" * 40, delay=250)
            return statistics.median(page.evaluate("echoes")) / 1000

        window.new_notebook()
        window.run("%agentcore terminal")
        report("Key echo in a cell, in round trips", measure(".agentcore-screen"), ROUND_TRIP, 1.25)
        window.command("agentcore:open-terminal")
        report("Key echo in the panel, in round trips", measure(".agentcore-panel .xterm"), ROUND_TRIP, 1.25)
