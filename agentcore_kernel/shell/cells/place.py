"""Where the user last took a shell, so that work never moves to another folder unnoticed."""

from collections.abc import Callable

from agentcore_kernel.account.vm_notes import VmNotes
from agentcore_kernel.base.errors import ShellLostError
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.base.waiting import ignore


class Place:
    def __init__(self, notes: VmNotes, name: str | None) -> None:
        """With a `name`, it is noted on disk for a later client."""
        self._notes, self._name = notes, name
        self._identity, _, self._folder = (notes.place_of(name) if name else "").partition(" ")
        self._seen = ("", "")

    def adopt(self, identity: str) -> None:
        """A shell that was there before us. Wherever it is, its user took it there."""
        self._seen = (identity, "")

    def forget(self) -> None:
        self._set("", "")

    def describe_loss(self) -> str:
        old, new = printable(self._folder), printable(self._seen[1])
        return f" It is in {new}, and the old one was in {old}." if old not in ("", new) else ""

    def see(self, identity: str, folder: str) -> None:
        if identity == self._seen[0] and folder != self._seen[1]:
            self._set(identity, folder)
        self._seen = (identity, folder)

    def check_for(self, identity: str) -> Callable[[], None]:
        """What an act that begins now calls before it relies on the directory of that shell."""
        if self._identity in ("", identity) or self._seen == (identity, self._folder):
            return ignore
        lost = printable(self._folder)

        def refuse() -> None:
            self.forget()
            raise ShellLostError(
                f"The shell that was in {lost} is gone, and the new one is elsewhere, so nothing was done. "
                "`cd` to the folder that you mean, or give an absolute path."
            )

        return refuse

    def _set(self, identity: str, folder: str) -> None:
        self._identity, self._folder = identity, folder
        if self._name:
            self._notes.set_place(self._name, f"{identity} {folder}")
