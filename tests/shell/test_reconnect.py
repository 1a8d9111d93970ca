"""A dropped link never repeats a cell, repeats output, or loses it silently."""

import asyncio
import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from agentcore_kernel import LinkError, Shell, ShellLostError
from agentcore_kernel.helper.exchange import Exchange
from support import eventually, noise
from support.proxy import Relay

ENDPOINT = "AWS_ENDPOINT_URL_BEDROCK_AGENTCORE"
in_both_replay_modes = pytest.mark.parametrize("replay", ["transcript", "detached"])
with_each_journal = pytest.mark.images("full", "busybox-python")


def count_to(last):
    return "".join(f"{number}\n" for number in range(1, last + 1))


def run_across_outage(service, shell, code):
    """Runs all of `code` while the link is down."""
    shell.run("cd")
    with ThreadPoolExecutor() as pool:
        cell = f"echo before; : >began; until [[ -e go ]]; do sleep 0.02; done; {code}; : >ended; (exit 7)"
        running = pool.submit(shell.run, cell)
        eventually((service.home / "began").exists)
        service.go_offline()
        (service.home / "go").touch()
        eventually((service.home / "ended").exists)
        service.go_online()
        return running.result(60)


@pytest.mark.parametrize("how", ["1001", "1006", "1008", "1011", "fault", "evict"])
def test_a_cell_goes_on_across_each_kind_of_drop(service, shell, how):
    seen = ""
    for text in shell.stream("echo a; until [[ -e ~/go ]]; do sleep 0.02; done; echo b"):
        seen += text
        if seen == "a\n":
            service.cut(how)
            (service.home / "go").touch()
    assert seen == "a\nb\n"


@in_both_replay_modes
@pytest.mark.parametrize("status", ["first", "late", "twice", "missing"])
def test_a_cell_that_ended_while_away_reports_its_output_and_exit_code(service, shell, replay, status):
    vars(service.behaviour).update(replay=replay, status=status, deny_reconnected=True)
    result = run_across_outage(service, shell, "echo during")
    assert (result.output, result.exit_code, result.notices) == ("before\nduring\n", 7, ())


@in_both_replay_modes
@with_each_journal
def test_the_journal_restores_periodic_output_past_the_replay_buffer(service, image, shell, replay):
    service.behaviour.replay = replay
    result = run_across_outage(service, shell, "yes | head -n 2000000")
    assert (result.output == "before\n" + "y\n" * 2_000_000, result.exit_code) == (True, 7)


@pytest.mark.images("busybox-python")
def test_the_journal_does_not_pass_for_a_python_program(service, image, shell):
    """Else `pkill -f python` would end the shell."""
    journal = shell.run("printf %s $__ack_journal").output
    python = os.path.realpath(shutil.which("python3"))
    ours = [
        process
        for process in psutil.process_iter(["exe", "environ"])
        if process.info["exe"] == python and (process.info["environ"] or {}).get("HOME") == str(service.home)
    ]
    assert journal and ours
    assert [each.cmdline() for each in ours if "python" in " ".join([each.name(), *each.cmdline()])] == []


@pytest.mark.parametrize(
    ("wrapper", "has_journal"),
    [
        ('echo Using Python 3; export leak=1; "$python" "$@"; echo Done', True),
        ("echo /no/such/python >&3", False),
        ("exit 0", False),
        ("exit 1", False),
    ],
)
def test_a_wrapper_around_python_costs_at_most_the_journal(service, wrapper, has_journal):
    Path("python3").write_text(f"#!/bin/sh\npython={sys.executable}\n{wrapper}\n")
    Path("python3").chmod(0o755)
    vars(service.behaviour).update(busybox="busybox", extra_tools=[os.path.abspath("python3")])
    with Shell() as shell:
        assert shell.run('printf %s "$leak${__ack_journal:+journal}"').output == "journal" * has_journal
        if has_journal:
            result = run_across_outage(service, shell, "seq 100000")
            assert (result.output == "before\n" + count_to(100_000), result.notices) == (True, ())


@with_each_journal
def test_the_journal_passes_a_resize_on(service, image, shell):
    shell.run("true")
    (terminal,) = service.shells.values()
    terminal.resize(131, 41)
    eventually(lambda: shell.run("stty size <&1").output == "41 131\n")


@with_each_journal
def test_the_journal_leaves_no_trace_in_a_cell(service, image):
    def observe(**settings):
        with Shell(stop_on_close=False, **settings) as shell:
            code = "env | cut -d= -f1 | sort; ls /proc/self/fd; grep SigIgn /proc/self/status; stty -a <&1"
            return shell.run(code).output

    assert observe() == observe(journal=False)


def lose_first_marks_answer(monkeypatch, once=lambda: True):
    """Returns a list that is empty when that has happened."""
    ask, losses = Exchange.ask, [None]

    async def ask_and_lose(exchange, command, seconds):
        answer = await ask(exchange, command, seconds)
        if "sync" not in command or not losses:
            return answer
        await asyncio.to_thread(eventually, once)
        return losses.pop()

    monkeypatch.setattr(Exchange, "ask", ask_and_lose)
    return losses


def test_a_mark_whose_answer_was_lost_does_not_shift_our_place(service, shell, monkeypatch):
    losses = lose_first_marks_answer(monkeypatch)
    outputs = [run_across_outage(service, shell, "seq 100000").output]
    (service.home / "go").unlink()
    # The next replay holds the marks, and the one after it does not.
    generation = shell._client.shell.driver.link.generation
    service.cut()
    eventually(lambda: shell._client.shell.driver.link.generation > generation)
    shell.run("rm began ended")
    outputs.append(run_across_outage(service, shell, "seq 100000").output)
    assert ([output == "before\n" + count_to(100_000) for output in outputs], losses) == ([True, True], [])


def test_a_second_mark_gets_past_a_full_backlog(service, shell, monkeypatch):
    monkeypatch.setattr("agentcore_kernel.shell.recovery.replay.MAX_BACKLOG", 100_000)
    losses = lose_first_marks_answer(monkeypatch, once=lambda: shell._client.shell.driver.link.is_held)
    flood = "until [[ -e ~/go ]]; do printf %020000d 1; sleep 0.01; done"
    running = shell.stream(f"echo on; {flood}; echo end", timeout=30)
    next(running)
    service.behaviour.replay = "detached"
    service.cut()
    eventually(lambda: not losses)
    (service.home / "go").touch()
    assert "".join(running).endswith("1end\n")


def test_the_bare_image_is_exact_while_the_replay_holds_the_start(service, shell):
    service.behaviour.bare_image = True
    result = run_across_outage(service, shell, "for ((i = 1; i <= 9000; i++)); do echo $i; done")
    assert (result.output, result.exit_code, result.notices) == ("before\n" + count_to(9000), 7, ())


@in_both_replay_modes
def test_without_a_journal_a_loss_is_reported_and_nothing_is_repeated(service, replay):
    service.behaviour.replay = replay
    with Shell(journal=False) as shell:
        result = run_across_outage(service, shell, "seq 100000")
    assert result.exit_code == 7
    assert re.search(r"lost.*[0-9,]+ bytes", " ".join(result.notices))
    assert count_to(100_000).endswith(result.output.removeprefix("before\n"))
    assert result.output.endswith("\n100000\n")


def test_a_slow_replay_is_not_taken_for_new_output(service):
    with Relay(service.endpoint) as relay:
        os.environ[ENDPOINT] = relay.endpoint
        with Shell(journal=False) as shell:
            shell.run("seq 25000")
            relay.bytes_per_second = 100_000
            result = run_across_outage(service, shell, "echo during")
    assert (result.output, result.notices) == ("before\nduring\n", ())


def test_a_stop_returns_control_during_a_long_catch_up(service):
    with Relay(service.endpoint) as relay:
        os.environ[ENDPOINT] = relay.endpoint
        with Shell() as shell:
            shell.run("cd; kept=yes")
            code = "echo on; until [[ -e go ]]; do sleep 0.02; done; seq 999999; : >ended; sleep 60"
            stream = shell.stream(code)
            next(stream)
            service.go_offline()
            (service.home / "go").touch()
            eventually((service.home / "ended").exists)
            relay.bytes_per_second = 400_000
            service.go_online()
            eventually(lambda: len(service.shells) == 2)
            stream.close()
            assert not shell._client.shell.driver.is_online
            relay.bytes_per_second = None
            assert shell.run("echo $kept").output == "yes\n"


@with_each_journal
def test_the_journal_is_private_bounded_and_removed(service, image):
    with Shell(stop_on_close=False) as shell:
        journal = Path(shell.run("printf %s $__ack_journal").output)
        for _ in shell.stream("head -c 83886080 /dev/zero"):
            pass
        assert journal.stat().st_mode & 0o077 == 0
        assert 60e6 < sum(path.stat().st_size for path in journal.iterdir()) <= 64 * 2**20
    eventually(lambda: not journal.exists())


@in_both_replay_modes
@pytest.mark.parametrize("bare", [False, True], ids=["full", "bare"])
def test_a_launch_that_is_lost_or_torn_runs_once(service, replay, bare):
    vars(service.behaviour).update(replay=replay, bare_image=bare)
    with Relay(service.endpoint) as relay:
        os.environ[ENDPOINT] = relay.endpoint
        with Shell() as shell:
            shell.run("runs=0")
            for runs, sent in enumerate([0, 20, 33_000, 70_000], 1):
                relay.cut_after["up"] = sent
                result = shell.run(f"# {noise(100_000)}\necho $((++runs))")
                assert (result.output, relay.cuts) == (f"{runs}\n", runs)


@pytest.mark.parametrize(("way", "count"), [("up", 900), ("up", 20_000), ("down", 500)])
def test_a_cut_while_the_shell_starts_changes_nothing(service, way, count):
    with Relay(service.endpoint) as relay:
        os.environ[ENDPOINT] = relay.endpoint
        relay.cut_after[way] = count
        with Shell() as shell:
            outputs = [shell.run("echo $((++runs))").output for _ in range(2)]
    assert (outputs, relay.cuts) == (["1\n", "2\n"], 1)


def test_nothing_is_typed_into_a_running_program(image, service, shell):
    shell.run("cd")
    seen = ""
    for text in shell.stream("echo on; sleep 1; read -rt 0.01 -N1 </dev/tty; echo [$REPLY]"):
        service.cut()
        seen += text
    assert seen == "on\n[]\n"


def test_a_stopped_vm_fails_the_cell_and_the_next_gets_a_new_shell_in_the_session(
    image, service, shell, tmp_path
):
    with pytest.raises(ShellLostError, match="lost"):
        for _ in shell.stream(f"echo ran >>{tmp_path}/runs; kept=yes; echo on; sleep 60"):
            service.stop_vms()
    session = shell.session_id
    result = shell.run("echo [$kept]")
    assert (result.output, shell.session_id) == ("[]\n", session)
    assert "new shell" in result.notices[0]
    assert (tmp_path / "runs").read_text() == "ran\n"


def test_a_vm_that_ended_between_cells_is_not_passed_off_as_the_same(service, shell):
    shell.run("kept=yes")
    service.stop_vms()
    try:
        result = shell.run("echo [$kept]")
    except ShellLostError:
        result = shell.run("echo [$kept]")
    assert result.output == "[]\n"
    assert "new shell" in result.notices[0]


def test_without_room_for_a_helper_cells_run_and_stop(service, shell):
    service.behaviour.max_shells = 1
    result = run_across_outage(service, shell, "echo during")
    assert (result.output, result.exit_code) == ("before\nduring\n", 7)
    with pytest.raises(TimeoutError):
        shell.run("kept=yes; sleep 60", timeout=0.3)
    assert shell.run("echo $kept").output == "yes\n"


def test_a_cell_that_timed_out_before_it_was_sent_never_runs(service, shell):
    shell.run("kept=yes")
    service.go_offline()
    with pytest.raises(TimeoutError):
        shell.run("kept=no", timeout=0.3)
    service.go_online()
    assert shell.run("echo $kept").output == "yes\n"


def test_a_stop_made_offline_reaches_the_cell_on_reconnect(service, shell):
    shell.run("kept=yes")
    with pytest.raises(TimeoutError, match="on reconnect"):
        for _ in shell.stream("echo on; sleep 60; kept=no", timeout=3):
            service.go_offline()
    with pytest.raises(TimeoutError, match="did not run"):
        shell.run("kept=no", timeout=0.2)
    service.go_online()
    assert shell.run("echo $kept", timeout=20).output == "yes\n"


def test_retries_end_and_the_next_cell_reports_what_the_last_one_did(service):
    with Shell(retry_for=0.3) as shell:
        with pytest.raises(LinkError, match="will not be sent again"):
            for _ in shell.stream(
                "kept=yes; echo on; until [[ -e ~/go ]]; do sleep 0.02; done; echo late; exit 9"
            ):
                service.go_offline()
        (service.home / "go").touch()
        service.go_online()
        result = shell.run("echo $kept")
    assert (result.output, result.notices[-1]) == ("yes\n", "The earlier cell ended with exit code 9.")
    assert result.notices[-2] == "late"


def test_a_shell_that_was_taken_over_is_never_fought_for(service):
    with Shell(shell_id="shared") as first:
        first.run("kept=yes")
        with Shell(session_id=first.session_id, shell_id="shared") as second:
            assert second.run("echo $kept").output == "yes\n"
            with pytest.raises(LinkError, match="took over"):
                first.run("true")
            assert second.run("echo still").output == "still\n"


def test_a_named_shell_is_attached_with_its_state_and_none_of_its_output(image):
    with Shell(shell_id="named") as first:
        first.run("kept=yes; echo old")
    with Shell(session_id=first.session_id, shell_id="named") as second:
        result = second.run("echo $kept")
    assert (result.output, result.notices) == ("yes\n", ())
