"""Stop ends a Python cell that uses the magic, wherever in the cell it lands."""

import pytest

# The command itself says "on", because bash can lose a Ctrl-C while it starts one.
LONG = "%agentshell bash -c 'echo on; exec sleep 60'"
SLEEP = "import time; print('on', flush=True); time.sleep(20)"
MARK = "%agentshell touch ~/ran"
CELLS = {
    "python after the magic": f"%agentshell true\n{SLEEP}\n{MARK}",
    "python before the magic": f"{SLEEP}\n{MARK}",
    "an await of the cell's own": f"import asyncio; print('on', flush=True); await asyncio.sleep(20)\n{MARK}",
    "a loop that catches errors": f"for _ in 'ab':\n  try:\n    {LONG}\n  except Exception:\n    {MARK}",
    "the same in a function": f"def f():\n  try:\n    {LONG}\n  except Exception:\n    {MARK}\nf()",
}


def stop_once_on(kernel, code):
    reply = kernel.start(code)
    kernel.until(reply, lambda: "on" in reply.stdout)
    kernel.interrupt()
    return kernel.until(reply, lambda: reply.content and reply.idle, 15)


def test_stop_ends_the_cell(python, subtests):
    for name, code in CELLS.items():
        with subtests.test(name):
            python.out("%agentshell rm -f ~/ran")
            assert (stop_once_on(python, code).status, python.out("%agentshell ls ~")) == ("error", "")


def test_a_cell_that_catches_stop_has_the_output_and_may_tidy_up(python):
    code = f"try:\n  {LONG}\nexcept KeyboardInterrupt as e:\n  print(repr(e.output))\n  %agentshell echo tidy"
    assert stop_once_on(python, code).stdout == "on\n'on\\n'\ntidy\n"


@pytest.mark.parametrize("flags", ["", "--output-limit 0"])
def test_a_flood_of_displays_is_capped_and_can_be_stopped(kernel, flags):
    kernel.out(f"%agentcore connect {flags}")
    one = "__ack_load; __ack_mark 'display;text/html'; __ack_mark 'data;PGI+YTwvYj4='; __ack_mark shown"
    reply = kernel.run(f"for i in {{1..600}}; do {one}; done")
    assert (len(reply.displays), "100 displays are left out" in reply.stderr) == (
        (600, False) if flags else (500, True)
    )
    reply = kernel.start(f"while :; do {one}; done")
    kernel.until(reply, lambda: len(reply.displays) >= 500)
    kernel.interrupt()
    assert kernel.until(reply, lambda: reply.content and reply.idle, 30).status == "error"
