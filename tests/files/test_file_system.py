"""`shell.files` and agentcore:// URLs, with fsspec's own tests of a file system."""

import os
import pickle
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
from agentcore_kernel.base import loop
from agentcore_kernel.client import visit
from agentcore_kernel.client.file_system import routing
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
    eventually(lambda: not visit.visitor_to(routing.record_of(shell.session_id)).state.value.active)
    settle()
    assert not service.emulator.vms


def test_fsspec_is_imported_only_when_it_is_used():
    code = "import sys; from agentcore_kernel import Shell; Shell(); sys.exit('fsspec' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_two_vms_are_two_file_systems(service):
    import dask.dataframe
    from dask.base import tokenize

    with Shell() as one, Shell() as two:
        assert (one.files == one.files, one.files == two.files, service.emulator.vms) == (True, False, {})
        for number, shell in enumerate((one, two)):
            shell.run(f"mkdir ~/in; cd ~/in; printf 'n\\n{number}\\n' >out.csv")
        assert (len({one.files, one.files, two.files}), tokenize(one.files) == tokenize(two.files)) == (
            2,
            False,
        )
        urls = [f"agentcore://{shell.session_id}/~/in/out.csv" for shell in (one, two)]
        for paths in (urls, [url.replace("out", "*") for url in urls]):
            assert sorted(dask.dataframe.read_csv(paths).compute()["n"]) == [0, 1]
        with fsspec.open_files(urls, "w") as files:
            for file, text in zip(files, "ab", strict=True):
                file.write(text)
        for shell, text in ((one, "a"), (two, "b")):
            assert fsspec.open(shell.files.unstrip_protocol("out.csv"), "r").open().read() == text
            for copy in (
                pickle.loads(pickle.dumps(shell.files)),
                type(one.files).from_json(shell.files.to_json()),
            ):
                assert (copy.read_text("out.csv"), copy == shell.files) == (text, True)
        with pytest.raises(UsageError, match="several VMs"):
            fsspec.url_to_fs(urls[0])[0].mv(*urls)
        for shell in (one, two):
            loop.submit(visit.visitor_to(routing.record_of(shell.session_id)).close()).result()


def test_pandas_and_arrow_read_and_write_through_urls(service, shell):
    import dask.dataframe
    import pandas

    shell.run("true")
    url, frame = f"agentcore://{shell.session_id}{service.home}", pandas.DataFrame({"n": range(60_000)})
    frame.to_csv(f"{url}/out.csv.gz", index=False)
    frame.to_parquet(f"{url}/out.parquet")
    dask.dataframe.from_pandas(frame, 2).to_parquet(f"{url}/parts")
    assert pandas.read_csv(f"{url}/out.csv.gz").equals(frame)
    for name in ("out.parquet", "parts"):
        assert list(pandas.read_parquet(f"{url}/{name}")["n"]) == list(frame["n"])
        assert len(dask.dataframe.read_parquet(f"{url}/{name}").compute()) == len(frame)
    assert pandas.read_parquet(f"{service.home}/out.parquet", filesystem=shell.files).equals(frame)
    loop.submit(visit.visitor_to(routing.record_of(shell.session_id)).close()).result()
