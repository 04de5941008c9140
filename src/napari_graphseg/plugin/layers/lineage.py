"""The lineage of an image's tracks, which is stored in the metadata of its layer."""

from napari.layers import Image

from napari_graphseg.workspace.lineage import Lineage

LINEAGE_KEY = "graphseg_lineage"


def get_lineage(image: Image) -> Lineage:
    """Return the lineage of `image`, which is empty if nothing was tracked."""
    return image.metadata.get(LINEAGE_KEY) or Lineage()
