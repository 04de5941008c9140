"""The interface through which a method supports blockwise jobs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Protocol, TypeVar

from numpy.typing import ArrayLike

from napari_graphseg.blockwise.context import BlockContext
from napari_graphseg.blockwise.planning import ExecutionPlan, ResourceRequirements
from napari_graphseg.core.progress import ProgressCallback
from napari_graphseg.core.result import FoundObjects
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.options import Options

_Options = TypeVar("_Options", bound=Options)


@dataclass(frozen=True)
class BackendReport:
    """A backend's contribution to `Result.note`, `Result.diagnostics` and `Result.objects`."""

    note: str = ""
    diagnostics: Mapping[str, object] = field(default_factory=dict)
    objects: FoundObjects | None = None


class BlockwiseBackend(Protocol[_Options]):
    """One method's blockwise implementation: ``BACKEND`` in its `Method.blockwise_module`."""

    def select_input(self, options: _Options) -> tuple[ArrayLike | None, _Options]:
        """Return the array option to segment instead of the image, and the options for doing so.

        Only one image is copied into the store, so the returned options must contain no array.
        The default selects no array.
        """
        return None, options

    def get_requirements(self, image: NormalizedImage, options: _Options) -> ResourceRequirements:
        """Return the memory and the halo that the plan must provide, without reading a pixel."""

    def segment_blocks(
        self,
        context: BlockContext,
        plan: ExecutionPlan,
        options: _Options,
        progress: ProgressCallback,
    ) -> BackendReport:
        """Call `BlockContext.write_result` for every block, reusing any existing checkpoints."""


def load_backend(module_name: str) -> BlockwiseBackend[Options]:
    """Import `module_name` and return its ``BACKEND``."""
    backend: BlockwiseBackend[Options] = import_module(module_name).BACKEND
    return backend
