"""Which of the scripts in `bash` goes where. bash/state.bash explains them."""

import re
from functools import cache
from importlib.resources import files
from shlex import quote

from agentcore_kernel.base.bash_text import call, source_of

_FEEDER = ("feeder", "readers")
_BOOT = ("boot", "journal")
_LIBRARY = (
    "state", "start", "gate", "splitting", "pieces", "cell", "settings", "environment",
    "endings", "interrupts", "traps", "jobs", "exec", "revive", "display",
)  # fmt: skip
# The library is parsed in the midst of the user's settings, so it sets some aside, and puts them back.
_OURS = r"""\builtin declare -g +ilu SHELLOPTS BASHOPTS || \builtin :
\builtin local '__ack_theirs='
\builtin shopt -q expand_aliases && __ack_theirs='builtin shopt -s expand_aliases'
\builtin test -o posix && __ack_theirs="builtin set -o posix; $__ack_theirs" && \builtin set +o posix
\builtin test -o allexport && __ack_theirs="builtin set -a; $__ack_theirs" && \builtin set +a
\builtin shopt -u expand_aliases"""
_THEIRS = 'builtin eval "$__ack_theirs"'


def boot_script(token: str, *, journal: bool) -> str:
    return (
        "__ack_b=$(\\shopt -p expand_aliases || :); \\shopt -u expand_aliases\n"
        f'{_definitions()}\\eval "$__ack_b"; \\unset __ack_b; '
        "\\builtin printf '\\e]7770;vm;'; \\__ack_print_fingerprint; \\builtin printf '\\a'; "
        + call("boot", token, "journal" if journal else "no")
    )


def with_completion(code: str) -> str:
    """Its functions come with each request, for the subshell that answers it."""
    script = f"{source_of(__package__, 'completion')}{code}"
    return f"\\builtin shopt -u expand_aliases; \\builtin eval {quote(script)}"


@cache
def _definitions() -> str:
    stand_ins = files(__package__).joinpath("stand_ins.py").read_text("ascii")
    at_boot = source_of(__package__, *_BOOT)
    at_boot += f"__ack_spell_stand_ins() {{ __ack_script={quote(stand_ins)}; }}\n"
    library = source_of("agentcore_kernel.helper", "login", "fingerprint") + source_of(__package__, *_LIBRARY)
    names = " ".join(re.findall(r"(?m)^(__ack_\w+)\(\)", at_boot + library))
    library += f"__ack_spell_feeder() {{ __ack_script={quote(source_of(__package__, *_FEEDER))}; }}\n"
    # It is defined last and unset first, so it shows whether all of the library is there.
    library += f"__ack_unload() {{ builtin unset -f __ack_unload __ack_spell_feeder {names}; }}\n"
    text = quote(f"{_OURS}\n{library}{_THEIRS}")
    # In a function, so that the shell keeps its positional parameters.
    load = '__ack_b() { builtin eval "$__ack_library"; }; __ack_b; builtin unset -f __ack_b'
    return f"{source_of(__package__, 'resident')}{at_boot}__ack_library={text}\n{load}\n"
