"""What JupyterLab makes of a cell's messages, and what a terminal makes of bytes."""

import re

import pyte

from support.kernels import without_colours

NO_MATHS = '<div class="mathjax_ignore tex2jax_ignore">'


class Page:
    def __init__(self, messages):
        # Each is a stream's name or a display's id, and its text.
        self._outputs = []
        for message in messages:
            self._take(message["msg_type"], message["content"])

    @property
    def text(self):
        texts = [without_colours(as_shown(text)).removesuffix("\n") for _, text in self._outputs if text]
        return "\n".join(line.rstrip() for line in "\n".join(texts).split("\n")).rstrip()

    def _take(self, kind, content):
        display_id = content.get("transient", {}).get("display_id")
        if kind == "clear_output":
            self._outputs.clear()
        elif kind == "stream" and self._outputs and self._outputs[-1][0] == content["name"]:
            self._outputs[-1][1] += content["text"]
        elif kind == "stream":
            self._outputs.append([content["name"], content["text"]])
        elif kind == "display_data":
            self._outputs.append([display_id, content["data"]["text/plain"]])
        elif kind == "update_display_data":
            for output in self._outputs:
                if output[0] == display_id:
                    output[1] = content["data"]["text/plain"]


def as_shown(stream):
    """After a carriage return, Lab overwrites character by character, colour codes included."""
    text, place = "", 0
    for part in re.split(r"([\r\n\b])", stream):
        if part == "\r":
            place = text.rfind("\n") + 1
        elif part == "\n":
            text += part
            place = len(text)
        elif part == "\b":
            if place > text.rfind("\n") + 1:
                text, place = text[: place - 1] + text[place + 1 :], place - 1
        else:
            text, place = text[:place] + part + text[place + len(part) :], place + len(part)
    return text


def on_a_terminal(data, columns=120, rows=30):
    screen = pyte.HistoryScreen(columns, rows, history=10_000)
    pyte.ByteStream(screen).feed(data)
    scrolled = ["".join(row[x].data for x in range(columns)) for row in screen.history.top]
    return "\n".join(line.rstrip() for line in scrolled + screen.display).rstrip()
