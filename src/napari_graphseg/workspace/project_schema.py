"""The keys of the project format, their mapping to attributes, and the migrations.

Each mapping goes from a stored key, which never changes within a version, to the name of an
attribute, which may be renamed freely. docs/saved-work.md specifies the format.
"""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_graphseg.core.chunked_arrays import ChunkedArray, DuckArray
from napari_graphseg.errors import FileFormatError
from napari_graphseg.workspace.checksums import ChecksumKind
from napari_graphseg.workspace.image_reference import ImageReference
from napari_graphseg.workspace.label_names import decode_names, encode_names
from napari_graphseg.workspace.lineage import Lineage
from napari_graphseg.workspace.roi import RoiPolygon
from napari_graphseg.workspace.source import NO_UNIT, Source
from napari_graphseg.workspace.work import Work

if TYPE_CHECKING:
    from napari_graphseg.models import Model

VERSION = 2

LABEL_ARRAY_KEYS = {
    "seeds": "seeds",
    "carried": "propagated_seeds",
    "corrections": "corrections",
    "kept": "committed",
    "mask": "mask",
    "found": "found_objects",
}
_WORK_KEYS = {
    "method": "method",
    "slice_axis": "slice_axis",
    "background": "background",
    "unpainted_background": "allows_unpainted_background",
}
_NAME_KEYS = {"seed_names": "seed_names", "kept_names": "committed_names"}
_SOURCE_KEYS = {"roles": "roles", "unit": "unit", "segmented_count": "segmented_count"}
_REFERENCE_KEYS = {
    "name": "name",
    "checksum": "checksum",
    "path": "path",
    "relative_path": "relative_path",
    "in_file": "in_file",
    "axes": "axes",
    "series": "series",
    "level": "level",
    "channel": "channel",
}
_MODEL_KEY = "model"
_VERSION_1_MAX_FULL_CHECKSUM_SIZE = 1 << 26

Header = dict[str, Any]


def get_image_key(index: int) -> str:
    """Return the key of the embedded pixels of entry `index` of ``images``."""
    return f"image_{index}"


def encode_header(
    work: Work, references: Sequence[ImageReference], view: Mapping[str, Any]
) -> Header:
    """Convert everything in a project but its arrays to JSON types."""
    return {
        "version": VERSION,
        "images": [_encode_reference(reference) for reference in references],
        **_encode_attributes(work.source, _SOURCE_KEYS),
        "spacing": [float(step) for step in work.source.spacing],
        **_encode_attributes(work, _WORK_KEYS),
        **{key: encode_names(getattr(work, name)) for key, name in _NAME_KEYS.items()},
        "options": dict(work.options),
        "lineage": work.lineage.encode(),
        "time_unit": work.source.time_unit,
        "object_classes": sorted(work.object_classes.items()),
        "array_options": list(work.arrays),
        "region": [{"axes": polygon.axes, "corners": polygon.corners} for polygon in work.region],
        "view": dict(view),
    }


def encode_arrays(work: Work) -> dict[str, ChunkedArray]:
    """Map stored keys to the label arrays and array options of `work`."""
    arrays = _encode_attributes(work, LABEL_ARRAY_KEYS)
    arrays |= {_get_option_key(name): array for name, array in work.arrays.items()}
    if work.model is not None:
        arrays[_MODEL_KEY] = np.frombuffer(work.model.to_bytes(), np.uint8)
    return {key: array for key, array in arrays.items() if array is not None}


def decode_references(header: Header) -> list[ImageReference]:
    """Read the image references from a header of the current version."""
    return [
        ImageReference(
            shape=tuple(entry["shape"]),
            checksum_kind=ChecksumKind(entry["checksum_kind"]),
            **_decode_attributes(entry, _REFERENCE_KEYS),
        )
        for entry in header["images"]
    ]


def decode_work(
    header: Header, arrays: Mapping[str, DuckArray], images: Sequence[ChunkedArray]
) -> Work:
    """Build the `Work` of a header of the current version."""
    source = Source(
        arrays=tuple(images),
        names=tuple(entry["name"] for entry in header["images"]),
        spacing=tuple(header["spacing"]),
        time_unit=header.get("time_unit", ""),
        **_decode_attributes(header, _SOURCE_KEYS),
    )
    names: dict[str, Any] = {
        name: decode_names(header.get(key, {})) for key, name in _NAME_KEYS.items()
    }
    return Work(
        source=source,
        options=dict(header["options"]),
        lineage=Lineage.decode(header.get("lineage", {})),
        object_classes={int(key): int(label) for key, label in header.get("object_classes", ())},
        model=_decode_model(arrays[_MODEL_KEY]) if _MODEL_KEY in arrays else None,
        arrays={name: arrays[_get_option_key(name)] for name in header["array_options"]},
        region=tuple(
            RoiPolygon(tuple(polygon["axes"]), tuple(map(tuple, polygon["corners"])))
            for polygon in header["region"]
        ),
        **{name: arrays[key] for key, name in LABEL_ARRAY_KEYS.items() if key in arrays},
        **_decode_attributes(header, _WORK_KEYS),
        **names,
    )


def migrate_header(header: Header, path: Path) -> Header:
    """Convert the header of the project at `path` to the current version."""
    version = header["version"]
    if version not in range(1, VERSION + 1):
        raise FileFormatError(
            f"Cannot read {path}: its format is version {version}, and this GraphSeg reads "
            f"versions 1 to {VERSION}. Update napari-graphseg."
        )
    for migrate in _MIGRATIONS[version - 1 :]:
        header = migrate(header)
    return header


def _migrate_version_1(header: Header) -> Header:
    images = []
    for entry in header["images"]:
        is_sampled = prod(entry["shape"]) > _VERSION_1_MAX_FULL_CHECKSUM_SIZE
        images.append(
            entry | {"checksum_kind": "sampled" if is_sampled else "full", "series": None}
        )
    unit = NO_UNIT if header["unit"] == "pixel" else header["unit"]
    return header | {
        "version": 2,
        "images": images,
        "unit": unit,
        "segmented_count": None,
        "unpainted_background": False,
    }


_MIGRATIONS: list[Callable[[Header], Header]] = [_migrate_version_1]
"""Element N converts version N + 1 to version N + 2."""


def _decode_model(data: DuckArray) -> "Model":
    from napari_graphseg.models import Model  # defers importing numba

    return Model.from_bytes(np.asarray(data).tobytes())


def _get_option_key(name: str) -> str:
    return f"option_{name}"


def _encode_reference(reference: ImageReference) -> dict[str, Any]:
    return {
        "shape": reference.shape,
        "checksum_kind": reference.checksum_kind.value,
        **_encode_attributes(reference, _REFERENCE_KEYS),
    }


def _encode_attributes(instance: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(instance, name) for key, name in keys.items()}


def _decode_attributes(stored: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    return {name: stored[key] for key, name in keys.items()}
