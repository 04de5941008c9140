"""Painted objects on images that are far too large to read."""

import dask.array as da
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal
from synthetic_images import ProceduralImage, compute_iou, is_in_disk_lattice

import napari_graphseg as gs
from napari_graphseg.windowed import grid, selection

SHAPE = (102_400, 102_400)
CENTER = (51_250, 70_050)  # of a disk of `is_in_disk_lattice`
SURROUNDINGS = np.s_[51_200:51_300, 70_000:70_200]


@pytest.fixture(autouse=True)
def small_windows(monkeypatch):
    monkeypatch.setattr(grid, "_WINDOW_SIDES", {2: (192, 384), 3: (48,)})


@pytest.fixture
def slide():
    return ProceduralImage(SHAPE, is_in_disk_lattice)


def create_seeds(strokes, shape=SHAPE):
    """Paint a row of seven pixels around each (label, center) of `strokes`."""
    points = [(*center[:-1], center[-1] + step) for _, center in strokes for step in range(-3, 4)]
    labels = np.repeat([label for label, _ in strokes], 7).astype(np.uint8)
    return gs.SparseSeeds(points, labels, shape)


def get_expected_disk():
    rows, columns = np.ogrid[SURROUNDINGS]
    return is_in_disk_lattice(rows, columns) & (columns < 70_100)


@pytest.mark.parametrize(
    ("label", "background_strokes"),
    [
        (5, []),
        (2, [(1, (51_290, 70_090))]),
        (2, [(1, (100, 100))]),
        (1, [(2, (51_290, 70_090))]),
    ],
)
def test_one_object_reads_only_its_surroundings(slide, label, background_strokes):
    result = gs.segment(slide, create_seeds([(label, CENTER), *background_strokes]))
    background = background_strokes[0][0] if background_strokes else 0
    labels = result.labels[SURROUNDINGS].compute()
    assert compute_iou(labels == label, get_expected_disk()) > 0.9
    assert set(np.unique(labels)) == {label, background}
    assert (result.labels[9000:9100, :100].compute() == background).all()
    assert (result.labels.shape, result.labels.dtype) == (SHAPE, np.uint8)
    assert result.confidence[CENTER].compute() == 1
    assert slide.read_pixel_count <= 2 * 192**2


def test_new_stroke_solves_only_its_object(slide, monkeypatch):
    monkeypatch.setattr("napari_graphseg.windowed.parts._CACHED_WINDOW_PIXELS", 0)
    session = gs.Session(slide, unpainted_background=True)
    strokes = [(2, CENTER), (2, (50, 50)), (3, (51_250, 69_950))]
    session.segment(create_seeds(strokes[:2]))
    slide.read_pixel_count = 0
    table = gs.measure_objects(session.segment(create_seeds(strokes)).labels)
    assert slide.read_pixel_count == 192**2
    assert table["area"].tolist() == pytest.approx([2 * np.pi * 15**2, np.pi * 15**2], rel=0.1)


def test_two_labels_on_one_object_divide_it(slide):
    seeds = create_seeds([(2, (51_242, 70_050)), (3, (51_258, 70_050))])
    labels = gs.segment(slide, seeds, unpainted_background=True).labels[SURROUNDINGS].compute()
    assert compute_iou(labels > 0, get_expected_disk()) > 0.8
    assert np.bincount(labels.ravel())[2:].min() > 150


@pytest.mark.parametrize(("shape", "length"), [(SHAPE, 300), ((2048,) * 3, 40)])
def test_diagonal_tube_is_followed_to_its_end(shape, length):
    def is_in_tube(*coordinates):
        *others, x = coordinates
        return (sum((other - x) ** 2 for other in others) <= 16) & (x >= 500) & (x < 500 + length)

    image = ProceduralImage(shape, is_in_tube)
    result = gs.segment(image, create_seeds([(2, (506,) * len(shape))], shape))
    key = (slice(480, 520 + length),) * len(shape)
    assert compute_iou(result.labels[key].compute() == 2, is_in_tube(*np.ogrid[key])) > 0.8
    assert result.diagnostics["window_count"] > 1


def test_object_larger_than_a_window_is_complete():
    def is_in_disk(y, x):
        return np.hypot(y - 5000, x - 5000) < 90

    result = gs.segment(ProceduralImage(SHAPE, is_in_disk), create_seeds([(2, (5000, 5050))]))
    key = np.s_[4800:5200, 4800:5200]
    assert compute_iou(result.labels[key].compute() == 2, is_in_disk(*np.ogrid[key])) > 0.95


def test_stroke_in_a_uniform_window_grows_to_the_boundary(monkeypatch):
    def is_in_disk(y, x):
        return np.hypot(y - 5008, x - 5008) < 60

    monkeypatch.setattr(grid, "_WINDOW_SIDES", {2: (64, 256)})
    seeds = create_seeds([(2, (5008, 5008)), (1, (100, 100))])
    result = gs.segment(ProceduralImage(SHAPE, is_in_disk), seeds)
    key = np.s_[4900:5100, 4900:5100]
    assert compute_iou(result.labels[key].compute() == 2, is_in_disk(*np.ogrid[key])) > 0.95


def test_saving_and_measuring_cost_only_the_objects(slide, tmp_path):
    seeds = create_seeds([(2, CENTER), (1, (100, 100))])
    result = gs.segment(slide, seeds, store=tmp_path / "store")
    expected = result.labels[SURROUNDINGS].compute()
    gs.write_labels(tmp_path / "labels.ome.zarr", result.labels)
    saved = gs.read_image(tmp_path / "labels.ome.zarr")
    assert_array_equal(saved.data[SURROUNDINGS], expected)
    assert_array_equal(saved.coarser_levels[1][12_800:12_825, 17_500:17_550], expected[::4, ::4])
    assert saved.data[0, 0] == 1
    assert_array_equal(zarr.open(tmp_path / "store/labels.zarr")[SURROUNDINGS], expected)
    slide.read_pixel_count = 0
    table = gs.measure_objects(result.labels, da.from_array(slide, 512, name=False), background=1)
    assert table["area"].tolist() == [(expected == 2).sum()]
    assert table["mean_intensity"][0] == pytest.approx(0.6, abs=0.05)
    assert slide.read_pixel_count <= 4 * 512**2


def test_image_that_fits_in_memory_gives_masked_numpy_labels(monkeypatch):
    monkeypatch.setattr(selection, "MAX_WHOLE_IMAGE_PIXELS", 400**2)
    image = np.stack([ProceduralImage((500, 500), is_in_disk_lattice)[:, :]] * 2)
    mask = np.indices((500, 500))[1] < 255
    seeds = create_seeds([(2, (250, 250)), (1, (10, 10))], mask.shape)
    result = gs.segment(image, seeds, channel_axis=0, mask=mask)
    assert result.diagnostics["window_count"] == 1
    assert result.labels[[250, 250, 0, 0], [240, 258, 0, 499]].tolist() == [2, 0, 1, 0]
    assert result.confidence.dtype == np.float32
    with pytest.raises(gs.InvalidInputError, match="inside the mask"):
        gs.segment(image[0], create_seeds([(2, (250, 450))], mask.shape), mask=mask)


def test_stroke_across_the_image_solves_the_whole_image(monkeypatch):
    monkeypatch.setattr(selection, "MAX_WHOLE_IMAGE_PIXELS", 200**2)
    truth = 1 + (np.indices((220, 220))[0] >= 110)
    seeds = np.zeros_like(truth)
    seeds[[50, 170], 10:210] = [[1], [2]]
    result = gs.segment(truth, seeds)
    assert "window_count" not in result.diagnostics
    assert_array_equal(result.labels, truth)


@pytest.mark.parametrize(
    ("seeds", "message"),
    [
        (create_seeds([(2, (9, 9))], (50, 50)), "shape of the seeds"),
        (gs.SparseSeeds([(9, 9)], [-1], SHAPE), "positive whole numbers"),
        (gs.SparseSeeds([(9, 9)], [0], SHAPE), "no label"),
    ],
)
def test_invalid_seeds_are_rejected_before_any_read(slide, seeds, message):
    with pytest.raises(gs.InvalidInputError, match=message):
        gs.segment(slide, seeds)
    assert slide.read_pixel_count == 0
