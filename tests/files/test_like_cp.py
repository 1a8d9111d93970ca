"""Seeded trees, copied by us and by `cp -r`, in both directions."""

import os
import random
import subprocess

import pytest

from agentcore_kernel import TransferError
from support.trees import NAMES, facts


def grow(chance, folder, names, depth, with_links):
    folder.mkdir(mode=0o700)
    for name in chance.sample(names, chance.randint(0, 3)):
        path, kind = folder / name, chance.random()
        if kind < 0.3 and depth:
            grow(chance, path, names, depth - 1, with_links)
        elif kind < 0.45 and with_links:
            path.symlink_to(chance.choice(names))
        else:
            write(chance, path)
    folder.chmod(chance.choice([0o700, 0o755, 0o777, 0o750]))


def write(chance, path):
    path.write_bytes(chance.randbytes(chance.choice([0, 5, 3000])))
    path.chmod(chance.choice([0o600, 0o644, 0o755, 0o700, 0o666]))


def lay_out(seed, root):
    """Returns the source and the destination, as typed."""
    chance = random.Random(seed)
    names = chance.sample(NAMES, 4)
    root.mkdir()
    source, destination = "from/it", "to/there"
    (root / "from").mkdir()
    (root / "to").mkdir()
    if is_folder := chance.random() < 0.7:
        grow(chance, root / source, names, 2, with_links=True)
        source += chance.choice(["", "/", "/."])
    else:
        write(chance, root / source)
    there = chance.choice(["nothing", "folder", "folder", "file", "link to folder", "link to file"])
    real = root / ("to/real" if "link" in there else destination)
    if "folder" in there:
        grow(chance, real, [*names, "it"], 2, with_links=False)
    elif "file" in there:
        write(chance, real)
    if "link" in there:
        (root / destination).symlink_to("real")
    # We make a missing folder for a file, where cp fails.
    may_end_in_slash = "folder" in there or (is_folder and there == "nothing")
    return source, destination + chance.choice(["", "/"]) * may_end_in_slash


@pytest.mark.parametrize("direction", ["put", "get"])
@pytest.mark.images("full", "busybox")
def test_a_copy_is_what_cp_makes(image, shell, direction, tmp_path, pytestconfig):
    umask = os.umask(0o022)
    shell.run("umask 022")
    for number in range(pytestconfig.getoption("--cells")):
        seed = f"{image} {direction} {number}"
        ours, theirs = tmp_path / f"ours{number}", tmp_path / f"theirs{number}"
        source, destination = lay_out(seed, ours)
        lay_out(seed, theirs)
        before = facts(ours)
        if subprocess.run(["cp", "-r", source, destination], cwd=theirs, capture_output=True).returncode:
            with pytest.raises(TransferError):
                getattr(shell, direction)(f"{ours}/{source}", f"{ours}/{destination}")
            assert {
                path: fact for path, fact in facts(ours).items() if ".agentcore-" not in path
            } == before, seed
        else:
            getattr(shell, direction)(f"{ours}/{source}", f"{ours}/{destination}")
            found = {path: fact for path, fact in facts(ours).items() if ".agentcore-" not in path}
            assert found == facts(theirs), seed
    os.umask(umask)
