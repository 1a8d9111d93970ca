"""`get`: files and folders from the VM. Its names, sizes and links are not trusted."""

import errno
import os
import posixpath
import re
import shlex
from collections import Counter
from collections.abc import AsyncIterator, Callable, Container, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.files import listing, patterns
from agentcore_kernel.files.chores import Chores, explaining
from agentcore_kernel.files.conversation import Conversation, VmFileError
from agentcore_kernel.files.entries import SPECIAL, Entry, Kind, below, is_git, leaves_tree, notices, some_of
from agentcore_kernel.files.fetching import ANY_SIZE, Copy, Keep, Stage, Tally, fetch_many, read_files, settle
from agentcore_kernel.files.landing import Landing, child
from agentcore_kernel.files.local_tree import local_path
from agentcore_kernel.helper.command import absolute_word

LEAVING = "Skipped, since they are links that lead out of the folder"
_GONE = "Skipped, since they were deleted on the VM meanwhile"


async def get(chores: Chores, remote: Sequence[str], local: str) -> Path:
    """Returns where it went, or the folder for several."""
    destination = str(local_path(local))
    went = typed = Path(os.path.expanduser(local))
    if not remote:
        raise TransferError("Name something to get.")

    def place_one(source: str, kind: Kind) -> str:
        nonlocal went
        name = _name_of(source)
        if name and (os.path.isdir(destination) or (kind is Kind.FILE and local.endswith(("/", os.sep)))):
            went /= name
        place = child(destination, name) if went != typed else destination
        # The user named it, so a link there is followed.
        return os.path.realpath(place) if os.path.exists(place) else place

    with explaining(f"{' '.join(remote)} can't be read", "can't be written"):
        sources, repositories = await _find_sources(chores, remote)
        async with receiving(chores) as receiver:
            receiver.repositories.update(repositories)
            if len(remote) == len(sources) + len(repositories) == 1:
                await receiver.take_trees(sources, place_one)
            else:
                await _take_several(receiver, sources, destination)
    return went


def report(remote: Sequence[str], where: Path) -> str:
    return printable(f"Copied {' '.join(remote)} from the VM to {where}.")


def repository_notice(session_id: str, repositories: Sequence[str]) -> list[Notice]:
    """`repositories` are the absolute paths of .git folders on the VM."""
    if not repositories:
        return []
    word = re.sub("[% ]", r"%\g<0>", printable(posixpath.dirname(repositories[0])))
    address = shlex.quote(f"ext::agentcore-kernel exec --session-id {session_id} -- git %s {word}")
    return [
        Notice(
            f"Left out {some_of(repositories)}, since git's own files could replace your history, or run "
            f"here. To bring the commits home:\n  git -c protocol.ext.allow=user fetch {address}"
        )
    ]


def refuse_to_merge_into(folder: str) -> None:
    if any(map(is_git, folder.split(os.sep))) and os.path.exists(folder):
        raise TransferError(f"{folder} is git's own, and two repositories are never merged. Use git fetch.")


def is_unsafe_link(path: str, target: str, folders: Container[str]) -> bool:
    return leaves_tree(path, target, folders) or (os.sep != "/" and bool({os.sep, ":"} & set(target)))


@asynccontextmanager
async def receiving(chores: Chores) -> AsyncIterator["Receiver"]:
    """What the receiver takes in the block lands at its end, or else none of it does."""
    receiver = Receiver(chores)
    try:
        yield receiver
        await receiver.finish()
    finally:
        await chores.locally(receiver.landing.clean_up)


class Receiver:
    """Treats what is already here as `cp -r` would, but writes through no link that the user didn't name."""

    def __init__(self, chores: Chores) -> None:
        self._chores, self.landing = chores, Landing()
        self._copies: dict[str, Copy] = {}
        self._named: list[Copy] = []
        self._remarks: dict[str, list[str]] = {LEAVING: [], SPECIAL: [], _GONE: []}
        self.repositories: set[str] = set()

    async def take_trees(self, remotes: Sequence[str], place_for: Callable[[str, Kind], str]) -> None:
        """`place_for` gives the place here for a path on the VM that is of that kind."""

        def receive(talk: Conversation) -> None:
            for remote in remotes:
                source, root = talk.text(), _read_source(talk, remote)
                self._take_tree(talk, source, root, place_for(remote, root.kind))

        if remotes:
            calls = " && ".join(f"send_tree {absolute_word(remote)} {ANY_SIZE}" for remote in remotes)
            await self._chores.read(f"eval {quote(calls)}", receive, "reading")

    async def take_files(self, sources: Mapping[str, str]) -> None:
        """By their places here."""
        groups: dict[tuple[str, int], dict[str, str]] = {}
        seen = Counter[str]()
        for place, remote in sources.items():
            anchor, path = patterns.split_at_anchor(remote)
            # One reply has a file only once.
            groups.setdefault((anchor, seen[remote]), {})[path] = place
            seen[remote] += 1
        for (anchor, _), group in groups.items():
            copies = await fetch_many(
                self._chores, anchor, group, lambda entry: self._add_file(group[entry.path], entry.mode)
            )
            for path in group.keys() - copies.keys():
                raise VmFileError.of(errno.ENOENT, printable(path))
            self._named += copies.values()

    async def finish(self) -> None:
        await settle(self._chores, self._copies.values())
        for copy in self._named:
            if copy.stage is Stage.GONE:
                raise VmFileError.of(errno.ENOENT, printable(copy.path))
        for place, copy in self._copies.items():
            if copy.stage is Stage.GONE:
                self.landing.drop_file(place)
                self._remarks[_GONE].append(copy.path)
        session_id = await self._chores.session_id()
        await self._chores.locally(self.landing.commit, changes_files=True)
        self._chores.tell(notices(self._remarks) + repository_notice(session_id, sorted(self.repositories)))

    def _take_tree(self, talk: Conversation, source: str, root: Entry, place: str) -> None:
        if root.kind is Kind.FILE:
            copy = self._copies[place] = Copy(source, self._add_file(place, root.mode))
            self._named.append(copy)
            copy.read_on(talk, tally := Tally(talk))
            return tally.finish()
        self.add_folder(place, root.mode)
        folders, links = {"": place}, []

        def place_of(entry: Entry) -> str | None:
            if any(map(is_git, steps := listing.checked(entry.path).split("/"))):
                self.repositories.update([below(source, entry.path)] * (entry.parent in folders))
                return None
            if entry.parent not in folders:
                raise TransferError(f"{entry.path!r} would be written outside {place}, so it was refused.")
            return child(folders[entry.parent], steps[-1])

        def keep_for(entry: Entry) -> Keep | None:
            return self._add_file(found, entry.mode) if (found := place_of(entry)) else None

        for entry in listing.read_tree(talk).values():
            if not (found := place_of(entry)):
                continue
            if entry.kind is Kind.FOLDER:
                self.add_folder(folders.setdefault(entry.path, found), entry.mode)
            elif entry.kind is Kind.LINK:
                links.append((entry, found))
            else:
                self._remarks[SPECIAL].append(entry.path)
        for link, found in links:
            self._add_link(link, found, folders)
        for path, copy in read_files(talk, source, keep_for).items():
            self._copies[os.path.join(place, *path.split("/"))] = copy

    def add_folder(self, place: str, mode: int) -> None:
        if not self._is_taken(place):
            self.landing.add_folder(place, mode)
        elif self.landing.is_new(place):
            return
        elif not os.path.isdir(place):
            raise TransferError(f"{place} is there already, and is not a folder.")
        else:
            refuse_to_merge_into(place)

    def _add_file(self, place: str, mode: int) -> Keep:
        if not self._is_taken(place):
            return self.landing.add_file(place, mode)
        if not os.path.isfile(place):
            raise TransferError(f"{place} is there already, and is not a file.")
        if not os.access(place, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES), place)
        return self.landing.add_file(place, os.stat(place).st_mode & 0o777, is_exact=True)

    def _add_link(self, link: Entry, place: str, folders: Container[str]) -> None:
        if is_unsafe_link(link.path, link.target, folders):
            self._remarks[LEAVING].append(link.path)
        elif os.path.isdir(place) and not os.path.islink(place):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR), place)
        else:
            self.landing.add_link(place, link.target)

    def _is_taken(self, place: str) -> bool:
        """Also sees that its folder will be there."""
        self.landing.need_folder(folder := os.path.dirname(place))
        if self.landing.is_new(folder) or self.landing.is_new(place):
            return self.landing.is_new(place)
        if os.path.islink(place):
            raise TransferError(
                f"{place} is a link, and nothing from the VM is written through one, since it could land "
                "outside the folder. Remove the link, or get into another folder."
            )
        return os.path.exists(place)


async def _find_sources(chores: Chores, typed: Sequence[str]) -> tuple[list[str], list[str]]:
    """And the repositories that a pattern has matched, which are left out."""
    found, named = await patterns.expand_on_vm(chores, typed), set(map(_name_of, typed))
    matched = [each for each in found if is_git(name := _name_of(each)) and name not in named]
    return [each for each in found if each not in matched], [each.rstrip("/") for each in matched]


async def _take_several(receiver: Receiver, sources: Sequence[str], destination: str) -> None:
    folder = os.path.realpath(destination)
    places = {each: child(folder, name) if (name := _name_of(each)) else folder for each in sources}
    patterns.check_distinct(
        [os.path.basename(place) if place != folder else "." for place in places.values()]
    )
    refuse_to_merge_into(folder)
    receiver.landing.need_folder(folder)
    await receiver.take_files({place: each for each, place in places.items() if not each.endswith("/")})
    await receiver.take_trees([each for each in places if each.endswith("/")], lambda each, _: places[each])


def _name_of(remote: str) -> str:
    """It is empty if the source stands for what a folder holds."""
    name = posixpath.basename(remote.rstrip("/"))
    return "" if name in (".", "..") or remote.rstrip("/") == "~" else name


def _read_source(talk: Conversation, remote: str) -> Entry:
    try:
        if (root := listing.read_root(talk)).kind in (Kind.FILE, Kind.FOLDER):
            return root
    except VmFileError as error:
        if error.errno != errno.ENOENT:
            raise
    raise TransferError(f"The VM has no file or folder {remote}.")
