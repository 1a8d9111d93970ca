"""Every queue has a bound, and says when it loses something."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel.base.events import Background, Notice
from agentcore_kernel.client import spool
from agentcore_kernel.shell.cells.between_cells import KEPT_BYTES, BetweenCells
from agentcore_kernel.shell.recovery.replay import MAX_BACKLOG, Backlog
from agentcore_kernel.wire.frames import MAX_PAYLOAD, Channel
from agentcore_kernel.wire.outbox import MAX_INPUT, InputRefusedError, Outbox

SMALL = {
    "BATCH": 300,
    "IN_MEMORY": 200,
    "FULL_MEMORY": 500,
    "FULL_DISK": 70,
    "MAX_MEMORY": 900,
    "MAX_DISK": 100,
}


@given(st.lists(st.integers(0, 60), max_size=60), st.booleans())
def test_the_spool_gives_each_byte_in_order_or_counts_it_as_lost(sizes, has_disk):
    """A size of 0 stands for a read."""
    no_disk = mock.Mock(**{"TemporaryFile.side_effect": OSError(28, "No space left on device")})
    with mock.patch.multiple(spool, **SMALL, tempfile=spool.tempfile if has_disk else no_disk):
        waiting, written, taken, was_full = spool.Spool(), b"", [], False
        for size in sizes:
            if size:
                was_full |= waiting.is_full
                waiting.put(data := bytes((len(written) + index) % 251 for index in range(size)))
                written += data
            else:
                taken += waiting.take()
        while waiting:
            taken += waiting.take()
    for event in taken:
        if isinstance(event, Notice):
            assert was_full
            written = written[int(event.text.split()[0].replace(",", "")) :]
        else:
            assert written.startswith(event)
            written = written[len(event) :]
    assert written == b""


def test_the_outbox_refuses_input_past_its_bound_and_keeps_what_it_has():
    outbox = Outbox()
    outbox.add_input(b"a" * MAX_INPUT)
    with pytest.raises(InputRefusedError):
        outbox.add_input(b"b")
    assert outbox.take(0) == (Channel.STDIN, b"a" * MAX_PAYLOAD)


@pytest.mark.parametrize(("round_trip", "share"), [(0.01, pytest.approx(0.02, abs=0.01)), (None, 0.5)])
def test_heartbeats_go_among_an_upload_and_thin_out_while_they_are_echoed(round_trip, share):
    outbox, channels = Outbox(), []
    outbox.add_input(bytes(MAX_INPUT))
    for _ in range(600):
        channels.append(outbox.take(0)[0])
        if round_trip and channels[-1] is Channel.HEARTBEAT:
            outbox.note_echo(round_trip)
    assert channels.count(Channel.HEARTBEAT) / len(channels) == share


def test_the_backlog_lets_old_bytes_go_until_its_mark_has_come():
    backlog = Backlog()
    backlog.look_for(b"mark")
    for data in (b"head", bytes(MAX_BACKLOG), b"ma", b"rk", bytes(MAX_BACKLOG)):
        backlog.append(data)
    assert (backlog.head[:4], backlog.start, backlog.mark_at) == (b"head", 6, MAX_BACKLOG + 4)
    assert backlog.is_full


def test_a_label_stays_ahead_of_what_is_kept_of_its_output():
    between_cells, shown = BetweenCells(), []
    for event in (Notice("label"), Background(b"x" * (KEPT_BYTES + 5)), Notice("end"), Background(b"y")):
        between_cells.put(event)
    between_cells.flush(shown.append)
    omitted = Notice("6 earlier bytes of background output are left out.")
    assert shown == [
        Notice("label"),
        omitted,
        Background(b"x" * (KEPT_BYTES - 1)),
        Notice("end"),
        Background(b"y"),
    ]
