"""Blockwise jobs, compared with the same jobs in memory."""

import gc
import tempfile
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr
from skimage import data
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.blockwise import scheduling
from napari_graphseg.core.sparse_seeds import SparseSeeds
from napari_graphseg.methods import METHODS

BALL = make_ball((150, 170), 0.1)
IMAGE = BALL.image
SEEDS = BALL.seeds
SMALL_BUDGET = "2.5MB"
BLOCKWISE_METHODS = [name for name, method in METHODS.items() if method.blockwise_module]
each_backend = pytest.mark.parametrize("method", BLOCKWISE_METHODS)


def segment_in_blocks(
    image=IMAGE, seeds=SEEDS, method="random-walker", memory=SMALL_BUDGET, **options
):
    result = gs.segment(image, seeds, method, memory=memory, **options)
    assert isinstance(result.labels, da.Array)
    assert result.labels.npartitions > 1
    return result


def compute_agreement(
    image=IMAGE, seeds=SEEDS, method="random-walker", memory=SMALL_BUDGET, **options
):
    expected = gs.segment(image, seeds, method, **options).labels
    labels = segment_in_blocks(image, seeds, method, memory, **options).labels.compute()
    assert (labels.shape, labels.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    assert np.array_equal(labels == 0, expected == 0)
    assert np.array_equal(labels[seeds > 0], expected[seeds > 0])
    return np.mean(labels == expected)


@each_backend
def test_chunked_input_within_budget_gives_identical_labels(method):
    labels = gs.segment(da.from_array(IMAGE, 40), zarr.array(SEEDS, chunks=(32, 32)), method).labels
    assert isinstance(labels, np.ndarray)
    assert np.array_equal(labels, gs.segment(IMAGE, SEEDS, method).labels)


@each_backend
def test_tube_label_propagates_through_blocks(method):
    z, y, x = np.ogrid[:24, :40, :160]
    off_axis = np.hypot(z - 12, y - 20 - 10 * np.sin(x / 25))
    image = 0.6 * (off_axis <= 4) + np.random.default_rng(0).normal(0, 0.05, off_axis.shape)
    points = [(12, 20, 1), (12, 21, 1), (2, 2, 2), (2, 3, 2)]
    seeds = SparseSeeds(points, [9, 9, 4, 4], image.shape)
    labels = segment_in_blocks(image, seeds, method, "15MB").labels.compute()
    assert (labels[off_axis <= 2] == 9).all()
    assert (labels[off_axis >= 6] == 4).all()


def test_border_without_an_edge_has_no_block_seams():
    image = np.random.default_rng(0).random((200, 200))
    seeds = np.zeros(image.shape, np.uint16)
    seeds[20, 20:60] = 3
    seeds[170:190, 150] = 7
    seeds[150, 10:30] = 60000
    assert compute_agreement(image, seeds, beta=1) >= 0.995


def test_weakly_attached_regions_converge():
    image = data.coins()[::2, ::2]
    seeds = np.zeros(image.shape, np.uint8)
    seeds[4, 20:60] = 1
    seeds[62, 20:26] = 2
    seeds[132, 84:90] = 3
    seeds[146, 150:180] = 4
    assert compute_agreement(image, seeds, beta=30) >= 0.995


@each_backend
def test_mask_excludes_seeds_and_unseeded_components(method):
    mask = np.ones(IMAGE.shape, bool)
    mask[135] = mask[:80, :9] = mask[100:, 100:] = False
    mask[120, 120] = True
    seeds = SEEDS.copy()
    seeds[120, 120] = 5
    seeds[130, 130] = 6
    assert compute_agreement(seeds=seeds, method=method, mask=mask) >= 0.995


@each_backend
@pytest.mark.parametrize(
    ("image", "seeds", "options"),
    [
        (
            (np.dstack([IMAGE, IMAGE**2, 1 - IMAGE]) * 255).astype(np.uint8),
            SEEDS,
            {"channel_axis": -1},
        ),
        (np.stack([IMAGE, -IMAGE])[:, None], SEEDS[None].astype(float), {"channel_axis": 0}),
        ((IMAGE * 4000 - 900).astype(">i2"), SEEDS.astype(">u2"), {"spacing": (3e-6, 1e-6)}),
        (np.where(np.indices(IMAGE.shape).min(axis=0) > 125, np.nan, IMAGE), SEEDS, {}),
        (make_ball((150, 170), 0).image, SEEDS, {}),
    ],
    ids=["color", "channels", "big-endian", "holes", "noiseless"],
)
def test_image_types_agree_with_in_memory_labels(method, image, seeds, options):
    assert compute_agreement(image, seeds, method, **options) >= 0.995


@pytest.mark.parametrize(
    "options",
    [{"edges": "inner-product", "sigma": 2}, {"boundaries": np.hypot(*np.gradient(IMAGE))}],
)
def test_random_walker_options_agree_with_in_memory_labels(options):
    assert compute_agreement(**options) >= 0.995


def test_confidence_agrees_with_in_memory_confidence():
    confidence = segment_in_blocks().confidence.compute()
    expected = gs.segment(IMAGE, SEEDS, "random-walker").confidence
    assert confidence.dtype == np.float32
    assert np.abs(confidence - expected).mean() < 0.05


@each_backend
def test_labels_are_independent_of_threads_and_chunks(method, monkeypatch):
    labels = segment_in_blocks(method=method).labels.compute()
    monkeypatch.setattr(scheduling, "get_thread_count", lambda: 1)
    rechunked = segment_in_blocks(
        da.from_array(IMAGE, (1, -1)), zarr.array(SEEDS, chunks=(70, 33)), method
    )
    assert np.array_equal(rechunked.labels.compute(), labels)


def test_temporary_store_is_removed_with_the_labels(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    corner = segment_in_blocks().labels[:5, :5]
    gc.collect()
    assert (corner.compute() == 1).all()
    del corner
    gc.collect()
    with pytest.raises(ValueError, match="second label"):
        segment_in_blocks(seeds=SEEDS > 0)
    assert not list(tmp_path.iterdir())


def test_store_discards_checkpoints_of_another_job(tmp_path):
    def cancel_late(fraction):
        if fraction > 0.7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        segment_in_blocks(np.roll(IMAGE, 20, 0), store=tmp_path, progress=cancel_late)
    assert not (tmp_path / "labels.zarr").exists()
    for seeds in (SEEDS, 5 * SEEDS):
        segment_in_blocks(seeds=seeds, store=tmp_path)
        assert np.array_equal(
            zarr.open(tmp_path / "labels.zarr")[:], segment_in_blocks(seeds=seeds).labels.compute()
        )


def test_result_never_reads_the_labels_of_a_later_job(tmp_path):
    first = segment_in_blocks(store=tmp_path)
    expected = first.labels.compute()
    segment_in_blocks(store=tmp_path)
    assert np.array_equal(first.labels.compute(), expected)
    second = segment_in_blocks(seeds=5 * SEEDS, store=tmp_path)
    for stale in (first.labels, first.confidence):
        with pytest.raises(gs.InvalidInputError, match="later job replaced it"):
            stale.compute()
    assert np.array_equal(second.labels.compute(), 5 * expected)


def test_store_rejects_a_concurrent_run(tmp_path):
    with pytest.raises(ValueError, match="Another run"):
        segment_in_blocks(store=tmp_path, progress=lambda _: segment_in_blocks(store=tmp_path))


def test_store_rejects_a_directory_with_other_files(tmp_path):
    (tmp_path / "labels.zarr").write_text("mine")
    with pytest.raises(ValueError, match="holds other files"):
        segment_in_blocks(store=tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seeds": SEEDS * 0}, "no label|0 label"),
        ({"seeds": SEEDS * 0.75}, "0.75"),
        ({"seeds": SEEDS[1:]}, r"\(149, 170\).*\(150, 170\)"),
        ({"mask": SEEDS != 2}, "inside the mask"),
        ({"image": IMAGE * np.nan}, "no finite pixel"),
        ({"method": "graph-cut"}, r"needs about 5\.\d MB.*random-walker"),
        ({"superpixels": 8}, "superpixels"),
        ({"memory": 1000}, "even block by block"),
    ],
)
def test_invalid_input_error_names_the_cause(overrides, message):
    with pytest.raises(ValueError, match=message):
        segment_in_blocks(**overrides)


def test_recommended_budget_is_sufficient():
    huge = np.broadcast_to(np.uint8(0), (2000,) * 3)
    with pytest.raises(gs.TooLargeError) as raised:
        gs.Session(huge, "random-walker", memory="50MB")
    recommended_budget = str(raised.value).split("about ")[1].split(" even")[0]
    assert gs.Session(huge, "random-walker", memory=recommended_budget).blockwise


def test_result_reports_block_count_and_convergence():
    result = segment_in_blocks()
    assert result.diagnostics == {"converged": True, "block_count": result.labels.npartitions}


def test_lookalikes_labels_an_unseeded_object_in_another_block():
    image = np.hstack([IMAGE, IMAGE])
    seeds = np.hstack([SEEDS, np.zeros_like(SEEDS)])
    labels = segment_in_blocks(image, seeds, "adaptive", lookalikes=True).labels.compute()
    assert np.mean(labels == np.hstack([BALL.truth, BALL.truth])) > 0.98


def test_registered_method_can_supply_a_blockwise_backend(monkeypatch):
    monkeypatch.setitem(METHODS, "custom", replace(METHODS["random-walker"], name="custom"))
    labels = segment_in_blocks(method="custom").labels.compute()
    assert np.array_equal(labels, segment_in_blocks().labels.compute())
