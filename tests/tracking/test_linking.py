from itertools import product

import dask.array as da
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from skimage.measure import regionprops
from synthetic_images import draw_disks, make_division_film

import napari_graphseg as gs
from napari_graphseg.tracking.assignment import assign_divisions, assign_links
from napari_graphseg.tracking.detections import detect_objects
from napari_graphseg.tracking.editing import plan_cut, plan_link
from napari_graphseg.tracking.hypotheses import Hypotheses


def shuffle_ids(truth, seed=0):
    rng = np.random.default_rng(seed)
    return np.stack([np.append(0, 1 + rng.permutation(truth.max()))[frame] for frame in truth])


def match_ids(truth, labels):
    """Assert that both have the same tracks, and return the id in `labels` of each true id."""
    pairs = set(zip(truth.ravel().tolist(), np.ravel(labels).tolist(), strict=True))
    assert len(pairs) == len(dict(pairs)) == len({label for _, label in pairs})
    return dict(pairs)


def test_detections_match_regionprops():
    labels = np.random.default_rng(0).integers(0, 5, (4, 9, 7)) * 1000
    detections = detect_objects(labels, (3, 1, 0.5))
    regions = regionprops(labels, spacing=(3, 1, 0.5))
    assert detections.ids.tolist() == [region.label for region in regions]
    assert_allclose(detections.positions, [region.centroid for region in regions])
    assert_allclose(detections.sizes, [region.area for region in regions])


@pytest.mark.parametrize("seed", range(10))
def test_assignment_matches_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    sources, targets = np.indices((3, 4)).reshape(2, -1)
    links = Hypotheses(sources, targets[:, None], rng.uniform(0.1, 1, 12))
    pairs = np.array([rng.choice(4, 2, replace=False) for _ in range(3)])
    divisions = Hypotheses(np.arange(3), pairs, rng.uniform(1, 2, 3))
    choices = [[([], 0)] for _ in range(3)]
    for group in (links, divisions):
        for source, row, score in zip(group.sources, group.targets, group.scores, strict=True):
            choices[source].append((row.tolist(), score))
    expected = 0
    for choice in product(*choices):
        used = [target for row, _ in choice for target in row]
        if len(used) == len(set(used)):
            expected = max(expected, sum(score for _, score in choice))
    selected = assign_divisions(links, assign_links(links, 3, 4), divisions, (3, 4))
    assert sum(group.scores.sum() for group in selected) == pytest.approx(expected)


@pytest.mark.parametrize(
    "convert",
    [np.asarray, list, np.float32, lambda a: a * 2**40, lambda a: da.from_array(a, (2, 40, 50))],
)
def test_division_and_disappearance(convert):
    truth = make_division_film().truth
    tracks = gs.track_objects(convert(shuffle_ids(truth)))
    ids = match_ids(truth, np.asarray(tracks.labels))
    assert tracks.parents == {ids[5]: ids[4], ids[6]: ids[4]}
    events = {(event.frame, event.track, event.kind) for event in tracks.events}
    assert events == {(2, ids[3], "disappears"), (2, ids[4], "divides")}


def test_lazy_series_is_read_once_in_batches():
    truth = make_division_film().truth
    read_sizes = []

    def record_read(block):
        read_sizes.append(block.size)
        return block

    series = da.from_array(truth, (4, 32, 112)).map_blocks(record_read, meta=truth[:0])
    tracks = gs.track_objects(series)
    assert sum(read_sizes) == truth.size
    match_ids(truth, np.asarray(tracks.labels))


@pytest.mark.parametrize(("gap", "track_count"), [(1, 2), (2, 2), (3, 3)])
def test_gap_closing(gap, track_count):
    frames = [{1: (20, 20 + 3 * frame, 6), 2: (44, 80, 6)} for frame in range(8)]
    for disks in frames[3 : 3 + gap]:
        del disks[1]
    tracks = gs.track_objects(shuffle_ids(draw_disks(frames)))
    assert tracks.labels.max() == track_count
    assert not tracks.parents


def test_object_split_on_one_frame_does_not_divide():
    labels = draw_disks([{1: (30, 50, 10)}] * 5)
    labels[2, :, 52:] *= 2
    tracks = gs.track_objects(labels)
    assert (tracks.parents, tracks.labels[:, 30, 45].tolist()) == ({}, [1] * 5)


def test_stage_jump_larger_than_object_distance():
    rng = np.random.default_rng(0)
    centers = np.array(list(product(range(15, 90, 18), repeat=2))) + rng.uniform(-5, 5, (25, 2))
    frames = [
        {label: (*(center + shift), 3.5) for label, center in enumerate(centers, 1)}
        for shift in (0, 1, 23, 24)
    ]
    truth = draw_disks(frames, (128, 128))
    match_ids(truth, gs.track_objects(shuffle_ids(truth)).labels)


def test_spacing_determines_the_nearest_object():
    labels = np.zeros((2, 24, 40, 40), np.uint8)
    labels[0, 10:13, 18:23, 18:23] = 1
    labels[1, 10:13, 18:23, 24:29] = 1  # 6 voxels along X
    labels[1, 14:17, 18:23, 18:23] = 2  # 4 voxels along Z
    for spacing, voxel in [((6, 1, 1), (11, 20, 26)), ((1, 1, 6), (15, 20, 20))]:
        assert gs.track_objects(labels, spacing=spacing).labels[1][voxel] == 1


@pytest.mark.parametrize("frame_count", [1, 3])
def test_empty_series(frame_count, tmp_path):
    tracks = gs.track_objects(np.zeros((frame_count, 8, 8), np.uint8))
    assert (tracks.labels.max(), tracks.parents, tracks.events) == (0, {}, [])
    tracks.write_ctc(tmp_path)
    assert (tmp_path / "res_track.txt").read_text() == ""


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (np.zeros((8, 8), int), {}, "shape"),
        (np.full((2, 8, 8), -1), {}, "negative"),
        (np.full((2, 8, 8), np.nan), {}, "fractional"),
        ([np.zeros((8, 8)), np.zeros((8, 9))], {}, "different shapes"),
        (np.zeros((2, 8, 8), int), {"spacing": (1, 1, 1)}, "spacing"),
        (np.zeros((2, 8, 8), int), {"max_gap": -1}, "max_gap"),
    ],
)
def test_invalid_input(labels, options, message):
    with pytest.raises(gs.InvalidInputError, match=message):
        gs.track_objects(labels, **options)


def test_ctc_layout_splits_tracks_at_gaps(tmp_path):
    labels = make_division_film().truth
    labels[1][labels[1] == 4] = 0
    gs.track_objects(labels).write_ctc(tmp_path / "ctc")
    rows = np.loadtxt(tmp_path / "ctc/res_track.txt", int).tolist()
    assert rows == [
        [1, 0, 5, 0],
        [2, 0, 2, 0],
        [3, 0, 0, 0],
        [4, 3, 5, 6],
        [5, 3, 5, 6],
        [6, 2, 2, 3],
    ]
    for frame in range(6):
        mask = tifffile.imread(tmp_path / f"ctc/mask{frame:03d}.tif")
        assert mask.dtype == np.uint16
        assert set(np.unique(mask)) - {0} == {row[0] for row in rows if row[1] <= frame <= row[2]}
        assert_array_equal(mask > 0, labels[frame] > 0)


def test_ctc_export_replaces_only_an_earlier_export(tmp_path):
    labels = make_division_film().truth
    gs.track_objects(labels).write_ctc(tmp_path)
    tracks = gs.track_objects(labels[:2])
    tracks.write_ctc(tmp_path)
    assert len(list(tmp_path.iterdir())) == 3
    (tmp_path / "notes.txt").write_text("notes")
    with pytest.raises(gs.OverwriteError):
        tracks.write_ctc(tmp_path)
    tracks.write_ctc(tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "notes"


def test_link_to_a_continuing_track_is_a_division():
    spans = {2: (0, 6), 3: (4, 9), 4: (7, 9)}
    edit = plan_link(spans, {4: 2}, 3, 4, 2, iter([8, 9]))
    assert (edit.new_ids, edit.parents) == ({2: 8}, {8: 2, 3: 2, 4: 8})


def test_false_division_is_removed_by_a_cut_and_a_link():
    spans = {2: (0, 3), 3: (4, 9), 4: (4, 5)}
    cut = plan_cut(spans, {3: 2, 4: 2}, 4, 4, iter([]))
    edit = plan_link(spans, cut.parents, 3, 4, 2, iter([]))
    assert (edit.new_ids, edit.parents) == ({3: 2}, {})
