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
        "my\\ d": [],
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


def test_paths_complete_on_the_side_where_they_are(kernel, python, tmp_path, subtests):
    (tmp_path / "near by").mkdir()
    (tmp_path / "near.txt").touch()
    setup = "mkdir ~/w; cd ~/w; : >far.txt"
    kernel.out(setup)
    python.out(f"%agentshell {setup}")
    in_both = {
        "%agentcore put nea": ["%agentcore put near\\ by/", "%agentcore put near.txt"],
        "%agentcore put near.txt f": ["%agentcore put near.txt far.txt"],
        "%agentcore get ": ["%agentcore get far.txt"],
        "%agentcore get far.txt near\\ ": ["%agentcore get far.txt near\\ by/"],
    }
    in_bash = {f"{command} ": [f"{command} far.txt"] for command in ("cat", "./far.txt", "unknown", "ls -l")}
    in_python = {
        f"{start}cat f": [f"{start}cat far.txt"]
        for start in ("%agentshell ", "if a:\n  r = %agentshell --timeout 3 ", "%%agentshell --quiet\n:\n")
    } | {"%agentshell base6": ["%agentshell base64"], "impor": ["import"]}
    for asked, cases in ((kernel, in_both | in_bash), (python, in_both | in_python)):
        for typed, completed in cases.items():
            with subtests.test(typed):
                assert asked.completions(typed) == completed


@pytest.mark.parametrize(
    "text", ["ls", "echo if", "if a; then b; fi", "cat <<E\n'\nE", "echo $((1 << 2))", "f() { :; }", "a # '"]
)
def test_a_whole_command_is_complete(text):
    assert is_complete(text)


@pytest.mark.parametrize("text", ["if a; then", "a |", "a \\", "echo 'a", "cat <<E\nx", "f() {", "x=$(a"])
def test_an_open_command_is_not(text):
    assert not is_complete(text)
