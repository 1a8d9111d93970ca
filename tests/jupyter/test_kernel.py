"""The kernel: connecting, output and failures."""

import os
import re
import signal
from pathlib import Path

import pytest

from support import eventually
from support.kernels import WIDGET
from support.page import NO_MATHS


def test_with_no_target_nothing_runs_and_local_says_what_it_is(start_kernel):
    del os.environ["AGENTCORE_TARGET"]
    kernel = start_kernel()
    refused = kernel.run(f"touch {Path.cwd()}/ran")
    assert (refused.status, Path("ran").exists()) == ("error", False)
    assert "%agentcore connect" in refused.error
    reply = kernel.run("# a note\r\n%agentcore connect 'local' # here\r\necho $LINENO")
    assert reply.stdout == "3\n"
    assert "this machine, and no sandbox" in reply.stderr
    assert WIDGET in reply.displays[-1]
    assert reply.displays[-1]["text/plain"].startswith("Connected · local")


def test_mistakes_in_a_command_are_short_errors(service, kernel):
    for line, advice in {
        "%agentcore conect": "no command 'conect'",
        "%agentcore connect --bogus": "unrecognized",
        "%agentcore connect 'open": "no closing quotation",
        "%agentcore connect --bearer-token x": "can't be a flag",
        "%agentcore connect --timeout soon": "number of seconds",
        "%agentcore put": "required",
        "%agentcore env A=1": "only the name",
        "%agentcore stop": "no session",
        "%agentcore detach": "no shell",
        "echo a\n%agentcore stop\necho b": "before the cell's bash",
        "%%capture\necho a": "only magic",
        "%%time\necho a": "`time COMMAND`",
        "echo a\n%time ls": "`time COMMAND`",
        "%cd /usr": "`cd FOLDER`",
        "%%writefile a\ntext": "`cat >FILE",
        "%%agentcore status": "The cell forms are",
    }.items():
        reply = kernel.run(line)
        assert (reply.status, reply.error.count("\n")) == ("error", 0)
        assert advice in reply.error
    assert "%agentcore put LOCAL... [REMOTE]" in kernel.out("%agentcore help")
    assert "local_harness" in kernel.out("%agentcore targets")
    assert not service.emulator.upgrades
    assert kernel.out("cat <<E\n%agentcore stop\nE") == "%agentcore stop\n"


def test_a_failure_is_an_error_and_each_reply_says_where_the_cell_ran(kernel):
    reply = kernel.run("cd /usr; echo out; (exit 3)")
    assert (reply.status, reply.stdout, reply.content["evalue"]) == ("error", "out\n", "exit code 3")
    facts = reply.metadata["agentcore"]
    assert (facts["target"], facts["cwd"], facts["exit_code"]) == (os.environ["AGENTCORE_TARGET"], "/usr", 3)
    assert facts["duration"] > 0
    assert facts["session_id"] in kernel.out("%agentcore sessions")


@pytest.mark.parametrize("delay", ["start_delay", "container_delay"])
def test_a_slow_start_shows_progress_and_an_interrupted_cell_never_runs(service, kernel, delay):
    vars(service.behaviour)[delay] = 6
    reply = kernel.start("ran=yes")
    kernel.until(reply, lambda: "Connecting" in reply.shown)
    kernel.interrupt()
    assert "did not run" in kernel.finish(reply).error
    assert kernel.out("echo [$ran]") == "[]\n"


def test_output_streams_live_and_a_wait_for_the_link_stays_out_of_stdout(service, kernel):
    reply = kernel.start("printf partial; until [[ -e ~/go ]]; do sleep 0.02; done; echo")
    kernel.until(reply, lambda: reply.stdout == "partial")
    service.go_offline()
    kernel.until(reply, lambda: "Reconnecting (attempt" in reply.shown)
    (service.home / "go").touch()
    service.go_online()
    assert (kernel.finish(reply).status, reply.stdout) == ("ok", "partial\n")


def test_background_output_shows_on_the_next_cells_stderr(service, kernel):
    kernel.out("cd; (until [[ -e go ]]; do sleep 0.02; done; echo la''te-word; exit 1) &")
    (service.home / "go").touch()
    eventually(lambda: b"late-word" in service.replay())
    reply = kernel.run("echo next")
    assert (reply.status, reply.stdout, reply.stderr) == ("ok", "next\n", "late-word\n")


def test_past_the_limit_a_cell_shows_its_head_and_tail_and_names_a_private_file(service, kernel):
    reply = kernel.start("seq 1000000; until [[ -e ~/go ]]; do sleep 0.02; done")
    kernel.until(reply, lambda: "bytes so far" in reply.shown)
    (service.home / "go").touch()
    kernel.finish(reply)
    assert (reply.stdout[:4], reply.stdout[-15:]) == ("1\n2\n", "999999\n1000000\n")
    assert len(reply.stdout) <= 1_000_000
    saved = Path(re.search(r"is in (\S+)", reply.stderr)[1])
    assert (saved.read_text().split() == [str(number) for number in range(1, 1_000_001)]) is True
    assert saved.stat().st_mode & 0o077 == 0
    assert len(kernel.out("%agentcore connect --output-limit 0\nseq 1000000")) == saved.stat().st_size


def test_display_shows_each_type_in_order_on_the_bare_image(service, kernel):
    service.behaviour.bare_image = True
    kernel.out("cd")
    reply = kernel.run(r"""echo before
        printf '\x89PNG\r\n\x1a\n' | display; printf '\xff\xd8\xff\xe0' | display
        echo '<svg xmlns="http://www.w3.org/2000/svg"/>' | display
        echo '<b onclick="x()">bold</b><script>x()</script>' >page.html; echo '# Title' >notes.md
        display page.html notes.md; echo '{"a": 1}' | display -t json; echo after""")
    shown = "".join(content.get("text", "[display]") for content in reply.of("stream", "display_data"))
    assert shown == "before\n" + "[display]" * 6 + "after\n"
    png, jpeg, svg, html, markdown, data = reply.displays
    assert (png["image/png"], jpeg["image/jpeg"]) == ("iVBORw0KGgo=", "/9j/4A==")
    assert svg["text/html"].startswith('<img alt="SVG image" src="data:image/svg+xml;base64,')
    assert html["text/html"] == f"{NO_MATHS}<b>bold</b>\n</div>"
    assert (markdown["text/markdown"], data["application/json"]) == ("# Title\n", {"a": 1})
    for code, cause in {
        "display absent": "not a readable file",
        "echo words | display": "Name its type",
        "printf %10000003s | display -t html": "over 10 MB",
    }.items():
        reply = kernel.run(code)
        assert (reply.status, cause in reply.stdout) == ("error", True)


def test_a_full_screen_program_points_to_the_terminal(kernel):
    reply = kernel.start(r"printf '\e[?1049h\e[2Jscreen'; sleep 60")
    kernel.until(reply, lambda: "%%agentcore terminal" in reply.stderr)
    kernel.interrupt()
    assert "\x1b" not in kernel.finish(reply).stdout


def test_files_move_with_a_progress_bar(kernel):
    Path("a b").write_text("text")
    reply = kernel.run('%agentcore put "a b" ~/copy\n%agentcore get ~/copy back')
    assert "100%" in reply.shown
    assert Path("back").read_text() == "text"


@pytest.mark.parametrize("before", ["nothing", "a kill", "an idle detach"])
def test_a_restart_keeps_the_vm_with_a_fresh_shell_and_shutdown_leaves_none(service, start_kernel, before):
    target = os.environ.pop("AGENTCORE_TARGET")
    kernel = start_kernel()
    target += " --detach-after 2" * (before == "an idle detach")
    kernel.out(f"%agentcore connect {target}\nkept=yes; echo file >~/f")
    old = service.emulator.upgrades[0]
    if before == "an idle detach":
        eventually(lambda: not service.emulator.sockets)
    if killed := before == "a kill":
        kernel.manager.signal_kernel(signal.SIGKILL)
    kernel.restart(now=killed)
    assert kernel.out("echo [$kept]; cat ~/f") == "[]\nfile\n"
    eventually(lambda: old not in service.shells)
    running = kernel.start("echo on; sleep 60")
    kernel.until(running, lambda: running.stdout)
    kernel.close()
    assert (len(service.emulator.vms), service.shells) == (1, {})


def test_connecting_again_keeps_the_shell_and_stop_ends_the_vm(service, kernel):
    connect = f"%agentcore connect {os.environ['AGENTCORE_TARGET']}"
    kernel.out(f"{connect}\nkept=yes")
    assert kernel.out(f"{connect}\necho $kept") == "yes\n"
    assert "is stopped" in kernel.out("%agentcore stop")
    assert not service.emulator.vms
    assert kernel.out("echo [$kept]") == "[]\n"
