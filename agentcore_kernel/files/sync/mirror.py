"""`sync`, `pull` and `diff`: compare, plan, and carry the plan out."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from agentcore_kernel.base.events import Notice
from agentcore_kernel.base.sequences import printable
from agentcore_kernel.files.chores import Chores, explaining, until_undisturbed
from agentcore_kernel.files.sync.bases import Turn
from agentcore_kernel.files.sync.change import Change
from agentcore_kernel.files.sync.comparison import Order, Verb, compare
from agentcore_kernel.files.sync.patching import make_patch
from agentcore_kernel.files.sync.pulling import pull_change
from agentcore_kernel.files.sync.pushing import push_change
from agentcore_kernel.files.sync.synced import Synced

T = TypeVar("T")


async def mirror(chores: Chores, order: Order) -> Synced:
    """For a sync or a pull."""
    is_sync = order.verb is Verb.SYNC

    async def carry_out(change: Change) -> Synced:
        change.raise_if_stuck()
        try:
            await (push_change if is_sync else pull_change)(chores, change)
        except BaseException:
            if change.backup:
                text = f"What was replaced or deleted is set aside in {change.backup}"
                chores.tell([Notice(printable(text))])
            raise
        chores.tell(change.problems)
        return change.result()

    failures = ("synced", "read") if is_sync else ("read", "read or written")
    with explaining(f"{order.remote} can't be {failures[0]}", f"can't be {failures[1]}"):
        return await _plan_and(carry_out, chores, order)


async def diff(chores: Chores, local: str, remote: str, *, ignore: bool) -> str:
    order = Order(Verb.DIFF, local, remote, delete=True, ignore=ignore)
    with explaining(f"{remote} can't be read", "can't be read"):
        return await _plan_and(partial(make_patch, chores), chores, order)


async def _plan_and(carry_out: Callable[[Change], Awaitable[T]], chores: Chores, order: Order) -> T:
    """If a file changes meanwhile, it plans again, and keeps its turn."""

    async def attempt() -> T:
        seen = await compare(chores, order, turn)
        return await carry_out(await chores.locally(lambda: Change(seen)))

    with Turn() as turn:
        return await until_undisturbed(attempt)
