"""From TensorFlow functions to ONNX files that share one file of weights."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import keras
import onnx
import tensorflow as tf
import tf2onnx

from keras_lmadapt.layers.adaptation import Tensor
from lmadapt_export.graphs import GraphFunction
from lmadapt_rescore.errors import InputError

OPSET = 17
WEIGHTS_FILE = "weights.bin"
_ALIGNMENT = 1 << 16  # lets onnxruntime map a matrix into memory instead of copying it
_MAX_INLINE_VALUES = 4096


def write_weights(weights: Sequence[keras.Variable], folder: Path) -> dict[str, onnx.TensorProto]:
    """An initialiser for each weight. Large ones point into the weights file, so every graph has the same copy."""
    tensors = []
    with (folder / WEIGHTS_FILE).open("wb") as stream:
        for index, weight in enumerate(weights):
            values, name = weight.numpy(), f"weight_{index}_{weight.name}"
            if values.size <= _MAX_INLINE_VALUES:
                tensors.append(onnx.numpy_helper.from_array(values, name))
                continue
            # Never put into a protocol buffer, which holds at most 2 GB.
            stream.write(bytes(-stream.tell() % _ALIGNMENT))
            place = {"location": WEIGHTS_FILE, "offset": stream.tell(), "length": stream.write(values.data)}
            tensors.append(
                onnx.TensorProto(
                    name=name,
                    dims=values.shape,
                    data_type=onnx.helper.np_dtype_to_tensor_dtype(values.dtype),
                    data_location=onnx.TensorProto.EXTERNAL,
                    external_data=[{"key": key, "value": str(value)} for key, value in place.items()],
                )
            )
    return {tensor.name: tensor for tensor in tensors}


def convert(
    graph: GraphFunction, weights: Sequence[keras.Variable], initializers: Mapping[str, onnx.TensorProto]
) -> onnx.ModelProto:
    """The weights are traced as inputs and attached afterwards, so tf2onnx never copies, folds or transposes them."""

    def with_weights(*tensors: Tensor) -> list[Tensor]:
        with keras.StatelessScope(list(zip(weights, tensors[len(graph.inputs) :], strict=True))):
            return graph.function(*tensors[: len(graph.inputs)])

    weight_inputs = [tf.TensorSpec(one.shape, one.dtype, name) for one, name in zip(weights, initializers, strict=True)]
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # what it cannot convert is reported below
    with tf.device("CPU"):
        function = tf.function(with_weights, autograph=False)
        model, _ = tf2onnx.convert.from_function(function, [*graph.inputs, *weight_inputs], opset=OPSET)
    if unknown := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}):
        raise InputError(f"the model uses {', '.join(unknown)}, which ONNX lacks; write the layer without it")

    used = {name for node in model.graph.node for name in node.input}
    inputs = [value for value in model.graph.input if value.name in used and value.name not in initializers]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    model.graph.initializer.extend(tensor for name, tensor in initializers.items() if name in used)
    return model
