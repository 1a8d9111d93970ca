"""Cells on each kind of VM. Only the tools that AWS promises are used."""

import re

import pytest

from agentcore_kernel import Shell, ShellLostError, UsageError
from support.steps import ANY, check, has

TEXT = [
    ("cd /usr; n=4; declare -A m=([k]=v); f() { echo $1$1; }; alias hi='echo hello'", ""),
    ("echo $PWD $n ${m[k]}; f a; hi", "/usr 4 v\naa\nhello\n"),
    ("set -- a 'b c'", ""),
    ("echo $# $2", "2 b c\n"),
    ("(exit 42)", "", 42),
    ("echo $?", "42\n"),
    ("printf abc", "abc"),
    ("cat <<'E'\n\ta\t!b \\n \\\\\nE", "\ta\t!b \\n \\\\\n"),
    ("printf %s '\x01\x03\x04\x11\x13\x15\x1a\x1c\x7f' | base64", "AQMEERMVGhx/\n"),
    ("x='" + "é" * 5000 + "'; echo ${#x}", "5000\n"),
    ("x='" + "\\" * 5001 + "'; echo ${#x}", "5001\n"),
    ("x=$(cat <<'E'\n" + ("y" * 99 + "\n") * 10_000 + "E\n); echo ${#x}; unset x", "999999\n"),
    ("\ufeffif true; then\r\n echo one\r\nfi\r\n", "one\n"),
    ("echo 'open", has("EOF"), re.compile("[12]")),
    ("echo $(", ANY, re.compile("[12]")),
    ("echo no; if true", re.compile(r"\Abash: .*syntax error"), re.compile("[12]")),
    ("echo no; }; { echo no", re.compile(r"\Abash: .*syntax error"), re.compile("[12]")),
    ("[[ -f a ]", re.compile(r"\A(?!(?s:.*)(`-f'|FUNCNEST))bash: .*syntax error"), re.compile("[12]")),
    ("echo no; echo @(x)", re.compile(r"\Abash: line 1: syntax error"), re.compile("[12]")),
    ("echo no &&", re.compile(r"\Abash: .*syntax error"), re.compile("[12]")),
    ("cat <<E", has("end-of-file"), re.compile("[12]")),
    ("cat <<E\nno end", has("end-of-file"), re.compile("[12]")),
    ("alias now='echo now'\nnow; shopt -s extglob\necho /@(usr)", "now\n/usr\n"),
    ("echo 'alias got=echo' >~/a; . ~/a\ngot it", "it\n"),
    ("n=0\n" + "((++n))\n" * 4500 + "echo $n", "4500\n"),
    ("cat; read x; echo $?", "1\n"),
    ("printf 'a\\r\\nb\\rc\\n'", "a\nb\rc\n"),
    ("printf '\\e]7770;x;idle;9;9;0;1:1;;/\\a'", "\x1b]7770;x;idle;9;9;0;1:1;;/\a"),
    ("sleep 0.01 & (exit 3) & wait $!; echo $?; wait; [[ $- == *m* ]]", "3\n"),
    ("return 3; echo no", "", 3),
    ("# only a remark", ""),
    ("mkdir -p ~/$'a\\nb;c\\a'; cd ~/a*c?; rm -r ~/a*c?; echo in", "in\n"),
    ("echo $PAGER; history", "cat\n"),
]

ENDINGS = [
    ("set -e; echo a; false; echo no", "a\n", 1),
    ("[[ $- == *e* ]] && echo on; false; echo no", "on\n", 1),
    ("false || echo or; ! true; if false; then :; fi; false && :; echo end", "or\nend\n"),
    ("f() { g; echo no; }; g() { (exit 7); echo no; }; f; echo no", "", 7),
    ("for i in 1 2; do echo $i; false; done", "1\n", 1),
    ("x=$(exit 5); echo no", "", 5),
    ("(false; echo no); echo no", "", 1),
    ("set -o pipefail; (exit 4) | cat; echo no", "", 4),
    ("echo 'false; echo no' >~/s; . ~/s; echo no", "", 1),
    ("eval 'false; echo no'; echo no", "", 1),
    ("set -u; echo $nope; echo no", re.compile(r"unbound variable\n\Z"), 1),
    ("echo ${nope:?why}\necho no", re.compile(r"why\n\Z"), 1),
    ("readonly r=1; r=2; echo no", re.compile(r"readonly variable\n\Z"), 1),
    ("echo $((1 / 0))\necho no", re.compile(r"division by 0.*\n\Z"), 1),
    ("if then", has("syntax error"), re.compile("[12]")),
    ("set +eu; false; echo on", "on\n"),
    ("f() { local -; set -e; false; echo no; }\nf\necho no", "", 1),
    ('f() { : "${1:?usage}"; }', ""),
    ("shopt -s nullglob # no alias\nf\necho no", re.compile(r"usage\n\Z"), 1),
    ("exit 3; echo no", "", 3),
    ("exit; echo no", "", 3),
    ("exit 0\necho no", ""),
    ("f() { while :; do exit 9; done; }; f\necho no", "", 9),
    ("(exit 2); echo $(exit 1)$?", re.compile(r"\A[12]\n\Z")),
    ("exit 257", "", 1),
    ("exit word", has("numeric"), 2),
    ("builtin exit 6\necho no", ANY, 6),
    ("command exit 5", ANY, 5),
    ("echo ${nope:?why}\necho no", re.compile(r"why\n\Z"), 1),
]

TRAPS = [
    ("trap 'echo err $?' ERR; (exit 3); echo on", "err 3\non\n"),
    ("false", "err 1\n", 1),
    ("set -e; f() { false; }; f; echo no", "", 1),
    ("set -E; f; echo no", "err 1\n", 1),
    ("set +eE; trap -p ERR; trap - ERR; false", "trap -- 'echo err $?' ERR\n", 1),
    ("trap 'echo int' INT; exit 4; echo no", "", 4),
    ("trap - INT; trap 'echo usr' USR1; kill -USR1 $$; echo on", "usr\non\n"),
    ("trap 'echo bye' EXIT; (trap 'echo sub' EXIT); echo on", "sub\non\n"),
    ("trap 'echo step' DEBUG", ""),
    ("echo a", "step\na\n"),
    ("trap - DEBUG", ANY),
    ("trap 'echo back' RETURN", ANY),
    ("trap - RETURN", ANY),
    ("set -x", ""),
    ("echo a", re.compile(r"\A\++ echo a\na\n\Z")),
    ("set +x", ANY),
]

# Each of these must leave the next cell working, with the state kept.
ABUSES = [
    "PS1='x> ' PS2=y PS0=z PS4=w",
    "PROMPT_COMMAND='echo hook'",
    "readonly PS1 PROMPT_COMMAND",
    "unset PS1 PROMPT_COMMAND HOME TERM",
    "PATH=/nowhere",
    "IFS=0123456789abcdef",
    "umask 777",
    "stty raw olcuc inlcr erase a </dev/tty",
    "exec </dev/null",
    "exec 0<&- 3>&- 4>/dev/null 9</dev/null",
    "exec 47>&- 46<&-",
    "set -o noclobber -o noglob -o allexport -o nounset -o pipefail -o physical -o keyword",
    "set -o posix",
    "set -o vi; set -o history -H",
    "set +m",
    "set -t",
    "shopt -s nullglob failglob nocasematch extdebug lastpipe xpg_echo",
    "shopt -u extglob expand_aliases interactive_comments sourcepath promptvars",
    "alias printf=false read=false source=false builtin=false eval=false trap=false set=false",
    "printf() { :; }; read() { :; }; source() { :; }; eval() { :; }; set() { :; }; local() { :; }",
    "builtin() { :; }; command() { :; }; unset() { :; }",
    "enable -n printf read source",
    "trap '' INT TERM CONT WINCH URG; trap 'echo x >/dev/null' CHLD",
    "builtin trap - ERR EXIT",
    "TMOUT=1 LC_ALL=C REPLY=1",
    "readonly REPLY TMOUT",
    'rm -rf "$__ack_journal"',
    "unset -f $(compgen -A function) 2>/dev/null",
    "mkdir ~/gone; cd ~/gone; rm -r ~/gone",
]


@pytest.mark.parametrize("steps", [TEXT, ENDINGS, TRAPS], ids=["text", "endings", "traps"])
def test_cells_run_as_written_and_keep_the_shell(image, shell, subtests, steps):
    shell.run("kept=yes; cd /usr")
    for step in steps:
        with subtests.test(step[0][:40].encode("unicode_escape").decode()):
            check(shell, *step)
    check(shell, "echo $kept", "yes\n")


def test_cells_run_when_no_file_can_be_written(image, shell):
    """As on a full disk, which only a cell can free."""
    shell.run("kept=yes; trap '' XFSZ; ulimit -f 0")
    check(shell, 'echo "$kept"; (exit 3)', "yes\n", 3)
    check(shell, f"# {'é' * 200_000}\necho $?\nexit 4\necho no", "3\n", 4)
    check(shell, "big=$(printf %0100000d 1); builtin exit 5", ANY, 5)
    check(shell, 'echo "$kept ${#big}"', "yes 100000\n")


def test_nothing_a_cell_does_breaks_the_next(image, subtests):
    for abuse in ABUSES:
        with subtests.test(abuse), Shell(session_id="s" * 33) as shell:
            shell.run(f"kept=yes; {abuse}", timeout=10)
            check(shell, 'echo "$kept"; (exit 3)', "yes\n", 3)
            check(shell, f"# {'x' * 20_000}\nexit 4\necho no", "", 4)
            check(shell, 'echo "$kept"', "yes\n")


def test_redirecting_the_shell_hides_output_but_not_the_status(image, shell):
    check(shell, "exec >~/log 2>&1; echo hidden", "")
    check(shell, "false", "", 1)
    check(shell, "exec >/dev/tty 2>&1; cat ~/log", "hidden\n")


@pytest.mark.parametrize("code", ["kill -9 $$", "exec sh -c 'exit 0'", "kill -HUP $$; sleep 5"])
def test_a_dead_shell_fails_its_cell_and_is_replaced(image, shell, code):
    shell.run("kept=yes; echo file >~/f")
    with pytest.raises(ShellLostError, match="lost"):
        shell.run(code)
    result = shell.run("echo [$kept]; cat ~/f")
    assert result.output == "[]\nfile\n"
    assert "new shell" in result.notices[0]


def test_exec_bash_ends_its_cell_and_later_cells_run_in_the_new_shell(image, shell):
    check(shell, "plain=1; export shared=2; cd /usr; exec bash; echo no", "")
    check(shell, "echo [$plain] $shared $PWD; false", "[] 2 /usr\n", 1)


def test_jobs_live_on_and_end_without_a_word_in_later_cells(image, shell):
    shell.run("cd; (until [[ -e go ]]; do sleep 0.01; done; exit 5) & short=$!")
    check(shell, ": >go; while kill -0 $short 2>/dev/null; do :; done", "")
    check(shell, "wait $short", "", 5)
    shell.run("sleep 60 & job=$!; until [[ $(</proc/$job/comm) == sleep ]]; do :; done")
    check(shell, "kill $job; wait $job 2>/dev/null", "", 143)


def test_a_job_that_is_killed_as_it_starts_is_not_taken_for_the_shell(image, shell):
    shell.run("trap ': >~/farewell' EXIT")
    code = "for i in {1..100}; do sleep 0.01 & kill $!; wait $!; echo $? >>~/statuses; done"
    shell.run(code, timeout=60)
    statuses = shell.run("cat ~/statuses").output.split()
    # Bash itself loses some of these signals, and then the job ends by itself.
    assert (len(statuses), set(statuses) - {"0"}) == (100, {"143"})
    check(shell, "[[ -e ~/farewell ]]", "", 1)


@pytest.mark.parametrize("journal", [True, False])
def test_cells_stay_out_of_the_history_file(service, journal):
    with Shell(stop_on_close=False, journal=journal) as shell:
        shell.run("HISTFILE=~/chosen; echo hello")
        shell.run("history -w; history -w ~/written")
        (process,) = (each.process for each in service.shells.values())
    # Bash writes the file as it exits.
    process.wait(30)
    saved = [path for path in service.home.iterdir() if path.name != ".bash_profile"]
    assert {path.name: path.read_text() for path in saved} == {"chosen": "", "written": ""}


@pytest.mark.parametrize(
    ("code", "cause"), [("x" * 16_000_001, "16 MB"), ("a\0b", "NUL")], ids=["big", "NUL"]
)
def test_an_impossible_cell_is_refused_before_connecting(service, code, cause):
    with Shell() as shell, pytest.raises(UsageError, match=cause):
        shell.run(code)
    assert not service.emulator.upgrades
