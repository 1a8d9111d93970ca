"""Orders and reports that each arrive once and in order, over connections that drop. No I/O.

Each side numbers what it sends and keeps it until the other has it. A connection starts with a hello,
which carries a new nonce and our count of reports. From then on the helper obeys no line with an older
nonce, so the count of orders in its reply is final. It then sends the reports that we lack.

The reply also has the helper's token. If that is new, so is the helper, and it has none of our processes.
A helper makes its token from the first nonce that it hears, so we know our own before it replies.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from agentcore_kernel.base.bash_text import CLEAR_LINE
from agentcore_kernel.helper.messages import Message, MessageParser, Order, Report, parse_report, spell

# What a message costs besides its data. sender.bash has the same figure.
OVERHEAD = 200


class Contact(Enum):
    OFFLINE = auto()
    GREETING = auto()
    LIVE = auto()


@dataclass(frozen=True)
class Greeted:
    """`unheard` are the orders that this helper has not obeyed, and won't unless they are posted again."""

    is_new_helper: bool
    unheard: list[Order]
    fingerprint: str


@dataclass(frozen=True)
class Accepted:
    size: int


@dataclass(frozen=True)
class Reported:
    process: str
    report: Report
    size: int


@dataclass(frozen=True)
class Answered:
    question: int
    text: str


@dataclass(frozen=True)
class Missed:
    """A report was lost on a connection that goes on, so it is time for a hello."""


DeliveryEvent = Greeted | Accepted | Reported | Answered | Missed


class Delivery:
    """Methods that return bytes return what is to be typed."""

    def __init__(self) -> None:
        self.contact = Contact.OFFLINE
        self.nonce = ""
        # Counts of orders that the helper has obeyed, and of reports that we have had.
        self.accepted = self.received = 0
        self.unconfirmed_size = 0
        self._unconfirmed: deque[Order] = deque()
        self._token = ""
        self._parser = MessageParser()

    def disconnect(self) -> None:
        self.contact, self._parser = Contact.OFFLINE, MessageParser()

    def greet(self, nonce: str, window: int, patience: float) -> bytes:
        """The helper ends its processes after `patience` seconds without a word from us."""
        self.contact, self.nonce, self._token = Contact.GREETING, nonce, self._token or f"t{nonce}"
        # The empty line ends any data that was torn.
        return CLEAR_LINE + b"\n" + spell(nonce, 0, f"hello {self.received} {window} {patience:.0f}")

    def post(self, order: Order, *, is_early: bool = False) -> bytes:
        """Unless contact is live, the order comes back with the next Greeted.

        An early one is typed all the same. If it is then posted again, its number makes it count once.
        """
        self._unconfirmed.append(order)
        self.unconfirmed_size += len(order.data) + OVERHEAD
        number, words = self.accepted + len(self._unconfirmed), f"{order.verb} {order.process} {order.detail}"
        return (
            spell(self.nonce, number, words, order.data)
            if is_early
            else self._spell(number, words, order.data)
        )

    def ask(self, question: int, command: str) -> bytes:
        """Questions are not kept, since they are safe to ask again."""
        return self._spell(question, "ask", command.encode())

    def progress_of(self, question: int) -> int:
        return self._parser.lines_of(self.nonce, question)

    def acknowledge(self, window: int) -> bytes:
        return self._spell(0, f"received {self.received} {window}")

    def receive(self, data: bytes) -> Iterator[DeliveryEvent]:
        """Act on each event before taking the next."""
        for message in self._parser.feed(data):
            # A replay may have holes, so only what follows the hello's reply counts.
            if message.series == self._token and self.contact is Contact.LIVE:
                yield from self._take_report(message)
            elif message.series == self.nonce:
                yield from self._take_reply(message)

    def _spell(self, number: int, words: str, data: bytes = b"") -> bytes:
        return spell(self.nonce, number, words, data) if self.contact is Contact.LIVE else b""

    def _take_report(self, message: Message) -> Iterator[DeliveryEvent]:
        if message.number == self.received + 1:
            self.received += 1
            process, *words = message.words or [""]
            yield Reported(process, parse_report(words, message.body), len(message.body) + OVERHEAD)
        elif message.number > self.received:
            yield Missed()

    def _take_reply(self, message: Message) -> Iterator[DeliveryEvent]:
        match message.words:
            case ["hello", token, fingerprint] if self.contact is Contact.GREETING:
                is_new = token != self._token
                if is_new:
                    self._token, self.accepted, self.received = token, message.number, 0
                self._confirm(message.number)
                unheard, self._unconfirmed, self.unconfirmed_size = self._unconfirmed, deque(), 0
                self.contact = Contact.LIVE
                yield Greeted(is_new, list(unheard), fingerprint)
            case ["accepted"]:
                yield Accepted(self._confirm(message.number))
            case ["answer"]:
                yield Answered(message.number, message.body.decode(errors="replace"))

    def _confirm(self, count: int) -> int:
        before = self.unconfirmed_size
        while self.accepted < count and self._unconfirmed:
            self.accepted += 1
            self.unconfirmed_size -= len(self._unconfirmed.popleft().data) + OVERHEAD
        return before - self.unconfirmed_size
