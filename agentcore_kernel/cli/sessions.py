"""`agentcore-kernel start`, `stop`, `sessions`, `targets` and `presign`."""

import json
import sys
from dataclasses import asdict, replace

from agentcore_kernel.account.sessions import remember
from agentcore_kernel.base import loop
from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.client import sessions as listing
from agentcore_kernel.client.client import Client
from agentcore_kernel.vm.destination import Destination
from agentcore_kernel.vm.lifetime import PROGRAM
from agentcore_kernel.vm.stopping import stop_vms
from agentcore_kernel.wire.upgrade import MAX_PRESIGN_SECONDS


def start(**flags: str | None) -> None:
    # Until its id is printed, the VM is ours to stop.
    client, is_shown = Client(replace(Settings.load(**flags), stop_on_close=None), PROGRAM), False

    async def arrive() -> str:
        await (launcher := await client.launcher()).arrive()
        return launcher.vm.session_id

    try:
        print(loop.submit(arrive()).result(), flush=True)
        is_shown = True
    finally:
        loop.submit(client.close(keep_vm=is_shown)).result()


def stop(session: list[str], everything: bool, target: str | None, profile: str | None) -> None:
    if chosen := listing.to_stop([] if everything else session, target, profile):
        stop_vms(chosen, print)
    else:
        print(listing.nothing_to_stop(target), end="")


def sessions(as_json: bool) -> None:
    if as_json:
        print(json.dumps([asdict(session) for session in listing.list_sessions()], indent=2))
    else:
        print(listing.table_of_sessions(), end="")


def targets(**flags: str | None) -> None:
    table, problems = listing.table_of_targets(Settings.load(**flags))
    print(table, end="")
    for problem in problems:
        print(problem, file=sys.stderr)


def presign(expires: int, **flags: str | None) -> None:
    if not 1 <= expires <= MAX_PRESIGN_SECONDS:
        raise UsageError(f"--expires must be 1 to {MAX_PRESIGN_SECONDS} seconds.")
    destination = Destination.find(Settings.load(auth="presigned", **flags))
    if destination.is_local or destination.settings.presigned_url:
        raise UsageError("Only a runtime or harness can be presigned. Name one.")
    destination.refuse_unmeant_start()
    url = destination.auth().upgrade(destination.address, expires).url
    remember(destination.record())
    print(url)
