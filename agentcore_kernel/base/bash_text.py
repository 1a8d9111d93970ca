"""Bash text: quoting, marks, and the lines that load our scripts into a shell at its prompt."""

import base64
import re
from functools import cache
from importlib.resources import files

from agentcore_kernel.base.errors import UsageError

CLEAR_LINE = b"\x15"
# Any shell answers this line, and most answer it with a mark. csh says that it has no such variable.
WHICH_BASH = CLEAR_LINE + b""" \\printf '\\033]7770;bash;%s\\007' "$BASH_VERSION"\n"""
NEEDS_BASH = "The profile must end at the prompt of bash 4.4 or later."
WRONG_SHELL = f"The VM's login profile ends in another shell. {NEEDS_BASH}"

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
    return mark_opening(token) + f"{body}\a".encode()


def mark_opening(token: str) -> bytes:
    return f"\x1b]7770;{token};".encode()


def clean_code(text: str, kind: str) -> bytes:
    """A user's bash, without the byte order mark and line ends of Windows. `kind` is what to call it."""
    if not isinstance(text, str):
        raise UsageError("A command is one string of bash. `shlex.join` makes one from a list.")
    if "\0" in text:
        raise UsageError(f"The {kind} holds a NUL character, which bash can't. Write it as \\0 in printf.")
    return text.removeprefix("\ufeff").replace("\r\n", "\n").encode(errors="surrogatepass")


def is_variable(name: str) -> bool:
    return bool(re.fullmatch(r"(?!__ack_)[A-Za-z_][A-Za-z0-9_]*", name))


def check_variable(name: str, *values: str) -> None:
    if not is_variable(name):
        raise UsageError(f"{name!r} can't be the name of a bash variable.")
    if any("\0" in value for value in values):
        raise UsageError(f"{name} holds a NUL character, which a bash variable can't.")


def loading_lines(script: str) -> bytes:
    """Safe to type again after any part was lost: the lines are inert until all have arrived."""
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
def source_of(package: str, *names: str) -> str:
    """Those scripts of the package's `bash` folder, or all. They only define functions, in any order."""
    found = {each.name: each for each in files(package).joinpath("bash").iterdir()}
    scripts = [found[f"{name}.bash"] for name in names] or [
        found[name] for name in found if name.endswith(".bash")
    ]
    source = "".join(sorted(script.read_text("ascii") for script in scripts))
    return re.sub(r"(?m)^ *(#.*\n|\n)?", "", source)


def is_wrong_shell(greeting: bytes | bytearray) -> bool:
    """By its answer to WHICH_BASH."""
    return bool(re.search(rb"\x1b\]7770;bash;(?:\a|[0-3]\.|4\.[0-3]\.)|BASH_VERSION: Undefined", greeting))


def fingerprint_in(greeting: bytes | bytearray) -> bytes | None:
    return next(map(bytes, reversed(re.findall(rb"\x1b\]7770;vm;(\w+)\a", greeting))), None)
