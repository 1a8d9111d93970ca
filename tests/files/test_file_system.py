"""`shell.files` and agentcore:// URLs, with fsspec's own tests of a file system."""

import os
import posixpath
import random
import subprocess
import sys
from contextlib import closing
from unittest import mock

import fsspec
import pytest
from fsspec.tests import abstract

from agentcore_kernel import AgentCoreError, Shell, UsageError, stop_session
from agentcore_kernel.session import visit
from support import eventually
from support.isolation import isolated_environment
from support.service import Service


class TestAsFsspecDoes(
    abstract.AbstractFixtures,
    abstract.AbstractCopyTests,
    abstract.AbstractGetTests,
    abstract.AbstractPutTests,
    abstract.AbstractOpenTests,
    abstract.AbstractPipeTests,
):
    @pytest.fixture(scope="class")
    @staticmethod
    def fs(tmp_path_factory):
        """These many tests share one VM."""
        with closing(Service()) as service:
            environment = (
                isolated_environment(tmp_path_factory.mktemp("state")) | service.emulator.environment()
            )
            with mock.patch.dict(os.environ, environment, clear=True):
                shell = Shell(stop_on_close=False)
                shell.exec("true")
            with shell:
                yield shell.files

    @pytest.fixture
    def fs_join(self):
        return posixpath.join

    @pytest.fixture
    def fs_path(self, tmp_path_factory):
        return str(tmp_path_factory.mktemp("remote"))


def test_files_are_read_in_ranges_written_whole_and_appended_to(image, service, shell):
    files, data = shell.files, random.Random(1).randbytes(200_000)
    shell.run("cd; mkdir folder; cd folder")
    files.pipe("data", data)
    for start, end in [(1, 5), (100_001, 150_000), (-7, None), (199_998, 300_000), (9, 3)]:
        assert files.cat_file("data", start, end) == data[start:end]
    with files.open("~/folder/data") as file:
        assert (file.read(3), file.seek(150_000), file.read()) == (data[:3], 150_000, data[150_000:])
    for mode in "wa":
        with files.open("text", mode) as file:
            file.write(f"{mode}é\n")
    files.mv("text", "moved")
    assert files.read_text("moved") == "wé\naé\n"
    assert [(each["name"], each["size"]) for each in files.ls("")] == [("data", 200_000), ("moved", 8)]
    assert (files.glob("m*"), files.read_text("/proc/version")[:5]) == (["moved"], "Linux")


@pytest.mark.images("user")
def test_errors_are_pythons_own(image, shell, subtests):
    files = shell.files
    shell.run("cd; mkdir -p full/in; : >file; : >locked; chmod 0 locked")
    for error, call, *arguments in [
        (FileNotFoundError, files.cat_file, "absent"),
        (FileNotFoundError, files.ls, "absent"),
        (FileNotFoundError, files.rm, "absent"),
        (FileNotFoundError, files.mv, "absent", "x"),
        (IsADirectoryError, files.open, "full"),
        (IsADirectoryError, files.pipe_file, "full", b""),
        (IsADirectoryError, files.rm, "full"),
        (NotADirectoryError, files.info, "file/x"),
        (FileExistsError, files.mkdir, "file"),
        (PermissionError, files.cat_file, "locked"),
        (PermissionError, files.pipe_file, "/etc/ours", b""),
        (OSError, files.rmdir, "full"),
        (UsageError, files.ls, "agentcore://another/tmp"),
    ]:
        with subtests.test(f"{call.__name__} {arguments}"), pytest.raises(error):
            call(*arguments)


def test_a_link_that_is_down_is_not_a_missing_file(service):
    service.behaviour.refuse = ["denied"] * 9
    with Shell() as shell:
        for call in (
            shell.files.exists,
            shell.files.isdir,
            shell.files.find,
            lambda path: [*shell.files.walk(path)],
        ):
            with pytest.raises(AgentCoreError):
                call("/tmp")


def test_a_url_reads_a_recorded_session_lets_go_and_starts_no_vm(service, shell, monkeypatch, settle):
    monkeypatch.setattr(visit, "IDLE_SECONDS", 0.05)
    shell.run("cd; echo a,b >out.csv")
    url, shells = f"agentcore://{shell.session_id}{service.home}/out.csv", service.shells.keys()
    del os.environ["AGENTCORE_TARGET"]
    with fsspec.open(url, "r") as file:
        assert file.read() == "a,b\n"
    eventually(lambda: service.shells.keys() == shells)
    stop_session(shell.session_id)
    for gone in (url, f"agentcore://{'x' * 36}/tmp/out.csv"):
        with pytest.raises(FileNotFoundError):
            fsspec.open(gone).open()
    shell.close()
    settle()
    assert not service.emulator.vms


def test_an_idle_reader_does_not_redial_a_vm_that_expired(service, shell, settle):
    shell.run("true")
    shell.detach()
    assert fsspec.filesystem("agentcore", session_id=shell.session_id).isdir("/")
    service.stop_vms()
    eventually(lambda: not visit._present)
    settle()
    assert not service.emulator.vms


def test_fsspec_is_imported_only_when_it_is_used():
    code = "import sys; from agentcore_kernel import Shell; Shell(); sys.exit('fsspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
