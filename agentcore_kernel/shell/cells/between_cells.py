"""Notices and background output, kept in order until a cell is there to show them."""

from collections import deque

from agentcore_kernel.base.events import Background, Notice, Sink

KEPT_BYTES = 64 * 1024
KEPT_NOTICES = 20


class BetweenCells:
    def __init__(self) -> None:
        self._sink: Sink | None = None
        self._output = bytearray()
        self._omitted, self._is_of_cell = 0, False
        # Each with the count of bytes that came before it.
        self._notices: deque[tuple[int, Notice]] = deque(maxlen=KEPT_NOTICES)

    @property
    def holds_result(self) -> bool:
        return any(notice.is_result for _, notice in self._notices)

    def put(self, event: Background | Notice) -> None:
        if self._sink:
            self._sink(event)
        elif isinstance(event, Background):
            self._output += event.data
            self._is_of_cell |= event.is_of_cell
            excess = max(len(self._output) - KEPT_BYTES, 0)
            del self._output[:excess]
            self._omitted += excess
        else:
            self._notices.append((self._omitted + len(self._output), event))

    def show_in(self, sink: Sink | None) -> None:
        """From now on, events go straight to the sink, or are kept if there is none."""
        self._sink = sink
        if sink:
            self.flush(sink)

    def flush(self, sink: Sink) -> None:
        while self._notices and self._notices[0][0] <= self._omitted:
            sink(self._notices.popleft()[1])
        if self._omitted:
            sink(Notice(f"{self._omitted:,} earlier bytes of background output are left out."))
        shown = 0
        for position, notice in [*self._notices, (self._omitted + len(self._output), None)]:
            if data := self._output[shown : position - self._omitted]:
                sink(Background(bytes(data), self._is_of_cell))
            shown = position - self._omitted
            if notice:
                sink(notice)
        self._notices.clear()
        self._output.clear()
        self._omitted, self._is_of_cell = 0, False
