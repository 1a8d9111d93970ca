"""Which paths fsspec's `copy`, `get`, `put`, `mv` and `rm` take, and where each goes.

These are fsspec's rules, except that a name that exists is never taken for a pattern.
"""

import errno
import os
import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from glob import has_magic
from typing import Any

from fsspec.utils import common_prefix, stringify_path

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.files.entries import Entry, Kind, below, folders_above, os_error
from agentcore_kernel.files.patterns import as_pattern

Info = dict[str, Any]


def has_wildcard(name: str) -> bool:
    """For what destroys: a name with brackets that has gone must not stand for another."""
    return "*" in name or "?" in name


def as_list(paths: Any) -> list[str]:
    return list(map(stringify_path, paths if isinstance(paths, list | tuple) else [paths]))


@dataclass(frozen=True)
class Source:
    """One path or pattern, as the user has given it."""

    files: Any
    path: str
    pattern: str | None

    @classmethod
    def all_of(cls, files: Any, typed: Any, is_magic: Callable[[str], bool] = has_magic) -> list["Source"]:
        sources = []
        for text in as_list(typed):
            pattern = as_pattern(path := files._strip_protocol(text), files.lexists, is_magic)
            sources.append(cls(files, path, pattern and pattern + "/" * _has_slash(text)))
        return sources

    def expand(self, recursive: bool = False, maxdepth: int | None = None) -> dict[str, Info]:
        if maxdepth is not None and maxdepth < 1:
            raise ValueError("maxdepth must be at least 1")
        if not self.pattern:
            found = {self.path: self.files.info(self.path)}
        elif not (found := self.files.glob(self.pattern, maxdepth=maxdepth, detail=True)):
            raise os_error(errno.ENOENT, self.path)
        depth, entered = maxdepth and maxdepth - bool(self.pattern), set[str]()
        for name, info in list(found.items()) if recursive and depth != 0 else ():
            if info["type"] == "directory" and (depth or name not in entered):
                inside = self.files.find(name, maxdepth=depth, withdirs=True, detail=True)
                entered.update(inside)
                found = inside | found
        return dict(sorted(found.items()))


def pair_up(
    sources: list[Source],
    typed: Any,
    others: Any,
    target: Any,
    recursive: bool,
    maxdepth: int | None,
    *,
    skips_missing: bool = False,
) -> dict[str, Entry]:
    """Sources by their destinations on `others`. Links are followed, but not gone into."""
    is_list = isinstance(typed, list | tuple)
    if is_list and isinstance(target, list):
        places = map(others._strip_protocol, target)
        return _by_place(
            (place, entry)
            for place, source in zip(places, sources, strict=True)
            for entry in _entries(Source(source.files, source.path, None), False, None, skips_missing)
        )
    entries = [entry for source in sources for entry in _entries(source, recursive, maxdepth, skips_missing)]
    if not is_list and (not recursive or maxdepth):
        entries = [entry for entry in entries if entry.kind is not Kind.FOLDER]
    if isinstance(target, list):
        return _by_place(zip(map(others._strip_protocol, target), entries, strict=True))
    folder, names = others._strip_protocol(target), [entry.path for entry in entries]
    if is_list or (sources[0].pattern and len(entries) < 2):
        return _by_place((below(folder, entry.name), entry) for entry in entries)
    if sources[0].pattern:
        start = common_prefix(names)
    elif not _has_slash(typed) and (_has_slash(target) or others.isdir(target)):
        start = posixpath.dirname(sources[0].path)
    else:
        start = sources[0].path
    return {below(folder, _within(start, entry.path)): entry for entry in entries}


def pair_for_moving(sources: list[Source], target: Any, recursive: bool) -> list[tuple[str, str]]:
    """Destinations, and their sources. A folder moves whole."""
    if isinstance(target, list):
        names = [name for each in sources for name in (each.expand() if each.pattern else [each.path])]
        return list(zip(target, names, strict=True))
    pairs = []
    for source in sources:
        names = _to_move(source, target, recursive) if source.pattern else [source.path]
        start = common_prefix([posixpath.dirname(name) for name in names or [""]])
        pairs += [(below(target, _within(start, name)), name) for name in names]
    return pairs


def checked_moves(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    moves = [(place, name) for place, name in dict.fromkeys(pairs) if place != name]
    if len(found := dict(moves)) < len(moves) or not found.keys().isdisjoint(found.values()):
        raise UsageError(
            "One of the sources would replace another, so nothing was moved. Move them one by one."
        )
    return found


def _to_move(source: Source, folder: str, recursive: bool) -> list[str]:
    """A pattern may also match the destination and what it holds, which stay where they are."""
    names, gone = [], {folder}
    for name, info in source.expand().items():
        if not gone.isdisjoint([name, *folders_above(name)]):
            continue
        if info["type"] != "directory" or (recursive and not folder.startswith(f"{name}/")):
            names.append(name)
            gone.add(name)
    return names


def _entries(source: Source, recursive: bool, maxdepth: int | None, skips_missing: bool) -> list[Entry]:
    entries = []
    found = source.expand(recursive, maxdepth) if recursive or source.pattern else {source.path: {}}
    # A name is only looked up if it has no facts yet, or is a link.
    for name, listed in found.items():
        try:
            info = listed if listed and listed["type"] != "other" else source.files.info(name)
        except FileNotFoundError as error:
            if skips_missing and not isinstance(error, UsageError):
                continue
            raise
        if info["type"] == "other":
            raise OSError(errno.EINVAL, "It is not a file or a folder", name)
        kind = Kind.FOLDER if info["type"] == "directory" else Kind.FILE
        entries.append(Entry(name, kind, info["mode"] & 0o777, info["size"]))
    return entries


def _by_place(pairs: Iterable[tuple[str, Entry]]) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for place, entry in pairs:
        if (first := found.setdefault(place, entry)) != entry and Kind.FILE in (first.kind, entry.kind):
            raise UsageError(
                f"Both {first.path!r} and {entry.path!r} would go to {place!r}, so nothing was copied."
            )
    return found


def _within(folder: str, name: str) -> str:
    return name[len(folder) :].lstrip("/")


def _has_slash(path: Any) -> bool:
    return str(stringify_path(path)).endswith(("/", os.sep))
