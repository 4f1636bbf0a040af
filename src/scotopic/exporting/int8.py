"""Store the large layers of an ONNX graph in 8 bits, with onnxruntime's quantizers."""

import logging
import math
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from scotopic.exporting.onnx_files import silence_exporter

_LAYERS = ("Conv", "Gemm", "MatMul")
_FEWEST_WEIGHTS = 4096  # Smaller layers, such as the first, save little and lose much.


class _Batches:
    """Calibration batches, behind the interface through which onnxruntime reads them."""

    def __init__(self, batches: Sequence[Tensor]) -> None:
        self._left = iter(batches)

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        """Return the next batch as the graph's inputs, or None if there are no more."""
        images = next(self._left, None)
        return None if images is None else {"images": images.numpy()}


def eight_bit_graphs(
    content: bytes, batches: Sequence[Tensor], spared: tuple[str, ...]
) -> Iterator[tuple[str, bytes]]:
    """Quantize the serialised ONNX model `content` to 8 bits, in each way that suits it.

    Yields pairs of a description and a serialised model, with the one that runs fastest first, or
    nothing if the model has no large layers. The images in `batches` set the ranges of the
    activations. Weights whose names start with one of `spared` stay as they are.
    """
    import onnx
    from onnxruntime.quantization import QuantType, quantize_static

    model = onnx.load_from_string(content)
    layers = large_layers(model, spared)
    if is_transformer(layers):  # Its activations have outliers, which fixed ranges would clip.
        products = [node for node in layers if node.op_type == "MatMul"]
        yield "with ranges taken from each batch", quantize_dynamically(content, products)
    elif layers:
        quantize = partial(
            quantize_static,
            calibration_data_reader=_Batches(batches),
            activation_type=QuantType.QUInt8,
        )
        graph = _quantize(quantize, content, layers)
        yield "with ranges calibrated on bright and dark images", graph
    if layers:
        yield "for the weights alone, which saves space but no time", _weights_alone(model, layers)


def large_layers(model: Any, spared: tuple[str, ...]) -> list[Any]:
    """Return the convolutions and matrix products of an ONNX model that are worth quantizing.

    These have at least 4,096 weights, under a name that starts with none of `spared`.
    """
    large = {
        tensor.name
        for tensor in model.graph.initializer
        if math.prod(tensor.dims) >= _FEWEST_WEIGHTS and not tensor.name.startswith(spared)
    }
    return [node for node in model.graph.node if node.op_type in _LAYERS and node.input[1] in large]


def is_transformer(layers: Sequence[Any]) -> bool:
    """Tell whether most of these nodes are matrix products, as in a transformer."""
    return 2 * sum(node.op_type == "MatMul" for node in layers) > len(layers)


def quantize_dynamically(content: bytes, nodes: Sequence[Any]) -> bytes:
    """Quantize `nodes` of the serialised ONNX model `content` to 8 bits, and return the result.

    The ranges of their inputs are not fixed, but are measured on each batch when the model runs.
    """
    from onnxruntime.quantization import quantize_dynamic

    return _quantize(quantize_dynamic, content, nodes)


def _quantize(quantize: Callable[..., None], content: bytes, nodes: Sequence[Any]) -> bytes:
    """Apply onnxruntime's quantizer `quantize` to `nodes` of the serialised model `content`.

    Returns the serialised result, with the original's metadata. The quantizers work on files, so
    this uses a temporary folder.
    """
    import onnx
    from onnxruntime.quantization import QuantType

    # The quantizer logs advice through the root logger, which would otherwise gain a handler.
    logging.root.addHandler(silent := logging.NullHandler())
    try:
        with tempfile.TemporaryDirectory() as folder, silence_exporter():
            source, path = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
            source.write_bytes(content)
            quantize(
                source,
                path,
                nodes_to_quantize=[node.name for node in nodes],
                per_channel=True,
                weight_type=QuantType.QInt8,
                reduce_range=True,  # Seven bits, because processors without VNNI overflow on eight.
            )
            graph = onnx.load(path)
    finally:
        logging.root.removeHandler(silent)
    metadata = onnx.load_from_string(content).metadata_props
    onnx.helper.set_model_props(graph, {entry.key: entry.value for entry in metadata})
    return bytes(graph.SerializeToString())


def _weights_alone(model: Any, layers: Sequence[Any]) -> bytes:
    """Store the weights of `layers` in 8 bits, leaving the activations in float32.

    This changes `model` in place, and returns it serialised. The file is as small as a fully
    quantized one but no faster, because the graph turns the weights back into floats.
    """
    from onnx import TensorProto, helper, numpy_helper

    stored = {tensor.name: tensor for tensor in model.graph.initializer}
    output_axes = {node.input[1]: int(node.op_type == "MatMul") for node in layers}
    for name, axis in output_axes.items():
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
