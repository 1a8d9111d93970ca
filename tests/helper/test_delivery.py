"""What we make of the helper's output, with no bash."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel.helper.delivery import Delivery, Greeted, Missed, Reported
from agentcore_kernel.helper.messages import Garbled, Order, Printed, Source, Verb
from agentcore_kernel.helper.window import LARGEST, SMALLEST, Window


def said(series, number, words, *lines):
    marks = [*(f"+{line}" for line in lines), f"={len(chr(10).join(lines))} {words}"]
    return "".join(f"\x1b]7770;{series};{number};{mark}\a\r\n" for mark in marks).encode()


def greeted(nonce="n", accepted=0, token="t", delivery=None):
    delivery = delivery or Delivery()
    delivery.greet(nonce, 1, 1)
    (event,) = delivery.receive(said(nonce, accepted, f"hello {token} vm"))
    return delivery, event


REPORTS = [said("t", number, "1 bytes 1", "QUFB", f"QUF{'BCDE'[number - 1]}") for number in range(1, 5)]
STREAM = b"".join(REPORTS)
places = st.integers(0, len(STREAM))


@given(places, places, places, st.lists(st.integers(0, 3 * len(STREAM)), max_size=4))
def test_reports_come_once_and_in_order_whatever_the_cut_and_the_replay(cut, start, end, splits):
    delivery, _ = greeted()
    events = list(delivery.receive(STREAM[:cut]))
    delivery.disconnect()
    delivery.greet("n2", 1, 1)
    replay = STREAM[: min(start, end)] + STREAM[max(start, end) :]
    heard = replay + said("n2", 0, "hello t vm") + STREAM.replace(b"\r\n", b"\r\na job's \x1b[1moutput")
    for first, last in pairwise([0, *sorted(splits), len(heard)]):
        events += delivery.receive(heard[first:last])
    reports = [event.report for event in events if isinstance(event, Reported)]
    assert reports == [Printed(Source.STDOUT, b"AAAAA" + bytes([letter])) for letter in b"ABCD"]


def test_a_gap_is_noticed_and_nonsense_is_not_taken_for_output():
    delivery, _ = greeted()
    assert list(delivery.receive(REPORTS[1])) == [Missed()]
    for number, words in enumerate(["1 bytes 3 00", "1 bytes 1 0g", "1 exited x", "1 taken 127", ""], 1):
        assert [event.report for event in delivery.receive(said("t", number, words))] == [Garbled()]


def test_a_hello_settles_which_orders_were_obeyed():
    delivery, _ = greeted()
    orders = [Order(Verb.START, number) for number in range(3)]
    assert all(map(delivery.post, orders[:2]))
    delivery.disconnect()
    assert delivery.post(orders[2]) == b""
    assert greeted("n2", 1, delivery=delivery)[1] == Greeted(False, orders[1:], "vm")
    assert greeted("n3", 0, "other", delivery)[1].is_new_helper


def test_the_window_follows_what_the_link_carries():
    window, sizes = Window(), []
    for rate in (10_000, 2_000_000, 1_000_000_000, 10_000):
        for tick in range(1200):
            window.note_delivery(rate // 100, len(sizes) * 12 + tick / 100, round_trip=0.1)
        sizes.append(window.size)
    assert sizes[::3] == [SMALLEST] * 2 and 500_000 < sizes[1] < 700_000 and sizes[2] == LARGEST
