"""Convert a traced network to 8-bit arithmetic, and split it into stages."""

import json
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper
from onnx.utils import Extractor
from onnxruntime.quantization import QuantType, quantize_static

# The first and last layers, and the comparison with the prototypes, keep float32. Rounding there
# would hide faint contrast, and would flatten the peaks of the depth.
_QUANTIZED_OPERATORS = ("Conv", "Add", "Relu", "Resize", "Concat")
_QUANTIZED_MODULES = ("/unet/", "/laterals", "/fusion/", "/head/", "/linear_head/", "/kernel_head/")
_QUANTIZED_SUFFIX = "_QuantizeLinear_Output"
_CHANNELS_LAST = (0, 2, 3, 1)


def quantize_model(
    model: onnx.ModelProto, calibration_inputs: Iterable[dict[str, np.ndarray]]
) -> onnx.ModelProto:
    """Quantize the convolutions, with each tensor's mean range over the `calibration_inputs`."""
    batches = iter(calibration_inputs)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model.onnx")
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(path)
        onnxruntime.InferenceSession(model.SerializeToString(), options)  # folds the batch norms
        quantize_static(
            path,
            path,
            SimpleNamespace(get_next=lambda: next(batches, None)),
            nodes_to_quantize=_list_quantized_nodes(onnx.load(path).graph),
            per_channel=True,
            reduce_range=True,  # with 8-bit weights, AVX2's 16-bit sums would saturate
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            extra_options={"CalibMovingAverage": True},
        )
        return onnx.shape_inference.infer_shapes(onnx.load(path))


def _list_quantized_nodes(graph: onnx.GraphProto) -> list[str]:
    """List the nodes of `_QUANTIZED_MODULES`, and the sums and concatenations that feed them."""
    selected: list[onnx.NodeProto] = []
    for node in reversed(graph.node):
        is_in_module = any(module in node.name for module in _QUANTIZED_MODULES)
        is_consumed = any(node.output[0] in other.input for other in selected)
        is_feeder = is_consumed and node.op_type in ("Add", "Concat")
        if node.op_type in _QUANTIZED_OPERATORS and (is_in_module or is_feeder):
            selected.append(node)
    return [node.name for node in selected]


def extract_stage(
    model: onnx.ModelProto, inputs: Sequence[str], outputs: Sequence[str], features: Sequence[str]
) -> onnx.ModelProto:
    """Extract the part of a quantized `model` that computes `outputs` from `inputs`.

    Those among `features` are passed as channels-last uint8, which is how ONNX Runtime computes
    them. The metadata holds the scale and zero point of each.
    """
    sides = [
        [name + _QUANTIZED_SUFFIX if name in features else name for name in names]
        for names in (inputs, outputs)
    ]
    stage = Extractor(model).extract_model(*sides)
    graph = stage.graph
    del graph.value_info[:]
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    quantizers = {node.output[0]: node for node in model.graph.node}
    for value in (*graph.input, *graph.output):
        name = value.name.removesuffix(_QUANTIZED_SUFFIX)
        if name not in features:
            continue
        parameters = [
            numpy_helper.to_array(constants[key]) for key in quantizers[value.name].input[1:]
        ]
        stage.metadata_props.add(key=name, value=json.dumps([each.item() for each in parameters]))
        _rename_tensor(graph, name, f"{name}_float")
        if name in inputs:
            order = np.argsort(_CHANNELS_LAST).tolist()
            graph.node.insert(0, helper.make_node("Transpose", [name], [value.name], perm=order))
        else:
            order = list(_CHANNELS_LAST)
            graph.node.append(helper.make_node("Transpose", [value.name], [name], perm=order))
        value.CopyFrom(helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, [None] * 4))
    onnx.checker.check_model(stage)
    return stage


def _rename_tensor(graph: onnx.GraphProto, old_name: str, new_name: str) -> None:
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new_name if name == old_name else name for name in names]
