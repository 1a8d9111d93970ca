"""Whatever state a cell leaves, the next one runs, or fails within seconds and says why."""

import random
import re

import pytest

from agentcore_kernel import AgentCoreError, Shell, ShellLostError
from support import SESSION, eventually
from support.steps import check, has

# Those that bash reads though it doesn't set them, and some that scripts are fond of.
UNSET = "BASH_COMPAT BASH_ENV BASH_REMATCH BASH_XTRACEFD CDPATH COMP_WORDS FUNCNAME FUNCNEST GLOBIGNORE"
UNSET += " HISTFILE IGNOREEOF LANG LC_ALL LC_CTYPE MAPFILE OLDPWD OPTARG PIPESTATUS POSIXLY_CORRECT"
UNSET += " PROMPT_COMMAND PS0 PS3 REPLY TMOUT TMPDIR data file kind line name path start"
VALUES = ["IFS=", "IFS=$'\\n\\t'", "IFS=0123456789#;", "unset IFS", "PATH=/nowhere", "TMOUT=1", "LC_ALL=C"]
VALUES += ["FUNCNEST=1", "FUNCNEST=2", "FUNCNEST=5", "unset LINENO BASHPID 2>&-", "PS1='x> '", "set -u"]
ATTRIBUTES = ["-r", "-r", "-r", "-x", "-i", "-l", "-u", "-a", "-A", "-t", "-n", "-rx"]
BEGINNING = "kept=yes; f() { echo f; }; alias a='echo a'; cd /usr"


def check_that_all_works(shell):
    check(shell, 'echo "$kept"; (exit 3)', "yes\n", 3)
    check(shell, "f\nalias b=a\nb\n: ${none:?}\necho no", re.compile(r"\Af\na\n.*none.*\n\Z"), 1)
    check(shell, f"# {'x' * 20_000}\ntrap 'echo e' ERR; false; trap - ERR; exit 4\necho no", "e\n", 4)
    check(shell, "display -t json <<<[1] ", "")
    assert shell.exec("pwd").stdout == "/usr\n"


def every_name(shell):
    names = {*shell.run("compgen -v").output.split(), *UNSET.split()}
    # With an attribute on these, bash itself complains after each command.
    return sorted(name for name in names - {"_", "LINES", "COLUMNS"} if not name.startswith("__ack_"))


@pytest.mark.every_image
def test_generated_states_cost_no_cell(image, subtests, request):
    for seed in range(request.config.getoption("--cells") // 3):
        with subtests.test(seed=seed), Shell(session_id=SESSION) as shell:
            pick = random.Random(f"{image} {seed}")
            lines = pick.sample(VALUES, 2)
            for name in pick.sample(every_name(shell), 20):
                lines.append(f"declare {pick.choice(ATTRIBUTES)} {name} 2>/dev/null")
            print(*lines, sep="\n")
            shell.run(BEGINNING)
            shell.run("\n".join(lines))
            check_that_all_works(shell)


@pytest.mark.every_image
def test_every_variable_may_be_read_only_and_stays_so(image, shell):
    shell.run(f"{BEGINNING}; sleep 60 &")
    check(shell, f"readonly {' '.join(every_name(shell))}", "")
    check_that_all_works(shell)
    check(shell, "jobs; kill %1; (IFS=x) 2>/dev/null", has("Running"), 1)


@pytest.mark.parametrize("state", ["FUNCNEST=1", "FUNCNEST=5", "readonly FUNCNEST=2"])
def test_a_small_limit_on_nesting_holds_for_the_users_functions_only(image, shell, state):
    check(shell, f"{BEGINNING}; {state}", "")
    check_that_all_works(shell)
    check(shell, "deep() { deep; }; deep", has(f"level exceeded ({state[-1]})"), 1)
    check(shell, "set -e; g() { false; }; g; echo no", "", 1)
    check(shell, 'echo "$kept $FUNCNEST"', f"yes {state[-1]}\n")


@pytest.mark.parametrize("state", ["alias '{'=false", "readonly ${!__ack@}"])
def test_a_shell_that_cannot_start_a_cell_is_repaired(image, shell, state):
    shell.run(BEGINNING)
    with pytest.raises(AgentCoreError, match="kept the cell from running"):
        shell.run(f"{state}\n: >~/ran", timeout=20)
        pytest.fail(shell.run("ls ~").output)
    check(shell, 'echo "$kept $PWD"\nf; a', "yes /usr\nf\na\n")


@pytest.mark.parametrize(
    "state",
    ["set -r", "enable -n builtin enable", "ulimit -n 20", "builtin trap 'read </dev/tty' CHLD"],
)
def test_a_shell_that_cannot_go_on_is_replaced(image, shell, state):
    # The end may come during the cell, after it, or during the next.
    try:
        said = " ".join(shell.run(state, timeout=25).notices + shell.run("true", timeout=25).notices)
    except ShellLostError as error:
        said = str(error)
    assert "no progress" in said
    check(shell, "echo new", "new\n")


def test_children_inherit_nothing_that_holds_the_users_data(image, shell):
    shell.run("export SECRET=hunter2")
    code = """# hunter2
    env -i "$BASH" -c 'for file in /proc/self/fd/*; do
        ((${file##*/} < 3)) || [[ -c $file || ! -e $file ]] || echo "${file##*/}"; done'"""
    check(shell, code, "")
    shell.run("alias x=y")
    check(shell, f"alias x=z\n{code}", "")


@pytest.mark.parametrize("between", ["", "set -x; set +x\n", "alias x=y\nsleep 0.2\n", "sleep 0.2\n"])
def test_a_job_can_be_waited_for_by_its_number(image, shell, between):
    # Whether the job has ended by the next line is a matter of chance.
    for _ in range(1 if "sleep" in between else 20):
        result = shell.run(f"true | (exit 5) &\n{between}wait %1")
        assert (result.exit_code, "Exit" in result.output) == (5, False)


def test_little_of_ours_shows_among_the_users_functions(image, shell):
    for code in ["", "trap : USR1; display -t json <<<[1]", "alias x=y\nexit"]:
        shell.run(code)
        assert len(shell.run("trap - USR2; declare -F").output.splitlines()) <= 10
        assert len(shell.run("set").output.splitlines()) <= 200


def test_descriptors_that_scripts_choose_are_theirs(image, shell):
    numbers = [*range(3, 30), *range(60, 70), 99, 200]
    shell.run("; ".join(f"exec {number}>>~/log" for number in numbers))
    check(shell, "".join(f"echo >&{number}\n" for number in numbers) + "mapfile a <~/log", "")
    check(shell, "echo ${#a[@]}", f"{len(numbers)}\n")


def test_output_that_passes_through_a_logger_stays_with_its_cell(image, shell):
    shell.run("exec > >(cat)")
    for _ in range(10):
        check(shell, "echo a; echo b", "a\nb\n")
    check(shell, "set -e; echo why; false", "why\n", 1)


def test_a_shell_that_is_busy_with_a_trap_between_cells_is_waited_for(service, shell):
    shell.run("kept=yes; trap ': >~/begun; sleep 8' USR1")
    shell.run("(until [[ -e ~/go ]]; do sleep 0.02; done; kill -USR1 $$) &")
    (service.home / "go").touch()
    eventually((service.home / "begun").exists)
    check(shell, "echo $kept", "yes\n")


def test_a_jobs_number_never_gives_the_status_of_another(image, shell):
    shell.run("true &\nsleep 0.2")
    for code in [
        "false & sleep 0.2; wait %1",
        "false & sleep 0.2\nwait %1",
        "false &\nsleep 0.2\ntrue &\nsleep 0.2\nwait %1",
    ]:
        assert shell.run(code).exit_code != 0, code
        shell.run("wait\ntrue &\nsleep 0.2\n[[ $BASH_VERSION != 5.3* ]] || wait")


def test_a_child_trap_counts_only_the_users_children(image, shell):
    check(shell, "trap '((++n))' CHLD; n=0\nsleep 9 &\nsleep 9 &\necho $n; trap - CHLD; kill %1 %2", "0\n")


@pytest.mark.parametrize("name", ["FUNCNAME", "BASHPID", "LINENO", "BASH_COMMAND", "PIPESTATUS"])
def test_one_of_bashs_own_variables_may_be_replaced_by_an_export(shell, name):
    shell.run(f"kept=yes; unset {name}; export {name}=a")
    assert shell.exec("echo ok", timeout=10).stdout == "ok\n"
    check(shell, "echo $kept", "yes\n")
