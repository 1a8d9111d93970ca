"""The %agentcore lines that name files, and variables in them."""

import os
from pathlib import Path

from support.trees import make


def test_the_shells_variables_expand_but_cannot_choose_a_local_folder(service, kernel):
    assert "stays as typed" in kernel.run("%agentcore stop $NOTHING").shown
    assert not service.emulator.vms
    kernel.out("cd; set -u; echo 1 >f; A='a  b' FLAG=--timeout UP=x/../.. DOT=.bashrc HOMEY='~' NONE=")
    kernel.out("""%agentcore get f $A.txt\n%agentcore get f "${FLAG}"'$A'\\$A # $DOT""")
    assert "$UNSET is not a variable" in kernel.run("%agentcore get f $UNSET{A}").stderr
    for path in ("$UP", "$DOT", "$HOMEY/x", "$NONE/x", "$NONE.x", "x/$NONE"):
        assert "comes from the VM" in kernel.run(f"%agentcore get f {path}").error
    assert "may not choose" in kernel.run("%agentcore env $A").error
    assert set(os.listdir()) == {".state", "a  b.txt", "--timeout$A$A", "$UNSET{A}"}
    kernel.out("%agentcore put $A.txt $HOME/$DOT.new")
    assert (service.home / ".bashrc.new").read_text() == "1\n"


def test_pythons_variables_expand_in_a_python_notebook(service, python):
    make("my app", {"a": "1"})
    python.out("from pathlib import Path\nsource, n = Path('my app').absolute(), 7")
    assert "1 sent" in python.out("%agentcore sync {source} --delete ~/app$n --timeout {n}0")
    python.out("def fetch(to):\n    %agentcore get ~/app{n}/a ${to}'{n}'\nfetch('.got')")
    assert Path(".got{n}").read_text() == "1"
    assert "{source.name} is not a variable" in python.run("%agentcore get ~/app7/a {source.name}").stderr


def test_edit_says_what_to_use_without_jupyterlab(service, kernel):
    assert "`%agentcore get FILE`" in kernel.run("%agentcore edit notes.txt").error
    assert not service.emulator.vms
