"""``instances=True``: every object under its own id, and its corrections."""

import numpy as np
import pytest
from example_images import RADIUS, assert_same_objects, draw_field, make_field, paint_dab
from scipy import ndimage as ndi
from synthetic_images import draw_balls, make_honeycomb

import napari_graphseg as gs
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.examples.strokes import split_strokes

FIELD, CENTERS = make_field()


@pytest.fixture(scope="module")
def result():
    return gs.segment(FIELD.image, FIELD.seeds, instances=True)


def get_ids(labels, centers):
    return np.asarray(labels)[tuple(np.transpose(centers))].tolist()


def test_every_object_gets_a_consecutive_id(result):
    assert_same_objects(FIELD.truth, result.labels)
    objects = result.objects
    assert objects.ids.tolist() == list(range(1, 13))
    assert get_ids(result.labels, objects.points) == objects.ids.tolist()
    assert objects.class_by_id == dict.fromkeys(range(1, 13), 2)
    assert result.confidence[result.labels > 0].mean() > 0.8


def test_touching_objects_are_separated():
    centers = [(24, 24), (24, 100), (64, 30), (64, 50), (70, 90), (88, 97)]
    field = draw_field((112, 128), centers)
    assert ndi.label(field.truth > 0)[1] == 4
    assert_same_objects(field.truth, gs.segment(field.image, field.seeds, instances=True).labels)


def test_confluent_cells_need_no_background_stroke():
    cells = make_honeycomb(side=132, cells_per_side=4)
    seeds = 2 * np.isin(cells.seeds, (6, 11)).astype(np.uint8)
    labels = gs.segment(cells.image, seeds, instances=True).labels
    # A corner cell has a membrane on only two sides, so it may be taken for the background.
    is_scored = (cells.truth > 0) & ~np.isin(cells.truth, (1, 4, 13, 16))
    core_ids = labels[ndi.binary_erosion(is_scored, iterations=3, border_value=1)]
    assert_same_objects(cells.truth * is_scored, labels * np.isin(labels, core_ids))


def test_volume_with_strokes_on_two_slices_of_one_object():
    centers = [(10, 16, 11), (10, 16, 50), (21, 18, 30)]
    field = draw_field((32, 32, 64), centers, radius=8)
    paint_dab(field.seeds, (13, 16, 11), 2)
    assert_same_objects(field.truth, gs.segment(field.image, field.seeds, instances=True).labels)


@pytest.mark.parametrize("background_id", [1, 0])
def test_each_object_gets_the_class_of_its_examples(background_id):
    is_dark = np.arange(12) % 2 == 1
    image = np.where(np.isin(FIELD.truth, 1 + np.flatnonzero(is_dark)), -FIELD.image, FIELD.image)
    seeds = np.where(FIELD.seeds == 1, background_id, FIELD.seeds)
    paint_dab(seeds, CENTERS[1], 7)
    result = gs.segment(image, seeds, instances=True)
    assert_same_objects(FIELD.truth, result.labels)
    classes = [result.objects.class_by_id[each] for each in get_ids(result.labels, CENTERS)]
    assert classes == np.where(is_dark, 7, 2).tolist()


def test_corrections_add_and_remove_objects_and_keep_other_ids():
    image = FIELD.image.copy()
    image[FIELD.truth == 6] -= 1.6
    session = gs.Session(image, instances=True)
    seeds = FIELD.seeds.copy()
    paint_dab(seeds, CENTERS[5], 1)
    initial_ids = get_ids(session.segment(seeds).labels, CENTERS)
    assert [index for index, each in enumerate(initial_ids) if not each] == [5]

    paint_dab(seeds, CENTERS[5], 2)
    added = session.segment(seeds).labels
    assert_same_objects(FIELD.truth, added)
    assert get_ids(added, CENTERS) == [*initial_ids[:5], 12, *initial_ids[6:]]

    paint_dab(seeds, CENTERS[5], 1)
    removed = session.segment(seeds).labels
    assert get_ids(removed, CENTERS) == initial_ids
    assert not removed[FIELD.truth == 6].any()


def test_a_background_stroke_teaches_which_objects_are_false():
    image = np.stack([FIELD.image, FIELD.image * np.isin(FIELD.truth, (5, 7, 12))], axis=-1)
    seeds = FIELD.seeds.copy()
    paint_dab(seeds, CENTERS[4], 1)
    labels = gs.segment(image, seeds, instances=True, channel_axis=-1).labels
    assert_same_objects(np.where(np.isin(FIELD.truth, (5, 7, 12)), 0, FIELD.truth), labels)


@pytest.mark.parametrize("correction", ["a stroke in each", "a cut"])
def test_strokes_split_a_merged_pair(correction):
    pair = [(64, 54), (64, 66)]
    field = draw_field((96, 128), [(24, 24), (24, 100), *pair])
    session = gs.Session(field.image, instances=True)
    initial = session.segment(field.seeds)
    assert len(initial.objects) == 3
    if correction == "a cut":
        field.seeds[50:79, 60] = 1
    else:
        paint_dab(field.seeds, (64, 52), 2)
        paint_dab(field.seeds, (64, 68), 2)
    labels = session.segment(field.seeds).labels
    assert sorted(get_ids(labels, pair)) == [3, 4]
    assert labels.max() == 4


def test_committed_objects_are_examples_and_keep_their_ids():
    committed = np.where(FIELD.truth == 3, 20, 0)
    known = gs.KnownObjects(committed, {20: 5})
    result = gs.Session(FIELD.image, instances=True).segment(FIELD.seeds == 1, known=known)
    assert_same_objects(np.where(committed, 0, FIELD.truth), result.labels)
    assert result.objects.class_by_id == dict.fromkeys(range(21, 32), 5)


def test_objects_that_the_border_truncates_do_not_set_the_scale():
    field = draw_field((96, 128), [(24, 24), (24, 100), (64, 64), (70, -6), (70, 133)])
    model = gs.fit(field.image, field.truth.astype(bool) * 2, instances=True)
    assert model.examples.thickness == pytest.approx(2 * RADIUS, rel=0.2)


def test_background_stroke_through_a_large_object_removes_it():
    field = draw_field((96, 160), [(24, 24), (24, 100)])
    is_large = draw_balls((96, 160), [(64, 130)], 2 * RADIUS) > 1
    field.seeds[63:66, 130 - RADIUS : 130 + RADIUS] = 1
    image = field.image + ndi.gaussian_filter(is_large * 1.0, 1)
    assert_same_objects(field.truth, gs.segment(image, field.seeds, instances=True).labels)


def test_previous_labels_supply_the_ids():
    known = gs.KnownObjects(previous=FIELD.truth * 3)
    labels = gs.Session(FIELD.image, instances=True).segment(FIELD.seeds, known=known).labels
    assert get_ids(labels, CENTERS) == list(range(3, 37, 3))


@pytest.mark.parametrize(
    ("options", "expected_ids"),
    [
        ({"min_size": 800}, [4]),
        ({"max_size": 800}, [1, 2, 3]),
        ({"exclude_border": True}, [1, 2, 4]),
        ({"mask": np.indices((96, 128))[1] < 50}, [1, 3]),
    ],
)
def test_options_filter_the_objects(options, expected_ids):
    field = draw_field((96, 128), [(24, 24), (24, 100), (64, 5)])
    is_large = draw_balls((96, 128), [(64, 80)], 1.7 * RADIUS) > 1
    truth = np.where(is_large, 4, field.truth)
    image = field.image + ndi.gaussian_filter(is_large * 1.0, 1)
    labels = gs.segment(image, field.seeds, instances=True, **options).labels
    assert_same_objects(truth * np.isin(truth, expected_ids), labels)


def test_singleton_axes_are_restored(result):
    expanded = gs.segment(FIELD.image[None], FIELD.seeds[None], instances=True)
    np.testing.assert_array_equal(expanded.labels, result.labels[None])
    np.testing.assert_array_equal(expanded.objects.points[:, 1:], result.objects.points)


def test_objects_that_cross_block_faces_keep_one_id(result):
    blockwise = gs.segment(FIELD.image, FIELD.seeds, instances=True, memory="2MB")
    assert blockwise.diagnostics["block_count"] >= 4
    assert blockwise.labels.dtype == np.int32
    assert_same_objects(result.labels, blockwise.labels, min_iou=0.85)
    assert get_ids(blockwise.labels, blockwise.objects.points) == list(range(1, 13))


def test_blockwise_job_uses_committed_objects_and_previous_ids(result):
    committed = np.where(result.labels == 1, 50, 0)
    previous = np.where(result.labels > 0, result.labels + 100, 0)
    known = gs.KnownObjects(committed, {50: 7}, previous)
    session = gs.Session(FIELD.image, instances=True, memory="2MB")
    blockwise = session.segment(FIELD.seeds == 1, known=known)
    assert blockwise.objects.class_by_id == dict.fromkeys(range(102, 113), 7)
    assert not blockwise.labels.compute()[committed > 0].any()
    assert get_ids(blockwise.labels, result.objects.points[1:]) == list(range(102, 113))


@pytest.mark.parametrize(
    ("seeds", "options", "message"),
    [
        (FIELD.seeds == 1, {}, "label 1 is the background"),
        (FIELD.seeds * 0, {}, "no example"),
        (FIELD.seeds, {"min_size": 9, "max_size": 8}, "min_size=9 exceeds max_size=8"),
        (FIELD.seeds, {"prior": FIELD.truth}, "cannot be combined with a prior"),
    ],
)
def test_invalid_input_names_the_cause(seeds, options, message):
    with pytest.raises(gs.InvalidInputError, match=message):
        gs.segment(FIELD.image, seeds, instances=True, **options)


@pytest.mark.parametrize("shape", [(20, 30), (6, 7, 8)])
def test_strokes_are_the_connected_components_of_each_label(shape):
    seeds = np.random.default_rng(0).choice(3, shape, p=(0.8, 0.1, 0.1))
    points = SeedPoints(np.argwhere(seeds), seeds[seeds > 0], np.arange(3), False)
    expected = set()
    for label in (1, 2):
        components, count = ndi.label(seeds == label, np.ones((3,) * len(shape)))
        expected |= {(label, np.argwhere(components == k + 1).tobytes()) for k in range(count)}
    assert {(each.label_id, each.points.tobytes()) for each in split_strokes(points)} == expected
