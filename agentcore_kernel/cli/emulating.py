"""`agentcore-kernel emulator`."""

import asyncio
import signal
from contextlib import suppress
from typing import Any

from agentcore_kernel.base.errors import UsageError
from agentcore_kernel.base.settings import Settings
from agentcore_kernel.emulator.behaviour import Behaviour
from agentcore_kernel.emulator.local import require_linux


def emulator(port: int, **switches: Any) -> None:
    require_linux()
    from agentcore_kernel.emulator.server import Emulator
    from agentcore_kernel.emulator.signatures import Keys

    async def serve(emulator: Emulator) -> None:
        serving = asyncio.create_task(emulator.serve())
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    switches["agent_url"] = Settings.load(agent_url=switches["agent_url"]).agent_url or ""
    try:
        emulator = Emulator(Behaviour(**switches), Keys(), port)
    except (OSError, OverflowError) as error:
        raise UsageError(f"Port {port} can't be used ({error}). Choose another.") from None
    with emulator.environment_file() as path:
        print(f"Listening on {emulator.endpoint}. To use it from another shell:\n  source {path}", flush=True)
        asyncio.run(serve(emulator))
