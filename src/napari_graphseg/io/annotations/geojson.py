"""Read GeoJSON features in pixel coordinates, with QuPath's planes and classifications."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import shapely.geometry

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.io.annotations.outlines import Outline
from napari_graphseg.io.validation import translate_decoder_errors

LABEL_PROPERTY = "label"


def read_features(path: Path) -> list[Outline]:
    """Read a FeatureCollection, a list of features, one feature or one geometry."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InvalidInputError("its encoding is not UTF-8, which GeoJSON requires.") from error
    # The features are untyped JSON, so any error in converting them is one of the file.
    with translate_decoder_errors():
        document = json.loads(text)
        features = document if isinstance(document, list) else document.get("features", [document])
        return [
            _convert_feature(feature) for feature in features if feature.get("geometry", feature)
        ]


def _convert_feature(feature: Mapping[str, Any]) -> Outline:
    geometry = feature.get("geometry", feature)
    properties = feature.get("properties") or {}
    classification = properties.get("classification") or ""
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    name = str(properties.get("name") or "")
    plane = geometry.get("plane", {})  # QuPath omits the first plane.
    return Outline(
        shapely.geometry.shape(geometry),
        {"Z": int(plane.get("z", 0)), "T": int(plane.get("t", 0))},
        _get_label_id(properties),
        name,
        str(classification) or name,
    )


def _get_label_id(properties: Mapping[str, Any]) -> int | None:
    measurements = properties.get("measurements")
    for container in (properties, measurements):
        value = container.get(LABEL_PROPERTY) if isinstance(container, dict) else None
        if isinstance(value, int | float) and float(value).is_integer():
            return int(value)
    return None
