"""Refuses a cell that has one of IPython's magics. Bash would take it for a job's name, and go on."""

import re
from itertools import islice

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.shell.completion.words import is_complete

_TIME = "Write `time COMMAND`, or `time { ...; }` round several lines."
_SCRIPT = "Leave that line out: the cell is bash already."
INSTEAD = {
    "cd": "Write `cd FOLDER`, which lasts for later cells too.",
    "time": _TIME,
    "timeit": _TIME,
    "writefile": "Write `cat >FILE <<'EOF'`, then the text, and then a line with `EOF`.",
    "env": "Write `export NAME=value`, or `env` to list the variables.",
    "bash": _SCRIPT,
    "sh": _SCRIPT,
} | {name: f"Write `{name}` without the %." for name in ("pip", "conda", "pwd", "ls", "cat", "mkdir")}
_OTHERWISE = "This kernel's only magic is %agentcore, and its lines must come before the cell's bash."
_MAGIC = re.compile(rf"(?m)^[ \t]*%(%[a-z]+|agent[a-z]*|(?:{'|'.join(INSTEAD)})(?!\S))")


def refuse_stray_magic(script: str) -> None:
    for stray in islice(_MAGIC.finditer(script), 20) if "%" in script else ():
        if is_complete(script[: stray.start()].replace("\r\n", "\n")):
            advice = INSTEAD.get(stray[1].lstrip("%"), _OTHERWISE)
            raise UsageError(f"{stray[0].strip()} can't run there, so nothing ran. {advice}")
