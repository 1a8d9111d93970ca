"""Trees, small files and a large log, on a 100 ms link."""

import itertools
import json
import random
import re
import shlex
import statistics
import subprocess
from contextlib import closing
from pathlib import Path

from agentcore_kernel import Shell
from benchmarks.processes import slow_link
from benchmarks.rig import ROUND_TRIP, BareLink, medians, peak_growth, report, report_growth, timed
from support.lab import Lab

_numbers = itertools.count()


def make_tree(count):
    root, chance = Path(f"tree{count}"), random.Random(1)
    for number in range(count):
        (folder := root / str(number // 50)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text(chance.randbytes(1024).hex())
    return root


def copy_both_ways(shell, root, rounds=3):
    shell.put(root, f"~/{root}")
    return medians(
        rounds,
        lambda: shell.put(root, f"~/copy{next(_numbers)}"),
        lambda: shell.get(f"~/{root}", f"copy{next(_numbers)}"),
    )


def time_the_loop(shell, root, rounds=7):
    """The median times of sync, diff and pull, each after one edit. The VM's is made through this machine."""
    there, times = Path(shell.exec(f"echo ~/{root}").stdout.strip()), []
    shell.sync(root, str(there))
    for _ in range(rounds):
        (root / "0/0.txt").write_text(f"{next(_numbers):2048}")
        synced = timed(lambda: check(shell.sync(root, str(there)).sent == ("0/0.txt",)))
        (there / "0/1.txt").write_text(f"{next(_numbers):2048}")
        shown = timed(lambda: check("0/1.txt" in shell.diff(root, str(there))))
        times.append((synced, shown, timed(lambda: check(shell.pull(str(there), root).sent == ("0/1.txt",)))))
    return dict(zip(("sync", "diff", "pull"), map(statistics.median, zip(*times, strict=True)), strict=True))


def check(is_right):
    assert is_right


def trees():
    root = make_tree(2000)
    with slow_link() as shell:
        for work, seconds in zip(("put", "get"), copy_both_ways(shell, root), strict=True):
            report(f"{work} of 2,000 files of 2 KB, in round trips", seconds, ROUND_TRIP, 15)
        bare = BareLink()
        with bare.socket:

            def tar():
                packed = subprocess.run(["tar", "cz", root], capture_output=True, check=True).stdout
                bare.upload(packed, "tree.tgz && tar xzf tree.tgz -C $(mktemp -dp .)")

            report("  a bare tar stream to the VM", *medians(3, tar), ROUND_TRIP, 15)

        for work, seconds in time_the_loop(shell, root).items():
            report(
                f"{work} after one edit, in round trips", seconds, ROUND_TRIP, 4 if work == "diff" else 3.5
            )
        writing, reading = medians(
            15, lambda: shell.files.write_text("~/small", "hi"), lambda: shell.files.read_text("~/small")
        )
        report("Writing a small file, in round trips", writing, ROUND_TRIP, 2)
        report("Reading one", reading, ROUND_TRIP, 2)
    with slow_link("--bare-image") as shell:
        for work, seconds in zip(("put", "get"), copy_both_ways(shell, root, 1), strict=True):
            report(f"{work} of that tree on the bare image, in round trips", seconds, ROUND_TRIP, 100)


def scale():
    small, large = make_tree(2000), make_tree(20_000)
    with slow_link() as shell:
        tenths = copy_both_ways(shell, small)
        with peak_growth() as growth:
            wholes = copy_both_ways(shell, large, 1)
    for work, whole, tenth in zip(("put", "get"), wholes, tenths, strict=True):
        report(f"{work} of 20,000 files, against ten times 2,000", whole, tenth * 10, 1.2)
    report_growth("Growth of peak memory over those", growth())


def loop_scale():
    small, large = make_tree(2000), make_tree(20_000)
    with slow_link() as shell:
        tenths = time_the_loop(shell, small, 3)
        with peak_growth() as growth:
            wholes = time_the_loop(shell, large, 3)
    for work, whole in wholes.items():
        report(f"{work} of 20,000 files, against ten times 2,000", whole, tenths[work] * 10, 1.2)
    report_growth("Growth of peak memory over those", growth())


def forks():
    """The kernel counts those of the whole machine, so the least of many is ours."""

    def count(work):
        before = count_forks()
        work()
        return count_forks() - before

    with Shell() as shell:
        least = min(count(lambda: shell.files.write_text("~/small", "hello")) for _ in range(30))
    print(
        f"{'Forks for a small write':52} {least:6}   <= 19    {'met' if least <= 19 else 'MISSED'}",
        flush=True,
    )


def count_forks():
    return int(re.search(r"processes (\d+)", Path("/proc/stat").read_text())[1])


def log():
    chance = random.Random(1)
    with open("log", "w") as file:
        while file.tell() < 100_000_000:
            time, user, took = file.tell() // 1000, chance.randrange(500), chance.randrange(900)
            file.write(f"{time:010} INFO agent.tools user={user} GET /api/items status=200 took={took}ms\n")
    path = shlex.quote(str(Path("log").resolve()))
    with slow_link() as shell:
        with peak_growth() as growth:
            ours = timed(lambda: shell.put("log", "~/log")), timed(lambda: shell.get("~/log", "back"))
        bare, data = BareLink(), Path("log").read_bytes()
        with bare.socket:
            theirs = timed(lambda: bare.upload(data, "log")), timed(lambda: bare.download(path))
    assert Path("back").read_bytes() == data
    for work, our, their in zip(("put", "get"), ours, theirs, strict=True):
        report(f"{work} of a 100 MB log, against base64 on the bare link", our, their, least=3)
    report_growth("Growth of peak memory over those", growth())


def sidebar():
    with slow_link() as shell, closing(Lab(stderr=subprocess.DEVNULL)) as lab:
        shell.put(make_tree(50), "~/tree")
        folder = shell.exec("echo ~/tree").stdout.strip()
        listed = json.loads(lab.call("GET", "agentcore/api/sessions")[1])["sessions"]
        vm = next(
            f"agentcore/api/vms/{each['vm']}" for each in listed if each["session_id"] == shell.session_id
        )
        lab.call("POST", f"{vm}/connection", {})

        def get(path):
            assert lab.call("GET", f"{vm}/contents{folder}/{path}")[0] == 200

        saved = {"hash": ""}

        def save():
            model = {"format": "text", "content": f"{saved['hash']}\r\n" * 50, "base_hash": saved["hash"]}
            saved.update(json.loads(lab.call("PUT", f"{vm}/contents{folder}/edited.txt", model)[1]))
            assert "message" not in saved

        listing, reading, saving = medians(
            15, lambda: get("0"), lambda: get("0/0.txt?type=file&hash=1"), save
        )
    report("The sidebar's listing of 50 files, in round trips", listing, ROUND_TRIP, 2)
    report("Opening one of them", reading, ROUND_TRIP, 2)
    report("Saving one, with its check for a change", saving, ROUND_TRIP, 2)
