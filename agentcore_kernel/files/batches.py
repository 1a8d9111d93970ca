"""Copying or moving many paths, each to a path of its own, as one transfer. They raise Python's OSErrors."""

import errno
import os
import posixpath
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import AgentCoreError
from agentcore_kernel.files import operations
from agentcore_kernel.files.chores import Chores, PartlyDoneError, until_undisturbed
from agentcore_kernel.files.conversation import Conversation
from agentcore_kernel.files.download import receiving, refuse_to_merge_into
from agentcore_kernel.files.entries import Entry, Kind, below, is_git, os_error, with_folders
from agentcore_kernel.files.local_tree import read_steadily
from agentcore_kernel.files.operations import about
from agentcore_kernel.files.patterns import split_at_anchor
from agentcore_kernel.files.sending import Guard, Manner, Parcel, send
from agentcore_kernel.helper.command import absolute_word

# Sources by their destinations. An entry's `path` is the source's whole path.
Pairs = Mapping[str, Entry]


async def put_all(chores: Chores, pairs: Pairs, manner: Manner, *, is_on_vm: bool = False) -> None:
    """`is_on_vm` says where the sources are."""
    guard = Guard(["guard '' ''"] if manner is Manner.MIRROR else [])

    def read(entry: Entry) -> Iterable[bytes] | str:
        source = tree[entry.path].path
        return source if is_on_vm else read_steadily(source)

    for root, tree in _as_trees(pairs).items():
        entries = [replace(entry, path=path) for path, entry in sorted(tree.items())]
        parcel = Parcel(entries, read, is_on_vm=is_on_vm, follows_links=True, guard=guard)
        await about(root, until_undisturbed(lambda: send(chores, parcel, root, manner)))


async def copy_all(chores: Chores, pairs: Pairs) -> None:
    await put_all(chores, pairs, Manner.COPY, is_on_vm=True)


async def get_all(chores: Chores, pairs: Pairs, named: str = "") -> None:
    """`named` is the local folder that the user gave, if there is one. Below it, no link is followed."""

    def steps_to(place: str) -> list[str]:
        return [step for step in os.path.relpath(place, named).split(os.sep) if step != "."] if named else []

    async def receive() -> None:
        async with receiving(chores) as receiver:
            files = {}
            for place, entry in pairs.items():
                steps = steps_to(place)
                if any(map(is_git, steps if named or len(pairs) == 1 else place.split(os.sep))):
                    steps = entry.path.split("/")
                    top = next((count for count, step in enumerate(steps, 1) if is_git(step)), len(steps))
                    receiver.repositories.add("/".join(steps[:top]))
                    continue
                place = os.path.join(os.path.realpath(named if steps else place), *steps)
                if entry.kind is Kind.FOLDER:
                    await chores.locally(lambda: receiver.add_folder(place, entry.mode))
                else:
                    files[place] = entry.path
            await receiver.take_files(files)

    if len(pairs) > 1 and named:
        refuse_to_merge_into(named)
    if pairs:
        await about(next(iter(pairs.values())).path, receive())


async def move_all(chores: Chores, sources: Mapping[str, str], *, overwrite: bool) -> None:
    """`sources` are by their destinations. Between two file systems, a whole copy is made first."""
    if not sources:
        return
    words = " ".join(f"{absolute_word(source)} {absolute_word(place)}" for place, source in sources.items())
    renaming = chores.do(f"rename {quote('yes' * overwrite)} {words}", Conversation.words, "changing")
    numbers = set(await about(next(iter(sources.values())), renaming))
    left = {place: sources[place] for number, place in enumerate(sources) if str(number) in numbers}
    try:
        await _move_by_copying(chores, left)
    except OSError as error:
        if isinstance(error, AgentCoreError) or left == sources:
            raise
        raise PartlyDoneError.of(str(error), sources.keys() - left.keys()) from None


async def _move_by_copying(chores: Chores, sources: Mapping[str, str]) -> None:
    copies = await _list_sources(chores, sources)
    # A mirror's modes are exact, and these should follow the umask.
    for folder in {posixpath.dirname(place) for place in sources} - {""}:
        await operations.make_folder(chores, folder, parents=True, exist_ok=True)
    for place in sources:
        with suppress(FileNotFoundError):
            if (await operations.describe(chores, place)).target:
                await operations.remove(chores, place)
    await put_all(chores, copies, Manner.MIRROR, is_on_vm=True)
    # A VM that can't make links has skipped them.
    for place in (place for place, entry in copies.items() if entry.kind is Kind.LINK):
        await operations.describe(chores, place)
    if await _list_sources(chores, sources) != copies:
        raise PartlyDoneError.of("The source changed meanwhile, so it was copied and not removed", sources)
    folders = [entry.path for entry in copies.values() if entry.kind is Kind.FOLDER]
    try:
        await operations.remove(chores, *{entry.path for entry in copies.values()}.difference(folders))
        await operations.remove_folders(chores, *reversed(folders))
    except PermissionError as error:
        raise PartlyDoneError.of(
            f"The source was copied, but can't be removed: {error.strerror}", sources
        ) from None


async def _list_sources(chores: Chores, sources: Mapping[str, str]) -> Pairs:
    found = {}
    for place, source in sources.items():
        root = await operations.describe(chores, source)
        is_tree = root.kind is Kind.FOLDER and not root.target
        entries = (await operations.list_tree(chores, source)).entries if is_tree else {"": root}
        for path, entry in entries.items():
            kind = Kind.LINK if entry.target else entry.kind
            if kind is Kind.OTHER:
                raise os_error(errno.EXDEV, below(source, path))
            found[below(place, path)] = replace(entry, path=below(source, path), kind=kind)
    return found


def _as_trees(pairs: Pairs) -> dict[str, dict[str, Entry]]:
    """Usually one, whose root is the deepest folder that all the destinations share."""
    groups: dict[str, dict[str, Entry]] = {}
    for place, entry in pairs.items():
        anchor, path = split_at_anchor(place)
        start, climbs, path = f"/{path}/".rpartition("/../")
        group = groups.setdefault(anchor + f"{start}{climbs}".lstrip("/"), {})
        group[posixpath.normpath(f"./{path}")] = entry
    trees = {}
    for anchor, group in groups.items():
        shared = posixpath.commonpath(list(group))
        tree = {
            "" if path in (shared, ".") else posixpath.relpath(path, shared or "."): e
            for path, e in group.items()
        }
        folders = dict.fromkeys(["", *with_folders(tree)], Entry("", Kind.FOLDER))
        trees[anchor + shared] = folders | tree
    return trees
