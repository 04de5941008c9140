"""One numbering of class names and stroke colors for all the seed files of a batch."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from napari_graphseg.cli.batch import BatchItem
from napari_graphseg.cli.input_image import InputImage
from napari_graphseg.core.sparse_seeds import SparseSeeds
from napari_graphseg.errors import USER_ERRORS
from napari_graphseg.io.annotations import points
from napari_graphseg.io.annotations.class_ids import assign_class_ids, merge_class_names
from napari_graphseg.io.annotations.seeds import OUTLINE_SUFFIXES
from napari_graphseg.io.reading import read_as_stored
from napari_graphseg.io.registry import PILLOW, TIFF, find_format


def collect_class_ids(arguments: argparse.Namespace, items: Sequence[BatchItem]) -> dict[str, int]:
    """Number the union of the classes, so that a class has one id whichever files lack it."""
    if arguments.class_ids or len({item.inputs["seeds"] for item in items}) < 2:
        return {}
    name_lists = []
    stated_ids: set[int] = set()
    for item in items:
        with suppress(*USER_ERRORS):  # The item reports its error when it runs.
            if _may_name_classes(item.inputs["seeds"]):
                image = InputImage.from_path(item.path, arguments)
                seeds = image.read_seeds(item.inputs["seeds"])
                name_lists.append(list(seeds.class_names.values()))
                if isinstance(seeds.data, SparseSeeds) and not seeds.class_names:
                    stated_ids.update(np.unique(seeds.data.labels).tolist())
    names = merge_class_names(name_lists)
    if "0" in names:
        names += map(str, stated_ids)  # If one table counts from 0, all of them do.
    return assign_class_ids(names)


def _may_name_classes(path: Path) -> bool:
    """Return whether a seed file can be a table, outlines or an image of colored strokes."""
    image_format = find_format(path)
    if image_format is TIFF:
        return "S" in read_as_stored(path, lazy=True).axes
    return image_format is PILLOW or path.suffix.lower() in (*points.SUFFIXES, *OUTLINE_SUFFIXES)
