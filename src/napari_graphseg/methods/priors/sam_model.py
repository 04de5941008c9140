"""Segment Anything 2 behind an interface of NumPy arrays. Only this module imports PyTorch.

References
----------
N. Ravi et al., "SAM 2: Segment anything in images and videos", arXiv:2408.00714, 2024.
"""

from functools import lru_cache
from os.path import expanduser
from typing import Any, Protocol

import cv2
import numpy as np

from napari_graphseg.errors import InvalidInputError

INPUT_SIZE = 1024
"""Every image is resized to this height and width."""
MASK_SIZE = 256
"""The height and width of the predicted masks."""

_MODEL_TYPES = ("sam2", "sam2_video")
_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_STANDARD_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


class SamNetwork(Protocol):
    """A promptable segmentation network. Its `name` identifies its weights in caches."""

    name: str

    def embed_image(self, rgb: np.ndarray) -> object:
        """Encode a (height, width, 3) float32 image in [0, 1]. This is the slow step."""

    def predict_masks(self, embedding: object, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Propose masks that contain the (P, 2) `points`, given as fractions of (height, width).

        Returns
        -------
        logits : (3, MASK_SIZE, MASK_SIZE) ndarray
        predicted_ious : (3,) ndarray
            The network's estimate of each mask's quality.
        """


class SamModel(SamNetwork):
    """A SAM 2 model, by its Hugging Face name or its directory. It uses a GPU if there is one.

    Raises
    ------
    InvalidInputError
        If the ``sam`` extra is not installed, or `name` is not a SAM 2 checkpoint.
    """

    def __init__(self, name: str) -> None:
        model = _load_checkpoint(name)
        import torch

        accelerator = torch.accelerator.current_accelerator(check_available=True)
        self.name = name
        self._device = accelerator or torch.device("cpu")
        self._model = model.eval().to(self._device)

    def embed_image(self, rgb: np.ndarray) -> object:
        """Encode an image. See `SamNetwork.embed_image`."""
        import torch

        interpolation = cv2.INTER_AREA if min(rgb.shape[:2]) > INPUT_SIZE else cv2.INTER_LINEAR
        resized = cv2.resize(rgb, (INPUT_SIZE, INPUT_SIZE), interpolation=interpolation)
        standardized = (resized - _IMAGENET_MEAN) / _IMAGENET_STANDARD_DEVIATION
        batch = torch.from_numpy(standardized).permute(2, 0, 1)[None].to(self._device)
        # bfloat16 is over twice as fast on a CPU that supports it, and changes masks by about 0.1%.
        is_cpu = self._device.type == "cpu"
        use_bfloat16 = is_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
        with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            return [level.float() for level in self._model.get_image_embeddings(batch)]

    def predict_masks(self, embedding: object, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Propose three masks. See `SamNetwork.predict_masks`."""
        import torch

        xy = torch.tensor(points[:, ::-1] * INPUT_SIZE, dtype=torch.float32, device=self._device)
        with torch.inference_mode():
            output = self._model(
                image_embeddings=embedding,
                input_points=xy[None, None],
                input_labels=torch.ones((1, 1, len(points)), dtype=torch.int, device=self._device),
                multimask_output=True,
            )
        return output.pred_masks[0, 0].cpu().numpy(), output.iou_scores[0, 0].cpu().numpy()


@lru_cache(maxsize=1)
def load_model(name: str) -> SamNetwork:
    """Return the model `name`. The most recent one stays in memory."""
    return SamModel(name)


def _load_checkpoint(name: str) -> Any:
    """Return the `transformers.Sam2Model` of `name`, after checking its type and its tensors."""
    try:
        import torch  # noqa: F401  (transformers imports without it, and fails later)
        from safetensors import SafetensorError
        from transformers import Sam2Config, Sam2Model
    except ImportError as error:
        raise InvalidInputError(
            'The Segment Anything prior needs an extra: pip install "napari-graphseg[sam]".'
        ) from error
    location = expanduser(name)
    try:
        # The configuration is read separately, since that of a video checkpoint causes a warning.
        config = Sam2Config.get_config_dict(location)[0]
        model_type = config.get("model_type")
        if model_type not in _MODEL_TYPES:
            raise InvalidInputError(f"its model_type is {model_type!r}, expected 'sam2'")
        model, loading_info = Sam2Model.from_pretrained(
            location,
            config=Sam2Config.from_dict(config),
            use_safetensors=True,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # reported below
        )
        invalid_count = len(loading_info["missing_keys"]) + len(loading_info["mismatched_keys"])
        if invalid_count:
            raise InvalidInputError(f"{invalid_count} tensors are missing or of another shape")
    except (OSError, ValueError, SafetensorError) as error:
        raise InvalidInputError(
            f"Could not load the model {name!r} as SAM 2 ({error}). Check its name and the "
            "network connection, or download it elsewhere and pass its directory as `sam_model`.",
            parameter="sam_model",
        ) from error
    return model
