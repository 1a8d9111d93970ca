"""Completion and help."""

import pytest

from agentcore_kernel.shell.completion.words import is_complete


def test_completion_comes_from_the_remote_shell_and_changes_nothing(image, kernel):
    assert kernel.completions("%agentcore con") == ["%agentcore connect"]
    assert kernel.completions("%agentcore connect --sh") == ["%agentcore connect --shell-id"]
    kernel.run("""cd; mkdir 'my dir'; : >'my dir/a$(b)'; zz_var=1; zz_fun() { :; }
        _sub() { COMPREPLY=($(compgen -W 'start stop' -- "$2")); }; complete -F _sub svc
        _slow() { sleep 60; }; complete -F _slow slow; (exit 7)""")
    for typed, completed in {
        "true; zz_f": ["true; zz_fun"],
        "base6": ["base64"],
        "echo $zz_": ["echo $zz_var"],
        "cd my": ["cd my\\ dir/"],
        "cat ~/my\\ dir/": ["cat ~/my\\ dir/a\\$\\(b\\)"],
        'cat "my d': ['cat "my dir/'],
        "svc st": ["svc start", "svc stop"],
        "svc $(: >ran) zz": [],
        "cat `: >ran`zz_none": [],
    }.items():
        assert kernel.completions(typed) == completed
    if image == "full":
        assert kernel.completions("slow x") == []
    assert "working directory" in kernel.ask("inspect", "cd /")["data"]["text/plain"]
    assert "zz_fun is a function" in kernel.ask("inspect", "zz_fun")["data"]["text/plain"]
    assert kernel.out("echo $? *") == "7 my dir\n"


@pytest.mark.parametrize(
    "text", ["ls", "echo if", "if a; then b; fi", "cat <<E\n'\nE", "echo $((1 << 2))", "f() { :; }", "a # '"]
)
def test_a_whole_command_is_complete(text):
    assert is_complete(text)


@pytest.mark.parametrize("text", ["if a; then", "a |", "a \\", "echo 'a", "cat <<E\nx", "f() {", "x=$(a"])
def test_an_open_command_is_not(text):
    assert not is_complete(text)
