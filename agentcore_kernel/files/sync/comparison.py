"""Both sides of a pair of folders and their base, as the three maps that a plan is made from."""

import errno
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum, auto
from pathlib import Path

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import ChangedError, VmFileError
from agentcore_kernel.files.entries import Entry, Kind, below, is_git, parent_of
from agentcore_kernel.files.local_tree import local_path
from agentcore_kernel.files.sync.bases import UNKNOWN_MODE, Bases, StoredBase, Turn
from agentcore_kernel.files.sync.local_side import LocalSide
from agentcore_kernel.files.sync.plan import Base, Side, Version
from agentcore_kernel.files.sync.vm_side import UNREAD, Request, VmSide

# Each look goes at least one folder deeper.
MOST_LOOKS = 100


class Verb(StrEnum):
    SYNC = auto()
    PULL = auto()
    DIFF = auto()


@dataclass(frozen=True)
class Order:
    """What the user has asked for. `paths` limits it to those, with what lies below them."""

    verb: Verb
    local: str
    remote: str
    paths: Sequence[str] = ()
    delete: bool = False
    ignore: bool = True
    dry_run: bool = False
    force: bool = False


async def compare(chores: Chores, order: Order, turn: Turn) -> "Comparison":
    """From its first comparison on, `turn` is taken."""
    began, root = time.time(), await chores.locally(lambda: _find_root(order))
    session_id = await chores.session_id()
    seen = Comparison(order, root, session_id)
    await seen.look_first(chores)
    if not turn.is_taken:
        has_waited = await turn.take(session_id, seen.bases.remote)
        if order.verb is Verb.PULL:
            has_waited |= await turn.take("", str(root))
        # Another may have been at work while we looked.
        if has_waited or seen.bases.was_saved_since(began):
            return await compare(chores, order, turn)
    if not seen.there.exists and order.verb is not Verb.SYNC:
        raise TransferError(f"The VM has no folder {order.remote}.")
    erased = seen.there.root if order.verb is Verb.SYNC else str(root)
    if order.delete and order.verb is not Verb.DIFF and erased in ("/", root.anchor):
        raise TransferError(f"`{order.verb}` won't delete from a machine's root folder. Name a folder in it.")
    await seen.look_further(chores)
    return seen


class Comparison:
    def __init__(self, order: Order, root: Path, session_id: str) -> None:
        self.order = order
        self.here = LocalSide(root, order.ignore)
        may_mark = not (order.dry_run or order.verb is Verb.DIFF)
        self.there = VmSide(order.remote, self.here.is_top, may_mark=may_mark, asks_git=order.ignore)
        self.bases = Bases(root, session_id)
        self.stored: StoredBase | None = None
        # The VM's entries that count, and those that don't but lie in a folder that does.
        self.theirs: dict[str, Entry] = {}
        self.left_out: dict[str, Entry] = {}

    @property
    def their_versions(self) -> dict[str, Version]:
        digests = self.there.digests
        return {path: Version.of(entry, digests.get(path, UNREAD)) for path, entry in self.theirs.items()}

    @property
    def base(self) -> dict[str, tuple[Version, Version]] | None:
        """Each path's version here, and on the VM."""
        if not self.stored:
            return None
        base = self.stored.paths.copy()
        for path, shown in self.stored.shown.items():
            if (ours := self.here.versions.get(path)) and ours[:2] == shown[:2]:
                base[path] = ours, shown
        for path in [path for path, (_, theirs) in base.items() if theirs.mode == UNKNOWN_MODE]:
            ours, theirs = base[path]
            mode = self.theirs[path].mode if path in self.theirs else ours.mode
            base[path] = ours, theirs._replace(mode=mode)
        return base

    def save_base(self, paths: dict[str, tuple[Version, Version]], shown: Side) -> None:
        """`shown` is added to what earlier diffs have shown. Raises OSError."""
        folders = [path for path, entry in self.theirs.items() if entry.kind is Kind.FOLDER]
        # With only a part of them, each sync would go deeper into a tree that it has no need of.
        folders = folders if self.there.listed.issuperset(folders) else []
        old = self.stored or StoredBase({}, [], 0, {})
        pending = {path: each for path, each in old.shown.items() if paths.get(path) == old.paths.get(path)}
        new = StoredBase(paths, folders, old.saved, pending | dict(shown))
        if (new != old or not self.stored) and self.there.identity:
            self.bases.save(replace(new, saved=time.time()))

    async def look_first(self, chores: Chores) -> None:
        """With a guess at the base, the VM needn't wait for our own list."""
        here, guess = self.here, None

        def ask() -> Request:
            nonlocal guess
            if guess := self.bases.latest():
                kinds = {path: ours.kind for path, (ours, _) in guess.paths.items()}
                kinds |= dict.fromkeys(guess.folders, Kind.FOLDER)
            else:
                here.list()
                kinds = {path: entry.kind for path, entry in here.entries.items()}
            folders = ["", *(path for path, kind in kinds.items() if kind is Kind.FOLDER)]
            return Request(folders, files=[path for path, kind in kinds.items() if kind is Kind.FILE])

        def meanwhile() -> None:
            if guess:
                here.list()
            here.read(chores.raise_if_given_up)

        await self.there.look(chores, ask, meanwhile)
        self.stored = await chores.locally(lambda: self.bases.load(self.there.identity, self.there.root))

    async def look_further(self, chores: Chores) -> None:
        for looks in range(MOST_LOOKS):
            request = await chores.locally(lambda: self._find_unseen(looks))
            if not (request.folders or request.unknown or request.files):
                return
            await self.there.look(chores, lambda: request, lambda: None)
        raise ChangedError(f"{self.there.root} on the VM kept getting deeper")

    def _find_unseen(self, looks: int) -> Request:
        order, there, ours = self.order, self.there, self.here.entries
        self._sort_out_theirs()
        base = self.stored.paths if self.stored else {}
        # Otherwise a folder that only the VM has is merely reported, which is not worth much time.
        needs_all = order.verb is not Verb.SYNC or (order.delete and (order.force or not self.stored))
        folders, unknown, files = [], [], []
        if "" in there.closed:
            raise VmFileError.of(errno.EACCES, there.root)
        for path, entry in self.theirs.items():
            if entry.kind is Kind.FILE:
                if path not in there.digests and (path in ours or path in base):
                    files.append(path)
            elif entry.kind is not Kind.FOLDER:
                continue
            elif path in there.closed:
                if needs_all or path in ours or path in base:
                    raise VmFileError.of(errno.EACCES, below(there.root, path))
            elif path not in there.listed:
                if path in ours or path in base:
                    folders.append(path)
                elif needs_all or not looks:
                    unknown.append(path)
        # All that we have below such a folder may be there too.
        deeper = set(folders)
        for path, entry in ours.items() if folders else ():
            if parent_of(path) in deeper:
                (deeper.add if entry.kind is Kind.FOLDER else files.append)(path)
        return Request(sorted(deeper), unknown, files)

    def _sort_out_theirs(self) -> None:
        here, known = self.here, self.stored.paths if self.stored else {}
        if self.order.verb is not Verb.SYNC:
            here.set_rules_aside([parent_of(path) for path in self._rule_files_changed_there(known)])
        self.theirs, self.left_out, folders = {}, {}, {""}
        for path, entry in self.there.entries.items():
            # What was listed through a link is not in the folder.
            if path.rpartition("/")[0] not in folders:
                continue
            if path in here.entries or (self._counts(entry, path in known) and here.admit(path)):
                self.theirs[path] = entry
                if entry.kind is Kind.FOLDER:
                    folders.add(path)
            else:
                self.left_out[path] = entry

    def _counts(self, entry: Entry, is_known: bool) -> bool:
        """Of a path that we lack, or that doesn't count by our own rules."""
        order, here, there = self.order, self.here, self.there
        if entry.kind is Kind.OTHER or is_git(entry.name):
            return False
        if not order.ignore:
            return True
        # The VM's word must never make us send a file that it hasn't had.
        if (is_known or order.verb is not Verb.SYNC) and there.vouches_for(entry):
            return True
        return not here.would_ignore(entry.path, entry.kind) and (is_known or not there.ignores(entry))

    def _rule_files_changed_there(self, base: Base) -> list[str]:
        """And not here. A pull brings them, so the files that they let through should come with them."""
        return [
            path
            for path, (ours, theirs) in base.items()
            if path.endswith(".gitignore")
            and self.here.versions.get(path) == ours
            and self.there.digests.get(path, theirs.content) != theirs.content
        ]


def _find_root(order: Order) -> Path:
    root, verb = Path(os.path.realpath(local_path(order.local))), order.verb
    if root.exists() and not root.is_dir():
        other = "put" if verb is Verb.SYNC else "get"
        raise TransferError(f"{root} is a file, and `{verb}` takes a folder. Use `{other}`.")
    if not root.exists() and verb is not Verb.PULL:
        raise TransferError(f"This machine has no file or folder {root}.")
    if any(map(is_git, root.parts)):
        raise TransferError(f"{root} is git's own, and is never merged file by file. Use git fetch or push.")
    return root
