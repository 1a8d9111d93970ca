"""The control characters and escape sequences in a terminal's output."""

import re

# A control character other than tab and line feed and, after ESC, the rest of its sequence.
# Opening with a class makes it fast.
SEQUENCE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"
    r"(?:(?<=\x1b)(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\a\x1b\n]{0,4000}(?:\a|\x1b\\)|[ -/]*[0-~]))?"
)
COLOUR = re.compile(r"\x1b\[([0-9;:]*)m")

_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,100}[ -/]?|[\]P^_X][^\a\x1b\n]{0,4000}\x1b?|[ -/]?)\Z")


def split_unfinished(text: str) -> tuple[str, str]:
    """Parts text from a sequence at its end that has not all arrived."""
    unfinished = _UNFINISHED.search(text, max(len(text) - 4010, 0))
    return (text[: unfinished.start()], unfinished[0]) if unfinished else (text, "")


def only_colours(text: str) -> str:
    return SEQUENCE.sub(lambda found: found[0] if COLOUR.fullmatch(found[0]) else "", text)


def plain(line: str) -> str:
    """What was last written on a line, without colours."""
    stretches = (SEQUENCE.sub("", stretch) for stretch in reversed(line.split("\r")))
    return next(filter(None, stretches), "")


def printable(text: str) -> str:
    """For a name: one line, in which each character that doesn't print is spelled as in Python."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
