"""The interface of a seeded method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar, Protocol

from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import Result
from napari_graphseg.options import Options

if TYPE_CHECKING:  # these import numba, and listing the methods must not
    from napari_graphseg.graph.image import NormalizedImage
    from napari_graphseg.graph.seeds import NodeSeeds

Segmenter = Callable[["NodeSeeds", ProgressCallback], Result]
"""Labels the pixels of one image with the label indices 1..K. `Session` maps them to label ids."""

BACKGROUND_ID = 1
"""The seed id that marks the background, in the methods that distinguish one."""

_BYTES_PER_CHANNEL = 12  # per pixel: float32 copies during normalization and filtering


class SegmenterFactory(Protocol):
    """The function that `Method.module` names."""

    def __call__(self, image: "NormalizedImage", options: Options, /) -> Segmenter:
        """Do the work that does not depend on the seeds."""


@dataclass(frozen=True)
class MethodCapabilities:
    """What a method can do with particular options. Front ends query this, and name no option.

    Attributes
    ----------
    requires_seeds : bool
        False if the options can supply labels without any seed.
    has_expensive_setup : bool
        Whether `Session.prepare` takes seconds at any image size, and so should start early.
    supports_blockwise : bool
        Whether an image that exceeds the memory budget can be processed in blocks.
    supports_downsampling : bool
        Whether a downsampled image gives a faster preview. See `Method.get_preview_options`.
    supports_unpainted_background : bool
        Whether strokes on objects are enough, with none on the background.
    """

    requires_seeds: bool = True
    has_expensive_setup: bool = False
    supports_blockwise: bool = False
    supports_downsampling: bool = True
    supports_unpainted_background: bool = False


@dataclass(frozen=True)
class MethodSpec:
    """The registry entry of a seeded or automatic method. Its code is imported at first use.

    Attributes
    ----------
    name, title, summary : str
        The value of the `method` argument, the label in the widget, and a one-line description.
    options : type
        The subclass of `Options` that declares the method's options.
    module : str
        The module that implements the method.
    bytes_per_pixel : int
        The peak memory, excluding the image's channels.
    bytes_per_voxel : int, optional
        The peak memory in 3D, if it differs from `bytes_per_pixel`.
    """

    name: str
    title: str
    summary: str
    options: type[Options]
    module: str
    bytes_per_pixel: int
    bytes_per_voxel: int | None = None

    def estimate_bytes_per_pixel(self, image: "NormalizedImage") -> int:
        """Return the peak memory for each pixel of `image`, including its channels."""
        method_bytes = self.bytes_per_pixel
        if image.ndim == 3 and self.bytes_per_voxel:
            method_bytes = self.bytes_per_voxel
        return method_bytes + _BYTES_PER_CHANNEL * image.channel_count


@dataclass(frozen=True)
class Method(MethodSpec):
    """A seeded method.

    Attributes
    ----------
    module : str
        The module that defines ``prepare(image, options)``, a `SegmenterFactory`. The form
        ``"module:function"`` selects a function with another name.
    blockwise_module : str, optional
        The module that defines ``BACKEND``, a `napari_graphseg.blockwise.backend.BlockwiseBackend`.
    """

    blockwise_module: str | None = None
    blockwise_restriction: ClassVar[str] = "These options are not supported block by block."
    """The explanation for options whose capabilities exclude blockwise jobs."""

    def get_capabilities(self, options: Mapping[str, object]) -> MethodCapabilities:
        """Return the capabilities for the keyword arguments `options`, array options included.

        The values are not validated, and no array is read.

        Examples
        --------
        >>> from napari_graphseg.methods import METHODS
        >>> METHODS["graph-cut"].get_capabilities({}).supports_blockwise
        False
        >>> METHODS["adaptive"].get_capabilities({"sam": True}).has_expensive_setup
        True
        """
        return MethodCapabilities(supports_blockwise=self.blockwise_module is not None)

    def get_preview_options(self, options: Mapping[str, object]) -> dict[str, object]:
        """Return the closest options to `options` that support downsampling."""
        return dict(options)

    def select_variant(self, options: Options) -> "Method":
        """Return the entry whose modules and memory estimate apply to `options`."""
        return self

    def prepare(self, image: "NormalizedImage", options: Options) -> Segmenter:
        """Import the implementation, and do the work that does not depend on the seeds."""
        module_name, _, function_name = self.module.partition(":")
        module = import_module(module_name, __package__)
        factory: SegmenterFactory = getattr(module, function_name or "prepare")
        return factory(image, options)
