"""Bash text: quoting, marks, and the lines that load our scripts into a shell at its prompt."""

import base64
import re
from functools import cache
from importlib.resources import files

CLEAR_LINE = b"\x15"

# A terminal in line mode holds 4096 bytes.
_LINE = 2000
_UNSAFE = re.compile(rb"[^ -~]|['\\!]")


def quote(text: str | bytes) -> str:
    """One bash word of plain ASCII."""
    data = text.encode(errors="surrogateescape") if isinstance(text, str) else text
    return "$'" + _UNSAFE.sub(lambda match: b"\\x%02x" % match[0][0], data).decode() + "'"


def call(function: str, *arguments: str | bytes | int) -> str:
    words = (str(word) if isinstance(word, int) else quote(word) for word in arguments)
    return " ".join([f"\\__ack_{function}", *words])


def spell_mark(token: str, body: str) -> bytes:
    """A mark is an escape sequence that no terminal shows."""
    return f"\x1b]7770;{token};{body}\a".encode()


def loading_lines(package: str, then: str) -> bytes:
    """Safe to type again after any part was lost: the lines are inert until all have arrived."""
    script = (
        "__ack_b=$(\\shopt -p extglob expand_aliases || :); \\shopt -s extglob; \\shopt -u expand_aliases\n"
        f'{_source(package)}\\eval "$__ack_b"; \\unset __ack_b; {then}'
    )
    encoded = base64.b64encode(script.encode())
    return b"".join(
        [
            CLEAR_LINE,
            b" \\unset HISTFILE; \\set +o history +o emacs +o vi +H; \\history -c; __ack_b=\n",
            *(b"__ack_b+=%b\n" % encoded[start : start + _LINE] for start in range(0, len(encoded), _LINE)),
            b'((${#__ack_b} != %d)) || \\eval "$(\\printf %%s "$__ack_b" | \\base64 -d)"\n' % len(encoded),
        ]
    )


@cache
def _source(package: str) -> str:
    """The scripts in the package's `bash` folder. They only define functions, so any order will do."""
    scripts = (each for each in files(package).joinpath("bash").iterdir() if each.name.endswith(".bash"))
    source = "".join(sorted(script.read_text("ascii") for script in scripts))
    return re.sub(r"(?m)^ *(#.*\n|\n)?", "", source)
