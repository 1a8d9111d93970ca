"""A real kernel, driven as a front end would."""

import re
import time
import uuid
from dataclasses import dataclass, field

import zmq
from jupyter_client import KernelManager

WIDGET = "application/vnd.jupyter.widget-view+json"


@dataclass
class Reply:
    request: str
    messages: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    content: dict = field(default_factory=dict)
    metadata: dict = field(default_factory=dict)
    idle: bool = False

    def of(self, *kinds):
        return [message["content"] for message in self.messages if message["msg_type"] in kinds]

    def stream(self, name):
        return "".join(content["text"] for content in self.of("stream") if content["name"] == name)

    @property
    def status(self):
        return self.content["status"]

    @property
    def stdout(self):
        return self.stream("stdout")

    @property
    def stderr(self):
        return self.stream("stderr")

    @property
    def displays(self):
        return [c["data"] for c in self.of("display_data", "update_display_data", "execute_result")]

    @property
    def error(self):
        return without_colours("\n".join(line for error in self.of("error") for line in error["traceback"]))

    @property
    def shown(self):
        texts = [data.get("text/plain", "") for data in self.displays]
        return without_colours("\n".join([self.stdout, self.stderr, *texts, self.error]))


def without_colours(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


class Kernel:
    def __init__(self, name="agentcore-bash", **options):
        self.manager = KernelManager(kernel_name=name, kernel_id=(kernel_id := str(uuid.uuid4())))
        self.manager.start_kernel(kernel_id=kernel_id, **options)
        self.client = self.manager.client()
        self.client.start_channels(hb=False)
        self.client.wait_for_ready(60)
        # Every message on the IOPub channel, whichever cell it belongs to.
        self.heard = []

    def start(self, code, allow_stdin=True):
        return Reply(self.client.execute(code, allow_stdin=allow_stdin, stop_on_error=False))

    def until(self, reply, condition, seconds=60):
        channels = (self.client.iopub_channel, self.client.shell_channel, self.client.stdin_channel)
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, f"gave up waiting, after:\n{reply.shown[-2000:]}"
            ready = zmq.select([channel.socket for channel in channels], [], [], 0.02)[0]
            for channel in channels:
                if channel.socket in ready:
                    self._file(reply, channel.get_msg(1))
        return reply

    def finish(self, reply, answers=()):
        for count, answer in enumerate(answers):
            self.until(reply, lambda: len(reply.prompts) > count or reply.content)
            if not reply.content:
                self.client.input(answer)
        return self.until(reply, lambda: reply.content and reply.idle)

    def run(self, code, answers=(), allow_stdin=True):
        return self.finish(self.start(code, allow_stdin), answers)

    def out(self, code):
        reply = self.run(code)
        assert reply.status == "ok", reply.shown
        return reply.stdout

    def last_request(self):
        return [message for message in self.heard if message["msg_type"] == "input_request"][-1]

    def answer(self, request, text):
        """As JupyterLab does, it names the request that it answers."""
        self.client.stdin_channel.send(self.client.session.msg("input_reply", {"value": text}, request))

    def interrupt(self):
        self.manager.interrupt_kernel()

    def ask(self, request, *arguments):
        """Sends another kind of request, such as `complete`."""
        reply = Reply(getattr(self.client, request)(*arguments))
        return self.until(reply, lambda: reply.content).content

    def completions(self, code):
        content = self.ask("complete", code)
        return [code[: content["cursor_start"]] + match for match in content["matches"]]

    def widget(self, trait):
        """The id of the newest widget that has the trait."""
        opened = [m["content"] for m in self.heard if m["msg_type"] == "comm_open"]
        return [content["comm_id"] for content in opened if trait in content["data"].get("state", {})][-1]

    def widget_values(self, trait):
        states = [message["content"].get("data", {}).get("state", {}) for message in self.heard]
        return [state[trait] for state in states if trait in state]

    def await_status(self, label):
        """Waits until the status line has the label, and returns all that it shows."""
        shown = lambda: self.widget_values("status")[-1]  # noqa: E731
        self.until(Reply(""), lambda: shown()["label"].startswith(label), 30)
        return shown()

    def tell_widget(self, widget, content, buffers=None):
        session = self.client.session
        message = session.msg(
            "comm_msg", {"comm_id": widget, "data": {"method": "custom", "content": content}}
        )
        session.send(self.client.shell_channel.socket, message, buffers=buffers)

    def restart(self, now=False):
        self.manager.restart_kernel(now=now)
        self.client.wait_for_ready(60)

    def close(self):
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel()

    def _file(self, reply, message):
        kind = message["msg_type"]
        self.heard.append(message)
        if message["parent_header"].get("msg_id") != reply.request:
            return
        if kind == "input_request":
            reply.prompts.append(message["content"])
        elif kind.endswith("_reply"):
            reply.content, reply.metadata = message["content"], message["metadata"]
        elif kind == "status":
            reply.idle = message["content"]["execution_state"] == "idle"
        else:
            reply.messages.append(message)
