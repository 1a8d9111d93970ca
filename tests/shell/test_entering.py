"""`agentcore-kernel shell`, in a real terminal."""

import os
import re
import signal
from contextlib import ExitStack, closing

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel import Shell, list_sessions
from agentcore_kernel.base import loop
from agentcore_kernel.cli.guest_screen import GuestScreen
from agentcore_kernel.shell.terminal import keys
from support import SESSION, cli, eventually, is_running
from support.console import Console

DETACH, SECOND_SCREEN = "\x1d", r"printf '\e[?1049h\e[?25l\e[?1000h'"
NAMED = ("--session-id", SESSION, "--shell-id", "mine")


@pytest.fixture
def enter(service):
    with ExitStack() as stack:

        def enter(*arguments, until="Ctrl-] detaches"):
            console = stack.enter_context(closing(Console("agentcore-kernel", "shell", *arguments)))
            console.expect(until)
            return console

        yield enter


def test_it_announces_its_vm_exits_with_the_shells_code_and_stops_the_vm(service, image, enter):
    console = enter(os.environ["AGENTCORE_TARGET"])
    console.type("echo é$((6 * 7)); exit 7\r")
    assert console.wait() == 7
    assert ("Started a new VM" in console.text, "é42" in console.text, "7770" in console.text) == (1, 1, 0)
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})


def test_it_enters_a_vm_by_name_and_leaves_it_running(service, enter):
    cli("start", "--name", "eval-7")
    (service.home / "note").write_text("from the agent\n")
    for flag in ("--name", "--session-id"):
        console = enter(flag, "eval-7")
        console.type("cat ~/note; exit\r")
        assert (console.wait(), "from the agent" in console.text) == (0, True)
    assert (len(service.emulator.vms), service.emulator.vms_started, service.shells) == (1, 1, {})
    console = enter("eval-7", until="--session-id eval-7")
    assert console.wait() == 255


def test_it_follows_the_windows_size_and_passes_ctrl_c_on(service, enter):
    console = enter()
    console.run("stty size")
    console.resize(131, 41)
    console.run("until [[ $(stty size) = '41 131' ]]; do sleep 0.05; done")
    console.type("bash -c 'echo on$((1)); sleep 600'\r")
    console.expect("on1")
    console.type("\x03")
    console.expect("^C")
    console.type("exit\r")
    assert (console.wait(), "30 100" in console.text) == (130, True)


@pytest.mark.parametrize("replay", ["transcript", "detached"])
def test_a_drop_is_shown_and_repeats_nothing(service, enter, replay):
    service.behaviour.replay = replay
    console = enter()
    console.type("seq 1001 1005; until [[ -e ~/go ]]; do sleep 0.05; done; seq 1006 1010; >~/done\r")
    console.expect("1005\r\n")
    console.resize(90, 30)
    service.go_offline()
    console.until(lambda: "Reconnecting" in console.text)
    console.type("echo never\r")
    eventually(lambda: not console.has_unread_keys)
    (service.home / "go").touch()
    eventually((service.home / "done").exists)
    service.go_online()
    console.expect("keys may have been lost")
    console.type("\x03")
    console.expect("^C")
    console.run("until [[ $(stty size) = '30 90' ]]; do sleep 0.05; done")
    assert re.findall(r"(?m)^10\d\d$", console.text) == [str(number) for number in range(1001, 1011)]
    assert ("Reconnecting" in console.text, "never" in console.text) == (False, False)


@pytest.mark.parametrize("is_link_down", [False, True])
def test_it_can_be_left_and_rejoined_and_types_nothing_into_what_runs(service, enter, is_link_down):
    console = enter(*NAMED)
    console.type("x=kept; echo on$((1)); cat >~/typed\r")
    console.expect("on1")
    if is_link_down:
        service.go_offline()
        console.expect("Reconnecting")
    console.type(DETACH)
    assert (console.wait(), "Reconnecting" in console.text) == (0, False)
    service.go_online()

    console = enter(*NAMED, until="Joined the shell mine")
    console.type("only this\r\x04")
    eventually((service.home / "typed").read_text)
    console.type("echo is-$x; exit 3\r")
    assert (console.wait(), "is-kept" in console.text) == (3, True)
    assert ((service.home / "typed").read_text(), service.shells) == ("only this\n", {})


@pytest.mark.parametrize("unprivileged", [False, True])
def test_a_named_shell_is_set_up_and_survives_when_the_service_denies_it(service, enter, unprivileged):
    vars(service.behaviour).update(replay="detached", deny_reconnected=True, unprivileged=unprivileged)
    console = enter(*NAMED)
    console.type("for ((n = 0; ; n++)); do echo $LANG-$n; sleep 0.05; done\r")
    console.expect("C.UTF-8-1")
    pid = service.shells["mine"].process.pid
    for is_joined in (False, True):
        service.cut()
        seen = len(console.bytes)
        if is_joined and unprivileged:
            assert (console.wait(), b"left as it is" in console.bytes) == (255, True)
        else:
            console.until(lambda: console.bytes[seen:].count(b"C.UTF-8") > 20)
            console.type(DETACH)
            assert console.wait() == 0
        console = enter(*NAMED, until="Joined the shell")
    assert is_running(pid)


@pytest.mark.parametrize("arguments", [NAMED, NAMED[2:]])
def test_a_drop_at_the_start_does_not_hide_that_the_vm_is_new(service, enter, arguments):
    vars(service.behaviour).update(container_delay=0.5, latency=0.1)
    console = enter(*arguments, until="Connecting")
    eventually(lambda: service.shells)
    service.cut()
    console.expect("new VM")
    # On a slow machine the cut may come later, and cost some keys.
    console.until(lambda: console.type("echo is-$LANG\r") or b"is-C.UTF-8" in console.bytes)


def test_output_that_may_have_been_missed_is_told(service, enter):
    service.behaviour.replay = "detached"
    console = enter(*NAMED)
    steps = "w() { until [[ -e ~/$1 ]]; do sleep 0.05; done; }; w a; seq 90000; >~/b; w c; echo tick; w d"
    console.type(f"echo on$((1)); {steps}; echo tick; >~/e; w f\r")
    console.expect("on1")
    console.type(DETACH)
    console.wait()
    (service.home / "a").touch()
    eventually((service.home / "b").exists)
    console = enter(*NAMED, until="90000\r\n")
    assert b"Some output may be missing" in console.bytes
    console.type(DETACH)
    console.wait()

    console = enter(*NAMED, until="Joined")
    (service.home / "c").touch()
    console.expect("tick")
    service.go_offline()
    console.expect("Reconnecting")
    (service.home / "d").touch()
    eventually((service.home / "e").exists)
    service.go_online()
    console.expect("Some output may be missing")


def test_a_paste_never_goes_on_after_a_hole(service, monkeypatch):
    monkeypatch.setattr(keys, "PAUSE_SECONDS", 600)
    monkeypatch.setattr(keys, "NOTICE_SECONDS", 600)
    with Shell() as shell:
        terminal = loop.submit(shell._client.enter((shown := bytearray()).extend)).result()
        loop.call(terminal.type, b"stty -icanon; echo on$((1)); cat >~/typed\r")
        eventually(lambda: b"on1" in shown)
        service.go_offline()
        eventually(lambda: not terminal.link.connected)
        loop.call(terminal.type, b"middle")
        service.go_online()
        eventually(lambda: b"keys may have been lost" in shown)
        loop.call(terminal.type, b"end")
        monkeypatch.setattr(keys, "PAUSE_SECONDS", 0)
        loop.call(terminal.type, b"later")
        assert eventually((service.home / "typed").read_text) == "later"


def test_a_slow_start_can_be_given_up_and_keys_stay_out_of_the_local_shell(service, enter):
    vars(service.behaviour).update(container_delay=600, while_starting="echo")
    console = enter(until="Connecting")
    eventually(lambda: service.emulator.sockets)
    console.type("\x03")
    assert (console.wait(), service.emulator.vms) == (130, {})
    service.behaviour.refuse = ["denied"]
    with service.stalled():
        (console := enter(until="Connecting")).type("rm -r build\r")
    assert (console.wait(), console.has_unread_keys) == (255, False)


def test_a_notebooks_own_shell_can_be_joined_and_given_back(service, enter):
    with Shell(session_id=SESSION, shell_id="mine") as shell:
        shell.run("x=kept")
    console = enter(*NAMED, until="Joined")
    console.type("echo is-$x\r")
    console.expect("is-kept")
    console.type(DETACH)
    assert (console.wait(), len(console.bytes) < 2000) == (0, True)
    with Shell(session_id=SESSION, shell_id="mine") as shell:
        assert shell.run("echo $x").output == "kept\n"


def test_a_detach_keeps_a_new_vm_and_says_how_to_return(service, enter):
    console = enter()
    console.run("x=kept")
    console.type(DETACH)
    assert console.wait() == 0
    rejoin = re.search(rb"agentcore-kernel shell (.*)\r", console.bytes)[1].decode().split()
    console = enter(*rejoin)
    console.type("echo is-$x\r")
    console.expect("is-kept")
    assert service.emulator.vms_started == 1


def test_a_second_terminal_takes_the_shell_and_the_first_says_so(service, enter):
    (first := enter()).run("x=kept")
    second = enter("--session-id", list_sessions()[0].session_id, "--shell-id", *service.shells)
    assert (first.wait(), "Another client" in first.text) == (255, True)
    second.type("echo is-$x\r")
    second.expect("is-kept")


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT, "stop", "evict", "kill"])
def test_the_terminal_is_restored_however_it_ends(service, enter, ending):
    console = enter()
    console.run(SECOND_SCREEN)
    match ending:
        case "stop":
            cli("stop", "--all")
        case "evict":
            service.stop_vms()
        case "kill":
            console.type("kill -KILL $$\r")
        case number:
            console.process.send_signal(number)
    assert console.wait() == ({"stop": 255, "evict": 255, "kill": 137}.get(ending) or 128 + ending)
    assert all(f"\x1b[?{mode}".encode() in console.bytes for mode in ("1049l", "25h", "1000l"))
    assert not service.emulator.vms


def test_a_shell_that_ended_while_the_link_was_down_is_no_success(service, enter):
    console = enter("--session-id", SESSION)
    console.type("echo on$((1)); until [[ -e ~/go ]]; do sleep 0.05; done; exit 0\r")
    console.expect("on1")
    (pid,) = [shell.process.pid for shell in service.shells.values()]
    service.go_offline()
    console.expect("Reconnecting")
    (service.home / "go").touch()
    eventually(lambda: not is_running(pid))
    service.go_online()
    assert (console.wait(), "The shell is gone" in console.text) == (255, True)


def test_a_flood_is_held_back_and_ctrl_c_ends_it(service, enter):
    console = enter()
    console.type("yes flood$((1))\r")
    console.until(lambda: len(console.bytes) > 3_000_000)
    assert psutil.Process(console.process.pid).memory_info().rss < 150_000_000
    console.type("\x03")
    console.until(lambda: re.search(rb"[#$] $", console.bytes[-9:]))
    console.type("exit 4\r")
    assert console.wait() == 4


def test_a_long_paste_arrives_whole(service, enter):
    console, lines = enter("--session-id", SESSION), "".join(f"{number:070}\n" for number in range(3000))
    console.type("stty -echo; echo on$((1)); cat >~/pasted; exit\r")
    console.expect("on1")
    console.type(lines + "\x04")
    assert (console.wait(), (service.home / "pasted").read_text()) == (0, lines)


def test_a_notebooks_shell_is_not_harmed_by_a_terminal_beside_it(service, enter):
    with Shell() as shell:
        shell.run("x=kept")
        console = enter("--session-id", shell.session_id)
        console.type("exit\r")
        assert (console.wait(), shell.run("echo $x").output) == (0, "kept\n")


def test_without_a_terminal_it_starts_nothing(service):
    assert "use `agentcore-kernel exec" in cli("shell", exit_code=255)
    assert not service.emulator.vms_started


def test_the_vm_can_draw_but_not_reach_the_clipboard_or_files():
    drawing = "\x1b[1;31mé\x1b[0m\x1b[2J\x1b[6n\x1b]0;title\a\x1b(0\x1b]8;;https://example.com\x1b\\"
    harmful = ["\x1b]52;c;aGk=\a", "\x1b]1337;File=:aGk=\a", "\x1b_Ga=T,t=f;L2V0Yw==\x1b\\", "\x1b[21t"]
    harmful += ["\x1bPtmux;x\x1b\\", "\x1b[5i", "\x1b]8;;file:///etc\a", "\x9d"]
    for sequence in harmful:
        screen, data = GuestScreen(), (drawing + sequence + "after").encode()
        assert GuestScreen().pass_on(data) == drawing + "after"
        assert "".join(screen.pass_on(bytes([byte])) for byte in data) == drawing + "after"


@given(st.lists(st.lists(st.sampled_from([*"\x1b\x1b]\a\\[P\x9d\r", "52;c;", "\x1b]52;"])).map("".join)))
def test_no_splicing_makes_a_clipboard_sequence(pieces):
    screen = GuestScreen()
    shown = "".join(screen.pass_on(piece.encode()) for piece in pieces)
    assert not re.search("\x1b[\0-\x1f]*(]52|P)|\x9d", shown)
