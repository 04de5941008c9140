"""A fitted model, and its application to an image."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from napari_graphseg.core.memory import require_memory
from napari_graphseg.core.progress import ProgressCallback, ignore_progress
from napari_graphseg.core.result import KnownObjects, Result
from napari_graphseg.core.spacing import Spacing
from napari_graphseg.errors import FileFormatError, InvalidInputError, OverwriteError
from napari_graphseg.graph.image import NormalizedImage
from napari_graphseg.graph.seeds import NodeSeeds
from napari_graphseg.inputs import ImageInput, ImageLike, LabelsLike, resolve_frame
from napari_graphseg.io.atomic import StrPath, write_atomically
from napari_graphseg.methods.adaptive.painted_objects import SeedPoints
from napari_graphseg.methods.examples.example_set import ExampleSet
from napari_graphseg.methods.examples.options import ExampleOptions
from napari_graphseg.methods.examples.pipeline import create_collector, validate_known_objects
from napari_graphseg.models.acquisition import Acquisition
from napari_graphseg.models.archive import decode_archive, encode_archive, is_model_file
from napari_graphseg.session import Session

MODEL_SUFFIX = ".graphseg-model"
_FIT_BYTES_PER_CHANNEL = 16  # for each pixel: the normalized image, and the seeds


class ModelSession(Session):
    """A `Session` that starts from a model's examples, so that its seeds are optional."""

    def segment(self, seeds: LabelsLike | None = None, **keywords: Any) -> Result:
        """Label the image. Any `seeds` are corrections. See `Session.segment`."""
        if seeds is None:
            seeds = np.broadcast_to(np.uint8(0), self._geometry.input_shape)
        return super().segment(seeds, **keywords)


@dataclass(frozen=True, eq=False)
class Model:
    """Examples from `fit` or `load_model`, which label other images without strokes.

    A model is immutable. It holds crops of the painted images and not the network's features, so
    it stays valid when the network is retrained.

    Attributes
    ----------
    examples : ExampleSet
    acquisition : Acquisition
        The channels and the pixel size of the painted images.
    options : ExampleOptions
        `instances`, and the filters of its objects.
    class_names : mapping of int to str
        The names of the seed labels that have one.
    """

    examples: ExampleSet
    acquisition: Acquisition
    options: ExampleOptions
    class_names: Mapping[int, str] = field(default_factory=dict)

    @property
    def instances(self) -> bool:
        """Whether the model finds objects. Otherwise it labels classes."""
        return self.options.instances

    @property
    def label_ids(self) -> list[int]:
        """The painted label ids, ascending."""
        return self.examples.label_ids

    @property
    def channel_count(self) -> int:
        """The number of channels that an image must have."""
        return self.acquisition.channel_count

    def predict(
        self,
        image: ImageLike,
        spacing: Spacing | None = None,
        channel_axis: int | None = None,
        *,
        seeds: LabelsLike | None = None,
        progress: ProgressCallback | None = None,
        **keywords: Any,
    ) -> Result:
        """Label an image that has the channels of the painted ones.

        Parameters
        ----------
        image, spacing, channel_axis, progress
            As in `segment`. If `spacing` is known here and was known in `fit`, in the same unit,
            the examples are rescaled to this image's pixel size.
        seeds : array_like, optional
            Corrections on this image. They do not change the model.
        **keywords
            `mask`, `memory` and `store` as in `segment`, and overrides of the model's `min_size`,
            `max_size` and `exclude_border`.

        Returns
        -------
        Result
            Its `diagnostics` have ``"novelty"``, a distance from the examples, and
            ``"unlike_examples"``, which is True if the result should be reviewed.

        Raises
        ------
        InvalidInputError
            If the channels or the number of dimensions differ from those of the painted images.
        """
        session = self.create_session(image, spacing, channel_axis, **keywords)
        return session.segment(seeds, progress=progress)

    def create_session(
        self,
        image: ImageLike,
        spacing: Spacing | None = None,
        channel_axis: int | None = None,
        **keywords: Any,
    ) -> ModelSession:
        """Create a session in which to correct the prediction. See `predict` for the parameters."""
        zoom = self._match_image(resolve_frame(image, spacing, channel_axis), spacing)
        ndim = self.acquisition.ndim
        options = asdict(self.options)
        for name in ("min_size", "max_size"):
            options[name] = options[name] and max(round(options[name] * zoom**ndim), 1)
        options |= keywords
        options["rgb"] = self.acquisition.rgb
        options["examples"] = self.examples.scale_lengths(zoom, ndim)
        return ModelSession(image, spacing=spacing, channel_axis=channel_axis, **options)

    def add_examples(
        self,
        image: ImageLike,
        seeds: LabelsLike,
        spacing: Spacing | None = None,
        channel_axis: int | None = None,
        *,
        known: KnownObjects | None = None,
    ) -> Self:
        """Return a model that also has the strokes on `image`. See `fit` for the parameters."""
        source = resolve_frame(image, spacing, channel_axis)
        zoom = self._match_image(source, spacing)
        ndim = self.acquisition.ndim
        examples = collect_examples(
            load_image(source, self.acquisition.rgb),
            source.resolve_labels(seeds, "seeds"),
            known,
            self.examples.scale_lengths(zoom, ndim),
            self.instances,
        )
        return replace(self, examples=examples.scale_lengths(1 / zoom, ndim))

    def save(self, path: StrPath, *, overwrite: bool = False) -> None:
        """Write the model to `path`, atomically. The conventional suffix is `MODEL_SUFFIX`.

        Raises
        ------
        OverwriteError
            If `path` holds anything other than a model, and `overwrite` is False.
        """
        validate_model_path(path, overwrite=overwrite)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(self.to_bytes())

    def to_bytes(self) -> bytes:
        """Return the content of the model's file."""
        return encode_archive(self.examples, self.acquisition, self.options, self.class_names)

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "The model") -> Self:
        """Decode the result of `to_bytes`. Error messages call it `name`."""
        return cls(*decode_archive(data, name))

    def _match_image(self, source: ImageInput, spacing: Spacing | None) -> float:
        """Validate an image, and return the size of the model's pixel in its pixels."""
        acquisition = Acquisition.from_input(source, spacing, self.acquisition.rgb)
        self.acquisition.validate_match(acquisition)
        return self.acquisition.compute_zoom(acquisition)


def load_model(path: StrPath) -> Model:
    """Read a model that `Model.save` wrote. The file holds no code, and none is executed.

    Raises
    ------
    FileFormatError
        If the file is not a model, is corrupt, or is from a later version.
    OSError
        If it cannot be read.
    """
    with open(path, "rb") as file:
        if not is_model_file(file):
            raise FileFormatError(f"{os.fspath(path)} is not a model, or is truncated.")
        file.seek(0)
        return Model.from_bytes(file.read(), os.fspath(path))


def validate_model_path(path: StrPath, *, overwrite: bool) -> None:
    """Raise `InvalidInputError` if saving a model to `path` would destroy other data."""
    if Path(path).is_dir():
        raise InvalidInputError(f"Cannot write a model to {path}: it is a directory.")
    if not overwrite and Path(path).exists() and Path(path).stat().st_size:
        with open(path, "rb") as file:
            if not is_model_file(file):
                raise OverwriteError(f"{path} exists and is not a model. Choose another name.")


def load_image(source: ImageInput, rgb: bool | None) -> NormalizedImage:
    """Prepare a painted image, which must fit in memory."""
    image = NormalizedImage(source.data, source.spacing, source.channel_axis, rgb=rgb)
    require_memory(image.size, _FIT_BYTES_PER_CHANNEL * image.channel_count)
    return image


def collect_examples(
    image: NormalizedImage,
    seeds: np.ndarray,
    known: KnownObjects | None,
    examples: ExampleSet | None,
    instances: bool,
) -> ExampleSet:
    """Add the examples of `image` to `examples`, whose lengths are in its pixels."""
    collector = create_collector(image, examples)
    points = SeedPoints.from_seeds(NodeSeeds.from_array(seeds, image, min_label_count=0))
    if not instances:
        return collector.add_signature(collector.collect_classes(points))
    known = validate_known_objects(known, image)
    return collector.add_signature(collector.collect_objects(points, known, ignore_progress))
