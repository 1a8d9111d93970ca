"""Properties of the I/O-free core, over splits, cuts and replays of a stream."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel.base.bash_text import spell_mark
from agentcore_kernel.shell.protocol.marks import MAX_MARK, Idle, Kind, MarkParser, Start
from agentcore_kernel.shell.recovery.overlap import Recent, longest_overlap
from agentcore_kernel.shell.recovery.transcript import Transcript
from agentcore_kernel.shell.text import TextDecoder

TOKEN = "0123456789ab"
OPENING = spell_mark(TOKEN, "")[:-1]
PIECES = [b"y\r\n", b"\r", b"\n", b"\x1b", b"\a", b"\x1b[0m", "é".encode(), b"\xff", OPENING[:-1], b"x"]
OUTPUT = st.lists(st.sampled_from(PIECES), max_size=8).map(b"".join)
NOISE = st.lists(st.sampled_from([*PIECES, OPENING, b"idle;", b"start;", b"1", b";", b"1:1"])).map(b"".join)


def session(outputs):
    """The stream of a shell that ran a cell for each output, and what it means."""
    stream, meaning = b"", []
    for ticket, output in enumerate(outputs, 1):
        stream += (
            spell_mark(TOKEN, f"start;{ticket};e")
            + output
            + spell_mark(TOKEN, f"idle;{ticket + 1};{ticket};e;0;1:1;;/")
        )
        meaning += [
            Start(ticket),
            *output,
            Idle(ticket + 1, ticket, Kind.CELL_WITHOUT_INPUT, 0, "1:1", "", "/"),
        ]
    return stream, meaning


def flat(items):
    return [part for item in items for part in (item if isinstance(item, bytes) else [item])]


def split(data, stream):
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    return [stream[start:end] for start, end in pairwise([0, *cuts, len(stream)])]


@given(st.lists(OUTPUT, min_size=1, max_size=3), st.data())
def test_a_stream_means_the_same_however_it_is_split(outputs, data):
    stream, meaning = session(outputs)
    for frames in (split(data, stream), [bytes([byte]) for byte in stream]):
        transcript = Transcript(TOKEN)
        assert flat(item for frame in frames for item in transcript.advance(frame)) == meaning


@given(st.lists(OUTPUT, min_size=1, max_size=2), st.data())
def test_after_any_cut_a_replay_is_placed_exactly_or_not_at_all(outputs, data):
    stream, meaning = session(outputs)
    replay_start = data.draw(st.integers(0, len(stream)))
    for cut in range(len(stream) + 1):
        transcript = Transcript(TOKEN)
        items = transcript.advance(stream[:cut])
        if replay_start == 0 and items:
            assert transcript.find_place(stream) == cut
        if (place := transcript.find_place(stream[replay_start:])) is not None:
            assert flat(items + transcript.advance(stream[replay_start + place :])) == meaning


@given(NOISE, st.data())
def test_the_mark_parser_loses_no_byte_of_any_input(stream, data):
    parser = MarkParser(TOKEN)
    pieces = [raw for frame in split(data, stream) for raw, _ in parser.feed(frame)]
    assert b"".join(pieces) + parser.held == stream


def test_a_mark_that_never_ends_is_let_go():
    endless = OPENING + b"x" * MAX_MARK
    assert MarkParser(TOKEN).feed(endless) == [(endless, None)]


def test_old_marks_in_a_cells_output_change_nothing():
    stream, _ = session([b"a"])
    transcript = Transcript(TOKEN)
    transcript.advance(stream + spell_mark(TOKEN, "start;2;e"))
    assert transcript.advance(stream) == [b"a"]


@given(st.text("ab", max_size=12), st.text("ab", max_size=12))
def test_the_overlap_is_the_longest(seen, replay):
    expected = max(size for size in range(len(replay) + 1) if seen.endswith(replay[:size]))
    assert longest_overlap(seen.encode(), replay.encode()) == expected


@given(st.lists(st.sampled_from([b"y\n" * 900, b"z" * 7, b"ab" * 1500]), min_size=5, max_size=9), st.data())
def test_a_guess_never_repeats_output(parts, data):
    stream = b"".join(parts)
    start, cut = max(len(stream) - 5000, 0), data.draw(st.integers(0, len(stream)))
    recent = Recent()
    recent.add(stream[:cut])
    assert start + recent.repeated_by(stream[start:]) >= cut


@given(OUTPUT, st.data())
def test_text_is_the_same_however_it_is_split(stream, data):
    decoder = TextDecoder()
    text = "".join(map(decoder.decode, split(data, stream))) + decoder.decode(b"", final=True)
    assert text == TextDecoder().decode(stream, final=True)
    assert "\r\n" not in text
