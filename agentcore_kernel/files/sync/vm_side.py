"""What we have seen of a folder on the VM, through bash/survey.bash."""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from agentcore_kernel.base.bash_text import quote
from agentcore_kernel.base.errors import TransferError
from agentcore_kernel.files import listing
from agentcore_kernel.files.chores import Chores
from agentcore_kernel.files.conversation import DAMAGED, Abilities, ChangedError, Conversation
from agentcore_kernel.files.entries import MOST_ENTRIES, Entry, below, folders_above, with_folders
from agentcore_kernel.files.sync.ignoring import Folder, IgnoreRules
from agentcore_kernel.files.sync.plan import DIGITS, digest_of
from agentcore_kernel.helper.command import absolute_word

# The end of a digest, in a line of sha256sum. A file that could not be read is /dev/null.
_DIGEST = re.compile(rf"(?m)([0-9a-f]{{{DIGITS}}})  (?:\./\./|(/)dev)")
# In place of a digest. It equals none.
UNREAD = "unread"


@dataclass(frozen=True)
class Request:
    # Folders to list, and folders to list with what lies below them, as far as that is cheap.
    folders: Collection[str] = ()
    unknown: Collection[str] = ()
    files: Collection[str] = ()


class VmSide:
    abilities: Abilities
    # Our own folder there, which may be empty, and the names of the backups in it.
    state: str
    backups: list[str]
    # No other VM has it. It is empty if this one has yet to get one.
    identity: str

    def __init__(
        self, remote: str, is_top_here: Callable[[str], bool], *, may_mark: bool, asks_git: bool
    ) -> None:
        """Only with `may_mark` does the VM get an identity."""
        # After the first look it is a real path, so that a `cd` meanwhile changes nothing.
        self.root, self.exists = remote, False
        self.entries: dict[str, Entry] = {}
        self.digests: dict[str, str] = {}
        self.listed: set[str] = set()
        self.closed: set[str] = set()
        self._is_top_here = is_top_here
        self._options = f"{quote('mark' * may_mark)} {quote('git' * asks_git)}"
        self._rule_files: dict[str, dict[Folder, str]] = {"shared": {}, "private": {}}
        self._tracked: set[str] = set()
        self._rules: IgnoreRules | None = None

    async def look(self, chores: Chores, ask: Callable[[], Request], meanwhile: Callable[[], None]) -> None:
        """Both are called on another thread, once the chore is on its way."""

        def converse(talk: Conversation) -> None:
            request = ask()
            text = listing.spell_list("wanted", request.files)
            for array, folders in (("folders", request.folders), ("unknown", request.unknown)):
                text += f"add {array} '' {' '.join(quote(each and f'{each}/') for each in folders)}\n"
            talk.send(text.encode())
            talk.end_input()
            meanwhile()
            self._take(talk, request)

        await chores.read(f"survey {absolute_word(self.root)} {self._options}", converse, "survey")

    def vouches_for(self, entry: Entry) -> bool:
        """Whether the VM's git tracks it, or it counts in a nested repository that only the VM has."""
        is_nested = any(
            f"{each}/.git" in self.entries and not self._is_top_here(each)
            for each in folders_above(entry.path)
        )
        return entry.path in self._tracked or (is_nested and not self.ignores(entry))

    def ignores(self, entry: Entry) -> bool:
        """By the VM's own rules. A folder may be a repository only here, since no .git is synced."""
        if not any(self._rule_files.values()) or entry.path in self._tracked:
            return False
        if not self._rules:
            (shared, private), root = self._rule_files.values(), _steps(self.root)

            def private_rules(folder: Folder) -> str | None:
                is_nested = len(folder) > len(root) and self._is_top_here("/".join(folder[len(root) :]))
                return private.get(folder, "" if is_nested else None)

            self._rules = IgnoreRules(root, lambda folder: shared.get(folder, ""), private_rules)
        return self._rules.ignores(entry.path, entry.kind)

    def _take(self, talk: Conversation, request: Request) -> None:
        self.abilities, self.state, self.identity = Abilities.of(talk.text()), talk.text(), talk.text()
        self.backups = [posixpath.basename(path) for path in talk.words()]
        if len(parts := talk.words()) != 2 or not parts[0].startswith("/"):
            raise TransferError(DAMAGED)
        self.root, self.exists = "/" + posixpath.normpath("".join(parts)).lstrip("/"), not parts[1]
        if not self.exists:
            self.entries.clear()
            return
        found = listing.read_tree(talk)
        self.entries = dict(sorted((self.entries | found).items())) if self.entries else found
        if len(self.entries) > MOST_ENTRIES:
            raise TransferError(f"{self.root} has over {MOST_ENTRIES:,} files. Ignore some, or take a part.")
        self.listed.update(request.folders, map(_as_folder, talk.words()))
        self.closed.update(map(_as_folder, talk.words()))
        self._take_rules(talk.words())
        self.digests.update(zip(request.files, self._read_digests(talk, len(request.files)), strict=True))

    def _take_rules(self, words: list[str]) -> None:
        self._rules = None
        for kind, where, text in zip(words[::3], words[1::3], words[2::3], strict=False):
            folder = where if where.startswith("/") else below(self.root, _as_folder(where))
            if kind in self._rule_files:
                self._rule_files[kind][_steps(folder)] = text
            else:
                self._tracked |= with_folders([posixpath.relpath(below(folder, text), self.root)])

    def _read_digests(self, talk: Conversation, count: int) -> list[str]:
        if self.abilities.has("sha256sum"):
            if len(found := _DIGEST.findall(f"{talk.text()}\n{talk.text()}")) != count:
                raise ChangedError("A file on the VM was deleted meanwhile, or its sha256sum doesn't work")
            return [UNREAD if is_unread else digest for digest, is_unread in found]
        return [digest_of(talk.part()) for _ in range(count)]


def _as_folder(word: str) -> str:
    return word.removeprefix(listing.BELOW).removesuffix("/")


def _steps(folder: str) -> Folder:
    return tuple(filter(None, folder.split("/")))
