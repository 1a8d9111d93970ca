"""Terminal output as text with LF line ends."""

import codecs
import io
import re


class TextDecoder:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def decode(self, data: bytes, final: bool = False) -> str:
        text = self._held + self._decoder.decode(data, final)
        kept = text if final else text.rstrip("\r")
        self._held = text[len(kept) :][:8]
        # Several times faster than the pattern, but it takes a lone CR for a line end too.
        lines = io.IncrementalNewlineDecoder(None, translate=True)
        translated = lines.decode(kept, final=True)
        if lines.newlines in (None, "\n", "\r\n", ("\n", "\r\n")):
            return translated
        # Each further terminal on the way, as under ssh or sudo, adds another CR.
        return re.sub(r"(?<!\r)\r++\n", "\n", kept)
