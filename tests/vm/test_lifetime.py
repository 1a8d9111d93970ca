"""The rules of a VM's life, on a clock that the test moves."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentcore_kernel.base.settings import Settings
from agentcore_kernel.vm.lifetime import (
    HOLDER,
    PROGRAM,
    VISITOR,
    Lifetime,
    Owner,
    Purpose,
    Turn,
    VmEvent,
    VmState,
)


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def running(role=PROGRAM, owner=Owner.US, clock=None, given=(), **settings):
    lifetime = Lifetime(role, Settings(given=frozenset(given), **settings), clock or Clock())
    lifetime.dial(owner)
    lifetime.observe(VmEvent.CONFIRMED)
    return lifetime


@pytest.mark.parametrize(
    ("case", "stops"),
    [
        ({}, True),
        ({"name": "a"}, True),
        ({"role": HOLDER}, False),
        ({"role": HOLDER, "stop_on_close": True}, True),
        ({"shell_id": "a"}, False),
        ({"stop_on_close": False}, False),
        ({"stop_on_close": True, "owner": Owner.OTHER}, False),
        ({"stop_on_close": True, "owner": Owner.UNKNOWN, "given": ["session_id", "stop_on_close"]}, True),
        ({"stop_on_close": True, "owner": Owner.UNKNOWN, "given": ["session_id"]}, False),
        ({"stop_on_close": True, "presigned_url": "a"}, False),
    ],
)
def test_who_must_stop(case, stops):
    assert running(**case).must_stop is stops


@pytest.mark.parametrize("limit", [60, 900, 8 * 3600])
def test_a_shell_is_worth_a_dial_only_within_the_idle_limit(limit):
    lifetime = running(clock=(clock := Clock()))
    lifetime.idle_limit, clock.now = limit, 5000
    lifetime.observe(VmEvent.LINK_LEFT)
    clock.now += limit - 1
    lifetime.observe(VmEvent.CLOSE)
    assert lifetime.turn_of(Purpose.FREEING) is Turn.ALONE
    clock.now += 2
    assert (lifetime.state, lifetime.turn_of(Purpose.FREEING)) == (VmState.CLOSED, Turn.NEVER)


@given(st.sampled_from([PROGRAM, VISITOR]), st.lists(st.sampled_from(VmEvent) | st.integers(0, 1000)))
def test_after_a_stop_nothing_dials_or_stops_until_the_user_acts(role, steps):
    lifetime = running(role, clock=(clock := Clock()))
    lifetime.observe(VmEvent.STOPPED)
    for step in steps:
        if isinstance(step, int):
            clock.now += step
        elif step is not VmEvent.USER_ACTS:
            lifetime.observe(step)
        assert ({*map(lifetime.turn_of, Purpose)}, lifetime.must_stop) == ({Turn.NEVER}, False)
