"""The encoder and decoder, run by ONNX Runtime on one plane at a time."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage as ndi

from napari_graphseg.core.parallel import get_thread_count

WEIGHTS_DIRECTORY = Path(__file__).with_name("weights")
OBJECT_NETWORK = "objects"
"""The network whose mask is the objects under the strokes."""
CLASS_NETWORK = "classes"
"""The network whose mask is the strokes' whole class."""
STRIDE = 32
"""The multiple to which the sides of the network's input are padded."""
_MIN_SCALE = 1e-4  # so that a constant window is not amplified
MAX_CONSTANT_RANGE = 1e-5  # more than the rounding of the resampling
_CONSTANT_FOOTPRINT = 7  # cells; it covers the edge of a constant area too
_CONSTANT_WEIGHT = 1e-3
MASK, BOUNDARY, DEPTH = range(3)
"""The channels of the decoder's output."""


@dataclass(frozen=True)
class Standardization:
    """The per-channel `mean` and the joint root mean square `scale` of the network's input."""

    mean: tuple[float, ...]
    scale: float

    @classmethod
    def from_values(cls, values: np.ndarray) -> "Standardization":
        """Measure (3, ...) values. Constant areas, such as padding, count for almost nothing."""
        is_constant = (
            ndi.morphological_gradient(values[0], (3,) * (values.ndim - 1)) < MAX_CONSTANT_RANGE
        )
        is_near = ndi.maximum_filter(is_constant, _CONSTANT_FOOTPRINT)
        weights = np.where(is_near, _CONSTANT_WEIGHT, 1).ravel()
        rows = values.reshape(len(values), -1)
        mean = np.average(rows, axis=1, weights=weights)
        variance = np.average(np.square(rows - mean[:, None]).mean(axis=0), weights=weights)
        return cls(tuple(mean.tolist()), max(float(np.sqrt(variance)), _MIN_SCALE))

    def apply_to(self, values: np.ndarray) -> np.ndarray:
        """Standardize (3, ...) values, and compress their outliers."""
        mean = np.array(self.mean, np.float32).reshape(-1, *[1] * (values.ndim - 1))
        values = (values - mean) / np.float32(self.scale)
        # This is arcsinh, which NumPy vectorizes only with AVX-512.
        magnitude = np.sqrt(np.square(values) + 1)
        magnitude += np.abs(values)
        return np.asarray(np.copysign(np.log(magnitude, out=magnitude), values, out=magnitude))


@dataclass(frozen=True, eq=False)
class Features:
    """The output of a `network`'s encoder, for an input of `shape` cells.

    The `tensors` are (1, rows, columns, C) uint8, by name. The input was padded to `STRIDE`.
    """

    network: str
    tensors: dict[str, np.ndarray]
    shape: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        """The memory that the tensors take."""
        return sum(tensor.nbytes for tensor in self.tensors.values())

    def sample_tensor(self, name: str, cells: Sequence[np.ndarray]) -> np.ndarray:
        """Gather the (N, C) float32 vectors at N `cells`, given as an index array for each axis."""
        tensor = self.tensors[name][0]
        stride = (self.shape[0] + -self.shape[0] % STRIDE) // len(tensor)
        scale, zero_point = _load_quantization(self.network)[name]
        return np.asarray((tensor[*(index // stride for index in cells)] - zero_point) * scale)


def encode_image(values: np.ndarray, network: str) -> Features:
    """Compute the features of standardized (3, M, N) values."""
    tensors = _run_stage(network, "encoder", {"image": _pad_to_stride(values, "edge")})
    return Features(network, tensors, values.shape[1:])


def decode_edges(features: Features) -> np.ndarray:
    """Compute the (1, M, N) logits that a boundary lies at each cell, whatever the strokes."""
    logits = _run_stage(features.network, "edges", features.tensors)["edges"]
    return _remove_padding(logits, features.shape)


def decode_features(
    features: Features,
    prototypes: dict[str, np.ndarray],
    strokes: np.ndarray | None,
) -> np.ndarray:
    """Compute the (3, M, N) logits `MASK`, `BOUNDARY` and `DEPTH`.

    Parameters
    ----------
    prototypes : dict
        From `fit_prototypes`, on this image or another.
    strokes : (2, M, N) ndarray of bool or None
        The cells under positive and under negative strokes, if the window has any.
    """
    if strokes is None:
        strokes = np.zeros((2, *features.shape), bool)
    tensors = features.tensors | prototypes
    tensors["strokes"] = _pad_to_stride(strokes, "constant")
    tensors["is_semantic"] = np.array([features.network == CLASS_NETWORK], np.float32)
    logits = _run_stage(features.network, "decoder", tensors)["logits"]
    return _remove_padding(logits, features.shape)


def _pad_to_stride(values: np.ndarray, mode: Any) -> np.ndarray:
    """Pad (C, M, N) values to a multiple of the stride, as a float32 batch of one."""
    padding = [(0, 0), *((0, -length % STRIDE) for length in values.shape[1:])]
    return np.ascontiguousarray(np.pad(values, padding, mode), np.float32)[None]


def _remove_padding(batch: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Invert `_pad_to_stride` for values of `shape` cells."""
    return batch[0, :, : shape[0], : shape[1]]


def _run_stage(network: str, stage: str, tensors: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Run a stage on those of `tensors` that it needs, and return its outputs by name."""
    session = _load_session(network, stage)
    outputs = session.run(None, {node.name: tensors[node.name] for node in session.get_inputs()})
    return {node.name: each for node, each in zip(session.get_outputs(), outputs, strict=True)}


@cache
def _load_quantization(network: str) -> dict[str, np.ndarray]:
    """Read the scale and zero point of each of the encoder's outputs."""
    metadata = _load_session(network, "encoder").get_modelmeta().custom_metadata_map
    return {name: np.array(json.loads(text), np.float32) for name, text in metadata.items()}


@cache
def _load_session(network: str, stage: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_thread_count()
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    path = WEIGHTS_DIRECTORY / network / f"{stage}.onnx"
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
