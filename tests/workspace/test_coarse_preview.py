from numpy.testing import assert_array_equal

from napari_graphseg.core.bounding_box import BoundingBox
from napari_graphseg.workspace import coarse_preview
from napari_graphseg.workspace.session_cache import SessionCache


def test_coarse_preview_retains_exact_labels_away_from_new_stroke(monkeypatch, disks, make_work):
    monkeypatch.setattr(coarse_preview, "MAX_COARSE_PIXELS", 1200)
    box = BoundingBox.from_shape(disks.image.shape)
    base_request = make_work(disks.image, disks.seeds * (disks.seeds < 4)).create_request(box)
    request = make_work(disks.image, disks.seeds).create_request(box)
    base_labels = SessionCache().solve(base_request).labels
    labels = coarse_preview.CoarsePreviewSolver().solve_coarse(request, (base_request, base_labels))
    assert_array_equal(labels[:, :60], disks.truth[:, :60])
    assert (labels[disks.truth == 4] == 4).mean() > 0.85
