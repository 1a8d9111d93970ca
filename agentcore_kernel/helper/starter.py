"""The bash text that starts a helper."""

from functools import cache

from agentcore_kernel.base.bash_text import quote, source_of


@cache
def helper_command(path: str) -> str:
    """It runs until the helper ends. `path` is a bash word for the PATH with its tools.

    The new bash gets none of the shell's variables, functions or options, and nothing shows in `ps`.
    """
    script = quote(f"{source_of(__package__)}__ack_dispatch\n")
    values = f'"$BASH" {path} "${{HOME-}}" "${{TMPDIR-}}"'
    given = f"\\builtin printf 'BASH=%q PATH=%q HOME=%q TMPDIR=%q\\n%s' {values} {script}"
    return f"(exec -c -a agentcore-helper \"$BASH\" -c 'source /dev/fd/3' 3< <({given}))"
