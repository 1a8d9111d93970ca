"""Git's format for a patch, and how one is shown. No I/O."""

import base64
import hashlib
import os
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from agentcore_kernel.base.sequences import printable
from agentcore_kernel.files.sync.matching import Matcher

CONTEXT = 3
COMMENT = "# "
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_UNSAFE = re.compile(rb'[^ -~]|["\\]')
_BINARY = re.compile(r"(?ms)^index \S+\nGIT binary patch\n.*?\n\n.*?\n\n")
_LENGTHS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
_COLOURS = {"+": "32", "-": "31", "@": "36"}


class Blob(NamedTuple):
    mode: str
    data: bytes

    @property
    def id(self) -> str:
        return hashlib.sha1(b"blob %d\0%b" % (len(self.data), self.data), usedforsecurity=False).hexdigest()


def spell_change(path: str, old: Blob | None, new: Blob | None) -> str:
    if old == new:
        return ""
    if old and new and old.mode[:2] != new.mode[:2]:
        return spell_change(path, old, None) + spell_change(path, None, new)
    names = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    before = old.data if old else b""
    after = new.data if new else b""
    head = f"diff --git {' '.join(names)}\n"
    if old and new:
        head += f"old mode {old.mode}\nnew mode {new.mode}\n" * (old.mode != new.mode)
    elif blob := old or new:
        head += f"{'new' if new else 'deleted'} file mode {blob.mode}\n"
    if before == after:
        return head
    if (lines := spell_difference(before, after)) is None:
        ids = "..".join(blob.id if blob else "0" * 40 for blob in (old, new))
        return f"{head}index {ids}\nGIT binary patch\n{_literal(after)}{_literal(before)}"
    # Git ends a name that has a space with a tab.
    ends = [
        name + "\t" * (" " in path) if blob else "/dev/null"
        for name, blob in zip(names, (old, new), strict=True)
    ]
    return f"{head}--- {ends[0]}\n+++ {ends[1]}\n{lines}"


def spell_difference(old: bytes, new: bytes) -> str | None:
    """Only the lines. None means that one of them is not text."""
    texts = _as_texts(old, new)
    return "".join(_hunks(*map(_LINE.findall, texts))) if texts else None


def as_comment(patch: str) -> str:
    """It can be read, and `git apply` passes over it."""
    return "".join(COMMENT + line for line in _LINE.findall(_without_binary(patch)))


def for_screen(patch: str) -> str:
    """Coloured, with binary data left out, and with nothing else that a terminal would act on."""
    lines, is_head = [], False
    for line in _without_binary(patch).split("\n")[:-1]:
        bare = line.removeprefix(COMMENT)
        is_head = bare.startswith("diff ") or (is_head and not bare.startswith("@"))
        text, colour = "\t".join(map(printable, line.split("\t"))), "1" if is_head else _COLOURS.get(bare[:1])
        lines.append(f"\x1b[{colour}m{text}\x1b[0m\n" if colour else f"{text}\n")
    return "".join(lines)


def _without_binary(patch: str) -> str:
    return _BINARY.sub("The file is binary.\n", patch)


def _quoted(name: str) -> str:
    data = os.fsencode(name)
    if name.isprintable() and not {'"', "\\"} & set(name):
        return name
    return '"' + _UNSAFE.sub(lambda match: b"\\%03o" % match[0][0], data).decode() + '"'


def _as_texts(*contents: bytes) -> list[str] | None:
    try:
        return None if any(b"\0" in data for data in contents) else [data.decode() for data in contents]
    except UnicodeError:
        return None


def _literal(data: bytes) -> str:
    packed = zlib.compress(data)
    pieces = (packed[start : start + 52] for start in range(0, len(packed), 52))
    lines = (f"{_LENGTHS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n" for piece in pieces)
    return f"literal {len(data)}\n{''.join(lines)}\n"


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    for steps in Matcher(old, new).get_grouped_opcodes(CONTEXT):
        yield f"@@ -{_span(steps[0][1], steps[-1][2])} +{_span(steps[0][3], steps[-1][4])} @@\n"
        for step, a, a_end, b, b_end in steps:
            lines = [(" " if step == "equal" else "-") + line for line in old[a:a_end]]
            for line in lines if step == "equal" else lines + [f"+{line}" for line in new[b:b_end]]:
                yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _span(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
