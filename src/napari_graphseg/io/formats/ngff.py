"""OME-Zarr (NGFF) metadata. yaozarrs validates it and converts it between versions."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import yaozarrs
from pydantic import ValidationError

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.image_file import UNNAMED

_AXIS_TYPES = {"T": "time", "C": "channel", "Z": "space", "Y": "space", "X": "space"}
_LEGACY_VERSIONS = ("0.1", "0.2", "0.3")


@dataclass(frozen=True)
class PyramidLevel:
    """The path of one array, and its index-to-world transform: ``scale * index + translation``."""

    path: str
    scale: np.ndarray
    translation: np.ndarray


@dataclass(frozen=True)
class Pyramid:
    """A multiscale image, with one letter and one unit for each axis."""

    axes: str
    units: Sequence[str | None]
    levels: Sequence[PyramidLevel]
    version: str = "0.4"


def get_ome_attributes(attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the OME part of a group's attributes, which is under "ome" from version 0.5."""
    nested = attributes.get("ome")
    return nested if isinstance(nested, dict) else attributes


def get_axis_letter(name: str | None) -> str:
    """Return the letter for an axis name or type, or UNNAMED."""
    letter = {"time": "T", "channel": "C"}.get(str(name).lower(), str(name).upper())
    return letter if letter in _AXIS_TYPES else UNNAMED


def parse_pyramid(attributes: Mapping[str, Any]) -> Pyramid:
    """Validate the first multiscale image in a group's attributes, of version 0.1 to 0.6."""
    ome = get_ome_attributes(attributes)
    document: dict[str, Any]
    try:
        # Only the multiscales are validated: faults in display settings do not affect pixels.
        if ome is attributes:
            document = {"multiscales": [_upgrade_legacy_multiscale(ome["multiscales"])]}
        else:
            document = {"ome": {key: ome[key] for key in ("version", "multiscales") if key in ome}}
        with warnings.catch_warnings(action="ignore"):
            model: Any = yaozarrs.validate_ome_object(document)
            model = getattr(model, "ome", model)
            multiscale = yaozarrs.convert_version(model, "0.5").multiscales[0]
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))
        raise InvalidInputError(
            f"its metadata is not valid OME-Zarr 0.1 to 0.6 ({location}: {detail['msg']})."
        ) from error
    except ValueError as error:
        raise InvalidInputError(f"its OME-Zarr metadata is not supported: {error}") from error
    axes = "".join(
        get_axis_letter(axis.type if axis.type in ("time", "channel") else axis.name)
        for axis in multiscale.axes
    )
    levels = [_compose_transforms(dataset, multiscale) for dataset in multiscale.datasets]
    units = [axis.unit for axis in multiscale.axes]
    return Pyramid(axes, units, levels, "0.4" if ome is attributes else ome["version"])


def _upgrade_legacy_multiscale(multiscales: Any) -> Any:
    """Express versions 0.1 to 0.3, which have no transforms and no axis types, as 0.4."""
    if not (isinstance(multiscales, list) and multiscales and isinstance(multiscales[0], dict)):
        raise ValueError("'multiscales' is not a list of objects.")
    multiscale = multiscales[0]
    default_version = "0.4" if "axes" in multiscale else "0.1"
    if multiscale.get("version", default_version) not in _LEGACY_VERSIONS:
        return multiscale
    names = [
        axis.get("name") if isinstance(axis, dict) else axis
        for axis in multiscale.get("axes", "tczyx")
    ]
    identity = [{"type": "scale", "scale": [1] * len(names)}]
    return {
        "version": "0.4",
        "axes": [{"name": name, "type": _AXIS_TYPES.get(get_axis_letter(name))} for name in names],
        "datasets": [
            {"coordinateTransformations": identity} | dataset
            for dataset in multiscale.get("datasets", ())
        ],
    }


def _compose_transforms(dataset: Any, multiscale: Any) -> PyramidLevel:
    scale = np.ones(len(multiscale.axes))
    translation = np.zeros(len(multiscale.axes))
    transforms = (*dataset.coordinateTransformations, *(multiscale.coordinateTransformations or ()))
    for transform in transforms:
        if transform.path is not None:
            raise InvalidInputError("it stores a transform in an array, which is not supported.")
        if transform.type == "scale":
            scale = scale * transform.scale
            translation = translation * transform.scale
        else:
            translation = translation + transform.translation
    return PyramidLevel(dataset.path, scale, translation)


def get_channel_names(attributes: Mapping[str, Any]) -> tuple[str, ...]:
    """Return the channel labels of the "omero" display settings, if every channel has one."""
    match get_ome_attributes(attributes).get("omero"):
        case {"channels": [*channels]} if all(isinstance(entry, dict) for entry in channels):
            names = tuple(str(channel.get("label") or "") for channel in channels)
            return names if all(names) else ()
    return ()


def build_attributes(pyramid: Pyramid, name: str, *, is_labels: bool) -> dict[str, Any]:
    """Return the attributes of an image group, in the version of `pyramid`."""
    axes = [
        {"name": letter.lower(), "type": _AXIS_TYPES[letter]} | ({"unit": unit} if unit else {})
        for letter, unit in zip(pyramid.axes, pyramid.units, strict=True)
    ]
    datasets = []
    for level in pyramid.levels:
        transforms = [{"type": "scale", "scale": level.scale.tolist()}]
        if any(other.translation.any() for other in pyramid.levels):
            transforms.append({"type": "translation", "translation": level.translation.tolist()})
        datasets.append({"path": level.path, "coordinateTransformations": transforms})
    multiscale = {"version": "0.4", "name": name, "axes": axes, "datasets": datasets}
    document: dict[str, Any] = {"multiscales": [multiscale]}
    if is_labels:
        document["image-label"] = {"version": "0.4"}
    model_type = yaozarrs.v04.LabelImage if is_labels else yaozarrs.v04.Image
    with warnings.catch_warnings(action="ignore"):
        model = model_type.model_validate(document)
        if pyramid.version == "0.4":
            return document
        if pyramid.version == "0.5":
            converted: Any = yaozarrs.convert_version(model, "0.5")
        else:
            converted = yaozarrs.convert_version(model, "0.6")
    return {"ome": converted.model_dump(mode="json", by_alias=True, exclude_none=True)}
