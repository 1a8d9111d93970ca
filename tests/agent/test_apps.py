"""Real apps behind `agent_url`. Each takes seconds to import, so one test covers much."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest

from agentcore_kernel import AgentCoreError, LinkError, Shell
from agentcore_kernel.base.private_files import state_path
from support import ROOT, cli, eventually
from support.ports import unclaimed_port

ADDED = "Plan: add.\n\nIt is 4."
# Each prompt's text, and a part of its error.
OUTCOMES = {
    "recover": ("Let me look.\n\nIt is 4.", None),
    "add": ('{"total": 4}', None),
    "approve": ("May I?", "waits for an approval"),
    "refuse": ("I won't.", "a guardrail blocked"),
    "graph": (ADDED, None),
    "parallel graph": (ADDED, None),
    "swarm": (ADDED, None),
    "graph at its limit": ("Plan: add.", "status failed"),
    "swarm at its limit": ("Plan: add.", "status failed"),
    "graph that refuses": ("Plan: add.\n\nI won't.", "a guardrail blocked"),
    "graph that asks": ("Plan: add.", "waits for an approval"),
}


@pytest.fixture
def urls(isolation):
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(3)]
        numbers = [each.fileno() for each in listeners]
        command = [sys.executable, "-P", ROOT / "tests/support/apps.py", *map(str, numbers)]
        apps = subprocess.Popen(command, pass_fds=numbers, env=os.environ | {"APP_MODE": "test"})
        ports = [each.getsockname()[1] for each in listeners]
    with apps:
        yield dict(zip(("http", "a2a", "agui"), (f"http://127.0.0.1:{port}" for port in ports), strict=True))
        apps.kill()


def outcome(shell, payload):
    try:
        return shell.invoke(payload).text, None
    except AgentCoreError as error:
        return error.reply.text, str(error)


def test_strands_over_http(urls, tmp_path):
    with Shell("local", agent_url=urls["http"]) as shell:
        for prompt, (text, reason) in OUTCOMES.items():
            for form in ("stream", "dict", "object"):
                got, error = outcome(shell, {"prompt": prompt, "form": form})
                # A result has only the last message.
                wanted = "It is 4." if prompt == "recover" and form != "stream" else text
                assert got == wanted or (prompt == "graph that asks" and got.startswith(wanted)), (
                    prompt,
                    form,
                )
                assert reason in error if reason else not error, (prompt, form, error)
        assert "limit of steps" in outcome(shell, {"prompt": "recover", "limits": {"turns": 1}})[1]
        assert outcome(shell, "crash") == ("", "The agent failed: The model is down.")
        assert outcome(shell, "ramble")[0] == "It is"
        assert shell.invoke("recover").usage == {"inputTokens": 20, "outputTokens": 10, "totalTokens": 30}

        headers = json.loads(shell.invoke("headers").text)
        assert headers["x-amzn-bedrock-agentcore-runtime-session-id"] == shell.session_id
        assert headers["accept"] == "application/json, text/event-stream"
        assert "authorization" not in headers
        with pytest.raises(
            LinkError, match=r"may have acted.*424 RuntimeClientError: Received error \(500\)"
        ):
            shell.invoke({"prompt": "crash", "form": "dict"})

        assert "APP_MODE" in shell.load_agent_env()
        (tmp_path / "die").touch()
        assert "cut short" in outcome(shell, {"prompt": "wait", "for": str(tmp_path / "die")})[1]


def test_a2a_and_agui_and_their_conversations(service, urls):
    for protocol in ("a2a", "agui"):
        vars(service.behaviour).update(protocol=protocol, agent_url=urls[protocol])
        with Shell() as shell:
            assert shell.invoke("one").text.strip() == "one"
            assert shell.invoke("recover").text.strip().endswith("It is 4.")
            assert outcome(shell, "crash")[1].startswith("The agent failed")
            assert shell.invoke("two").text.replace(" crash", "").strip() == "one recover two"
            said = cli("invoke", "--session-id", shell.session_id, "three")
            assert "two three\n" in said
            question, _, answer = outcome(shell, "approve")[1].partition("for ANSWER: ")
            assert "waits for an approval" in question
            assert shell.invoke(answer.replace("ANSWER", "yes")).text.strip() == "It is 4."
            assert shell.invoke("four").text.strip().endswith("three approve four")
            assert list(state_path("vms").glob("*/conversation"))
        assert not list(state_path("vms").glob("*/conversation"))
        with Shell("local", agent_url=urls[protocol]) as shell:
            assert "set protocol" in outcome(shell, "one")[1]
        with Shell("local", agent_url=urls[protocol] + "/", protocol=protocol) as shell:
            assert shell.invoke("new").text.strip() == "new"
            assert "new more\n" in cli("invoke", "--session-id", shell.session_id, "more")

    vars(service.behaviour).update(protocol="http", agent_url=urls["http"])
    for prompt in ("key", "streamed key"):
        said = cli("invoke", prompt, exit_code=1)
        assert "--user-id" in said
        assert "bedrock-agentcore:InvokeAgentRuntimeForUser" in said
        assert prompt in cli("invoke", "--user-id", "ada", prompt)


def test_an_app_that_does_not_run_is_named(service):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        port = unheard.getsockname()[1]
        said = cli("invoke", "--agent-url", f"127.0.0.1:{port}", "hi", exit_code=1)
    assert f"Nothing listens at http://127.0.0.1:{port}" in said


def test_a_sync_reaches_an_app_that_runs_under_a_reloader(service, tmp_path):
    def write_app(answer):
        (tmp_path / "src/main.py").write_text(
            "from bedrock_agentcore.runtime import BedrockAgentCoreApp\n"
            f"app = BedrockAgentCoreApp()\napp.entrypoint(lambda payload: {answer!r})\n"
        )
        shell.sync(tmp_path / "src", "~/app")

    (tmp_path / "src").mkdir()
    with Shell(agent_url=(port := unclaimed_port("127.0.0.1"))) as shell:
        write_app("old")
        shell.start(f"uvicorn main:app --port {port} --reload", cwd="~/app", env={"MODE": "dev"})
        eventually(lambda: outcome(shell, "hi")[0] == "old")
        assert "MODE" in shell.load_agent_env()
        write_app("newer")
        eventually(lambda: outcome(shell, "hi")[0] == "newer")
