"""What a notebook says and does about its VM."""

import os

import pytest

from agentcore_kernel import Shell
from agentcore_kernel.emulator.behaviour import HARNESS_ARN
from support import SESSION, cli, eventually
from support.kernels import Reply


def session_of(reply):
    return reply.metadata["agentcore"]["session_id"]


def open_terminal(kernel, service):
    """Returns its widget, and a function that gives all that it has shown."""
    kernel.out("%agentcore terminal")
    widget = kernel.widget("link")
    kernel.tell_widget(widget, {"type": "attach"})

    def screen():
        messages = (each for each in kernel.heard if each["content"].get("comm_id") == widget)
        return b"".join(bytes(buffer) for message in messages for buffer in message["buffers"]).decode()

    kernel.until(Reply(""), lambda: "@local" in screen())
    return widget, screen


def await_terminal(kernel, label):
    kernel.until(Reply(""), lambda: kernel.widget_values("link")[-1]["label"].startswith(label), 30)


@pytest.mark.parametrize("by", ["the command", "the notebook", "expiry"])
def test_when_the_vm_ends_every_status_says_so_and_the_next_cell_names_its_new_vm(service, kernel, by):
    session = session_of(kernel.run("%agentcore connect"))
    _, screen = open_terminal(kernel, service)
    assert session in screen()
    if by == "expiry":
        service.stop_vms()
    else:
        assert "is stopped" in (
            cli("stop", session) if by == "the command" else kernel.out("%agentcore stop")
        )
    kernel.await_status("Ended")
    await_terminal(kernel, "Ended")
    eventually(lambda: not service.emulator.sockets and not service.shells)
    assert service.emulator.vms_started == 1 + (by == "expiry")
    reply = kernel.run("echo in")
    assert (reply.stdout, "new VM" in reply.stderr) == ("in\n", True)
    assert session_of(reply) in reply.stderr


def test_a_detached_notebook_learns_of_a_stop(service, kernel):
    cli("stop", session_of(kernel.run("%agentcore connect\n%agentcore detach")))
    assert "stopped" in kernel.await_status("Ended")["detail"]


def test_a_terminal_whose_shell_ended_in_an_outage_costs_no_other_shell(service, kernel):
    kernel.out("%agentcore connect\nkept=yes")
    open_terminal(kernel, service)
    service.go_offline()
    (name,) = (name for name in service.shells if name.startswith("terminal"))
    service.call(service.shells[name].kill)
    service.go_online()
    await_terminal(kernel, "Ended")
    assert kernel.out("echo $kept") == "yes\n"
    eventually(lambda: name not in service.shells)


def test_a_terminal_survives_a_drop_that_the_service_denies_and_is_freed_in_an_outage(service, kernel):
    vars(service.behaviour).update(deny_reconnected=True, replay="detached")
    widget, screen = open_terminal(kernel, service)
    kernel.tell_widget(widget, {"type": "input"}, [b"kept=yes; echo $((6 * 7))\n"])
    kernel.until(Reply(""), lambda: "42\r" in screen())
    service.go_offline()
    await_terminal(kernel, "Reconnecting")
    service.go_online()
    await_terminal(kernel, "Connected")
    kernel.tell_widget(widget, {"type": "input"}, [b"echo [$kept]\n"])
    kernel.until(Reply(""), lambda: "[yes]" in screen())
    service.go_offline()
    kernel.tell_widget(widget, {"type": "close"})
    await_terminal(kernel, "Ended")
    service.go_online()
    eventually(lambda: not [name for name in service.shells if name.startswith("terminal")])


def test_a_stop_that_fails_ends_no_shell(service, kernel):
    kernel.out("kept=yes")
    open_terminal(kernel, service)
    shells = service.shells.keys()
    service.behaviour.refuse_stops = "denied"
    assert "not stopped" in kernel.run("%agentcore stop").error
    assert kernel.out("echo $kept") == "yes\n"
    assert service.shells.keys() >= shells


def test_stop_runs_the_exit_trap_first(service, kernel, tmp_path):
    kernel.out(f"trap 'echo bye >>{tmp_path}/trap' EXIT")
    kernel.out("%agentcore stop --all")
    assert ((tmp_path / "trap").read_text(), service.emulator.vms) == ("bye\n", {})


def test_connect_says_whether_it_started_or_joined(service, kernel):
    with Shell(stop_on_close=False) as other:
        other.run("true")
    for flags, said, unsaid in [
        ("", "Started", "Joined"),
        (f"--session-id {other.session_id}", "Joined", "Started"),
        (f"--session-id {SESSION}", "doesn't say", "Started"),
    ]:
        shown = kernel.run(f"%agentcore connect {flags}").shown
        assert (said in shown, unsaid in shown) == (True, False), shown


def test_connect_new_wins_over_the_environment(service, start_kernel):
    os.environ["AGENTCORE_SESSION_ID"] = SESSION
    kernel = start_kernel()
    first, second, third = (
        session_of(kernel.run(f"%agentcore connect {flags}")) for flags in ("", "--new", "--timeout 60")
    )
    assert (first, third) == (SESSION, second)
    assert second != SESSION
    assert "already ended" in kernel.out("%agentcore stop\n%agentcore stop")
    assert "no shell" in kernel.run("%agentcore detach").error
    assert session_of(kernel.run("true")) not in (SESSION, second)
    assert len(service.emulator.vms) == 2


@pytest.mark.parametrize("stage", ["finding its target", "starting its VM", "opening another shell"])
def test_an_interrupted_connect_never_switches_vms(service, kernel, stage):
    session = session_of(kernel.run("%agentcore connect\nkept=yes"))
    if stage == "starting its VM":
        service.behaviour.start_delay = 60
        reply = kernel.start(f"%agentcore connect {HARNESS_ARN}")
        kernel.until(reply, lambda: len(service.emulator.vms) == 2)
        kernel.interrupt()
        kernel.finish(reply)
    elif stage == "opening another shell":
        service.behaviour.refuse = ["unanswered"]
        reply = kernel.start("%agentcore connect --shell-id other")
        kernel.until(reply, lambda: "other" in service.emulator.upgrades)
        kernel.interrupt()
        kernel.finish(reply)
    else:
        with service.stalled():
            reply = kernel.start("%agentcore connect local_harness")
            kernel.until(reply, lambda: service.has_unread_requests())
            kernel.interrupt()
            kernel.finish(reply)
    assert reply.status == "error"
    kernel.out("%agentcore targets\n%agentcore targets")
    after = kernel.run("echo $kept", allow_stdin=False)
    assert (after.stdout, session_of(after)) == ("yes\n", session)
    eventually(lambda: len(service.emulator.vms) == 1)


@pytest.mark.parametrize("replay", ["transcript", "detached"])
def test_taking_back_a_shell_that_someone_else_used_says_so_and_labels_their_output(service, kernel, replay):
    service.behaviour.replay = replay
    session = session_of(kernel.run("%agentcore connect --shell-id shared\ntrue"))
    with Shell(session_id=session, shell_id="shared") as other:
        other.run("echo their-$((6 * 7))")
    reply = kernel.run("%agentcore reconnect\necho mine")
    assert reply.stdout == "mine\n"
    notice, label, output = reply.stderr.splitlines()
    assert ("Another client" in notice, "other client's" in label, output) == (True, True, "their-42")


def test_showing_the_status_again_adds_no_watcher(service, kernel):
    kernel.out("%agentcore connect\n" + "%agentcore status\n" * 20)
    kernel.out("%agentcore detach")
    kernel.await_status("Detached")
    kernel.out("%agentcore sessions")
    assert [view["label"] for view in kernel.widget_values("status")].count("Detached") <= 2
