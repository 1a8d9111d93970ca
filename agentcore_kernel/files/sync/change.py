"""A plan for one pair of folders, seen from its source, and the base that it leaves."""

import posixpath
from collections.abc import Callable, Collection, Mapping
from functools import cached_property

from agentcore_kernel.errors import TransferError
from agentcore_kernel.files.download import is_unsafe_link
from agentcore_kernel.files.entries import Kind, parent_of, some_of
from agentcore_kernel.files.sync.comparison import Comparison, Order, Verb
from agentcore_kernel.files.sync.plan import FOLDER, Base, Side, Version, plan
from agentcore_kernel.files.sync.synced import Synced
from agentcore_kernel.shell.events import Notice

MOST_CONFLICTS_NAMED = 1000


class Change:
    def __init__(self, order: Order, seen: Comparison) -> None:
        self.order, self.seen, self.is_sync = order, seen, order.verb is Verb.SYNC
        ours, theirs, base = seen.here.versions, seen.their_versions, seen.base
        self.source: Side = ours if self.is_sync else theirs
        self.destination: Side = theirs if self.is_sync else ours
        base = base if self.is_sync else base and _turned(base)
        # A folder that was emptied is as good as missing.
        holds_files = seen.there.exists if self.is_sync else seen.here.root.exists()
        self.base: Base | None = base if holds_files and not _is_emptied(self.destination, base) else None
        if (
            order.delete
            and not order.force
            and order.verb is not Verb.DIFF
            and _is_emptied(self.source, self.base)
        ):
            raise TransferError(
                f"{seen.here.root if self.is_sync else seen.there.root} has been emptied, so nothing was "
                "deleted. If all its files are to go from the other side too, add `force`."
            )
        self.skipped_links = self._find_links_to_skip()
        uncovered = self._narrow()
        self.plan = plan(
            self.base,
            self.source,
            self.destination,
            delete=order.delete,
            force=order.force,
            is_mode_alike=self._is_mode_alike,
            occupied=self._occupied() | set(map(parent_of, uncovered)),
        )
        # What has come of it.
        self.backup: str | None = None
        self.problems: list[Notice] = []
        self._deleted = set(self.plan.delete)

    def raise_if_stuck(self) -> None:
        if conflicts := self.plan.conflicts:
            more = len(conflicts) - MOST_CONFLICTS_NAMED
            raise TransferError(
                "Both sides have changed these since they last agreed, so nothing was changed:",
                *(f"  {path}" for path in conflicts[:MOST_CONFLICTS_NAMED]),
                *[f"  and {more:,} more"] * (more > 0),
                "`diff` shows the VM's versions. To take one, use `pull --force REMOTE LOCAL PATH`.",
                "To put all of yours on the VM, use `sync --force`. In Python that is `force=True`.",
                "Both first set aside what they replace.",
            )
        if obstacles := self.plan.obstacles:
            there, here = ("on the VM", "here") if self.is_sync else ("here", "on the VM")
            raise TransferError(
                f"{some_of(obstacles)} is a folder {there}, and not {here}, so nothing was changed. "
                "Remove it. With `delete` that is done for you, unless it holds ignored files."
            )

    def mode_to_keep(self, path: str) -> int | None:
        """For a file that is sent: the old one's mode, unless the source's is to replace it."""
        new, old = self.source[path], self.destination.get(path)
        if not old or old.kind is not Kind.FILE:
            return None
        if self.plan.set_aside or not self.base or path not in self.base:
            is_kept = self._is_mode_alike(new.mode, old.mode)
        else:
            is_kept = new.mode == self.base[path][0].mode
        return old.mode if is_kept else None

    def finish(self, sent: Base, deleted: Collection[str]) -> None:
        """Saves the new base. `sent` has the versions of the source and the destination. It may block."""
        base, self._deleted = dict(self.base or {}), set(deleted)
        for path in [path for path in base if path not in self.source]:
            if path in self._deleted or self._is_forgotten(path):
                del base[path]
        base.update({path: (self.source[path], self.destination[path]) for path in self.plan.agreed})
        base.update(sent)
        try:
            self.seen.save_base(base if self.is_sync else _turned(base))
        except OSError as error:
            lost = f"What the two sides now agree on can't be saved: {error.strerror}."
            self.problems.append(Notice(f"{lost} The next sync or pull may see conflicts that are none."))

    def result(self) -> Synced:
        source, destination, made = self.source, self.destination, self.plan
        # A folder that we did not go into stands for what it holds.
        unlisted = self._kept - (self.seen.there.listed - self.seen.there.closed) if self.is_sync else ()
        return Synced(
            tuple(path for path in made.send if source[path] != FOLDER),
            tuple(path for path in made.delete if path in self._deleted and path not in source),
            sum(source[path].kind is not Kind.FOLDER for path in made.agreed),
            tuple(
                path
                for path in made.kept
                if {source.get(path, FOLDER), destination.get(path, FOLDER)} != {FOLDER}
                or (path in unlisted and path in destination)
            ),
            self.backup,
            not self.is_sync,
            len(made.set_aside) if self.order.dry_run else None,
        )

    def _is_forgotten(self, path: str) -> bool:
        """Of a path that the source lacks: both have deleted it, or `force` has settled that it is theirs."""
        seen = self.seen
        if path in self.destination:
            return self.order.force and path in self._kept
        is_there = path in seen.there.entries or path in seen.here.entries or path in seen.here.left_out
        return not is_there and not any(
            folder in seen.left_out or folder in seen.here.left_out for folder in _folders_above(path)
        )

    @cached_property
    def _kept(self) -> set[str]:
        return set(self.plan.kept)

    def _is_mode_alike(self, new: int, old: int) -> bool:
        abilities = self.seen.there.abilities
        if not abilities.can_move:
            return True
        # Here, our own choice of who may read a file stands.
        return old in (new, new & ~abilities.umask) if self.is_sync else not (new ^ old) & 0o100

    def _occupied(self) -> set[str]:
        return set(map(parent_of, self.seen.left_out if self.is_sync else self.seen.here.left_out))

    def _find_links_to_skip(self) -> list[str]:
        """New ones that the VM can't make, or that it may not make here."""
        links = [
            p for p, new in self.source.items() if new.kind is Kind.LINK and new != self.destination.get(p)
        ]
        if self.is_sync:
            return [] if self.seen.there.abilities.can_move else links
        folders = {path for path, version in self.source.items() if version == FOLDER} if links else set()
        return [path for path in links if is_unsafe_link(path, self.source[path].content, folders)]

    def _narrow(self) -> list[str]:
        """Takes out of both sides what the order doesn't cover. Returns what that is of the destination."""
        covers = self._find_coverage()
        if not (covers or self.skipped_links):
            return []
        skipped = set(self.skipped_links)

        def counts(path: str) -> bool:
            return (not covers or covers(path)) and skipped.isdisjoint([path, *_folders_above(path)])

        others = [path for path in self.destination if not counts(path)]
        self.source, self.destination = (_only(side, counts) for side in (self.source, self.destination))
        return others

    def _find_coverage(self) -> Callable[[str], bool] | None:
        chosen = set(map(self._within_folder, self.order.paths))
        if not chosen or "." in chosen:
            return None
        if unknown := sorted(
            path for path in chosen if path not in self.source and path not in self.destination
        ):
            raise TransferError(
                f"Neither folder has {some_of(unknown)}, or it is ignored. Give paths within them."
            )
        above = {f for path in chosen for f in _folders_above(path) if self.source.get(f) == FOLDER}
        return lambda path: path in above or not chosen.isdisjoint([path, *_folders_above(path)])

    def _within_folder(self, typed: str) -> str:
        for root in (self.seen.there.root, self.seen.here.root.as_posix(), self.order.remote):
            if root.startswith(("/", "~")):
                typed = typed.removeprefix(f"{root.rstrip('/')}/")
        return posixpath.normpath(typed)


def _is_emptied(side: Side, base: Mapping[str, object] | None) -> bool:
    """The loss of a single file is an ordinary change."""
    return not side and len(base or ()) > 1


def _turned(base: Base) -> dict[str, tuple[Version, Version]]:
    return {path: (second, first) for path, (first, second) in base.items()}


def _only(side: Side, counts: Callable[[str], bool]) -> dict[str, Version]:
    return {path: version for path, version in side.items() if counts(path)}


def _folders_above(path: str) -> list[str]:
    return [path[:end] for end, letter in enumerate(path) if letter == "/"]
