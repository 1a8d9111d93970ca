"""Which paths an order is about: those that the user has named, less those that can't be carried over."""

import posixpath
from collections.abc import Callable, Collection

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.files.download import is_unsafe_link
from agentcore_kernel.files.entries import Kind, folders_above, some_of
from agentcore_kernel.files.sync.comparison import Comparison, Order, Verb
from agentcore_kernel.files.sync.plan import FOLDER, Side


def find_skipped(order: Order, seen: Comparison, source: Side, destination: Side) -> list[str]:
    """The source's special files, and new links that the VM can't make, or that it may not make here."""
    odd = [path for path, new in source.items() if new.kind is Kind.LINK or new.kind is Kind.OTHER]
    odd = [path for path in odd if source[path] != destination.get(path)]
    if order.verb is Verb.SYNC:
        return [] if seen.there.abilities.can_move else odd
    folders = {path for path, version in source.items() if version == FOLDER} if odd else set()
    return [
        path
        for path in odd
        if source[path].kind is Kind.OTHER or is_unsafe_link(path, source[path].content, folders)
    ]


def find_scope(
    order: Order, seen: Comparison, source: Side, destination: Side, skipped: Collection[str]
) -> Callable[[str], bool] | None:
    """None stands for all."""
    chosen = {_within_folder(typed, order, seen) for typed in order.paths}
    chosen, left_out = set() if "." in chosen else chosen, set(skipped)
    if unknown := sorted(chosen - source.keys() - destination.keys()):
        raise TransferError(
            f"Neither folder has {some_of(unknown)}, or it is ignored. Give paths within them."
        )
    needed = {folder for path in chosen for folder in folders_above(path) if source.get(folder) == FOLDER}

    def covers(path: str) -> bool:
        steps = [*folders_above(path), path]
        return left_out.isdisjoint(steps) and (not chosen or path in needed or not chosen.isdisjoint(steps))

    return covers if chosen or left_out else None


def _within_folder(typed: str, order: Order, seen: Comparison) -> str:
    for root in (seen.there.root, seen.here.root.as_posix(), order.remote):
        if root.startswith(("/", "~")):
            typed = typed.removeprefix(f"{root.rstrip('/')}/")
    return posixpath.normpath(typed)
