import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage
from skimage.measure import regionprops_table

import napari_graphseg as gs
from napari_graphseg.core import chunked_arrays
from napari_graphseg.measurement import convex_hull

REGIONPROPS_NAMES = {
    "label": "label",
    "num_pixels": "pixel_count",
    "equivalent_diameter_area": "equivalent_diameter",
    "axis_major_length": "major_axis_length",
    "axis_minor_length": "minor_axis_length",
    "solidity": "solidity",
    "intensity_mean": "mean_intensity",
    "intensity_min": "min_intensity",
    "intensity_max": "max_intensity",
    "intensity_std": "std_intensity",
}


def make_blobs(shape, seed=0):
    """Return concave, touching and disconnected objects."""
    noise = np.random.default_rng(seed).normal(size=(12, *shape))
    return ndimage.gaussian_filter(noise, (0, *[2.5] * len(shape))).argmax(axis=0)


def make_ellipsoid(radii, spacing):
    steps = np.divide(spacing, radii)
    ranges = [np.arange(-1 - 1.3 * step, 1 + 2 * step, step) for step in steps]
    return sum(grid**2 for grid in np.ix_(*ranges)) <= 1


@pytest.mark.parametrize("spacing", [(0.7, 0.3), (2, 0.5, 0.4)])
def test_columns_match_regionprops(spacing):
    labels = make_blobs((14, 20, 22) if len(spacing) == 3 else (30, 36))
    image = np.random.default_rng(1).random(labels.shape)
    table = gs.measure_objects(labels, image, spacing=spacing)
    properties = [*REGIONPROPS_NAMES, "area", "centroid"]
    expected = regionprops_table(labels, image, properties, spacing=spacing)
    for name, column in REGIONPROPS_NAMES.items():
        assert_allclose(table[column], expected[name], atol=1e-6, err_msg=name)
    assert_allclose(table["area" if labels.ndim == 2 else "volume"], expected["area"])
    assert_allclose(table["centroid_x"], expected[f"centroid-{labels.ndim - 1}"])
    assert_allclose(table["sum_intensity"], ndimage.sum_labels(image, labels, table["label"]))


def test_solidity_of_a_large_object_matches_regionprops():
    labels = make_ellipsoid((12, 14, 16), (1, 1, 1)).astype(int)
    labels[10:, 10:, 10:] = 0
    assert labels.any(axis=2).sum() > convex_hull._MAX_INCREMENTAL_VERTICES
    expected = regionprops_table(labels, properties=["solidity"])["solidity"]
    assert_allclose(gs.measure_objects(labels)["solidity"], expected)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (4, 1, 1), (0.5, 0.5, 2), (8, 1, 1)])
def test_sphere_matches_its_analytic_values(spacing):
    radius = 24
    row = gs.measure_objects(make_ellipsoid([radius] * 3, spacing), spacing=spacing).iloc[0]
    assert row["volume"] == pytest.approx(4 / 3 * np.pi * radius**3, rel=0.02)
    assert row["surface_area"] == pytest.approx(4 * np.pi * radius**2, rel=0.03)
    assert row["equivalent_diameter"] == pytest.approx(2 * radius, rel=0.01)
    assert row["sphericity"] > 0.97
    assert not row["touches_border"]


@pytest.mark.parametrize("spacing", [(1, 1), (2, 0.5), (0.5, 2)])
def test_ellipse_matches_its_analytic_values(spacing):
    row = gs.measure_objects(make_ellipsoid((30, 60), spacing), spacing=spacing).iloc[0]
    perimeter = np.pi * (3 * 90 - np.sqrt((3 * 30 + 60) * (30 + 3 * 60)))  # Ramanujan
    assert row["perimeter"] == pytest.approx(perimeter, rel=0.03)
    assert row["circularity"] == pytest.approx(4 * np.pi**2 * 1800 / perimeter**2, rel=0.06)
    assert_allclose([row["major_axis_length"], row["minor_axis_length"]], [120, 60], rtol=0.01)


@pytest.mark.parametrize("shape", [(2, 30, 36), (2, 7, 12, 14)])
def test_blockwise_results_equal_in_memory_results(monkeypatch, shape):
    labels = np.stack([make_blobs(shape[1:], seed) for seed in (0, 1)]) * 2**33
    image = 1e9 + np.random.default_rng(0).random((*shape, 2))
    image[0, :3] = np.nan
    keywords = {"time_axis": 0, "spacing": (3, 1, 1)[: len(shape) - 1]}
    expected = gs.measure_objects(labels, image, **keywords)
    monkeypatch.setattr(chunked_arrays, "_BLOCK_PIXELS", 64)
    table = gs.measure_objects(da.from_array(labels), da.from_array(image), **keywords)
    pd.testing.assert_frame_equal(table, expected, atol=1e-5)
    last = table.iloc[-1]
    values = image[1, ..., 1][labels[1] == last["label"]]
    assert last["std_intensity_1"] == pytest.approx(values.std())
    classes = gs.measure_classes(labels, time_axis=0)
    structure = np.ones((3,) * (len(shape) - 1))
    for row in classes.itertuples():
        mask = labels[row.frame] == row.label
        assert row.object_count == ndimage.label(mask, structure)[1]
        assert row.labeled_fraction == pytest.approx(mask.sum() / (labels[row.frame] > 0).sum())


def test_classes_of_objects_are_counted():
    table = gs.measure_classes([[1, 2, 3, 0], [1, 2, 0, 0]], classes={1: "a", 2: "a", 3: "b"})
    assert table["object_count"].tolist() == [2, 1]
    assert table["area_fraction"].tolist() == [0.5, 0.125]


def test_border_contact_and_degenerate_objects():
    labels = np.zeros((1, 6, 6), ">f4")
    labels[0, 2, 2] = 1
    labels[0, 5, 1:4] = 2
    image = np.where(labels == 1, np.inf, 3).astype(np.float16)
    table = gs.measure_objects(labels, image)
    assert table["touches_border"].tolist() == [False, True]
    assert table["solidity"].tolist() == [1, 1]
    assert_allclose(table["mean_intensity"], [np.nan, 3])
    empty = gs.measure_objects(np.zeros((6, 6), int), np.zeros((6, 6)))
    assert empty.empty
    assert empty.columns.tolist() == table.columns.tolist()


def test_files_supply_the_spacing_channels_and_frames():
    labels = np.zeros((2, 5, 6), np.uint8)
    labels[1, 1:3, 1:3] = 4
    pixels = np.stack([labels, 2 * labels], axis=1)
    table = gs.measure_objects(labels, gs.ImageFile(pixels, "TCYX").with_spacing((2, 3), "um"))
    assert table[["frame", "area", "mean_intensity_1"]].to_numpy().tolist() == [[1, 24, 8]]
    assert table.attrs["unit"] == "µm"


@pytest.mark.parametrize(
    ("labels", "keywords", "message"),
    [
        ([[1, -1]] * 2, {}, "value -1"),
        ([[1, 0.5]] * 2, {}, "value 0.5"),
        ([[1, np.nan]] * 2, {}, "value nan"),
        (np.ones((2, 2, 2, 2), int), {}, "time_axis"),
        (np.ones((2, 2), int), {"image": np.ones((2, 3))}, r"shape \(2, 3\)"),
        (np.ones((2, 2), int), {"image": np.ones((2, 2, 2))}, "channel_axis=None"),
        (np.ones((2, 2), int), {"spacing": (1, 0)}, "spacing"),
    ],
)
def test_invalid_input_names_the_cause(labels, keywords, message):
    with pytest.raises(gs.InvalidInputError, match=message):
        gs.measure_objects(labels, **keywords)
