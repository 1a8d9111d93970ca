"""`shell.files` against fsspec's local file system."""

import bz2
import csv
import io
import os
import pickle
import random
import tarfile
import wave
import zipfile
from functools import partial
from pathlib import Path

import pytest
from fsspec.implementations.local import LocalFileSystem

from agentcore_kernel import UsageError
from support.trees import NAMES, contents, facts, fake_tool, make, texts

ODD = [*NAMES, "row[1]", "row1", "?", "[", "end "]
PLAIN = [name for name in ODD if not set(name) & set("*?[")]


def brief(info):
    size = None if info["type"] == "directory" else info["size"]
    return info["name"], info["type"], size, info["islink"], info.get("destination")


def write(files, path, mode):
    with files.open(path, mode) as file:
        return file.write(b"more")


def walk(files, path):
    return sorted((root, sorted(folders), sorted(others)) for root, folders, others in files.walk(path))


OPERATIONS = {
    "ls": lambda files, path, _: sorted(map(brief, files.ls(path, detail=True))),
    "info": lambda files, path, _: brief(files.info(path)),
    "tests": lambda files, path, _: (
        files.exists(path),
        files.lexists(path),
        files.isdir(path),
        files.isfile(path),
    ),
    "walk": lambda files, path, _: walk(files, path) if files.isdir(path) else None,
    "find": lambda files, path, _: files.find(path, withdirs=True),
    "glob": lambda files, path, _: files.glob(f"{os.path.dirname(path)}/**"),
    "read": lambda files, path, _: (files.cat_file(path), files.cat_file(path, 1, 3), files.tail(path, 2)),
    "append": lambda files, path, _: write(files, path, "ab"),
    "create": lambda files, path, _: write(files, path, "xb"),
    "update": lambda files, path, _: write(files, path, "r+b"),
    "pipe": lambda files, path, _: files.pipe_file(path, b"piped"),
    "touch": lambda files, path, _: files.touch(path, truncate=False),
    "mkdir": lambda files, path, _: files.mkdir(path),
    "rmdir": lambda files, path, _: files.rmdir(path),
    "rm": lambda files, path, _: files.rm(path),
    "rm -r": lambda files, path, _: files.rm(path, recursive=True),
    "cp": lambda files, path, other: files.cp_file(path, other),
    "mv": lambda files, path, other: files.mv(path, other, recursive=True),
}


def outcome(operation, files, root, *paths):
    try:
        return repr(operation(files, *(f"{root}/{path}" for path in paths))).replace(str(root), "")
    except (OSError, ValueError):
        return "failed"


@pytest.mark.images("full", "busybox")
def test_generated_operations_give_the_local_results(image, shell, tmp_path, pytestconfig):
    systems = {tmp_path / "ours": shell.files, tmp_path / "theirs": LocalFileSystem(auto_mkdir=True)}
    for seed in range(pytestconfig.getoption("--cells")):
        chance = random.Random(f"{image} {seed}")
        one, two, three = names = chance.sample(ODD, 3)
        roots = {root / str(seed): files for root, files in systems.items()}
        for root in roots:
            make(root, {f"{one}/{two}": "inner", f"{one}/{one}/{three}": "", two: "outer"})
        for _ in range(12):
            name, here = chance.choice(list(OPERATIONS)), sorted(contents(root))
            paths = [chance.choice([*here, *here, *names, f"{one}/{three}"]) for _ in range(2)]
            # The local one takes no patterns, and fsspec's glob takes every name for one.
            if (name == "glob" or paths[0] not in here) and not set(paths[0].split("/")) <= {
                *PLAIN,
                "row[1]",
            }:
                continue
            # The local one makes the destination's folder before it looks for the source.
            if f"{paths[1]}/".startswith(f"{paths[0]}/") or (name in ("cp", "mv") and paths[0] not in here):
                continue
            ours, theirs = (outcome(OPERATIONS[name], files, root, *paths) for root, files in roots.items())
            assert ours == theirs, (seed, name, paths)
            assert contents(next(iter(roots))) == contents(root), (seed, name, paths)


def test_links_are_listed_as_locally_and_no_loop_is_followed(shell, tmp_path):
    make("tree", {"in/file": "text"})
    for name, target in {"in/loop": "..", "to-file": "in/file", "to-folder": "in", "nowhere": "x"}.items():
        Path("tree", name).symlink_to(target)
    for name in ("ls", "info", "tests", "walk", "find", "glob"):
        for path in ("tree", "tree/in", "tree/to-file", "tree/to-folder", "tree/nowhere"):
            ours, theirs = (
                outcome(OPERATIONS[name], each, tmp_path, path, "")
                for each in (shell.files, LocalFileSystem())
            )
            assert ours == theirs, (name, path)


def test_a_name_that_ls_gave_is_that_file(service, shell):
    shell.run("mkdir ~/in; cd ~/in")
    files, root, names = shell.files, service.home / "in", ["row[1].txt", "row1.txt", "*", "~"]
    make(root, {name: name for name in names})
    for name in files.ls("", detail=False):
        assert files.cat(name).decode() == os.path.basename(name)
        files.get(name, "got/")
        files.put(os.path.abspath(f"got/{name}"), "../put/")
        files.cp(name, "../copied/")
        files.mv(name, "../moved/")
    assert [texts(each) for each in ("got", *(service.home / f for f in ("put", "copied", "moved")))] == [
        {name: name for name in names}
    ] * 4
    files.rm("../moved/row[1].txt")
    with pytest.raises(FileNotFoundError):
        files.rm("../moved/row[1].txt")
    files.rm("../moved/*")
    files.rm("../copied/row*")
    assert (sorted(texts(root / "../moved")), sorted(texts(root / "../copied"))) == (
        ["row1.txt", "~"],
        ["*", "~"],
    )


def test_a_move_into_the_sources_own_folder_loses_nothing(service, shell):
    shell.run("cd")
    root = service.home / "D"
    for name in ("first", "second"):
        make(root, {name: name, f"{name}s/x": name})
        shell.files.mv("D/*", "D/done/", recursive=True)
    moved = {f"done/{name}{end}": name for name in ("first", "second") for end in ("", "s/x")}
    assert texts(root) == moved
    with pytest.raises(OSError, match="into itself"):
        shell.files.mv("D", "D/done/deeper", recursive=True)
    assert texts(root) == moved


def use_zip(opening):
    for mode, how, name in (("wb", "w", "a"), ("r+b", "a", "b")):
        with opening(mode) as file, zipfile.ZipFile(file, how) as archive:
            archive.writestr(zipfile.ZipInfo(name), random.Random(1).randbytes(200_000))
    with opening("rb") as file, zipfile.ZipFile(file) as archive:
        return [archive.read(name) for name in archive.namelist()]


def use_tar(opening):
    with opening("wb") as file, tarfile.open(fileobj=file, mode="w:bz2") as archive:
        archive.addfile(tarfile.TarInfo("a"))
    with opening("rb") as file, tarfile.open(fileobj=file) as archive:
        return archive.getnames()


def use_wave(opening):
    with opening("wb") as file, wave.open(file, "wb") as sound:
        sound.setparams((1, 1, 8000, 0, "NONE", ""))
        for _ in range(2):
            sound.writeframes(b"123")
    with opening("rb") as file, wave.open(file, "rb") as sound:
        return sound.readframes(99)


def use_pickle_and_lines(opening):
    with opening("wb") as file:
        pickle.dump(["a\nb", 1], file, 0)
        file.writelines([b"long line\n", memoryview(b"two\n"), b"three\n", b"end"])
    with opening("rb") as file:
        return (
            pickle.load(file),
            file.readline(4),
            file.readlines(7),
            list(file),
            file.seek(-1, 2),
            file.read(9),
        )


def use_text(opening):
    for mode in "wa":
        with opening(mode, encoding="utf-16", newline="") as file:
            csv.writer(file).writerow(["é", mode])
    with opening("r", encoding="utf-16", newline="") as file:
        return list(csv.reader(file))


def use_scratch(opening):
    with opening("w+b") as file:
        results = [file.write(bz2.compress(b"abc")), file.truncate(99), file.seek(0), file.read(3)]
        return results, file.seek(0, io.SEEK_END)


@pytest.mark.parametrize("use", [use_zip, use_tar, use_wave, use_pickle_and_lines, use_text, use_scratch])
def test_libraries_work_through_an_open_file_as_through_pythons_own(shell, tmp_path, use):
    ours, theirs = use(partial(shell.files.open, f"{tmp_path}/ours")), use(partial(open, "theirs"))
    assert (ours, Path("ours").read_bytes()) == (theirs, Path("theirs").read_bytes())


def test_no_move_replaces_one_of_its_own_sources(service, shell):
    shell.run("cd")
    make(service.home, {"D/log": "0", "D/log.1": "1", "D/a/z.txt": "first", "D/b.txt": "b"})
    with pytest.raises(UsageError, match="would replace another"):
        shell.files.mv(["D/log", "D/log.1"], ["D/log.1", "D/log.2"])
    with pytest.raises(UsageError, match="would go to"):
        shell.files.cp(["D/log", "D/a/../log"], "D/copies/")
    for _ in range(2):
        shell.files.mv("D/**/*.txt", "D/done/")
        make(service.home, {"D/c.txt": "c"})
    assert texts(service.home / "D/done") == {"a/z.txt": "first", "b.txt": "b", "c.txt": "c"}


def test_a_pattern_takes_no_more_than_it_says(service, shell):
    shell.run("cd; mkdir in; cd in; ln -s d1 link")
    root = service.home / "in"
    for folder in (root, "here"):
        make(folder, {"d[1]/é1": "named", "d1/é1": "other", "d1/sub/y": "", "plain": ""})
    shell.put("here/d[1]/*", "../put")
    assert (shell.get("d[1]/?[[:digit:]]", "got").read_text(), (service.home / "put").read_text()) == (
        "named",
    ) * 2
    shell.files.rm("d[1]/*")
    shell.files.rm("link", recursive=True, maxdepth=3)
    shell.files.rm("d1/*/", recursive=True)
    assert texts(root) == {"d1/é1": "other", "plain": ""}


def test_lists_links_and_transactions_work_as_locally(service, shell):
    shell.run("cd; mkdir in; cd in; mkdir D; ln -s D link; ln -s nowhere D/dangling; printf 1 >D/a.txt")
    files, root = shell.files, service.home / "in"
    make(".", {"x": "x"})
    files.put(["x", "x"], ["link/x", "E/x"])
    files.cp("D/*.txt", ["b"])
    files.cp("D", "F", recursive=True)
    files.cp(["missing", "b"], "E/", on_error="ignore")
    with pytest.raises(ZeroDivisionError), files.transaction:
        files.touch("b")
        files.pipe("c", bytes(1 // 0))
    assert texts(root) == dict.fromkeys(["D/a.txt", "F/a.txt", "b", "E/b"], "1") | {
        f"{f}/x": "x" for f in "DEF"
    }


def test_a_move_that_must_copy_is_still_a_move(service, shell):
    shell.run(
        "cd; mkdir in; cd in; printf kept >target; ln -s target link; "
        "printf 1 >a; printf 2 >b; : >c; chmod 600 b"
    )
    fake_tool(service, "stat", 'if [[ $2 == %d ]]; then echo 1; echo 2; else exec /usr/bin/stat "$@"; fi')
    shell.files.mv(["a", "b"], ["link", "c"])
    assert texts(service.home / "in") == {"target": "kept", "link": "1", "c": "2"}
    assert (service.home / "in/c").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("umask", "mode"), [("002", "drwxrwxr-x"), ("077", "drwx------")])
def test_folders_that_are_made_on_the_way_follow_the_umask(service, shell, umask, mode):
    shell.run(f"umask {umask}; mkdir ~/in; cd ~/in; : >a; : >b")
    shell.files.cp(["a", "b"], ["copied/a/a", "copied/b/b"])
    fake_tool(service, "mv", "exit 1")
    shell.files.mv(["a", "b"], ["moved/a/a", "moved/b/b"])
    assert {letters for letters, inside in facts(service.home / "in").values() if inside is False} == {mode}
