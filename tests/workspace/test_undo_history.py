"""The undo stack and sparse label changes, against plain array copies."""

from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.workspace import history
from napari_graphseg.workspace.history import History, Step
from napari_graphseg.workspace.label_changes import LabelChanges

SHAPE = (4, 5)


@given(st.lists(arrays(np.uint8, SHAPE, elements=st.integers(0, 3)), min_size=2, max_size=4))
def test_concatenated_changes_convert_between_first_and_last_state(states):
    edits = [
        LabelChanges.from_box(old_state, BoundingBox.from_shape(SHAPE), new_state)
        for old_state, new_state in pairwise(states)
    ]
    changes = LabelChanges.concatenate(edits)
    labels = states[0].copy()
    changes.apply(labels)
    assert_array_equal(labels, states[-1])
    changes.revert(labels)
    assert_array_equal(labels, states[0])


def test_revert_preserves_pixels_that_a_script_modified():
    labels = np.zeros(3, np.uint8)
    changes = LabelChanges.from_assignment(labels, np.arange(3), 5)
    changes.apply(labels)
    labels[1] = 7
    changes.revert(labels)
    assert labels.tolist() == [0, 7, 0]


def test_step_with_an_invalid_operation_changes_nothing():
    valid = Mock(nbytes=0)
    invalid = Mock(nbytes=0, validate=Mock(side_effect=InvalidInputError("replaced")))
    stack = History()
    stack.record(Step("edit", (invalid, valid)))
    with pytest.raises(InvalidInputError):
        stack.undo()
    valid.revert.assert_not_called()
    assert len(stack.undo_steps) == 1


@pytest.mark.parametrize(("nbytes", "expected"), [(1, "bcd"), (50, "cd"), (500, "d")])
def test_oldest_steps_are_dropped_at_the_limits(monkeypatch, nbytes, expected):
    monkeypatch.setattr(history, "MAX_STEP_COUNT", 3)
    monkeypatch.setattr(history, "MAX_HISTORY_BYTES", 100)
    stack = History()
    for description in "abcd":
        stack.record(Step(description, (Mock(nbytes=nbytes),)))
    assert "".join(step.description for step in stack.undo_steps) == expected
