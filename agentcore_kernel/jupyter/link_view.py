"""The link's state in words, for widgets, the status bar and plain text."""

import time
from typing import Any

from agentcore_kernel.wire.link_state import LinkState, Phase


def label(state: LinkState) -> str:
    retrying = state.phase is Phase.RECONNECTING or (state.phase is Phase.CONNECTING and state.detail)
    return state.phase.capitalize() + (f" (attempt {state.attempt})" if retrying else "")


def link_view(state: LinkState) -> dict[str, Any]:
    return {
        "phase": state.phase.value,
        "label": label(state),
        "detail": state.detail,
        # The browser's clock may differ from ours, so times go with ours.
        "now": time.time(),
        "nextTry": state.next_try,
        "roundTrip": state.round_trip,
    }


def is_news(old: LinkState, new: LinkState) -> bool:
    """Every message counts as activity, and would keep an idle kernel from being culled."""
    if old.round_trip is None or new.round_trip is None:
        return old != new
    return abs(new.round_trip - old.round_trip) > max(old.round_trip / 2, 0.02)
