"""A linear undo history of reversible operations."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol

MAX_STEP_COUNT = 1000
MAX_HISTORY_BYTES = 1 << 30


class Operation(Protocol):
    """A reversible change to one target, such as a layer."""

    @property
    def nbytes(self) -> int:
        """The memory that the operation retains."""

    def validate(self) -> None:
        """Raise `InvalidInputError` if the target can no longer be changed."""

    def apply(self) -> None:
        """Make the change."""

    def revert(self) -> None:
        """Reverse the change."""


@dataclass(frozen=True, eq=False)
class Step:
    """One user action. Its operations are undone and redone together, or not at all.

    Attributes
    ----------
    description : str
        A noun phrase for messages, such as "commit of 3 objects".
    """

    description: str
    operations: tuple[Operation, ...]

    @property
    def nbytes(self) -> int:
        """The memory that the operations retain."""
        return sum(operation.nbytes for operation in self.operations)

    def apply(self) -> None:
        """Validate all operations, then apply them in order."""
        self._validate()
        for operation in self.operations:
            operation.apply()

    def revert(self) -> None:
        """Validate all operations, then revert them in reverse order."""
        self._validate()
        for operation in reversed(self.operations):
            operation.revert()

    def _validate(self) -> None:
        for operation in self.operations:
            operation.validate()


class History:
    """The undo and redo stacks. The oldest steps are dropped first, and never the newest."""

    def __init__(self) -> None:
        self.undo_steps: deque[Step] = deque()
        self.redo_steps: list[Step] = []
        self._undo_bytes = 0

    def record(self, step: Step) -> None:
        """Add a `step` that has already been applied, and clear the redo stack."""
        self.redo_steps.clear()
        self._push_step(step)
        while len(self.undo_steps) > 1 and (
            len(self.undo_steps) > MAX_STEP_COUNT or self._undo_bytes > MAX_HISTORY_BYTES
        ):
            self._undo_bytes -= self.undo_steps.popleft().nbytes

    def extend_last_step(self, operations: tuple[Operation, ...]) -> None:
        """Append `operations`, which have already been applied, to the newest step."""
        step = self.undo_steps.pop()
        self._undo_bytes -= step.nbytes
        self.record(Step(step.description, step.operations + operations))

    def undo(self) -> Step | None:
        """Revert the newest step and return it, or return None if there is none."""
        if not self.undo_steps:
            return None
        step = self.undo_steps[-1]
        step.revert()
        self.redo_steps.append(self.undo_steps.pop())
        self._undo_bytes -= step.nbytes
        return step

    def redo(self) -> Step | None:
        """Apply the step that was undone last and return it, or return None if there is none."""
        if not self.redo_steps:
            return None
        step = self.redo_steps[-1]
        step.apply()
        self._push_step(self.redo_steps.pop())
        return step

    def _push_step(self, step: Step) -> None:
        self.undo_steps.append(step)
        self._undo_bytes += step.nbytes
