"""Prompting the emulator's agent, from Python and the command line."""

import asyncio
import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest
from botocore.config import Config
from botocore.exceptions import EventStreamError

from agentcore_kernel import (
    AgentCoreError,
    AsyncShell,
    CellTimeoutError,
    LinkError,
    Shell,
    UsageError,
    stop_session,
)
from agentcore_kernel.emulator.behaviour import HARNESS_ARN, LOCAL_ARN
from support import cli, eventually

both_kinds = pytest.mark.parametrize("arn", [LOCAL_ARN, HARNESS_ARN], ids=["runtime", "harness"])
WAIT = "run until [[ -e go ]]; do sleep 0.05; done"


@pytest.mark.floors
@both_kinds
def test_the_agent_works_on_the_shells_vm_with_its_qualifier_and_auth(service, arn):
    if arn == HARNESS_ARN:
        os.environ.update(AGENTCORE_BEARER_TOKEN=service.keys.token, AWS_SECRET_ACCESS_KEY="wrong")
    with Shell(arn, qualifier="beta") as shell:
        reply = shell.invoke("run echo é >made")
        assert shell.run("cat ~/made").output == "é\n"
    assert "no model" in reply.text
    assert reply.text.endswith("exit code 0. It is in my log, `~/agent.log`.")
    assert reply.usage["inputTokens"] == 4
    assert "messageStart" in str(reply.events[0])
    (call,) = service.emulator.invocations
    assert (call.session_id, call.qualifier) == (shell.session_id, "beta")
    assert (service.emulator.vms_started, service.emulator.vms) == (1, {})


def test_a_runtime_gets_text_as_a_prompt_and_an_object_as_it_is(service, shell):
    for bad in (" \n", 3, {"when": object()}):
        with pytest.raises(UsageError):
            shell.invoke(bad)
    with pytest.raises(UsageError, match="harness takes text"), Shell(HARNESS_ARN) as other:
        other.invoke({"prompt": "hi"})
    assert not service.emulator.vms_started
    for payload in ("$HOME {x} `y`", '{"a":  1}', {"a": "é"}, "[1]", "{broken"):
        shell.invoke(payload)
    sent = [json.loads(call.body) for call in service.emulator.invocations]
    assert sent == [
        {"prompt": "$HOME {x} `y`"},
        {"a": 1},
        {"a": "é"},
        {"prompt": "[1]"},
        {"prompt": "{broken"},
    ]


@both_kinds
def test_a_failure_is_never_retried_and_keeps_what_came(service, arn):
    endings = {
        "error": "told to fail",
        "cut": "cut short",
        "early": "cut short",
        "max_tokens": "limit of tokens",
    }
    refusals = {
        "throttled": "throttling",
        "internal": "^(?!.*Try again).*may have acted",
        "timed-out": "may have acted.*15 minutes.*60 minutes",
        "denied": "InvokeAgentRuntime on",
        "unreachable": "logs.*may have acted",
    }
    os.environ["AWS_MAX_ATTEMPTS"] = "5"
    with Shell(arn) as shell:
        for service.behaviour.agent_ending, reason in endings.items():
            with pytest.raises(AgentCoreError, match=reason) as failure:
                shell.invoke("hi")
            assert "exit code 0" in failure.value.reply.text
        for service.behaviour.refuse_invokes, reason in refusals.items():
            with pytest.raises(LinkError, match=reason):
                shell.invoke("hi")
    assert len(service.emulator.invocations) == len(endings) + len(refusals)


def test_giving_up_says_that_the_agent_may_go_on_and_a_cell_runs_meanwhile(service, caplog):
    async def main():
        async with AsyncShell() as shell:
            prompting = asyncio.create_task(shell.invoke(f"{WAIT}; : >went-on"))
            await shell.run("until [[ -s ~/agent.log ]]; do sleep 0.05; done")
            prompting.cancel()
            await asyncio.wait([prompting])
            assert "may go on" in caplog.text
            with pytest.raises(CellTimeoutError, match=r"limit of 0\.5 s"):
                await shell.invoke(WAIT, timeout=0.5)
            await shell.run(": >~/go; until [[ -e ~/went-on ]]; do sleep 0.05; done", check=True)

    asyncio.run(main())


def test_silence_is_no_timeout(service, shell, monkeypatch):
    monkeypatch.setitem(Config.OPTION_DEFAULTS, "read_timeout", 0.1)
    assert "exit code 0" in shell.invoke("run sleep 0.5").text


def test_the_local_target_has_an_agent_and_needs_no_credentials():
    with Shell("local") as shell:
        shell.invoke("run echo hi")
        assert shell.run("cat ~/agent.log").output == "agent$ echo hi\nhi\n"


def test_a_prompt_starts_no_vm_that_has_ended(service, shell):
    shell.run("true")
    with ThreadPoolExecutor() as threads:
        service.go_offline()
        eventually(lambda: len(service.emulator.upgrades) > 2)
        waiting = threads.submit(shell.invoke, "hi")
        service.stop_vms()
        eventually(lambda: len(service.emulator.upgrades) > 8)
        service.go_online()
        assert "was not sent" in str(waiting.exception())
        assert not service.emulator.invocations

        working = threads.submit(shell.invoke, WAIT)
        eventually(lambda: service.emulator.invocations and (service.home / "agent.log").exists())
        stop_session(shell.session_id)
        assert isinstance(working.exception(), AgentCoreError)
    assert (len(service.emulator.invocations), service.emulator.vms) == (1, {})


def test_boto3_works_as_a_second_client(service):
    client, session = boto3.Session().client("bedrock-agentcore"), {"runtimeSessionId": "s" * 33}
    answer = client.invoke_agent_runtime(
        agentRuntimeArn=LOCAL_ARN, payload=b'{"prompt": "run echo hi"}', **session
    )
    assert answer["contentType"].startswith("text/event-stream")
    assert b'"toolResult": [{"text": "hi\\n"}]' in answer["response"].read()

    def ask_harness():
        messages = [{"role": "user", "content": [{"text": "run echo hi"}]}]
        return list(client.invoke_harness(harnessArn=HARNESS_ARN, messages=messages, **session)["stream"])

    theirs = ask_harness()
    with Shell(HARNESS_ARN) as shell:
        assert shell.invoke("run echo hi").events[:-1] == theirs[:-1]
    assert theirs[-1]["metadata"]["usage"]["inputTokens"] == 3
    service.behaviour.agent_ending = "error"
    with pytest.raises(EventStreamError, match="told to fail"):
        ask_harness()


def test_the_command_streams_text_to_stdout_and_leaves_no_vm(service):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(["agentcore-kernel", "invoke", HARNESS_ARN], **pipes) as command:
        command.stdin.write(f"\ufeff{WAIT}\r\n".encode())
        command.stdin.close()
        assert b"no model" in command.stdout.readline()
        command.send_signal(signal.SIGTERM)
        said = command.stderr.read()
    assert (command.returncode, service.emulator.vms) == (130, {})
    assert b"[Tool call: shell]" in said
    assert b"may go on" in said
    service.behaviour.agent_ending = "timeout_exceeded"
    assert "limit of time" in cli("invoke", "--", "run", "ls", "--all", exit_code=1)
    assert json.loads(service.emulator.invocations[-1].body) == {"prompt": "run ls --all"}


def test_a_lone_word_that_names_the_sessions_target_is_no_prompt(service):
    with Shell(HARNESS_ARN) as shell:
        shell.run("true")
        for word, prompt in (("local_harness", "piped"), ("hello", "hello")):
            command = ["agentcore-kernel", "invoke", word, "--session-id", shell.session_id]
            subprocess.run(command, input=b"piped", capture_output=True, check=True)
            assert json.loads(service.emulator.invocations[-1].body)["messages"][0]["content"] == [
                {"text": prompt}
            ]


def test_the_command_refuses_endless_input(service):
    with open("/dev/zero") as endless:
        ended = subprocess.run(["agentcore-kernel", "invoke", "-"], stdin=endless, capture_output=True)
    assert (ended.returncode, b"over 100 MB" in ended.stderr, service.emulator.vms_started) == (1, True, 0)


@pytest.mark.floors
def test_the_user_and_the_actor_are_sent(service, caplog):
    for arn in (LOCAL_ARN, HARNESS_ARN):
        with Shell(arn, user_id=' "ada" ', actor_id="team") as shell:
            shell.invoke("hi")
    runtime, harness = service.emulator.invocations
    assert (runtime.user_id, runtime.accept) == ("ada", "application/json, text/event-stream")
    assert (harness.user_id, json.loads(harness.body)["actorId"]) == ("ada", "team")
    assert caplog.text.count("Only a harness takes actor_id") == 1
    service.behaviour.refuse_invokes = "denied"
    assert "InvokeAgentRuntimeForUser" in cli("invoke", "--user-id", "ada", "hi", exit_code=1)
    assert "InvokeAgentRuntimeForUser" not in cli("invoke", "hi", exit_code=1)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("protocol", "grpc"),
        ("user_id", "a\r\nAuthorization: b"),
        ("user_id", "é"),
        ("agent_url", "http://example.invalid:8080"),
        ("agent_url", "http://127.0.0.1@example.invalid"),
        ("agent_url", "http://127.0.0.1:99999"),
    ],
)
def test_a_bad_setting_is_named(name, value):
    with pytest.raises(UsageError, match=f"{name} is .* must be"):
        Shell("local", **{name: value})


@pytest.mark.parametrize("auth", ["sigv4", "bearer"])
def test_the_protocol_is_the_settings_or_else_the_runtimes(service, auth):
    def sent(**settings):
        with Shell(auth=auth, bearer_token=service.keys.token, **settings) as shell:
            assert "hi" in str(shell.invoke("run echo hi").events)
        return json.loads(service.emulator.invocations[-1].body)

    service.behaviour.protocol = "a2a"
    assert sent()["params"]["message"]["parts"] == [{"kind": "text", "text": "run echo hi"}]
    assert sent(protocol="AG-UI")["messages"][0]["content"] == "run echo hi"
    service.behaviour.unlistable = ["runtime"]
    assert sent() == {"prompt": "run echo hi"}


def test_an_mcp_server_is_named_as_one_and_no_vm_starts(service):
    service.behaviour.protocol = "mcp"
    assert "is an MCP server" in cli("invoke", "hi", exit_code=1)
    assert service.emulator.vms_started == 0


def test_a_prompt_for_an_app_here_never_goes_to_a_real_agent(service):
    service.behaviour.targets = [real := LOCAL_ARN.replace("0" * 12, "1" * 12)]
    with pytest.raises(UsageError, match="only for the target local"), Shell(real, agent_url="9") as shell:
        shell.invoke("hi")
    assert not service.emulator.vms_started
    os.environ["AGENTCORE_AGENT_URL"] = "9"
    with Shell(real) as shell:
        assert "no model" in shell.invoke("hi").text


def test_the_command_ends_quietly_when_its_reader_has_gone(service):
    reading, writing = os.pipe()
    os.close(reading)
    ended = subprocess.run(["agentcore-kernel", "invoke", "hi"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (ended.returncode, b"Error" in ended.stderr, service.emulator.vms) == (141, False, {})
