"""An ONNX graph's large layers in 8 bits, through onnxruntime's quantisation."""

import logging
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from scotopic.exporting.onnx_files import quietly

_LAYERS = ("Conv", "Gemm", "MatMul")
_FEWEST_WEIGHTS = 4096  # Smaller layers, such as the first, save little and lose much.


class _Batches:
    """Calibration batches, behind the interface through which onnxruntime reads them."""

    def __init__(self, batches: Sequence[Tensor]) -> None:
        self._left = iter(batches)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        images = next(self._left, None)
        return None if images is None else {"images": images.numpy()}


def in_eight_bits(
    content: bytes, batches: Sequence[Tensor], spared: tuple[str, ...]
) -> Iterator[tuple[str, bytes]]:
    """Each way's description and graph, the fastest first. `batches` set the activations' ranges.

    Weights whose names start with one of `spared` stay as they are.
    """
    import onnx
    from onnxruntime import quantization as tools

    model = onnx.load_from_string(content)
    sizes = {one.name: math.prod(one.dims) for one in model.graph.initializer}
    large = {k for k, size in sizes.items() if size >= _FEWEST_WEIGHTS and not k.startswith(spared)}
    layers = [one for one in model.graph.node if one.op_type in _LAYERS and one.input[1] in large]
    products = [one for one in layers if one.op_type == "MatMul"]

    def made(quantize: Any, nodes: Sequence[Any], *more: Any, **options: Any) -> bytes:
        # It logs its advice through the root logger, which would gain a handler.
        logging.root.addHandler(silent := logging.NullHandler())
        try:
            with tempfile.TemporaryDirectory() as folder, quietly():
                source, path = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
                source.write_bytes(content)
                names = [one.name for one in nodes]
                quantize(source, path, *more, nodes_to_quantize=names, per_channel=True, **options)
                graph = onnx.load(path)
        finally:
            logging.root.removeHandler(silent)
        onnx.helper.set_model_props(graph, {one.key: one.value for one in model.metadata_props})
        return bytes(graph.SerializeToString())

    # Seven bits for the weights, since processors without VNNI overflow on eight.
    narrow = {"reduce_range": True, "weight_type": tools.QuantType.QInt8}
    if 2 * len(products) > len(layers):  # A transformer's activations have outliers.
        yield "with ranges taken from each batch", made(tools.quantize_dynamic, products, **narrow)
    elif layers:
        static = narrow | {"activation_type": tools.QuantType.QUInt8}
        fixed = made(tools.quantize_static, layers, _Batches(batches), **static)
        yield "with ranges calibrated on bright and dark images", fixed
    if layers:
        yield "for the weights alone", _weights_alone(model, layers)


def _weights_alone(model: Any, layers: Sequence[Any]) -> bytes:
    """As small, and no faster: the graph turns them back into floats. This changes `model`."""
    from onnx import TensorProto, helper, numpy_helper

    stored = {one.name: one for one in model.graph.initializer}
    for name, axis in {one.input[1]: int(one.op_type == "MatMul") for one in layers}.items():
        values = numpy_helper.to_array(stored[name])
        others = tuple(n for n in range(values.ndim) if n != axis)
        scale = np.abs(values).max(others, keepdims=True).clip(min=1e-12) / np.float32(127)
        whole = np.rint(values / scale).astype(np.int8)
        stored[name].CopyFrom(numpy_helper.from_array(whole, f"{name}.int8"))
        model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}.scale"))
        as_floats = helper.make_node(
            "Cast", [f"{name}.int8"], [f"{name}.whole"], to=TensorProto.FLOAT
        )
        scaled = helper.make_node("Mul", [f"{name}.whole", f"{name}.scale"], [name])
        model.graph.node.insert(0, scaled)
        model.graph.node.insert(0, as_floats)
    return bytes(model.SerializeToString())
