"""Performs random actions, and fails on a logged error or a lost stroke after each."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler

import numpy as np
from qtpy.QtTest import QTest

from benchmarks.stress.actions import ACTION_WEIGHTS, Action
from benchmarks.stress.checks import verify_preview
from benchmarks.stress.state import StressState
from napari_graphseg.workspace.task import Task

_PAUSE_MILLISECONDS = [0, 0, 2, 10, 50]
_LOG_CAPACITY = 1000


class StressDriver:
    """Draws the actions from `ACTION_WEIGHTS`, and counts them by name in `action_counts`."""

    def __init__(self, state: StressState) -> None:
        self.state = state
        self.action_counts: Counter[str] = Counter()

    def run_steps(self, step_count: int) -> None:
        """Perform `step_count` random actions, and then verify the preview."""
        actions = list(ACTION_WEIGHTS)
        weights = np.array(list(ACTION_WEIGHTS.values()))
        for index in self.state.rng.choice(len(actions), step_count, p=weights / weights.sum()):
            self.run_action(actions[index])
            self.action_counts[actions[index].__name__] += 1
        self.run_action(verify_preview)

    def run_action(self, action: Action) -> None:
        """Perform `action`, and process events for a random duration."""
        state = self.state
        with _fail_on_logged_errors():
            action(state)
            state.restore_input_layers()
            with _fail_on_lost_seeds(state):
                QTest.qWait(state.choose_item(_PAUSE_MILLISECONDS))
            state.restore_input_layers()


@contextmanager
def _fail_on_logged_errors() -> Iterator[None]:
    """Fail if a widget catches an exception that is not a user error, and therefore logs it."""
    handler = BufferingHandler(_LOG_CAPACITY)
    handler.setLevel(logging.ERROR)
    logger = logging.getLogger("napari_graphseg")
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
    assert not handler.buffer, handler.format(handler.buffer[0])


@contextmanager
def _fail_on_lost_seeds(state: StressState) -> Iterator[None]:
    """Fail if a seed changes in the block, other than by the commit of its object."""
    seeds = state.seeds
    previous_seeds = seeds.data.copy()
    previous_committed = state.get_committed_labels().copy()
    yield
    committed = state.get_committed_labels()
    has_committed = not np.array_equal(committed, previous_committed)
    if has_committed and state.widget.inputs.task.value is Task.ALL_OBJECTS:
        return  # This commit consumes all example strokes.
    is_changed = (previous_seeds != 0) & (seeds.data != previous_seeds)
    assert committed[is_changed].all(), "Uncommitted seeds were lost."
