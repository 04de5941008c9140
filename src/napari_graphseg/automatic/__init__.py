"""Segmentation without seeds. Listing the methods loads neither numba nor their implementations."""

from napari_graphseg.automatic.api import auto_seeds, auto_segment
from napari_graphseg.automatic.base import AutomaticMethod
from napari_graphseg.automatic.registry import (
    AUTOMATIC_METHODS,
    DEFAULT_AUTOMATIC_METHOD,
    get_automatic_method,
)

__all__ = [
    "AUTOMATIC_METHODS",
    "DEFAULT_AUTOMATIC_METHOD",
    "AutomaticMethod",
    "auto_seeds",
    "auto_segment",
    "get_automatic_method",
]
