"""What we keep in the user's bash neither shows in their work nor breaks under it."""

import re

import pytest

from support.steps import ANY, check, has

SNAPSHOTS = [
    ("cd; A=1; f() { echo f; }; set >all; declare -p >variables; declare -f >functions", ""),
    ("A=2", ""),
    (". ./all 2>/dev/null; echo $A", "1\n"),
    (". ./variables 2>/dev/null; . ./functions; f; (exit 3)", "f\n", 3),
    ("bash -c \"$(declare -f); trap 'echo tidy' EXIT; exit 4; echo no\"", "tidy\n", 4),
    ("export -f $(compgen -A function); bash -c 'exit 5; echo no'", "", 5),
    ("export -nf $(compgen -A function)", ""),
    ("zebra=1\nset | while read; do [[ $REPLY != *zebr[a]* ]] || echo; done", "\n"),
    ("set -a; trap : ERR; false", "", 1),
    ("compgen -e __ack; set +a; trap - ERR", ""),
    ("unset -f $(compgen -A function); unset $(compgen -v __ack)", ANY),
    ("echo $A; exit 6\necho no", "1\n", 6),
    ("PROMPT_COMMAND='hook; other'", ""),
    ("echo $PROMPT_COMMAND; unset PROMPT_COMMAND", "hook; other\n"),
]

ACROSS_CELLS = [
    ("true | (exit 4) | true", ""),
    ("echo ${PIPESTATUS[*]} last", "0 4 0 last\n"),
    ("echo $_", "last\n"),
    ("bind 'set bell-style none'", ""),
    ("exec <<<$'a\\nb'; read one\nalias x=y\nread two; echo $one$two", "ab\n"),
    ("before=(/proc/$$/fd/*)", ""),
    ("after=(/proc/$$/fd/*); echo $((${#after[@]} - ${#before[@]}))", "0\n"),
    ("set -e -- a b; v=outer; f() { local v=inner; false; }; f x; echo no", "", 1),
    ("set +e; echo $v $*", "outer a b\n"),
    ("trap 'echo usr' USR1; declare n=1; builtin exit 3", ANY, 3),
    ("kill -USR1 $$; echo $n", "usr\n1\n"),
    ("plain=1; exec $BASH", ""),
    ("echo [$plain]", "[]\n"),
]

HANDLERS = [
    ("trap '[[ $BASH_COMMAND != rm* ]] || exit 7' DEBUG; kept=yes; rm -f x; echo no", "", 7),
    ("trap - DEBUG; echo $kept", "yes\n"),
    ("trap 'echo a' exit SIGint 10; trap -p 0 2 usr1", re.compile(r"\A(trap -- 'echo a' \w+\n){3}\Z")),
    ("trap 0 2 10; trap -p EXIT INT USR1", ""),
    ("trap -- '' ERR; trap -p ERR; trap ERR; trap -p ERR", "trap -- '' ERR\n"),
    ("trap 'exit 9' ERR; trap : DEBUG\n(exit 5) | false; echo no", "", 9),
    ("trap - DEBUG; false; echo no", "", 9),
    ("trap - ERR", ""),
    ("trap -l", has("SIGHUP")),
    ("trap : NOPE", has("invalid signal"), 1),
    ("trap 'echo err' ERR; f() { trap - ERR; }; f; false; trap - ERR", "err\n"),
    ("set -E; trap 'exit 1' ERR; echo 'false; echo no' >~/s; . ~/s; echo no", "", 1),
    ("(false; echo no); echo no", "", 1),
]

JOBS = [
    ("(until [[ -e ~/go ]]; do sleep 0.01; done) &", ""),
    ("printf a; : >~/go; while [[ -e /proc/$! ]]; do sleep 0.05; done; sleep 0.01; echo b", "ab\n"),
    ("(exit 3) & sleep 0.1; sleep 0.01; echo 42", "42\n"),
    ("sleep 9 | cat & sleep 0.1; kill %%; sleep 0.5; sleep 0.01; echo 42", "42\n"),
    ("echo '[1]+  Done                    only text'", "[1]+  Done                    only text\n"),
    ("sleep 9 & jobs; kill $!; wait", has("Running")),
]
SERIES = {"snapshots": SNAPSHOTS, "across cells": ACROSS_CELLS, "handlers": HANDLERS, "jobs": JOBS}


@pytest.mark.every_image
@pytest.mark.parametrize("name", SERIES)
def test_cells_do_what_they_do_at_a_prompt(image, shell, subtests, name):
    shell.run('bash() { "$BASH" "$@"; }')
    for step in SERIES[name]:
        with subtests.test(step[0][:60]):
            check(shell, *step)
