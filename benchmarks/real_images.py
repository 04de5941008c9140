"""Real stacks, and images of many channels that are composed of real single-channel ones."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.datasets import read_cases

_STACK_SUITES = ("mri-3d", "neurons-3d", "nuclei-3d")
_CHANNEL_COUNT = 7
_VOLUME_CROP = np.s_[:64, :64, :64]


def iter_real_stacks(directory: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the pixels of each 3D case, and then of the composed volumes."""
    for suite in _STACK_SUITES:
        for case in read_cases(directory, suite):
            yield case.name, case.image
    yield from iter_multichannel_volumes(directory)


def iter_multichannel_volumes(directory: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (Z, Y, X, 7) volumes whose channels are different depths of one real volume."""
    for suite in ("neurons-3d", "nuclei-3d"):
        for case in read_cases(directory, suite):
            yield f"{case.name}, 7 channels", _compose_channels(case.image)[_VOLUME_CROP].copy()


def iter_multichannel_planes(directory: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (Y, X, 7) images whose channels are shifted copies of a 2D suite's first image."""
    for suite in ("cells-em-2d", "nuclei-2d", "tissue-2d"):
        case = next(case for case in read_cases(directory, suite) if case.channel_axis is None)
        yield f"{case.name}, 7 channels", _compose_channels(case.image)


def _compose_channels(image: np.ndarray) -> np.ndarray:
    shifts = np.arange(_CHANNEL_COUNT) * len(image) // _CHANNEL_COUNT
    return np.stack([np.roll(image, shift, axis=0) for shift in shifts], axis=-1)
