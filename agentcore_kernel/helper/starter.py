"""The bash text that starts a helper."""

from functools import cache

from agentcore_kernel.base.bash_text import quote, source_of


@cache
def helper_command(path: str, login: str) -> str:
    """It runs until the helper ends. Both arguments are bash words.

    `path` has its tools, and `login` is the environment for processes that have no cells' shell.
    The new bash gets none of the shell's variables, functions or options, and nothing shows in `ps`.
    """
    script = quote(f"{source_of(__package__)}__ack_dispatch\n")
    values = f'"$BASH" {path} "${{HOME-}}" "${{TMPDIR-}}" {login}'
    given = f"\\builtin printf 'BASH=%q PATH=%q HOME=%q TMPDIR=%q login=%q\\n%s' {values} {script}"
    return f"(exec -c -a agentcore-helper \"$BASH\" -c 'source /dev/fd/3' 3< <({given}))"


def login_command() -> str:
    """For a shell of its own, at the prompt."""
    login = '"$(__ack_export_defaults 2>/dev/null; __ack_print_environment)"'
    exports, helper = source_of(__package__, "login"), helper_command('"$PATH"', login)
    return f"\\set +aeuxC; \\shopt -u expand_aliases\n{exports}{helper}; \\exit"
