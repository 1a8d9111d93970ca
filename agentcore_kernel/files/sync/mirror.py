"""`sync`, `pull` and `diff`: compare, plan, and carry the plan out."""

from agentcore_kernel.files.chores import Chores, explaining, until_undisturbed
from agentcore_kernel.files.sync.change import Change
from agentcore_kernel.files.sync.comparison import Comparer, Order, Verb, comparing
from agentcore_kernel.files.sync.patching import make_patch
from agentcore_kernel.files.sync.pulling import pull_change
from agentcore_kernel.files.sync.pushing import push_change
from agentcore_kernel.files.sync.synced import Synced
from agentcore_kernel.sequences import printable
from agentcore_kernel.shell.events import Notice


async def mirror(chores: Chores, order: Order) -> Synced:
    """For a sync or a pull."""
    is_sync = order.verb is Verb.SYNC

    async def attempt() -> Synced:
        change = await _plan(chores, comparer, order)
        change.raise_if_stuck()
        try:
            await (push_change if is_sync else pull_change)(chores, change)
        except BaseException:
            if change.backup:
                chores.tell(
                    [Notice(printable(f"What was replaced or deleted is set aside in {change.backup}"))]
                )
            raise
        chores.tell(change.problems)
        return change.result()

    failures = ("synced", "read") if is_sync else ("read", "read or written")
    with explaining(f"{order.remote} can't be {failures[0]}", f"can't be {failures[1]}"):
        async with comparing(chores, order) as comparer:
            return await until_undisturbed(attempt)


async def diff(chores: Chores, local: str, remote: str, *, ignore: bool) -> str:
    order = Order(Verb.DIFF, local, remote, delete=True, ignore=ignore)

    async def attempt() -> str:
        return await make_patch(chores, await _plan(chores, comparer, order))

    with explaining(f"{remote} can't be read", "can't be read"):
        async with comparing(chores, order) as comparer:
            return await until_undisturbed(attempt)


async def _plan(chores: Chores, comparer: Comparer, order: Order) -> Change:
    seen = await comparer.compare()
    return await chores.locally(lambda: Change(order, seen))
