"""Generated cells give the output and status that they give in a real interactive bash."""

import os
import random
import subprocess

import pytest

from agentcore_kernel import Shell
from support import IMAGES

OPTIONS = ["set -e", "set +e", "set -E", "set +E", "set -T", "set -u", "set -o pipefail", "set -a"]
OPTIONS += ["shopt -s inherit_errexit", "shopt -s extglob", "set -- one two", "IFS=:"]
HANDLERS = {
    "ERR": ['echo "err $? ${PIPESTATUS[*]}"', "echo err; exit 9", 'echo "at $BASH_COMMAND"', ""],
    "DEBUG": ["((++steps))"],
    "RETURN": ["echo back"],
    "USR1": ['echo "it\'s usr1"'],
}
PLAIN = ["true", "false", "(exit 3)", "echo word", "n=$(exit 4)", "true | false", "(exit 5) | true"]
PLAIN += ['echo "$? ${PIPESTATUS[*]}"', 'echo "${steps-} $# $n"', "[[ -o errtrace ]]", "cat /no 2>&-"]
PLAIN += ["# alias a=b; exec bash; stty", "trap -p USR1 && :", "cat <<E\n$n\nE"]
SHAPES = ["( {} )", "{{ {} }}", 'echo "$( {} )"', "{{ {} }} | cat", "{{ {} }} || echo or", "! {{ {} }}"]
SHAPES += ["if {} then echo yes; fi", "for i in 1 2; do {} done"]


class Writer:
    """Writes a cell, and the files that it sources."""

    def __init__(self, seed, folder):
        self._random, self._folder, self._names = random.Random(seed), folder, 0

    def cell(self):
        lines = []
        for _ in range(self._random.randint(3, 9)):
            lines.append(self._random.choice([self._setting, self._command, self._command])())
        return "n=0\n" + "".join(line + self._end(line) for line in lines) + 'echo "end $? ${steps-}"'

    def _end(self, line):
        return "\n" if "#" in line or "<<" in line else self._random.choice(["\n", "\n", "; "])

    def _setting(self):
        signal = self._random.choice(["ERR", "ERR", *HANDLERS])
        handler = self._random.choice(HANDLERS[signal]).replace("'", "'\\''")
        choices = [self._random.choice(OPTIONS), f"trap '{handler}' {signal}"] * 3
        return self._random.choice([*choices, f"trap - {signal}", "trap -p ERR DEBUG USR1"])

    def _command(self, depth=0):
        kind = self._random.choice(["plain", "plain", "shape", "function", "file"]) if depth < 2 else "plain"
        if kind == "plain":
            return self._random.choice(PLAIN)
        body = (
            "".join(f"{self._command(depth + 1)}\n" for _ in range(2)) + self._random.choice(PLAIN[:7]) + "\n"
        )
        self._names += 1
        if kind == "function":
            return f"f{self._names}() {{ {body} }}; f{self._names}"
        if kind == "file":
            (path := self._folder / f"file{self._names}").write_text(body)
            return f". {path}"
        return self._random.choice(SHAPES).format(body)


def in_real_bash(bash, code):
    """The first line gives it a terminal's defaults that a pipe lacks."""
    done = subprocess.run(
        [bash, "--norc", "--noediting", "-i"],
        input=f"unset HISTFILE; set +H\n{code}\n",
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env={"PATH": os.environ["PATH"]},
        start_new_session=True,
        check=False,
    )
    return done.stdout, done.returncode


RESET = "trap - ERR DEBUG RETURN USR1; set +aeuET +o pipefail --; shopt -u inherit_errexit; unset steps IFS"
RESET += "; unset -f f{1..40}; exec 2>/dev/null"


@pytest.mark.every_image
def test_generated_cells_do_what_they_do_in_bash(image, service, subtests, tmp_path, request):
    with Shell() as shell:
        shell.run("exec 2>/dev/null")
        for seed in range(request.config.getoption("--cells")):
            code = Writer(f"{image} {seed}", tmp_path).cell()
            result = shell.run(code, timeout=30)
            with subtests.test(seed=seed):
                expected = in_real_bash(IMAGES[image].get("bash", "bash"), code)
                assert (result.output, result.exit_code) == expected, code
            shell.run(RESET, timeout=30)
