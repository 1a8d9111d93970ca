"""What a process is given, and what comes back."""

import asyncio
import os
import random
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from agentcore_kernel import AsyncShell, CellTimeoutError, CommandError, Shell, UsageError
from support import eventually, is_running

EVERY_BYTE = bytes(range(256))


def outcome(completed):
    return completed.stdout, completed.stderr, completed.exit_code


@pytest.mark.every_image
def test_streams_are_apart_exact_and_no_terminal(image, shell):
    assert outcome(shell.exec("printf 'a\\r\\n'; printf é >&2; exit 3")) == ("a\r\n", "é", 3)
    data = EVERY_BYTE * 3 + bytes(3000) + random.Random(1).randbytes(400_000)
    assert outcome(shell.exec("cat", input=data, text=False)) == (data, b"", 0)
    assert shell.exec("cat >&2", input=data[:100_000], text=False).stderr == data[:100_000]

    cat = shell.start("cat", text=False)
    echoes = cat.stream()
    for start in range(0, 256, 32):
        cat.send(part := EVERY_BYTE[start : start + 32])
        assert next(echoes) == part
    cat.close_stdin()
    assert (list(echoes), outcome(cat.wait())) == ([], (b"", b"", 0))

    assert shell.exec("[[ -t 0 || -t 1 || -t 2 ]]").exit_code == 1
    assert shell.exec("cd /proc/self/fd; echo *").stdout == "0 1 2 3\n"
    assert outcome(shell.exec("kill -KILL $$")) == ("", "", 137)
    ignored = int(shell.exec("cat /proc/self/status").stdout.split("SigIgn:")[1].split()[0], 16)
    assert not any(ignored >> (each - 1) & 1 for each in (signal.SIGINT, signal.SIGQUIT, signal.SIGPIPE))


@pytest.mark.every_image
def test_a_process_starts_where_the_last_cell_left_off(image, shell):
    assert shell.exec("pwd").stdout == shell.run("pwd").output
    shell.run("""mkdir -p ~/$'a \\n b'/'$(x)'; cd ~/a*b; umask 027; hidden=1; export gone=1
        export id=$'1\\n"2' data=é; declare -rxi fixed=4; unset gone""")
    show = 'printf "%s|" "${PWD##*/}" "$id" "$data" "$fixed" "${hidden-no}" "${gone-no}" "$(umask)"'
    expected = 'a \n b|1\n"2|é|4|no|no|0027|'
    running = shell.stream("cd /; export id=later; echo on; sleep 600")
    next(running)
    assert [shell.exec(show).stdout for _ in range(2)] == [expected] * 2
    given = shell.exec(show, cwd="$(x)", env={"id": "$(y) '\n", "fixed": "1+1"})
    assert given.stdout == "$(x)|$(y) '\n|é|1+1|no|no|0027|"
    running.close()
    assert shell.exec('echo "$PWD $id"').stdout == "/ later\n"


def test_nothing_that_a_cell_defines_reaches_the_helper(shell):
    shell.run(
        "cd /usr; set -euC; IFS=x; base64() { :; }; alias export=false; export PATH=/none BASH=/none; PWD=/"
    )
    assert outcome(shell.exec("echo $PATH $PWD; printf %1000s")) == ("/none /usr\n" + " " * 1000, "", 0)
    shell.run(f"declare -x big={'x' * 100_000}")
    assert [shell.exec("echo ${#big}").stdout for _ in range(2)] == ["100000\n"] * 2


def test_bad_arguments_run_nothing(shell):
    with pytest.raises(FileNotFoundError, match="no folder 'missing'"):
        shell.start("echo ran", cwd="missing")
    for arguments, cause in [
        ({"cwd": ""}, "not a path"),
        ({"env": {"a=b": "1"}}, "can't be the name"),
        ({"env": {"a": 1}}, "takes strings"),
        ({"env": {"a": "\0"}}, "NUL"),
        ({"env": {"UID": "1"}}, "read-only"),
        ({"env": {"a": "x" * 5_000_000}}, "over 4 MB"),
        ({"input": 5}, "text or bytes"),
        ({"timeout": -1}, "positive"),
    ]:
        with pytest.raises(UsageError, match=cause) as caught:
            shell.exec("echo ran", **arguments)
        assert not caught.value.stdout
    with pytest.raises(UsageError, match=r"shlex\.join"):
        shell.exec(["echo", "ran"])


def test_a_process_runs_in_a_folder_that_was_deleted_or_renamed(image, shell):
    shell.run("mkdir ~/brief; cd ~/brief; rm -r ~/brief")
    ran = shell.exec("echo ran $# ${PWD##*/}; ls; exit 3")
    assert (ran.stdout, ran.stderr, ran.exit_code) == ("ran 0 brief\n", "", 3)
    assert shell.exec("pwd", cwd="/").stdout == "/\n"
    shell.run("mkdir ~/old; cd ~/old; : >mine")
    os.rename(*(shell.exec(f"printf %s ~/{name}").stdout for name in ("old", "new")))
    assert shell.exec("ls").stdout == "mine\n"


@pytest.mark.parametrize("padding", ["", "#" * 200_000], ids=["short", "long"])
def test_env_takes_names_that_only_programs_can_read(image, shell, padding):
    env = {"queue.depth": "a b '$c' \\n ${x}\n", "-i": "", "plain": "1"}
    ran = shell.exec(f"cat /proc/self/environ {padding}", env=env, check=True)
    assert {f"{name}={value}" for name, value in env.items()} <= set(ran.stdout.split("\0"))
    assert ("__ack_" in ran.stdout, ran.stderr) == (False, "")


def test_commands_may_be_long_or_saved_on_windows(shell):
    assert shell.exec("\ufeffecho a\r\necho b\r\n").stdout == "a\nb\n"
    assert shell.exec("wc -c <<'EOF'\n" + "'é\\\n" * 100_000 + "EOF").stdout == "500000\n"
    assert outcome(shell.exec("")) == ("", "", 0)


def test_errors_carry_the_output_and_end_the_whole_group(image, shell):
    with pytest.raises(CommandError, match=r"(?s)`echo a; .*exit code 2\na\nb") as failed:
        shell.exec("echo a; echo b >&2; exit 2", check=True)
    assert outcome(failed.value) == ("a\n", "b\n", 2)

    family = "trap '' TERM INT; sleep 600 & echo $!; echo so far >&2; wait"
    with pytest.raises(CellTimeoutError, match="limit of 1 s") as late:
        shell.exec(family, timeout=1)
    assert late.value.stderr == "so far\n"
    process = shell.start(family)
    child = next(process.stream())
    next(process.stream("stderr"))
    process.kill()
    assert outcome(process.wait()) == ("", "", 137)
    eventually(lambda: not is_running(late.value.stdout) and not is_running(child))


def test_a_daemon_that_keeps_the_output_open_does_not_hold_up_a_kill(shell):
    process = shell.start("setsid bash -c 'echo $$; exec sleep 600' & wait")
    daemon = int(next(process.stream()))
    process.kill()
    assert process.wait().exit_code == 137
    os.kill(daemon, signal.SIGKILL)


def test_a_process_that_loses_its_watcher_fails(shell):
    with pytest.raises(Exception, match="watched the process"):
        shell.exec("kill -KILL $PPID; echo done")


def test_input_that_is_not_read_is_no_error_until_more_is_sent(shell):
    assert outcome(shell.exec("head -c 1", input=b"x" * 5_000_000)) == ("x", "", 0)
    process = shell.start("exec <&-; echo closed; sleep 600")
    next(process.stream())
    with pytest.raises(BrokenPipeError):
        eventually(lambda: process.send("more"))


def test_sending_much_before_reading_does_not_deadlock(shell):
    cat, part = shell.start("cat", text=False), random.Random(1).randbytes(1_000_000)
    for _ in range(16):
        cat.send(part)
    cat.close_stdin()
    assert cat.wait().stdout == part * 16


def test_many_run_at_once_on_one_shell(service, shell):
    cats = list(ThreadPoolExecutor(8).map(shell.start, ["cat"] * 200))
    with pytest.raises(UsageError, match="200 processes"):
        shell.exec("true")
    for number, cat in enumerate(cats):
        cat.send(f"{number}\n" * 100)
        cat.close_stdin()
    assert [cat.wait().stdout for cat in cats] == [f"{number}\n" * 100 for number in range(200)]
    assert len(service.shells) == 1
    helper = max(service.shells.items())[1].process.pid
    family = psutil.Process(helper).children
    eventually(lambda: len(family(recursive=True)) == 2 and all(each.num_fds() < 10 for each in family(True)))


def test_a_flood_and_a_deaf_process_hold_back_only_themselves(service, shell):
    flood = shell.start("echo $$ >&2; exec yes")
    written = psutil.Process(int(next(flood.stream("stderr")))).io_counters
    deaf = shell.start("sleep 600")
    deaf.send(b"x" * 30_000_000)

    def has_stopped():
        before = written().write_chars
        assert [shell.exec("cat", input="hi").stdout for _ in range(5)] == ["hi"] * 5
        return written().write_chars == before

    eventually(has_stopped)
    held_at = written().write_chars
    assert held_at < 12_000_000
    with pytest.raises(CellTimeoutError):
        shell.run("sleep 600", timeout=0.2)
    size = 0
    for text in flood.stream():
        assert text == ("y\n" * len(text))[size % 2 :][: len(text)]
        if (size := size + len(text)) > held_at + 1_000_000:
            break


def test_secrets_stay_out_of_the_replay_and_of_ps(image, service, shell):
    shell.run("set -x")
    process = shell.start('read -r line; echo "${#line} ${#KEY}"; sleep 600', env={"KEY": "hunter2"})
    process.send("hunter3\n")
    assert next(process.stream()) == "7 7\n"
    lines = [" ".join(each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"])]
    assert any("sleep 600" in line for line in lines)
    for spelling in (b"hunter2", b"hunter3", b"aHVudGVyMw"):
        assert spelling not in service.replay() + "".join(lines).encode()


def test_asyncio_has_the_same_and_a_cancel_kills(target):
    async def use():
        async with AsyncShell() as shell:
            results = await asyncio.gather(*(shell.exec("cat", input=str(number)) for number in range(64)))
            assert [result.stdout for result in results] == [str(number) for number in range(64)]
            process = await shell.start("echo $$; echo left >&2; cat")
            await process.send("é")
            parts = process.stream()
            said = await anext(parts)
            while not said.endswith("é"):
                said += await anext(parts)
            with pytest.raises(TimeoutError) as late:
                await asyncio.wait_for(process.wait(), 0.2)
            assert late.value.__cause__.stderr == "left\n"
            await asyncio.to_thread(eventually, lambda: not is_running(said[:-1]))

    asyncio.run(use())


def test_ctrl_c_kills_and_carries_the_output(target, tmp_path, request):
    # A run in the background starts with it ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with Shell() as shell, pytest.raises(KeyboardInterrupt) as stopped:
        main = threading.main_thread().ident
        wait_then_stop = lambda: eventually(tmp_path.joinpath("on").exists) and signal.pthread_kill(main, 2)  # noqa: E731
        threading.Thread(target=wait_then_stop).start()
        shell.exec("echo $$; : >on; sleep 600", cwd=tmp_path)
    assert not is_running(stopped.value.stdout)


def test_a_failure_quotes_the_end_of_both_streams(shell):
    with pytest.raises(CommandError, match=r"(?s)\n3 failed\n.*\n20$"):
        shell.exec("echo $((1 + 2)) failed; seq 20 >&2; exit 1", check=True)
