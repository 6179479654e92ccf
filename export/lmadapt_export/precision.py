"""Rewriting a graph's matrix products in fewer bits. All else stays float32, or errors would build up in the cell."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import onnx
from onnx.helper import make_node
from onnxruntime.quantization import quantize_dynamic


def _to_int8(path: Path) -> None:
    """Weights get 7 bits, as full ones overflow on processors without VNNI."""
    logging.disable(logging.WARNING)  # its advice is for graphs that have not been optimised
    try:
        quantize_dynamic(onnx.load(path), path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)


def _to_float16(path: Path) -> None:
    model, nodes = onnx.load(path), []
    for node in model.graph.node:
        if node.op_type != "MatMul":
            nodes.append(node)
            continue
        # onnxruntime folds the cast of a weight on loading.
        *factors, product = (f"{node.name}/half_{index}" for index in range(3))
        for source, factor in zip(node.input, factors, strict=True):
            nodes.append(make_node("Cast", [source], [factor], to=onnx.TensorProto.FLOAT16))
        nodes.append(make_node("MatMul", factors, [product]))
        nodes.append(make_node("Cast", [product], node.output, to=onnx.TensorProto.FLOAT))
    graph = model.graph
    graph.CopyFrom(onnx.helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))
    onnx.save(model, path)


class Precision(NamedTuple):
    rewrite: Callable[[Path], None]
    tolerance: float  # in the cost of a word


PRECISIONS = {
    "float32": Precision(lambda path: None, 1e-4),
    "float16": Precision(_to_float16, 0.1),
    "int8": Precision(_to_int8, 1.0),
}
