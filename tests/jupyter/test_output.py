"""From terminal output to what a notebook holds."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel.base.private_files import state_folder
from agentcore_kernel.jupyter.output import frontend, overflow, rich
from agentcore_kernel.jupyter.output.overflow import Limits
from agentcore_kernel.jupyter.output.stream import Stream
from support.page import NO_MATHS, Page, on_a_terminal

PIECES = ["\x1b", "[", "]", "0", "9", ";", "m", "K", "\a", "\\", "\r", "\n", "x", "?25l", "\0", "\t", "日"]
PIECES += [
    "\u0301",
    *(f"\x1b[{end}" for end in ["?1049h", "?1049l", "2r", "L", "M", "J", "9H", "s", "u", "A"]),
]
DRAWING = ["a", "bcd", "0123456789", "\r\n", "\r\n", "\r", "\b", "\x1b[31m", "\x1b[1;44m", "\x1b[m"]
DRAWING += [
    f"\x1b[{end}" for end in ["A", "2A", "B", "C", "2D", "F", "3G", "K", "1K", "2K", "J", "2X", "2;3H"]
]


class Recorded(frontend.Frontend):
    def __init__(self, owns_cell=True):
        super().__init__(None, owns_cell=owns_cell)
        self.messages, self.paced = [], False

    def _add(self, kind, **content):
        self.messages.append({"msg_type": kind, "content": content})

    def _write(self, name, text):
        self._add("stream", name=name, text=text)

    def _show(self, data, transient, update):
        self._add("update_display_data" if update else "display_data", data=data, transient=transient)

    def _clear(self):
        self._add("clear_output")


def painted(chunks, size=(120, 30), owns_cell=True):
    cell = Recorded(owns_cell)
    stream = Stream(cell, "stdout", size, Limits())
    for chunk in chunks:
        stream.write(chunk.encode())
    stream.finish()
    return cell.messages


def chunks_of(pieces):
    return st.lists(st.lists(st.sampled_from(pieces), max_size=8).map("".join), max_size=12)


@pytest.mark.parametrize(
    ("chunks", "sent"),
    [
        (["\x1b[31mred\x1b[0m\ta\n"], "\x1b[31mred\x1b[0m\ta\n"),
        (["\x1b[?25la\x1b]0;title\a\x1b]52;c;eA==\x1b", "\\b\x1b(B\a"], "ab"),
        (["long\r\x1b[2Kab\tc\n"], "ab\tc\n"),
        (["long", "\rab\x1b[K"], "long\r    \rab"),
        (["日本\rx"], "x 本"),
        (["\x1b[1;38;5;9mab\x1b[22m\bc\n"], "\x1b[1;38;5;9ma\x1b[0m\x1b[38;5;9mc\x1b[0m\n\x1b[38;5;9m"),
        (["x" * 300 + "\by\n"], "x" * 299 + "y\n"),
        (["a\n\x1b[?1049hfull\nscreen\x1b[?1049lb\n"], "a\nb\n"),
    ],
)
def test_colours_and_text_stay_and_other_sequences_go(chunks, sent):
    assert "".join(each["content"].get("text", "") for each in painted(chunks)) == sent


@given(chunks_of(DRAWING))
def test_a_drawing_ends_up_as_on_a_terminal(chunks):
    assert Page(painted(chunks, (200, 5))).text == on_a_terminal("".join(chunks).encode(), 200, 5)


@pytest.mark.parametrize("owns_cell", [True, False])
def test_a_bar_below_a_long_log_leaves_the_log_and_few_outputs(owns_cell):
    log, bar, wipe = [f"line {count}" for count in range(1000)], "=" * 150 + "\n", "\x1b[2A\x1b[J"
    first, *frames = (f"{wipe}{line}\n{bar}" for line in log)
    messages = painted(["\r" + bar + first, *frames, wipe, *["plain\n"] * 400], owns_cell=owns_cell)
    assert Page(messages).text.split("\n") == log + ["plain"] * 400
    assert sum(each["msg_type"] == "display_data" for each in messages) < 15


@given(chunks_of(PIECES), st.booleans())
def test_no_control_sequence_but_colour_survives(chunks, owns_cell):
    assert not re.search("[\x1b\a\0]", Page(painted(chunks, (4, 3), owns_cell)).text)


@given(st.lists(st.text("aé\n", max_size=40)))
def test_output_is_whole_or_its_head_and_tail(chunks):
    limited, whole = overflow.Overflow(Limits(100, 20)), "".join(chunks)
    head = "".join(map(limited.take, chunks))
    note, tail = limited.finish()
    assert bool(note) == (len(whole.encode()) > 100 or whole.count("\n") > 20)
    assert whole.startswith(head) and whole[len(head) :].endswith(tail) if note else head + tail == whole
    assert (head + tail).count("\n") <= 20


def test_saved_output_is_bounded(monkeypatch):
    monkeypatch.setattr(overflow, "MAX_FILE", 1000)
    monkeypatch.setattr(overflow, "MAX_FOLDER", 2000)
    for _ in range(5):
        limited = overflow.Overflow(Limits(100))
        limited.take("x" * 5000)
        limited.finish()
    assert sum(path.stat().st_size for path in state_folder("output").iterdir()) == 2000


def test_pacing_stays_under_the_servers_rate_limit(monkeypatch):
    class Clocked(frontend.Frontend):
        now, sent = 0.0, []

        def _write(self, name, text):
            self.sent.append((self.now, len(text) * 2))

        _show = _clear = None

    page = Clocked(None, owns_cell=False)
    monkeypatch.setattr(frontend.time, "monotonic", lambda: page.now)
    monkeypatch.setattr(frontend.time, "sleep", lambda seconds: setattr(page, "now", page.now + seconds))
    page.write("stdout", "\n" * 10_000_000)
    monkeypatch.undo()
    assert (
        max(sum(size for at, size in page.sent if start <= at <= start + 3) for start, _ in page.sent) < 3e6
    )


@pytest.mark.parametrize(
    ("mime", "source"),
    [
        ("text/html", '<img src="http://127.0.0.1/a" onerror="x()"><a href="javascript:x()">a</a>'),
        ("text/html", '<button data-commandlinker-command="x()">a</button><style>x()</style>'),
        ("text/markdown", "<script>x()</script>\n\n![a](http://127.0.0.1/a)"),
    ],
)
def test_remote_markup_can_neither_run_nor_fetch(mime, source):
    shown = rich.bundle(mime, source.encode())
    assert shown.keys() == {"text/plain", "text/html"}
    assert not re.search(r"x\(\)|127", shown["text/html"])


def test_a_pages_title_stays_out_of_its_body():
    page = b"<html><head><title>Name</title></head><body><p>text</p></body></html>"
    assert rich.bundle("text/html", page)["text/html"] == f"{NO_MATHS}<p>text</p></div>"


def test_deep_json_is_not_made_many_times_larger(kernel):
    text = "[" * 400 + "1," * 150_000 + "1" + "]" * 400
    # A slow start would show a display of its own.
    kernel.out("%agentcore connect")
    (shown,) = kernel.run(f"display <<<'{text}'").displays
    assert json.loads(shown["text/plain"]) == json.loads(text)
    assert len(json.dumps(shown)) < 2 * len(text)
