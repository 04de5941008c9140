"""Convert a 2D checkpoint to the ONNX files that the package ships.

python -m training.export checkpoint.pt OUTPUT_DIRECTORY
"""

import argparse
import io
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from training.checkpoints import load_network
from training.generator.batches import BatchSource
from training.generator.samples import SamplePool
from training.generator.textures import TextureBank
from training.network import ENCODER_WIDTHS, Prototypes, StrokeNetwork, fit_prototypes
from training.quantization import extract_stage, quantize_model

OPSET_VERSION = 17
FEATURE_NAMES = [*(f"level{index}" for index in range(len(ENCODER_WIDTHS[2]))), "linear", "kernel"]
CONDITION_NAMES = ["strokes", *Prototypes._fields, "is_semantic"]
STAGES = {
    "encoder": (["image"], FEATURE_NAMES),
    "decoder": ([*FEATURE_NAMES, *CONDITION_NAMES], ["logits"]),
    "edges": (["level0"], ["edges"]),
}
"""The names of the inputs and outputs of each file."""
CALIBRATION_SHAPE = (128, 128)
CALIBRATION_BATCH_SIZE = 16
CALIBRATION_TEXTURE_COUNT = 8


class _FlatNetwork(nn.Module):
    """The network with flat tuples of inputs and outputs, as ONNX needs."""

    def __init__(self, network: StrokeNetwork) -> None:
        super().__init__()
        self.encoder = network.encoder
        self.decoder = network.decoder

    def forward(self, image: Tensor, strokes: Tensor, *conditions: Tensor) -> tuple[Tensor, ...]:
        *prototypes, is_semantic = conditions
        features = self.encoder(image)
        prediction = self.decoder(features, Prototypes(*prototypes), strokes, is_semantic)
        return (*features.levels, *features[1:], prediction.logits)


@torch.no_grad()
def generate_inputs(
    network: StrokeNetwork, batch_count: int, only_classes: bool
) -> Iterator[dict[str, np.ndarray]]:
    """Yield batches of generated images with their strokes and prototypes, by input name."""
    torch.manual_seed(0)
    pool = SamplePool(CALIBRATION_SHAPE, 2 * CALIBRATION_BATCH_SIZE, 0, only_classes)
    bank = TextureBank(2, CALIBRATION_TEXTURE_COUNT, torch.device("cpu"))
    source = BatchSource(pool, CALIBRATION_BATCH_SIZE, bank)
    for _ in range(batch_count):
        batch = source.draw_batch()
        prototypes = fit_prototypes(network.encoder(batch.image), batch.strokes)
        tensors = batch.image, batch.local_strokes, *prototypes, batch.is_semantic
        arrays = [tensor.contiguous().numpy() for tensor in tensors]
        yield dict(zip(["image", *CONDITION_NAMES], arrays, strict=True))


@torch.no_grad()
def trace_network(network: StrokeNetwork, inputs: dict[str, np.ndarray]) -> onnx.ModelProto:
    """Trace `network` on `inputs`, with dynamic batch and image sizes."""
    dynamic_axes = {name: {0: "batch"} for name in inputs}
    for name in ("image", "strokes"):
        dynamic_axes[name] |= {2: "rows", 3: "columns"}
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        # The tracing exporter names each node after its module, which `quantize_model` relies on.
        torch.onnx.export(
            _FlatNetwork(network).eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            buffer,
            input_names=list(inputs),
            output_names=[*FEATURE_NAMES, "edges", "logits"],
            dynamic_axes=dynamic_axes,
            opset_version=OPSET_VERSION,
            dynamo=False,
        )
    return onnx.load_from_string(buffer.getvalue())


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--batches", type=int, default=8, help="number for the calibration")
    parser.add_argument("--only-classes", action="store_true", help="as in the training")
    options = parser.parse_args(arguments)
    network = load_network(options.checkpoint, 2).eval()
    batches = list(generate_inputs(network, options.batches, options.only_classes))
    model = quantize_model(trace_network(network, batches[0]), batches)
    options.output_directory.mkdir(parents=True, exist_ok=True)
    for name, (inputs, outputs) in STAGES.items():
        stage = extract_stage(model, inputs, outputs, FEATURE_NAMES)
        onnx.save(stage, options.output_directory / f"{name}.onnx")


if __name__ == "__main__":
    main()
