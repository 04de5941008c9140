import pytest
from synthetic_images import make_three_disks

from napari_graphseg.workspace.source import Source
from napari_graphseg.workspace.work import Work


@pytest.fixture
def disks():
    return make_three_disks()


@pytest.fixture
def make_work():
    """Return a factory of single-image projects that use the random walker."""

    def create_work(image, seeds, roles=None, spacing=None, **settings):
        roles = roles or "S" * seeds.ndim
        spacing = spacing or (1.0,) * len(roles)
        source = Source(arrays=(image,), names=("cells",), roles=roles, spacing=spacing, unit="µm")
        return Work(source=source, seeds=seeds, **{"method": "random-walker"} | settings)

    return create_work
