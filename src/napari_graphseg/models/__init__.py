"""Models: examples from some images, which label others without strokes."""

from napari_graphseg.models.fitting import fit
from napari_graphseg.models.model import MODEL_SUFFIX, Model, load_model

__all__ = ["MODEL_SUFFIX", "Model", "fit", "load_model"]
