"""A real JupyterLab, and a page in Chromium that shows it."""

import json
import os
import re
import shutil
import subprocess
import urllib.error
import urllib.request
from contextlib import suppress
from pathlib import Path

import nbformat

from support import eventually
from support.ports import unclaimed_port

TOKEN = "lab-token"
BASE_URL = "/user/someone/"
QUIET = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--js-flags=--max-opt=1",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


class Lab:
    def __init__(self, *options, stderr=None):
        command = ["jupyter-lab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
        command += [f"--port={unclaimed_port('127.0.0.1')}"]
        command += [f"--IdentityProvider.token={TOKEN}", f"--ServerApp.base_url={BASE_URL}"]
        command += ["--LabApp.expose_app_in_browser=True", "--LabApp.news_url=None"]
        command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
        command += ["--ServerApp.tornado_settings={'page_config_data': {'buildCheck': False}}"]
        command += [
            "--LabApp.extension_manager=readonly",
            "--LanguageServerManager.autodetect=False",
            *options,
        ]
        settings = Path(os.environ["JUPYTER_CONFIG_DIR"], "lab/user-settings/@jupyterlab/apputils-extension")
        settings.mkdir(parents=True, exist_ok=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        self._server = subprocess.Popen(command, stderr=stderr)
        record = Path(os.environ["JUPYTER_DATA_DIR"], f"runtime/jpserver-{self._server.pid}.json")
        self.url = json.loads(eventually(lambda: record.exists() and record.read_text(), 180))["url"]
        eventually(self._listens)

    def call(self, method, path, body=None, token=TOKEN, **headers):
        """Returns the status and the body."""
        headers |= {"Authorization": f"token {token}"} if token else {}
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(
                urllib.request.Request(self.url + path, data, headers, method=method)
            ) as r:
                return r.status, r.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def close(self):
        self._server.terminate()
        # After its shutdown, Jupyter Server sometimes waits for ever for a worker thread of its own.
        with suppress(subprocess.TimeoutExpired):
            self._server.wait(20)
        self._server.kill()
        self._server.wait()

    def _listens(self):
        try:
            return self.call("GET", "api")
        except OSError:
            return None


def launch_chromium(playwright):
    # The first is the same browser without its toolbars, which cost CPU even unseen.
    program = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return playwright.chromium.launch(executable_path=program, args=QUIET)


class Window:
    def __init__(self, browser, lab, workspace="", **options):
        self.page = page = browser.new_page(viewport={"width": 1200, "height": 900}, **options)
        page.set_default_timeout(60_000)
        self._lab, self.errors, self.addresses = lab, [], []
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("request", lambda request: self.addresses.append(request.url))
        page.goto(f"{lab.url}lab{workspace}?token={TOKEN}")
        page.locator(".jp-Launcher").wait_for()
        self.state = page.locator(".agentcore-statusbar")
        self.dialog = page.locator(".jp-Dialog")
        self.editor = page.locator(".jp-FileEditor:visible .cm-content")

    def second_page(self):
        return Window(self.page.context.browser, self._lab, "/workspaces/second")

    def answer(self, label):
        """Presses a dialog's button, and waits for that dialog to go."""
        shown = self.dialog.element_handle()
        self.dialog.get_by_role("button", name=re.compile(f"^({label})$")).last.click()
        shown.wait_for_element_state("hidden")

    def focus_terminal(self):
        panel = self.page.locator(".agentcore-panel:visible")
        panel.get_by_role("status").get_by_text("Connected").wait_for()
        panel.locator(".xterm").click()

    def size_of_terminal(self, service):
        """Types into the terminal that has the focus."""
        answer = service.home / "size"
        answer.unlink(missing_ok=True)
        self.page.keyboard.type("stty size >~/size\n")
        return tuple(map(int, eventually(lambda: answer.exists() and answer.read_text()).split()))

    def launch(self, name):
        self.page.locator(f'.jp-LauncherCard[title^="{name}"]').first.click()

    def command(self, name, **arguments):
        self.page.evaluate(
            "([name, args]) => void jupyterapp.commands.execute(name, args)", [name, arguments]
        )

    def new_notebook(self, kernel="AgentCore Bash"):
        self.launch(kernel)
        self.await_kernel()

    def await_kernel(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )

    def run(self, code):
        """Runs code in the last cell, and returns that cell's output area."""
        cells = self.page.locator(".jp-NotebookPanel:visible .jp-CodeCell")
        cell = cells.nth(cells.count() - 1)
        cell.locator(".cm-content").fill(code)
        self.page.keyboard.press("Shift+Enter")
        return cell.locator(".jp-OutputArea")

    def run_text(self, code):
        # A slow start shows its progress in a display of its own, which is then emptied.
        text = self.run(code).locator('[data-mime-type="application/vnd.jupyter.stdout"] pre')
        text.wait_for()
        return text.inner_text().strip()

    def open_notebook(self, path, cells=("",), kernel="agentcore-bash", has_ids=True, **metadata):
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        notebook.metadata.update(metadata, kernelspec={"name": kernel, "display_name": ""})
        if not has_ids:
            notebook.nbformat_minor = 4
            for cell in notebook.cells:
                del cell["id"]
        nbformat.write(notebook, path)
        self.command("docmanager:open", path=path)
        self.page.wait_for_function(
            "path => jupyterapp.shell.currentWidget?.context?.path === path", arg=path
        )
        self.await_kernel()

    def await_saved_choice(self, choice):
        saved = "jupyterapp.shell.currentWidget.model.getMetadata('agentcore') ?? null"
        eventually(lambda: self.page.evaluate(saved) == choice)

    def type_and_save(self, text):
        self.editor.click()
        self.page.keyboard.press("Control+End")
        self.page.keyboard.type(text)
        self.page.keyboard.press("Control+s")

    def toast(self, text):
        return self.page.locator(".jp-toast-message", has_text=text).last

    def save(self):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")

    def give_widgets_to_load(self, seconds):
        """After a reload ipywidgets waits 4 s for a busy kernel, which is too short on a slow machine."""
        wait = f"ms === 4000 ? {seconds * 1000} : ms"
        self.page.add_init_script(
            f"const later = setTimeout; setTimeout = (act, ms, ...rest) => later(act, {wait}, ...rest);"
        )

    def reload(self):
        """Waits until the server holds the layout, as it has by the time a person reloads."""
        current = self.page.evaluate("jupyterapp.shell.currentWidget.context?.path ?? 'agentcore-terminal:'")
        eventually(lambda: current in self._lab.call("GET", "lab/api/workspaces/default")[1])
        self.page.reload()


class Tab:
    """The sidebar's tab with the VM's files."""

    def __init__(self, window):
        self.window, self.page = window, window.page
        self.node = self.page.locator("#agentcore-files")
        self.state = self.node.locator("header").get_by_role("status")

    def row(self, name):
        return self.node.locator(".jp-DirListing-item").filter(has=self.page.get_by_text(name, exact=True))

    def press(self, title):
        self.node.locator(f'jp-button[title="{title}"]').click()

    def pick(self, name, item):
        self.row(name).click(button="right")
        self.page.locator(".lm-Menu-itemLabel").get_by_text(re.compile(item)).click()

    def show(self):
        self.page.locator('.lm-TabBar-tab[title="AgentCore"]').click()

    @property
    def names(self):
        return self.node.locator(".jp-DirListing-itemText:visible")
