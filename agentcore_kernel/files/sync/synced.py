"""The result of a sync or a pull, and its words."""

from dataclasses import dataclass, field

from agentcore_kernel.base.sequences import printable
from agentcore_kernel.files.entries import some_of


@dataclass(frozen=True)
class Synced:
    """Paths are within the folder. `sent`, `unchanged` and `kept` are of files and links.

    `kept` has what only the destination has changed. `backup` is the folder, on the destination's machine,
    with a copy of what was replaced or deleted with no base to go by.
    """

    sent: tuple[str, ...]
    deleted: tuple[str, ...]
    unchanged: int
    kept: tuple[str, ...] = ()
    backup: str | None = None
    _is_pull: bool = field(default=False, repr=False, compare=False)
    # What the source has deleted, and `delete` would.
    _spared: tuple[str, ...] = field(default=(), repr=False, compare=False)
    # For a dry run, how many paths would go to the backup.
    _would_set_aside: int | None = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        sent, where = ("pulled", "here") if self._is_pull else ("sent", "on the VM")
        counts = f"{len(self.sent):,} {sent}, {len(self.deleted):,} deleted, {self.unchanged:,} unchanged"
        counts += f", {len(self.kept):,} kept." if self.kept else "."
        if self._would_set_aside is not None:
            return "\n".join([f"A dry run, so nothing was changed. The plan: {counts}", *self._plan(where)])
        lines = [counts]
        lines += [f"{sent.capitalize()} {some_of(self.sent)}."] * bool(self.sent)
        lines += [f"Deleted {some_of(self.deleted)}."] * bool(self.deleted)
        lines += [f"Kept what has changed only {where}: {some_of(self.kept)}."] * bool(self.kept)
        lines += [f"Still {where}, since `delete` is off: {some_of(self._spared)}."] * bool(self._spared)
        if self.backup:
            lines.append(f"What was replaced or deleted is set aside {where}, in {printable(self.backup)}")
        return "\n".join(lines)

    def _plan(self, where: str) -> list[str]:
        steps = {"pull" if self._is_pull else "send": self.sent, "delete": self.deleted, "keep": self.kept}
        lines = [f"  {step:6} {printable(path)}" for step, paths in steps.items() for path in paths]
        if self._would_set_aside:
            lines.append(f"What is replaced or deleted would first be set aside {where}.")
        return lines
