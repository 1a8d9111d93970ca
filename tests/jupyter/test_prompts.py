"""Cells that ask, and secrets."""

import base64
import os
import shlex
import sys
import time
from pathlib import Path

import pytest

from support import IMAGES, eventually
from support.page import Page

SECRET = "s3cr3t-'$(value)"


def test_a_command_that_waits_gets_a_box_with_its_prompt(kernel):
    kernel.out("cd; : >f")
    for code, answers, prompts, ending in [
        (
            "read -p 'A: ' a; read -sp 'B: ' b; echo $a${#b}",
            ["x", "yy"],
            [("A: ", False), ("B: ", True)],
            "x2\n",
        ),
        ("select x in one two; do echo $x; break; done", ["2"], [("#? ", False)], "two\n"),
        ("rm -i f; ls f*.none 2>/dev/null; [[ ! -e f ]] && echo gone", ["y"], None, "gone\n"),
        ("python3 -c 'print(input(\"N: \") * 2)'", ["é"], [("N: ", False)], "éé\n"),
        ("read; echo [$REPLY]", [""], [("", False)], "[]\n"),
        ("bash --norc; echo out", ["exit"], None, "out\n"),
    ]:
        reply = kernel.run(code, answers)
        assert (reply.status, reply.stdout[-len(ending) :]) == ("ok", ending), reply.shown
        asked = [(prompt["prompt"], prompt["password"]) for prompt in reply.prompts]
        assert asked == prompts if prompts else len(asked) == 1
        assert "yy" not in reply.shown
    assert kernel.run("printf working; sleep 0.7; sleep 0.7 | cat").prompts == []


def python_says(code):
    return f"{sys.executable} -c {shlex.quote(code)}"


POLL = (
    "import select; waits = select.{}(); waits.register(0, select.POLLIN); waits.poll(); print(input() * 2)"
)
RAW = "import sys, tty; tty.set{}(0); print(end='Say: ', flush=True); print(len(sys.stdin.readline()))"
# Each: the cell, the answers, whether their boxes are masked, and what the cell then shows.
DIALOGUES = [
    (f"{sys.executable} -q", ["6 * 7", "exit()"], False, "42"),
    (python_says("breakpoint(); print('on')"), ["p 6 * 7", "c"], False, "42"),
    ("sqlite3", ["select 6 * 7;", ".quit"], False, "42"),
    ("bash --norc", ["echo $((6 * 7))", "exit"], False, "42"),
    ("read -ep 'Name: '; echo ${#REPLY}", ["abc"], False, "3"),
    ("read -sep 'Say: '; echo ${#REPLY}", ["hunter2"], True, "7"),
    ("stty -echo; read -ep 'Password: '; echo ${#REPLY}", ["hunter2"], True, "7"),
    (python_says(RAW.format("cbreak")), ["hunter2"], True, "8"),
    (python_says(RAW.format("raw")), ["hunter2"], True, "8"),
    ("while read -sn1 c && [[ $c ]]; do p+=$c; printf '*'; done; echo ${#p}", ["hunter2"], True, "7"),
    (python_says(POLL.format("poll")), ["ab"], False, "abab"),
    (python_says(POLL.format("epoll")), ["ab"], False, "abab"),
    ("read -n1 -p 'Go? ' a; read -p 'Name: ' b; echo [$a,$b]", ["yes", "Kit"], False, "[y,Kit]"),
    ("read -n20 a; read b; echo [${#a},$b]", ["x" * 26, "Kit"], False, "[20,Kit]"),
    ("read -n2 -p 'Go? ' a; read -n9 -p 'Name: ' b; echo [$a,$b]", ["yes", "Kit"], False, "[ye,Kit]"),
]


@pytest.mark.parametrize("half", [0, 1])
def test_each_kind_of_reader_gets_the_box_that_suits_it(kernel, subtests, half):
    for code, answers, masked, shown in DIALOGUES[half::2]:
        with subtests.test(code):
            reply = kernel.run(code, answers)
            assert [prompt["password"] for prompt in reply.prompts] == [masked] * len(answers)
            assert (reply.status, shown in reply.shown, "hunter2" in reply.shown) == ("ok", True, False)


def test_a_prompt_shows_once(kernel):
    assert kernel.run("echo a; read -p 'Name? '; echo b", ["x"]).stdout == "a\nb\n"
    assert kernel.run("read -sp 'Key? '; echo; echo b", ["x"]).stdout == "b\n"
    reply = kernel.run("echo a; printf 'Late? '; sleep 1; read; echo b", ["x"])
    assert (Page(reply.messages).text, reply.prompts[0]["prompt"]) == ("a\nb", "Late? ")
    assert kernel.run("read -t 2 -p 'Unanswered? '; echo b").stdout == "Unanswered? b\n"


@pytest.mark.parametrize("second", ["read -p 'Wipe? '", "read -sp 'Wipe? '", "read -t 60 -p 'Wipe? '"])
def test_an_answer_reaches_only_the_question_that_its_box_showed(service, kernel, second):
    reply = kernel.start(f"read -t 3 -p 'Keep? '; : >~/late; {second}; echo ${{#REPLY}}")
    kernel.until(reply, lambda: reply.prompts)
    first = kernel.last_request()
    eventually((service.home / "late").exists)
    kernel.answer(first, "for the first")
    kernel.until(reply, lambda: len(reply.prompts) == 2 or reply.content)
    assert reply.prompts[1:] == [{"prompt": "Wipe? ", "password": "-s" in second}]
    kernel.answer(first, "for the first")
    kernel.answer(kernel.last_request(), "no")
    assert kernel.finish(reply).stdout.split()[-1] == "2"


def test_a_wait_that_cannot_be_seen_is_explained(kernel):
    reply = kernel.start("stty -echo; printf 'Say it: '; until read -t 0; do sleep 0.05; done")
    kernel.until(reply, lambda: "Input" in reply.stderr, 20)
    kernel.interrupt()
    assert kernel.finish(reply).prompts == []


def test_a_program_that_relays_the_terminal_is_not_taken_to_wait(kernel):
    """As `sudo` and `ssh` do."""
    assert kernel.run("script -qec 'sleep 2.5' /dev/null").prompts == []
    assert (
        kernel.run("script -qec 'printf a; sleep 2.5' /dev/null </dev/tty", allow_stdin=False).status == "ok"
    )


def test_the_box_is_masked_where_echo_is_unknown(service, kernel):
    service.behaviour.bare_image = True
    reply = kernel.run("read -p 'Key: ' key; echo ${#key}", ["hunter2"])
    assert (reply.prompts[0]["password"], reply.stdout) == (True, "7\n")


def test_a_late_answer_never_runs_as_a_command(service, kernel):
    reply = kernel.start("cd; read -p 'Quick: '")
    kernel.until(reply, lambda: reply.prompts)
    kernel.interrupt()
    kernel.finish(reply)
    kernel.client.input("touch ran")
    assert kernel.run("read -p 'Next: '; echo $REPLY", ["new"]).stdout == "new\n"
    kernel.run("read -n2 -p 'Two: '", ["ab; touch ran"])
    assert kernel.out("ls") == ""


def test_without_input_stdin_is_empty_and_the_terminal_fails(kernel):
    assert kernel.run("cat; read || echo end", allow_stdin=False).stdout == "end\n"
    assert "allows no input" in kernel.run("read </dev/tty", allow_stdin=False).error
    assert "allows no input" in kernel.run("%agentcore env ABSENT", allow_stdin=False).error


def test_the_status_widget_sends_a_line_and_end_of_file_while_a_cell_runs(service, kernel):
    service.behaviour.latency = 0.1
    kernel.out("%agentcore connect")
    reply = kernel.start("echo on; cat | rev")
    kernel.until(reply, lambda: reply.stdout)
    kernel.tell_widget(kernel.widget("status"), {"action": "send", "text": "abc"})
    kernel.tell_widget(kernel.widget("status"), {"action": "send", "text": None})
    assert kernel.finish(reply).stdout.endswith("cba\n")
    assert "abc" not in reply.shown

    reply = kernel.start("echo on; until read -t 0; do sleep 0.02; done")
    kernel.until(reply, lambda: reply.stdout)
    kernel.tell_widget(kernel.widget("status"), {"action": "send", "text": None})
    kernel.finish(reply)
    reply = kernel.run("read -rsp 'After an unread end of file: '; echo 1234", ["12"])
    assert (reply.prompts[0]["password"], reply.stdout[-5:]) == (True, "1234\n")


def test_a_secret_reaches_the_shell_and_nothing_else(service, start_kernel, tmp_path):
    kernel = start_kernel(env=os.environ | {"GIVEN": SECRET})
    journal = Path(kernel.out("printf %s $__ack_journal; set -xv"))
    reply = kernel.run("%agentcore env GIVEN ASKED", [SECRET])
    assert reply.prompts == [{"prompt": "ASKED: ", "password": True}]
    kernel.run("set +xv")
    assert kernel.out("sh -c 'echo ${#GIVEN} ${#ASKED}'") == f"{len(SECRET)} {len(SECRET)}\n"
    eventually(lambda: b"16 16" in next(journal.iterdir()).read_bytes())
    files = [path for root in (journal, tmp_path, service.home) for path in root.rglob("*") if path.is_file()]
    everything = b"".join([service.replay(), repr(kernel.heard).encode(), *map(Path.read_bytes, files)])
    spellings = [base64.b64encode(b"xx"[:shift] + b"s3cr3t-'$(val")[4:12] for shift in range(3)]
    assert [text for text in (b"s3cr3t", b"s3cr3t".hex().encode(), *spellings) if text in everything] == []


@pytest.mark.parametrize("journal", ["on", "off"])
def test_prompts_are_told_apart_on_a_terminal_that_is_roots(service, start_kernel, journal):
    service.behaviour.unprivileged = True
    os.environ["AGENTCORE_JOURNAL"] = journal
    reply = start_kernel().run("read -p 'Name? ' a; read -sp 'Word? ' b; echo $a$b", answers=["x", "y"])
    assert [prompt["password"] for prompt in reply.prompts] == [False, True]
    assert reply.stdout.endswith("xy\n")


@pytest.mark.parametrize(
    "waits",
    [
        "read -t 2 a; : >~/late; read -t 60 b",
        "printf 'read -t 2 a\\n>~/late\\nread -t 60 b\\necho [$b]' >~/s; bash ~/s",
    ],
    ids=["in a list", "in a script"],
)
@pytest.mark.images("full", *[name for name in IMAGES if name.startswith("bash-")][:1])
def test_two_waits_with_no_prompt_between_them_are_two_questions(image, service, kernel, waits):
    reply = kernel.start(f"{waits}; echo [$b]")
    kernel.until(reply, lambda: reply.prompts)
    first = kernel.last_request()
    kernel.until(reply, lambda: len(reply.prompts) == 2, 20)
    assert (service.home / "late").exists()
    kernel.answer(first, "for the first")
    kernel.answer(kernel.last_request(), "second")
    assert "[second]" in kernel.finish(reply).stdout


def test_a_box_never_bears_an_earlier_label(kernel):
    reply = kernel.start("read -t 1 -sp 'Password: ' a; read b")
    kernel.until(reply, lambda: reply.prompts and not reply.prompts[-1]["password"])
    assert reply.prompts[-1]["prompt"] == ""
    kernel.interrupt()
    kernel.finish(reply)


def test_an_answer_that_would_arrive_after_a_timeout_is_not_sent(service, kernel):
    kernel.out("cd")
    service.behaviour.latency = 1
    reply = kernel.start("read -t 3.2 -p 'Keep? ' a; read -t 3 -p 'Wipe? ' b; echo [$b]")
    kernel.until(reply, lambda: reply.prompts)
    # The answer then leaves 2.7 s into the wait, and would arrive at 3.2 s or later.
    time.sleep(1.1)
    kernel.answer(kernel.last_request(), "y")
    assert kernel.finish(reply).stdout.endswith("[]\n")


@pytest.mark.parametrize("wait", ["read -p 'Name? ' a", "until read -t 0.3 a; do :; done"])
def test_a_box_outlasts_a_job_and_a_loop(service, kernel, wait):
    reply = kernel.start(f"(until [[ -e ~/go ]]; do sleep 0.02; done; echo job) & {wait}; echo [$a]")
    kernel.until(reply, lambda: reply.prompts)
    first = kernel.last_request()
    (service.home / "go").touch()
    kernel.until(reply, lambda: "job" in reply.shown)
    # Time for a wrong box to come.
    later = time.monotonic() + 1.5
    kernel.until(reply, lambda: time.monotonic() > later)
    kernel.answer(first, "Kit")
    assert (len(reply.prompts), "[Kit]" in kernel.finish(reply).stdout) == (1, True)


@pytest.mark.parametrize(("answer", "taken"), [("", "old name"), ("new", "new"), ("\x15", "")])
def test_an_answer_replaces_a_default(kernel, answer, taken):
    reply = kernel.run("read -ei 'old name' -p 'Name: ' a; echo \"[$a]\"", [answer])
    assert (reply.prompts[0]["prompt"], reply.stdout) == ("Name: [old name] ", f"[{taken}]\n")
    assert kernel.run("read -ep 'Name>' a; echo $a", ["x"]).prompts[0]["prompt"] == "Name>"


def test_ctrl_d_is_end_of_file(kernel):
    assert kernel.run("wc -c; read || echo end", ["one", "two\x04", "\x04"]).stdout == "7\nend\n"


def test_a_box_needs_no_second_shell(service, kernel):
    assert kernel.run("echo Password:; read -s a; echo ${#a}", ["abc"]).stdout == "Password:\n3\n"
    assert len(service.shells) == 1


@pytest.mark.parametrize(
    "default", ["old ", "1," * 90, "é中" * 150, "0" * 77], ids=["space", "long", "wide", "margin"]
)
def test_any_default_is_offered_whole(kernel, default):
    reply = kernel.run(f"read -ei '{default}' -p 'Token: ' a; echo \"[$a]\"", ["new"])
    assert (reply.prompts[0]["prompt"], reply.stdout) == (f"Token: [{default}] ", "[new]\n")


def test_a_question_that_is_asked_again_keeps_its_label(kernel):
    reply = kernel.run("read -p 'Name? '", ["x" * 5000, "Kit"])
    assert [prompt["prompt"] for prompt in reply.prompts] == ["Name? "] * 2


def test_a_box_outlasts_a_resize(kernel):
    kernel.out("%agentcore connect")
    reply = kernel.start("read -p 'Name? '; echo $REPLY")
    kernel.until(reply, lambda: reply.prompts)
    first = kernel.last_request()
    for columns in ([70, 90], [70, 90]):
        # Long enough for a wake to pass for a timeout.
        later = time.monotonic() + 1.5
        kernel.until(reply, lambda: time.monotonic() > later)
        for each in columns:
            kernel.tell_widget(kernel.widget("status"), {"action": "resize", "columns": each})
    later = time.monotonic() + 0.5
    kernel.until(reply, lambda: time.monotonic() > later)
    assert len(reply.prompts) == 1
    kernel.answer(first, "Kit")
    assert kernel.finish(reply).stdout == "Kit\n"


def test_a_question_keeps_its_label_through_a_resize_that_arrives_late(service, kernel):
    kernel.out("%agentcore connect")
    reply = kernel.start("read -p 'Name? '; echo $REPLY")
    kernel.until(reply, lambda: reply.prompts)
    with service.stalled():
        kernel.tell_widget(kernel.widget("status"), {"action": "resize", "columns": 70})
        # Too long for the wake to be surely the resize's.
        later = time.monotonic() + 2.5
        kernel.until(reply, lambda: time.monotonic() > later)
    while not reply.content:
        count = len(reply.prompts)
        kernel.answer(kernel.last_request(), "Kit")
        kernel.until(reply, lambda: reply.content or len(reply.prompts) > count)
    assert {prompt["prompt"] for prompt in reply.prompts} == {"Name? "}
    assert kernel.finish(reply).stdout.endswith("Kit\n")
