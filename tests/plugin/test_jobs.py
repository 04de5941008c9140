"""The job controller and the output layer manager that all widgets share."""

import threading

import numpy as np
import pytest
from napari.layers import Labels
from qtpy.QtCore import QObject

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.plugin.controls.status import StatusLine
from napari_graphseg.plugin.jobs.job_controller import JobController
from napari_graphseg.plugin.jobs.output_layers import OutputLayerManager


@pytest.fixture
def status(qapp):
    return StatusLine()


@pytest.fixture
def jobs(qtbot, status):
    parent = QObject()
    controller = JobController(parent, status)
    qtbot.addWidget(controller.panel.native)
    yield controller
    controller.stop_job()


def run_until_cancelled(progress):
    while not threading.Event().wait(0.005):
        progress(0.5)


def raise_input_error(_):
    raise InvalidInputError("Invalid input.")


def test_new_job_discards_the_previous_one(qtbot, jobs):
    results = []
    jobs.start_job(run_until_cancelled, results.append)
    jobs.start_job(lambda _: "second", results.append)
    qtbot.waitUntil(lambda: not jobs.is_busy)
    assert results == ["second"]


@pytest.mark.parametrize("callbacks", [(raise_input_error, id), (id, raise_input_error)])
def test_errors_of_job_and_callback_are_reported(qtbot, jobs, status, callbacks):
    jobs.start_job(*callbacks)
    qtbot.waitUntil(lambda: not jobs.is_busy)
    assert status.is_error
    assert status.value == "Invalid input."


def test_sequence_of_short_jobs_can_be_cancelled(qtbot, jobs):
    def start_next_job(_=None):
        jobs.stop_job()
        jobs.start_job(id, start_next_job)

    jobs.panel.show()
    assert not jobs.cancel_button.visible
    start_next_job()
    qtbot.waitUntil(lambda: jobs.cancel_button.visible)
    jobs.cancel_button.native.click()
    assert not jobs.is_busy
    qtbot.waitUntil(lambda: not jobs.cancel_button.visible)


@pytest.mark.parametrize("edit", [None, "script", "undone stroke"])
def test_output_is_reused_only_if_unmodified(viewer_model, edit):
    image = viewer_model.add_image(np.zeros((8, 8)))
    outputs = OutputLayerManager(viewer_model)
    layer = outputs.add_output(image, "key", Labels(np.ones((8, 8), np.uint8)), below=None)
    if edit == "script":
        layer.data[0, 0] = 2
    elif edit == "undone stroke":
        layer.paint((0, 0), 2)
        layer.undo()
    updated_layer = outputs.update_output(image, "key", np.full((8, 8), 3, np.uint8))
    assert updated_layer is (layer if edit is None else None)
    assert (3 in layer.data) == (edit is None)
