"""Carrying out a sync."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import ChangedError
from agentcore_kernel.files.entries import Entry, Kind, below, notices, parent_of, with_folders
from agentcore_kernel.files.local_tree import entry_at, read_steadily, walk
from agentcore_kernel.files.sending import LINKS_SKIPPED, REPOSITORY_KEPT, Guard, Manner, Parcel, Placed, send
from agentcore_kernel.files.sync import backups
from agentcore_kernel.files.sync.bases import UNKNOWN_MODE
from agentcore_kernel.files.sync.change import Change
from agentcore_kernel.files.sync.plan import DIGITS, FOLDER, Version
from agentcore_kernel.files.upload import remarks_on


async def push_change(chores: Chores, change: Change) -> None:
    push, there = _Push(change), change.seen.there
    if not change.order.dry_run:
        parcel = await chores.locally(push.pack)
        if change.plan.delete or len(parcel.entries) > 1 or not there.exists:
            await send(chores, parcel, there.root, Manner.MIRROR)
        else:
            await chores.locally(lambda: change.finish({}, ()))
    chores.tell(push.remarks())


class _Push:
    def __init__(self, change: Change) -> None:
        self._change, self._here, self._there = change, change.seen.here, change.seen.there
        # The modes that files are to get, and the digests of what was really sent.
        self._modes: dict[str, int] = {}
        self._digests: dict[str, str] = {}
        self._backup: str | None = None
        # Each .git that is asked for goes whole, or not at all.
        ours = [path for path, entry in self._here.left_out.items() if entry.name == ".git"]
        self._repositories = {path: path in self._there.entries for path in ours if not change.order.ignore}

    def remarks(self) -> list[Notice]:
        change, here = self._change, self._here
        special = [entry for entry in here.left_out.values() if entry.kind is Kind.OTHER]
        links = [here.entries[path] for path in change.plan.send if change.source[path].kind is Kind.LINK]
        folders = {path for path, version in here.versions.items() if version == FOLDER} if links else set()
        kept = [path for path, is_taken in self._repositories.items() if is_taken]
        left = notices({REPOSITORY_KEPT: kept, LINKS_SKIPPED: change.skipped})
        return remarks_on(special + links, folders) + left

    def pack(self) -> Parcel:
        change, umask = self._change, self._there.abilities.umask
        entries = {path: self._here.entries[path] for path in change.plan.send}
        for path, is_taken in self._repositories.items():
            folder = parent_of(path)
            if not is_taken and (not folder or folder in entries or self._version_there(folder) == FOLDER):
                for entry in walk(self._here.root / path):
                    entries[below(path, entry.path)] = replace(entry, path=below(path, entry.path))
        entries |= {path: self._here.entries[path] for path in with_folders(entries) - entries.keys()}
        entries[""] = entry_at(str(self._here.root))
        for path, entry in entries.items():
            is_planned = entry.kind is Kind.FILE and path in change.source
            mode = change.mode_for(path) if is_planned else None
            self._modes[path] = entry.mode & ~umask if mode is None else mode
        ordered = [replace(entries[path], mode=self._modes[path]) for path in sorted(entries, key=_steps)]
        return Parcel(ordered, self._read, guard=self._guard(entries))

    def _guard(self, sent: dict[str, Entry]) -> Guard:
        change, there, plan = self._change, self._there, self._change.plan
        touched = sent.keys() | with_folders(plan.delete)
        calls, digests, aside = [self._begin_guarding()], [], set(plan.set_aside)
        for path in sorted(touched, key=_steps):
            word, old = quote(path), self._version_there(path)
            if path in aside:
                calls.append(f"set_aside {word}")
            elif old:
                calls.append(f"expect {old.kind} {word} {quote(old.content)}")
                digests += [old.content] * (old.kind is Kind.FILE)
            elif not path or self._version_there(parent_of(path)) == FOLDER:
                calls.append(f"expect absent {word}")
            new, theirs = sent.get(path), there.entries.get(path)
            if new and theirs and new.kind is theirs.kind is Kind.FILE and new.size == theirs.size:
                calls.append(f"outdate {word} {int(theirs.modified)}")
        replaced = [
            p
            for p in plan.send
            if p in change.destination and {change.source[p].kind, change.destination[p].kind} != {Kind.FILE}
        ]
        unwanted = sorted({*plan.delete, *replaced}, reverse=True)
        calls += [f"delete {change.destination[path].kind} {quote(path)}" for path in unwanted]
        return Guard(calls, digests, self._on_placed)

    def _version_there(self, path: str) -> Version | None:
        return FOLDER if not path and self._there.exists else self._change.destination.get(path)

    def _begin_guarding(self) -> str:
        there, aside = self._there, self._change.plan.set_aside
        words = [there.state, ""]
        if aside:
            if not there.state:
                raise TransferError(
                    "Files on the VM would be replaced, and it has no folder to set them aside in, so "
                    "nothing was changed. Make room in its home folder, or in /tmp."
                )
            name = backups.new_name(there.root, sum(there.entries[path].size for path in aside))
            paths = [
                f"{there.state}/backups/{each}" for each in (name, *backups.outdated(name, there.backups))
            ]
            words, self._backup = [there.state, *paths], paths[0]
        return f"guard {' '.join(map(quote, words))}"

    def _read(self, entry: Entry) -> Iterator[bytes]:
        digest, place = hashlib.sha256(), below(str(self._here.root), entry.path)
        try:
            for data in read_steadily(place):
                digest.update(data)
                yield data
        except FileNotFoundError:
            raise ChangedError(f"{place} was deleted meanwhile") from None
        self._digests[entry.path] = digest.hexdigest()[-DIGITS:]

    def _on_placed(self, placed: Placed) -> None:
        change, plan = self._change, self._change.plan
        start = len(self._there.root.rstrip("/")) + 1
        paths, change.backup = [path[start:] for path in placed.paths], self._backup
        if placed.is_whole:
            done = {*plan.send, *plan.delete}.difference(paths)
            arrived = done.intersection(plan.send)
        elif change.base is None:
            return
        else:
            done = change.done_of(paths)
            # If a path's kind was to change, all that we know after a failure is that the old one went.
            arrived = done.difference(plan.delete)
        sent = {}
        for path in arrived:
            ours = theirs = change.source[path]
            if ours.kind is Kind.FILE:
                ours = Version(Kind.FILE, self._digests[path], ours.mode)
                theirs = ours._replace(mode=self._modes[path] if placed.has_modes else UNKNOWN_MODE)
            sent[path] = ours, theirs
        change.finish(sent, done.intersection(plan.delete))


def _steps(path: str) -> list[str]:
    return path.split("/")
