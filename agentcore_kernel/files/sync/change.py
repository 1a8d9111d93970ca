"""A plan for one pair of folders, seen from its source, and the base that it leaves."""

import posixpath
from collections.abc import Callable, Collection

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.files.download import is_unsafe_link
from agentcore_kernel.files.entries import Kind, folders_above, parent_of, some_of
from agentcore_kernel.files.sync.comparison import Comparison, Verb
from agentcore_kernel.files.sync.plan import FOLDER, Base, Side, Version, plan
from agentcore_kernel.files.sync.synced import Synced

MOST_CONFLICTS_NAMED = 1000


class Change:
    def __init__(self, seen: Comparison) -> None:
        order = seen.order
        self.order, self.seen, self.is_sync = order, seen, order.verb is Verb.SYNC
        source, destination, base = seen.here.versions, seen.their_versions, seen.base
        if not self.is_sync:
            source, destination, base = destination, source, base and _turned(base)
        if not (seen.there.exists if self.is_sync else seen.here.root.exists()):
            base = None
        elif base and _is_emptied(destination, base):
            # It is as good as missing, so it is filled again.
            base = {path: base[path] for path in destination if path in base}
        if order.delete and not order.force and order.verb is not Verb.DIFF and _is_emptied(source, base):
            raise TransferError(
                f"{seen.here.root if self.is_sync else seen.there.root} has been emptied, so nothing was "
                "deleted. If its files are to go from the other side too, add `force`."
            )
        self.skipped = self._find_skipped(source, destination)
        left_out = list(seen.left_out if self.is_sync else seen.here.left_out)
        if covers := self._find_scope(source, destination):
            left_out += [path for path in destination if not covers(path)]
            source, destination = ({p: side[p] for p in side if covers(p)} for side in (source, destination))
        self.source: Side = source
        self.destination: Side = destination
        self.base: Base | None = base
        self.plan = plan(
            base,
            source,
            destination,
            delete=order.delete,
            force=order.force,
            is_mode_alike=self._is_mode_alike,
            occupied=set(map(parent_of, left_out)),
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
                "Both first set aside what they replace. To take over a deletion, add `--delete`.",
            )
        if obstacles := self.plan.obstacles:
            there, here = ("on the VM", "here") if self.is_sync else ("here", "on the VM")
            raise TransferError(
                f"{some_of(obstacles)} is a folder {there}, and not {here}, so nothing was changed. "
                "Remove it. With `delete` that is done for you, unless it holds ignored files."
            )

    def mode_for(self, path: str) -> int | None:
        """For a file that is sent. None stands for the source's mode, less the umask."""
        new, old = self.source[path], self.destination.get(path)
        if not old or old.kind is not Kind.FILE:
            return None
        was = self.base[path][0].mode if self.base and path in self.base and not self.order.force else None
        if new.mode == was or (was is None and self._is_mode_alike(new.mode, old.mode)):
            return old.mode
        if self.is_sync:
            return None
        # The VM may make a file more private or executable, but lets nobody new read it here.
        mode = old.mode & 0o666 & ~((was or 0) & ~new.mode) | (new.mode & ~(was or new.mode) & 0o600)
        return mode | (mode & 0o444) >> 2 if new.mode & 0o100 else mode

    def finish(self, sent: Base, deleted: Collection[str], shown: Side | None = None) -> None:
        """Saves the new base. `sent` has the versions of the source and the destination. It may block."""
        base, self._deleted = dict(self.base or {}), set(deleted)
        theirs_now = set(self.plan.kept if self.order.force else ())
        for path in [path for path in base if path not in self.source]:
            if path in self._deleted or path in theirs_now or self._is_gone_from_both(path):
                del base[path]
        for path in self.plan.agreed:
            if (now := (self.source[path], self.destination[path])) != base.get(path):
                base[path] = self._as_agreed(*now, base.get(path))
        base.update(sent)
        try:
            self.seen.save_base(base if self.is_sync else _turned(base), shown or {})
        except OSError as error:
            lost = f"What the two sides now agree on can't be saved: {error.strerror}."
            self.problems.append(Notice(f"{lost} The next sync or pull may see conflicts that are none."))

    def done_of(self, changed: Collection[str]) -> set[str]:
        """The paths that were sent or deleted, if only these were changed, with what they hold."""
        paths, tops = (*self.plan.send, *self.plan.delete), set(changed)
        return {path for path in paths if not tops.isdisjoint(["", *folders_above(path), path])}

    def result(self) -> Synced:
        source, destination, made, there = self.source, self.destination, self.plan, self.seen.there
        # A folder that we did not go into stands for what it holds.
        unlisted = destination.keys() - (there.listed - there.closed) if self.is_sync and made.kept else ()
        return Synced(
            tuple(path for path in made.send if source[path] != FOLDER),
            tuple(path for path in made.delete if path in self._deleted and path not in source),
            sum(source[path].kind is not Kind.FOLDER for path in made.agreed),
            tuple(
                path
                for path in made.kept
                if path in unlisted or {source.get(path, FOLDER), destination.get(path, FOLDER)} != {FOLDER}
            ),
            self.backup,
            not self.is_sync,
            tuple(path for path in made.spared if destination[path] != FOLDER),
            len(made.set_aside) if self.order.dry_run else None,
        )

    def _find_skipped(self, source: Side, destination: Side) -> list[str]:
        """The source's special files, and new links that the VM can't make, or that it may not make here."""
        odd = [path for path, new in source.items() if new.kind is Kind.LINK or new.kind is Kind.OTHER]
        odd = [path for path in odd if source[path] != destination.get(path)]
        if self.is_sync:
            return [] if self.seen.there.abilities.can_move else odd
        folders = {path for path, version in source.items() if version == FOLDER} if odd else set()
        return [
            path
            for path in odd
            if source[path].kind is Kind.OTHER or is_unsafe_link(path, source[path].content, folders)
        ]

    def _find_scope(self, source: Side, destination: Side) -> Callable[[str], bool] | None:
        """The paths that the user has named, less those that are skipped. None stands for all."""
        chosen = {self._within_folder(typed) for typed in self.order.paths}
        chosen, left_out = set() if "." in chosen else chosen, set(self.skipped)
        if unknown := sorted(chosen - source.keys() - destination.keys()):
            raise TransferError(
                f"Neither folder has {some_of(unknown)}, or it is ignored. Give paths within them."
            )
        needed = {folder for path in chosen for folder in folders_above(path) if source.get(folder) == FOLDER}

        def covers(path: str) -> bool:
            steps = [*folders_above(path), path]
            return left_out.isdisjoint(steps) and (
                not chosen or path in needed or not chosen.isdisjoint(steps)
            )

        return covers if chosen or left_out else None

    def _within_folder(self, typed: str) -> str:
        for root in (self.seen.there.root, self.seen.here.root.as_posix(), self.order.remote):
            if root.startswith(("/", "~")):
                typed = typed.removeprefix(f"{root.rstrip('/')}/")
        return posixpath.normpath(typed)

    def _as_agreed(
        self, new: Version, old: Version, was: tuple[Version, Version] | None
    ) -> tuple[Version, Version]:
        """Both sides have come to the same bytes. If one has also changed the mode, that is still to go."""
        if was and was[0].kind is new.kind and not self._is_mode_alike(new.mode, old.mode):
            return new._replace(mode=was[0].mode), old._replace(mode=was[1].mode)
        return new, old

    def _is_gone_from_both(self, path: str) -> bool:
        """And not merely ignored, or outside the order's paths."""
        here, seen = self.seen.here, self.seen
        return not (path in seen.there.entries or path in here.entries) and not any(
            each in seen.left_out or each in here.left_out for each in (*folders_above(path), path)
        )

    def _is_mode_alike(self, new: int, old: int) -> bool:
        abilities = self.seen.there.abilities
        if not abilities.can_move:
            return True
        return old in (new, new & ~abilities.umask) if self.is_sync else not (new ^ old) & 0o100


def _is_emptied(side: Side, base: Base | None) -> bool:
    """As `rm -r *` would, which leaves hidden files. The loss of a single file is an ordinary change."""
    if not base or any(_is_shown_file(path, version) for path, version in side.items()):
        return False
    return sum(_is_shown_file(path, was) for path, (was, _) in base.items()) > 1


def _is_shown_file(path: str, version: Version) -> bool:
    return version != FOLDER and not path.startswith(".")


def _turned(base: Base) -> dict[str, tuple[Version, Version]]:
    return {path: (second, first) for path, (first, second) in base.items()}
