"""`%agentcore invoke` in both kernels."""

import json

import pytest

from agentcore_kernel.agent.transcript import Transcript
from agentcore_kernel.jupyter.commands.prompting import ReplyView
from agentcore_kernel.jupyter.output.overflow import Limits


@pytest.mark.parametrize("name", ["kernel", "python"])
def test_a_prompt_goes_as_typed_and_its_reply_streams(service, request, name):
    kernel = request.getfixturevalue(name)
    typed = "what's in $HOME (or {x} # --timeout 1?"
    kernel.out(f"%agentcore invoke {typed}")
    kernel.out('%agentcore invoke "two words"')
    kernel.out("%%agentcore invoke\r\n  $x\r\n%%bash\r\n>>> why?\r\n")
    prompts = [json.loads(call.body)["prompt"] for call in service.emulator.invocations]
    assert prompts == [typed, "two words", "  $x\n%%bash\n>>> why?"]

    reply = kernel.start("%agentcore invoke run sleep 600")
    kernel.until(reply, lambda: "Tool call: shell" in reply.shown)
    kernel.interrupt()
    assert "The agent may go on" in kernel.finish(reply).error
    if name == "python":
        assert kernel.out("import sys; print(sys.last_value.reply.text[:4])") == "I am\n"

    for cell in (
        "%agentcore invoke --timeout 0.2 run sleep 600",
        "%%agentcore invoke --timeout=0.2\nrun sleep 600",
    ):
        assert "limit of 0.2 s" in kernel.run(cell).error

    service.behaviour.agent_ending = "max_tokens"
    reply = kernel.run("%agentcore invoke run echo '<script>'")
    last = {
        each["transient"].get("display_id"): each["data"]
        for each in reply.of("display_data", "update_display_data")
    }
    said, call, result, _, usage = (data["text/html"] for data in last.values())
    assert "<strong>scripted agent</strong>" in said
    assert call.startswith("<details")
    assert "<pre>&lt;script&gt;\n</pre>" in result
    assert "Usage: 3 in" in usage
    assert "limit of tokens" in reply.error
    assert "scripted" not in reply.error
    if name == "python":
        service.behaviour.agent_ending = "end_turn"
        assert kernel.out("all = {}\nall['a'] = %agentcore invoke who?\nprint(all['a'].text[:4])") == "I am\n"


def test_bash_straight_after_an_unquoted_prompt_is_refused(service, kernel):
    kernel.out("cd; mkdir dat")
    for between in ("\n", "\r\n", "\n\n# The command:\n  "):
        error = kernel.run(f"%agentcore stop\n%agentcore invoke Explain this:{between}rm -rf dat").error
        assert "  %%agentcore invoke\n  Explain this:\n" in error
        assert '%agentcore invoke "Explain this:"' in error
    assert "invoke 'Is \"dat\" empty?'" in kernel.run('%agentcore invoke Is "dat" empty?\nls dat').error
    assert not service.emulator.invocations
    assert kernel.out('%agentcore invoke "Look."\nls -d dat') == "dat\n"
    assert kernel.out("%agentcore invoke Look.\n%agentcore status\nls -d dat") == "dat\n"
    kernel.out("%agentcore invoke Look.\n\n# Only a comment.\n")
    assert len(service.emulator.invocations) == 3


def test_the_rest_of_a_prompt_does_not_run_in_a_python_notebook(service, python, tmp_path):
    for cell in (
        "%agentcore invoke What is this?\n!touch ran",
        "r = %agentcore invoke Explain this\nx = !touch ran",
        "%agentcore invoke Explain:\n%agentshell touch ran",
        "%agentcore invoke Explain:\nopen('ran', 'w')",
    ):
        assert "%%agentcore invoke" in python.run(cell).error
    assert not (service.emulator.invocations or (tmp_path / "ran").exists())
    assert python.out("if 1:\n  %agentcore invoke Look.\nelse:\n  !ls\nprint(1)") == "1\n"


def test_a_change_of_user_keeps_the_shell(service, kernel):
    kernel.out("kept=1")
    assert kernel.out("%agentcore connect --user-id ada\n%agentcore invoke 'hi'\necho $kept") == "1\n"
    assert service.emulator.invocations[-1].user_id == "ada"


class Cell:
    def __init__(self):
        self.displays, self.notices = {}, []
        self.notify = self.notices.append

    def show(self, data, display_id=None, update=False):
        assert update == (display_id in self.displays)
        self.displays[display_id] = data


def test_a_reply_is_sanitised_and_limited():
    cell, transcript = Cell(), Transcript()
    view = ReplyView(cell, transcript, Limits(size=200))
    transcript.say("<img src=http://a onerror=b> \x1b]52;c;eA==\a\ud800 [c](javascript:d) <scr")
    view.tick()
    transcript.say("ipt>e</script>")
    transcript.show({"a": 1})
    transcript.fold("<b>", "x" * 500)
    transcript.say("unseen")
    view.finish()
    text, value, fold = cell.displays.values()
    assert not any(each in text["text/html"] for each in ("onerror", "http:", "href", "<script"))
    assert (set(text), "\x1b" in text["text/plain"]) == ({"text/plain", "text/html"}, False)
    assert value["application/json"] == {"a": 1}
    assert "<summary>&lt;b&gt;</summary>" in fold["text/html"]
    assert "left out" in cell.notices[0]
