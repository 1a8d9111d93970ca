"""What of the VM's output may reach the user's own terminal, and how to undo it. No I/O.

A terminal obeys sequences that write the clipboard, read files and print. So only those that draw pass.
"""

import codecs
import re

_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\a\x1b]*(?:\a|\x1b\\)?|[ -/]*[0-~])?|[\x80-\x9f]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]P^_X][^\a\x1b]*\x1b?|[ -/]*)\Z")
_HARMLESS = re.compile(
    r"""(?x)\x1b(?:
        \[[0-?]*[ -/]*[@-hj-su-~]  # all but the printer's, and the window's
        | \[(?:1[468]|2[23][0-9;]*)t  # the window's size, and its stack of titles
        | \](?:[012];|1[0-2];\?|8;[^;\0-\x1f]*;(?=https?:|[\a\x1b]))  # a title, a colour's value, a web link
          [^\0-\x1f\x7f-\x9f]{0,2000}(?:\a|\x1b\\)
        | [ -/]+[0-~] | (?![\[\]P^_X])[0-~]
    )"""
)
_LONGEST = 4000
_MODE = re.compile(r"\x1b\[\?([0-9;]+)([hl])")
_SECOND_SCREEN = {"47", "1047", "1049"}
# Line wrap and the cursor. The others are the cursor's keys, the mouse, pastes, reports and the like.
_USUALLY_ON = {"7", "25"}
_MODES = {*_USUALLY_ON, *_SECOND_SCREEN, "1", "5", "6", "9", "66", "69", "2004", "2026", "2031", "2048"}
_MODES |= {"1000", "1001", "1002", "1003", "1004", "1005", "1006", "1015", "1016"}
# The scroll region, insertion, colours, the character set and the keypad.
_RESET = "\x1b7\x1b[r\x1b8\x1b[4l\x1b[0m\x1b(B\x0f\x1b>"
# Not every terminal knows these, so each is undone only if it was used: the cursor's shape, and keys' codes.
_UNDOING = {
    re.compile(r"\x1b\[[0-9]* q"): "\x1b[0 q",
    re.compile(r"\x1b\[>4[0-9;]*m"): "\x1b[>4m",
    re.compile(r"\x1b\[[>=][0-9;]*u"): "\x1b[<99u\x1b[=0u",
}


class GuestScreen:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._changed_modes: set[str] = set()
        self._undoing: set[str] = set()

    @property
    def is_full_screen(self) -> bool:
        return bool(self._changed_modes & _SECOND_SCREEN)

    def pass_on(self, data: bytes) -> str:
        """It ends between sequences, so that words of our own may follow."""
        text, self._unfinished = self._unfinished + self._decoder.decode(data), ""
        if found := _UNFINISHED.search(text):
            text, self._unfinished = text[: found.start()], found[0][:-1][:_LONGEST] + found[0][-1]
        return _SEQUENCE.sub(self._judge, text)

    def below_cursor(self, note: str) -> str:
        """Draws a line that the same call with no text takes away again."""
        room = "\x1bD\x1b[A" if note and not self.is_full_screen else ""
        return f"{room}\x1b7\x1b[B\r\x1b[0m\x1b[K\x1b[7m{note}\x1b8"

    def restoration(self) -> str:
        modes = (f"\x1b[?{mode}{'h' if mode in _USUALLY_ON else 'l'}" for mode in sorted(self._changed_modes))
        return "".join([*self._undoing, *modes, _RESET])

    def _judge(self, found: re.Match[str]) -> str:
        if not _HARMLESS.fullmatch(sequence := found[0]):
            return ""
        if change := _MODE.fullmatch(sequence):
            for mode in _MODES.intersection(change[1].split(";")):
                is_usual = (change[2] == "h") == (mode in _USUALLY_ON)
                (self._changed_modes.discard if is_usual else self._changed_modes.add)(mode)
        elif sequence[2:3] in ">=" or sequence[-1] == "q":
            self._undoing.update(undo for use, undo in _UNDOING.items() if use.fullmatch(sequence))
        return sequence
