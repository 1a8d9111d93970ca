"""The %agentcore lines that name files, and variables in them."""

import os
from pathlib import Path

from support.trees import make, texts


def test_the_shells_variables_expand_but_cannot_choose_a_local_folder(service, kernel):
    assert "$NOTHING is not a variable that is set" in kernel.run("%agentcore stop $NOTHING").error
    assert not service.emulator.vms
    kernel.out(
        "cd; set -u; echo 1 >f; A='a  b' FLAG=--timeout UP=x/../.. DOT=.bashrc HOMEY='~' NONE= ALL='*'"
    )
    kernel.out("""%agentcore get f $A.txt\n%agentcore get f "${FLAG}"'$A'\\$A # $DOT""")
    kernel.out("%agentcore get f {A}'$(pwd)'")
    for word in ("$UNSET", "$(pwd)", '"$(dirname a/b)"', "`pwd`", "${A:-x}", "$1", "$((1 + 1))", "{a,b}"):
        assert "so nothing was done" in kernel.run(f"%agentcore get f {word}/").error, word
    for path in ("$UP", "$DOT", "$HOMEY/x", "$NONE/x", "$NONE.x", "x/$NONE", "$ALL"):
        assert "comes from the VM" in kernel.run(f"%agentcore get f {path}").error
    assert "may not choose" in kernel.run("%agentcore env $A").error
    assert set(os.listdir()) == {".state", "a  b.txt", "--timeout$A$A", "{A}$(pwd)"}
    kernel.out("%agentcore put $A.txt $HOME/$DOT.new")
    assert (service.home / ".bashrc.new").read_text() == "1\n"


def test_pythons_variables_expand_in_a_python_notebook(service, python):
    make("my app", {"a": "1"})
    python.out("from pathlib import Path\nsource, n = Path('my app').absolute(), 7")
    assert "1 sent" in python.out("%agentcore sync {source} --delete ~/app$n --timeout {n}0")
    python.out("def fetch(to):\n    %agentcore get ~/app{n}/a ${to}'{n}'\nfetch('.got')")
    assert Path(".got{n}").read_text() == "1"
    python.out("cfg, nothing = {'d': 'x'}, None")
    for word in ("{source.name}", '{cfg["d"]}', "{cfg['d']}", "{n + 1}", "{unset}", "$unset"):
        failed = python.run(f"%agentcore get ~/app7/a {word}/")
        assert f"{word} is not" in failed.error
    for word in ("{nothing}", "$cfg['d']"):
        assert "and not text" in python.run(f"%agentcore get ~/app7/a {word}/").error
    assert set(os.listdir()) == {".state", "my app", ".got{n}"}


def test_the_loop_of_sync_diff_and_pull(service, kernel):
    make("app", {"a": "one\n", "b": "one\n"})
    kernel.out("%agentcore sync app ~/app\ncd; echo two | tee app/a >app/b")
    assert "2 kept" in kernel.out("%agentcore sync app app")
    assert "\x1b[31m-one\x1b[0m\n\x1b[32m+two" in kernel.run("%agentcore diff app app").stdout
    assert "  pull   b\n" in kernel.out("%agentcore pull app app --dry-run")
    assert "Pulled 'a'." in kernel.out("%agentcore pull app app a")
    make("app", {"b": "ours\n"})
    assert "\n  b\n" in kernel.run("%agentcore pull app app").error
    assert "set aside on the VM" in kernel.out("%agentcore sync --force app app")
    assert kernel.out("%agentcore diff app app") == "The VM has changed nothing.\n"
    kernel.out("%agentcore put app/a app/b both\n%agentcore get both/* back")
    assert texts("back") == {"a": "two\n", "b": "ours\n"}


def test_edit_says_what_to_use_without_jupyterlab(service, kernel):
    assert "`%agentcore get FILE`" in kernel.run("%agentcore edit notes.txt").error
    assert not service.emulator.vms
