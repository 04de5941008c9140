"""Channels, time, slices, regions, masks, and images that are never read whole."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import napari_graphseg as gs
from napari_graphseg.core import chunked_arrays

METHOD = "random-walker"  # faster than the default, which is not under test


class CountingArray:
    """A lazy array that counts the values read from it."""

    def __init__(self, array):
        self.array, self.count = array, 0
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim
        self.size = array.size

    def __getitem__(self, key):
        self.count += (part := self.array[key]).size
        return part


def test_channel_axis_between_space_axes(viewer_model, live_widget, disk, wait_until_idle):
    image = np.zeros((5, 3, *disk.image.shape), np.float32)
    image[:, 2] = disk.image
    viewer_model.add_image(image, name="disk")
    wait_until_idle(live_widget)
    assert [control.value for control in live_widget.inputs.axes.roles] == list("SCSS")
    live_widget.label_selector.add_seeds_layer()
    seeds = viewer_model.layers["disk seeds"]
    seeds.data[2, 0] = disk.seeds
    seeds.refresh()
    wait_until_idle(live_widget)
    assert (viewer_model.layers["disk labels"].data == disk.truth).all()
    for channel in range(3):
        assert seeds.get_value((2, channel, 24, 32), world=True) is not None
        assert np.round(seeds.world_to_data((2, channel, 0, 0)))[1] == 0


def test_trailing_axis_holds_channels(viewer_model, open_widget, disk, wait_until_idle):
    viewer_model.add_image(np.stack([disk.image * 0, disk.image], axis=-1), name="disk")
    widget = open_widget(live=True, method="forest-prim")
    widget.label_selector.add_seeds_layer()
    viewer_model.layers["disk seeds"].data = disk.seeds[..., None]
    wait_until_idle(widget)
    assert widget.inputs.axes.channel_summary.value == "Segmenting 2 channels: disk."
    assert viewer_model.dims.displayed == (0, 1)
    assert_array_equal(viewer_model.layers["disk labels"].data[..., 0], disk.truth)


@pytest.mark.parametrize(("units", "has_hint"), [(None, True), ("um", False)])
def test_short_axis_without_a_unit_gets_a_hint(viewer_model, widget, units, has_hint):
    widget.inputs.axes.show_image(viewer_model.add_image(np.zeros((2, 40, 40)), units=units))
    assert (
        "2 slices. If they are channels" in widget.inputs.axes.channel_summary.value
    ) == has_hint


def test_roles_can_be_edited(viewer_model, live_widget, disk, wait_until_idle):
    viewer_model.add_image(np.stack([disk.image * 0, disk.image]), name="disk")
    viewer_model.add_labels(np.stack([disk.seeds, disk.seeds * 0]))
    wait_until_idle(live_widget)
    live_widget.inputs.axes.roles[0].value = "C"
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["disk labels"].data, disk.truth[None])
    for control in live_widget.inputs.axes.roles[1:]:
        control.value = "T"
    wait_until_idle(live_widget)
    assert "0 spatial axes" in live_widget.status.value


def test_layers_as_channels(viewer_model, live_widget, disk, wait_until_idle):
    viewer_model.add_image(
        np.stack([disk.image, disk.image * 0]), channel_axis=0, name=["one", "two"]
    )
    viewer_model.add_labels(disk.seeds)
    live_widget.inputs.image.select_layer(viewer_model.layers["two"])
    wait_until_idle(live_widget)
    assert (viewer_model.layers["two labels"].data != disk.truth).any()
    (check_box,) = live_widget.inputs.axes.channels.values()
    check_box.value = True
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["two labels"].data, disk.truth)


def test_this_slice_only_follows_the_slider(viewer_model, live_widget, disk, wait_until_idle):
    seeds = np.zeros((4, *disk.seeds.shape), np.uint16)
    seeds[1] = disk.seeds
    seeds[3] = disk.seeds**2
    viewer_model.add_image(np.stack([disk.image] * 4), name="disk")
    viewer_model.add_labels(seeds)
    live_widget.inputs.slice_only.value = True
    for z in range(4):
        viewer_model.dims.set_current_step(0, z)
        wait_until_idle(live_widget)
    empty = np.zeros_like(disk.truth)
    expected = [empty, disk.truth, empty, disk.truth**2]
    assert_array_equal(viewer_model.layers["disk labels"].data, expected)


def test_region_and_a_flat_mask_in_a_lazy_stack(
    viewer_model, live_widget, three_disks, wait_until_idle
):
    image, seeds = np.stack([three_disks.image] * 3), np.stack([three_disks.seeds] * 3)
    mask = np.ones(three_disks.truth.shape, np.uint8)
    mask[40:] = 0
    viewer_model.add_image(
        lazy := CountingArray(image), name="cells", contrast_limits=(0, 200), scale=(2, 2, 2)
    )
    viewer_model.add_labels(seeds, scale=(2, 2, 2))
    live_widget.inputs.mask.select_layer(viewer_model.add_labels(mask, scale=(2, 2)))
    live_widget.inputs.roi.select_layer(
        viewer_model.add_shapes([[(-9, -9), (200, 63)]], shape_type="rectangle")
    )
    live_widget.preview.live.value = False
    wait_until_idle(live_widget)
    live_widget.files.autosave.flush_writes()  # it reads the whole image
    lazy.count = 0
    live_widget.preview.live.value = True
    wait_until_idle(live_widget)
    expected = three_disks.truth * mask
    expected[:, 32:] = 0
    assert (viewer_model.layers["cells labels"].data == expected).all()
    assert lazy.count == 3 * 48 * 32


def test_elliptical_roi_masks_the_preview(viewer_model, live_widget, disk_layers, wait_until_idle):
    box = [(0, 0), (0, 60), (46, 60), (46, 0)]
    live_widget.inputs.roi.select_layer(viewer_model.add_shapes([box], shape_type="ellipse"))
    wait_until_idle(live_widget)
    rows, columns = np.ogrid[:48, :64]
    inside = ((rows - 23) / 23) ** 2 + ((columns - 30) / 30) ** 2 < 1
    assert ((viewer_model.layers["disk labels"].data > 0) != inside).mean() < 0.005


def test_coarser_level_does_not_read_the_finest(viewer_model, live_widget, disk, wait_until_idle):
    fine = CountingArray(np.kron(disk.image, np.ones((4, 4))))
    image = viewer_model.add_image([fine, disk.image], name="disk", contrast_limits=(0, 200))
    viewer_model.add_labels(np.kron(disk.seeds, np.ones((4, 4), int)))
    live_widget.preview.live.value = False
    wait_until_idle(live_widget)
    live_widget.files.autosave.flush_writes()  # it reads the fine level
    live_widget.inputs.axes.level.value, live_widget.preview.live.value, fine.count = 1, True, 0
    wait_until_idle(live_widget)
    result = viewer_model.layers["disk labels"]
    assert_array_equal(result.data, disk.truth)
    assert result.data_to_world((0, 0)) == image.data_to_world((1.5, 1.5))
    assert fine.count == 0


def test_roi_of_a_whole_slide_is_committed(viewer_model, live_widget, disk, wait_until_idle):
    tiled = da.broadcast_to(da.from_array(disk.image)[None, :, None], (1000, 48, 1000, 64))
    slide = tiled.rechunk((20, 48, 20, 64)).reshape(48_000, 64_000)
    levels = [slide, da.zeros((6000, 8000), dtype="f4"), da.zeros((750, 1000), dtype="f4")]
    viewer_model.add_image(levels, name="slide", contrast_limits=(0, 200))
    wait_until_idle(live_widget)
    live_widget.inputs.axes.level.value = 0
    live_widget.inputs.roi.select_layer(viewer_model.add_shapes([[(4800, 6400), (4847, 6463)]]))
    live_widget.label_selector.add_seeds_layer()
    seeds = viewer_model.layers["slide seeds"]
    seeds.data[0][4800:4848, 6400:6464] = disk.seeds
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    committed = viewer_model.layers["slide committed"].data
    assert_array_equal(committed[0][4800:4848, 6400:6464], (disk.truth == 2) * 2)
    assert_array_equal(committed[2][1200:1212, 1600:1616], (disk.truth == 2)[::4, ::4] * 2)


def test_oversized_box_gets_no_live_preview(viewer_model, live_widget, wait_until_idle):
    live_widget.inputs.method.value = "random-walker"
    viewer_model.add_image(
        da.zeros((2000, 2000, 2000), chunks=200, dtype="u1"), contrast_limits=(0, 1)
    )
    live_widget.label_selector.add_seeds_layer()
    for label in (1, 2):
        viewer_model.layers[-1].paint((999, 100 * label, 100), label)
    wait_until_idle(live_widget)
    assert "too large" in live_widget.status.value
    live_widget.inputs.roi.select_layer(viewer_model.add_shapes([[(90, 90), (210, 110)]]))
    live_widget.inputs.slice_only.value = True
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    assert viewer_model.layers[-3].data[0][999, 205, 95] == 2
    assert viewer_model.layers[-3].data.size > chunked_arrays.MAX_DENSE_PIXELS


def test_job_above_the_memory_budget_runs_blockwise(
    monkeypatch, viewer_model, live_widget, wait_until_idle
):
    image, seeds = np.zeros((600, 600), np.float32), np.zeros((600, 600), np.uint8)
    image[200:400], seeds[:4], seeds[-4:], seeds[298:302] = 1, 1, 1, 2
    init = gs.Session.__init__
    monkeypatch.setattr(gs.Session, "__init__", lambda *a, **k: init(*a, **k, memory="30MB"))
    viewer_model.add_image(da.from_array(image, 128), name="band")
    viewer_model.add_labels(seeds)
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["band labels"].data, image + 1)
    assert not live_widget.preview.live.value
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    assert_array_equal(viewer_model.layers["band committed"].data, image * 2)


def test_array_option_is_cropped_to_the_box(
    monkeypatch, viewer_model, live_widget, disk, wait_until_idle
):
    live_widget.inputs.method.value = "random-walker"
    session_kwargs, init = [], gs.Session.__init__
    monkeypatch.setattr(
        gs.Session, "__init__", lambda *a, **k: session_kwargs.append(k) or init(*a, **k)
    )
    edges = np.random.default_rng(0).random((3, *disk.image.shape))
    viewer_model.add_image(np.stack([disk.image] * 3), axis_labels="tyx")
    viewer_model.add_labels(np.stack([disk.seeds] * 3))
    live_widget.inputs.forms["random-walker"].controls["boundaries"].select_layer(
        viewer_model.add_image(edges)
    )
    live_widget.inputs.roi.select_layer(viewer_model.add_shapes([[(0, 0), (40, 50)]]))
    wait_until_idle(live_widget)
    assert_array_equal(session_kwargs[-1]["boundaries"], edges[1, :41, :51])


@pytest.fixture
def movie(viewer_model, three_disks):
    """Disks that drift further than their radius. Only the first frame has strokes."""
    image, truth = (
        np.stack([np.roll(a, 12 * t, 0) for t in (-1, 0, 1)])
        for a in (three_disks.image, three_disks.truth)
    )
    seeds = np.zeros_like(truth)
    seeds[0] = np.roll(three_disks.seeds, -12, 0)
    viewer_model.add_image(image, name="movie", units=("s", "um", "um"))
    viewer_model.dims.set_current_step(0, 0)
    return viewer_model.add_labels(seeds, units=("s", "um", "um")), truth


def test_propagation_preserves_ids_through_a_commit(
    viewer_model, live_widget, movie, wait_until_idle
):
    live_widget.propagation.all_frames.value = True
    live_widget.propagation.propagate_forward()
    wait_until_idle(live_widget)
    assert viewer_model.dims.current_step[0] == 2
    assert_array_equal(viewer_model.layers["movie labels"].data, movie[1])
    live_widget.commits.commit_objects()
    wait_until_idle(live_widget)
    assert_array_equal(
        viewer_model.layers["movie committed"].data, np.where(movie[1] > 1, movie[1], 0)
    )


def test_committed_objects_are_propagated_with_their_ids(
    viewer_model, live_widget, movie, wait_until_idle
):
    for step in (
        live_widget.commits.commit_objects,
        live_widget.propagation.propagate_forward,
        live_widget.commits.commit_objects,
    ):
        step()
        wait_until_idle(live_widget)
    expected = np.where(movie[1] > 1, movie[1], 0)
    assert_array_equal(viewer_model.layers["movie committed"].data[:2], expected[:2])


def test_strokes_override_propagated_seeds(viewer_model, live_widget, movie, wait_until_idle):
    seeds, truth = movie
    seeds.data[1, 23:26, 47:50] = 9
    live_widget.propagation.propagate_forward()
    wait_until_idle(live_widget)
    assert_array_equal(
        viewer_model.layers["movie labels"].data[1], np.where(truth[1] == 3, 9, truth[1])
    )
    assert np.count_nonzero(seeds.data[1]) == 9
