"""The file format of a model: a ZIP archive of a JSON header and NumPy arrays without pickles.

docs/models.md specifies it. The stored keys never change within a version.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from napari_graphseg.errors import FileFormatError
from napari_graphseg.methods.examples.example_set import ExampleSet
from napari_graphseg.methods.examples.options import ExampleOptions
from napari_graphseg.methods.examples.patches import ExamplePatch
from napari_graphseg.methods.examples.signature import SIGNATURE_SHAPE, Signature
from napari_graphseg.models.acquisition import Acquisition
from napari_graphseg.network.channels import INPUT_CHANNEL_COUNT

VERSION = 1
_HEADER_NAME = "graphseg-model.json"
_MAX_DECODED_BYTES = 1 << 30  # far above a model of a hundred painted images
_DECODING_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,  # zipfile's error for the encryption flag and for an unknown compression
    TypeError,
    ValueError,
)

ModelFields = tuple[ExampleSet, Acquisition, ExampleOptions, Mapping[int, str]]


def encode_archive(
    examples: ExampleSet,
    acquisition: Acquisition,
    options: ExampleOptions,
    class_names: Mapping[int, str],
) -> bytes:
    """Encode the fields of a model. Equal models give equal bytes."""
    header = {
        "version": VERSION,
        "instances": bool(options.instances),
        "min_size": options.min_size and int(options.min_size),
        "max_size": options.max_size and int(options.max_size),
        "exclude_border": bool(options.exclude_border),
        "class_names": {int(label_id): name for label_id, name in class_names.items()},
        "ndim": acquisition.ndim,
        "channel_count": acquisition.channel_count,
        "rgb": bool(acquisition.rgb),
        "channel_names": acquisition.channel_names,
        "pixel_size": acquisition.pixel_size,
        "projection": examples.projection.tolist(),
        "thicknesses": examples.thicknesses,
        "sizes": examples.sizes,
        "signatures": [
            {"cell_size": each.cell_size, "values": each.values.tolist()}
            for each in examples.signatures
        ],
        "patches": [
            {"label": patch.label_id, "cell_size": patch.cell_size} for patch in examples.patches
        ],
    }
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        _write_entry(archive, _HEADER_NAME, json.dumps(header).encode())
        for index, patch in enumerate(examples.patches):
            # With channels last, the equal channels of a gray image compress to little.
            values = np.ascontiguousarray(np.moveaxis(patch.values, 0, -1))
            for name, array in (("values", values), ("mask", patch.mask)):
                entry = io.BytesIO()
                np.save(entry, array, allow_pickle=False)
                _write_entry(archive, f"{index}/{name}.npy", entry.getvalue())
    return buffer.getvalue()


def decode_archive(data: bytes, name: str) -> ModelFields:
    """Decode the fields of a model, or raise `FileFormatError` with `name` in its message."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_DECODED_BYTES:
                raise ValueError(f"its content exceeds {_MAX_DECODED_BYTES:,} bytes")
            header = json.loads(archive.read(_HEADER_NAME))
            if header["version"] <= VERSION:
                return _decode_fields(archive, header)
    except _DECODING_ERRORS as error:
        raise FileFormatError(f"{name} is truncated or corrupt: {error}") from error
    raise FileFormatError(
        f"{name} has format version {header['version']}, and this release reads up to {VERSION}. "
        "Upgrade napari-graphseg."
    )


def is_model_file(file: IO[bytes]) -> bool:
    """Return whether `file` is an archive with a model's header."""
    try:
        with zipfile.ZipFile(file) as archive:
            return _HEADER_NAME in archive.namelist()
    except _DECODING_ERRORS:
        return False


def _write_entry(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)  # with a constant date


def _decode_fields(archive: zipfile.ZipFile, header: dict[str, Any]) -> ModelFields:
    examples = ExampleSet(
        np.array(header["projection"], np.float32).reshape(INPUT_CHANNEL_COUNT, -1),
        tuple(_decode_patch(archive, *entry) for entry in enumerate(header["patches"])),
        tuple(map(_parse_positive_number, header["thicknesses"])),
        tuple(map(_parse_positive_number, header["sizes"])),
        tuple(map(_decode_signature, header["signatures"])),
    )
    acquisition = Acquisition(
        int(header["ndim"]),
        int(header["channel_count"]),
        bool(header["rgb"]),
        tuple(map(str, header["channel_names"])),
        None if header["pixel_size"] is None else _parse_positive_number(header["pixel_size"]),
    )
    options = ExampleOptions(
        instances=header["instances"],
        min_size=header["min_size"],
        max_size=header["max_size"],
        exclude_border=header["exclude_border"],
    )
    if not (examples.label_ids and examples.signatures) or (
        options.instances and not examples.sizes
    ):
        raise ValueError("it has no example")
    class_names = {int(label_id): str(name) for label_id, name in header["class_names"].items()}
    return examples, acquisition, options, class_names


def _decode_patch(archive: zipfile.ZipFile, index: int, entry: dict[str, Any]) -> ExamplePatch:
    values, mask = (
        np.load(io.BytesIO(archive.read(f"{index}/{name}.npy")), allow_pickle=False)
        for name in ("values", "mask")
    )
    if mask.ndim != 2 or values.shape != (*mask.shape, INPUT_CHANNEL_COUNT) or not mask.any():
        raise ValueError(f"patch {index} has an invalid shape or no stroke")
    values = np.ascontiguousarray(np.moveaxis(values, -1, 0), np.float16)
    cell_size = _parse_positive_number(entry["cell_size"])
    return ExamplePatch(int(entry["label"]), values, mask.astype(bool), cell_size)


def _decode_signature(entry: dict[str, Any]) -> Signature:
    values = np.array(entry["values"], float).reshape(SIGNATURE_SHAPE)
    return Signature(_parse_positive_number(entry["cell_size"]), values)


def _parse_positive_number(value: float) -> float:
    if not 0 < value < np.inf:
        raise ValueError(f"{value} is not a positive number")
    return float(value)
