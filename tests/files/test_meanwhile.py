"""What happens in the middle of a transfer: the other author's edit, another transfer, or an interrupt."""

import asyncio
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentcore_kernel import AgentCoreError, AsyncShell, CellTimeoutError, Shell, TransferError
from agentcore_kernel.vm.lifetime import VmState
from support import eventually
from support.trees import before_tool, contents, fake_tool, make, texts


@pytest.mark.parametrize("tool", ["mkdir", "chmod"], ids=["before the check", "after it"])
@pytest.mark.parametrize("path", ["a", "b", "new"], ids=["replaced", "deleted", "made"])
def test_an_edit_on_the_vm_after_the_plan_is_a_conflict(service, shell, pair, tool, path):
    here, there = pair
    make(here, {"a": "ours", "new": "ours", "in/c": "ours"})
    (here / "b").unlink()
    before = texts(there)
    before_tool(service, tool, f"sleep 0.02; printf xx >{there / path}")
    with pytest.raises(TransferError) as caught:
        shell.sync("app", "~/app", delete=True)
    changed = {str(there / each) for each, _ in texts(there).items() ^ before.items() if each != path}
    assert texts(there)[path] == "xx"
    assert all(f"  {each}" in str(caught.value) for each in changed)
    assert changed or f"\n  {path}\n" in str(caught.value)


@pytest.mark.images("bare")
def test_it_is_also_seen_with_no_sha256sum(image, service, shell, pair):
    here, there = pair
    make(here, {"a": "ours", "b": "ours"})
    before_tool(service, "mkdir", f"printf xx >{there}/b")
    with pytest.raises(TransferError, match=r"Both sides.*\n  b\n"):
        shell.sync("app", "~/app")
    assert (texts(there)["a"], texts(there)["b"]) == ("a0", "xx")


@pytest.mark.parametrize("path", ["a", "b", "new"], ids=["replaced", "deleted", "made"])
def test_an_edit_here_after_the_plan_is_a_conflict(service, shell, pair, path):
    here, there = pair
    make(there, {"a": "theirs", "new": "theirs", "in/c": "theirs"})
    (there / "b").unlink()
    before = texts(here)
    before_tool(service, "cat", f"printf xx >{here.resolve() / path}", when="*environ*")
    with pytest.raises(TransferError, match=rf"Both sides.*\n  {path}\n"):
        shell.pull("~/app", "app", delete=True)
    assert contents(here).keys() == {*before, path, "in", "in/deep"}
    assert texts(here) == before | {path: "xx"}


def test_force_sets_aside_the_very_last_version(service, shell, pair):
    make(pair[1], {"a": "theirs"})
    before_tool(service, "chmod", f"sleep 0.02; printf later >{pair[1]}/a")
    assert texts(shell.sync("app", "~/app", force=True).backup) == {"a": "later"}


def test_syncs_to_one_new_folder_take_turns(service, shell):
    files = {f"{number % 5}/{number}": str(number) for number in range(100)}
    for folder in ("one", "two"):
        make(folder, files | {folder: ""})
    shell.run("true")
    with Shell(session_id=shell.session_id) as other, ThreadPoolExecutor() as pool:
        calls = [
            pool.submit(each.sync, folder, "~/app") for each in (shell, other) for folder in ("one", "two")
        ]
        results = [call.result() for call in calls]
    assert (sum(len(each.sent) for each in results), {each.backup for each in results}) == (102, {None})
    assert texts(service.home / "app") == files | {"one": "", "two": ""}


def test_so_do_those_of_two_machines(service, shell, pair, tmp_path):
    make("app", {"a": "first"})
    make("other", texts("app") | {"a": "second"})
    moving = before_tool(service, "mv", f"until [[ -e {tmp_path}/go ]]; do sleep 0.01; done")
    waiting = before_tool(service, "sleep", f": >{tmp_path}/go", when="0.05")
    with ThreadPoolExecutor() as pool:
        first = pool.submit(shell.sync, "app", "~/app")
        eventually(moving.exists)
        command = ["agentcore-kernel", "sync", "--session-id", shell.session_id, "other", "~/app"]
        subprocess.run(command, env=os.environ | {"JUPYTER_DATA_DIR": str(tmp_path / "far")}, check=True)
    assert (first.result().sent, waiting.exists(), texts(pair[1])["a"]) == (("a",), True, "second")
    assert [path.read_text() for path in service.home.glob(".agentcore_kernel/backups/*/a")] == ["first"]


def test_no_transfer_copies_or_deletes_anothers_drafts(service, shell, pair, tmp_path):
    here, there = pair
    make(".", {"slow": "slow", "app/.agentcore-0123456789ab-0/draft": ""})
    held = before_tool(service, "chmod", f"until [[ -e {tmp_path}/go ]]; do sleep 0.01; done")
    with ThreadPoolExecutor() as pool:
        put = pool.submit(shell.put, "slow", "~/app/in")
        eventually(held.exists)
        assert shell.sync("app", "~/app", delete=True, force=True, ignore=False).deleted == ()
        shell.pull("~/app", "pulled", ignore=False)
        shell.files.get("~/app", "by-fsspec", recursive=True)
        copies = [
            shell.get("~/app", "got"),
            "pulled",
            "by-fsspec",
            service.home / shell.put("app", "~/put")[2:],
        ]
        (tmp_path / "go").touch()
    assert (put.result(), texts(there)["in/slow"]) == ("~/app/in/slow", "slow")
    assert [sorted(texts(each)) for each in copies] == [["a", "b", "in/c", "in/deep/d"]] * 4
    assert (here / ".agentcore-0123456789ab-0/draft").exists()


@pytest.fixture
def slowly_moving(service, shell, tmp_path):
    """Each of several folders is moved on its own. It gives the flag that the first has been."""
    make("app", {f"{number}/file": "old" for number in range(8)})
    shell.sync("app", "~/app")
    make("app", dict.fromkeys(texts("app"), "new"))
    # The first move is followed by a wait until the chore has been killed, or until the test says so.
    wait = f"while kill -0 $chore && [[ ! -e {tmp_path}/go ]]; do sleep 0.01; done"
    first = f"read -r _ _ _ chore _ </proc/$PPID/stat; : >{tmp_path}/moving; {wait}"
    fake_tool(service, "mv", f'/bin/mv "$@"; [[ -e {tmp_path}/moving ]] || {{ {first}; }}')
    yield tmp_path / "moving"
    assert set(contents(service.home / "app").values()) == {b"new", False}


@pytest.mark.parametrize("verb", [["sync", "app"], ["put", "app/."]], ids=["sync", "put"])
def test_an_interrupt_lets_the_last_step_finish_and_says_so(shell, slowly_moving, verb):
    command = ["agentcore-kernel", *verb, "~/app", "--session-id", shell.session_id]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(slowly_moving.exists)
        process.send_signal(signal.SIGINT)
        assert "that was finished: all of them have changed" in process.stderr.read()
    assert process.returncode == 130


def test_so_does_a_cancelled_task_and_the_base_is_kept(shell, slowly_moving, caplog):
    async def cancel():
        async with AsyncShell(session_id=shell.session_id) as other:
            task = asyncio.ensure_future(other.sync("app", "~/app"))
            await asyncio.to_thread(eventually, slowly_moving.exists)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            assert "all of them have changed" in caplog.text

    asyncio.run(cancel())
    make("app", {"0/file": "newer"})
    assert shell.sync("app", "~/app", dry_run=True).sent == ("0/file",)


def test_a_killed_client_leaves_no_half(shell, service, slowly_moving):
    with subprocess.Popen(
        ["agentcore-kernel", "sync", "app", "~/app", "--session-id", shell.session_id]
    ) as process:
        eventually(slowly_moving.exists)
        process.kill()
    shells = service.shells.values()
    service.call(lambda: [each.kill() for each in shells])
    slowly_moving.with_name("go").touch()
    eventually(lambda: not list(service.home.glob("app/*/.agentcore-*")))


def test_a_timeout_before_the_last_step_changes_nothing(service, shell, pair):
    make("app", {"a": "ours"})
    before = contents(pair[1])
    before_tool(service, "sha256sum", "sleep 60", when="*/.agentcore-*")
    with pytest.raises(CellTimeoutError):
        shell.sync("app", "~/app", timeout=2)
    assert contents(pair[1]) == before


@pytest.mark.parametrize(
    ("tool", "edit"),
    [("mv", "printf xx >a"), ("rm", "printf xx >b"), ("chmod", "/bin/mv ../older a")],
    ids=["as it is replaced", "as it is deleted", "an older file in its place"],
)
def test_an_edit_in_the_last_instant_is_put_back(service, shell, pair, tool, edit):
    here, there = pair
    make(service.home, {"older": "xx"})
    make(here, {"a": "ours"})
    (here / "b").unlink()
    before_tool(service, tool, f"cd {there}; {edit}")
    with pytest.raises(TransferError, match=r"Both sides|changed meanwhile"):
        shell.sync("app", "~/app", delete=True)
    assert texts(there)["b" if tool == "rm" else "a"] == "xx"


def test_a_step_that_fails_part_of_the_way_names_its_changes_and_the_base_has_them(service, shell, pair):
    here, there = pair
    make(here, {"a": "sent", "in/c": "ours"})
    before_tool(service, "mv", f"sleep 0.02; printf xx >{there}/in/c")
    with pytest.raises(TransferError, match=rf"changed by then, and no others:\n  {there}/a$"):
        shell.sync("app", "~/app")
    make(here, {"a": "a0", "in/c": "xx"})
    assert shell.sync("app", "~/app").sent == ("a",)


@pytest.mark.parametrize("verb", ["sync", "pull"])
def test_a_vm_that_ends_on_the_way_fails_it_and_leaves_no_base_for_the_next(service, shell, pair, verb):
    here, there = pair
    make(here if verb == "sync" else there, {"a": "changed"})
    before = contents(here)
    tool, when = ("mkdir", "*") if verb == "sync" else ("cat", "*environ*")
    held = before_tool(service, tool, f"while [[ -d {service.home} ]]; do sleep 0.01; done", when)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(getattr(shell, verb), *(("app", "~/app") if verb == "sync" else ("~/app", "app")))
        eventually(held.exists)
        service.stop_vms()
        with pytest.raises(AgentCoreError):
            call.result()
    eventually(lambda: shell._client.lifetime.state is VmState.ENDED)
    assert (len(shell.sync("app", "~/app").sent), contents(here)) == (4, before)
