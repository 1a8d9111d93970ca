"""The manual: its recipes as they are written, and its links."""

import os
import re
import shlex
import socket
import subprocess
from contextlib import closing
from pathlib import Path
from urllib.request import urlopen

import boto3
import pytest

from agentcore_kernel import list_sessions
from agentcore_kernel.emulator.behaviour import ACCOUNT
from support import ROOT, SESSION, cli, eventually
from support.console import Console
from support.ports import unclaimed_port
from support.servers import is_open

ARN = f"{ACCOUNT}:runtime/my_agent-0000000000"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture
def recipe(service, tmp_path):
    """Gives a recipe's blocks of code. An emulated VM shares this machine's folders, so they are moved."""
    service.behaviour.targets.append(ARN)
    del os.environ["AGENTCORE_TARGET"]
    Path("app").mkdir()

    def blocks(title, page="docs/recipes.md", **changes):
        text = (ROOT / page).read_text().partition(f"# {title}")[2].partition("\n## ")[0]
        text = re.sub(r'(?<=[ "])(/app|/mnt)', rf"{tmp_path}/vm\1", text)
        text = text.replace("Make the tests pass.", f"run echo fixed >{tmp_path}/vm/app/main.py")
        for old, new in changes.items():
            text = re.sub(rf"\b{old}\b", str(new), text)
        return re.findall(r"(?s)```\w+\n(.*?)```", text)

    return blocks


def sh(code):
    ran = subprocess.run(["bash", "-euc", code], input="", capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout + ran.stderr


def at_terminal(code, keys):
    with closing(Console("bash", "-euc", code)) as console:
        console.until(lambda: re.search(r"(?m)^\S*[$#]$", console.text))
        console.type(keys)
        assert console.wait() == 0
        return console.text


def test_entering_an_agents_vm(service, recipe):
    enter, with_its_variables = recipe("Enter the VM")
    os.environ["SESSION"], prompt = SESSION, b'{"prompt": "run echo by-the-agent >note"}'
    application = boto3.client("bedrock-agentcore", "us-east-1")
    reply = application.invoke_agent_runtime(agentRuntimeArn=ARN, runtimeSessionId=SESSION, payload=prompt)
    reply["response"].read()
    assert "by-the-agent" in at_terminal(enter, "cat ~/note; exit\r")
    assert "AGENT_NAME=scripted" in sh(with_its_variables)
    assert (service.emulator.vms_started, len(service.emulator.vms)) == (1, 1)


def test_debugging_an_app(service, recipe, start_kernel):
    web, debugger, local = (unclaimed_port("127.0.0.1") for _ in range(3))
    Path("app/index.html").write_text("my app")
    Path("app/server.py").write_text(
        f"import http.server as s; s.test(s.SimpleHTTPRequestHandler, port={web}, bind='127.0.0.1')"
    )
    kernel = start_kernel()
    for cell in recipe("Debug an app", **{"8000": web, "5678": debugger, "15678": local}):
        assert (reply := kernel.run(cell)).status == "ok", reply.shown
    eventually(lambda: is_open(("127.0.0.1", web)), 90)
    assert urlopen(re.search(r"is at (\S+)", reply.shown)[1]).read() == b"my app"
    with socket.create_connection(("127.0.0.1", local), 60) as editor:
        assert editor.recv(14) == b"Content-Length"
    kernel.out("%agentcore stop")
    assert not service.emulator.vms


def test_reviewing(service, recipe):
    Path("app/main.py").write_text("broken\n")
    assert "-broken\n+fixed\n" in sh(*recipe("Review"))
    assert (Path("app/main.py").read_text(), service.emulator.vms) == ("fixed\n", {})


@pytest.mark.parametrize("way", ["python evaluate.py", "make -k -j5"])
def test_evaluating(service, recipe, way):
    program, makefile, looking = recipe("Evaluate")
    Path("evaluate.py").write_text(program)
    Path("Makefile").write_text(makefile)
    for number, answer in {6: "right", 7: "wrong", 8: "right"}.items():
        (case := Path(f"cases/{number}")).mkdir(parents=True)
        (case / "prompt.txt").write_text(f"run echo {answer} >case/answer\n")
        (case / "check.sh").write_text("grep -q right answer\n")
    for count in (1, 2):
        ran = subprocess.run(shlex.split(way), capture_output=True, text=True)
        assert ran.returncode and re.search(r"cases/7 failed|eval-7\] Error", ran.stdout + ran.stderr)
        assert (service.emulator.vms_started, len(service.emulator.vms)) == (3 * count, count)
    os.environ["SESSION"] = list_sessions()[0].session_id
    assert "wrong" in at_terminal(looking, "cat ~/case/answer; exit\r")
    assert len(service.emulator.vms) == 1


def test_a_long_job_and_the_idle_limit(service, recipe):
    starting, staying = recipe("Leave a long job")
    sh(starting)
    is_there = ["exec", "--session-id", "job", "--", "bash", "-c", "test -e ~/job.log"]
    at_terminal(staying, "\x1d")
    assert "Joined the shell watch" in at_terminal(staying, "\x1d")
    cli(*is_there)
    service.behaviour.vm_idle_limit = 0.1
    cli(*is_there[:4], "true")
    eventually(lambda: not service.emulator.vms)
    assert "This is a new VM" in cli(*is_there, exit_code=1)


def test_keeping_files(service, recipe):
    """The emulator has no session storage, so this shows that the same session comes back."""
    (code,) = recipe("Keep files")
    Path("vm/mnt/workspace").mkdir(parents=True)
    (session,) = set(re.findall(r"[-0-9a-f]{36}", sh(code)))
    assert (Path("notes.txt").read_text() != "", service.emulator.vms_started) == (True, 2)
    assert not service.emulator.vms, session


def test_the_readme(service, recipe, start_kernel):
    *_, cell, program = recipe("AgentCore Bash for Jupyter", "README.md")
    assert "+fixed" in (reply := start_kernel().run(cell)).shown
    assert (reply.status, "main.py" in reply.stdout) == ("ok", True)
    Path("program.py").write_text(program)
    sh("python program.py")
    assert Path("app/main.py").read_text() == "fixed\n"


def test_every_link_leads_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md", *ROOT.glob("notebooks/*.ipynb")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (path or page.name)
            assert target.exists(), (page, path)
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], page
