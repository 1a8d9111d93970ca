"""What a sync or a pull is to do. No I/O.

The *base* is what both sides held when they last agreed. No plan destroys a version that differs from the
base, unless it says that this is set aside first.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from agentcore_kernel.files.entries import Entry, Kind, parent_of, with_folders

# The end of a digest is enough, and is all that the VM sends.
DIGITS = 16


class Version(NamedTuple):
    """What a path holds. `content` is a file's digest or a link's target. Only a file has a mode."""

    kind: Kind
    content: str = ""
    mode: int = 0

    @classmethod
    def of(cls, entry: Entry, digest: str) -> "Version":
        if entry.kind is Kind.FILE:
            return cls(Kind.FILE, digest, entry.mode)
        return FOLDER if entry.kind is Kind.FOLDER else cls(entry.kind, entry.target)


FOLDER = Version(Kind.FOLDER)
Side = Mapping[str, Version]
# The two versions of a path have the same content, but each machine has its own modes.
Base = Mapping[str, tuple[Version, Version]]


class Verdict(Enum):
    AGREE = auto()
    SEND = auto()
    DELETE = auto()
    SPARE = auto()  # it would be deleted, if that had been asked for
    KEEP = auto()
    CONFLICT = auto()


@dataclass
class Plan:
    """Each list is sorted, so a folder comes before what it holds."""

    agreed: list[str] = field(default_factory=list)
    send: list[str] = field(default_factory=list)
    # Also what gives way to a folder, or is a folder that gives way.
    delete: list[str] = field(default_factory=list)
    spared: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    # Folders in a file's place that we may not delete.
    obstacles: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)


def digest_of(pieces: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for data in pieces:
        digest.update(data)
    return digest.hexdigest()[-DIGITS:]


def plan(
    base: Base | None,
    source: Side,
    destination: Side,
    *,
    delete: bool = False,
    force: bool = False,
    is_mode_alike: Callable[[int, int], bool] = int.__eq__,
    occupied: Collection[str] = (),
) -> Plan:
    """`occupied` are the destination's folders that hold something that doesn't count."""
    verdicts, is_blind = {}, base is None or force
    for path in sorted(source.keys() | destination.keys()):
        new, old = source.get(path), destination.get(path)
        was = base.get(path, (None, None)) if base else (None, None)
        if is_blind:
            verdict = _judge_blindly(new, old, is_mode_alike)
        else:
            verdict = Verdict.AGREE if (new, old) == was else _judge(new, old, *was)
        if verdict is Verdict.DELETE and not delete:
            verdict = Verdict.SPARE if old == was[1] else Verdict.KEEP
        verdicts[path] = verdict
    obstacles = _fit_to_folders(verdicts, destination, occupied, delete)
    result = Plan(obstacles=obstacles)
    lists = {
        Verdict.AGREE: result.agreed,
        Verdict.SEND: result.send,
        Verdict.DELETE: result.delete,
        Verdict.SPARE: result.spared,
        Verdict.KEEP: result.kept,
        Verdict.CONFLICT: result.conflicts,
    }
    for path, verdict in verdicts.items():
        lists[verdict].append(path)
    in_the_way = [
        path for path in result.send if path in destination and FOLDER in (source[path], destination[path])
    ]
    result.delete = sorted(result.delete + in_the_way)
    # If none of the base's files is left, the source may be another folder of the same name.
    is_stranger = base and not any(source.get(path, FOLDER) != FOLDER for path in base) and len(base) > 1
    doomed = {*result.send, *result.delete} if is_blind else result.delete if is_stranger else ()
    result.set_aside = sorted(path for path in doomed if destination.get(path, FOLDER) != FOLDER)
    return result


def _judge(
    new: Version | None, old: Version | None, was_new: Version | None, was_old: Version | None
) -> Verdict:
    if new == was_new:
        return Verdict.KEEP
    if old == was_old:
        return Verdict.SEND if new else Verdict.DELETE
    return Verdict.AGREE if new and old and new[:2] == old[:2] else Verdict.CONFLICT


def _judge_blindly(
    new: Version | None, old: Version | None, is_mode_alike: Callable[[int, int], bool]
) -> Verdict:
    if not new:
        return Verdict.DELETE
    return Verdict.AGREE if old and new[:2] == old[:2] and is_mode_alike(new.mode, old.mode) else Verdict.SEND


def _fit_to_folders(
    verdicts: dict[str, Verdict], destination: Side, occupied: Collection[str], delete: bool
) -> list[str]:
    """What is sent needs its folders, and so does what stays. Returns the obstacles."""
    for folder in with_folders(
        parent_of(path) for path, verdict in verdicts.items() if verdict is Verdict.SEND
    ):
        if verdicts.get(folder) is Verdict.KEEP:
            verdicts[folder] = Verdict.CONFLICT if folder in destination else Verdict.SEND
    staying = [
        p
        for p, verdict in verdicts.items()
        if verdict in (Verdict.KEEP, Verdict.CONFLICT) and p in destination
    ]
    with_work = with_folders(map(parent_of, staying))
    with_other = with_folders(occupied)
    obstacles = []
    for path, verdict in verdicts.items():
        if verdict is Verdict.DELETE and (path in with_work or path in with_other):
            verdicts[path] = Verdict.SPARE
        elif verdict is Verdict.SEND and destination.get(path) == FOLDER:
            if path in with_work and delete:
                verdicts[path] = Verdict.CONFLICT
            elif path in with_other or not delete:
                obstacles.append(path)
    return obstacles
