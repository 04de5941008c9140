"""The options of segmentation from examples. Importing this module loads no solver."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.methods.base import Method
from napari_graphseg.options import Options, option

if TYPE_CHECKING:
    from napari_graphseg.methods.examples.example_set import ExampleSet


@dataclass(frozen=True, kw_only=True)
class ExampleOptions(Options):
    """The options that select `instances`, filter its objects, and supply a model's examples."""

    instances: bool = option(
        False,
        "Give every object that looks like a painted example its own id. "
        "Label 1 is the background, and may be unpainted.",
    )
    min_size: int | None = option(
        None, "With instances, discard objects that have fewer pixels.", low=0, high=2**31 - 1
    )
    max_size: int | None = option(
        None, "With instances, discard objects that have more pixels.", low=1, high=2**31 - 1
    )
    exclude_border: bool = option(
        False, "With instances, discard objects that touch the border of the image."
    )
    examples: object | None = option(
        None, "The examples from other images. A Model supplies them.", supplied=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_size is not None and (self.min_size or 0) > self.max_size:
            raise InvalidInputError(
                f"min_size={self.min_size} exceeds max_size={self.max_size}.", parameter="min_size"
            )

    @property
    def example_set(self) -> "ExampleSet | None":
        """`examples` with its type, whose module is too slow to import here."""
        return cast("ExampleSet | None", self.examples)

    @property
    def uses_examples(self) -> bool:
        """Whether these options select this package's pipelines."""
        return self.instances or self.examples is not None

    @property
    def min_label_count(self) -> int:
        """No seed is needed where a model or committed objects can supply the examples."""
        return 0 if self.uses_examples else super().min_label_count

    def get_prior_ids(
        self, shape: tuple[int, ...], seed_ids: Sequence[int] = (), /
    ) -> np.ndarray | None:
        """Return the label ids of a model's examples, which need no seeds."""
        if self.example_set is None:
            return super().get_prior_ids(shape, seed_ids)
        return np.array(self.example_set.label_ids)

    def get_label_dtype(self, seed_dtype: np.dtype) -> np.dtype:
        """Return a dtype that holds the ids of any number of objects, or a model's label ids."""
        if self.instances:
            return np.dtype(np.int32)
        if self.example_set is None:
            return seed_dtype
        return np.promote_types(seed_dtype, np.min_scalar_type(max(self.example_set.label_ids)))


EXAMPLES = Method(
    "adaptive",
    "Adaptive",
    "Finds the objects or classes that look like the examples.",
    ExampleOptions,
    ".examples.pipeline",
    bytes_per_pixel=260,  # most of it is the cache of the network's features
    blockwise_module="napari_graphseg.blockwise.examples",
)
"""The variant of the adaptive method for options that use examples."""
