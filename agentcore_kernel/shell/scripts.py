"""Bash text: quoting, and the lines that load our scripts into a shell at its prompt."""

import re
from functools import cache
from importlib.resources import files

CLEAR_LINE = b"\x15"
CELL_SCRIPTS = ("gate", "cell", "traps", "revive", "journal", "display", "files", "assist", "start")

# A terminal in line mode holds 4096 bytes, and an escaped character takes two here.
_CHUNK = 900
_UNSAFE = re.compile(rb"[^ -~]|['\\!]")


def quote(text: str | bytes) -> str:
    """One bash word of plain ASCII."""
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return "$'" + _UNSAFE.sub(lambda match: b"\\x%02x" % match[0][0], data).decode() + "'"


def call(function: str, *arguments: str | bytes | int) -> str:
    words = (str(word) if isinstance(word, int) else quote(word) for word in arguments)
    return " ".join([f"\\__ack_{function}", *words])


def boot_lines(token: str, journal: bool) -> bytes:
    return _load(CELL_SCRIPTS, call("boot", token, "journal" if journal else "no"))


def control_lines() -> bytes:
    # TMOUT ends a control shell whose owner has vanished.
    return _load(("control",), "set +efuxC; unset PROMPT_COMMAND PS0 IFS; PS1= TMOUT=600")


def _load(names: tuple[str, ...], then: str) -> bytes:
    """Safe to type again after any part was lost: nothing runs unless all of it arrived."""
    size, appends = _appends(names)
    return (
        CLEAR_LINE
        + (
            " \\unset HISTFILE; \\set +o history +o emacs +o vi +H; \\history -c; __ack_b=\n"
            f"{appends}"
            f"if ((${{#__ack_b}} == {size})); then __ack_o=$(\\shopt -p extglob expand_aliases || :); "
            '\\shopt -s extglob; \\shopt -u expand_aliases; \\eval "$__ack_b"; \\eval "$__ack_o"; '
            f"\\unset __ack_b __ack_o; {then}; fi\n"
        ).encode()
    )


@cache
def _appends(names: tuple[str, ...]) -> tuple[int, str]:
    source = "".join(files(__package__).joinpath(f"bash/{name}.bash").read_text("ascii") for name in names)
    code = re.sub(r"(?m)^ *(#.*\n|\n)?", "", source)
    chunks = (code[start : start + _CHUNK] for start in range(0, len(code), _CHUNK))
    escapes = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n"})
    return len(code), "".join(f"__ack_b+=$'{chunk.translate(escapes)}'\n" for chunk in chunks)
