"""Seeds, masks and other label files, on the grid of the image that they annotate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from napari_graphseg.core.sparse_seeds import SparseSeeds
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.annotations import points
from napari_graphseg.io.annotations.alignment import align_annotation
from napari_graphseg.io.annotations.class_ids import get_class_id, normalize_class_name
from napari_graphseg.io.annotations.exif import (
    ORIENTATIONS,
    create_orientation_error,
    find_exif_alignment,
)
from napari_graphseg.io.annotations.label_images import decode_labels, expand_mask_palette
from napari_graphseg.io.annotations.slicer import is_layered_segmentation, merge_layers
from napari_graphseg.io.atomic import StrPath
from napari_graphseg.io.image_file import ImageFile
from napari_graphseg.io.reading import read_as_stored
from napari_graphseg.io.validation import translate_read_errors

_LOSSY_SUFFIXES = (".jpg", ".jpeg")
_ROI_SUFFIXES = (".zip", ".roi")
OUTLINE_SUFFIXES = (*_ROI_SUFFIXES, ".geojson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xls", ".ods")
_LOSSY_MASK_THRESHOLD = 127


@dataclass(frozen=True, eq=False)
class SeedFile:
    """Seeds on an image's grid.

    Attributes
    ----------
    data : ndarray, dask array or SparseSeeds
        Of the image's spatial shape, after a time axis if the seeds differ between frames.
    colors : dict of int to (r, g, b)
        Each label's color in 0..1, if the file is an image of strokes or has a palette.
    class_names : dict of int to str
        Each label's name, color (``"#rrggbb"``) or zero-based class number in the file. Empty if
        the file holds the label ids themselves.
    coordinate_note : str
        How the coordinates of points were interpreted, if not as pixels.
    label_names : dict of int to str
        The names that a 3D Slicer segmentation or an outline file gives to the ids that it states.
    """

    data: Any
    colors: dict[int, tuple[float, ...]] = field(default_factory=dict)
    class_names: dict[int, str] = field(default_factory=dict)
    coordinate_note: str = ""
    label_names: dict[int, str] = field(default_factory=dict)

    @property
    def note(self) -> str:
        """How the coordinates and classes were interpreted, or empty."""
        legend = [f"{label} = {name}" for label, name in sorted(self.class_names.items())]
        return ", ".join(filter(None, [self.coordinate_note, *legend]))


def read_seeds(
    path: StrPath,
    like: ImageFile,
    *,
    axes: str | None = None,
    points_in: str | None = None,
    drawn_on: str | None = None,
    class_ids: Mapping[str, int] | None = None,
) -> SeedFile:
    r"""Read a label image, an image of colored strokes, a CSV of points, ImageJ ROIs or GeoJSON.

    Parameters
    ----------
    path : str or path
        The file. Its suffix selects the format.
    like : ImageFile
        The image that the seeds are for. Flipped, permuted or cropped seeds are aligned with it.
    axes : str, optional
        The `axes` that the image was read with, if any.
    points_in : {"pixels", "units", "lps", "ras"}, optional
        The coordinate system of a table, where it is ambiguous.
    drawn_on : {"upright", "stored"}, optional
        For a photo with an EXIF orientation, the pixels that the seeds were drawn on.
    class_ids : mapping of str to int, optional
        The label id of each class name or stroke color (``"#rrggbb"``). By default the classes
        of this file are numbered from 1.

    Returns
    -------
    SeedFile
        The seeds are its `data`.

    Raises
    ------
    FileFormatError
        If the file is unreadable or ambiguous, or does not fit the image.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "points.csv")
    ...     _ = path.write_text("x,y,class\n0,0,background\n2,1,cell")
    ...     seeds = read_seeds(path, ImageFile(np.zeros((2, 3)), "YX"))
    >>> np.asarray(seeds.data).tolist()
    [[1, 0, 0], [0, 0, 2]]
    >>> seeds.class_names
    {1: 'background', 2: 'cell'}
    """
    _validate_choice("points_in", points_in, points.COORDINATE_SYSTEMS)
    _validate_choice("drawn_on", drawn_on, ORIENTATIONS)
    path = Path(path).expanduser()
    with translate_read_errors(path):
        seeds = _read_label_file(path, like, axes, points_in, drawn_on, is_strokes=True)
        return _renumber_classes(seeds, class_ids) if class_ids else seeds


def read_labels(
    path: StrPath, like: ImageFile, *, axes: str | None = None, drawn_on: str | None = None
) -> Any:
    """Return the array of `read_labeling`."""
    return read_labeling(path, like, axes=axes, drawn_on=drawn_on).data


def read_labeling(
    path: StrPath, like: ImageFile, *, axes: str | None = None, drawn_on: str | None = None
) -> SeedFile:
    """Read a dense labeling, such as a ground truth.

    Unlike in seeds, gray levels are kept, and each outline is one object whatever its class.
    """
    path = Path(path).expanduser()
    with translate_read_errors(path):
        return _read_label_file(path, like, axes, None, drawn_on, is_strokes=False)


def read_map(
    path: StrPath, like: ImageFile, *, axes: str | None = None, drawn_on: str | None = None
) -> Any:
    """Read one value per pixel. A color image gives its alpha or its brightest sample."""
    annotation = _read_aligned(Path(path).expanduser(), like, axes, drawn_on)
    if "S" not in annotation.axes:
        return annotation.data
    brightness, alpha = _split_alpha(annotation.data)
    return brightness if alpha is None else alpha


def read_mask(
    path: StrPath, like: ImageFile, *, axes: str | None = None, drawn_on: str | None = None
) -> Any:
    """Read a mask for an image: true where the file is neither 0, black nor transparent.

    If black is the only color on a transparent background, it is true.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in OUTLINE_SUFFIXES:
        return read_labels(path, like, drawn_on=drawn_on) != 0
    annotation = expand_mask_palette(_read_aligned(path, like, axes, drawn_on))
    values = annotation.data
    if "S" in annotation.axes:
        values, alpha = _split_alpha(values)
        if alpha is not None:
            values = values * (alpha > 0)
            values = values if values.any() else alpha
    if path.suffix.lower() in _LOSSY_SUFFIXES:
        return values > _LOSSY_MASK_THRESHOLD
    return values != 0


def _validate_choice(parameter: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InvalidInputError(
            f"{parameter}={value!r} is not one of {', '.join(choices)}.", parameter=parameter
        )


def _read_label_file(
    path: Path,
    like: ImageFile,
    axes: str | None,
    points_in: str | None,
    drawn_on: str | None,
    *,
    is_strokes: bool,
) -> SeedFile:
    suffix = path.suffix.lower()
    if suffix in points.SUFFIXES:
        table = points.read_points(path, like, points_in, drawn_on)
        shape = tuple(like.sizes[axis] for axis in table.axes)
        seeds = SparseSeeds(table.indices, table.labels, shape)
        return SeedFile(seeds, class_names=table.class_names, coordinate_note=table.note)
    if suffix in OUTLINE_SUFFIXES:
        return _read_outline_file(path, like, drawn_on, by_class=is_strokes)
    if suffix in _WORKBOOK_SUFFIXES:
        raise InvalidInputError("it is a workbook. Save its sheet as CSV.")
    if suffix in _LOSSY_SUFFIXES:
        raise InvalidInputError("JPEG changes values, so it cannot hold labels. Save them as PNG.")
    annotation = _read_aligned(path, like, axes, drawn_on, clear_overlaps=is_strokes)
    labels, stroke_colors = decode_labels(annotation, like, is_strokes=is_strokes)
    if stroke_colors is None:
        colors = [] if annotation.palette is None else annotation.palette[1:, :3].tolist()
        class_names = {}
    else:
        colors = stroke_colors
        class_names = {label: f"#{bytes(color).hex()}" for label, color in enumerate(colors, 1)}
    fractions = [tuple(level / 255 for level in color) for color in colors]
    label_colors = {**dict(enumerate(fractions, 1)), **annotation.label_colors}
    return SeedFile(labels, label_colors, class_names, label_names=dict(annotation.label_names))


def _read_outline_file(
    path: Path, like: ImageFile, drawn_on: str | None, *, by_class: bool
) -> SeedFile:
    # These import shapely and roifile.
    from napari_graphseg.io.annotations.geojson import read_features
    from napari_graphseg.io.annotations.imagej_rois import read_rois
    from napari_graphseg.io.annotations.outlines import assign_label_ids, rasterize_outlines

    is_imagej = path.suffix.lower() in _ROI_SUFFIXES
    outlines = read_rois(path, like) if is_imagej else read_features(path)
    label_ids, class_names = assign_label_ids(outlines, by_class=by_class)
    exif_alignment = None if drawn_on == "upright" else find_exif_alignment(like)
    if exif_alignment is None:
        labels = rasterize_outlines(outlines, label_ids, like)
    elif drawn_on is None:
        raise create_orientation_error()
    else:
        stored_image = ImageFile(np.broadcast_to(0, exif_alignment.source_shape), "YX")
        labels = exif_alignment.apply(rasterize_outlines(outlines, label_ids, stored_image))
    names = {
        key: outline.name for key, outline in zip(label_ids, outlines, strict=True) if outline.name
    }
    return SeedFile(labels, class_names=class_names, label_names={} if class_names else names)


def _read_aligned(
    path: Path,
    like: ImageFile,
    axes: str | None,
    drawn_on: str | None,
    *,
    clear_overlaps: bool = False,
) -> ImageFile:
    with translate_read_errors(path):
        stored = read_as_stored(path)
        if is_layered_segmentation(stored):
            stored = merge_layers(stored, clear_overlaps=clear_overlaps)
        return align_annotation(stored, like, axes, drawn_on)


def _split_alpha(samples: Any) -> tuple[Any, Any]:
    """Return the brightest color sample, and the alpha unless no pixel is transparent."""
    if samples.shape[-1] == 3:
        return samples.max(axis=-1), None
    alpha = samples[..., -1]
    return samples[..., :-1].max(axis=-1), None if alpha.all() else alpha


def _renumber_classes(seeds: SeedFile, class_ids: Mapping[str, int]) -> SeedFile:
    """Give each class its id in `class_ids`. Label ids that the file states are unchanged."""
    class_ids = {normalize_class_name(str(name)): label for name, label in class_ids.items()}
    if not all(isinstance(label, int | np.integer) and label > 0 for label in class_ids.values()):
        raise InvalidInputError(
            f"class_ids has the ids {list(class_ids.values())}, expected positive integers.",
            parameter="class_ids",
        )
    is_sparse = isinstance(seeds.data, SparseSeeds)
    labels = seeds.data.labels if is_sparse else seeds.data
    class_names = seeds.class_names
    if is_sparse and not class_names and "0" in class_ids:
        # The classes are numbered from 0, and this table has no point of class 0.
        class_names = {label: str(label) for label in np.unique(labels).tolist()}
    if not class_names:
        return seeds
    new_ids = {label: get_class_id(name, class_ids) for label, name in class_names.items()}
    old_ids = [0, *sorted(new_ids)]
    lookup = np.array([new_ids.get(label, 0) for label in old_ids])
    labels = lookup.astype(np.min_scalar_type(lookup.max()))[np.searchsorted(old_ids, labels)]
    return replace(
        seeds,
        data=SparseSeeds(seeds.data.points, labels, seeds.data.shape) if is_sparse else labels,
        colors={new_ids[label]: color for label, color in seeds.colors.items()},
        class_names={new_ids[label]: name for label, name in class_names.items()},
    )
