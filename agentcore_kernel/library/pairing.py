"""Which paths fsspec's `copy`, `get`, `put` and `mv` take, and where each goes.

These are fsspec's rules, except that a name that exists is never taken for a pattern.
"""

import errno
import os
import posixpath
from collections.abc import Callable
from glob import has_magic
from typing import Any

from fsspec.utils import common_prefix, stringify_path

from agentcore_kernel.errors import UsageError
from agentcore_kernel.files.entries import Entry, Kind, below

Info = dict[str, Any]


def has_wildcard(path: str) -> bool:
    """For what destroys: a name with brackets that has gone must not stand for another."""
    return "*" in path or "?" in path


def is_pattern(files: Any, path: str, looks_like_one: Callable[[str], bool] = has_magic) -> bool:
    return looks_like_one(path) and not files.lexists(path)


def as_list(paths: Any) -> list[str]:
    return list(map(stringify_path, paths if isinstance(paths, list | tuple) else [paths]))


def matches(files: Any, pattern: str, maxdepth: int | None = None) -> dict[str, Info]:
    if found := files.glob(pattern, maxdepth=maxdepth, detail=True):
        return dict(found)
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), pattern)


def expand(files: Any, path: str, as_pattern: bool, recursive: bool, maxdepth: int | None) -> dict[str, Info]:
    if maxdepth is not None and maxdepth < 1:
        raise ValueError("maxdepth must be at least 1")
    found = matches(files, path, maxdepth) if as_pattern else {path: files.info(path) | {"islink": False}}
    depth, entered = maxdepth and maxdepth - as_pattern, set[str]()
    for name, info in list(found.items()) if recursive and depth != 0 else ():
        if info["type"] == "directory" and (depth or name not in entered):
            inside = files.find(name, maxdepth=depth, withdirs=True, detail=True)
            entered.update(inside)
            found = inside | found
    return dict(sorted(found.items()))


def pair_up(
    files: Any, source: Any, others: Any, target: Any, recursive: bool, maxdepth: int | None
) -> dict[str, Entry]:
    """Sources on `files` by their destinations on `others`. Links are followed, but not gone into."""
    sources = [files._strip_protocol(each) for each in as_list(source)]
    if isinstance(target, list):
        places = map(others._strip_protocol, target)
        return {
            place: _entry(files, each, files.info(each)) for place, each in zip(places, sources, strict=True)
        }
    folder, found, as_pattern = others._strip_protocol(target), dict[str, Info](), False
    for path in sources:
        found |= expand(files, path, as_pattern := is_pattern(files, path), recursive, maxdepth)
    entries = {name: _entry(files, name, info) for name, info in found.items()}
    if isinstance(source, list | tuple):
        return {below(folder, posixpath.basename(name)): entry for name, entry in entries.items()}
    if not recursive or maxdepth:
        entries = {name: entry for name, entry in entries.items() if entry.kind is not Kind.FOLDER}
    if not entries:
        return {}
    if as_pattern:
        start = common_prefix(entries) if len(entries) > 1 else posixpath.dirname(*entries)
    else:
        is_inside = not _has_slash(source) and (_has_slash(target) or others.isdir(target))
        start = posixpath.dirname(sources[0]) if is_inside else sources[0]
    return {below(folder, _within(start, name)): entry for name, entry in entries.items()}


def pair_for_moving(
    files: Any, source: Any, target: Any, recursive: bool, maxdepth: int | None
) -> dict[str, str]:
    """For several sources, a pattern, or a depth. A folder that moves whole stands for what it holds."""
    sources = [files._strip_protocol(each) for each in as_list(source)]
    if isinstance(target, list):
        pairs = list(zip(map(files._strip_protocol, target), sources, strict=True))
    elif maxdepth:
        pairs = [
            (p, each.path) for p, each in pair_up(files, source, files, target, recursive, maxdepth).items()
        ]
    else:
        folder, pairs = files._strip_protocol(target), []
        for path in sources:
            names = (
                _to_move(files, path, folder, recursive) if is_pattern(files, path, has_wildcard) else [path]
            )
            start = common_prefix([posixpath.dirname(name) for name in names or [""]])
            pairs += [(below(folder, _within(start, name)), name) for name in names]
    if len(dict(pairs)) < len(set(pairs)):
        raise UsageError("Several sources have one name, and one would replace the other. Nothing was moved.")
    return {place: name for place, name in pairs if place != name}


def _to_move(files: Any, pattern: str, folder: str, recursive: bool) -> list[str]:
    """A pattern may also match the destination, which stays where it is."""
    names: list[str] = []
    gone = {folder}
    for name, info in matches(files, pattern).items():
        if name in gone or posixpath.dirname(name) in gone:
            gone.add(name)
        elif info["type"] != "directory" or (recursive and not folder.startswith(f"{name}/")):
            names.append(name)
            gone.add(name)
    return names


def _entry(files: Any, name: str, info: Info) -> Entry:
    info = files.info(name) if info["type"] == "other" else info
    if info["type"] == "other":
        raise OSError(errno.EINVAL, "It is not a file or a folder", name)
    return Entry(
        name, Kind.FOLDER if info["type"] == "directory" else Kind.FILE, info["mode"] & 0o777, info["size"]
    )


def _within(folder: str, name: str) -> str:
    return name[len(folder) :].lstrip("/")


def _has_slash(path: Any) -> bool:
    return str(stringify_path(path)).endswith(("/", os.sep))
