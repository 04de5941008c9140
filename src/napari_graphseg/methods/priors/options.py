"""The options that select a prior. Importing this module loads no solver."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod

import numpy as np

from napari_graphseg.errors import InvalidInputError
from napari_graphseg.methods.adaptive.options import ADAPTIVE, AdaptiveOptions
from napari_graphseg.methods.base import BACKGROUND_ID, Method, MethodCapabilities
from napari_graphseg.methods.examples.options import EXAMPLES, ExampleOptions
from napari_graphseg.methods.priors.interpretation import (
    LABELS,
    PROBABILITIES,
    find_label_ids,
    validate_prior_values,
)
from napari_graphseg.options import Options, option

_SAM_KEYWORD = "sam"  # prior="sam" is equivalent to sam=True


@dataclass(frozen=True, kw_only=True)
class PriorOptions(Options):
    """The options that select a prior and control how far it may change."""

    sam: bool = option(
        False,
        "Refine with Segment Anything. Needs the 'sam' extra and downloads the model at first use.",
    )
    prior: np.ndarray | None = option(
        None,
        "A rough segmentation to improve or repair: labels, or probabilities.",
        keywords=(_SAM_KEYWORD,),
        has_class_axis=True,
        advanced=True,
    )
    prior_kind: str | None = option(
        None,
        "What a prior of whole numbers holds. Automatic infers it from the shapes of its regions.",
        choices=(LABELS, PROBABILITIES),
        advanced=True,
    )
    snap_borders: bool = option(
        False,
        "Move all of the prior's borders to the image's edges. "
        "Otherwise it changes only near strokes that contradict it.",
        advanced=True,
    )
    snap: float | None = option(
        None,
        "How far the prior's borders may move, in pixels. A distance implies snap_borders, "
        "which otherwise derives one from each object's size.",
        low=0.0,
        high=1000.0,
        advanced=True,
    )
    sam_model: str = option(
        "facebook/sam2.1-hiera-tiny",
        "A SAM 2 model's name on Hugging Face, or a directory that holds one.",
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        prior: object = self.prior
        if isinstance(prior, str) and prior != _SAM_KEYWORD:
            raise InvalidInputError(f'Unknown prior {prior!r}: expected an array, or "sam".')
        if self.sam and _get_prior_array(prior) is not None:
            raise InvalidInputError("sam=True cannot be combined with a prior. Use one of them.")

    @property
    def uses_sam(self) -> bool:
        """Whether Segment Anything is selected, by `sam` or by ``prior="sam"``."""
        return _is_sam_selected(self.sam, self.prior)

    @property
    def snap_distance(self) -> float | None:
        """How far borders may move, in pixels. None derives it from each object's size."""
        return self.snap if self.snap is not None or self.snap_borders else 0.0

    @cached_property
    def prior_values(self) -> np.ndarray | None:
        """The validated array of `prior`, or None. It is read at the first access."""
        if _get_prior_array(self.prior) is None:
            return None
        values = np.asarray(self.prior)
        validate_prior_values(values)
        return values

    def get_prior_ids(
        self, shape: tuple[int, ...], seed_ids: Sequence[int] = ()
    ) -> np.ndarray | None:
        """Return the label ids that the prior adds to `seed_ids`, for an image of `shape`.

        A label image adds its ids, including 0. K probability maps add the ids 1..K, unless the
        seeds use larger ids.
        """
        if self.prior_values is None:
            return None
        ids = self.get_label_image_ids(shape)
        if ids is not None:
            return np.union1d(ids, _find_spare_ids(ids, seed_ids))
        map_count = max(self.prior_values.size // prod(shape), 2)
        return np.arange(1, map_count + 1) if max(seed_ids, default=0) <= map_count else None

    def get_label_image_ids(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the ids of a prior that is a label image of `shape`, and otherwise None."""
        if self.prior_values is None:
            return None
        if self.prior_values.shape == shape:
            return self._label_image_ids
        if self.prior_kind == LABELS:
            raise InvalidInputError(
                f'prior_kind="labels" needs a prior of the image\'s shape, {shape}, '
                f"but its shape is {self.prior_values.shape}.",
                parameter="prior_kind",
            )
        return None

    @cached_property
    def _label_image_ids(self) -> np.ndarray | None:
        assert self.prior_values is not None
        return find_label_ids(self.prior_values, self.prior_kind)


def _find_spare_ids(prior_ids: np.ndarray, seed_ids: Sequence[int]) -> np.ndarray:
    """Return unused ids for the prior's objects whose ids the seeds may assign to other objects."""
    may_relabel = len(seed_ids) > 1 or (BACKGROUND_ID in seed_ids and prior_ids[0] == 0)
    spare_count = len(np.intersect1d(prior_ids, seed_ids)) if may_relabel else 0
    used_ids = np.union1d(prior_ids, np.asarray(seed_ids, np.int64))
    candidates = np.arange(1, len(used_ids) + spare_count + 1)
    return np.setdiff1d(candidates, used_ids)[:spare_count]


@dataclass(frozen=True, kw_only=True)
class AdaptivePriorOptions(ExampleOptions, PriorOptions, AdaptiveOptions):
    """Options of the adaptive method, with or without a prior."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.uses_examples and (self.sam or self.prior is not None):
            raise InvalidInputError(
                "instances=True and models cannot be combined with a prior or with sam=True."
            )

    @property
    def min_label_count(self) -> int:
        """One label is enough, unless a prior array has to be matched to the labels."""
        return super().min_label_count if self.prior_values is None else 2


class PriorMethod(Method):
    """A method whose capabilities depend on its `PriorOptions`."""

    blockwise_restriction = "A job with a prior or Segment Anything cannot run block by block."

    def get_capabilities(self, options: Mapping[str, object]) -> MethodCapabilities:
        """Return the capabilities for `options`. A job with any prior runs only in memory."""
        uses_sam = _is_sam_selected(options.get("sam"), options.get("prior"))
        has_array = _get_prior_array(options.get("prior")) is not None
        supports_blockwise = super().get_capabilities(options).supports_blockwise
        return MethodCapabilities(
            supports_unpainted_background=not has_array,
            requires_seeds=not has_array,
            has_expensive_setup=uses_sam,
            supports_blockwise=supports_blockwise and not (uses_sam or has_array),
            # An embedding takes the same time at any size, and examples set their own scale.
            supports_downsampling=not (uses_sam or options.get("instances")),
        )

    def select_variant(self, options: Options) -> Method:
        """Return the pipelines that work from examples, if `options` select them."""
        return EXAMPLES if isinstance(options, ExampleOptions) and options.uses_examples else self

    def get_preview_options(self, options: Mapping[str, object]) -> dict[str, object]:
        """Return `options` without Segment Anything."""
        preview_options = {**options, "sam": False}
        if isinstance(options.get("prior"), str):
            del preview_options["prior"]
        return preview_options


def _is_sam_selected(sam: object, prior: object) -> bool:
    return bool(sam) or (isinstance(prior, str) and prior == _SAM_KEYWORD)


def _get_prior_array(prior: object) -> object:
    return None if isinstance(prior, str) else prior


ADAPTIVE_WITH_PRIORS = replace(
    PriorMethod(**vars(ADAPTIVE)),
    options=AdaptivePriorOptions,
    module="napari_graphseg.methods.priors.pipeline",
)
