"""Runs `agentcore-kernel` in a fork of one process, which has done the slow imports once."""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from functools import cache


@cache
def _server():
    server = subprocess.Popen([sys.executable, "-P", __file__], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    atexit.register(server.communicate)
    return server


def run(arguments):
    """Returns the exit code, and stdout followed by stderr."""
    server = _server()
    with tempfile.NamedTemporaryFile("r") as stdout, tempfile.NamedTemporaryFile("r") as stderr:
        order = [list(map(os.fspath, arguments)), dict(os.environ), os.getcwd(), stdout.name, stderr.name]
        try:
            print_line(server.stdin, order)
            return int(server.stdout.readline()), stdout.read() + stderr.read()
        except BaseException:
            # Its answer would be taken for the next one's.
            _server.cache_clear()
            server.kill()
            raise


def print_line(file, value):
    file.write(json.dumps(value).encode() + b"\n")
    file.flush()


def _become_command(arguments, environment, folder, *outputs):
    os.setsid()
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, path in enumerate([os.devnull, *outputs]):
        os.dup2(os.open(path, os.O_RDWR), number)
    sys.argv[:] = ["agentcore-kernel", *arguments]
    from agentcore_kernel.cli import main

    sys.exit(main())


if __name__ == "__main__":
    import agentcore_kernel.cli.prompting
    import agentcore_kernel.cli.transfers  # noqa: F401
    from agentcore_kernel.account.aws import preload

    preload()
    while line := sys.stdin.buffer.readline():
        if not (pid := os.fork()):
            _become_command(*json.loads(line))
        print_line(sys.stdout.buffer, os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
