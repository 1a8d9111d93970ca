"""From what a terminal would show to what a notebook can: text, colours and carriage returns."""

import re

# A control character and, after ESC, the rest of its sequence. Opening with a class makes it fast.
_SEQUENCE = re.compile(
    r"[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]"
    r"(?:(?<=\x1b)(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\a\x1b\n]{0,4000}(?:\a|\x1b\\)|[ -/]*[0-~]))?"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,100}[ -/]?|[\]P^_X][^\a\x1b\n]{0,4000}\x1b?|[ -/]?)\Z")
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_TO_LINE_START = re.compile(r"\x1b\[[01]?G|\x1b\[[0-9]{3,}D")
_FULL_SCREEN = re.compile(r"\x1b\[\?(?:1049|1047|47)h|\x1b\[[1-9][0-9]+;[0-9]+H")
_WIDEST = 1000


def plain(text: str) -> str:
    """The last line as it would look, without colours."""
    return _SEQUENCE.sub("", text).rpartition("\r")[2]


class Cleaner:
    def __init__(self) -> None:
        self.saw_full_screen = False
        self._held = ""
        # Jupyter overwrites by characters, colour codes included, and so do we count.
        self._column = self._width = 0

    def clean(self, text: str) -> str:
        text, self._held = self._held + text, ""
        if "\x1b" in text and (unfinished := _UNFINISHED.search(text, max(len(text) - 4010, 0))):
            text, self._held = text[: unfinished.start()], unfinished[0]
        parts, done = [], 0
        for sequence in _SEQUENCE.finditer(text):
            if not _COLOUR.fullmatch(sequence[0]):
                parts.append(self._print(text[done : sequence.start()]))
                parts.append(self._print(self._imitate(sequence[0])))
                done = sequence.end()
        return "".join([*parts, self._print(text[done:])])

    def _imitate(self, sequence: str) -> str:
        self.saw_full_screen |= bool(_FULL_SCREEN.fullmatch(sequence))
        erased = " " * min(self._width - self._column, _WIDEST)
        if sequence == "\x1b[2K" or (sequence in ("\x1b[K", "\x1b[0K") and not self._column):
            blank, self._width = " " * min(self._width, _WIDEST), 0
            return blank and f"\r{blank}\r"
        if sequence in ("\x1b[K", "\x1b[0K"):
            return erased
        return "\r" if _TO_LINE_START.fullmatch(sequence) else ""

    def _print(self, text: str) -> str:
        _, newline, line = text.rpartition("\n")
        if newline:
            self._column = self._width = 0
        for index, stretch in enumerate(line.split("\r")):
            self._column = len(stretch) + (0 if index else self._column)
            self._width = max(self._width, self._column) if stretch.strip(" ") else self._width
        return text
