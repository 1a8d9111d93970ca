"""Cells that ask, and secrets."""

import base64
import os
from pathlib import Path

from support import eventually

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


def test_the_box_is_masked_where_echo_is_unknown(service, kernel):
    service.behaviour.bare_image = True
    reply = kernel.run("read -p 'Key: ' key; echo ${#key}", ["hunter2"])
    assert (reply.prompts[0]["password"], reply.stdout) == (True, "Key: \n7\n")


def test_a_late_answer_never_runs_as_a_command(service, kernel):
    reply = kernel.start("cd; read -p 'Quick: '")
    kernel.until(reply, lambda: reply.prompts)
    kernel.interrupt()
    kernel.finish(reply)
    kernel.client.input("touch ran")
    assert kernel.run("read -p 'Next: '; echo $REPLY", ["new"]).stdout == "Next: \nnew\n"
    kernel.run("read -n2 -p 'Two: '", ["ab; touch ran"])
    assert kernel.out("ls") == ""


def test_without_input_stdin_is_empty_and_the_terminal_fails(kernel):
    assert kernel.run("cat; read || echo end", allow_stdin=False).stdout == "end\n"
    assert "allows no input" in kernel.run("read </dev/tty", allow_stdin=False).error
    assert "allows no input" in kernel.run("%agentcore env ABSENT", allow_stdin=False).error


def test_the_status_widget_sends_a_line_and_end_of_file_while_a_cell_runs(kernel):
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
