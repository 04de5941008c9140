"""Read and write images, labels and seeds. Each format's library is imported on first use."""

from napari_graphseg.io.annotations.seeds import read_mask, read_seeds
from napari_graphseg.io.atomic import validate_no_overlap, write_atomically
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.reading import list_series, read_image
from napari_graphseg.io.writing import write_image, write_labels

__all__ = [
    "ImageFile",
    "list_series",
    "read_image",
    "read_mask",
    "read_seeds",
    "validate_no_overlap",
    "write_atomically",
    "write_image",
    "write_labels",
]
