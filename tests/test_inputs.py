"""The library's functions accept the results of `read_image` and `read_seeds`."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image

import napari_graphseg as gs
from napari_graphseg import metrics, samples
from napari_graphseg.geometry import VoxelGeometry

SPACING = (2.0, 0.5, 0.5)
OFFSETS = np.indices((8, 40, 40)) - np.reshape([4, 20, 18], (3, 1, 1, 1))
TRUTH = np.linalg.norm(OFFSETS * np.reshape(SPACING, (3, 1, 1, 1)), axis=0) < 6
VOLUME = np.random.default_rng(0).normal(100, 20, (2, *TRUTH.shape)).astype(np.float32)
VOLUME[1] += 60 * TRUTH
SEEDS = np.zeros(TRUTH.shape, np.uint8)
SEEDS[4, 1, 1:30] = 1
SEEDS[4, 20, 15:21] = 2


@pytest.fixture
def stack_path(tmp_path):
    path = tmp_path / "stack.tif"
    metadata = {"axes": "ZCYX", "unit": "um", "spacing": 2.0}
    tifffile.imwrite(path, VOLUME.swapaxes(0, 1), imagej=True, resolution=(2, 2), metadata=metadata)
    return path


@pytest.fixture
def photo(tmp_path):
    pixels = samples.coffee().image[::4, ::4]
    Image.fromarray(pixels).convert("RGBA").save(tmp_path / "photo.png")
    return gs.read_image(tmp_path / "photo.png"), pixels


@pytest.mark.parametrize("lazy", [False, True])
def test_segment_uses_the_spacing_and_channels_of_a_file(stack_path, lazy):
    image = gs.read_image(stack_path, lazy=lazy)
    gs.write_labels(stack_path.with_name("seeds.tif"), SEEDS, image)
    seeds = gs.read_seeds(stack_path.with_name("seeds.tif"), image)
    expected = gs.segment(VOLUME, SEEDS, "random-walker", spacing=SPACING, channel_axis=0)
    assert_array_equal(gs.segment(image, seeds, "random-walker").confidence, expected.confidence)
    isotropic = gs.segment(image, seeds, "random-walker", spacing=(1, 1, 1))
    assert not np.array_equal(isotropic.confidence, expected.confidence)


def test_spacing_may_be_the_mapping_of_a_file(stack_path):
    image = gs.read_image(stack_path)
    expected = gs.segment(VOLUME[1], SEEDS, spacing=SPACING).labels
    assert_array_equal(gs.segment(VOLUME[1], SEEDS, spacing=image.spacing).labels, expected)
    scores = metrics.score(TRUTH + 1, expected, spacing=image.spacing)
    assert scores == metrics.score(TRUTH + 1, expected, spacing=SPACING)


def test_mixed_units_are_converted():
    units = {"Z": "micrometer", "Y": "nanometer", "X": "nanometer"}
    image = gs.ImageFile(VOLUME[1], "ZYX", {"Z": 2.0, "Y": 500.0, "X": 500.0}, units)
    expected = gs.segment(VOLUME[1], SEEDS, spacing=SPACING).labels
    assert_array_equal(gs.segment(image, SEEDS).labels, expected)
    assert_array_equal(gs.segment(image, SEEDS, spacing=image.spacing).labels, expected)


@pytest.mark.parametrize("spacing", [{"Y": 1, "X": 1}, {"z": 1}, "wide", [1, None, 1], 2.0])
def test_invalid_spacing_names_its_parameter(spacing):
    with pytest.raises(gs.InvalidInputError, match="spacing") as raised:
        gs.segment(VOLUME[1], SEEDS, spacing=spacing)
    assert raised.value.parameter == "spacing"


def test_missing_z_step_is_refused():
    image = gs.ImageFile(VOLUME[1], "ZYX", {"Y": 0.5, "X": 0.5}, dict.fromkeys("YX", "micrometer"))
    with pytest.raises(gs.InvalidInputError, match="no step along Z"):
        gs.segment(image, SEEDS)


def test_channel_axis_must_agree_with_the_file(stack_path):
    image = gs.read_image(stack_path)
    with pytest.raises(gs.InvalidInputError, match="channel_axis=-1 contradicts"):
        gs.Session(image, channel_axis=-1)


def test_flipped_label_files_are_aligned():
    geometry = VoxelGeometry.from_ras_affine(TRUTH.shape, np.diag([0.5, 0.5, 2, 1]), "millimeter")
    flip = np.eye(4)
    flip[2, 2:] = -1, TRUTH.shape[2] - 1
    flipped = replace(geometry, matrix=geometry.matrix @ flip)
    image = gs.ImageFile(VOLUME[1], "ZYX").with_geometry(geometry)
    seeds = gs.ImageFile(SEEDS[..., ::-1], "ZYX").with_geometry(flipped)
    prior = gs.ImageFile(TRUTH[..., ::-1] + 1, "ZYX").with_geometry(flipped)
    assert_array_equal(gs.segment(image, seeds).labels, gs.segment(image, SEEDS).labels)
    assert_array_equal(gs.segment(image, 0 * SEEDS, prior=prior).labels, TRUTH + 1)
    assert metrics.score(replace(image, data=TRUTH + 1), prior)["iou"] == 1


def test_label_file_with_a_placeholder_affine_is_matched_by_index():
    affine = np.diag([0.5, 0.5, 2, 1])
    geometry = VoxelGeometry.from_ras_affine(TRUTH.shape, affine, "millimeter")
    placeholder = VoxelGeometry.from_ras_affine(TRUTH.shape, np.eye(4), "millimeter")
    image = gs.ImageFile(VOLUME[1], "ZYX").with_geometry(geometry)
    maps = gs.ImageFile(np.stack([~TRUTH, TRUTH]) * 1.0, "CZYX").with_geometry(placeholder)
    assert_array_equal(gs.segment(image, SEEDS, prior=maps).labels, TRUTH + 1)


def test_time_series_is_refused_by_segment_and_accepted_by_auto_segment():
    frames = np.stack([samples.coins().image[:100, :140]] * 2)
    movie = gs.ImageFile(frames, "TYX", {"T": 30.0}, {"T": "second"})
    with pytest.raises(gs.InvalidInputError, match="time series of 2 frames"):
        gs.segment(movie, np.ones(frames.shape))
    expected = gs.auto_segment(frames, n_labels=2, time_axis=0).labels
    assert_array_equal(gs.auto_segment(movie, n_labels=2).labels, expected)


def test_color_file_in_every_function(photo):
    image, pixels = photo
    layout = {"channel_axis": -1, "rgb": True}
    seeds = np.zeros(pixels.shape[:2], np.uint8)
    seeds[2, 5:140] = 1
    seeds[30:34, 65:80] = 2
    colors = {1: (1, 0, 0), 2: (0, 0, 1)}
    assert_array_equal(gs.segment(image, seeds).labels, gs.segment(pixels, seeds, **layout).labels)
    assert_array_equal(gs.auto_seeds(image)[0], gs.auto_seeds(pixels, **layout)[0])
    assert_array_equal(gs.select_hole(image, seeds), gs.select_hole(pixels, seeds, **layout))
    expected = gs.colorize(pixels, seeds, colors, **layout)
    assert_array_equal(gs.colorize(image, seeds, colors), expected)
    filled = gs.inpaint(image, seeds == 2)
    assert filled.shape == image.data.shape
    assert_array_equal(filled[..., :3], gs.inpaint(pixels, seeds == 2, **layout))


def test_inpaint_keeps_the_axis_order_of_a_file():
    hole = np.zeros(TRUTH.shape[1:], bool)
    hole[5:9, 5:9] = True
    filled = gs.inpaint(gs.ImageFile(VOLUME, "CZYX"), hole)
    assert_array_equal(filled, gs.inpaint(VOLUME, hole, channel_axis=0))


def test_palette_image_is_segmented_by_its_colors(photo, tmp_path):
    indexed = Image.fromarray(photo[1]).quantize(64)
    indexed.save(tmp_path / "indexed.png")
    seeds = samples.coffee().seeds[::4, ::4]
    expected = gs.segment(np.array(indexed.convert("RGB")), seeds, channel_axis=-1, rgb=True).labels
    assert_array_equal(gs.segment(gs.read_image(tmp_path / "indexed.png"), seeds).labels, expected)
