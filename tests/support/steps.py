"""A step is a cell, its whole output (or a pattern to find in it), and its exit code if not 0."""

import re

ANY = re.compile("")


def has(text):
    return re.compile(re.escape(text))


def check(shell, code, output, exit_code=0):
    result = shell.run(code, timeout=30)
    said = f"{code[:200]!r} gave {result.output[:500]!r}, {result.exit_code}"
    assert output.search(result.output) if isinstance(output, re.Pattern) else result.output == output, said
    assert re.fullmatch(getattr(exit_code, "pattern", str(exit_code)), str(result.exit_code)), said
