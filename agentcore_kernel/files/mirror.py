"""`sync`: making a folder on the VM hold what a local one does. Files are compared by their bytes."""

import asyncio
import hashlib
import os
import posixpath
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from agentcore_kernel.bash_text import quote
from agentcore_kernel.errors import TransferError
from agentcore_kernel.files import listing
from agentcore_kernel.files.chores import Chores, explaining
from agentcore_kernel.files.conversation import Abilities, Conversation
from agentcore_kernel.files.entries import Entry, Kind, some_of
from agentcore_kernel.files.local_tree import local_path, remarks_on, walk
from agentcore_kernel.files.operations import list_tree
from agentcore_kernel.files.upload import Manner, Parcel, upload
from agentcore_kernel.helper.command import absolute_word

# The last 24 digits of a line of sha256sum.
_DIGEST = re.compile(rb"(?m)([0-9a-f]{24})  (?:\./\./|/dev/null$)")


@dataclass(frozen=True)
class Synced:
    """Paths are within the folder. `sent` and `unchanged` count files and links."""

    sent: tuple[str, ...]
    deleted: tuple[str, ...]
    unchanged: int

    def __str__(self) -> str:
        lines = [f"{len(self.sent):,} sent, {len(self.deleted):,} deleted, {self.unchanged:,} unchanged."]
        lines += [f"Sent {some_of(self.sent)}."] if self.sent else []
        lines += [f"Deleted {some_of(self.deleted)}."] if self.deleted else []
        return "\n".join(lines)


@dataclass
class _Survey:
    """What the VM has in those folders that we have too."""

    abilities: Abilities
    # It is absolute, so that a `cd` meanwhile changes nothing.
    root: str
    tree: dict[str, Entry] = field(default_factory=dict)
    same_bytes: set[str] = field(default_factory=set)

    def has(self, entry: Entry) -> bool:
        theirs = self.tree.get(entry.path)
        if not theirs or (theirs.kind, theirs.target) != (entry.kind, entry.target):
            return False
        has_mode = theirs.mode == entry.mode & ~self.abilities.umask or not self.abilities.can_move
        return entry.kind is not Kind.FILE or (entry.path in self.same_bytes and has_mode)

    def lookalike_of(self, entry: Entry) -> Entry | None:
        theirs = self.tree.get(entry.path)
        is_alike = theirs and theirs.kind is entry.kind is Kind.FILE and theirs.size == entry.size
        return theirs if is_alike else None


async def sync(chores: Chores, local: str, remote: str, *, delete: bool, ignore: bool) -> Synced:
    with explaining(f"{remote} can't be synced", "can't be read"):
        root, call = local_path(local), f"survey {absolute_word(remote)}"
        is_ignored, entries = await asyncio.to_thread(_list_local, root, ignore)
        survey = await chores.read(call, lambda talk: _take_survey(talk, root, entries))
        ours = {entry.path: entry for entry in entries}
        unwanted = await _find_unwanted(chores, survey, ours, is_ignored) if delete else {}
        changed = [entry for entry in entries if not survey.has(entry)]
        _check_obstacles(changed, survey, unwanted)
        for remark in remarks_on(changed, {entry.path for entry in entries if entry.kind is Kind.FOLDER}):
            chores.sink(remark)
        if changed or unwanted:
            tops = [
                path for path, entry in unwanted.items() if entry.parent not in unwanted and path not in ours
            ]
            lookalikes = [old for entry in changed if (old := survey.lookalike_of(entry))]
            parcel = Parcel(
                _with_folders(changed, ours),
                lambda entry: (root / entry.path).open("rb"),
                "",
                tops,
                lookalikes,
            )
            await upload(chores, parcel, survey.root, Manner.MIRROR)
    kinds = (Kind.FILE, Kind.LINK) if survey.abilities.can_move else (Kind.FILE,)
    sent = tuple(entry.path for entry in changed if entry.kind in kinds)
    return Synced(sent, tuple(unwanted), sum(entry.kind in kinds for entry in entries) - len(sent))


def _list_local(root: Path, ignore: bool) -> tuple[Callable[[Entry], bool], list[Entry]]:
    from agentcore_kernel.files.ignoring import IgnoreRules

    if root.is_file():
        raise TransferError(f"{root} is a file, and `sync` takes a folder. Use `put`.")
    is_ignored = IgnoreRules(root).ignores if ignore else lambda _: False
    return is_ignored, walk(root, is_ignored)


def _take_survey(talk: Conversation, root: Path, entries: list[Entry]) -> _Survey:
    files = [entry for entry in entries if entry.kind is Kind.FILE]
    folders = [f"{entry.path}/".lstrip("/") for entry in entries if entry.kind is Kind.FOLDER]
    talk.send(f"folders=({_words(folders)}) wanted=({_words(entry.path for entry in files)})".encode())
    talk.end_input()
    # Ours are worked out while the VM does the same.
    digests = [_digest_of(f"{root}/{entry.path}", talk) for entry in files]
    abilities, asked, real = talk.abilities(), os.fsdecode(talk.whole_part()), os.fsdecode(talk.whole_part())
    if not real:
        return _Survey(abilities, asked)
    tree = {"": Entry("", Kind.FOLDER)}
    for path, entry in listing.read_tree(talk).items():
        # What was listed through a link is not in the folder.
        if entry.parent in tree and tree[entry.parent].kind is Kind.FOLDER:
            tree[path] = entry
    theirs = _read_digests(talk, abilities, len(files))
    same = {
        entry.path
        for entry, digest, other in zip(files, digests, theirs, strict=True)
        if digest.endswith(other) and entry.path in tree and tree[entry.path].size == entry.size
    }
    return _Survey(abilities, real, tree, same)


def _words(paths: Iterable[str]) -> str:
    return " ".join(quote(listing.BELOW + path) for path in paths)


def _digest_of(path: str, talk: Conversation) -> str:
    digest = hashlib.sha256()
    with open(path, "rb", buffering=0) as file:
        while data := file.read(256 * 1024):
            talk.raise_if_given_up()
            digest.update(data)
    return digest.hexdigest()


def _read_digests(talk: Conversation, abilities: Abilities, count: int) -> list[str]:
    if "sha256sum" in abilities.tools:
        if len(found := _DIGEST.findall(talk.whole_part())) != count:
            raise TransferError("The VM's digests make no sense. Check that its sha256sum works.")
        return [digest.decode() for digest in found]
    digests = [hashlib.sha256() for _ in range(count)]
    for digest in digests:
        for data in talk.part():
            digest.update(data)
    return [digest.hexdigest() for digest in digests]


async def _find_unwanted(
    chores: Chores, survey: _Survey, ours: dict[str, Entry], is_ignored: Callable[[Entry], bool]
) -> dict[str, Entry]:
    """All that only the VM has, but for what is ignored and the folders that hold that."""
    if survey.root == "/":
        raise TransferError("`sync` won't delete from the VM's root folder. Name a folder in it.")

    def is_extra(entry: Entry) -> bool:
        return entry.path not in ours or (
            entry.kind is Kind.FOLDER and ours[entry.path].kind is not Kind.FOLDER
        )

    extras = {path: entry for path, entry in survey.tree.items() if is_extra(entry) and not is_ignored(entry)}
    if folders := [path for path, entry in extras.items() if entry.kind is Kind.FOLDER]:
        below = await list_tree(chores, survey.root, within=folders)
        spared = []
        for path, entry in below.items():
            if entry.parent in extras and is_ignored(entry):
                spared.append(entry.parent)
            elif entry.parent in extras:
                extras[path] = entry
        for folder in spared:
            while extras.pop(folder, None):
                folder = posixpath.dirname(folder)
    return dict(sorted(extras.items()))


def _check_obstacles(changed: list[Entry], survey: _Survey, unwanted: dict[str, Entry]) -> None:
    for entry in changed:
        theirs = survey.tree.get(entry.path)
        if (
            theirs
            and theirs.kind is Kind.FOLDER
            and entry.kind is not Kind.OTHER
            and entry.path not in unwanted
        ):
            raise TransferError(
                f"{entry.path!r} is a folder on the VM, and not here, so nothing was changed. "
                "Remove it there. With `delete` that is done for you, unless it holds ignored files."
            )


def _with_folders(changed: list[Entry], ours: dict[str, Entry]) -> list[Entry]:
    needed = {""}
    for entry in changed:
        path = entry.path
        while path not in needed:
            needed.add(path)
            path = ours[path].parent
    return [entry for path, entry in ours.items() if path in needed]
