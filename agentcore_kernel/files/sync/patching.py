"""Carrying out a diff: what a pull would change, and what it would stop at, as a patch."""

from collections.abc import Iterable
from functools import partial

from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.base.events import Notice
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import ChangedError
from agentcore_kernel.files.entries import Kind, below, folders_above, notices, some_of, with_folders
from agentcore_kernel.files.local_tree import read_steadily
from agentcore_kernel.files.sync.change import Change
from agentcore_kernel.files.sync.patch import Blob, as_comment, spell_change
from agentcore_kernel.files.sync.plan import FOLDER, Version, digest_of
from agentcore_kernel.files.sync.pulling import fetch_all, remarks_on, version_of

# The files are held in memory.
MOST_BYTES = 100_000_000
_COMMENTS = "Only comments in the patch, since"
BOTH_CHANGED = f"{_COMMENTS} both sides have changed them"
BLOCKED = f"{_COMMENTS} you have a folder in their place, or a file in their folder's"
MAYBE_OURS = f"{_COMMENTS} only you have them, and they may be your own"
NO_BASE = "These folders were never synced on this VM, so the patch has all that differs, whoever changed it."


async def make_patch(chores: Chores, change: Change) -> str:
    plan, seen = change.plan, change.seen
    paths = sorted({*plan.send, *plan.delete, *plan.conflicts, *plan.obstacles})
    remarks = _find_held_back(change)
    held_back = set().union(*remarks.values())
    sizes = {
        path: sum(side[path].size for side in (seen.theirs, seen.here.entries) if path in side)
        for path in paths
    }
    if sum(sizes.values()) > MOST_BYTES:
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)
        raise TransferError(
            f"The files that differ have over {MOST_BYTES // 10**6} MB, which is too much for a patch. "
            f"The largest are {some_of(largest)}. List them in .gitignore, or use `pull --dry-run`."
        )
    fetched = {path: bytearray() for path in paths if change.source.get(path, FOLDER).kind is Kind.FILE}
    copies = await fetch_all(
        chores, change, set(fetched), lambda entry: partial(_keep_in, fetched[entry.path])
    )
    paths = [path for path in paths if path in copies or path not in fetched]

    def spell(path: str) -> str:
        chores.raise_if_given_up()
        old, new = change.destination.get(path, FOLDER), change.source.get(path, FOLDER)
        # Where a pull would leave the mode alone, so does the patch.
        if path in fetched and (kept := change.mode_for(path)) is not None:
            new = new._replace(mode=kept)
        ours = _read_ours(below(str(seen.here.root), path), old)
        text = spell_change(below(prefix, path), _blob(old, ours), _blob(new, bytes(fetched.pop(path, b""))))
        return as_comment(text) if path in held_back else text

    # In a repository, git takes a patch's paths to start from the top.
    prefix = "/".join(seen.here.root.relative_to(seen.here.top or seen.here.root).parts)
    patch = await chores.locally(lambda: "".join(map(spell, paths)))
    chores.tell(remarks_on(change) + notices(remarks))
    if change.base is not None:
        # So that what comes after `git apply` is no conflict.
        shown = {path: version_of(copy) for path, copy in copies.items() if path not in held_back}
        await chores.locally(lambda: change.finish({}, (), shown))
    chores.tell([Notice(NO_BASE)] * bool(patch and change.base is None))
    return patch


def _find_held_back(change: Change) -> dict[str, list[str]]:
    """By their reasons: changes that would undo the user's work, or stop `git apply` part of the way."""
    plan, source, ours = change.plan, change.source, change.destination
    doubtful = {path for path in plan.delete if path not in source} if change.base is None else set()
    # What stays here, whether it is a file or a folder that holds one.
    staying = {*plan.obstacles, *plan.conflicts, *plan.kept, *with_folders(doubtful)}

    def is_blocked(path: str) -> bool:
        is_folder_here = ours.get(path) == FOLDER and path in staying
        return is_folder_here or any(
            ours.get(each, FOLDER) != FOLDER and each in staying for each in folders_above(path)
        )

    return {
        BOTH_CHANGED: plan.conflicts,
        BLOCKED: [path for path in plan.send if source[path] != FOLDER and is_blocked(path)],
        MAYBE_OURS: sorted(path for path in doubtful if ours[path] != FOLDER),
    }


def _keep_in(data: bytearray, pieces: Iterable[bytes], is_start: bool) -> None:
    if is_start:
        data.clear()
    for piece in pieces:
        data += piece
        if len(data) > MOST_BYTES:
            raise ChangedError("A file on the VM grew too large meanwhile")


def _read_ours(place: str, version: Version) -> bytes:
    if version.kind is not Kind.FILE:
        return b""
    data = b"".join(read_steadily(place))
    if digest_of([data]) != version.content:
        raise ChangedError(f"{place} changed meanwhile")
    return data


def _blob(version: Version, data: bytes) -> Blob | None:
    if version.kind is Kind.LINK:
        return Blob("120000", version.content.encode(errors="surrogateescape"))
    return Blob("100755" if version.mode & 0o100 else "100644", data) if version.kind is Kind.FILE else None
