"""Inpainting and hole selection."""

import subprocess
import sys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy import ndimage as ndi
from skimage import data

from napari_graphseg.core import parallel
from napari_graphseg.restoration import inpaint, select_hole
from napari_graphseg.restoration.patch_descriptors import compute_cartoon, compute_pixel_features
from napari_graphseg.restoration.patch_matching import index_intact_patches

Y, X = np.mgrid[:96, :96]
SQUARE = (abs(Y - 48) < 16) & (abs(X - 48) < 16)
GRASS = data.grass()[:96, :96]


@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 70), st.sampled_from([1, 3, 4, 7])),
    dtype=st.sampled_from(["?", "u1", "i2", ">u2", "i8", "u8", "f2", "f4", ">f8"]),
    density=st.sampled_from([0.002, 0.1, 0.5, 0.98]),
    radius=st.integers(1, 6),
    seed=st.integers(0, 99),
)
def test_inpaint_copies_only_known_pixels_into_hole(shape, dtype, density, radius, seed):
    rng = np.random.default_rng(seed)
    image = (rng.random(shape) * 200 * (rng.random(shape) > 0.2)).astype(dtype)
    hole = rng.random(shape[:2]) < density
    hole.flat[rng.integers(hole.size)] = False
    image.flags.writeable = hole.flags.writeable = False
    filled = inpaint(image, hole, channel_axis=-1, patch_radius=radius)
    assert (filled.dtype, filled.shape) == (image.dtype, image.shape)
    assert filled[~hole].tobytes() == image[~hole].tobytes()
    assert {pixel.tobytes() for pixel in filled[hole]} <= {
        pixel.tobytes() for pixel in image[~hole]
    }
    corrupted = image.copy()
    corrupted[hole] = np.nan if image.dtype.kind == "f" else 255
    assert_array_equal(inpaint(corrupted, hole, channel_axis=-1, patch_radius=radius), filled)


@pytest.mark.parametrize(
    "image",
    [X > 48, X + Y // 2 > 72, X % 8 < 4, (X // 8 + Y // 8) % 2, abs(Y - 45) < 2, X * 0],
    ids=["edge", "slope", "stripes", "checkerboard", "line", "flat"],
)
def test_inpaint_continues_edges_and_patterns(image):
    assert_array_equal(inpaint(image * ~SQUARE, SQUARE), image)


def test_inpaint_preserves_more_texture_than_telea():
    hole = np.pad(np.ones((40, 40), bool), 40)
    scores = []
    for photo in (data.grass(), data.gravel(), data.camera(), data.chelsea()[..., 1]):
        for top, left in [(20, 40), (170, 300)]:
            image = photo[top : top + 120, left : left + 120].copy()
            fills = inpaint(image, hole), cv2.inpaint(image, hole.view("u1"), 3, cv2.INPAINT_TELEA)
            fills = np.array(fills, float)
            image = image.astype(float)
            energy = np.array([np.abs(ndi.laplace(x))[hole].mean() for x in (*fills, image)])
            psnr = -10 * np.log10(np.square(fills - image)[:, hole].mean(axis=1))
            scores.append([abs(np.log(energy[:2] / energy[2])), psnr])
    (detail, telea_detail), (psnr, telea_psnr) = np.mean(scores, axis=0)
    assert detail < telea_detail / 2
    assert psnr > telea_psnr - 2


def test_cartoon_preserves_edges_and_removes_noise():
    noisy = (X > 48) + np.random.default_rng(0).normal(0, 0.03, X.shape)
    flat = compute_cartoon(noisy[None].astype(np.float32), ~SQUARE)[0]
    assert flat[:20, :40].std() < 0.01
    assert (flat[:20, 49] - flat[:20, 48]).min() > 0.9


def test_inpaint_fills_slices_independently_for_any_channel_axis():
    stack = data.astronaut()[:384, 100:196].reshape(2, 2, 96, 96, 3)
    holes = np.array([[SQUARE, X == 5], [X < 0, Y > 80]])
    filled = inpaint(np.moveaxis(stack, -1, 1), holes, channel_axis=1)
    for t, z in np.ndindex(2, 2):
        expected = inpaint(stack[t, z], holes[t, z], channel_axis=-1)
        assert_array_equal(np.moveaxis(filled[t, :, z], 0, -1), expected)
    assert_array_equal(inpaint([GRASS, GRASS.T], SQUARE * 7)[1], inpaint(GRASS.T, SQUARE))


def test_inpaint_fills_small_and_long_holes_for_any_thread_count(monkeypatch):
    image = data.camera() // 2
    defects = ndi.binary_dilation(np.random.default_rng(1).random(image.shape) < 3e-5, iterations=3)
    defects[:4, :4] = defects[-3:, -9:] = True
    defects |= abs(np.subtract(*np.indices(defects.shape)) - 90) < 3
    filled = inpaint(np.where(defects, 255, image), defects)
    assert np.abs(filled.astype(int) - image)[defects].mean() < 6
    assert filled.max() < 128
    monkeypatch.setattr(parallel, "get_thread_count", lambda: 1)
    assert_array_equal(inpaint(image, defects), filled)


def test_inpaint_preserves_and_never_copies_nonfinite_pixels():
    image = GRASS.astype(np.float32)
    image[28:33, 30:60] = np.nan
    image[50, 64] = np.inf
    filled = inpaint(image, SQUARE)
    assert np.isfinite(filled[SQUARE]).all()
    assert_array_equal(filled[~SQUARE], image[~SQUARE])


def test_inpaint_is_invariant_to_gain_and_offset():
    rescaled = inpaint(GRASS.astype(np.int16) * 16 - 2000, SQUARE)
    assert_array_equal((rescaled + 2000) // 16, inpaint(GRASS, SQUARE))


def test_empty_hole_returns_copy():
    result = inpaint(GRASS, X < 0)
    assert_array_equal(result, GRASS)
    assert not np.shares_memory(result, GRASS)


@pytest.mark.parametrize(
    ("image", "hole", "options", "message"),
    [
        (GRASS, X >= 0, {}, "covers every finite pixel of the image"),
        ([GRASS, GRASS], [SQUARE, X >= 0], {}, "of slice 1"),
        (GRASS, SQUARE[1:], {}, r"\(95, 96\).*\(96, 96\)"),
        (np.dstack([GRASS] * 3), SQUARE, {}, "channel_axis=-1"),
        (GRASS, SQUARE, {"channel_axis": 2}, "not an axis"),
        (GRASS[0], SQUARE[0], {}, "rows and columns"),
        (GRASS * 1j, SQUARE, {}, "real numbers"),
        (GRASS, SQUARE * np.nan, {}, "NaN"),
        (GRASS, SQUARE, {"patch": 3}, "patch_radius"),
        (GRASS, SQUARE, {"patch_radius": 0}, "out of range"),
    ],
)
def test_invalid_input_raises_specific_error(image, hole, options, message):
    with pytest.raises(ValueError, match=message):
        inpaint(image, hole, **options)


def test_progress_exception_cancels_inpaint():
    def cancel_job(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        inpaint(GRASS, SQUARE, progress=cancel_job)


def test_select_hole_returns_dilated_object():
    disk = np.hypot(Y - 48, X - 48) < 15
    seeds = np.zeros(disk.shape, np.uint8)
    seeds[5, 5:60] = 1
    seeds[46:50, 44:52] = 4
    assert_array_equal(select_hole(disk * 9.0, seeds, margin=0), disk)
    assert_array_equal(select_hole(disk * 9.0, seeds), ndi.distance_transform_edt(~disk) <= 3)
    assert not select_hole(disk * 9.0, seeds, margin=60)[seeds == 1].any()
    with pytest.raises(ValueError, match="an object to remove"):
        select_hole(disk, seeds == 1)
    with pytest.raises(ValueError, match="what to keep"):
        select_hole(disk, seeds * 2)


def test_options_import_does_not_load_numba(pytestconfig):
    code = "import sys, napari_graphseg.restoration.options; sys.exit('numba' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=pytestconfig.rootpath / "src")


@pytest.mark.parametrize("hole", [np.s_[20:28, 30:38], np.s_[:40, 10:50], np.s_[10:80, 10:80]])
def test_feature_interpolation_continues_ramp_for_any_hole_size(hole):
    ramp = np.tile(np.linspace(0, 1, 96, dtype=np.float32), (1, 96, 1))
    is_known = np.ones((96, 96), bool)
    is_known[hole] = False
    assert abs(compute_pixel_features(ramp * is_known, is_known)[0] - ramp[0]).max() < 0.02


@pytest.mark.parametrize("channel", [0, 6])
def test_edge_in_one_of_many_channels_is_continued(channel):
    image = np.full((96, 96, 7), 5)
    image[..., channel] = X + Y // 2 > 72
    image[..., 3] = 1000 * (Y > 85)
    assert_array_equal(inpaint(image * ~SQUARE[..., None], SQUARE, channel_axis=-1), image)


@given(st.integers(0, 99), st.sampled_from([0.002, 0.05, 0.5]))
def test_intact_patches_match_a_binary_erosion(seed, density):
    is_known = np.random.default_rng(seed).random((20, 31)) > density
    centers, ranks, radius = index_intact_patches(is_known, 3, 5)
    expected = np.pad(ndi.binary_erosion(is_known, np.ones((2 * radius + 1,) * 2)), 5)
    assert_array_equal(centers, np.flatnonzero(expected))
    assert_array_equal(ranks[1:], np.cumsum(expected))
