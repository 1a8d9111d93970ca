"""%agentshell and %agentcore in a Python notebook."""

import pytest

from support import eventually


@pytest.mark.floors
def test_the_line_form_is_pure_bash_and_prints_once(python):
    reply = python.run("x = 'python'\n%agentshell x=bash; echo $x {x}")
    assert reply.stdout == "bash {x}\n"
    assert not reply.of("execute_result")
    assert python.out("r = %agentshell echo $x\nprint(repr(r.output), r.exit_code)") == "bash\n'bash\\n' 0\n"
    assert python.out("%agentshell true; echo $?") == "0\n"
    assert python.out("for i in 'ab':\n    %agentshell --var i echo $i") == "a\nb\n"
    assert (
        python.out("def f(v):\n    r = %agentshell --quiet --var v echo $v\n    return r\nprint(f(1).output)")
        == "1\n\n"
    )
    assert python.out("%%capture c\n%agentshell echo caught") + python.out("print(c.stdout)") == "caught\n\n"
    assert python.out("get_ipython().run_line_magic('agentshell', 'echo direct');") == "direct\n"
    assert python.out("%reload_ext agentcore_kernel\n%agentshell echo $x") == "bash\n"


def test_the_cell_form_and_its_options(python):
    python.out("text, items = '$(false) \\' \\n é', ['a b', 2]")
    options = "--var text --var items --out r --quiet --no-raise-error"
    assert python.out(f"%%agentshell {options}\n" + 'echo "$text${items[0]}"; exit 3') == ""
    assert python.out("print(r.output == text + 'a b\\n', r.exit_code)") == "True 3\n"
    failed = python.run("%%agentshell\necho out\nexit 4")
    assert (failed.stdout, failed.error) == ("out\n", "CommandError: `echo out …` ended with exit code 4")
    assert failed.metadata["agentcore"]["exit_code"] == 4
    assert "limit of 0.2 s" in python.run("%%agentshell --timeout 0.2\nsleep 60").error
    assert "no variable" in python.run("%%agentshell --var absent\n:").error
    assert "unrecognized" in python.run("%%agentshell --bogus\n:").error


def test_a_quiet_command_that_fails_shows_its_last_lines(python):
    failed = python.run("%agentshell --quiet seq 100 200; false")
    assert (failed.stdout, failed.error[-8:], "\n100\n" in failed.error) == ("", "\n199\n200", False)
    assert python.run("%agentshell --quiet --timeout 1 echo $((6 * 7)); sleep 60").error.endswith("\n42")


def test_python_prompts_in_a_here_document_are_text(python):
    text = ">>> a = 1\n... b\nIn [1]: c\n"
    assert python.out(f"%%agentshell\ncat <<E\n{text}E") == text
    assert (
        python.out(f"\n%%agentshell --quiet --out r\ncat <<E\n{text}E") + python.out("print(end=r.output)")
        == text
    )
    assert python.out(">>> print(1)") == "1\n"


@pytest.mark.floors
def test_interrupts_prompts_and_displays_work_as_in_the_kernel(service, python):
    # The command itself says "on", because bash can lose a Ctrl-C while it starts one.
    magic = "%agentshell bash -c 'echo on; exec sleep 60'"
    for code in (magic, f"def f():\n    {magic}\nf()"):
        reply = python.start(f"{code}\nprint('went on')")
        python.until(reply, lambda: reply.stdout)
        python.interrupt()
        assert (python.finish(reply).status, reply.stdout) == ("error", "on\n")
    assert python.run("%agentshell read -p 'A: '; echo $REPLY", ["x"]).stdout == "x\n"
    assert python.run("%agentshell echo [1] | display").displays[-1]["application/json"] == [1]
    assert "%agentcore status" in python.completions("%agentcore sta")


def test_widgets_respond_while_a_magic_runs(python):
    python.out("%agentcore status")
    reply = python.start("%agentshell echo on; cat")
    python.until(reply, lambda: reply.stdout)
    python.tell_widget(python.widget("status"), {"action": "send", "text": None})
    assert python.finish(reply).status == "ok"


def test_the_link_lives_while_python_is_busy_and_ends_with_the_kernel(service, python):
    python.out("%agentshell kept=yes")
    reply = python.start("import os\nprint('on')\nwhile not os.path.exists('go'): pass")
    python.until(reply, lambda: reply.stdout)
    service.cut()
    eventually(lambda: service.emulator.upgrades.count(service.emulator.upgrades[0]) == 2)
    open("go", "x").close()
    assert python.out("%agentshell echo $kept") == "yes\n"
    python.close()
    assert service.shells == {}
