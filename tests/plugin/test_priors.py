"""Starting from an initial segmentation, from probabilities or from Segment Anything."""

import sys
import threading

import dask.array as da
import numpy as np
import pytest
from napari.components import ViewerModel
from numpy.testing import assert_array_equal
from qtpy.QtCore import Qt
from qtpy.QtTest import QTest

import napari_graphseg as gs
from napari_graphseg.methods.priors import pipeline
from napari_graphseg.plugin.segment.widget import SegmentWidget
from napari_graphseg.workspace.replay import replay
from napari_graphseg.workspace.saving import load_work


@pytest.fixture
def widget(live_widget):
    return live_widget


@pytest.fixture
def prior_labels(three_disks):
    """As Cellpose numbers them: 0 is the background. The last two disks are merged."""
    return np.array([0, 0, 1, 300, 300], np.int32)[three_disks.truth]


def test_one_stroke_repairs_a_segmentation(
    qtbot, tmp_path, viewer_model, widget, three_disks, prior_labels, wait_until_idle
):
    viewer_model.add_image(three_disks.image, name="disks", scale=(0.5, 0.5), units="um")
    widget.inputs.prior.select_layer(viewer_model.add_labels(prior_labels))
    wait_until_idle(widget)
    assert widget.inputs.seeds.layer is None
    assert_array_equal(viewer_model.layers["disks labels"].data, prior_labels)

    widget.label_selector.add_seeds_layer()
    widget.label_selector.select_next_label()
    seeds = viewer_model.layers["disks seeds"]
    seeds.paint((24, 80), label := seeds.selected_label)
    wait_until_idle(widget)
    expected = np.where(three_disks.truth == 4, label, prior_labels)
    assert label > 300
    assert_array_equal(viewer_model.layers["disks labels"].data, expected)

    widget.files.save_project(path := tmp_path / "a.graphseg")
    wait_until_idle(widget)
    assert_array_equal(replay(load_work(path).work).labels, expected)
    second_widget = SegmentWidget(other := ViewerModel())
    qtbot.addWidget(second_widget.native)
    second_widget.open_file(path)
    wait_until_idle(second_widget)
    second_widget.commits.commit_objects()
    wait_until_idle(second_widget)
    assert_array_equal(other.layers["disks committed"].data, expected)


def test_prior_follows_the_frame_and_the_region(
    tmp_path, viewer_model, widget, three_disks, prior_labels, wait_until_idle
):
    frames = np.stack([prior_labels, 0 * prior_labels, 2 * prior_labels])
    viewer_model.add_image(np.stack([three_disks.image] * 3), name="disks", axis_labels="tyx")
    widget.inputs.roi.select_layer(viewer_model.add_shapes([[(0, 0), (47, 64)]]))
    widget.inputs.prior.select_layer(viewer_model.add_labels(da.from_array(frames)))
    for frame in range(3):
        viewer_model.dims.set_current_step(0, frame)
        wait_until_idle(widget)
        assert not widget.status.is_error, widget.status.value
    frames[..., 65:] = 0
    assert_array_equal(viewer_model.layers["disks labels"].data, frames)
    assert_array_equal(replay(widget.inputs.get_snapshot().work).labels, frames)


@pytest.mark.parametrize("width", [96, 95])
def test_prior_follows_the_level(
    viewer_model, widget, three_disks, prior_labels, wait_until_idle, width
):
    image, prior_labels = three_disks.image[:, :width], prior_labels[:, :width]
    viewer_model.add_image([image, image[::2, ::2]], name="disks")
    widget.inputs.prior.select_layer(viewer_model.add_labels(prior_labels))
    wait_until_idle(widget)
    widget.inputs.axes.level.value = 1
    wait_until_idle(widget)
    labels = viewer_model.layers["disks labels"].data
    assert labels.shape == (24, 48)
    assert labels[12, [1, 8, 16, 24, 40]].tolist() == [0, 1, 0, 300, 300]


@pytest.mark.parametrize(("count", "axis"), [(2, 0), (2, -1), (4, -1), (1, None)])
def test_probabilities_with_their_label_axis_anywhere(
    viewer_model, widget, three_disks, wait_until_idle, count, axis
):
    max_label = max(count, 2)
    truth, seeds = three_disks.truth.clip(max=max_label), three_disks.seeds.clip(max=max_label)
    maps = np.float32([0.05 + 0.8 * (truth == label) for label in range(1, max_label + 1)])
    maps = maps[1] if axis is None else np.moveaxis(maps, 0, axis)
    image = np.random.default_rng(0).normal(three_disks.image, 150)
    viewer_model.add_image(image, name="disks", scale=(2, 2))
    widget.inputs.prior.select_layer(viewer_model.add_image(maps))
    wait_until_idle(widget)
    assert not widget.status.is_error, widget.status.value
    widget.label_selector.add_seeds_layer()
    viewer_model.layers["disks seeds"].data = seeds
    wait_until_idle(widget)
    expected = gs.segment(image, seeds, prior=maps).labels
    assert_array_equal(viewer_model.layers["disks labels"].data, expected)


def test_each_image_has_its_own_prior_and_background(
    viewer_model, widget, three_disks, prior_labels, open_widget
):
    first = viewer_model.add_image(three_disks.image)
    widget.inputs.prior.select_layer(prior := viewer_model.add_labels(prior_labels))
    widget.inputs.image.select_layer(viewer_model.add_image(three_disks.image.T))
    assert (widget.inputs.prior.layer, widget.inputs.background.value) == (None, 1)
    second_widget = open_widget().inputs
    second_widget.image.select_layer(first)
    assert (second_widget.prior.layer, second_widget.background.value) == (prior, 301)


def test_misaligned_prior_is_rejected(viewer_model, widget, disk_layers, disk, wait_until_idle):
    widget.inputs.prior.select_layer(viewer_model.add_labels(disk.truth, translate=(5, 0)))
    wait_until_idle(widget)
    assert "is not aligned with" in widget.status.value


def test_preview_used_as_prior_is_not_overwritten(
    viewer_model, widget, disk_layers, disk, wait_until_idle
):
    wait_until_idle(widget)
    widget.inputs.prior.select_layer(first := viewer_model.layers["disk labels"])
    before = first.data.copy()
    disk_layers[1].paint((44, 60), 3)
    wait_until_idle(widget)
    assert_array_equal(first.data, before)
    assert widget.preview.layers.find_preview(widget.inputs.get_snapshot()).data[44, 60] == 3


@pytest.fixture
def embeddings(monkeypatch):
    """Replace the network, and record the model and the thread of each preparation."""
    calls = []

    class RecordingSamPrior:
        def __init__(self, image, model_name):
            calls.append((model_name, threading.current_thread()))

        def refine_labels(self, labels, seeds, progress):
            return labels

    monkeypatch.setattr(pipeline, "SamPrior", RecordingSamPrior)
    return calls


@pytest.mark.parametrize("is_live", [True, False])
def test_sam_prepares_at_once_and_only_once(
    viewer_model, widget, disk, wait_until_idle, embeddings, is_live
):
    widget.preview.live.value = is_live
    viewer_model.add_image(disk.image, name="disk")
    widget.inputs.forms["adaptive"].controls["sam"].value = True
    wait_until_idle(widget)
    ((_, thread),) = embeddings
    assert thread is not threading.main_thread()
    widget.label_selector.add_seeds_layer()
    for position, label in [((3, 3), 1), ((24, 32), 2), ((44, 3), 1)]:
        viewer_model.layers["disk seeds"].paint(position, label)
        wait_until_idle(widget)
    widget.preview.ensure_solved()
    wait_until_idle(widget)
    assert viewer_model.layers["disk labels"].data[24, 36] == 2
    assert len(embeddings) == 1


def test_model_name_applies_when_editing_finishes(
    viewer_model, widget, disk, wait_until_idle, embeddings
):
    viewer_model.add_image(disk.image)
    controls = widget.inputs.forms["adaptive"].controls
    controls["sam_model"].value, controls["sam"].value = "a", True
    for key in (Qt.Key.Key_B, Qt.Key.Key_C, Qt.Key.Key_Return):
        wait_until_idle(widget)
        QTest.keyClick(controls["sam_model"].native, key)
    wait_until_idle(widget)
    assert [name for name, _ in embeddings] == ["a", "abc"]


def test_missing_sam_extra_is_reported(monkeypatch, viewer_model, widget, disk, wait_until_idle):
    monkeypatch.setitem(sys.modules, "torch", None)
    viewer_model.add_image(disk.image, name="disk")
    controls = widget.inputs.forms["adaptive"].controls
    controls["sam_model"].value, controls["sam"].value = "never loaded", True
    wait_until_idle(widget)
    assert widget.status.is_error
    assert "napari-graphseg[sam]" in widget.status.value
    controls["sam"].value = False
    viewer_model.add_labels(disk.seeds)
    wait_until_idle(widget)
    assert viewer_model.layers["disk labels"].data[24, 36] == 2
