"""A cell shows what pyte, a terminal emulator, shows of the same bytes."""

import os
import shlex
import sys
import threading
import time
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from support.page import Page, on_a_terminal


def slowly(*parts):
    return "; sleep 0.15; ".join(f"printf {shlex.quote(part)}" for part in parts)


DRAWINGS = {
    slowly(r"\e[32m#####\e[0m 100%%", r"\rDone\n"): "Done# 100%",
    slowly(r"\e[32m##\e[0m", r"\rDone\n"): "Done",
    slowly(r"Working  ", r"\b|", r"\b/", r"\b\bdone\n"): "Workingdone",
    slowly(r"top\na: 1%%\nb: 1%%\n", r"\e[2A\e[2Ka: done\r\e[2B", r"\e[1Ab: done\n", r"end\n"): (
        "top\na: done\nb: done\nend"
    ),
    slowly(r"kept\none\ntwo", r"\e[2K\e[1A\e[2K\e[Gall\n"): "kept\nall",
    # As apt keeps a bar on the last row.
    slowly(r"\n\e7\e[0;29r\e8\e[1Aa\n", r"\e7\e[30;0f 20%%\e8b\n", r"\e7\e[0;30r\e8\e[J"): "a\nb",
}


def test_redrawn_lines_show_their_last_state(kernel, python, subtests):
    kernel.out("true")
    python.out("%agentshell true")
    for code, expected in DRAWINGS.items():
        with subtests.test(code):
            assert Page(kernel.run(code).messages).text == expected
            assert Page(python.run(f"%%agentshell\n{code}").messages).text == expected


def test_a_redraw_never_wipes_what_python_has_printed(python):
    python.out("%agentshell true")
    code = slowly(r"a: 1%%\n", r"\e[Aa: 2%%\n", r"\e[Aa: done\n")
    assert Page(python.run(f"print('mine')\n%agentshell {code}").messages).text == "mine\na: 1%\na: done"


def test_a_redraw_keeps_the_cells_other_outputs_and_shows_live(service, kernel):
    kernel.out("true")
    drawing = slowly(r"a: 1%%\n", r"\e[Aa: 2%%\n")
    reply = kernel.start(
        f"echo first; echo [1] | display; {drawing}; until [[ -e ~/go ]]; do sleep 0.02; done"
    )
    kernel.until(reply, lambda: Page(reply.messages).text == "first\n[\n  1\n]\na: 2%")
    (service.home / "go").touch()
    assert Page(kernel.finish(reply).messages).text == "first\n[\n  1\n]\na: 2%"


class SlowFiles(SimpleHTTPRequestHandler):
    def copyfile(self, source, target):
        while part := source.read(200_000):
            target.write(part)
            time.sleep(0.1)

    def log_message(self, *_):
        pass


@pytest.fixture
def wheel_address(tmp_path):
    with zipfile.ZipFile(tmp_path / "big-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("big.bin", os.urandom(2_000_000))
        wheel.writestr("big-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: big\nVersion: 1\n")
        wheel.writestr("big-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SlowFiles, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}/big-1-py3-none-any.whl"
        server.shutdown()


NESTED = """
import time, tqdm
for outer in tqdm.trange(3, colour="green"):
    tqdm.tqdm.write(f"round {outer}")
    for _ in tqdm.trange(4, leave=False, mininterval=0):
        time.sleep(0.07)
"""


def test_real_programs(service, kernel, wheel_address, subtests):
    kernel.out("cd")
    for command in [
        f"{sys.executable} -m pip --isolated --disable-pip-version-check download --no-index {wheel_address}",
        f"curl -o one {wheel_address}",
        f"curl -# -o two {wheel_address}",
        f"{sys.executable} -c {shlex.quote(NESTED)}",
    ]:
        with subtests.test(command):
            reply = kernel.run(f"script -qec {shlex.quote(command)} /dev/null | tee bytes")
            written = (service.home / "bytes").read_bytes()
            assert (reply.status, written.count(b"\r") > written.count(b"\n")) == ("ok", True)
            assert Page(reply.messages).text == on_a_terminal(written)


def test_lines_are_capped_unless_a_limit_is_given(kernel):
    reply = kernel.run("seq 50000")
    lines = reply.stdout.splitlines()
    assert (len(lines), lines[0], lines[-1]) == (10_000, "1", "50000")
    assert "left out" in reply.stderr
    kernel.out("%agentcore connect --output-limit 1000000")
    assert kernel.out("seq 50000").count("\n") == 50_000
