"""The adaptive method on generated images with known answers."""

from unittest import mock

import numpy as np
import pytest
from scipy import ndimage as ndi
from synthetic_images import SyntheticImage, add_noise, compute_iou, draw_balls, make_honeycomb

import napari_graphseg as gs
from napari_graphseg.methods.adaptive import region_labels


@pytest.fixture
def spots():
    """Three bright disks, with a stroke on the first and one on the background."""
    truth = draw_balls((160, 160), [(40, 40), (45, 115), (120, 80)], 20)
    seeds = np.zeros_like(truth)
    seeds[39:42, 32:48] = 2
    seeds[79:82, 20:140] = 1
    return SyntheticImage(add_noise(1.0 * (truth > 1), 0.15), seeds, truth)


@pytest.mark.parametrize(
    ("sign", "boundary_type"), [(1, "dark-membranes"), (-1, "bright-membranes")]
)
def test_membranes_separate_cells(sign, boundary_type):
    cells = make_honeycomb(132, 4)
    result = gs.segment(sign * cells.image, cells.seeds)
    assert result.diagnostics["boundary_type"] == boundary_type
    assert boundary_type.replace("-", " ") in result.note
    assert (result.labels != cells.truth)[cells.truth > 0].mean() < 0.01
    boundaries = result.maps["boundaries"]()
    assert boundaries[cells.truth == 0].mean() > 2 * boundaries[cells.truth > 0].mean()


def test_stroke_past_a_membrane_does_not_take_the_next_cell():
    cells = make_honeycomb(160, 4)
    for label in range(1, 13):
        row, column = np.argwhere(cells.seeds == label).mean(axis=0).astype(int)
        length = np.flatnonzero(cells.truth[row:, column] > label)[0] + 3
        cells.seeds[row : row + length, column - 1 : column + 2] = label
    labels = gs.segment(cells.image, cells.seeds).labels
    assert (labels != cells.truth)[(cells.truth > 0) & (cells.seeds == 0)].mean() < 0.02


def test_unpainted_cells_go_to_the_background():
    cells = make_honeycomb(240)
    seeds = 2 * (cells.seeds == 15) + np.isin(cells.seeds, (1, 6, 31, 36))
    labels = gs.segment(cells.image, seeds).labels
    assert compute_iou((labels == 2) & (cells.truth > 0), cells.truth == 15) > 0.95


def test_boundary_and_sigma_override_the_estimates():
    cells = make_honeycomb(100, 3)
    assert (
        "edges, smoothed by 2 px"
        in gs.segment(cells.image, cells.seeds, boundary="edges", sigma=2).note
    )
    with pytest.raises(ValueError, match="dark-membranes"):
        gs.segment(cells.image, cells.seeds, boundary="walls")


def test_many_labels_each_get_their_cell():
    cells = make_honeycomb(144, 6)
    labels = gs.segment(cells.image, cells.seeds).labels
    assert ndi.mean(labels == cells.truth, cells.truth, np.arange(1, 37)).min() > 0.9


def test_lookalikes_are_labeled_only_on_request(spots):
    assert compute_iou(gs.segment(spots.image, spots.seeds).labels == 2, spots.truth == 2) > 0.95
    result = gs.segment(spots.image, spots.seeds, lookalikes=True)
    assert compute_iou(result.labels == 2, spots.truth > 1) > 0.95
    assert result.maps["boundaries"]().shape == spots.truth.shape


@pytest.mark.parametrize("label_id", [1, 7])
@pytest.mark.parametrize("lookalikes", [False, True])
def test_one_label_is_the_object(spots, label_id, lookalikes):
    labels = gs.segment(spots.image, label_id * (spots.seeds == 2), lookalikes=lookalikes).labels
    assert np.unique(labels).tolist() == [0, label_id]
    assert compute_iou(labels > 0, spots.truth > 1 if lookalikes else spots.truth == 2) > 0.95


def test_one_stroke_gives_its_object_in_a_volume():
    truth = draw_balls((40, 48, 80), [(20, 24, 24), (20, 24, 60)], 12)
    seeds = np.zeros_like(truth)
    seeds[20, 23:26, 19:30] = 2
    labels = gs.segment(add_noise(1.0 * (truth > 1), 0.2), seeds).labels
    assert compute_iou(labels == 2, truth == 2) > 0.9


def test_unpainted_background_applies_to_several_labels(spots):
    seeds = 2 * (spots.seeds == 2)
    seeds[119:122, 72:88] = 4
    session = gs.Session(spots.image)
    assert session.segment(seeds).labels.all()
    labels = session.segment(seeds, unpainted_background=True).labels
    assert np.mean(labels == spots.truth * np.isin(spots.truth, (2, 4))) > 0.995
    with pytest.raises(ValueError, match="unpainted_background.*random-walker"):
        gs.segment(spots.image, seeds, "random-walker", unpainted_background=True)


def test_stray_stroke_does_not_leak(spots):
    spots.seeds[39:42, 17:48] = 2
    assert compute_iou(gs.segment(spots.image, spots.seeds).labels == 2, spots.truth == 2) > 0.95


def test_click_adds_only_its_object(spots):
    spots.seeds[120, 80] = 2
    labels = gs.segment(spots.image, spots.seeds).labels
    assert compute_iou(labels == 2, np.isin(spots.truth, (2, 4))) > 0.95


def test_correction_leaves_distant_objects_unchanged():
    truth = draw_balls((200, 300), [(60, 60), (140, 230)], 35)
    seeds = np.zeros_like(truth)
    seeds[59:62, 45:75] = 2
    seeds[np.r_[10:13, 185:188], 20:280] = 1
    session = gs.Session(add_noise(np.array([0.5, 0.5, 0.9, 0.1])[truth], 0.1))
    before = session.segment(seeds).labels
    seeds[139:142, 222:238] = 2
    after = session.segment(seeds).labels
    assert (before[truth == 3] == 1).all()
    assert (after[truth == 3] == 2).mean() > 0.97
    assert (before != after)[:, :170].mean() < 0.002


def test_new_object_solves_only_its_own_window():
    centers = [(50, 50), (50, 350), (350, 50), (350, 350)]
    truth = draw_balls((400, 400), centers, 18)
    seeds = np.zeros_like(truth)
    seeds[199:202, 20:380] = seeds[20:380, 199:202] = 1
    for label, (row, column) in enumerate(centers, 2):
        seeds[row - 1 : row + 2, column - 7 : column + 7] = label
    session = gs.Session(add_noise(1.0 * (truth > 1), 0.15))
    before = session.segment(seeds * (seeds < 5)).labels
    with mock.patch.object(
        region_labels, "solve_problem", wraps=region_labels.solve_problem
    ) as spy:
        after = session.segment(seeds).labels
    assert spy.call_count == 1
    assert compute_iou(after == 5, truth == 5) > 0.95
    assert np.array_equal(after[after != 5], before[after != 5])


@pytest.mark.parametrize("has_background_stroke", [True, False])
def test_window_grows_along_a_line(has_background_stroke):
    rows, columns = np.indices((90, 900))
    is_line = abs(rows - 45 - 15 * np.sin(columns / 60)) < 4
    seeds = 2 * (ndi.binary_erosion(is_line, iterations=2) & (columns < 16))
    seeds[2:5, 10:300] = has_background_stroke
    labels = gs.segment(add_noise(1.0 * is_line, 0.1), seeds).labels
    assert compute_iou(labels == 2, is_line) > 0.85


def test_session_equals_a_fresh_run(spots):
    session = gs.Session(spots.image)
    session.segment(spots.seeds)
    spots.seeds[120, 80] = 3
    expected = gs.segment(spots.image, spots.seeds).labels
    assert np.array_equal(session.segment(spots.seeds).labels, expected)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", [(90, 110), (30, 36, 40)])
def test_single_clicks_find_a_clean_object(shape, sign):
    center = tuple(side // 2 for side in shape)
    truth = draw_balls(shape, [center], min(shape) // 3)
    seeds = np.zeros_like(truth)
    seeds[center] = 2
    seeds[(2,) * len(shape)] = 1
    labels = gs.segment(add_noise(sign * 1.0 * truth, 0.02), seeds).labels
    assert compute_iou(labels == 2, truth == 2) > 0.98


@pytest.mark.parametrize("sign", [1, -1])
def test_thin_winding_line_is_followed(sign):
    rows, columns = np.indices((200, 260))
    is_line = abs(rows - 100 - 45 * np.sin(columns / 35)) < 4
    seeds = np.zeros(is_line.shape, np.uint8)
    seeds[np.r_[10:13, 185:188], 20:240] = 1
    seeds[ndi.binary_erosion(is_line, iterations=2) & (abs(columns - 130) < 30)] = 2
    image = add_noise(sign * ndi.gaussian_filter(1.0 * is_line, 0.7), 0.1)
    labels = gs.segment(image, seeds).labels
    assert (labels[is_line] == 2).mean() > 0.9
    assert (labels[ndi.distance_transform_edt(~is_line) > 2] == 2).sum() < 0.05 * is_line.sum()


def test_crowded_nuclei_each_get_their_label():
    centers = np.indices((4, 4)).reshape(2, -1).T * 27 + 30
    truth = draw_balls((220, 220), centers, 12)
    seeds = np.zeros_like(truth)
    seeds[tuple(centers.T)] = np.arange(2, 18)
    seeds[190:193, 30:190] = 1
    labels = gs.segment(add_noise(ndi.gaussian_filter(1.0 * (truth > 1), 1), 0.15), seeds).labels
    assert min(compute_iou(labels == label, truth == label) for label in range(2, 18)) > 0.8


@pytest.mark.parametrize("noise", [0.2, 0.6, 0.9])
def test_noisy_volume_painted_on_one_slice_keeps_its_size(noise):
    truth = draw_balls((40, 48, 48), [(20, 24, 24)], 12)
    seeds = np.zeros_like(truth)
    seeds[20, 23:26, 19:30] = 2
    seeds[20, 3:5, 5:43] = 1
    labels = gs.segment(add_noise(1.0 * (truth == 2), noise), seeds).labels
    assert compute_iou(labels == 2, truth == 2) > 0.9


def test_regions_that_differ_only_in_texture():
    truth = draw_balls((160, 160), [(80, 80)], 45)
    seeds = np.zeros_like(truth)
    seeds[79:82, 60:100] = 2
    seeds[8:11, 20:140] = 1
    image = add_noise(np.zeros(truth.shape), 1) * np.where(truth == 2, 1, 0.25)
    assert compute_iou(gs.segment(image, seeds).labels == 2, truth == 2) > 0.88


@pytest.mark.parametrize("seed", range(6))
def test_small_random_jobs_label_every_reachable_pixel(seed):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(2, 9, 2 + seed % 2))
    mask = rng.random(shape) < (1, 0.7, 0.3)[seed % 3]
    seeds = rng.integers(1, (3, 12)[seed % 4 // 2], shape) * (rng.random(shape) < 0.2)
    seeds.flat[[0, -1]] = 1, 2
    mask.flat[[0, -1]] = True
    is_reachable = ndi.binary_propagation((seeds > 0) & mask, mask=mask)
    for options in ({}, {"lookalikes": True}, {"boundary": "dark-membranes"}):
        result = gs.segment(rng.random(shape), seeds, mask=mask, **options)
        assert np.array_equal(result.labels > 0, is_reachable)
        assert np.isfinite(result.confidence).all()
    labels = gs.segment(rng.random(shape), seeds, mask=mask, unpainted_background=True).labels
    assert np.array_equal(labels[mask & (seeds > 0)], seeds[mask & (seeds > 0)])
    assert not labels[~is_reachable].any()
