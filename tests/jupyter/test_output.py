"""From terminal output to what a notebook holds."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel.jupyter.output import frontend, overflow, rich
from agentcore_kernel.jupyter.output.cleaning import Cleaner
from agentcore_kernel.private_files import state_folder

PIECES = ["\x1b", "[", "]", "0", ";", "m", "K", "\a", "\\", "\r", "\n", "x", "?25l", "\0"]


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("\x1b[31mred\x1b[0m", "\x1b[31mred\x1b[0m"),
        ("\x1b[?25la\x1b]0;title\a\x1b]52;c;eA==\x1b\\b\x1b(B\a", "ab"),
        ("long\r\x1b[2Kab", "long\r\r    \rab"),
        ("long\rab\x1b[K", "long\rab  "),
        ("1%\x1b[1G2%", "1%\r2%"),
    ],
)
def test_colours_and_progress_bars_stay_and_other_sequences_go(output, shown):
    assert Cleaner().clean(output) == shown


@given(st.lists(st.lists(st.sampled_from(PIECES)).map("".join)))
def test_no_control_sequence_but_colour_survives(chunks):
    shown = "".join(map(Cleaner().clean, chunks))
    assert not re.search("[\x1b\a\0]", re.sub(r"\x1b\[[0-9;]*m", "", shown))


@given(st.lists(st.text("aé\n", max_size=40)))
def test_output_is_whole_or_its_head_and_tail(chunks):
    limited, whole = overflow.Overflow(100), "".join(chunks)
    head = "".join(map(limited.take, chunks))
    note, tail = limited.finish()
    assert bool(note) == (len(whole.encode()) > 100)
    assert whole.startswith(head) and whole.endswith(tail) if note else head + tail == whole


def test_saved_output_is_bounded(monkeypatch):
    monkeypatch.setattr(overflow, "MAX_FILE", 1000)
    monkeypatch.setattr(overflow, "MAX_FOLDER", 2000)
    for _ in range(5):
        limited = overflow.Overflow(100)
        limited.take("x" * 5000)
        limited.finish()
    assert sum(path.stat().st_size for path in state_folder("output").iterdir()) == 2000


def test_pacing_stays_under_the_servers_rate_limit(monkeypatch):
    class Clocked(frontend.Frontend):
        now, sent = 0.0, []

        def _write(self, name, text):
            self.sent.append((self.now, len(text) * 2))

        _show = None

    page = Clocked(None)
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
