"""A state that changes only as a table says."""

from collections.abc import Mapping
from enum import Enum
from typing import Generic, TypeVar

from agentcore_kernel.base.trace import trace

State = TypeVar("State", bound=Enum)
Step = TypeVar("Step", bound=Enum)


class IllegalStepError(RuntimeError):
    """A bug of ours: the table has no such step."""


class StateMachine(Generic[State, Step]):
    def __init__(self, name: str, table: Mapping[State, Mapping[Step, State]], state: State) -> None:
        self._name, self._table, self._state = name, table, state

    @property
    def state(self) -> State:
        return self._state

    def allows(self, step: Step) -> bool:
        return step in self._table[self._state]

    def take(self, step: Step) -> None:
        """Raises IllegalStepError, and changes nothing, if the table lacks the step."""
        if not self.allows(step):
            raise IllegalStepError(f"{self._name} can't take {step.name} when {self._state.name}.")
        old, self._state = self._state, self._table[self._state][step]
        if old is not self._state:
            names = (each.name.lower() for each in (old, self._state, step))
            trace("%s: %s -> %s (%s)", self._name, *names)
