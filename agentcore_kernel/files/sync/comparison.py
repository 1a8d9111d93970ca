"""Both sides of a pair of folders and their base, as the three maps that a plan is made from."""

import errno
import os
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from pathlib import Path

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import ChangedError, VmFileError
from agentcore_kernel.files.entries import Entry, Kind, below, is_git, parent_of
from agentcore_kernel.files.local_tree import local_path
from agentcore_kernel.files.sync.bases import UNKNOWN_MODE, Bases, StoredBase, turn_at
from agentcore_kernel.files.sync.local_side import LocalSide
from agentcore_kernel.files.sync.plan import Base, Side, Version
from agentcore_kernel.files.sync.vm_side import Request, VmSide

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


@dataclass
class Comparison:
    here: LocalSide
    there: VmSide
    bases: Bases
    stored: StoredBase | None = None
    # The VM's entries that count, and those that don't but lie in a folder that does.
    theirs: dict[str, Entry] = field(default_factory=dict)
    left_out: dict[str, Entry] = field(default_factory=dict)

    @property
    def their_versions(self) -> dict[str, Version]:
        version_of = self.there.version_of
        return {path: version_of(entry) for path, entry in self.theirs.items()}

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
            base[path] = (
                ours,
                theirs._replace(mode=self.theirs[path].mode if path in self.theirs else ours.mode),
            )
        return base

    def sort_out_theirs(self, order: Order) -> None:
        here, known = self.here, self.stored.paths if self.stored else {}
        if order.verb is not Verb.SYNC:
            here.set_rules_aside([parent_of(path) for path in self._rule_files_changed_there(known)])
        self.theirs, self.left_out, folders = {}, {}, {""}
        for path, entry in self.there.entries.items():
            # What was listed through a link is not in the folder.
            if path.rpartition("/")[0] not in folders:
                continue
            if path in here.entries or (self._counts(entry, order, path in known) and here.admit(path)):
                self.theirs[path] = entry
                if entry.kind is Kind.FOLDER:
                    folders.add(path)
            else:
                self.left_out[path] = entry

    def _counts(self, entry: Entry, order: Order, is_known: bool) -> bool:
        """Of a path that we lack, or that doesn't count by our own rules."""
        here, there = self.here, self.there
        if entry.kind is Kind.OTHER or is_git(entry.name):
            return False
        if not order.ignore:
            return True
        # The VM's word must never make us send a file that it hasn't had.
        if (is_known or order.verb is not Verb.SYNC) and there.vouches_for(entry, here.is_top):
            return True
        return not here.would_ignore(entry.path, entry.kind) and (
            is_known or not there.ignores(entry, here.is_top)
        )

    def _rule_files_changed_there(self, base: Base) -> list[str]:
        """And not here. A pull brings them, so the files that they let through should come with them."""
        return [
            path
            for path, (ours, theirs) in base.items()
            if path.endswith(".gitignore")
            and self.here.versions.get(path) == ours
            and self.there.digests.get(path, theirs.content) != theirs.content
        ]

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


class Comparer:
    """From its first comparison on, it has the turn at the folders."""

    def __init__(self, chores: Chores, order: Order, turns: AsyncExitStack) -> None:
        self._chores, self._order, self._turns = chores, order, turns
        self._has_turn = False

    async def compare(self) -> Comparison:
        order, began = self._order, time.time()
        root = await self._chores.locally(self._find_root)
        there = VmSide(
            order.remote,
            may_mark=not (order.dry_run or order.verb is Verb.DIFF),
            asks_git=order.ignore,
        )
        seen = Comparison(LocalSide(root, order.ignore), there, Bases(root, await self._chores.session_id()))
        await self._look_first(seen)
        seen.stored = await self._chores.locally(lambda: seen.bases.load(there.identity, there.root))
        is_first, has_waited = not self._has_turn, await self._take_turn(seen)
        # Another may have been at work while we looked.
        if has_waited or (is_first and seen.bases.was_saved_since(began)):
            return await self.compare()
        if not there.exists and order.verb is not Verb.SYNC:
            raise TransferError(f"The VM has no folder {order.remote}.")
        erased = there.root if order.verb is Verb.SYNC else str(root)
        if order.delete and order.verb is not Verb.DIFF and erased in ("/", root.anchor):
            raise TransferError(
                f"`{order.verb}` won't delete from a machine's root folder. Name a folder in it."
            )
        await self._look_further(seen)
        return seen

    def _find_root(self) -> Path:
        root, verb = Path(os.path.realpath(local_path(self._order.local))), self._order.verb
        if root.exists() and not root.is_dir():
            other = "put" if verb is Verb.SYNC else "get"
            raise TransferError(f"{root} is a file, and `{verb}` takes a folder. Use `{other}`.")
        if not root.exists() and verb is not Verb.PULL:
            raise TransferError(f"This machine has no file or folder {root}.")
        if any(map(is_git, root.parts)):
            raise TransferError(
                f"{root} is git's own, and is never merged file by file. Use git fetch or push."
            )
        return root

    async def _look_first(self, seen: Comparison) -> None:
        """With a guess at the base, the VM needn't wait for our own list."""
        here, guess = seen.here, None

        def ask() -> Request:
            nonlocal guess
            if guess := seen.bases.latest():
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
            here.read(self._chores.raise_if_given_up)

        await seen.there.look(self._chores, ask, meanwhile)

    async def _take_turn(self, seen: Comparison) -> bool:
        """Returns whether another had it first."""
        if self._has_turn:
            return False
        self._has_turn = True
        folders = [(await self._chores.session_id(), seen.bases.remote)]
        folders += [("", str(seen.here.root))] * (self._order.verb is Verb.PULL)
        waits = [await self._turns.enter_async_context(turn_at(*folder)) for folder in folders]
        return any(waits)

    async def _look_further(self, seen: Comparison) -> None:
        for looks in range(MOST_LOOKS):
            request = await self._chores.locally(lambda: self._find_unseen(seen, looks))
            if not (request.folders or request.unknown or request.files):
                return
            await seen.there.look(self._chores, lambda: request, lambda: None)
        raise ChangedError(f"{seen.there.root} on the VM kept getting deeper")

    def _find_unseen(self, seen: Comparison, looks: int) -> Request:
        order, there, ours = self._order, seen.there, seen.here.entries
        seen.sort_out_theirs(order)
        base = seen.stored.paths if seen.stored else {}
        # Otherwise a folder that only the VM has is merely reported, which is not worth much time.
        needs_all = order.verb is not Verb.SYNC or (order.delete and (order.force or not seen.stored))
        folders, unknown, files = [], [], []
        if "" in there.closed:
            raise _denied(there.root)
        for path, entry in seen.theirs.items():
            if entry.kind is Kind.FILE:
                if path not in there.digests and (path in ours or path in base):
                    files.append(path)
            elif entry.kind is not Kind.FOLDER:
                continue
            elif path in there.closed:
                if needs_all or path in ours or path in base:
                    raise _denied(below(there.root, path))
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


def _denied(path: str) -> VmFileError:
    return VmFileError(errno.EACCES, f"{path}: {os.strerror(errno.EACCES)}")
