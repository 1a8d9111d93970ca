"""Terminal output as text with LF line ends."""

import codecs
import re


class TextDecoder:
    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def decode(self, data: bytes, final: bool = False) -> str:
        text = (self._held + self._decoder.decode(data, final)).replace("\r\n", "\n")
        # Each further terminal on the way, as under ssh or sudo, adds another CR.
        if "\r\n" in text:
            text = re.sub(r"(?<!\r)\r++\n", "\n", text)
        kept = text if final else text.rstrip("\r")
        self._held = text[len(kept) :][:8]
        return kept
