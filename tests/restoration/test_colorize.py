"""Colorization by regions and by projection."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage as ndi
from scipy.linalg import orthogonal_procrustes
from skimage import data
from skimage.color import gray2rgb, rgb2gray, rgb2lab

from napari_graphseg.restoration import Colorizer, colorize
from napari_graphseg.restoration.options import COLORIZE_METHODS
from napari_graphseg.restoration.projection import project_lamp

parametrize_methods = pytest.mark.parametrize("method", COLORIZE_METHODS)
Y, X = np.mgrid[:64, :80]
DISK = np.hypot(Y - 32, X - 40) < 18
GRAY = np.where(DISK, 170, 90).astype(np.uint8)
SEEDS = np.zeros(GRAY.shape, np.uint16)
SEEDS[3:5, 4:70] = 3
SEEDS[30:34, 34:46] = 60000
COLORS = {3: (0.3, 0.4, 0.55), 60000: (0.8, 0.6, 0.45)}


def compute_chroma(rgb):
    return rgb2lab(np.asarray(rgb, float))[..., 1:]


@parametrize_methods
@given(
    colors=st.lists(st.tuples(*[st.sampled_from([0, 0.3, 1])] * 3), min_size=1, max_size=4),
    shape=st.sampled_from([(24, 30), (1, 40), (1, 9, 9), (4, 12, 12)]),
    blend=st.sampled_from([0, 1, 10]),
)
def test_lightness_is_preserved_for_out_of_gamut_colors(method, colors, shape, blend):
    rng = np.random.default_rng(0)
    gray = rng.uniform(-0.2, 1.2, shape).clip(0, 1)
    seeds = np.zeros(shape, int)
    seeds.flat[rng.choice(gray.size, len(colors), replace=False)] = range(1, len(colors) + 1)
    gray.flags.writeable = seeds.flags.writeable = False
    rgb = colorize(gray, seeds, dict(enumerate(colors, 1)), method, blend=blend)
    assert (rgb.shape, rgb.dtype) == ((*shape, 3), np.float32)
    assert 0 <= rgb.min() <= rgb.max() <= 1
    assert_allclose(rgb2lab(rgb)[..., 0], rgb2lab(gray2rgb(gray))[..., 0], atol=0.02)


@parametrize_methods
def test_colors_stop_at_edge(method):
    expected = np.where(DISK[..., None], compute_chroma(COLORS[60000]), compute_chroma(COLORS[3]))
    error = np.linalg.norm(
        compute_chroma(colorize(GRAY, SEEDS, COLORS, method)) - expected, axis=-1
    )
    assert error.mean() < 2
    assert error[SEEDS > 0].max() < 0.05


@parametrize_methods
def test_single_color_gives_uniform_chroma(method):
    for seeds in (SEEDS == 3, SEEDS):
        rgb = colorize(GRAY, seeds, dict.fromkeys([1, 3, 60000], COLORS[3]), method)
        assert np.abs(compute_chroma(rgb) - compute_chroma(COLORS[3])).max() < 0.05


@parametrize_methods
def test_zero_blend_assigns_only_label_colors(method):
    gray = 0.4 + 0.3 * data.grass()[:64, :80] / 255
    actual = compute_chroma(colorize(gray, SEEDS, COLORS, method, blend=0))
    errors = [np.abs(actual - compute_chroma(color)).max(axis=-1) for color in COLORS.values()]
    assert np.min(errors, axis=0).max() < 0.05


@parametrize_methods
def test_chroma_error_is_below_nearest_stroke_baseline(method):
    photo = data.astronaut()[::3, ::3] / 255
    seeds = np.zeros(photo.shape[:2], int)
    for label, (y, x) in enumerate(np.random.default_rng(0).integers(0, 160, (16, 2)), 1):
        seeds[y : y + 2, x : x + 8] = label
    colors = {label: photo[seeds == label].mean(axis=0) for label in np.unique(seeds)}
    nearest = seeds[tuple(ndi.distance_transform_edt(seeds == 0, None, False, True))]
    errors = [
        np.linalg.norm(compute_chroma(rgb) - compute_chroma(photo), axis=-1).mean()
        for rgb in (
            colorize(rgb2gray(photo), seeds, colors, method),
            np.array(list(colors.values()))[nearest],
        )
    ]
    assert errors[0] < 0.9 * errors[1]


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (GRAY / 255, {}),
        (GRAY.astype(np.float32), {}),
        ((GRAY.astype(np.uint16) * 257).astype(">u2"), {}),
        (np.round(GRAY / 255 * 4095).astype(np.uint16), {}),
        (GRAY.astype(np.int16) - 300, {"black": -300, "white": -45}),
        (gray2rgb(GRAY), {"channel_axis": -1}),
        (np.dstack([GRAY, GRAY, GRAY, X.astype(np.uint8)]), {"channel_axis": -1}),
    ],
)
def test_result_is_independent_of_gray_encoding(image, options):
    expected = colorize(GRAY, SEEDS, COLORS)
    assert_allclose(colorize(image, SEEDS.astype(float), COLORS, **options), expected, atol=2e-3)


@parametrize_methods
def test_nan_and_outliers_have_local_effect(method):
    gray = GRAY / 255
    gray[50:54, 4:8] = np.nan
    gray[60, 70] = np.inf
    gray[58, 20] = 4000
    rgb = colorize(gray, SEEDS, COLORS, method)
    expected = colorize(GRAY, SEEDS, COLORS, method)
    assert np.isfinite(rgb).all()
    assert (np.abs(rgb - expected).max(axis=-1) > 0.02).mean() < 0.01


@parametrize_methods
def test_reused_colorizer_matches_new_colorizer(method):
    colorizer = Colorizer(GRAY, method)
    colorizer.colorize(SEEDS[::-1], {3: (1, 0, 0), 60000: (0, 1, 0)})
    assert_array_equal(colorizer.colorize(SEEDS, COLORS).rgb, colorize(GRAY, SEEDS, COLORS, method))


def test_lamp_matches_weighted_procrustes_and_reproduces_rotation():
    rng = np.random.default_rng(0)
    points = rng.random((20, 4))
    controls = rng.random((9, 4))
    positions = rng.random((9, 2))
    for point, actual in zip(points, project_lamp(points, controls, positions), strict=True):
        root_weights = 1 / np.square(controls - point).sum(axis=1, keepdims=True)
        center, target = (np.average(x, 0, root_weights[:, 0] ** 2) for x in (controls, positions))
        padded = np.pad(root_weights * (positions - target), [(0, 0), (0, 2)])
        rotation = orthogonal_procrustes(root_weights * (controls - center), padded)[0][:, :2]
        assert_allclose(actual, (point - center) @ rotation + target, atol=1e-6)
    rotation = np.array([[0.6, -0.8], [0.8, 0.6]])
    assert_allclose(
        project_lamp(points[:, :2], positions, positions @ rotation), points[:, :2] @ rotation
    )


def test_moving_control_points_apart_separates_colors():
    colorizer = Colorizer(GRAY, "projection")
    keys = colorizer.colorize(SEEDS, COLORS).layout.controls
    expected = np.where(DISK[..., None], compute_chroma(COLORS[60000]), compute_chroma(COLORS[3]))
    errors = []
    for gap in (0.01, 10):
        moved = {key: (gap * (key[0] == 3), 0.001 * key[1]) for key in keys}
        result = colorizer.colorize(SEEDS, COLORS, moved=moved)
        assert_allclose(result.layout.positions, list(moved.values()))
        errors.append(np.linalg.norm(compute_chroma(result.rgb) - expected, axis=-1).mean())
    assert errors[1] < errors[0] / 3
    extended_seeds = np.where(Y == 60, 3, SEEDS)
    assert set(colorizer.colorize(extended_seeds, COLORS).layout.controls) > set(keys)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"colors": {3: (1, 0, 0)}}, "no color for label 60000"),
        ({"colors": COLORS | {3: (255, 0, 0)}}, "label 3.*0..1"),
        ({"colors": COLORS | {3: (1, 0)}}, "label 3"),
        ({"colors": COLORS | {3: "red"}}, "label 3"),
        ({"colors": [(1, 0, 0)]}, "mapping from label"),
        ({"seeds": SEEDS * 0}, "empty"),
        ({"seeds": SEEDS / 2}, "1.5"),
        ({"seeds": SEEDS[1:]}, "shape"),
        ({"image": gray2rgb(GRAY)}, "channel_axis=-1"),
        ({"image": np.dstack([GRAY] * 2), "channel_axis": 2}, "2 channels"),
        ({"image": GRAY * np.nan}, "no finite pixel"),
        ({"method": "levin"}, "laplacian-coordinates, projection"),
        ({"black": 300}, "below white"),
        ({"blending": 1}, "blend"),
    ],
)
def test_invalid_input_raises_specific_error(changes, message):
    with pytest.raises(ValueError, match=message):
        colorize(**{"image": GRAY, "seeds": SEEDS, "colors": COLORS} | changes)


def test_downsampled_region_boundaries_return_to_edges():
    disk = np.hypot(*np.mgrid[-200:201, -170:180]) < 120
    seeds = np.zeros(disk.shape, int)
    seeds[9, 20:300] = 3
    seeds[200, 120:220] = 60000
    actual = compute_chroma(colorize(0.35 + 0.3 * disk, seeds, COLORS))
    assert_array_equal(actual[..., 1] > 0, disk)
    seeds[:] = 0
    seeds[0, :2] = 3, 60000  # in one block
    actual = compute_chroma(colorize(0.35 + 0.3 * disk, seeds, COLORS))
    assert_allclose(actual[0, :2], compute_chroma(list(COLORS.values())), atol=0.05)
