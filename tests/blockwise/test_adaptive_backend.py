"""The adaptive method's oversegmentation in blocks."""

import numpy as np
import pytest
from scipy import ndimage as ndi
from synthetic_images import make_ball

import napari_graphseg as gs
from napari_graphseg.blockwise.adaptive import backend, oversegmentation
from napari_graphseg.methods.adaptive import oversegmentation as in_memory


def record_basins(monkeypatch, module):
    calls = []
    merge_regions = module.merge_regions

    def record_call(regions, *arguments):
        calls.append(regions)
        return merge_regions(regions, *arguments)

    monkeypatch.setattr(module, "merge_regions", record_call)
    return calls


@pytest.mark.parametrize(
    ("shape", "memory", "options"),
    [
        ((200, 230), "2.5MB", {}),
        ((1, 40_000), "1MB", {}),
        ((40, 60, 70), "12MB", {"boundary": "dark-membranes"}),
        ((12, 90, 100), "8MB", {"spacing": (5, 1, 1), "mask": True}),
    ],
)
def test_blockwise_basins_equal_in_memory_basins(monkeypatch, shape, memory, options):
    rng = np.random.default_rng(0)
    image = ndi.gaussian_filter(rng.random(shape), 4)
    seeds = np.zeros(shape, np.uint8)
    seeds.flat[[0, -1]] = 1, 2
    if "mask" in options:
        options = options | {
            "mask": (ndi.uniform_filter(rng.random(shape), 5) > 0.47) | (seeds > 0)
        }
    spies = [record_basins(monkeypatch, module) for module in (in_memory, oversegmentation)]
    gs.segment(image, seeds, sigma=1, **options)
    assert gs.segment(image, seeds, sigma=1, memory=memory, **options).labels.npartitions > 3
    expected, actual = (spy[0] for spy in spies)
    assert np.array_equal(actual.sizes, expected.sizes)
    for name in ("colors", "gradients", "centroids"):
        assert np.allclose(getattr(actual, name), getattr(expected, name), atol=1e-2)
    first, second = (g.build_matrix(g.edge_gradients) for g in (actual, expected))
    assert abs(first - second).max() <= 1e-3 * abs(second).max()


@pytest.fixture
def limited_graph(monkeypatch):
    """Make a small budget limit the graph, as a large one does for a large image."""
    monkeypatch.setattr(backend, "_MIN_REGION_COUNT", 0)


@pytest.mark.parametrize("masked", [False, True])
def test_limited_graph_preserves_borders(limited_graph, masked):
    ball = make_ball((300, 340), 0.1)
    mask = (np.indices(ball.image.shape)[1] < 320) | (not masked)
    result = gs.segment(ball.image, ball.seeds, memory="6MB", mask=mask)
    assert result.diagnostics["region_count"] < 1300
    assert np.mean(result.labels.compute() == ball.truth * mask) > 0.995


def test_limited_graph_preserves_a_tube(limited_graph):
    z, y, x = np.ogrid[:32, :48, :240]
    off_axis = np.hypot(z - 12, y - 20 - 10 * np.sin(x / 25))
    image = 0.6 * (off_axis <= 4) + np.random.default_rng(0).normal(0, 0.05, off_axis.shape)
    seeds = np.zeros(image.shape, np.uint8)
    seeds[12, 20, :4] = 2
    seeds[28, 44, 5:60] = 1
    labels = gs.segment(image, seeds, memory="10MB").labels.compute()
    assert (labels[off_axis <= 2] == 2).all()
    assert (labels[off_axis >= 6] == 1).all()


def test_limited_graph_detects_the_boundary_type(limited_graph):
    y, x = np.indices((120, 360))
    image = np.where((y % 30 < 2) | (x % 30 < 2), 0.1, 0.8)
    image += np.random.default_rng(0).normal(0, 0.04, image.shape)
    cells = 1 + y // 30 * 12 + x // 30
    seeds = cells * ((y % 30 == 15) & (abs(x % 30 - 15) < 4))
    result = gs.segment(image, seeds, memory="3MB")
    assert result.diagnostics["boundary_type"] == "dark-membranes"
    assert np.mean((result.labels.compute() == cells)[image > 0.5]) > 0.99


@pytest.mark.parametrize("lookalikes", [False, True])
def test_unpainted_background_equals_the_in_memory_result(lookalikes):
    ball = make_ball((200, 230), 0.1)
    seeds = np.zeros_like(ball.seeds)
    seeds[100, 60:170] = 2
    expected = gs.segment(ball.image, seeds, lookalikes=lookalikes).labels
    actual = gs.segment(ball.image, seeds, lookalikes=lookalikes, memory="3MB").labels.compute()
    assert np.unique(actual).tolist() == [0, 2]
    assert np.mean(actual != expected) < 0.005
